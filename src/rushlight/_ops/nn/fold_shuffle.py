"""`unfold` and `fold` between images and patches, and the shuffles between channels and pixels."""

from __future__ import annotations

from rushlight._core.declare import composite
from rushlight._core.errors import ShapeError
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.axis_maps import map_axis, transpose_of, windows_map
from rushlight._ops.nn.sliding_windows import Slide, fitted_slide, per_axis, window_settings
from rushlight._ops.shape.copies import clone_as, in_format_of
from rushlight._ops.shape.views import row_major, shaped

_WINDOW = "int[2] kernel_size, int[2] dilation=1, int[2] padding=0, int[2] stride=1"


def _slides(size: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> list[Slide]:
    return list(map(fitted_slide, size, *window_settings(2, kernel, stride, padding, dilation)))


@composite(f"unfold.nn(Tensor input, {_WINDOW}) -> Tensor", module="nn")
def unfold(x: Tensor, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Tensor:
    """The patches of images ([N,] C, H, W) that a convolution would see, as columns: ([N,] C * kernel, patches)."""
    if x.ndim not in (3, 4) or not all(x.shape[-3:]):
        raise ShapeError(f"expected (N, C, H, W) or (C, H, W) where only N may be 0, got {tuple(x.shape)}")
    *batch, channels, height, width = x.shape
    rows, columns = _slides((height, width), kernel, dilation, padding, stride)
    across = map_axis(x, x.ndim - 1, windows_map(columns)).unflatten(-1, (columns.taps, columns.windows))
    patches = map_axis(across, x.ndim - 2, windows_map(rows)).unflatten(-3, (rows.taps, rows.windows))
    shape = (*batch, channels * rows.taps * columns.taps, rows.windows * columns.windows)
    return shaped(row_major(patches.transpose(-3, -2)), shape)


@composite(f"fold(Tensor input, int[2] output_size, {_WINDOW}) -> Tensor", module="nn")
def fold(x: Tensor, size: Shape, kernel: Shape, dilation: Shape, padding: Shape, stride: Shape) -> Tensor:
    """The transpose of `unfold`: columns are put back as patches of images, and added where they overlap."""
    rows, columns = _slides(per_axis("output_size", size, 2, 0), kernel, dilation, padding, stride)
    taps, count = rows.taps * columns.taps, rows.windows * columns.windows
    if x.ndim not in (2, 3) or not x.shape[-2] or x.shape[-2] % taps or x.shape[-1] != count:
        raise ShapeError(f"expected an input of shape ([N,] C * {taps}, {count}), got {tuple(x.shape)}")
    patches = x.reshape(*x.shape[:-2], x.shape[-2] // taps, rows.taps, columns.taps, rows.windows, columns.windows)
    across = map_axis(patches.transpose(-3, -2).flatten(-4, -3), x.ndim - 1, transpose_of(windows_map(rows)))
    return map_axis(across.flatten(-2), x.ndim, transpose_of(windows_map(columns)))


def _rearranged(x: Tensor, split: Shape, channels: Shape, pixels: Shape, merged: Shape) -> Tensor:
    """A copy whose last dimensions are split, and merged again from the pieces at `channels` and then at `pixels`."""
    batch = x.shape[: x.ndim - len(merged)]
    pieces = x.reshape(*batch, *split).permute(*range(len(batch)), *(len(batch) + dim for dim in channels + pixels))
    order, first_pixel = None, 1 + len(channels)
    if x._layout.channels_last and len(batch) == 1:
        order = (0, *range(first_pixel, pieces.ndim), *range(1, first_pixel))
    result = shaped(clone_as(pieces, dense_strides(pieces.shape, order)), (*batch, *merged))
    return result if order is None else in_format_of(result, x)


@composite("pixel_shuffle(Tensor input, int upscale_factor) -> Tensor", module="nn", also="top")
def pixel_shuffle(x: Tensor, factor: int) -> Tensor:
    """(*, C r², H, W) as (*, C, H r, W r): each r² channels of a pixel become a square of pixels."""
    if x.ndim < 3 or factor < 1 or x.shape[-3] % factor**2:
        raise ShapeError(f"expected a factor r > 0 and a shape (*, C r², H, W), got {factor} and {tuple(x.shape)}")
    channels, (height, width) = x.shape[-3] // factor**2, x.shape[-2:]
    merged = channels, height * factor, width * factor
    return _rearranged(x, (channels, factor, factor, height, width), (0,), (3, 1, 4, 2), merged)


@composite("pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor", module="nn", also="top")
def pixel_unshuffle(x: Tensor, factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`: (*, C, H r, W r) as (*, C r², H, W)."""
    if x.ndim < 3 or factor < 1 or x.shape[-2] % factor or x.shape[-1] % factor:
        raise ShapeError(f"expected a factor r > 0 and a shape (*, C, H r, W r), got {factor} and {tuple(x.shape)}")
    channels, height, width = x.shape[-3], x.shape[-2] // factor, x.shape[-1] // factor
    merged = channels * factor**2, height, width
    return _rearranged(x, (channels, height, factor, width, factor), (0, 2, 4), (1, 3), merged)


@composite(
    "channel_shuffle(Tensor input, int groups) -> Tensor", module="nn", aliases=["native_channel_shuffle"], also="top"
)
def channel_shuffle(x: Tensor, groups: int) -> Tensor:
    """Interleave equal groups of the channels of (N, C, *)."""
    if x.ndim < 3 or groups < 1 or x.shape[1] % groups:
        raise ShapeError(f"expected (N, C, L, *) with channels for {groups} equal groups, got {tuple(x.shape)}")
    split = groups, x.shape[1] // groups, *x.shape[2:]
    return _rearranged(x, split, (1, 0), tuple(range(2, x.ndim)), x.shape[1:])
