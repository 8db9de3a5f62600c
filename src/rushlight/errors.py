"""The errors that Rushlight raises. Each also subclasses the built-in class that PyTorch raises in the same place."""

# ruff: noqa: F401
from rushlight._core.errors import (
    ArgumentError,
    AutogradError,
    BoundsError,
    CaptureError,
    CheckpointError,
    ConsistencyError,
    DeviceError,
    DomainError,
    DTypeError,
    KernelError,
    LinAlgError,
    OperatorError,
    RushlightError,
    ShapeError,
    StoreError,
    TransformError,
    UnsupportedError,
    ValueRangeError,
)
from rushlight._jit.problems import CompileWarning
