"""Pooling of signals, images and volumes: max, average, adaptive, Lp and fractional pooling, and unpooling.

A signal is pooled as an image of one row. A volume's planes are pooled as images, and then along the depth.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.registry import FUNCTIONS, OPS
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.index.gather import taken_along
from rushlight._ops.nn.convolution import per_axis
from rushlight._ops.nn.sliding_windows import Grid, Slide, window_max, window_sum
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import in_dtype, widened
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.random.sampling import rand
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import row_major, shaped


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
    maximum = f"{window}, int[{rank}] dilation=1, bool ceil_mode=False, bool return_indices=False"
    signals_only = "top" if rank == 1 else ""
    for function, arguments, result, also in (
        (max_pool, maximum, "Any", "top"),
        (avg_pool, f"{window}, bool ceil_mode=False, bool count_include_pad=True{override}", "Tensor", signals_only),
        (adaptive_max_pool, "Tensor input, Any output_size, bool return_indices=False", "Any", ""),
        (adaptive_avg_pool, "Tensor input, Any output_size", "Tensor", signals_only),
    ):
        doc = (function.__doc__ or "").format(shape=shape)
        composite(f"{function.__name__}{rank}d({arguments}) -> {result}", doc=doc, module="nn", also=also)(function)


_declare(1)
_declare(2)

_NN = FUNCTIONS["nn"]
_WINDOW = "Tensor input, int[3] kernel_size, int[3]? stride=None, int[3] padding=0"

Pool = Callable[[Tensor, bool], Any]
"""Pools images. The flag says that their rows are the depth, and that their columns must be kept apart."""


def _check_volumes(x: Tensor) -> None:
    if x.ndim not in (4, 5) or not all(x.shape[-4:]):
        raise ShapeError(f"expected (N, C, D, H, W) or (C, D, H, W) where only N may be 0, got {tuple(x.shape)}")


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


def _window(kernel: Shape, stride: Shape | None, padding: Shape, dilation: Shape) -> list[Shape]:
    given = ("kernel_size", kernel, 1), ("stride", stride or kernel, 1), ("padding", padding, 0)
    return [per_axis(name, values, 3, least) for name, values, least in (*given, ("dilation", dilation, 1))]


def _for_pass(window: Sequence[Shape], along_depth: bool) -> list[Shape]:
    return [(sizes[0], idle) if along_depth else sizes[1:] for sizes, idle in zip(window, (1, 1, 0, 1), strict=True)]


@composite(
    f"max_pool3d({_WINDOW}, int[3] dilation=1, bool ceil_mode=False, bool return_indices=False) -> Any",
    module="nn",
    autocast=lambda *args, return_indices=False, **_: "unchanged" if return_indices or any(args[6:7]) else "fp32",
    also="top",
)
def max_pool3d(
    x: Tensor, kernel: Shape, stride: Shape | None, padding: Shape, dilation: Shape, ceil_mode: bool, indexed: bool
) -> Any:
    """`max_pool2d` for (N, C, D, H, W) or (C, D, H, W)."""
    _check_volumes(x)
    window = _window(kernel, stride, padding, dilation)
    found = _in_two_passes(
        x, lambda planes, deep: _NN["max_pool2d"](planes, *_for_pass(window, deep), ceil_mode, indexed), indexed
    )
    return tuple(in_format_of(each, x) for each in found) if indexed else in_format_of(found, x)


@composite(
    f"avg_pool3d({_WINDOW}, bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None) -> Tensor",
    module="nn",
    autocast="fp32",
)
def avg_pool3d(
    x: Tensor, kernel: Shape, stride: Shape | None, padding: Shape, ceil_mode: bool, include_padding: bool, divisor: Any
) -> Tensor:
    """`avg_pool2d` for (N, C, D, H, W) or (C, D, H, W)."""
    _check_volumes(x)
    window = _window(kernel, stride, padding, (1,))
    if divisor == 0:
        raise DomainError("divisor_override must not be zero")
    if divisor is None:
        divisor = 1
        for axis in zip(x.shape[-3:], *window, strict=True):
            divisor = divisor[..., None] if isinstance(divisor, Tensor) else divisor
            divisor = divisor * window_counts(fitted_slide(*axis, ceil_mode), include_padding)  # type: ignore[call-arg]
    sums = _in_two_passes(
        x if x.dtype is dtypes.int64 else widened(x),
        lambda planes, deep: _NN["avg_pool2d"](planes, *_for_pass(window, deep)[:3], ceil_mode, divisor_override=1),
    )
    return sums.div(divisor, rounding_mode="trunc") if x.dtype is dtypes.int64 else in_dtype(sums / divisor, x.dtype)


def _adaptively(pool: Callable[..., Any], x: Tensor, output_size: Any, *return_indices: bool) -> Any:
    _check_volumes(x)
    sizes = tuple(output_size) if isinstance(output_size, Sequence) else (output_size,) * 3
    if len(sizes) != 3:
        raise ShapeError(f"output_size must be one size, or one for each of 3 dimensions, got {output_size!r}")
    return _in_two_passes(
        x, lambda planes, deep: pool(planes, (sizes[0], None) if deep else sizes[1:], *return_indices), *return_indices
    )


@composite(
    "adaptive_max_pool3d(Tensor input, Any output_size, bool return_indices=False) -> Any", module="nn", autocast="fp32"
)
def adaptive_max_pool3d(x: Tensor, output_size: Any, return_indices: bool) -> Any:
    """Max pooling of (N, C, D, H, W) or (C, D, H, W), with windows that give `output_size`."""
    return _adaptively(_NN["adaptive_max_pool2d"], x, output_size, return_indices)


@composite("adaptive_avg_pool3d(Tensor input, Any output_size) -> Tensor", module="nn", autocast="fp32")
def adaptive_avg_pool3d(x: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, D, H, W) or (C, D, H, W), with windows that give `output_size`."""
    return in_dtype(_adaptively(_NN["adaptive_avg_pool2d"], widened(x), output_size), x.dtype)


