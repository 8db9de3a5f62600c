"""Writing an uncompressed ZIP64 archive with aligned records. `zipfile` takes longer over each than pickling does."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Mapping
from typing import IO

from rushlight.serialization._sources import CHUNK

SIGNATURE = b"PK\x03\x04"
_ALIGNMENT = 64  # of each record's bytes, so that they can be mapped into memory
_VERSION = 45  # of the format, the first with 64-bit sizes
_SEE_ZIP64 = 0xFFFFFFFF
_LARGEST_NARROW = _SEE_ZIP64 - 1
# A version, flags (the checksum follows the bytes), a method, a time and a date (the first of 1980).
_COMMON = struct.pack("<5H", _VERSION, 8, 0, 0, 33)
_PERMISSIONS, _UNIX = 0o600 << 16, 3

_LOCAL = struct.Struct("<4s10s3I2H")
_PADDING = struct.Struct("<2sH")
_LOCAL_ZIP64 = struct.Struct("<2H2Q")
_DESCRIPTOR = struct.Struct("<4sI2Q")
_CENTRAL = struct.Struct("<4s2B10s3I5H2I")


def write_archive(stream: IO[bytes], records: Mapping[str, memoryview]) -> None:
    """The names are ASCII. It never seeks, which pipes and compressed streams cannot do."""
    for piece in _pieces(records):
        rest = memoryview(piece)
        while rest:  # an unbuffered stream may take only a part
            taken = stream.write(rest)
            rest = rest[len(rest) if taken is None else taken :]
    stream.flush()


def _pieces(records: Mapping[str, memoryview]) -> Iterator[bytes | memoryview]:
    position, directory = 0, []
    for name, contents in records.items():
        yield (header := _local_header(name.encode(), position))
        checksum, size = 0, len(contents)
        for start in range(0, size, CHUNK):
            checksum = zlib.crc32(chunk := contents[start : start + CHUNK], checksum)
            yield chunk
        yield _DESCRIPTOR.pack(b"PK\x07\x08", checksum, size, size)
        directory.append(_directory_entry(name.encode(), position, size, checksum))
        position += len(header) + size + _DESCRIPTOR.size
    yield (listing := b"".join(directory))
    yield _ending(len(directory), position, len(listing))


def _narrow(number: int) -> int:
    return _SEE_ZIP64 if number > _LARGEST_NARROW else number


def _local_header(name: bytes, position: int) -> bytes:
    padding = -(position + _LOCAL.size + len(name) + _PADDING.size + _LOCAL_ZIP64.size) % _ALIGNMENT
    extra = _PADDING.pack(b"FB", padding) + bytes(padding) + _LOCAL_ZIP64.pack(1, 16, 0, 0)
    return _LOCAL.pack(SIGNATURE, _COMMON, 0, _SEE_ZIP64, _SEE_ZIP64, len(name), len(extra)) + name + extra


def _directory_entry(name: bytes, position: int, size: int, checksum: int) -> bytes:
    wide = [each for each in (size, size, position) if each > _LARGEST_NARROW]
    extra = struct.pack(f"<2H{len(wide)}Q", 1, 8 * len(wide), *wide) if wide else b""
    size, position = _narrow(size), _narrow(position)
    lengths = size, size, len(name), len(extra), 0
    fixed = _CENTRAL.pack(b"PK\x01\x02", _VERSION, _UNIX, _COMMON, checksum, *lengths, 0, 0, _PERMISSIONS, position)
    return fixed + name + extra


def _ending(count: int, start: int, size: int) -> bytes:
    """Where the directory is: in 64 bits, then where that is said, and then in the original format."""
    wide = struct.pack("<4sQ2H2I4Q", b"PK\x06\x06", 44, _VERSION, _VERSION, 0, 0, count, count, size, start)
    locator = struct.pack("<4sIQI", b"PK\x06\x07", 0, start + size, 1)
    count, size, start = min(count, 0xFFFF), _narrow(size), _narrow(start)
    return wide + locator + struct.pack("<4s4H2IH", b"PK\x05\x06", 0, 0, count, count, size, start, 0)
