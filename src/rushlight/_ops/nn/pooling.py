"""Pooling: the largest element or the mean of each window of a signal or an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import Shape
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.nn.sliding import Grid, Slide, window_max, window_sum
from rushlight._ops.pointwise.selection import keep
from rushlight._ops.reduce.reductions import in_dtype, widened
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import shaped


def _as_planes(x: Tensor, rank: int) -> Tensor:
    """A signal is pooled as an image of one row."""
    if x.ndim - rank not in (1, 2) or not all(x.shape[-rank - 1 :]):
        sizes = ("L", "H, W")[rank - 1]
        raise ShapeError(f"expected (N, C, {sizes}) or (C, {sizes}) where only N may be 0, got {tuple(x.shape)}")
    if x.dtype is dtypes.bool:
        raise DTypeError("expected integers or floats, got torch.bool")
    return x.unsqueeze(-2) if rank == 1 else x


def _from_planes(pooled: Tensor, rank: int) -> Tensor:
    return shaped(pooled, (*pooled.shape[:-2], pooled.shape[-1])) if rank == 1 else pooled


def _for_each_axis(name: str, values: Sequence[int], rank: int, least: int) -> Shape:
    """One setting for the rows and one for the columns. A signal's one row takes the least."""
    if len(values) not in (1, rank):
        raise ShapeError(f"{name} must be one int, or one for each of {rank} dimensions, got {tuple(values)}")
    if min(values) < least:
        raise DomainError(f"{name} must be at least {least}, got {tuple(values)}")
    return (least if rank == 1 else values[0]), values[-1]


def fitted_slide(length: int, taps: int, stride: int, padding: int, dilation: int, ceil_mode: bool) -> Slide:
    if 2 * padding > taps:
        raise DomainError(f"padding must be at most half of kernel_size, got {padding} and {taps}")
    extent = (taps - 1) * dilation + 1
    count = (length + 2 * padding - extent + (stride - 1) * ceil_mode) // stride + 1
    if ceil_mode and (count - 1) * stride >= length + padding:
        count -= 1
    if count < 1:
        raise ShapeError(f"a window of {extent} does not fit in a size of {length} with padding {padding}")
    return Slide(length, count, taps, stride, padding, dilation)


def _grid(
    planes: Tensor, rank: int, kernel: Shape, stride: Shape | None, padding: Shape, dilation: Shape, ceil_mode: bool
) -> Grid:
    axes = zip(
        planes.shape[-2:],
        _for_each_axis("kernel_size", kernel, rank, 1),
        _for_each_axis("stride", stride or kernel, rank, 1),
        _for_each_axis("padding", padding, rank, 0),
        _for_each_axis("dilation", dilation, rank, 1),
        strict=True,
    )
    return Grid(*(fitted_slide(*axis, ceil_mode) for axis in axes))


def _maxima(planes: Tensor, grid: Grid, rank: int, return_indices: bool, sources: Sequence[Slide] | None = None) -> Any:
    """`sources` are the axes that the windows were gathered from, if they do not simply slide."""
    best, places = window_max(planes, grid)
    if not return_indices:
        return _from_planes(best, rank)
    top, left = (each.starts() for each in grid) if sources is None else (_bounds(each)[0] for each in sources)
    places = places.long()
    row, column = top[:, None] + places // grid.pitch, left + places % grid.pitch
    if sources is not None:
        row, column = row.minimum(_bounds(sources[0])[1][:, None] - 1), column.minimum(_bounds(sources[1])[1] - 1)
    return _from_planes(best, rank), _from_planes(row * (sources or grid)[1].length + column, rank)


def window_counts(slide: Slide, include_padding: bool) -> Any:
    """How many elements each window averages: one number, if that is the same for all."""
    margin = slide.padding if include_padding else 0
    if slide.padding == margin and slide.excess <= margin:
        return slide.taps
    starts = slide.starts()
    return (starts + slide.taps).clamp(max=slide.length + margin) - starts.clamp(min=-margin)


def _means(planes: Tensor, grid: Grid, include_padding: bool, divisor: Any) -> Tensor:
    if divisor is None:
        rows, columns = (window_counts(each, include_padding) for each in grid)
        divisor = (rows[:, None] if isinstance(rows, Tensor) else rows) * columns
    elif not divisor:
        raise DomainError("divisor_override must not be zero")
    if planes.dtype is dtypes.int64:
        return window_sum.apply((planes, None, grid)).div(divisor, rounding_mode="trunc")
    return in_dtype(window_sum.apply((widened(planes), None, grid)) / divisor, planes.dtype)


