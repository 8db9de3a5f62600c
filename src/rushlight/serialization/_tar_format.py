"""The first format of PyTorch: a tar archive with a table of storages, a table of tensors over them, and a pickle."""

from __future__ import annotations

import struct
import sys
import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._core.tensor import Tensor
from rushlight.serialization._sources import Refusal, Source, fill
from rushlight.serialization._tensors import (
    SavedStorage,
    StorageType,
    check_location,
    rebuild_tensor_v2,
    swap_bytes,
    viewed,
)
from rushlight.serialization._unpickling import Options, unpickle

_MALFORMED = "it is damaged: its table of {} is malformed"


def read(source: Source, options: Options) -> Any:
    try:
        with tarfile.open(fileobj=source.stream, mode="r:") as archive:
            storages = _storages(_member(archive, "storages"), options)
            by_key = storages | _tensors(_member(archive, "tensors"), options, storages)
            return unpickle(_member(archive, "pickle"), options, lambda reference: _resolved(reference, by_key))
    except tarfile.TarError as error:
        raise Refusal(f"it is truncated or damaged: its tar archive is unreadable ({error})") from error


def _member(archive: tarfile.TarFile, name: str) -> Source:
    entry = archive.getmember(name) if name in archive.getnames() else None
    stream = archive.extractfile(entry) if entry and entry.isfile() and not entry.issparse() else None
    if stream is None:
        raise Refusal(f"it is a tar archive, but not a checkpoint, which has a file named {name!r}")
    return Source(stream)


def _rows(table: Source, options: Options) -> Iterator[Any]:
    """A table starts with its length. Each row is a pickle, followed by bytes that the caller reads."""
    count = unpickle(table, options)
    if type(count) is not int:
        raise Refusal(_MALFORMED.format("storages or tensors"))
    return (unpickle(table, options) for _ in range(count))


def _claim(table: Source, size: int) -> int:
    if not 0 <= size <= table.remaining():
        raise Refusal(f"it is truncated or damaged: it claims {size} bytes, more than the file holds")
    return size


def _numbers(table: Source, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, table.stream.read(_claim(table, struct.calcsize(layout))))


def _storages(table: Source, options: Options) -> dict[int, SavedStorage]:
    storages = {}
    for row in _rows(table, options):
        match row:
            case (int(key), str(location), StorageType(dtype)):
                (count,) = _numbers(table, "<q")
                memory = np.empty(_claim(table, count * dtype.itemsize), np.uint8)
                fill(memory, table.stream)
                if sys.byteorder != "little":
                    swap_bytes(memory, dtype)
                storages[key] = SavedStorage(memory, dtype)
                check_location(storages[key], location)
            case _:
                raise Refusal(_MALFORMED.format("storages"))
    views = unpickle(table, options)
    for view in views if isinstance(views, (list, tuple)) else [None]:
        match view:
            case (int(key), int(root), start, count) if root in storages:
                storages[key] = viewed(storages[root], storages[root].dtype, (key, start, count))
            case _:
                raise Refusal(_MALFORMED.format("storages"))
    return storages


def _tensors(table: Source, options: Options, storages: dict[int, SavedStorage]) -> dict[int, Tensor]:
    tensors = {}
    for row in _rows(table, options):
        match row:
            case (int(key), int(storage), _) if storage in storages:
                (ndim,) = _numbers(table, "<I4x")
                *window, offset = _numbers(table, f"<{2 * ndim + 1}q")
                tensors[key] = rebuild_tensor_v2(storages[storage], offset, window[:ndim], window[ndim:])
            case _:
                raise Refusal(_MALFORMED.format("tensors"))
    return tensors


def _resolved(reference: object, by_key: dict[int, Any]) -> Any:
    match reference:
        case (type() as cls, *_):  # with the source of a module's class
            return cls
        case str() | int() if str(reference).isdecimal() and int(reference) in by_key:
            return by_key[int(reference)]
    raise Refusal("it is damaged: a reference to a tensor is malformed")
