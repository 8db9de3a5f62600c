"""Following the memory of results from when it appears until it is freed, without keeping it alive."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterator
from threading import get_native_id
from time import perf_counter_ns
from typing import Any, NamedTuple

import numpy as np

from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor


class Allocation(NamedTuple):
    time: int
    thread: int
    nbytes: int  # negative if they are freed


class Ledger:
    def __init__(self) -> None:
        self.allocations: list[Allocation] = []
        self._living: dict[int, weakref.ref[Array]] = {}
        self._pending: list[weakref.ref[Storage]] = []

    def note(self, results: Any, operands: Any) -> None:
        """A recorded result counts once a flush has given it memory, which most never get."""
        given = {id(_whole(each.memory)) for each in _storages(operands)}
        for storage in _storages(results):
            if storage.made_as is not None and storage.memory is None:
                self._pending.append(weakref.ref(storage))
            elif id(_whole(storage.memory)) not in given:
                self._add(storage)

    def note_flush(self) -> None:
        waiting, self._pending = self._pending, []
        for reference in waiting:
            if (storage := reference()) is not None and storage.memory is None:  # another thread has recorded it
                self._pending.append(reference)
            elif storage is not None:
                self._add(storage)

    def close(self) -> None:
        self._living.clear()

    def _add(self, storage: Storage) -> None:
        array = _whole(storage.memory)
        if array is not None and array.nbytes and id(array) not in self._living:
            self._living[id(array)] = weakref.ref(array, functools.partial(self._free, id(array), array.nbytes))
            self.allocations.append(Allocation(perf_counter_ns(), get_native_id(), array.nbytes))

    def _free(self, key: int, nbytes: int, reference: object) -> None:
        self._living.pop(key, None)
        self.allocations.append(Allocation(perf_counter_ns(), get_native_id(), -nbytes))


def _whole(array: Any) -> Array | None:
    while isinstance(array, np.ndarray) and isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.ndarray) else None


def _storages(value: Any, depth: int = 3) -> Iterator[Storage]:
    if isinstance(value, Tensor):
        if type(value._storage) is Storage:
            yield value._storage
    elif depth and isinstance(value, (tuple, list, dict)):
        for each in dict.values(value) if isinstance(value, dict) else value:
            yield from _storages(each, depth - 1)