def _adaptive_axes(planes: Tensor, rank: int, output_size: Any) -> list[Slide]:
    """Each axis, with the most elements that any of its windows holds. A size of None keeps the input's."""
    sizes = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * rank
    if len(sizes) != rank or not all(size is None or (hasattr(size, "__index__") and size >= 0) for size in sizes):
        raise ShapeError(f"output_size must be one size, or one for each of {rank} dimensions, got {output_size!r}")
    axes = []
    for length, size in zip(planes.shape[-2:], (None, *sizes)[-2:], strict=True):
        count = length if size is None else int(size)
        taps = max((-(-(at + 1) * length // count) - at * length // count for at in range(count)), default=1)
        axes.append(Slide(length, count, taps, taps))
    return axes


def _bounds(axis: Slide) -> tuple[Tensor, Tensor]:
    """Where each adaptive window starts and ends."""
    scaled = iota(axis.windows) * axis.length
    return scaled // axis.windows, (scaled + axis.length + axis.windows - 1) // axis.windows


def _side_by_side(planes: Tensor, axes: Sequence[Slide], repeat_last: bool) -> tuple[Tensor, Grid]:
    """Adaptive windows as even ones. One that is short is filled with its last element, or with zeros."""
    given = planes
    for dim, axis in zip((-2, -1), axes, strict=True):
        if axis.windows * axis.taps != axis.length:
            starts, ends = (each[:, None] for each in _bounds(axis))
            wanted = starts + iota(axis.taps)
            planes = planes.index_select(dim, wanted.minimum(ends - 1).flatten())
            if not repeat_last:
                planes = keep((wanted < ends).view((-1, 1) if dim == -2 else -1), planes)
    grid = Grid(*(axis._replace(length=axis.windows * axis.taps) for axis in axes))
    return planes if planes is given else in_format_of(planes, given), grid


def _nothing(planes: Tensor, axes: Sequence[Slide], rank: int) -> Tensor:
    """A result with no elements."""
    return _from_planes(planes[..., :1, :1].expand(*planes.shape[:-2], axes[0].windows, axes[1].windows).clone(), rank)


def _declare(rank: int) -> None:
    shape = ("(N, C, L) or (C, L)", "(N, C, H, W) or (C, H, W)")[rank - 1]
    window = f"Tensor input, int[{rank}] kernel_size, int[{rank}]? stride=None, int[{rank}] padding=0"

    def max_pool(
        x: Tensor,
        kernel: Shape,
        stride: Shape | None,
        padding: Shape,
        dilation: Shape,
        ceil_mode: bool,
        return_indices: bool,
    ) -> Any:
        """The largest element of each window of {shape}, and on request its index in its channel.

        The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
        any number. The first of a tie, or the last NaN, gets the gradient.
        """
        planes = _as_planes(x, rank)
        return _maxima(planes, _grid(planes, rank, kernel, stride, padding, dilation, ceil_mode), rank, return_indices)

    def avg_pool(
        x: Tensor,
        kernel: Shape,
        stride: Shape | None,
        padding: Shape,
        ceil_mode: bool,
        include_padding: bool,
        divisor: int | None = None,
    ) -> Tensor:
        """The mean of each window of {shape}, where the padding is zeros.

        The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole.
        """
        planes = _as_planes(x, rank)
        grid = _grid(planes, rank, kernel, stride, padding, (1,), ceil_mode)
        return _from_planes(_means(planes, grid, include_padding, divisor), rank)

    def adaptive_max_pool(x: Tensor, output_size: Any, return_indices: bool) -> Any:
        """Max pooling of {shape}, with windows that give `output_size`."""
        planes = _as_planes(x, rank)
        if not x.dtype.is_floating_point:
            raise DTypeError(f"expected a floating-point dtype, got {x.dtype}")
        axes = _adaptive_axes(planes, rank, output_size)
        if not all(axis.windows for axis in axes):
            empty = _nothing(planes, axes, rank)
            return (empty, empty.long()) if return_indices else empty
        return _maxima(*_side_by_side(planes, axes, repeat_last=True), rank, return_indices, axes)

    def adaptive_avg_pool(x: Tensor, output_size: Any) -> Tensor:
        """Average pooling of {shape}, with windows that give `output_size`."""
        planes = _as_planes(x, rank)
        axes, wide = _adaptive_axes(planes, rank, output_size), widened(planes)
        if not all(axis.windows for axis in axes):
            return _nothing(planes, axes, rank)
        if all(axis.windows == 1 for axis in axes):
            return _from_planes(in_format_of(planes.mean((-2, -1), True), planes), rank)
        even, grid = _side_by_side(wide, axes, repeat_last=False)
        counts: Any = grid.taps
        if even is not wide:
            (top, bottom), (left, right) = map(_bounds, axes)
            counts = (bottom - top)[:, None] * (right - left)
        return _from_planes(in_dtype(window_sum.apply((even, None, grid)) / counts, x.dtype), rank)

    override = ", int? divisor_override=None" if rank == 2 else ""
    for function, arguments, result in (
        (max_pool, f"{window}, int[{rank}] dilation=1, bool ceil_mode=False, bool return_indices=False", "Any"),
        (avg_pool, f"{window}, bool ceil_mode=False, bool count_include_pad=True{override}", "Tensor"),
        (adaptive_max_pool, "Tensor input, Any output_size, bool return_indices=False", "Any"),
        (adaptive_avg_pool, "Tensor input, Any output_size", "Tensor"),
    ):
        function.__doc__ = (function.__doc__ or "").format(shape=shape)
        composite(f"{function.__name__}{rank}d({arguments}) -> {result}", module="nn")(function)


_declare(1)
_declare(2)
