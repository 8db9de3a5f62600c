"""The errors that Rushlight raises. Each also subclasses the built-in class that PyTorch raises in the same place."""

from rushlight._core.errors import (
    ArgumentError,
    AutogradError,
    BoundsError,
    CaptureError,
    DeviceError,
    DomainError,
    DTypeError,
    RushlightError,
    ShapeError,
    TransformError,
    UnsupportedError,
    ValueRangeError,
)

__all__ = [
    "ArgumentError",
    "AutogradError",
    "BoundsError",
    "CaptureError",
    "DTypeError",
    "DeviceError",
    "DomainError",
    "RushlightError",
    "ShapeError",
    "TransformError",
    "UnsupportedError",
    "ValueRangeError",
]
