"""From the bytes of a PNG, JPEG, WebP or GIF file to pixels, on Pillow."""

from __future__ import annotations

import importlib
import io
import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rushlight._core.errors import DomainError
from rushlight._core.layout import Shape
from rushlight._core.storage import Array
from rushlight.vision import _containers
from rushlight.vision._pillow import MODES, pillow

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 2**29

_SIGNATURES = {"PNG": _containers.PNG_SIGNATURE, "JPEG": b"\xff\xd8\xff", "WebP": b"RIFF....WEBP", "GIF": b"GIF8[79]a"}
_EXIF_TRANSPOSES = dict(
    enumerate(
        ("FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"), 2
    )
)
_LUMA = (0.299, 0.587, 0.114)
_GREY = 0
# For each colour type of a 16-bit PNG: a mode of Pillow's, and the raw modes that between them unpack every byte.
_DEEP_MODES = {
    0: ("LA", ["LA"]),
    4: ("RGBA", ["RGBA"]),
    2: ("RGB", ["RGB;16B", "RGB;16L"]),
    6: ("RGBA", ["RGBA;16B", "RGBA;16L"]),
}


class NotOneByteImage(DomainError):
    """A file has 16-bit samples or several frames, where the result was declared to be one uint8 image."""


class _Opened(NamedTuple):
    """A file whose pixels are not yet decoded. A frame is images whose channels follow one another."""

    size: tuple[int, int]
    channels: Callable[[int], Sequence[Image]]
    frames: int = 1
    dtype: type = np.uint8
    exif: bytes = b""


def decoded(encoded: bytes, formats: str, channels: int, upright: bool, size: Shape | None, declared: bool) -> Array:
    """(channels, height, width), after the frames if there are several."""
    too_large = pillow().Image.DecompressionBombError
    found = next((name for name, start in _SIGNATURES.items() if re.match(start, encoded, re.DOTALL)), None)
    if found is None or found not in formats:
        got = f"a {found} image" if found else f"data that starts with {encoded[:8]!r}" if encoded else "no data"
        raise DomainError(f"expected a {formats} image, got {got}")
    try:
        file = _OPENERS[found](encoded, channels)
        if (count := file.frames * math.prod(file.size)) > MAX_PIXELS:
            raise too_large(f"it has {count:,} pixels, and the limit is {MAX_PIXELS:,}")
        if declared and (file.frames > 1 or file.dtype is not np.uint8):
            has = f"{file.frames} frames" if file.frames > 1 else "16-bit samples"
            raise NotOneByteImage(f"the {found} image has {has}, but with a size and a mode a graph gives one of uint8")
        transpose = _EXIF_TRANSPOSES.get(_containers.orientation(file.exif) or 1) if upright else None
        return _stacked(
            ([_fitted(each, transpose, size) for each in file.channels(at)] for at in range(file.frames)), file
        )
    except too_large as error:
        raise DomainError(f"the {found} image is too large: {error}") from None
    except (OSError, EOFError, SyntaxError, ValueError, IndexError, struct.error) as error:
        cause = "it ends early" if isinstance(error, IndexError | struct.error) else error
        raise DomainError(f"the {found} image is truncated or corrupt ({cause})") from None


def _fitted(image: Image, transpose: str | None, size: Shape | None) -> Image:
    if transpose is not None:
        image = image.transpose(pillow().Image.Transpose[transpose])
    if size is None:
        return image
    resampling = pillow().Image.Resampling
    return image.resize((size[1], size[0]), resampling.NEAREST if image.mode == "P" else resampling.BILINEAR)


def _stacked(frames: Iterable[Sequence[Image]], file: _Opened) -> Array:
    """Copied a channel at a time, so that a large image is not held a third time."""
    for at, images in enumerate(frames):
        bands = [(image, band) for image in images for band in range(len(image.getbands()))]
        if not at:
            pixels: Array = np.empty((file.frames, len(bands), images[0].height, images[0].width), file.dtype)
        for plane, (image, band) in zip(pixels[at], bands, strict=True):
            samples = np.asarray(image.getchannel(band) if len(bands) > len(images) else image)
            plane[...] = np.rint(samples) if image.mode == "F" else samples
    if images[0].mode == "CMYK":  # Pillow undoes the inversion with which JPEG files store ink
        np.invert(pixels, out=pixels)
    return pixels if file.frames > 1 else pixels[0]


