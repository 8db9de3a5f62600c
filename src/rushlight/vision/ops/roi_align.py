"""RoIAlign (He et al., 2017). A mean of bilinear samples on a grid is separable, so a region is two matrix products."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight import nn
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor
from rushlight.vision.ops._overlap import corners, widened
from rushlight.vision.transforms._images import as_pair

_MOST_GATHERED = 1 << 24  # elements at once, since each region takes a copy of its image


def _bin_weights(starts: Tensor, extents: Tensor, bins: int, length: int, sampling_ratio: int) -> Tensor:
    """(regions, bins, length): the weight of each pixel along an axis in the mean of each bin's samples."""

    def steps(count: int) -> Tensor:
        return rushlight.arange(count, dtype=starts.dtype, device=starts.device)

    width = extents.view(-1, 1, 1) / bins
    counts = rushlight.full_like(width, sampling_ratio) if sampling_ratio > 0 else width.ceil()
    samples = steps(sampling_ratio if sampling_ratio > 0 else max(int(counts.max()), 0) if len(counts) else 0)
    places = starts.view(-1, 1, 1) + steps(bins)[:, None] * width + (samples + 0.5) * width / counts.clamp(min=1)
    counted = (samples < counts) & (places >= -1) & (places <= length)
    nearness = (1 - (places.clamp(0, length - 1).unsqueeze(-1) - steps(length)).abs()).clamp(min=0)
    return (nearness * counted.unsqueeze(-1)).sum(2) / counts.clamp(min=1)


def roi_align(
    input: Tensor,
    boxes: Tensor | Sequence[Tensor],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Regions of images (N, C, H, W), each cut into `output_size` bins whose bilinear samples are averaged.

    `boxes` is (K, 5) with an image's index first, or a list of (L, 4), one for each image. `spatial_scale` takes them
    to pixels, whose centres are at halves if `aligned`. A bin has `sampling_ratio` samples each way, or one a pixel.
    """
    if not isinstance(boxes, Tensor):
        boxes = rushlight.cat([nn.functional.pad(each, (1, 0), value=index) for index, each in enumerate(boxes)])
    if input.ndim != 4 or boxes.shape[1:] != (5,):
        raise ShapeError(f"expected images (N, C, H, W) and boxes (K, 5), got {input.shape} and {boxes.shape}")
    images, bins, pooled = widened(input), as_pair(output_size, "output_size"), []
    for regions in boxes.detach().to(images.dtype).split(max(_MOST_GATHERED // max(input.shape[1:].numel(), 1), 1)):
        starts, stops = corners(regions[:, 1:] * spatial_scale - aligned / 2)
        extents = stops - starts if aligned else (stops - starts).clamp(min=1)
        down = _bin_weights(starts[:, 1], extents[:, 1], bins[0], input.shape[2], sampling_ratio)
        across = _bin_weights(starts[:, 0], extents[:, 0], bins[1], input.shape[3], sampling_ratio)
        pooled.append(down[:, None] @ images.index_select(0, regions[:, 0].long()) @ across[:, None].mT)
    return rushlight.cat(pooled).to(input.dtype)


class RoIAlign(nn.Module):
    """`roi_align` as a layer."""

    def __init__(
        self, output_size: int | Sequence[int], spatial_scale: float, sampling_ratio: int, aligned: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.spatial_scale = output_size, spatial_scale
        self.sampling_ratio, self.aligned = sampling_ratio, aligned

    def forward(self, input: Tensor, rois: Tensor | Sequence[Tensor]) -> Tensor:
        return roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned)

    def extra_repr(self) -> str:
        names = "output_size", "spatial_scale", "sampling_ratio", "aligned"
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)
