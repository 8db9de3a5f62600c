# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight._core.errors import ArgumentError, AutogradError, BoundsError, CaptureError, CheckpointError, ConsistencyError, DTypeError, DeviceError, DomainError, KernelError, LinAlgError, OperatorError, RushlightError, ShapeError, StoreError, TransformError, UnsupportedError, ValueRangeError
from rushlight._jit.problems import CompileWarning

__all__ = [
    "ArgumentError", "AutogradError", "BoundsError", "CaptureError", "CheckpointError", "CompileWarning",
    "ConsistencyError", "DTypeError", "DeviceError", "DomainError", "KernelError", "LinAlgError", "OperatorError",
    "RushlightError", "ShapeError", "StoreError", "TransformError", "UnsupportedError", "ValueRangeError",
]
