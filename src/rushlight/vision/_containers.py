"""The structure of image files, without their pixels.

Pillow parses all of a file's metadata as it opens it, and fails or warns if that is large or odd. So it is given only
the parts that the pixels depend on.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_APP1, _ADOBE, _COMMENT, _START_OF_SCAN = 0xE1, 0xEE, 0xFE, 0xDA
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_METADATA_MARKERS = {*range(_APP1, 0xF0), _COMMENT} - {_ADOBE}  # Adobe's and JFIF's segments name the colour space
_EXIF_PREFIX = b"Exif\0\0"
_ORIENTATION_TAG = 0x0112
_TIFF_INTEGERS = {1: "B", 3: "H", 4: "I", 6: "b", 8: "h", 9: "i"}


class Png(NamedTuple):
    """`file` has no metadata, and `chunks` has the contents of its chunks, and of eXIf, by name."""

    file: bytes
    chunks: dict[bytes, list[memoryview]]

    def joined(self, name: bytes) -> bytes:
        return b"".join(self.chunks.get(name, ()))


def split_png(encoded: bytes) -> Png:
    """Checks the checksums, which Pillow skips for the pixels. Metadata with a wrong one is ignored."""
    kept: list[bytes | memoryview] = [PNG_SIGNATURE]
    chunks: dict[bytes, list[memoryview]] = {}
    for name, chunk in _png_chunks(memoryview(encoded)):
        if name in _PIXEL_CHUNKS or name == b"eXIf":
            if zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
                chunks.setdefault(name, []).append(chunk[8:-4])
            elif name != b"eXIf":
                raise ValueError(f"its {name.decode()} chunk has a wrong checksum")
        if name in _PIXEL_CHUNKS:
            kept.append(chunk)
        elif not name.isalpha() or name[:1].isupper():
            raise ValueError(f"it needs a chunk of the unknown kind {name!r}")
    return Png(b"".join(kept), chunks)


def _png_chunks(encoded: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    """Each is a length, a name, its contents and a checksum."""
    start, name = len(PNG_SIGNATURE), b""
    while name != b"IEND":
        end = start + 12 + int.from_bytes(encoded[start : start + 4])
        if end > len(encoded):
            raise ValueError("it ends early")
        name = bytes(encoded[start + 4 : start + 8])
        yield name, encoded[start:end]
        start = end


def split_jpeg(encoded: bytes) -> tuple[bytes, bytes]:
    """The file without the metadata at its start, and the EXIF data among that."""
    view = memoryview(encoded)
    kept, start, exif = [view[:2]], 2, b""
    while (start := encoded.find(b"\xff", start)) >= 0:  # some writers leave stray bytes between segments
        marker = encoded[start + 1]
        if marker in (0, 0xFF):
            start += 1
            continue
        if marker == _START_OF_SCAN:
            return b"".join([*kept, view[start:]]), exif
        end = start + 2 + int.from_bytes(view[start + 2 : start + 4])
        if marker not in _METADATA_MARKERS:
            kept.append(view[start:end])
        elif marker == _APP1 and not exif and encoded.startswith(_EXIF_PREFIX, start + 4):
            exif = encoded[start + 4 : end]
        start = end
    raise ValueError("it ends early")


def shrunk_jpeg(bare: bytes) -> tuple[bytes, tuple[int, int]]:
    """The headers of what `split_jpeg` gives, saying that it has one pixel, and its real width and height."""
    header, start, size = bytearray(bare[:2]), 2, (0, 0)
    while bare[start + 1] != _START_OF_SCAN:
        segment = bytearray(bare[start : start + 2 + int.from_bytes(bare[start + 2 : start + 4])])
        if segment[1] in _FRAME_MARKERS:
            size = struct.unpack_from(">HH", segment, 5)[::-1]
            struct.pack_into(">HH", segment, 5, *[min(each, 1) for each in size])
        header += segment
        start += len(segment)
    return bytes(header) + bare[start : start + 2 + int.from_bytes(bare[start + 2 : start + 4])], size


def count_gif_frames(encoded: bytes) -> int:
    """Raises if the file stops before its trailer, where Pillow would give the frames so far."""

    def colour_table(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    frames, at = 0, 13 + colour_table(encoded[10])
    while (kind := encoded[at : at + 1]) != b";":
        if not kind:
            raise ValueError("it ends early")
        if kind in b",!":  # a frame or an extension: a header, then blocks that each start with their length
            frames += kind == b","
            at += 11 + colour_table(encoded[at + 9]) if kind == b"," else 2
            while encoded[at]:
                at += 1 + encoded[at]
        at += 1
    return frames


def orientation(exif: bytes) -> int | None:
    """EXIF's number for how an image is turned. No other tag is read, so none can get in the way."""
    while exif.startswith(_EXIF_PREFIX):
        exif = exif.removeprefix(_EXIF_PREFIX)
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (directory,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, directory)
        for entry in range(directory + 2, directory + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == _ORIENTATION_TAG and kind in _TIFF_INTEGERS:
                return int(struct.unpack_from(order + _TIFF_INTEGERS[kind], exif, entry + 8)[0])
    except struct.error:
        pass  # the data is cut short
    return None
