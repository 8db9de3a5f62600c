"""Conversions that distributions share."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core import dtypes
from rushlight._core.declare import pointwise
from rushlight._core.dtypes import DType
from rushlight._core.elementwise import FLOAT_ONLY
from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import Shape, broadcast_shape
from rushlight._core.limits import finfo
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.pointwise.selection import keep
from rushlight.autograd import enable_grad

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "euler_constant",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]

euler_constant = float(np.euler_gamma)


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors and numbers as tensors of one shape. Numbers take the dtype and device of the first tensor."""
    tensors = [value for value in values if isinstance(value, Tensor)]
    if len(tensors) < len(values):
        dtype, device = (tensors[0].dtype, tensors[0].device) if tensors else (dtypes.get_default_dtype(), None)
        made = functools.partial(rushlight.tensor, dtype=dtype, device=device)  # no op, so validating it waits for none
        for value in values:
            if not isinstance(value, (Tensor, int, float, np.number)):
                raise ValueRangeError(f"expected tensors or numbers, got {type(value).__name__}")
        tensors = [each if isinstance(each, Tensor) else made(each) for each in values]
    shapes = {each._layout.shape for each in tensors}
    if len(shapes) <= 1:
        return tuple(tensors)
    shape = broadcast_shape(*shapes)
    return tuple([_spread_to(each, shape) for each in tensors])


def _spread_to(value: Tensor, shape: Shape) -> Tensor:
    return value if value._layout.shape == shape else value.expand(shape)


def _sum_rightmost(value: Any, dim: int) -> Any:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _standard_normal(shape: Sequence[int], dtype: DType, device: Any = None) -> Tensor:
    return rushlight.randn(shape, dtype=dtype, device=device)


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities moved just inside (0, 1), so that their logarithms are finite."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


@pointwise(
    "_clamped_log(Tensor self, Scalar eps) -> Tensor",
    promote=FLOAT_ONLY,
    decomposition=lambda x, eps: x.clamp(eps, 1 - eps).log(),
)
def _clamped_log(x: Array, eps: Array) -> Array:
    """The logarithm of `clamp_probs` as one op, since a policy takes this at each step."""
    return np.log(np.minimum(np.maximum(x, eps), 1 - eps))


@_clamped_log.vjp("self")
def _clamped_log_vjp(grad: Tensor, self: Tensor, eps: float) -> Tensor:
    inside = self.clamp(eps, 1 - eps)
    return keep(inside == self, grad / inside)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds if `is_binary`, and otherwise from logarithms along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `logits_to_probs`, after `clamp_probs`."""
    if not is_binary:
        return _clamped_log(probs, finfo(probs.dtype).eps)
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p()


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements of square matrices on and below a diagonal, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueRangeError(f"diag must be from {-size} to {size - 1}, got {diag}")
    rows, columns = rushlight.tril_indices(size, size, diag, device=mat.device)
    return mat.flatten(-2).index_select(-1, rows * size + columns)


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal."""
    size = _triangle_size(vec.shape[-1], diag)
    rows, columns = rushlight.tril_indices(size, size, diag, device=vec.device)
    flat = vec.new_zeros((*vec.shape[:-1], size * size)).index_copy(-1, rows * size + columns, vec)
    return flat.unflatten(-1, (size, size))


def _triangle_size(count: int, diag: int) -> int:
    """The size of a square matrix that has `count` elements on and below a diagonal."""
    whole = count + max(diag, 0) * (diag + 1)  # with the corners that a diagonal above the main one cuts off
    side = math.isqrt(2 * whole)
    if side * (side + 1) != 2 * whole:
        raise ValueRangeError(f"no square matrix has {count} elements on and below its diagonal {diag}")
    return side - diag


class lazy_property:
    """A property that is computed once, with gradients on, and may be assigned to."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value
