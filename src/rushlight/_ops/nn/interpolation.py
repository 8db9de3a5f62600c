"""Interpolation: resizing signals, images and volumes axis by axis, and sampling them at a grid of points."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.nn.activations import _hardtanh
from rushlight._ops.nn.axis_maps import AxisMap, axis_map, map_axis, transpose_of
from rushlight._ops.nn.pooling import adaptive_avg_pool
from rushlight._ops.nn.sliding_windows import Grid, Slide, _window_spread
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.views import row_major, shaped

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


@functools.lru_cache(maxsize=256)
def _nearest_map(length: int, size: int, step: float, exact: bool) -> AxisMap:
    """Float32 decides which element is nearest, whatever the dtype, as it does in PyTorch."""
    places = np.arange(size, dtype=np.float32) + np.float32(exact / 2)
    return axis_map(np.floor(places * np.float32(step))[None], np.ones(()), length)


@functools.lru_cache(maxsize=256)
def _interpolating_map(length: int, size: int, step: float, cubic: bool, aligned: bool, dtype: DType) -> AxisMap:
    counts, step = np.arange(size, dtype=dtype._numpy), dtype._numpy.type(step)
    places = counts * step if aligned else (counts + 0.5) * step - 0.5
    if not cubic:
        places = places.clip(0, length - 1)
    sources = np.floor(places) + (np.arange(-1, 3) if cubic else np.arange(2))[:, None]
    distances = np.abs(sources - places)
    return axis_map(sources, _cubic(distances, CUBIC_SLOPE) if cubic else 1 - distances, length)


@functools.lru_cache(maxsize=256)
def _filtering_map(length: int, size: int, step: float, mode: str) -> AxisMap:
    """When shrinking, the filter widens so that every element counts. What falls outside the axis is left out."""
    (radius, value_at), width = _FILTERS[mode], max(step, 1)
    centres = (np.arange(size) + 0.5) * step - 0.5
    sources = np.floor(centres - radius * width) + np.arange(1, math.ceil(2 * radius * width) + 1)[:, None]
    distances = np.abs(sources - centres) / width
    weights = value_at(distances) * ((distances < radius) & (sources >= 0) & (sources < length))
    return axis_map(sources, weights / weights.sum(0), length)


@functools.lru_cache(maxsize=256)
def _fixed_point_map(mapping: AxisMap) -> tuple[AxisMap, int]:
    """The map with whole weights, and their bits after the point: as many as leave the largest within an int16."""
    merged = transpose_of(transpose_of(mapping))  # so that each element has one weight, which is rounded once
    weights = merged.weights.array
    bits = max(each for each in range(_MOST_FRACTION_BITS + 1) if weights.max() * 2**each + 0.5 < 2**15)
    whole = np.trunc(weights * 2**bits + np.copysign(0.5, weights))
    return axis_map(merged.sources.array, whole, merged.length), bits


def _map_bytes(x: Tensor, dim: int, mapping: AxisMap) -> Tensor:
    """Bytes are blended in fixed point and rounded after each axis, which gives PyTorch's pixels exactly."""
    whole, bits = _fixed_point_map(mapping)
    total = map_axis.apply((x.int(), dim, whole))
    return ((total + (1 << bits - 1)) >> bits).clamp(0, 255)


def _for_each_axis(name: str, given: Any, x: Tensor) -> tuple[Any, ...]:
    values = tuple(given) if isinstance(given, Sequence) else (given,) * (x.ndim - 2)
    if len(values) != x.ndim - 2:
        raise ValueRangeError(f"{name} must have one value for each axis after (N, C) in {tuple(x.shape)}, got {given}")
    return values


def _scaled(length: int, factor: float) -> int:
    return length * int(factor) if factor.is_integer() else int(length * factor)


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
        sizes = tuple(each if type(each) is Dim else operator.index(each) for each in _for_each_axis("size", size, x))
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