def _pillow_file(name: str, encoded: bytes) -> Any:
    """By the format's own class, since `Image.open` has a limit on pixels that a phone's photographs pass."""
    return getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")(io.BytesIO(encoded))


def _converted(image: Image, mode: str | None) -> list[Image]:
    image = image.convert("L") if image.mode == "1" else image
    if mode in (None, image.mode):
        return [image]
    # Only the conversion to RGBA turns every kind of transparent colour into alpha.
    return [(image.convert("RGBA") if "transparency" in image.info else image).convert(mode)]


def _open_jpeg(encoded: bytes, channels: int) -> _Opened:
    """Pillow's JPEG class has the limit of `Image.open`, so it is shown only the headers of one pixel."""
    bare, exif = _containers.split_jpeg(encoded)
    header, size = _containers.shrunk_jpeg(bare)
    mode = _pillow_file("Jpeg", header).mode

    def planes(_: int) -> list[Image]:
        image = pillow().Image.frombytes(mode, size, bare, "jpeg", "CMYK;I" if mode == "CMYK" else mode, "")
        return _converted(image, MODES[channels])

    return _Opened(size, planes, exif=exif)


def _open_png(encoded: bytes, channels: int) -> _Opened:
    png = _containers.split_png(encoded)
    image, exif = _pillow_file("Png", png.file), png.joined(b"eXIf")
    depth, colour_type, _, _, interlace = png.joined(b"IHDR")[8:13]
    if depth == 16:

        def planes(_: int) -> list[Image]:
            mode, raw_modes = _DEEP_MODES[colour_type]
            parts = [
                pillow().Image.frombytes(mode, image.size, png.joined(b"IDAT"), "zip", raw, interlace)
                for raw in raw_modes
            ]
            samples = np.stack(parts, -1).reshape(image.height, image.width, -1).view(">u2")
            return _deep_channels(samples, np.frombuffer(png.joined(b"tRNS"), ">u2"), channels)

        return _Opened(image.size, planes, dtype=np.uint16, exif=exif)
    if colour_type == _GREY and "transparency" in image.info:  # Pillow scales samples of 2 and 4 bits, but not this
        image.info["transparency"] = int.from_bytes(png.joined(b"tRNS")[:2]) * 255 // (2**depth - 1)
    return _Opened(image.size, lambda _: _converted(image, MODES[channels]), exif=exif)


def _deep_channels(samples: Array, transparent: Array, channels: int) -> list[Image]:
    """16-bit samples, channels last, as one image of floats for each channel that is asked for."""
    planes = list(samples.transpose(2, 0, 1))
    if channels:
        colours, alpha = (planes, []) if len(planes) % 2 else (planes[:-1], planes[-1:])
        if channels % 2:
            alpha = []
        elif not alpha:
            is_opaque = (samples != transparent).any(-1) if len(transparent) == len(planes) else True
            alpha = [np.broadcast_to(np.where(is_opaque, 65535, 0), samples.shape[:2])]
        if channels < 3 and len(colours) == 3:
            colours = [samples[..., :3] @ _LUMA]
        planes = (colours * 3)[: 1 if channels < 3 else 3] + alpha
    return [pillow().Image.fromarray(plane.astype(np.float32)) for plane in planes]


def _frames_of(image: Any, mode: str) -> Callable[[int], list[Image]]:
    def frame(at: int) -> list[Image]:
        image.seek(at)
        return _converted(image, mode)

    return frame


def _open_webp(encoded: bytes, channels: int) -> _Opened:
    image = _pillow_file("WebP", encoded)
    frames = _frames_of(image, MODES[channels] or image.mode)
    return _Opened(image.size, frames, image.n_frames, exif=image.info.get("exif", b""))


def _open_gif(encoded: bytes, channels: int) -> _Opened:
    count, image = _containers.count_gif_frames(encoded), _pillow_file("Gif", encoded)
    return _Opened(image.size, _frames_of(image, MODES[channels] or "RGB"), count)


_OPENERS = {"PNG": _open_png, "JPEG": _open_jpeg, "WebP": _open_webp, "GIF": _open_gif}
