"""PyTorch's choice of kernels for quantized layers. Rushlight has its own, so the choice changes nothing."""

__all__ = ["engine", "supported_engines"]

engine = "x86"
supported_engines = ["qnnpack", "onednn", "x86", "fbgemm"]
