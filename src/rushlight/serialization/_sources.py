"""Opening what is to be loaded, and saying what is wrong with it."""

from __future__ import annotations

import codecs
import contextlib
import io
import mmap
import os
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from rushlight._core.errors import ArgumentError, CheckpointError
from rushlight._core.files import FilePath
from rushlight._core.storage import Array

FileLike = FilePath | IO[bytes]
CHUNK = 1 << 18  # bytes, which stay in the cache between a checksum and a copy

_FAILED_DOWNLOADS = {
    b"version https://git-lfs": "it is a Git LFS pointer, and not the file itself; fetch that with `git lfs pull`",
    b"/annex/objects/": "it is a git-annex pointer, and not the file itself; fetch that with `git annex get`",
    b"<!doctype html": "it is a web page, as a failed download often is",
    b"<html": "it is a web page, as a failed download often is",
    b"<?xml": "it is XML, as a server's error message often is",
}
_NOT_CHECKPOINTS = _FAILED_DOWNLOADS | {
    b"\x1f\x8b\x08": "it is compressed with gzip; unpack it first",
    b"\x93numpy": "it is an array in NumPy's format; use numpy.load",
    b"\x89hdf\r\n": "it is an HDF5 file",
}


class Refusal(Exception):
    """Why a file cannot be loaded, as a clause. `opened` adds which file it is."""


class Source:
    """A binary stream that can seek, and where it ends. `mapping` has the same bytes, if the file is to be mapped."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.mapping: Array | None = None
        start = stream.tell()
        self.head = stream.read(512)
        stream.seek(0, os.SEEK_END)
        self._end = stream.tell()
        stream.seek(start)
        self.size = self._end - start

    def remaining(self) -> int:
        return self._end - self.stream.tell()

    def mapped(self, start: int, size: int, alignment: int) -> Array | None:
        """These bytes in the mapping, if there is one and numbers can be used where they lie."""
        return None if self.mapping is None or start % alignment else self.mapping[start : start + size]


@contextlib.contextmanager
def opened(file: FileLike, maps: bool = False) -> Iterator[Source]:
    """A path or a file object to read, in a context that turns a `Refusal` into an error that names the file."""
    with contextlib.ExitStack() as closing:
        stream: Any = closing.enter_context(open(file, "rb")) if isinstance(file, (str, os.PathLike)) else file
        if not hasattr(stream, "read") or isinstance(stream, io.TextIOBase):
            raise ArgumentError(f"expected a path or a file opened in binary mode, got {type(file).__name__}")
        is_seekable = hasattr(stream, "seekable") and stream.seekable()
        source = Source(stream if is_seekable else io.BytesIO(stream.read()))
        try:
            _check_kind(source)
            if maps and is_seekable and stream is not file:
                source.mapping = np.frombuffer(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY), np.uint8)
            yield source
        except Refusal as refusal:
            name = getattr(stream, "name", None)
            shown = repr(name) if isinstance(name, str) else f"from the {type(stream).__name__}"
            raise CheckpointError(f"cannot load {shown}: {refusal}") from refusal.__cause__


def _check_kind(source: Source) -> None:
    if source.size <= 0:
        raise Refusal("nothing is left to read; seek(0) first" if source.stream.tell() else "it is empty")
    if (cause := wrong_kind(source.head, _NOT_CHECKPOINTS)) and not is_safetensors(source):
        raise Refusal(cause)


def wrong_kind(head: bytes, kinds: dict[bytes, str] = _FAILED_DOWNLOADS) -> str | None:
    """What a file that starts with these bytes is instead of the data that was wanted, if that can be told."""
    start = head.removeprefix(codecs.BOM_UTF8).lstrip().lower()
    return next((cause for signature, cause in kinds.items() if start.startswith(signature)), None)


def is_tar(source: Source) -> bool:
    """The first header of such an archive has the kind of its entry, and then a signature."""
    return source.head[156:157] in (b"0", b"x", b"g") and source.head[257:263] in (b"ustar\0", b"ustar ")


def is_safetensors(source: Source) -> bool:
    """Such a file starts with the length of a JSON object in eight bytes, and then that object."""
    return source.head[4:9] == b"\0\0\0\0{"


def fill(memory: Array, stream: IO[bytes]) -> None:
    """Read as many bytes as the array holds into it."""
    filled = 0
    while filled < memory.size:
        chunk = stream.read(min(CHUNK, memory.size - filled))
        if not chunk:
            raise Refusal("it is truncated: it ends in the middle of a tensor")
        memory[filled : filled + len(chunk)] = np.frombuffer(chunk, np.uint8)
        filled += len(chunk)
