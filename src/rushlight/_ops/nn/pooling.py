"""Pooling of signals, images and volumes: max, average, adaptive, Lp and fractional pooling, and unpooling.

A signal is pooled as an image of one row. A volume's planes are pooled as images, and then along the depth.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import AutocastPolicy, Precision
from rushlight._core.layout import Shape
from rushlight._core.op import Function, Op
from rushlight._core.registry import Forms
from rushlight._core.sizes import Dim, generic, is_at_most, is_same, maximum, symbols_in
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import check_floating, check_not_bool
from rushlight._ops.index.along import taken_along
from rushlight._ops.nn.sliding_windows import (
    Grid,
    Slide,
    fitted_slide,
    per_axis,
    window_max,
    window_settings,
    window_sum,
)
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.random.sampling import rand
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import row_major, shaped

Pool = Callable[[Tensor, bool], Any]
"""Pools images. The flag says that their rows are the depth, and that their columns must be kept apart."""

_SHAPES = {rank: f"(N, C, {sizes}) or (C, {sizes})" for rank, sizes in enumerate(("L", "H, W", "D, H, W"), 1)}


def _check_rank(x: Tensor, rank: int, needs_channels: bool = True) -> None:
    if x.ndim - rank not in (1, 2) or not all(x.shape[-rank - needs_channels :]):
        may_be_zero = "N" if needs_channels else "N and C"
        raise ShapeError(f"expected {_SHAPES[rank]} where only {may_be_zero} may be 0, got {tuple(x.shape)}")


def _as_planes(x: Tensor, rank: int) -> Tensor:
    check_not_bool(x.dtype)
    return x.unsqueeze(-2) if rank == 1 else x


def _from_planes(pooled: Tensor, rank: int) -> Tensor:
    return shaped(pooled, (*pooled.shape[:-2], pooled.shape[-1])) if rank == 1 else pooled


@functools.lru_cache(maxsize=256)
def _slides(
    sizes: Shape, kernel: Shape, stride: Shape | None, padding: Shape, dilation: Shape, ceil_mode: bool
) -> tuple[Slide, ...]:
    """The windows along each pooled axis."""
    window = kernel, _, padding, _ = window_settings(len(sizes), kernel, stride or kernel, padding, dilation)
    if any(2 * zeros > taps for zeros, taps in zip(padding, kernel, strict=True)):
        raise DomainError(f"padding must be at most half of kernel_size, got {padding} and {kernel}")
    return tuple(map(fitted_slide, sizes, *window, itertools.repeat(ceil_mode)))


def _identity(length: int) -> Slide:
    return Slide(length, length, 1, 1)


def _grid(slides: Sequence[Slide]) -> Grid:
    """Over the last two axes, or over a signal's one row."""
    return Grid(*slides[-2:]) if len(slides) > 1 else Grid(_identity(1), slides[0])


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


def _in_two_passes(x: Tensor, pool: Pool, return_indices: bool = False) -> Any:
    planes = pool(x.flatten(-4, -3), False)
    planes, within = planes if return_indices else (planes, None)
    area = planes.shape[-2] * planes.shape[-1]
    stacks = planes.reshape(*x.shape[:-2], area)
    if not area:
        stacks = stacks.sum(-1, True)  # something to pool, of which nothing is kept
    pooled = pool(stacks, True)
    best, places = pooled if return_indices else (pooled, None)
    shape = (*best.shape[:-1], *planes.shape[-2:])
    best = shaped(row_major(best if area else best[..., :0]), shape)
    if within is None or places is None:
        return best
    depths = row_major(places[..., :area]) // max(area, 1)
    within = taken_along(within.reshape(*x.shape[:-2], area), x.ndim - 3, depths)
    return best, shaped(depths * (x.shape[-2] * x.shape[-1]) + within, shape)


def _pass_grid(planes: Tensor, slides: Sequence[Slide], along_depth: bool) -> Grid:
    return Grid(slides[0], _identity(planes.shape[-1])) if along_depth else _grid(slides)


