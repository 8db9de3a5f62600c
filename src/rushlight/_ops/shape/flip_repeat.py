"""Copies that flip, rotate, roll or repeat a tensor's elements."""

from __future__ import annotations

import itertools

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, Shape, dense_strides, wrap_dim
from rushlight._core.sizes import is_at_most, maximum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import window
from rushlight._ops.checks import check, check_min_ndim, check_not_negative
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.shape.views import distinct_dims, expanded, replaced, shaped, with_shape


def _infer_flip(x: Layout, dims: Shape) -> Layout:
    distinct_dims(dims, x.ndim)
    return x.packed()


@primitive(
    "flip(Tensor self, int[] dims) -> Tensor",
    infer=_infer_flip,
    vjp=lambda grad, dims: grad.flip(dims),
    moves_only=True,
    takes_complex=True,
)
def flip(x: Array, dims: Shape) -> Array:
    """A copy with the elements of these dimensions in reverse order."""
    return np.array(np.flip(x, dims) if x.ndim else x)


@flip.decomposes
def _flip(x: Tensor, dims: Shape) -> Tensor:
    if is_at_most(x.numel(), 1):
        return x
    shape, strides, start = x._layout.shape, list(dense_strides(x._layout.shape)), 0
    for dim in dims:
        start += (shape[dim] - 1) * strides[dim]
        strides[dim] *= -1
    return window(x, shape, strides, start)


@composite("flipud(Tensor self) -> Tensor")
def flipud(x: Tensor) -> Tensor:
    """A copy with the rows in reverse order."""
    check_min_ndim(x, 1)
    return x.flip(0)


@composite("fliplr(Tensor self) -> Tensor")
def fliplr(x: Tensor) -> Tensor:
    """A copy with the columns in reverse order."""
    check_min_ndim(x, 2)
    return x.flip(1)


@composite("rot90(Tensor self, int k=1, int[] dims=[0, 1]) -> Tensor")
def rot90(x: Tensor, turns: int, dims: Shape) -> Tensor:
    """A copy turned `k` times by a right angle, from the first of two dimensions toward the second."""
    if x.ndim < 2 or len(dims) != 2:
        raise ShapeError(f"expected two dimensions to turn in, got {dims} for shape {x._layout.shape}")
    first, second = distinct_dims(dims, x.ndim)
    flipped = x.flip([(), (second,), (first, second), (first,)][turns % 4])
    return flipped.transpose(first, second) if turns % 2 else flipped


@composite("roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor")
def roll(x: Tensor, shifts: Shape, dims: Shape) -> Tensor:
    """Shift the elements along dimensions, or as one flat sequence. Those that fall off the end come in in front."""
    if len(shifts) != (len(dims) or 1):
        raise ShapeError(f"expected one shift for each dimension, got {shifts} and {dims}")
    if not dims:
        return shaped(roll.function(x.flatten(), shifts, (0,)), x._layout.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.size(dim)
        moved = shift % maximum(size, 1)
        x = cat(x.split((size - moved, moved), dim)[::-1], dim)
    return x


def _repeated(x: Tensor, spaced: Shape, counts: Shape, shape: Shape) -> Tensor:
    """A copy of x, seen with extra dimensions of size 1 as `spaced` and expanded to `counts`, in its final shape."""
    return shaped(clone_as(expanded(with_shape(x, spaced), counts), dense_strides(counts)), shape)


@composite("repeat(Tensor self, SymInt[] repeats) -> Tensor", variants="method")
def repeat(x: Tensor, repeats: Shape) -> Tensor:
    """Copies of the whole tensor, side by side along each dimension."""
    if len(repeats) < x.ndim or any(count < 0 for count in repeats):
        raise ShapeError(f"expected at least {x.ndim} counts that are not negative, got {repeats}")
    pairs = list(zip(repeats, (1,) * (len(repeats) - x.ndim) + x._layout.shape, strict=True))
    spaced = tuple(each for _, size in pairs for each in (1, size))
    return _repeated(x, spaced, tuple(itertools.chain(*pairs)), tuple(count * size for count, size in pairs))


@composite("tile(Tensor self, SymInt[] dims) -> Tensor")
def tile(x: Tensor, repeats: Shape) -> Tensor:
    """`repeat`, where leading counts of 1 may be left out."""
    return repeat.function(x, (1,) * (x.ndim - len(repeats)) + repeats)


def _check_output_size(output_size: int | None, size: int) -> None:
    if output_size not in (None, size):
        raise ShapeError(f"output_size is {output_size}, and the repeats add up to {size}")


@primitive("_owners(Tensor repeats) -> Tensor", infer=None, partial_infer=lambda repeats: ((None,), repeats.dtype))
def _owners(repeats: Array) -> Array:
    """Each position, as often as `repeats` says."""
    return np.repeat(np.arange(len(repeats), dtype=repeats.dtype), repeats)


@composite("repeat_interleave.Tensor(Tensor repeats, *, SymInt? output_size=None) -> Tensor")
def repeat_positions(repeats: Tensor, output_size: int | None) -> Tensor:
    """0, 1, 2 and so on, each as often as `repeats` says."""
    if repeats.ndim != 1:
        raise ShapeError(f"repeats must be a vector, got shape {repeats._layout.shape}")
    if repeats.dtype not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"repeats must be int32 or int64, got {repeats.dtype}")
    check(repeats >= 0, repeats, "repeats must not be negative, got {}", False)
    if repeats.is_meta and output_size is not None:
        return repeats.new_empty(output_size)
    owners = _owners(repeats)
    _check_output_size(output_size, owners.numel())
    return owners


_INTERLEAVING = "int? dim=None, *, SymInt? output_size=None) -> Tensor"


@composite(f"repeat_interleave.self_Tensor(Tensor self, Tensor repeats, {_INTERLEAVING}")
def repeat_each(x: Tensor, repeats: Tensor, dim: int | None, output_size: int | None) -> Tensor:
    """Repeat each slice along a dimension, or each element, its own number of times."""
    if dim is None:
        x, dim = x.flatten(), 0
    size = x.size(dim)
    if repeats.ndim > 1 or repeats.numel() not in (size, 1):
        raise ShapeError(f"expected 1 or {size} repeats, got shape {repeats._layout.shape}")
    return x.index_select(dim, repeat_positions.function(repeats.expand(size), output_size))


@composite(f"repeat_interleave.self_int(Tensor self, SymInt repeats, {_INTERLEAVING}")
def repeat_interleave(x: Tensor, repeats: int, dim: int | None, output_size: int | None) -> Tensor:
    """Repeat each slice along a dimension, or each element, a number of times."""
    if dim is None:
        x, dim = x.flatten(), 0
    shape, dim, size = x._layout.shape, wrap_dim(dim, x.ndim), x.size(dim)
    check_not_negative("repeats", repeats)
    _check_output_size(output_size, size * repeats)
    spaced, counts = replaced(shape, dim, size, 1), replaced(shape, dim, size, repeats)
    return _repeated(x, spaced, counts, replaced(shape, dim, size * repeats))
