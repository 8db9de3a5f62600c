"""The format of PyTorch before 1.6: five pickles in a row, and then each storage as a count and its bytes."""

from __future__ import annotations

import pickle
import sys
from typing import Any

import numpy as np

from rushlight._core.dtypes import DType
from rushlight.serialization._sources import Refusal, Source, fill
from rushlight.serialization._tensors import SavedStorage, Storages, swap_bytes
from rushlight.serialization._unpickling import Options, unpickle

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_VERSION = 1001


def read(source: Source, options: Options) -> Any:
    if not any(source.head.startswith(pickle.dumps(_MAGIC_NUMBER, protocol)) for protocol in range(6)):
        if source.head.startswith(pickle.PROTO):
            raise Refusal("it is a plain pickle or is damaged, and is not a checkpoint; try pickle.load")
        raise Refusal(f"it is not a checkpoint in any format that Rushlight reads; it starts {source.head[:16]!r}")
    _, version, _ = (unpickle(source, options) for _ in range(3))
    if type(version) is not int or version != _VERSION:
        raise Refusal("it is damaged: the version of its format is unknown")
    unclaimed = source.remaining()

    def reserve(key: str, dtype: DType, size: int) -> SavedStorage:
        nonlocal unclaimed
        unclaimed -= size
        if unclaimed < 0:
            raise Refusal(f"it is truncated or damaged: a storage claims {size} bytes, more than the file holds")
        return SavedStorage(np.zeros(size, np.uint8), dtype, is_filled=False)

    storages = Storages(reserve)
    result = unpickle(source, options, storages.persistent_load)
    keys = unpickle(source, options)
    if type(keys) is not list or any(type(key) is not str for key in keys) or sorted(keys) != sorted(storages.by_key):
        raise Refusal("it is damaged: it does not list the storages that its tensors use")
    for key in keys:
        _read_storage(source, storages.by_key[key])
    return result


def _read_storage(source: Source, storage: SavedStorage) -> None:
    count = np.empty(8, np.uint8)
    fill(count, source.stream)
    if int.from_bytes(count.data, "little") * storage.dtype.itemsize != storage.nbytes():
        raise Refusal("it is damaged: a storage has another size than its tensors were told")
    fill(storage._memory, source.stream)
    if sys.byteorder != "little":
        swap_bytes(storage._memory, storage.dtype)
