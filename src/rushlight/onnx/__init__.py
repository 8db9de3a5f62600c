"""Export to ONNX, which needs the `onnx` package."""

from rushlight.onnx._exporting import ONNXProgram, TrainingMode, export, is_in_onnx_export

__all__ = ["ONNXProgram", "TrainingMode", "export", "is_in_onnx_export"]
