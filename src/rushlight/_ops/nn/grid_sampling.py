"""Sampling images and volumes at a grid of points."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rushlight._core.declare import composite
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.layout import Shape, layout
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.gather_scatter import _scatter
from rushlight._ops.index.along import coordinates, taken_along
from rushlight._ops.nn.activations import _hardtanh
from rushlight._ops.nn.interpolation import CUBIC_SLOPE, cubic_inner, cubic_outer
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.views import row_major, shaped

MODES = ("bilinear", "nearest", "bicubic")
PADDING_MODES = ("zeros", "border", "reflection")


class _Taps(NamedTuple):
    """The neighbours of each point along some axes, as [neighbour, sample, point]."""

    positions: Tensor  # always in range
    inside: Tensor
    weights: Tensor

    def across(self, inner: _Taps, length: int) -> _Taps:
        """Each of these neighbours with each of those along a further axis."""
        positions, inside, weights = (each.unsqueeze(1) for each in self)
        pairs = positions * length + inner.positions, inside & inner.inside, weights * inner.weights
        return _Taps(*[each.flatten(0, 1) for each in pairs])


def _brought_inside(places: Tensor, length: int, padding: str, aligned: bool) -> Tensor:
    if padding == "zeros":
        return places
    low, span = (0, length - 1) if aligned else (-0.5, length)
    if padding == "reflection" and span:
        phases = select(places < low, low - places, places - low).fmod(2 * span)
        places = select(phases < span, phases, 2 * span - phases) + low
    return _hardtanh(places, 0, length - 1)


def _taps(along: Tensor, length: int, mode: str, padding: str, aligned: bool) -> _Taps:
    places = (along + 1) * ((length - 1) / 2) if aligned else (along + 1) * (length / 2) - 0.5
    if mode != "bicubic":
        places = _brought_inside(places, length, padding, aligned)
    if mode == "nearest":
        neighbours = places.round().unsqueeze(0)
        weights = select(neighbours == neighbours, 1, neighbours)  # so the grid has a gradient, of zero
    else:
        before = places.detach().floor()
        past = places - before
        if mode == "bilinear":
            neighbours, weights = stack([before, before + 1]), stack([1 - past, past])
        else:
            pieces = (cubic_outer, past + 1), (cubic_inner, past), (cubic_inner, 1 - past), (cubic_outer, 2 - past)
            neighbours = _brought_inside(stack([before + each for each in range(-1, 3)]), length, padding, aligned)
            weights = stack([piece(distance, CUBIC_SLOPE) for piece, distance in pieces])
    inside = (neighbours >= 0) & (neighbours < length)
    return _Taps(keep(inside, neighbours.detach()).long(), inside, weights)


def _neighbours(x: Tensor, positions: Tensor, inside: Tensor) -> Tensor:
    """From [sample, channel, pixel], at one position for each sample and point. Outside there are zeros."""
    places = positions.unsqueeze(1).expand(*x.shape[:2], positions.shape[1])
    return keep(inside.unsqueeze(1), taken_along(x, 2, places))


_TAPS = "Tensor positions, Tensor inside"


@composite(
    f"_blend_backward(Tensor grad, {_TAPS}, Tensor weights, int pixels) -> Tensor",
    infer=lambda grad, *rest: layout((*grad.shape[:2], rest[-1]), grad.dtype),
    vjp=None,
)
def _blend_backward(grad: Tensor, positions: Tensor, inside: Tensor, weights: Tensor, pixels: int) -> Tensor:
    """With channels last, a vector of them is added at a time."""
    rows = row_major(grad.mT)
    total = rows.new_zeros((rows.shape[0], pixels, rows.shape[2]))
    for places, is_inside, weight in zip(positions, inside, weights, strict=True):
        total = _scatter(total, coordinates(places, 1), keep(is_inside.unsqueeze(2), rows * weight.unsqueeze(2)), True)
    return total.mT


@composite(
    f"_blend_weights_backward(Tensor grad, Tensor self, {_TAPS}) -> Tensor",
    infer=lambda grad, x, positions, inside: layout(positions.shape, grad.dtype),
    vjp=None,
)
def _blend_weights_backward(grad: Tensor, x: Tensor, positions: Tensor, inside: Tensor) -> Tensor:
    return stack([(grad * _neighbours(x, *each)).sum(1) for each in zip(positions, inside, strict=True)])


@composite(
    f"_blend(Tensor self, {_TAPS}, Tensor weights) -> Tensor",
    infer=lambda x, positions, *_: layout((*x.shape[:2], positions.shape[2]), x.dtype),
    vjp={
        "self": lambda grad, self_layout, positions, inside, weights: gradient(
            _blend_backward, grad, positions, inside, weights, self_layout.shape[2]
        ),
        "weights": lambda grad, self, positions, inside: gradient(
            _blend_weights_backward, grad, self, positions, inside
        ),
    },
)
def _blend(x: Tensor, positions: Tensor, inside: Tensor, weights: Tensor) -> Tensor:
    """The weighted sum of each point's neighbours, as [sample, channel, point]."""
    taps = zip(positions, inside, weights, strict=True)
    return functools.reduce(Tensor.add, (_neighbours(x, *where) * weight.unsqueeze(1) for *where, weight in taps))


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
    aligned, lengths = _alignment(align_corners), x.shape[2:]
    axes = zip(reversed(widened(grid).flatten(1, -2).unbind(-1)), lengths, strict=True)
    taps, *others = (_taps(along, length, mode, padding, aligned) for along, length in axes)
    for inner, length in zip(others, lengths[1:], strict=True):
        taps = taps.across(inner, length)
    blended = _blend.apply((widened(x).flatten(2), *taps))
    return in_dtype(shaped(blended, (*x.shape[:2], *grid.shape[1:-1])), x.dtype)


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
