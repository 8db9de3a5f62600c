"""Errors. Each subclasses the built-in class that PyTorch raises in the same place."""

from __future__ import annotations

import pickle

from rushlight._core.location import user_location


class RushlightError(Exception):
    """An error that names the op that the user called, and the line that called it."""

    is_located = False  # more exactly than by the node that it was raised in

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.op: str | None = None
        self.location = user_location()

    def __str__(self) -> str:
        prefix = f"{self.op}: " if self.op else ""
        suffix = f"\n  at {self.location}" if self.location else ""
        return f"{prefix}{self.args[0]}{suffix}"


class ShapeError(RushlightError, RuntimeError):
    """Sizes or strides do not fit the op."""


class DTypeError(RushlightError, RuntimeError):
    """A dtype does not fit the op."""


class DomainError(RushlightError, RuntimeError):
    """A value is outside those for which the op is defined."""


class LinAlgError(RushlightError, RuntimeError):
    """A matrix is singular, is not positive-definite, or cannot be decomposed."""


class ValueRangeError(RushlightError, ValueError):
    """An argument is of the right type and has a value that is not allowed."""


class ConsistencyError(RushlightError, AssertionError, RuntimeError):
    """Arguments do not fit each other, where PyTorch asserts that they do."""


class BoundsError(RushlightError, IndexError):
    """An index or a dimension is out of range."""


class ArgumentError(RushlightError, TypeError):
    """A call matches no signature."""


class DeviceError(RushlightError, RuntimeError):
    """A device is unknown or unavailable."""


class AutogradError(RushlightError, RuntimeError):
    """A gradient cannot be computed, or would be wrong."""


class CaptureError(RushlightError, RuntimeError):
    """Something cannot be recorded in a graph."""


class KernelError(RushlightError, RuntimeError):
    """An evaluator's kernel raised an error, which is the cause of this one."""


class StoreError(RushlightError, ValueError, RuntimeError):
    """A file of variables is damaged, or does not fit the variables that it is loaded into."""


class CheckpointError(RushlightError, RuntimeError, pickle.UnpicklingError, EOFError):
    """A checkpoint is damaged, holds what may not be loaded, or has nowhere to be saved."""


class TransformError(RushlightError, RuntimeError):
    """Something has no meaning inside a transform such as `vmap` or `grad`."""


class OperatorError(RushlightError, RuntimeError):
    """A user's op is registered wrongly, or its code breaks what its schema promises."""


class UnsupportedError(RushlightError, NotImplementedError):
    """PyTorch accepts this, and Rushlight does not."""