def _max_pool(
    rank: int, x: Tensor, kernel: Shape, stride: Any, padding: Shape, dilation: Shape, ceil_mode: bool, indexed: bool
) -> Any:
    """The largest element of each window of {shape}, and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient.
    """
    _check_rank(x, rank)
    planes = _as_planes(x, rank)
    slides = _slides(x._layout.shape[-rank:], kernel, stride, padding, dilation, ceil_mode)
    if rank < 3:
        return _maxima(planes, _grid(slides), rank, indexed)
    found = _in_two_passes(x, lambda each, deep: _maxima(each, _pass_grid(each, slides, deep), 2, indexed), indexed)
    return tuple(in_format_of(each, x) for each in found) if indexed else in_format_of(found, x)


def _window_counts(slide: Slide, include_padding: bool) -> Any:
    """How many elements each window averages: one number, if that is the same for all."""
    margin = slide.padding if include_padding else 0
    if slide.padding == margin and is_at_most(slide.excess, margin):
        return slide.taps
    starts = slide.starts()
    return (starts + slide.taps).clamp(max=slide.length + margin) - starts.clamp(min=-margin)


def avg_pool(
    rank: int, x: Tensor, kernel: Shape, stride: Any, padding: Shape, ceil_mode: bool, padded: bool, divisor: Any = None
) -> Tensor:
    """The mean of each window of {shape}, where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole.
    """
    _check_rank(x, rank)
    planes, is_integer = _as_planes(x, rank), x.dtype is dtypes.int64
    slides = _slides(x._layout.shape[-rank:], kernel, stride, padding, (1,), ceil_mode)
    if divisor == 0:
        raise DomainError("divisor_override must not be zero")
    if divisor is None:
        divisor, *counts = (_window_counts(slide, padded) for slide in slides)
        for count in counts:
            divisor = (divisor[..., None] if isinstance(divisor, Tensor) else divisor) * count
    wide = planes if is_integer else widened(planes)
    if rank < 3:
        sums = window_sum.apply((wide, None, _grid(slides)))
    else:
        sums = _in_two_passes(wide, lambda each, deep: window_sum.apply((each, None, _pass_grid(each, slides, deep))))
    means = sums.div(divisor, rounding_mode="trunc") if is_integer else in_dtype(sums / divisor, x.dtype)
    return _from_planes(means, rank)


def _output_sizes(x: Tensor, rank: int, output_size: Any) -> tuple[Any, ...]:
    """A size of None keeps the input's."""
    _check_rank(x, rank, needs_channels=False)
    sizes = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * rank
    if len(sizes) != rank or not all(size is None or (hasattr(size, "__index__") and size >= 0) for size in sizes):
        raise ShapeError(f"output_size must be one size, or one for each of {rank} dimensions, got {output_size!r}")
    return sizes


