"""Pooling of volumes: each plane is pooled as an image, and then the planes are pooled along the depth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.layout import Shape
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight._ops.index.lookups import taken_along
from rushlight._ops.nn.convolution import per_axis
from rushlight._ops.nn.pooling import fitted_slide, window_counts
from rushlight._ops.reduce.reductions import in_dtype, widened
from rushlight._ops.shape.copies import in_format_of
from rushlight._ops.shape.views import row_major, shaped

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
    f"max_pool3d({_WINDOW}, int[3] dilation=1, bool ceil_mode=False, bool return_indices=False) -> Any", module="nn"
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


@composite("adaptive_max_pool3d(Tensor input, Any output_size, bool return_indices=False) -> Any", module="nn")
def adaptive_max_pool3d(x: Tensor, output_size: Any, return_indices: bool) -> Any:
    """Max pooling of (N, C, D, H, W) or (C, D, H, W), with windows that give `output_size`."""
    return _adaptively(_NN["adaptive_max_pool2d"], x, output_size, return_indices)


@composite("adaptive_avg_pool3d(Tensor input, Any output_size) -> Tensor", module="nn")
def adaptive_avg_pool3d(x: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, D, H, W) or (C, D, H, W), with windows that give `output_size`."""
    return in_dtype(_adaptively(_NN["adaptive_avg_pool2d"], widened(x), output_size), x.dtype)
