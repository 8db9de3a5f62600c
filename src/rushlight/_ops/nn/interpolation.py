"""Resizing signals, images and volumes, axis by axis."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.location import warn
from rushlight._core.sizes import Dim, is_same
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.index.whole_slices import take_slices
from rushlight._ops.nn.axis_maps import (
    AxisMap,
    Table,
    axis_map,
    for_any_size,
    infer_mapped,
    map_axis,
    table,
    transpose_of,
)
from rushlight._ops.nn.pooling import adaptive_avg_pool
from rushlight._ops.nn.sliding_windows import Grid, Slide, _window_spread
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import inverse, row_major

_NEAREST = ("nearest", "nearest-exact")
_AXES_OF_MODE = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}
CUBIC_SLOPE = -0.75
_MOST_FRACTION_BITS = 22  # an int32 also holds a byte, a sign and the overshoot of a filter


def cubic_inner(distance: Any, slope: float) -> Any:
    """Keys' cubic convolution kernel at distances up to 1, where it has this slope. Serves arrays and tensors."""
    return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1


def cubic_outer(distance: Any, slope: float) -> Any:
    """The same kernel at distances from 1 to 2."""
    return slope * (distance - 1) * (distance - 2) * (distance - 2)


def _cubic(distance: Array, slope: float) -> Array:
    return np.where(distance <= 1, cubic_inner(distance, slope), cubic_outer(distance, slope))


# For antialiasing: each filter's radius, and its value at a distance within that.
_FILTERS: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, lambda distance: _cubic(distance, -0.5)),
    "lanczos": (3, lambda distance: np.sinc(distance) * np.sinc(distance / 3)),
}


def _step(length: int, size: int, factor: float | None, aligned: bool = False) -> float:
    """How many elements of the input each of the result's spans."""
    if aligned:
        return (length - 1) / (size - 1) if size > 1 else 0.0
    return length / size if factor is None else 1 / factor


def _step_in_ops(length: int, size: int, factor: float | None, aligned: bool, even: Sequence[int]) -> Tensor:
    """The ratio of the sizes replaces the factor where that is one of `even`."""
    given, wanted = (full((), each, dtypes.float64) for each in (length, size))
    if aligned:
        return keep(wanted > 1, (given - 1) / (wanted - 1))
    step = given / wanted if factor is None else full((), 1 / factor, dtypes.float64)
    for times in even if factor is not None else ():
        step = select(wanted == times * given, 1 / times, step)
    return step


@axis_map
def _nearest_map(length: int, size: int, factor: float | None, exact: bool, is_image: bool) -> Table:
    """Float32 decides which element is nearest, whatever the dtype, as it does in PyTorch.

    That keeps or doubles an image's axis evenly, whatever factor led to it.
    """
    step = _step(length, size, None if is_image and not exact and size in (length, 2 * length) else factor)
    places = np.arange(size, dtype=np.float32) + np.float32(exact / 2)
    return table(np.floor(places * np.float32(step))[None], np.ones(()), length)


@for_any_size("_nearest_map")
def _nearest_in_ops(x: Tensor, dim: int, length: int, size: int, factor: Any, exact: bool, is_image: bool) -> Tensor:
    step = _step_in_ops(length, size, factor, False, (1, 2) if is_image and not exact else ())
    places = (iota(size).float() + exact / 2) * step.float()
    return take_slices(x, dim, places.long().clamp(0, length - 1), False)


@for_any_size("_interpolating_map")
def _interpolating_in_ops(x: Tensor, dim: int, length: int, size: int, factor: Any, *settings: Any) -> Tensor:
    cubic, aligned, dtype = settings
    counts, step = iota(size).to(dtype), _step_in_ops(length, size, factor, aligned, () if cubic else (1,)).to(dtype)
    places = counts * step if aligned else (counts + 0.5) * step - 0.5
    places = places if cubic else places.clamp(0, length - 1)

    def term(shift: int) -> Tensor:
        sources = places.floor() + shift
        distances = (sources - places).abs().view(-1, *[1] * (x.ndim - dim - 1))
        weights = (cubic_inner if shift in (0, 1) else cubic_outer)(distances, CUBIC_SLOPE) if cubic else 1 - distances
        return keep(weights != 0, take_slices(x, dim, sources.long().clamp(0, length - 1), False) * weights)

    return functools.reduce(Tensor.add, map(term, range(-1, 3) if cubic else range(2))).to(x.dtype)


@axis_map
def _interpolating_map(length: int, size: int, factor: float | None, cubic: bool, aligned: bool, dtype: DType) -> Table:
    step = dtype._numpy.type(_step(length, size, None if size == length and not cubic else factor, aligned))
    counts = np.arange(size, dtype=dtype._numpy)
    places = counts * step if aligned else (counts + 0.5) * step - 0.5
    if not cubic:
        places = places.clip(0, length - 1)
    sources = np.floor(places) + np.array([-1, 0, 1, 2] if cubic else [0, 1], dtype._numpy)[:, None]
    distances = np.abs(sources - places)
    return table(sources, _cubic(distances, CUBIC_SLOPE) if cubic else 1 - distances, length)


