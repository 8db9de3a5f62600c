"""Reading PNG, JPEG, WebP and GIF images, and writing PNG. An image is a tensor of (channels, height, width)."""

from __future__ import annotations

import contextlib
import enum
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.device import Device, available_device
from rushlight._core.errors import ArgumentError, DomainError, DTypeError, RushlightError, ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import tensor
from rushlight.vision import _codecs
from rushlight.vision._decoding import NotOneByteImage

_FilePath = str | os.PathLike[str]
_Bytes = Tensor | bytes | bytearray


class ImageReadMode(enum.Enum):
    """The channels to decode to. A mode may also be given by name, as in `mode="RGB"`."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = RGB_ALPHA


def read_file(path: _FilePath) -> Tensor:
    """A file's bytes, as a uint8 vector."""
    observers.unreplayable("it reads a file")
    return _as_bytes(Path(path).read_bytes())


def write_file(filename: _FilePath, data: _Bytes) -> None:
    """Write a uint8 vector as a file's bytes."""
    Path(filename).write_bytes(_as_bytes(data)._elements("write_file()").tobytes())


def decode_image(
    input: _Bytes | _FilePath,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
    *,
    size: Sequence[int] | None = None,
) -> Tensor:
    """The image in a PNG, JPEG, WebP or GIF file, given its bytes or its path. `size` resizes it to (height, width).

    It is uint8, or uint16 for a 16-bit PNG. An animated GIF or WebP gives (frames, channels, height, width). A file
    may have 2 ** 29 pixels, over all its frames.

    With a `size` and a mode other than UNCHANGED the shape is known in advance, so the call can be compiled.
    """
    if not isinstance(input, (str, os.PathLike)):
        return _decode("decode_image", input, "PNG, JPEG, WebP or GIF", mode, apply_exif_orientation, size)
    try:
        return decode_image(read_file(input), mode, apply_exif_orientation, size=size)
    except DomainError as error:
        error.args = (f"{input}: {error.args[0]}",)
        raise


def read_image(
    path: _FilePath,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
    *,
    size: Sequence[int] | None = None,
) -> Tensor:
    """`decode_image` of a path."""
    return decode_image(os.fspath(path), mode, apply_exif_orientation, size=size)


def decode_png(
    input: _Bytes,
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
    *,
    size: Sequence[int] | None = None,
) -> Tensor:
    """`decode_image` of the bytes of a PNG file."""
    return _decode("decode_png", input, "PNG", mode, apply_exif_orientation, size)


def decode_jpeg(
    input: _Bytes | list[Tensor],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    device: str | Device = "cpu",
    apply_exif_orientation: bool = False,
    *,
    size: Sequence[int] | None = None,
) -> Any:
    """`decode_image` of the bytes of a JPEG file. A list of files gives a list of images."""
    available_device(device)
    if isinstance(input, list):
        return [_decode("decode_jpeg", each, "JPEG", mode, apply_exif_orientation, size) for each in input]
    return _decode("decode_jpeg", input, "JPEG", mode, apply_exif_orientation, size)


def decode_webp(
    input: _Bytes, mode: ImageReadMode | str = ImageReadMode.UNCHANGED, *, size: Sequence[int] | None = None
) -> Tensor:
    """`decode_image` of the bytes of a WebP file."""
    return _decode("decode_webp", input, "WebP", mode, False, size)


def decode_gif(input: _Bytes, *, size: Sequence[int] | None = None) -> Tensor:
    """`decode_image` of the bytes of a GIF file, in RGB."""
    return _decode("decode_gif", input, "GIF", ImageReadMode.RGB, False, size)


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file of an image with 1 to 4 channels. The level goes from 0, none, to 9, the most."""
    if not isinstance(input, Tensor):
        raise ArgumentError(f"expected an image as a tensor, got {type(input).__name__}")
    if input.dtype is not dtypes.uint8:
        raise DTypeError(f"an image to encode must be uint8, from 0 to 255, got {input.dtype}")
    if input.ndim != 3 or input.shape[0] > 4 or not input.numel():
        raise ShapeError(f"an image has the shape (1 to 4 channels, height, width), got {tuple(input.shape)}")
    if compression_level not in range(10):
        raise DomainError(f"compression_level must be from 0 to 9, got {compression_level!r}")
    return _codecs.encode(input, compression_level)


def write_png(input: Tensor, filename: _FilePath, compression_level: int = 6) -> None:
    """Save an image as a PNG file; see `encode_png`."""
    write_file(filename, encode_png(input, compression_level))


def _decode(name: str, data: _Bytes, formats: str, mode: Any, upright: bool, size: Sequence[int] | None) -> Tensor:
    try:
        data = _as_bytes(data)
        channels, shape = _checked_mode(mode).value, None if size is None else _checked_size(size)
        if channels and shape:
            with contextlib.suppress(NotOneByteImage):
                return _codecs.decode_declared(data, formats, channels, bool(upright), shape)
        return _codecs.decode(data, formats, channels, bool(upright), shape)
    except RushlightError as error:
        error.op = name
        raise


def _as_bytes(data: _Bytes) -> Tensor:
    if isinstance(data, (bytes, bytearray)):
        data = tensor(np.frombuffer(data, np.uint8))
    if not isinstance(data, Tensor):
        raise ArgumentError(f"expected a file's bytes, as bytes or a tensor (see read_file), got {type(data).__name__}")
    if data.dtype is not dtypes.uint8:
        raise DTypeError(f"a file's bytes must be uint8, got {data.dtype}")
    if data.ndim != 1:
        raise ShapeError(f"a file's bytes must be a vector, got shape {tuple(data.shape)}")
    return data


def _checked_mode(mode: Any) -> ImageReadMode:
    found = ImageReadMode.__members__.get(mode.upper()) if isinstance(mode, str) else mode
    if not isinstance(found, ImageReadMode):
        raise ValueRangeError(f"mode must be one of {', '.join(ImageReadMode.__members__)}, got {mode!r}")
    return found


def _checked_size(size: Any) -> Shape:
    is_pair = isinstance(size, (tuple, list)) and len(size) == 2
    if not is_pair or not all(hasattr(side, "__index__") and side > 0 for side in size):
        raise ValueRangeError(f"size must be (height, width), both positive integers, got {size!r}")
    return tuple(map(operator.index, size))
