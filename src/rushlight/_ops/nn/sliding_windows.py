"""Windows that slide over the last two dimensions: their largest elements, their sums, and the way back.

The kernels combine one shifted slice for each place in the window, because NumPy is slow over short strided axes. The
decompositions are maps and reductions over strided views, so they suit any order of memory.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.dtypes import DType
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.layout import Layout, Shape, image_layout
from rushlight._core.limits import iinfo
from rushlight._core.sizes import is_at_most, is_same, maximum, minimum
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.padding import constant_pad

# A larger window is searched by reductions, and not by a chain of comparisons.
MOST_CHAINED = 9
# A larger window takes too many calls of NumPy to be worked through slice by slice.
MOST_SLICES = 64


class Slide(NamedTuple):
    """Windows of `taps` elements each, along an axis of `length` with `padding` before it."""

    length: int
    windows: int
    taps: int
    stride: int
    padding: int = 0
    dilation: int = 1

    @property
    def extent(self) -> int:
        """From a window's first element to its last."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def depth(self) -> int:
        """How many strides a window reaches into."""
        return -(-self.extent // self.stride)

    @property
    def excess(self) -> int:
        """How far the last window ends beyond the axis. It is negative if some elements are left over."""
        return (self.windows - 1) * self.stride + self.extent - self.padding - self.length

    def at(self, offset: int) -> slice:
        """One element of each window, in the padded axis."""
        return slice(offset, offset + (self.windows - 1) * self.stride + 1, self.stride)

    def starts(self) -> Tensor:
        """Where each window starts in the axis itself."""
        return iota(self.windows) * self.stride - self.padding


def per_axis(name: str, values: Shape, axes: int, least: int) -> Shape:
    if len(values) not in (1, axes):
        raise ShapeError(f"{name} must be one number or {axes}, got {values}")
    if any(value < least for value in values):
        raise DomainError(f"{name} must be at least {least}, got {values}")
    return values * (axes // len(values))


def fitted_slide(length: int, taps: int, stride: int, padding: int, dilation: int, ceil_mode: bool = False) -> Slide:
    """As many windows as fit. With `ceil_mode`, also a last one that is not whole, unless it starts in the padding."""
    extent = (taps - 1) * dilation + 1
    count = (length + 2 * padding - extent + (stride - 1) * ceil_mode) // stride + 1
    if ceil_mode:
        count = minimum(count, maximum((length + padding - 1) // stride + 1, count - 1))
    if count < 1:
        raise ShapeError(f"a window of {extent} does not fit in a size of {length} with padding {padding}")
    return Slide(length, count, taps, stride, padding, dilation)


def window_settings(rank: int, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape) -> list[Shape]:
    """The four, checked, each with a value for each axis."""
    return [
        per_axis("kernel_size", kernel, rank, 1),
        per_axis("stride", stride, rank, 1),
        per_axis("padding", padding, rank, 0),
        per_axis("dilation", dilation, rank, 1),
    ]


class Grid(NamedTuple):
    """Windows over a plane. An element's place in its window is `row * pitch + column`, dilation included."""

    rows: Slide
    columns: Slide

    @property
    def taps(self) -> int:
        return self.rows.taps * self.columns.taps

    @property
    def pitch(self) -> int:
        return self.columns.depth * self.columns.stride

    @property
    def place_dtype(self) -> DType:
        return dtypes.uint8 if is_at_most(self.rows.depth * self.rows.stride * self.pitch, 255) else dtypes.int64

    @property
    def margins(self) -> Shape:
        """The padding that makes every window whole."""
        return self.columns.padding, maximum(self.columns.excess, 0), self.rows.padding, maximum(self.rows.excess, 0)

    def slices(self, padded: Any) -> Iterator[tuple[int, Any]]:
        """Each place, with the element there in every window of an array or a tensor."""
        for row, column in itertools.product(*(range(0, each.extent, each.dilation) for each in self)):
            yield row * self.pitch + column, padded[..., self.rows.at(row), self.columns.at(column)]

    def unfolded(self, padded: Tensor) -> Tensor:
        """A view with two more dimensions, for the rows and the columns of each window."""
        for slide in self:
            padded = padded.unfold(-2, slide.extent, slide.stride).narrow(-3, 0, slide.windows)[..., :: slide.dilation]
        return padded

    def places(self) -> Tensor:
        """The places of one window."""
        rows, columns = (iota(each.taps) * each.dilation for each in self)
        return (rows[:, None] * self.pitch + columns).to(self.place_dtype)


def _plane_layout(like: Layout, height: int, width: int, dtype: DType | None = None) -> Layout:
    """A result is channels-last if its operand is."""
    return image_layout((*like.shape[:-2], height, width), dtype or like.dtype, like.channels_last)


def _pooled_layout(x: Layout, grid: Grid, dtype: DType | None = None) -> Layout:
    return _plane_layout(x, grid.rows.windows, grid.columns.windows, dtype)


def _excesses(*args: Any) -> list[int]:
    """With these known, the lengths follow from the numbers of windows, and most padding is seen to be none."""
    return [each.excess for each in args[-1]]


def _padded(x: Tensor, margins: Shape, fill: float) -> Tensor:
    return x if all(is_same(each, 0) for each in margins) else constant_pad(x, margins, fill)


def _framed(like: Array, grid: Grid, fill: float) -> tuple[Array, Array]:
    """A filled array with room for every window, in the memory order of `like`, and its part inside the padding."""
    (left, right, top, bottom), height, width = grid.margins, grid.rows.length, grid.columns.length
    whole = np.full_like(like, fill, shape=(*like.shape[:-2], top + height + bottom, left + width + right))
    return whole, whole[..., top : top + height, left : left + width]


def _padded_array(x: Array, grid: Grid, fill: float) -> Array:
    if not any(grid.margins):
        return x
    whole, inside = _framed(x, grid, fill)
    inside[...] = x
    return whole


def _lowest(dtype: DType) -> float:
    return -math.inf if dtype.is_floating_point else iinfo(dtype).min


def _first_places(grid: Grid, starts: list[Any]) -> Any:
    """The first place in each window that is not padding, given the rows and the columns where the windows start."""
    rows, columns = ((start < 0) * (start % slide.dilation - start) for start, slide in zip(starts, grid, strict=True))
    return rows[:, None] * grid.pitch + columns


@primitive(
    "_window_max(Tensor self, Any grid) -> (Tensor, Tensor)",
    infer=lambda x, grid: (_pooled_layout(x, grid), _pooled_layout(x, grid, grid.place_dtype)),
    is_exact=True,
    work=4,
    few_valued=_excesses,
)
def _window_max(x: Array, grid: Grid) -> tuple[Array, Array]:
    """The largest element of each window, and its place: the first of a tie, or the last NaN."""
    if grid.taps > MOST_SLICES:
        return _window_max._run_decomposition(x, grid)
    slices = list(grid.slices(_padded_array(x, grid, _lowest(dtypes.from_numpy(x.dtype)))))
    best = slices[0][1].copy("K")
    places = np.zeros_like(best, grid.place_dtype._numpy)
    for place, strided in slices[1:]:
        each = strided.copy("K")
        np.maximum(places, (each > best) * places.dtype.type(place), out=places)
        np.maximum(best, each, out=best)
    if np.isnan(best).any():
        for place, each in slices:
            places[np.isnan(each)] = place
    if grid.rows.padding or grid.columns.padding:
        first = _first_places(grid, [np.arange(each.windows) * each.stride - each.padding for each in grid])
        np.maximum(places, first.astype(places.dtype), out=places)
    return best, places


def _can_chain(grid: Grid) -> bool:
    """Whether there can be an op for each element of a window. That would fix a window's size if it varies."""
    return type(grid.taps) is int and grid.taps <= MOST_CHAINED


@_window_max.decomposes
def _window_max_by_parts(x: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    padded = _padded(x, grid.margins, _lowest(x.dtype))
    best, places = (_compare_in_sequence if _can_chain(grid) else _reduce_windows)(padded, grid)
    if grid.rows.padding or grid.columns.padding:
        places = places.maximum(_first_places(grid, [each.starts() for each in grid]).to(places.dtype))
    return best, places


def _compare_in_sequence(padded: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    (_, best), *others = grid.slices(padded)
    places = full(best.shape, 0, grid.place_dtype)
    for place, each in others:
        wins = (each > best) | (each != each)
        best, places = select(wins, each, best), select(wins, place, places)
    return best, places


def _reduce_windows(padded: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    windows, places, dims = grid.unfolded(padded), grid.places(), (-2, -1)
    best = windows.amax(dims)
    first = select(windows == best[..., None, None], places, iinfo(places.dtype).max).amin(dims)
    return best, select(best != best, keep(windows != windows, places).amax(dims), first)


def _spread_back(grad: Tensor, places: Tensor | None, grid: Grid) -> Tensor:
    return _window_spread.apply((grad, places, grid))


@primitive(
    "_window_choice(Tensor self, Tensor best, Tensor places, Any grid) -> Tensor",
    infer=lambda x, best, *_: best,
    vjp=_spread_back,
    decomposition=lambda x, best, *_: best,
    moves_only=True,
    work=0,
)
def _window_choice(x: Array, best: Array, places: Array, grid: Grid) -> Array:
    """`best`, known to be the elements of x at `places`. Its derivative keeps neither, so both may be overwritten."""
    return best.copy("K")


def window_max(x: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
    """The largest element of each window, and its place."""
    best, places = _window_max.apply((x.detach(), grid))
    return _window_choice.apply((x, best, places, grid)), places


@primitive(
    "_window_sum(Tensor self, Tensor? places, Any grid) -> Tensor",
    infer=lambda x, places, grid: _pooled_layout(x, grid),
    vjp=_spread_back,
    few_valued=_excesses,
)
def window_sum(x: Array, places: Array | None, grid: Grid) -> Array:
    """The sum of each window, or only its element at the given place."""
    if grid.taps > MOST_SLICES:
        return window_sum._run_decomposition(x, places, grid)
    terms = (
        each if places is None else keep.kernel(places == place, each)
        for place, each in grid.slices(_padded_array(x, grid, 0))
    )
    total = next(terms).copy("K")
    for each in terms:
        total += each
    return total


@window_sum.decomposes
def _window_sum_by_parts(x: Tensor, places: Tensor | None, grid: Grid) -> Tensor:
    padded = _padded(x, grid.margins, 0)
    if places is None and _can_chain(grid):
        first, *others = (each for _, each in grid.slices(padded))
        return sum(others, first)
    windows = grid.unfolded(padded)
    if places is not None:
        windows = keep(places[..., None, None] == grid.places(), windows)
    return windows.sum((-2, -1), dtype=x.dtype)


@primitive(
    "_window_spread(Tensor self, Tensor? places, Any grid) -> Tensor",
    infer=lambda x, places, grid: _plane_layout(places or x, grid.rows.length, grid.columns.length, x.dtype),
    vjp=lambda grad, places, grid: window_sum.apply((grad, places, grid)),
    few_valued=_excesses,
)
def _window_spread(x: Array, places: Array | None, grid: Grid) -> Array:
    """The transpose of `window_sum`: each element is added to all of its window, which is not dilated, or one place."""
    if grid.taps > MOST_SLICES and grid.rows.depth == grid.columns.depth == 1:
        return _window_spread._run_decomposition(x, places, grid)
    whole, inside = _framed(x if places is None else np.empty_like(places, x.dtype), grid, 0)
    for place, target in grid.slices(whole):
        share = x if places is None else keep.kernel(places == place, x)
        if grid.rows.depth == grid.columns.depth == 1:
            target[...] = share
        else:
            target += share
    return inside if inside.shape == whole.shape else inside.copy("K")


@_window_spread.decomposes
def _window_spread_by_parts(x: Tensor, places: Tensor | None, grid: Grid) -> Tensor:
    """The plane is cut into tiles of one stride. Each sums the windows that reach it, which are `depth` at most."""
    rows, columns = grid
    margins = (columns.depth - 1, columns.depth - 1, rows.depth - 1, rows.depth - 1)

    def reaching(pooled: Tensor) -> Tensor:
        """(*, row of tiles, 1, column of tiles, 1, row of windows, column of windows)."""
        windows = _padded(pooled, margins, 0).unfold(-2, rows.depth, 1).unfold(-2, columns.depth, 1)
        return windows[..., None, :, None, :, :]

    # Where each element of a tile lies in each window that reaches it.
    row, column = (iota(each.stride)[:, None] + (each.depth - 1 - iota(each.depth)) * each.stride for each in grid)
    row, column = row[:, None, None, :, None], column[:, None, :]
    shares = reaching(x)
    if places is not None:
        shares = keep(reaching(places) == (row * grid.pitch + column).to(places.dtype), shares)
    elif any(each.extent % each.stride for each in grid):
        shares = keep((row < rows.extent) & (column < columns.extent), shares)
    tiles = shares.sum((-2, -1), dtype=x.dtype).expand(*shares.shape[:-5], rows.stride, -1, columns.stride)
    plane = tiles.flatten(-2).flatten(-3, -2)
    bottom, right = (each.length + each.padding - size for each, size in zip(grid, plane.shape[-2:], strict=True))
    plane = _padded(plane, (0, maximum(right, 0), 0, maximum(bottom, 0)), 0)
    return plane.narrow(-2, rows.padding, rows.length).narrow(-1, columns.padding, columns.length)