@axis_map
def _filtering_map(length: int, size: int, factor: float | None, mode: str, aligned: bool) -> Table:
    """When shrinking, the filter widens so that every element counts. What falls outside the axis is left out."""
    step = _step(length, size, factor, aligned)
    (radius, value_at), width = _FILTERS[mode], max(step, 1)
    centres = (np.arange(size) + 0.5) * step - 0.5
    sources = np.floor(centres - radius * width) + np.arange(1, math.ceil(2 * radius * width) + 1)[:, None]
    distances = np.abs(sources - centres) / width
    weights = value_at(distances) * ((distances < radius) & (sources >= 0) & (sources < length))
    return table(sources, weights / weights.sum(0), length)


@functools.lru_cache(maxsize=256)
def _fraction_bits(mapping: AxisMap) -> int:
    """As many as leave the largest weight within an int16."""
    largest = mapping.table.weights.max()
    return max(each for each in range(_MOST_FRACTION_BITS + 1) if largest * 2**each + 0.5 < 2**15)


@axis_map
def _fixed_point_map(mapping: AxisMap) -> Table:
    sources, weights, length = mapping.table
    return table(sources, np.trunc(weights * 2 ** _fraction_bits(mapping) + np.copysign(0.5, weights)), length)


@composite(
    "_map_bytes(Tensor self, int dim, Any mapping) -> Tensor",
    infer=lambda x, dim, mapping: infer_mapped(x, dim, mapping).packed(dtypes.uint8),
    vjp=None,
    work=12,
)
def _map_bytes(x: Tensor, dim: int, mapping: AxisMap) -> Tensor:
    """Bytes are blended in fixed point and rounded after each axis, which gives PyTorch's pixels exactly."""
    merged = transpose_of(transpose_of(mapping))  # so that each element has one weight, which is rounded once
    total, bits = map_axis.apply((x.int(), dim, _fixed_point_map(merged))), _fraction_bits(merged)
    return ((total + (1 << bits - 1)) >> bits).clamp(0, 255).to(dtypes.uint8)


def _resized_bytes(x: Tensor, dim: int, mapping: AxisMap) -> Tensor:
    """Whole rows are blended a vector at a time, which repays transposing an image to make rows of its columns."""
    if dim == 2:
        return _map_bytes.apply((x, dim, mapping))
    order = (3, 1, 0, 2) if x._layout.channels_last else (3, 0, 1, 2)
    columns = _map_bytes.apply((row_major(x.int().permute(order)), 0, mapping))
    return in_format_of(columns.int().permute(inverse(order)), x)


def _for_each_axis(name: str, given: Any, x: Tensor) -> tuple[Any, ...]:
    values = tuple(given) if isinstance(given, Sequence) else (given,) * (x.ndim - 2)
    if len(values) != x.ndim - 2:
        raise ValueRangeError(f"{name} must have one value for each axis after (N, C) in {tuple(x.shape)}, got {given}")
    return values


def _scaled(length: int, factor: float) -> int:
    """With a factor of few binary digits the product is exact, so a size that varies can follow it."""
    top, bottom = factor.as_integer_ratio() if math.isfinite(factor) else (0, 0)
    return length * top // bottom if 0 < top < 1 << 20 else int(length * factor)


def _sizes_and_factors(x: Tensor, size: Any, scale_factor: Any, recompute: bool | None) -> tuple[Shape, Any]:
    """The result's sizes, and the scale of each axis, or None if that is the ratio of the sizes."""
    if (size is None) == (scale_factor is None):
        raise ValueRangeError("exactly one of size and scale_factor must be given")
    lengths, factors = x.shape[2:], None
    if size is None:
        factors = [float(each) for each in _for_each_axis("scale_factor", scale_factor, x)]
        sizes = tuple(map(_scaled, lengths, factors))
    elif recompute:
        raise ValueRangeError("recompute_scale_factor needs a scale_factor, and a size was given")
    elif all(hasattr(each, "__index__") for each in _for_each_axis("size", size, x)):
        given = _for_each_axis("size", size, x)
        sizes = tuple(cast(int, each) if type(each) is Dim else operator.index(each) for each in given)
    else:
        raise ArgumentError(f"size must be integers, got {size!r}")
    if any(each < 1 for each in (*x.shape[1:], *sizes)):
        raise ShapeError(f"only the batch may be empty, got an input {tuple(x.shape)} and sizes {sizes}")
    return sizes, None if recompute else factors