def _adaptive_axes(planes: Tensor, sizes: tuple[Any, ...]) -> list[Slide]:
    """Each axis, with the most elements that any of its windows holds."""
    axes = []
    for length, size in zip(planes.shape[-2:], (None, *sizes)[-2:], strict=True):
        count: Any = length if size is None else size if type(size) is Dim else int(size)
        if symbols_in(count):  # a window that is too long is only filled up
            taps = 1 if is_same(count, length) else (length + 2 * count - 2) // count
        else:
            widths = (-(-(at + 1) * length // count) - at * length // count for at in range(count))
            taps = functools.reduce(maximum, widths, 1)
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
        if not is_same(axis.windows * axis.taps, axis.length):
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


def _adaptive_max_pool(rank: int, x: Tensor, output_size: Any, indexed: bool) -> Any:
    """Max pooling of {shape}, with windows that give `output_size`."""
    sizes = _output_sizes(x, rank, output_size)
    if rank == 3:
        passes = sizes[1:], (sizes[0], None)
        return _in_two_passes(x, lambda each, deep: _adaptive_max_pool(2, each, passes[deep], indexed), indexed)
    planes = _as_planes(x, rank)
    check_floating(x.dtype)
    axes = _adaptive_axes(planes, sizes)
    if not all(axis.windows for axis in axes):
        empty = _nothing(planes, axes, rank)
        return (empty, empty.long()) if indexed else empty
    return _maxima(*_side_by_side(planes, axes, repeat_last=True), rank, indexed, axes)


def adaptive_avg_pool(rank: int, x: Tensor, output_size: Any) -> Tensor:
    """Average pooling of {shape}, with windows that give `output_size`."""
    sizes = _output_sizes(x, rank, output_size)
    if rank == 3:
        passes = sizes[1:], (sizes[0], None)
        means = _in_two_passes(widened(x), lambda each, deep: adaptive_avg_pool(2, each, passes[deep]))
        return in_dtype(means, x.dtype)
    planes = _as_planes(x, rank)
    axes, wide = _adaptive_axes(planes, sizes), widened(planes)
    if not all(axis.windows for axis in axes):
        return _nothing(planes, axes, rank)
    if all(generic(axis.windows) == 1 for axis in axes):
        return _from_planes(in_format_of(planes.mean((-2, -1), True), planes), rank)
    even, grid = _side_by_side(wide, axes, repeat_last=False)
    counts: Any = grid.taps
    if even is not wide:
        (top, bottom), (left, right) = map(_bounds, axes)
        counts = (bottom - top)[:, None] * (right - left)
    return _from_planes(in_dtype(window_sum.apply((even, None, grid)) / counts, x.dtype), rank)


def _lp_pool(rank: int, x: Tensor, power: float, kernel: Shape, stride: Shape | None, ceil_mode: bool) -> Tensor:
    """sum(x ** norm_type) ** (1 / norm_type) over each window. One that is not whole is scaled up as if it were."""
    if not power:
        raise ValueRangeError("norm_type must not be zero")
    if math.isinf(power):
        sign = 1 if power > 0 else -1
        return _max_pool(rank, x.abs() * sign, kernel, stride, (0,), (1,), ceil_mode, False) * sign
    means = avg_pool(rank, x**power, kernel, stride, (0,), ceil_mode, True)
    return (keep(means != 0, means) * math.prod(per_axis("kernel_size", kernel, rank, 1))) ** (1 / power)


def _max_unpool(
    rank: int, x: Tensor, indices: Tensor, kernel: Shape, stride: Shape | None, padding: Shape, size: Shape | None
) -> Tensor:
    """Put each result of max pooling back at its index, among zeros. `output_size` is the size before pooling."""
    _check_rank(x, rank)
    if indices.dtype is not dtypes.int64:
        raise DTypeError(f"the indices must be torch.int64, got {indices.dtype}")
    if indices.shape != x.shape:
        raise ShapeError(f"the indices must have the input's shape {tuple(x.shape)}, got {tuple(indices.shape)}")
    kernel, stride, padding, _ = window_settings(rank, kernel, stride or kernel, padding, (1,))
    axes = zip(x.shape[-rank:], kernel, stride, padding, strict=True)
    usual = tuple((count - 1) * step + taps - 2 * zeros for count, taps, step, zeros in axes)
    size = usual if size is None else size[2:] if len(size) == rank + 2 else size
    if len(size) != rank or any(abs(a - b) >= step for a, b, step in zip(size, usual, stride, strict=True)):
        raise ValueRangeError(f"output_size must differ from {usual} by less than the stride {stride}, got {size}")
    channels = x.shape[:-rank]
    filled = x.new_zeros(*channels, math.prod(size)).scatter(-1, indices.flatten(-rank), x.flatten(-rank))
    filled = shaped(filled, (*channels, *size))
    return in_format_of(filled, x) if rank == 2 else filled


def _random_starts(length: int, count: int, taps: int, samples: Tensor) -> Tensor:
    """For each sample in [0, 1), windows that start at 0, end with the axis, and are spaced as evenly as can be."""
    if count < 1 or count + taps - 1 > length:
        raise ShapeError(f"{count} windows of {taps} do not fit in a size of {length}")
    steps, spacing = iota(count), (length - taps) / max(count - 1, 1)
    starts = ((steps + samples) * spacing).long() - (samples * spacing).long()
    return select(steps == count - 1, length - taps, starts).clamp(0, length - taps)


def _fractional_max_pool(
    rank: int, x: Tensor, kernel: Shape, size: Shape | None, ratio: Any, return_indices: bool, samples: Tensor | None
) -> Any:
    """Max pooling with random strides, to `output_size` or to `output_ratio` times the input's size."""
    _check_rank(x, rank)
    channels, lengths = x.shape[:-rank], x.shape[-rank:]
    if size is None:
        if ratio is None:
            raise ValueRangeError("either output_size or output_ratio must be given")
        ratios = ratio if isinstance(ratio, (tuple, list)) else (ratio,) * rank
        size = tuple(int(length * each) for length, each in zip(lengths, ratios, strict=True))
    kernel, size = per_axis("kernel_size", kernel, rank, 1), per_axis("output_size", size, rank, 0)
    wanted = (*(1, *channels)[-2:], rank)
    samples = rand(wanted, dtype=x.dtype, device=x.device) if samples is None else samples.detach()
    if samples.shape != wanted:
        raise ShapeError(f"_random_samples must have shape {wanted}, got {tuple(samples.shape)}")
    by_axis = widened(samples).reshape(*channels, rank, 1).unbind(-2)[:: -1 if rank == 2 else 1]
    starts, offsets = iota(1).view(()), iota(1)
    for axis, (length, count, taps, each) in enumerate(zip(lengths, size, kernel, by_axis, strict=True)):
        along = _random_starts(length, count, taps, each).view(*channels, *[1] * axis, count)
        starts, offsets = starts[..., None] * length + along, (offsets[:, None] * length + iota(taps)).flatten()
    places, last = starts[..., None] + offsets, len(channels)
    best, tap = taken_along(x.flatten(-rank), last, places.flatten(last)).view(places.shape).max(-1)
    return (best, starts + offsets[tap]) if return_indices else best


def _declare(function: Function, rank: int, arguments: str, autocast: AutocastPolicy, top: Shape = ()) -> Op:
    """Declare a function for one rank. `top` has the ranks for which PyTorch offers it at the top level too."""
    name, has_indices = f"{function.__name__.lstrip('_')}{rank}d", "return_indices" in arguments
    signature = f"(Tensor input, {arguments}) -> {'Any' if has_indices else 'Tensor'}"
    forms: Forms = {"module": "nn", "autocast": autocast, "also": "top" if rank in top else ""}
    doc = (function.__doc__ or "").format(shape=_SHAPES[rank])
    op = composite(name + signature, doc=doc, **forms)(functools.partial(function, rank))
    if has_indices:
        flag = [arg.name for arg in op.schema.args].index("return_indices")
        forms["also"] = forms["also"] if rank == 1 else ""
        forms["autocast"] = autocast(return_indices=True) if callable(autocast) else autocast
        doc = f"`{name}` that always gives the indices too."
        declare = composite(f"{name}_with_indices{signature}", doc=doc, **forms)
        declare(lambda *args: op.apply((*args[:flag], True, *args[flag + 1 :])))
    return op


def _max_pool3d_precision(*args: Any, return_indices: bool = False, **_: Any) -> Precision:
    return "unchanged" if return_indices or any(args[6:7]) else "fp32"


def _declare_all(rank: int) -> None:
    kernel, indices = f"int[{rank}] kernel_size", "bool return_indices=False"
    strided, ceil_mode = f"{kernel}, int[{rank}]? stride=None", "bool ceil_mode=False"
    padded, override = f"{strided}, int[{rank}] padding=0", ", int? divisor_override=None" * (rank > 1)
    policy: Precision = "fp32" if rank == 3 else "unchanged"
    maximum = f"{padded}, int[{rank}] dilation=1, {ceil_mode}, {indices}"
    _declare(_max_pool, rank, maximum, _max_pool3d_precision if rank == 3 else policy, top=(1, 2, 3))
    _declare(avg_pool, rank, f"{padded}, {ceil_mode}, bool count_include_pad=True{override}", policy, top=(1,))
    _declare(adaptive_avg_pool, rank, "Any output_size", policy, top=(1,))
    _declare(_lp_pool, rank, f"float norm_type, {strided}, {ceil_mode}", policy)
    _declare(_max_unpool, rank, f"Tensor indices, {padded}, int[]? output_size=None", "fp32")
    adaptive_max = _declare(_adaptive_max_pool, rank, f"Any output_size, {indices}", policy)
    if rank == 1:
        declare_top_level(adaptive_max, "Tensor input, int[1] output_size", return_indices=True)
    else:
        sizes = f"int[{rank}]? output_size=None, Any output_ratio=None"
        _declare(_fractional_max_pool, rank, f"{kernel}, {sizes}, {indices}, Tensor? _random_samples=None", "fp32")


for _rank in (1, 2, 3):
    _declare_all(_rank)
