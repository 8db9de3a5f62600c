"""Declaring the sizes that vary, for `onnx.export` and `export_native`."""

from rushlight._export.declared import Dim, dims

__all__ = ["Dim", "dims"]
