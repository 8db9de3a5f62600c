"""What builds on pooling, for signals, images and volumes alike: norms of windows, random windows, and unpooling."""

from __future__ import annotations

import math
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.registry import FUNCTIONS, OPS
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.index.lookups import taken_along
from rushlight._ops.nn import volume_pooling  # noqa: F401
from rushlight._ops.nn.convolution import per_axis
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.random.sampling import rand
from rushlight._ops.reduce.reductions import in_dtype, widened
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import shaped

_NN = FUNCTIONS["nn"]


def _check_rank(x: Tensor, rank: int) -> None:
    if x.ndim - rank not in (1, 2) or not all(x.shape[-rank - 1 :]):
        raise ShapeError(f"expected ([N,] C) and {rank} more sizes, where only N may be 0, got {tuple(x.shape)}")


def _declare_lp_pool(rank: int) -> None:
    @composite(
        f"lp_pool{rank}d(Tensor input, float norm_type, int[{rank}] kernel_size, int[{rank}]? stride=None, "
        "bool ceil_mode=False) -> Tensor",
        module="nn",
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
        samples = rand(wanted, dtype=x.dtype) if samples is None else samples.detach()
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


def _declare_with_indices(name: str) -> None:
    op = OPS[name]
    flag = [arg.name for arg in op.schema.args].index("return_indices")

    def with_indices(*args: Any) -> Any:
        return op.apply((*args[:flag], True, *args[flag + 1 :]))

    with_indices.__doc__ = f"`{name}` that always gives the indices too."
    composite(str(op.schema).replace(name, f"{name}_with_indices", 1), module="nn")(with_indices)


@composite(
    "local_response_norm(Tensor input, int size, float alpha=0.0001, float beta=0.75, float k=1.0) -> Tensor",
    module="nn",
)
def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    """x / (k + alpha * mean(x²)) ** beta for (N, C, L, *), with the mean over `size` neighbouring channels."""
    if x.ndim < 3:
        raise ValueRangeError(f"expected an input of 3 or more dimensions, got shape {tuple(x.shape)}")
    if not x.numel():
        return x
    wide = widened(x) if x.dtype.is_floating_point else x
    squares = _NN["pad"](wide.square().flatten(2).unsqueeze(1), (0, 0, size // 2, (size - 1) // 2))
    result = wide / (_NN["avg_pool2d"](squares, (size, 1), 1).reshape(x.shape) * alpha + k) ** beta
    return in_dtype(result, x.dtype) if x.dtype.is_floating_point else result


for _rank in (1, 2, 3):
    _declare_lp_pool(_rank)
    _declare_unpool(_rank)
    _declare_with_indices(f"max_pool{_rank}d")
    _declare_with_indices(f"adaptive_max_pool{_rank}d")
for _rank in (2, 3):
    _declare_fractional(_rank)
    _declare_with_indices(f"fractional_max_pool{_rank}d")
