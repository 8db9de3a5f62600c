"""Reading images and volumes at arbitrary points."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.index.gather import _gather
from rushlight._ops.nn.activations import _hardtanh
from rushlight._ops.nn.resizing import CUBIC_SLOPE, cubic_inner, cubic_outer
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import in_dtype, widened
from rushlight._ops.shape.joining import stack
from rushlight._ops.shape.views import row_major, shaped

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
    if x.ndim not in (4, 5) or grid.ndim != x.ndim or len(grid) != len(x) or grid.shape[-1] != x.ndim - 2:
        expected = "(N, C, H, W) with a grid (N, h, w, 2), or (N, C, D, H, W) with a grid (N, d, h, w, 3)"
        raise ShapeError(f"expected {expected}, got {tuple(x.shape)} and {tuple(grid.shape)}")
    if not all(x.shape[2:]):
        raise ShapeError(f"only the batch or the channels of the input may be empty, got {tuple(x.shape)}")
    if mode == "bicubic" and x.ndim == 5:
        raise ShapeError(f"mode 'bicubic' needs images (N, C, H, W), got {tuple(x.shape)}")
    if grid.dtype is not x.dtype:
        raise DTypeError(f"the input and the grid must have the same dtype, got {x.dtype} and {grid.dtype}")


@composite(
    'grid_sample(Tensor input, Tensor grid, str mode="bilinear", str padding_mode="zeros", bool? align_corners=None) '
    "-> Tensor",
    module="nn",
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
    samples, pixels = iota(len(x)).view(len(x), *[1] * (x.ndim - 2)).expand(points), widened(x).movedim(1, -1)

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
    if axes not in (2, 3) or min(size) < 1 or theta.shape != (size[0], axes, axes + 1):
        expected = "theta (N, 2, 3) for a size (N, C, H, W), or (N, 3, 4) for (N, C, D, H, W), with no size of 0"
        raise ValueRangeError(f"expected {expected}, got {tuple(theta.shape)} and {size}")
    aligned, matrices, lengths = _alignment(align_corners), widened(theta), size[2:]
    columns = [full(lengths, 1, matrices.dtype)]
    for axis, length in enumerate(lengths):
        centres = in_dtype(2 * iota(length) + (1 - length), matrices.dtype) / max(length - aligned, 1)
        columns.insert(0, centres.view(length, *[1] * (axes - axis - 1)).expand(lengths))
    points = stack(columns, -1).view(-1, axes + 1) @ matrices.mT
    return in_dtype(shaped(row_major(points), (size[0], *lengths, axes)), theta.dtype)
