"""The errors that Rushlight raises. Each also subclasses the built-in class that PyTorch raises in the same place."""

from rushlight._core.errors import (
    ArgumentError,
    AutogradError,
    BoundsError,
    CaptureError,
    DeviceError,
    DomainError,
    DTypeError,
    KernelError,
    OperatorError,
    RushlightError,
    ShapeError,
    StoreError,
    TransformError,
    UnsupportedError,
    ValueRangeError,
)
from rushlight._jit.problems import CompileWarning

__all__ = [
    "ArgumentError",
    "AutogradError",
    "BoundsError",
    "CaptureError",
    "CompileWarning",
    "DTypeError",
    "DeviceError",
    "DomainError",
    "KernelError",
    "OperatorError",
    "RushlightError",
    "ShapeError",
    "StoreError",
    "TransformError",
    "UnsupportedError",
    "ValueRangeError",
]