def _check_rank(x: Tensor, rank: int) -> None:
    if x.ndim - rank not in (1, 2) or not all(x.shape[-rank - 1 :]):
        raise ShapeError(f"expected ([N,] C) and {rank} more sizes, where only N may be 0, got {tuple(x.shape)}")


def _declare_lp_pool(rank: int) -> None:
    @composite(
        f"lp_pool{rank}d(Tensor input, float norm_type, int[{rank}] kernel_size, int[{rank}]? stride=None, "
        "bool ceil_mode=False) -> Tensor",
        module="nn",
        autocast="fp32" if rank == 3 else "unchanged",
    )
    def lp_pool(x: Tensor, power: float, kernel: Shape, stride: Shape | None, ceil_mode: bool) -> Tensor:
        """sum(x ** norm_type) ** (1 / norm_type) over each window. One that is not whole is scaled up as if it were."""
        if not power:
            raise ValueRangeError("norm_type must not be zero")
        if math.isinf(power):
            sign = 1 if power > 0 else -1
            return _NN[f"max_pool{rank}d"](x.abs() * sign, kernel, stride, ceil_mode=ceil_mode) * sign
        means = _NN[f"avg_pool{rank}d"](x**power, kernel, stride, 0, ceil_mode)
        return (keep(means != 0, means) * math.prod(per_axis("kernel_size", kernel, rank, 1))) ** (1 / power)


def _declare_unpool(rank: int) -> None:
    @composite(
        f"max_unpool{rank}d(Tensor input, Tensor indices, int[{rank}] kernel_size, int[{rank}]? stride=None, "
        f"int[{rank}] padding=0, int[]? output_size=None) -> Tensor",
        module="nn",
        autocast="fp32",
    )
    def max_unpool(
        x: Tensor, indices: Tensor, kernel: Shape, stride: Shape | None, padding: Shape, size: Shape | None
    ) -> Tensor:
        """Put each result of max pooling back at its index, among zeros. `output_size` is the size before pooling."""
        _check_rank(x, rank)
        if indices.dtype is not dtypes.int64:
            raise DTypeError(f"the indices must be torch.int64, got {indices.dtype}")
        if indices.shape != x.shape:
            raise ShapeError(f"the indices must have the input's shape {tuple(x.shape)}, got {tuple(indices.shape)}")
        kernel, stride = per_axis("kernel_size", kernel, rank, 1), per_axis("stride", stride or kernel, rank, 1)
        axes = zip(x.shape[-rank:], kernel, stride, per_axis("padding", padding, rank, 0), strict=True)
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


def _declare_fractional(rank: int) -> None:
    @composite(
        f"fractional_max_pool{rank}d(Tensor input, int[{rank}] kernel_size, int[{rank}]? output_size=None, "
        "Any output_ratio=None, bool return_indices=False, Tensor? _random_samples=None) -> Any",
        module="nn",
        autocast="fp32",
    )
    def fractional_max_pool(
        x: Tensor, kernel: Shape, size: Shape | None, ratio: Any, return_indices: bool, samples: Tensor | None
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


def _declare_with_indices(name: str, also: str = "") -> None:
    op = OPS[name]
    flag = [arg.name for arg in op.schema.args].index("return_indices")

    def with_indices(*args: Any) -> Any:
        return op.apply((*args[:flag], True, *args[flag + 1 :]))

    schema, doc = (
        str(op.schema).replace(name, f"{name}_with_indices", 1),
        f"`{name}` that always gives the indices too.",
    )
    policy = op.autocast(return_indices=True) if callable(op.autocast) else op.autocast
    composite(schema, doc=doc, module="nn", also=also, autocast=policy)(with_indices)


for _rank in (1, 2, 3):
    _declare_lp_pool(_rank)
    _declare_unpool(_rank)
    _declare_with_indices(f"max_pool{_rank}d", also="top" if _rank == 1 else "")
    _declare_with_indices(f"adaptive_max_pool{_rank}d")
for _rank in (2, 3):
    _declare_fractional(_rank)
    _declare_with_indices(f"fractional_max_pool{_rank}d")
declare_top_level(OPS["adaptive_max_pool1d"], "Tensor input, int[1] output_size", return_indices=True)
