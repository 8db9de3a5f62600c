"""PyTorch's zip format: one folder with a pickle, `data.pkl`, and the bytes of each storage under `data/`."""

from __future__ import annotations

import contextlib
import io
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from rushlight._core.dtypes import DType
from rushlight._core.storage import Array
from rushlight.serialization._sources import Refusal, Source, fill
from rushlight.serialization._tensors import SavedStorage, Storages, swap_bytes
from rushlight.serialization._unpickling import Options, unpickle
from rushlight.serialization._zip_writing import SIGNATURE, write_archive

_LOCAL_HEADER = 30
_WIDEST_ELEMENT = 16
_BEST_DEFLATION = 1032
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError, struct.error)


def write(stream: IO[bytes], pickle: bytes, memories: Sequence[Array]) -> None:
    records = {
        "data.pkl": memoryview(pickle),
        "byteorder": memoryview(sys.byteorder.encode()),
        **{f"data/{key}": memory.data for key, memory in enumerate(memories)},
        "version": memoryview(b"3\n"),
    }
    write_archive(stream, {f"archive/{name}": contents for name, contents in records.items()})


@contextlib.contextmanager
def _reporting_damage(cause: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise Refusal(f"{cause} ({error})") from error


class _Records:
    """The files of a zip archive, by their names within `_folder`."""

    _folder = ""

    def __init__(self, source: Source) -> None:
        with _reporting_damage("it is truncated or damaged: the directory at the end of its zip archive is unreadable"):
            self._zip = zipfile.ZipFile(source.stream)
        self._source = source
        self._end = source.stream.seek(0, io.SEEK_END)
        self._unread = source.size
        self.entries = {entry.filename: entry for entry in self._zip.infolist()}

    def __contains__(self, name: str) -> bool:
        return self._folder + name in self.entries

    def record(self, name: str, alignment: int | None = None) -> Array:
        """With an `alignment`, the bytes may be mapped. Their checksum is then left alone, as it needs them all."""
        if name not in self:
            raise Refusal(f"it is damaged: it has no record {name!r}")
        entry = self.entries[self._folder + name]
        expansion = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: _BEST_DEFLATION}.get(entry.compress_type)
        if expansion is None or entry.flag_bits & 1:
            raise Refusal(f"its record {name!r} is encrypted, or compressed by a method other than deflate")
        self._unread -= entry.compress_size  # so that records which overlap cannot multiply the file
        if self._unread < 0 or entry.file_size > entry.compress_size * expansion:
            raise Refusal(
                f"it is damaged: its record {name!r} claims {entry.file_size} bytes, more than the file holds"
            )
        if not 0 <= entry.header_offset < self._end:
            raise Refusal(f"it is damaged: its record {name!r} lies outside the file")
        if not getattr(entry, "CRC", 1):  # PyTorch can be told to skip the checksums, and then so must `zipfile`
            del entry.CRC
        with _reporting_damage(f"its record {name!r} is damaged"), self._zip.open(entry) as record:
            memory = self._mapped(entry, alignment) if alignment and expansion == 1 else None
            if memory is None:
                fill(memory := np.empty(entry.file_size, np.uint8), record)
        return memory

    def _mapped(self, entry: zipfile.ZipInfo, alignment: int) -> Array | None:
        if (header := self._source.mapped(entry.header_offset, _LOCAL_HEADER, 1)) is None:
            return None
        name_and_extra = struct.unpack("<2H", header[-4:].tobytes())
        return self._source.mapped(
            entry.header_offset + _LOCAL_HEADER + sum(name_and_extra), entry.file_size, alignment
        )


class _Archive(_Records):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        pickles = [name for name in self.entries if name.rpartition("/")[2] == "data.pkl"]
        if len(pickles) != 1:
            raise Refusal("it is a zip archive, but not a checkpoint, which has one data.pkl")
        self._folder = pickles[0].removesuffix("data.pkl")
        if "constants.pkl" in self:
            raise Refusal("it is a TorchScript program, which Rushlight lacks; save the model's state_dict() instead")
        self._byte_order = self.record("byteorder").tobytes() if "byteorder" in self else b"little"
        if self._byte_order not in (b"little", b"big"):
            raise Refusal("it is damaged: its byte order is neither little nor big")

    def storage(self, key: str, dtype: DType, size: int) -> SavedStorage:
        memory = self.record(f"data/{key}", _WIDEST_ELEMENT)
        if memory.size != size:
            raise Refusal(f"it is damaged: its storage {key!r} should have {size} bytes, and has {memory.size}")
        if self._byte_order.decode() != sys.byteorder:
            swap_bytes(memory, dtype)
        return SavedStorage(memory, dtype)


def read(source: Source, options: Options) -> Any:
    archive = _Archive(source)
    pickle = Source(io.BytesIO(archive.record("data.pkl").data))
    return unpickle(pickle, options, Storages(archive.storage).persistent_load)


def unwrapped(source: Source) -> Source:
    """The one file in a zip archive, or else the source itself. A checkpoint has several records."""
    if not source.head.startswith(SIGNATURE):
        return source
    start, records = source.stream.tell(), _Records(source)
    if len(records.entries) == 1:
        return Source(io.BytesIO(records.record(next(iter(records.entries))).data))
    source.stream.seek(start)
    return source
