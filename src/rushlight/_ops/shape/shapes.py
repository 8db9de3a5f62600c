"""Copies that rearrange, repeat or surround a tensor's elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.call_hook import overridable
from rushlight._core.declare import composite, primitive
from rushlight._core.elementwise import as_element
from rushlight._core.errors import DomainError, DTypeError, ShapeError, UnsupportedError
from rushlight._core.layout import Layout, Shape, dense_strides, image_layout, wrap_dim
from rushlight._core.registry import FUNCTIONS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import window
from rushlight._ops.index.gather import check
from rushlight._ops.shape.copies import clone_as, in_format_of
from rushlight._ops.shape.joining import cat
from rushlight._ops.shape.views import distinct_dims, expanded, replaced, row_major, shaped, with_shape


def _infer_flip(x: Layout, dims: Shape) -> Layout:
    distinct_dims(dims, x.ndim)
    return x.packed()


@primitive(
    "flip(Tensor self, int[] dims) -> Tensor",
    infer=_infer_flip,
    vjp=lambda grad, dims: grad.flip(dims),
    moves_only=True,
)
def flip(x: Array, dims: Shape) -> Array:
    """A copy with the elements of these dimensions in reverse order."""
    return np.array(np.flip(x, dims) if x.ndim else x)


@flip.decomposes
def _flip(x: Tensor, dims: Shape) -> Tensor:
    if x.numel() <= 1:
        return x
    shape, strides, start = x._layout.shape, list(dense_strides(x._layout.shape)), 0
    for dim in dims:
        start += (shape[dim] - 1) * strides[dim]
        strides[dim] *= -1
    return window(x, shape, strides, start)


@composite("roll(Tensor self, SymInt[1] shifts, int[1] dims=[]) -> Tensor")
def roll(x: Tensor, shifts: Shape, dims: Shape) -> Tensor:
    """Shift the elements along dimensions, or as one flat sequence. Those that fall off the end come in in front."""
    if len(shifts) != (len(dims) or 1):
        raise ShapeError(f"expected one shift for each dimension, got {shifts} and {dims}")
    if not dims:
        return shaped(roll.function(x.flatten(), shifts, (0,)), x._layout.shape)
    for shift, dim in zip(shifts, dims, strict=True):
        size = x.size(dim)
        moved = shift % (size or 1)
        x = cat(x.split((size - moved, moved), dim)[::-1], dim)
    return x


def _repeated(x: Tensor, spaced: Shape, counts: Shape, shape: Shape) -> Tensor:
    """A copy of x, seen with extra dimensions of size 1 as `spaced` and expanded to `counts`, in its final shape."""
    return shaped(clone_as(expanded(with_shape(x, spaced), counts), dense_strides(counts)), shape)


@composite("repeat(Tensor self, SymInt[] repeats) -> Tensor", variants="method")
def repeat(x: Tensor, repeats: Shape) -> Tensor:
    """Copies of the whole tensor, side by side along each dimension."""
    if len(repeats) < x.ndim or min(repeats, default=0) < 0:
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


@primitive("_owners(Tensor repeats) -> Tensor", infer=None)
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
    owners = _owners(repeats)
    _check_output_size(output_size, len(owners))
    return owners


_INTERLEAVING = "int? dim=None, *, SymInt? output_size=None) -> Tensor"


@composite(f"repeat_interleave.self_Tensor(Tensor self, Tensor repeats, {_INTERLEAVING}")
def repeat_each(x: Tensor, repeats: Tensor, dim: int | None, output_size: int | None) -> Tensor:
    """Repeat each slice along a dimension, or each element, its own number of times."""
    if dim is None:
        x, dim = x.flatten(), 0
    size = x.size(dim)
    if repeats.shape not in ((), (1,), (size,)):
        raise ShapeError(f"expected 1 or {size} repeats, got shape {repeats._layout.shape}")
    return x.index_select(dim, repeat_positions.function(repeats.expand(size), output_size))


@composite(f"repeat_interleave.self_int(Tensor self, SymInt repeats, {_INTERLEAVING}")
def repeat_interleave(x: Tensor, repeats: int, dim: int | None, output_size: int | None) -> Tensor:
    """Repeat each slice along a dimension, or each element, a number of times."""
    if dim is None:
        x, dim = x.flatten(), 0
    shape, dim, size = x._layout.shape, wrap_dim(dim, x.ndim), x.size(dim)
    if repeats < 0:
        raise DomainError(f"repeats must not be negative, got {repeats}")
    _check_output_size(output_size, size * repeats)
    spaced, counts = replaced(shape, dim, size, 1), replaced(shape, dim, size, repeats)
    return _repeated(x, spaced, counts, replaced(shape, dim, size * repeats))


@composite("_meshgrid(Tensor[] tensors, str indexing) -> Tensor[]")
def _meshgrid(tensors: Sequence[Tensor], indexing: str) -> tuple[Tensor, ...]:
    if indexing not in ("ij", "xy"):
        raise DomainError(f'indexing must be "ij" or "xy", got {indexing!r}')
    if not tensors or any(each.ndim > 1 for each in tensors):
        raise ShapeError(f"expected vectors or scalars, got shapes {[each._layout.shape for each in tensors]}")
    if len({each.dtype for each in tensors}) > 1:
        raise DTypeError(f"expected one dtype, got {[each.dtype for each in tensors]}")
    dims = list(range(len(tensors)))
    if indexing == "xy":
        dims[:2] = reversed(dims[:2])
    shape, ones = tuple(tensors[dim].numel() for dim in dims), (1,) * len(dims)
    return tuple(
        each.view(replaced(ones, dim, shape[dim])).expand(shape) for each, dim in zip(tensors, dims, strict=True)
    )


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A view of each vector, expanded to the grid of them all. With `indexing="xy"` the first two change places."""
    listed = len(tensors) == 1 and isinstance(tensors[0], (list, tuple))
    return _meshgrid(tensors[0] if listed else tensors, indexing or "ij")


