"""Forward-mode derivatives on tensors that carry their tangents. `func.jvp` does the same for a function."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rushlight._core.errors import TransformError
from rushlight._core.interpreters import thread, using
from rushlight._core.tensor import Tensor
from rushlight.autograd._transforms.dual_level import DualLevel, current_dual_level


class UnpackedDualTensor(NamedTuple):
    """What `unpack_dual` gives."""

    primal: Tensor
    tangent: Tensor | None


@contextmanager
def dual_level() -> Iterator[int]:
    """Within, ops carry the tangents of `make_dual` forward. Afterwards each tensor is only its value."""
    if current_dual_level() is not None:
        raise TransformError("dual_level cannot be nested; nest func.jvp")
    with DualLevel().entered():
        yield 0


def make_dual(tensor: Tensor, tangent: Tensor, *, level: int | None = None) -> Tensor:
    """An alias of the tensor that carries a copy of the tangent."""
    current = current_dual_level()
    if current is None or level not in (None, 0) or thread.transforms[-1] is not current:
        raise TransformError("make_dual must be called directly within dual_level(), whose level is 0")
    if not (current.can_vary(tensor) and current.can_vary(tangent)):
        raise ValueError(f"a primal and its tangent must be floating-point, got {tensor.dtype} and {tangent.dtype}")
    if tensor.shape != tangent.shape:
        raise TransformError(f"a primal is {tensor._layout}, and its tangent is {tangent._layout}")
    if current.varies((tensor, tangent)):
        raise TransformError("a primal or a tangent already has a tangent of its own")
    with using(transforms=current.below):
        return current.given(*current.inner((tensor, tangent)))


def unpack_dual(tensor: Tensor, *, level: int | None = None) -> UnpackedDualTensor:
    """The tensor's value, and its tangent or None."""
    current = current_dual_level()
    if current is None or not current.varies(tensor):
        return UnpackedDualTensor(tensor, None)
    return UnpackedDualTensor(current.inner(tensor), current.tangent(tensor))
