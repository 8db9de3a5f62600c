"""The ops that decode and encode images, on Pillow."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import DomainError
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.storage import Array
from rushlight.vision._pillow import pillow

if TYPE_CHECKING:
    from PIL.Image import Image

_MODES = (None, "L", "LA", "RGB", "RGBA")  # Pillow's, by their number of channels
_SIGNATURES = {"PNG": b"\x89PNG\r\n\x1a\n", "JPEG": b"\xff\xd8\xff"}
_PNG_COLOUR_TYPE, _GREY_WITH_ALPHA = 25, 4  # the byte's offset, and one of its values


def _declared_layout(data: Layout, formats: str, channels: int, upright: bool, size: Shape) -> Layout:
    return layout((channels, *size), dtypes.uint8)


@primitive("_decode_image(Tensor data, str formats, int channels, bool upright, int[]? size) -> Tensor", infer=None)
def decode(data: Array, formats: str, channels: int, upright: bool, size: Shape | None) -> Array:
    """The pixels, channels first, of a file in one of `formats` ("PNG or JPEG"). 0 channels keeps the file's own."""
    operations, encoded = pillow().ImageOps, data.tobytes()
    image = _opened(encoded, formats)
    if upright:
        image = operations.exif_transpose(image)
    image = _converted(_in_bytes(image, encoded, keeps_transparency=channels in (2, 4)), _MODES[channels])
    if size is not None:
        resampling = pillow().Image.Resampling
        image = image.resize((size[1], size[0]), resampling.NEAREST if image.mode == "P" else resampling.BILINEAR)
    pixels = np.atleast_3d(np.asarray(image)).transpose(2, 0, 1).copy()
    # Pillow undoes the inversion with which JPEG files store ink.
    return 255 - pixels if image.mode == "CMYK" else pixels


decode_declared = primitive(
    "_decode_declared_image(Tensor data, str formats, int channels, bool upright, int[] size) -> Tensor",
    infer=_declared_layout,
    can_fail=True,
)(decode.kernel)
"""`decode` where the arguments alone give the shape, so that it can be part of a plan."""


def _opened(encoded: bytes, formats: str) -> Image:
    found = next((name for name, signature in _SIGNATURES.items() if encoded.startswith(signature)), None)
    if found is None or found not in formats:
        got = f"a {found} image" if found else f"data that starts with {encoded[:8]!r}" if encoded else "no data"
        raise DomainError(f"expected a {formats} image, got {got}")
    images = pillow().Image
    try:
        images.open(io.BytesIO(encoded), formats=[found]).verify()  # loading alone skips a PNG's checksums
        image: Image = images.open(io.BytesIO(encoded), formats=[found])
        image.load()
    except images.DecompressionBombError as error:
        raise DomainError(f"the {found} image is too large: {error}") from None
    except images.UnidentifiedImageError:
        raise DomainError(f"the {found} image is truncated or corrupt (its header cannot be read)") from None
    except (OSError, SyntaxError, ValueError, IndexError) as error:
        raise DomainError(f"the {found} image is truncated or corrupt ({error})") from None
    return image


def _in_bytes(image: Image, encoded: bytes, keeps_transparency: bool) -> Image:
    """With a byte for each sample. Pillow keeps the high byte of 16-bit colour, but would clip 16-bit grey."""
    if image.mode in ("I", "I;16"):
        samples = np.asarray(image)
        grey = pillow().Image.fromarray((samples >> 8).astype(np.uint8))
        if keeps_transparency and "transparency" in image.info:
            grey.putalpha(pillow().Image.fromarray(samples != image.info["transparency"]))
        return grey
    if image.mode == "RGBA" and encoded[_PNG_COLOUR_TYPE] == _GREY_WITH_ALPHA:  # as Pillow opens its 16-bit form
        return image.convert("LA")
    return image.convert("L") if image.mode == "1" else image


def _converted(image: Image, mode: str | None) -> Image:
    if mode is None:
        return image
    # Only the conversion to RGBA turns every kind of transparent colour into alpha.
    return (image.convert("RGBA") if "transparency" in image.info else image).convert(mode)


@primitive("_encode_png(Tensor pixels, int compression_level) -> Tensor", infer=None)
def encode(pixels: Array, compression_level: int) -> Array:
    """The bytes of a PNG file."""
    channels, height, width = pixels.shape
    image = pillow().Image.frombytes(_MODES[channels], (width, height), pixels.transpose(1, 2, 0).tobytes())
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=compression_level)
    return np.frombuffer(file.getvalue(), np.uint8).copy()