FUNCTIONS[None]["meshgrid"] = overridable(meshgrid)


@composite("diag_embed(Tensor self, int offset=0, int dim1=-2, int dim2=-1) -> Tensor")
def diag_embed(x: Tensor, offset: int, dim1: int, dim2: int) -> Tensor:
    """Matrices of zeros, over `dim1` and `dim2`, with the last dimension on a diagonal."""
    shape = list(x.shape[:-1])
    for dim in sorted(distinct_dims((dim1, dim2), x.ndim + 1)):
        shape.insert(dim, x.size(-1) + abs(offset))
    result = x.new_zeros(shape)
    result.diagonal(offset, dim1, dim2).copy_(x)
    return result


@composite("diag(Tensor self, int diagonal=0) -> Tensor")
def diag(x: Tensor, diagonal: int) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of a diagonal of a matrix."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"expected a vector or a matrix, got shape {x._layout.shape}")
    return diag_embed.function(x, diagonal, 0, 1) if x.ndim == 1 else x.diagonal(diagonal).clone()


def _margins(shape: Shape, pad: Shape) -> list[tuple[int, int, int]]:
    """Each dimension's size, and how much is added before and after it."""
    if len(pad) % 2 or len(pad) > 2 * len(shape):
        raise ShapeError(f"expected two amounts for each of at most {len(shape)} dimensions, got {pad}")
    amounts = (*pad, *(0,) * (2 * len(shape) - len(pad)))
    return list(zip(shape, reversed(amounts[::2]), reversed(amounts[1::2]), strict=True))


def _padded_shape(shape: Shape, pad: Shape) -> Shape:
    return tuple(map(sum, _margins(tuple(shape), pad)))


def _infer_pad(x: Layout, pad: Shape, value: float) -> Layout:
    if any(size + min(before, 0) + min(after, 0) < 0 for size, before, after in _margins(x.shape, pad)):
        raise ShapeError(f"a padding of {pad} removes more than a tensor of shape {x.shape} has")
    return image_layout(_padded_shape(x.shape, pad), x.dtype, x.channels_last)


def _place_inside(result: Any, x: Any, pad: Shape) -> Any:
    """Copy what is not cropped from an array or tensor into the padded one."""
    margins = _margins(tuple(x.shape), pad)
    kept = tuple(slice(max(-before, 0), size + min(after, 0)) for size, before, after in margins)
    inside = tuple(slice(max(before, 0), before + size + min(after, 0)) for size, before, after in margins)
    result[inside] = x[kept]
    return result


@primitive(
    "constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor",
    infer=_infer_pad,
    decomposition=lambda x, pad, value: _place_inside(x.new_full(_padded_shape(x.shape, pad), value), x, pad),
    moves_only=True,
    variants="function",
)
def constant_pad(x: Array, pad: Shape, value: float) -> Array:
    """Surround with a value. `pad` has the amounts before and after each dimension from the last; negative crops."""
    element = as_element(value, dtypes.from_numpy(x.dtype))
    shape, has_channels_inside = _padded_shape(x.shape, pad), x.ndim > 3 and x.strides[1] < x.strides[-1]
    return _place_inside(np.full_like(x, element, order="K" if has_channels_inside else "C", shape=shape), x, pad)


constant_pad.vjp("self")(lambda grad, pad: constant_pad(grad, [-amount for amount in pad]))


def _border(x: Tensor, dim: int, amount: int, mode: str, leading: bool) -> Tensor:
    size = x.size(dim)
    if mode == "replicate":
        return x.narrow(dim, 0 if leading else -1, 1).expand(replaced(x._layout.shape, dim, amount))
    limit = size if mode == "circular" else size - 1
    if amount > limit:
        raise ShapeError(f"{mode} padding can add at most {limit} to dimension {dim} with size {size}, got {amount}")
    if mode == "circular":
        return x.narrow(dim, size - amount if leading else 0, amount)
    return x.narrow(dim, 1 if leading else limit - amount, amount).flip(dim)


@composite('pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor', module="nn")
def pad(x: Tensor, amounts: Shape, mode: str, value: float | None) -> Tensor:
    """Extend the last dimensions with a "constant", or from the tensor by "reflect", "replicate" or "circular".

    `pad` has the amounts before and after each dimension, from the last one. A negative amount crops.
    """
    if mode == "constant":
        return constant_pad.apply((x, amounts, 0 if value is None else value))
    if mode not in ("reflect", "replicate", "circular"):
        raise UnsupportedError(f'mode must be "constant", "reflect", "replicate" or "circular", got {mode!r}')
    if value:
        raise DomainError(f"{mode} padding takes no value, got {value}")
    crop = tuple(min(amount, 0) for amount in amounts)
    result = constant_pad(x, crop) if mode == "circular" and any(crop) else x
    for dim, (_, before, after) in enumerate(_margins(x._layout.shape, amounts)):
        if before > 0 or after > 0:
            first, last = (
                _border(result, dim, max(before, 0), mode, True),
                _border(result, dim, max(after, 0), mode, False),
            )
            result = cat((first, result, last), dim)
    if result is x or (mode != "circular" and any(crop)):
        result = constant_pad(result, crop)
    return row_major(result) if mode == "circular" else in_format_of(result, x)
