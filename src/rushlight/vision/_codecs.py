"""The ops that decode and encode images."""

from __future__ import annotations

import io

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.storage import Array
from rushlight.vision._decoding import decoded
from rushlight.vision._pillow import MODES, pillow


def _declared_layout(data: Layout, formats: str, channels: int, upright: bool, size: Shape) -> Layout:
    return layout((channels, *size), dtypes.uint8)


@primitive(
    "_decode_image(Tensor data, str formats, int channels, bool upright, int[]? size) -> Tensor",
    infer=None,
    partial_infer=lambda data, formats, channels, upright, size: (
        (channels or range(1, 5), *(size or (None, None))),
        dtypes.uint8,
    ),
)
def decode(data: Array, formats: str, channels: int, upright: bool, size: Shape | None) -> Array:
    """The pixels, channels first, of a file in one of `formats` ("PNG or JPEG"). 0 channels keeps the file's own."""
    return decoded(data.tobytes(), formats, channels, upright, size, declared=False)


@primitive(
    "_decode_declared_image(Tensor data, str formats, int channels, bool upright, int[] size) -> Tensor",
    infer=_declared_layout,
    can_fail=True,
)
def decode_declared(data: Array, formats: str, channels: int, upright: bool, size: Shape) -> Array:
    """`decode` of one 8-bit image, where the arguments alone give the shape, so that it can be part of a plan."""
    return decoded(data.tobytes(), formats, channels, upright, size, declared=True)


@primitive(
    "_encode_png(Tensor pixels, int compression_level) -> Tensor",
    infer=None,
    partial_infer=lambda *_: ((None,), dtypes.uint8),
)
def encode(pixels: Array, compression_level: int) -> Array:
    """The bytes of a PNG file."""
    channels, height, width = pixels.shape
    image = pillow().Image.frombytes(MODES[channels], (width, height), pixels.transpose(1, 2, 0).tobytes())
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=compression_level)
    return np.frombuffer(file.getvalue(), np.uint8).copy()