def _nearest(x: Tensor, sizes: Shape, steps: Sequence[float], exact: bool) -> Tensor:
    axes = list(zip(x.shape[2:], sizes, steps, strict=True))
    if x.ndim == 4 and not exact:  # PyTorch keeps or doubles an image's axis evenly, whatever factor led to that
        axes = [(length, size, length / size if size in (length, 2 * length) else step) for length, size, step in axes]
    maps = [_nearest_map(*axis, exact) for axis in axes]
    if x.ndim == 4 and all(map(_repeats_evenly, maps)):
        return _repeated(x, sizes)
    for dim, mapping in reversed(list(enumerate(maps, 2))):
        x = map_axis.apply((x, dim, mapping))
    return x


@functools.lru_cache(maxsize=256)
def _repeats_evenly(mapping: AxisMap) -> bool:
    (sources,) = mapping.sources.array
    return np.array_equal(sources, np.arange(mapping.length).repeat(len(sources) // mapping.length))


def _blended(x: Tensor, sizes: Shape, steps: Sequence[float], mode: str, aligned: bool, antialias: bool) -> Tensor:
    is_bytes = x.dtype is dtypes.uint8 and x.ndim == 4
    result = x if is_bytes else widened(x)
    precision = dtypes.float64 if is_bytes else result.dtype
    for dim in reversed(range(2, x.ndim)):
        length, size, step = x.shape[dim], sizes[dim - 2], steps[dim - 2]
        if size == length and (antialias or is_bytes or mode != "bicubic"):
            continue
        if aligned:
            step = (length - 1) / (size - 1) if size > 1 else 0.0
        if antialias:
            mapping = _filtering_map(length, size, step, mode)
        else:
            mapping = _interpolating_map(length, size, step, mode == "bicubic", aligned, precision)
        result = _map_bytes(result, dim, mapping) if is_bytes else map_axis.apply((result, dim, mapping))
    return x.clone() if result is x else in_dtype(result, x.dtype)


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
    # How many elements of the input each of the result's spans.
    steps = [length / size for length, size in axes] if factors is None else [1 / factor for factor in factors]
    if mode in _NEAREST:
        return _nearest(x, sizes, steps, mode == "nearest-exact")
    return _blended(x, sizes, steps, mode, bool(align_corners), antialias)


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


MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")


class _Tap(NamedTuple):
    """One neighbour of each point along one axis."""

    position: Tensor  # always in range
    inside: Tensor
    weight: Tensor


def _brought_inside(places: Tensor, length: int, padding: str, aligned: bool) -> Tensor:
    if padding == "zeros":
        return places
    low, span = (0, length - 1) if aligned else (-0.5, length)
    if padding == "reflection" and span:
        phases = select(places < low, low - places, places - low).fmod(2 * span)
        places = select(phases < span, phases, 2 * span - phases) + low
    return _hardtanh(places, 0, length - 1)


def _taps(coordinates: Tensor, length: int, mode: str, padding: str, aligned: bool) -> list[_Tap]:
    places = (coordinates + 1) * ((length - 1) / 2) if aligned else (coordinates + 1) * (length / 2) - 0.5

    def tap(place: Tensor, weight: Tensor) -> _Tap:
        inside = (place >= 0) & (place < length)
        return _Tap(keep(inside, place.detach()).long(), inside, weight)

    if mode != "bicubic":
        places = _brought_inside(places, length, padding, aligned)
    if mode == "nearest":
        nearest = places.round()
        return [tap(nearest, select(nearest == nearest, 1, nearest))]  # so the grid has a gradient, of zero
    before = places.detach().floor()
    past = places - before
    if mode == "bilinear":
        return [tap(before, 1 - past), tap(before + 1, past)]
    pieces = (cubic_outer, past + 1), (cubic_inner, past), (cubic_inner, 1 - past), (cubic_outer, 2 - past)
    return [
        tap(_brought_inside(before + offset, length, padding, aligned), piece(distance, CUBIC_SLOPE))
        for offset, (piece, distance) in enumerate(pieces, -1)
    ]


def _alignment(align_corners: bool | None) -> bool:
    if align_corners is None:
        warn("align_corners was not given, so False is taken; code from before PyTorch 1.3 means True")
    return bool(align_corners)


def _check_sampling(x: Tensor, grid: Tensor, mode: str, padding: str) -> None:
    for name, given, allowed in (("mode", mode, MODES), ("padding_mode", padding, PADDING_MODES)):
        if given not in allowed:
            raise ValueRangeError(f"{name} must be one of {allowed}, got {given!r}")
    if x.ndim not in (4, 5) or grid.ndim != x.ndim or grid.shape[0] != x.shape[0] or grid.shape[-1] != x.ndim - 2:
        expected = "(N, C, H, W) with a grid (N, h, w, 2), or (N, C, D, H, W) with a grid (N, d, h, w, 3)"
        raise ShapeError(f"expected {expected}, got {tuple(x.shape)} and {tuple(grid.shape)}")
    if not all(x.shape[2:]):
        raise ShapeError(f"only the batch or the channels of the input may be empty, got {tuple(x.shape)}")
    if mode == "bicubic" and x.ndim == 5:
        raise ShapeError(f"mode 'bicubic' needs images (N, C, H, W), got {tuple(x.shape)}")
    check_same_dtype("the input and the grid", x, grid)


@composite(
    'grid_sample(Tensor input, Tensor grid, str mode="bilinear", str padding_mode="zeros", bool? align_corners=None) '
    "-> Tensor",
    module="nn",
    autocast="fp32",
)
def grid_sample(x: Tensor, grid: Tensor, mode: str, padding: str, align_corners: bool | None) -> Tensor:
    """Images (N, C, H, W) at the points (x, y) of a grid (N, h, w, 2), or volumes at points (x, y, z).

    -1 and 1 are the input's edges, or with `align_corners` the centres of its outermost elements. Beyond them lie
    "zeros", the "border" or a "reflection". `mode` is "bilinear", "nearest" or "bicubic".
    """
    _check_sampling(x, grid, mode, padding)
    aligned, points = _alignment(align_corners), grid.shape[:-1]
    axes = zip(reversed(widened(grid).unbind(-1)), x.shape[2:], strict=True)
    taps = [_taps(coordinates, length, mode, padding, aligned) for coordinates, length in axes]
    samples, pixels = iota(points[0]).view(points[0], *[1] * (x.ndim - 2)).expand(points), widened(x).movedim(1, -1)

    def term(corner: tuple[_Tap, ...]) -> Tensor:
        indices, inside, weights = zip(*corner, strict=True)
        values = keep(functools.reduce(Tensor.logical_and, inside).unsqueeze(-1), _gather(pixels, (samples, *indices)))
        return values * functools.reduce(Tensor.mul, weights).unsqueeze(-1)

    total = functools.reduce(Tensor.add, map(term, itertools.product(*taps)))
    return in_dtype(row_major(total.movedim(-1, 1)), x.dtype)


@composite("affine_grid(Tensor theta, SymInt[] size, bool? align_corners=None) -> Tensor", module="nn")
def affine_grid(theta: Tensor, size: Shape, align_corners: bool | None) -> Tensor:
    """The grid for `grid_sample` that maps a result of `size` through affine matrices, (N, 2, 3) or (N, 3, 4)."""
    axes = len(size) - 2
    if not theta.dtype.is_floating_point:
        raise ValueRangeError(f"theta must hold floats, got {theta.dtype}")
    if axes not in (2, 3) or any(each < 1 for each in size) or theta.shape != (size[0], axes, axes + 1):
        expected = "theta (N, 2, 3) for a size (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W), with no size of 0"
        raise ValueRangeError(f"expected {expected}, got {tuple(theta.shape)} and {size}")
    aligned, matrices, lengths = _alignment(align_corners), widened(theta), size[2:]
    columns = [full(lengths, 1, matrices.dtype)]
    for axis, length in enumerate(lengths):
        centres = in_dtype(2 * iota(length) + (1 - length), matrices.dtype) / max(length - aligned, 1)
        columns.insert(0, centres.view(length, *[1] * (axes - axis - 1)).expand(lengths))
    points = stack(columns, -1).view(-1, axes + 1) @ matrices.mT
    return in_dtype(shaped(row_major(points), (size[0], *lengths, axes)), theta.dtype)


declare_top_level(affine_grid, "Tensor theta, SymInt[] size, bool align_corners", "affine_grid_generator")
for _name in ("grid_sampler", "grid_sampler_2d", "grid_sampler_3d"):
    declare_top_level(
        grid_sample,
        "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners",
        _name,
        {"interpolation_mode": ("mode", MODES), "padding_mode": ("padding_mode", PADDING_MODES)},
    )
