"""Padding with a constant, or by reflecting, replicating or wrapping around."""

from __future__ import annotations

from operator import length_hint
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.elementwise import as_element
from rushlight._core.errors import DomainError, ShapeError, UnsupportedError
from rushlight._core.interpreters import Precision
from rushlight._core.layout import Layout, Shape, image_layout
from rushlight._core.sizes import maximum, minimum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import inverse, replaced, row_major


def _margins(shape: Shape, pad: Shape) -> list[tuple[int, int, int]]:
    """Each dimension's size, and how much is added before and after it."""
    if len(pad) % 2 or len(pad) > 2 * len(shape):
        raise ShapeError(f"expected two amounts for each of at most {len(shape)} dimensions, got {pad}")
    amounts = (*pad, *(0,) * (2 * len(shape) - len(pad)))
    return list(zip(shape, reversed(amounts[::2]), reversed(amounts[1::2]), strict=True))


def _padded_shape(shape: Shape, pad: Shape) -> Shape:
    return tuple(map(sum, _margins(tuple(shape), pad)))


def _infer_pad(x: Layout, pad: Shape, value: float) -> Layout:
    if any(size + minimum(before, 0) + minimum(after, 0) < 0 for size, before, after in _margins(x.shape, pad)):
        raise ShapeError(f"a padding of {pad} removes more than a tensor of shape {x.shape} has")
    return image_layout(_padded_shape(x.shape, pad), x.dtype, x.channels_last)


def _has_channels_inside(x: Array) -> bool:
    return x.ndim > 3 and x.strides[1] < x.strides[-1]


def _place_inside(result: Any, x: Any, pad: Shape) -> Any:
    """Copy what is not cropped from an array or tensor into the padded one."""
    margins = _margins(tuple(x.shape), pad)
    kept = tuple(slice(maximum(-before, 0), size + minimum(after, 0)) for size, before, after in margins)
    inside = tuple(slice(maximum(before, 0), before + size + minimum(after, 0)) for size, before, after in margins)
    result[inside] = x[kept]
    return result


@primitive(
    "constant_pad_nd(Tensor self, SymInt[] pad, Scalar value=0) -> Tensor",
    infer=_infer_pad,
    decomposition=lambda x, pad, value: _place_inside(x.new_full(_padded_shape(x.shape, pad), value), x, pad),
    moves_only=True,
    variants="function",
    takes_complex=True,
)
def constant_pad(x: Array, pad: Shape, value: float) -> Array:
    """Surround with a value. `pad` has the amounts before and after each dimension from the last; negative crops."""
    element = as_element(value, dtypes.from_numpy(x.dtype))
    result = np.full_like(x, element, order="K" if _has_channels_inside(x) else "C", shape=_padded_shape(x.shape, pad))
    return _place_inside(result, x, pad)


constant_pad.vjp("self")(lambda grad, pad: constant_pad(grad, [-amount for amount in pad]))


_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def _origin(size: int, amount: int, mode: str, leading: bool) -> tuple[int, int]:
    """The start and the length of the part of a dimension that a border repeats."""
    if mode == "replicate":
        return 0 if leading else size - 1, 1
    if mode == "circular":
        return size - amount if leading else 0, amount
    return 1 if leading else size - 1 - amount, amount


def _infer_bordered(x: Layout, pad: Shape, mode: str) -> Layout:
    for dim, (size, *amounts) in enumerate(_margins(x.shape, pad)):
        limit = size - 1 if mode == "reflect" else size
        for amount in amounts:
            if amount > 0 and (size == 0 if mode == "replicate" else amount > limit):
                raise ShapeError(
                    f"{mode} padding can add at most {limit} to dimension {dim} with size {size}, got {amount}"
                )
    return image_layout(_padded_shape(x.shape, pad), x.dtype, x.channels_last and mode != "circular")


@primitive(
    "_bordered(Tensor self, int[] pad, str mode) -> Tensor",
    infer=_infer_bordered,
    moves_only=True,
    takes_complex=True,
    batched=True,
    work=2,
)
def _bordered(x: Array, pad: Shape, mode: str) -> Array:
    """No amount is negative."""
    order = (0, *range(2, x.ndim), 1) if _has_channels_inside(x) else tuple(range(x.ndim))
    amounts = [_margins(x.shape, pad)[dim][1:] for dim in order]
    return np.pad(x.transpose(order), amounts, _NUMPY_MODES[mode]).transpose(inverse(order))


@_bordered.decomposes
def _with_borders(x: Tensor, pad: Shape, mode: str) -> Tensor:
    def border(dim: int, amount: int, leading: bool) -> Tensor:
        origin = x.narrow(dim, *_origin(x.shape[dim], amount, mode, leading))
        return origin.flip(dim) if mode == "reflect" else origin.expand(replaced(x._layout.shape, dim, amount))

    for dim, (_, before, after) in enumerate(_margins(x._layout.shape, pad)):
        if before or after:
            x = cat((border(dim, before, True), x, border(dim, after, False)), dim)
    return x


@_bordered.vjp("self")
def _bordered_vjp(grad: Tensor, self_layout: Layout, pad: Shape, mode: str) -> Tensor:
    """Each border is added to where it came from."""
    for dim, (size, before, after) in enumerate(_margins(self_layout.shape, pad)):
        whole, grad = grad, grad.narrow(dim, before, size)
        for first, amount, leading in ((0, before, True), (before + size, after, False)):
            if amount:
                border, (start, length) = whole.narrow(dim, first, amount), _origin(size, amount, mode, leading)
                if mode != "circular":
                    border = border.flip(dim) if mode == "reflect" else border.sum(dim, True)
                grad = grad + constant_pad(border, (0, 0) * (grad.ndim - 1 - dim) + (start, size - start - length))
    return grad


def _pad_precision(input: Any = None, pad: Any = (), mode: Any = None, *_: Any, **__: Any) -> Precision:
    return "fp32" if mode == "replicate" or (mode == "reflect" and length_hint(pad) < 6) else "unchanged"


@composite(
    'pad(Tensor self, SymInt[] pad, str mode="constant", float? value=None) -> Tensor',
    module="nn",
    autocast=_pad_precision,
)
def pad(x: Tensor, amounts: Shape, mode: str, value: float | None) -> Tensor:
    """Extend the last dimensions with a "constant", or from the tensor by "reflect", "replicate" or "circular".

    `pad` has the amounts before and after each dimension, from the last one. A negative amount crops.
    """
    if mode == "constant":
        return constant_pad.apply((x, amounts, 0 if value is None else value))
    if mode not in _NUMPY_MODES:
        raise UnsupportedError(f'mode must be "constant", "reflect", "replicate" or "circular", got {mode!r}')
    if value:
        raise DomainError(f"{mode} padding takes no value, got {value}")
    crop = tuple(min(amount, 0) for amount in amounts)
    result = constant_pad(x, crop) if mode == "circular" and any(crop) else x
    if any(amount > 0 for amount in amounts):
        result = _bordered.apply((result, tuple(max(amount, 0) for amount in amounts), mode))
    if result is x or (mode != "circular" and any(crop)):
        result = constant_pad(result, crop)
    return row_major(result) if mode == "circular" else in_format_of(result, x)
