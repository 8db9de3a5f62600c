"""Storages that a process shares with those that it starts, by any start method."""

from __future__ import annotations

import weakref
from multiprocessing.context import get_spawning_popen
from multiprocessing.heap import Arena
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from rushlight._core.layout import Shape
from rushlight._core.storage import Array, Storage

_arenas: weakref.WeakKeyDictionary[Storage, Arena] = weakref.WeakKeyDictionary()


def is_shared(storage: Storage) -> bool:
    return storage in _arenas


def shared_copy(array: Array) -> Storage:
    storage = _attach(Arena(max(array.nbytes, 1)), array.shape, array.dtype)
    np.copyto(storage.array, array)  # type: ignore[arg-type]
    return storage


def _attach(arena: Arena, shape: Shape, dtype: np.dtype[Any]) -> Storage:
    storage = Storage(np.ndarray(shape, dtype, arena.buffer))
    storage.lend(storage.memory)  # to the other processes
    _arenas[storage] = arena
    return storage


def _reduce(storage: Storage) -> tuple[Any, ...]:
    """Only a process that is being started can inherit the memory on every system. A queue carries a copy."""
    if storage.array is not None and is_shared(storage) and get_spawning_popen() is not None:
        return _attach, (_arenas[storage], storage.array.shape, storage.array.dtype)
    return storage.__reduce__()


ForkingPickler.register(Storage, _reduce)