def _check_mode(x: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in (*_NEAREST, "area", *_AXES_OF_MODE):
        raise UnsupportedError(f"mode must be one of {(*_NEAREST, 'area', *_AXES_OF_MODE)}, got {mode!r}")
    if align_corners is not None and mode not in _AXES_OF_MODE:
        raise ValueRangeError(f"align_corners applies only to the modes {tuple(_AXES_OF_MODE)}, got {mode!r}")
    if antialias and (mode not in _FILTERS or x.ndim != 4):
        raise ValueRangeError(f"antialias needs images (N, C, H, W) and one of {tuple(_FILTERS)}, got {mode!r}")
    if x.ndim not in (3, 4, 5) or x.ndim - 2 != _AXES_OF_MODE.get(mode, x.ndim - 2):
        ranks = _AXES_OF_MODE[mode] + 2 if mode in _AXES_OF_MODE else "3, 4 or 5"
        raise UnsupportedError(f"mode {mode!r} needs an input of {ranks} dimensions, got shape {tuple(x.shape)}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueRangeError("mode 'lanczos' needs antialias=True, and does not take align_corners=True")


def _repeated(x: Tensor, sizes: Shape) -> Tensor:
    """Images in which each pixel has become a tile."""
    axes = zip(x.shape[2:], sizes, strict=True)
    tiles = (Slide(size, length, size // length, size // length) for length, size in axes)
    return _window_spread.apply((x, None, Grid(*tiles)))


def _nearest(x: Tensor, sizes: Shape, factors: Sequence[float | None], exact: bool) -> Tensor:
    maps = [_nearest_map(*axis, exact, x.ndim == 4) for axis in zip(x.shape[2:], sizes, factors, strict=True)]
    if x.ndim == 4 and all(not each.follows_sizes and _repeats_evenly(each) for each in maps):
        return _repeated(x, sizes)
    for dim, mapping in reversed(list(enumerate(maps, 2))):
        x = map_axis.apply((x, dim, mapping))
    return x


@functools.lru_cache(maxsize=256)
def _repeats_evenly(mapping: AxisMap) -> bool:
    (sources,), _, length = mapping.table
    return np.array_equal(sources, np.arange(length).repeat(len(sources) // length))


def _blended(x: Tensor, sizes: Shape, factors: Sequence[Any], mode: str, aligned: bool, antialias: bool) -> Tensor:
    is_bytes = x.dtype is dtypes.uint8 and x.ndim == 4
    result = x if is_bytes else widened(x)
    precision = dtypes.float64 if is_bytes else result.dtype
    for dim in reversed(range(2, x.ndim)):
        length, size, factor = x.shape[dim], sizes[dim - 2], factors[dim - 2]
        if size == length if antialias or is_bytes else mode != "bicubic" and is_same(size, length):
            continue
        if antialias:
            mapping = _filtering_map(length, size, factor, mode, aligned)
        else:
            mapping = _interpolating_map(length, size, factor, mode == "bicubic", aligned, precision)
        result = _resized_bytes(result, dim, mapping) if is_bytes else map_axis.apply((result, dim, mapping))
    return x.clone() if result is x else in_format_of(in_dtype(result, x.dtype), x)


_TARGET = "Tensor input, Any size=None, Any scale_factor=None"
_METHOD = 'str mode="nearest", bool? align_corners=None'


@composite(
    f"interpolate({_TARGET}, {_METHOD}, bool? recompute_scale_factor=None, bool antialias=False) -> Tensor", module="nn"
)
def interpolate(
    x: Tensor,
    size: Any,
    scale_factor: Any,
    mode: str,
    align_corners: bool | None,
    recompute: bool | None,
    antialias: bool,
) -> Tensor:
    """Resize the one to three axes after (N, C), to `size` or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic" or "lanczos". The edges
    of the input and the result coincide, or with `align_corners` the centres of their corner elements do. `antialias`
    smooths an image as it shrinks. `recompute_scale_factor` scales by the ratio of the sizes once they are rounded.
    """
    _check_mode(x, mode, align_corners, antialias)
    sizes, factors = _sizes_and_factors(x, size, scale_factor, recompute)
    if mode == "area":
        return adaptive_avg_pool(len(sizes), x, sizes)
    axes = list(zip(x.shape[2:], sizes, strict=True))
    if mode == "nearest" and x.ndim == 4 and all(is_same(size, 2 * length) for length, size in axes):
        return _repeated(x, sizes)  # with no table of sources, which would hold for only one size
    factors = factors or [None] * len(sizes)
    if mode in _NEAREST:
        return _nearest(x, sizes, factors, mode == "nearest-exact")
    return _blended(x, sizes, factors, mode, bool(align_corners), antialias)


@composite(f"upsample({_TARGET}, {_METHOD}) -> Tensor", module="nn")
def upsample(x: Tensor, size: Any, scale_factor: Any, mode: str, align_corners: bool | None) -> Tensor:
    """An older name for `interpolate`."""
    warn("the upsample functions are deprecated; use interpolate")
    return interpolate(x, size, scale_factor, mode, align_corners)


@composite(f"upsample_nearest({_TARGET}) -> Tensor", module="nn")
def upsample_nearest(x: Tensor, size: Any, scale_factor: Any) -> Tensor:
    """An older name for `interpolate` with mode="nearest"."""
    return upsample(x, size, scale_factor)


@composite(f"upsample_bilinear({_TARGET}) -> Tensor", module="nn")
def upsample_bilinear(x: Tensor, size: Any, scale_factor: Any) -> Tensor:
    """An older name for `interpolate` with mode="bilinear" and align_corners=True."""
    return upsample(x, size, scale_factor, "bilinear", True)
