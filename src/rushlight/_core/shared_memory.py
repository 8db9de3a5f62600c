"""Storages that processes share. As in PyTorch, one that `multiprocessing` sends becomes shared if it was not.

A segment is a file with no name, so the system frees it with its last descriptor, however the processes end. The
receiver of a message fetches a descriptor from the sender.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import pickle
import sys
import threading
import weakref
from dataclasses import dataclass
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import ForkingPickler
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core.conjugation import Conjugated, origin
from rushlight._core.layout import Shape
from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor, is_only_user, move_users

if TYPE_CHECKING:
    from multiprocessing.heap import Arena


@dataclass
class _Segment:
    key: bytes  # the same in every process
    arena: Arena
    is_requested: bool  # by `share_memory_`, and not only by being sent


_segments: weakref.WeakKeyDictionary[Storage, _Segment] = weakref.WeakKeyDictionary()
_by_key: weakref.WeakValueDictionary[bytes, Storage] = weakref.WeakValueDictionary()
_moved_to: weakref.WeakKeyDictionary[Storage, Storage] = weakref.WeakKeyDictionary()
_moving = threading.RLock()  # each queue pickles on a thread of its own


def _unlock_in_child() -> None:
    global _moving
    _moving = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


def is_shared(storage: Storage) -> bool:
    return origin(storage) in _segments


def share(tensor: Tensor) -> None:
    """Move a tensor, with every other that has its storage, to shared memory."""
    _segments[_shared_for(tensor)].is_requested = True


def _shared_for(tensor: Tensor) -> Storage:
    is_alone = is_only_user(tensor) and type(tensor._storage) is not Conjugated
    return _shared(origin(tensor._storage), tensor if is_alone else None)


def _shared(storage: Storage, only_user: Tensor | None = None) -> Storage:
    """The shared storage that stands for this one from now on."""
    from multiprocessing.heap import Arena  # which is slow to import

    array = storage.array
    assert array is not None
    with _moving:
        if storage in _segments or storage in _moved_to:
            return _moved_to.get(storage, storage)
        segment = _Segment(os.urandom(16), Arena(max(array.nbytes, 1)), is_requested=False)
        shared = _attach(segment, array.shape, array.dtype)
        move_users(storage, shared, only_user)
        _moved_to[storage] = shared
        return shared


def _attach(segment: _Segment, shape: Shape, dtype: np.dtype[Any]) -> Storage:
    storage = _by_key[segment.key] = Storage(np.ndarray(shape, dtype, segment.arena.buffer))
    storage.lend_for_good()  # to the other processes
    _segments[storage] = segment
    _keep_descriptors_free(segment.arena)
    return storage


def _keep_descriptors_free(arena: Arena) -> None:
    """A segment holds two descriptors and a message one, and a program may need more than the usual limit of 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        os.close(lowest_free := os.dup(arena.fd))
        if 0 < soft < 2 * max(lowest_free, arena.fd):  # a receiver that keeps pace frees a low one again and again
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, hard) if hard > 0 else 2 * soft, hard))


def _can_send(storage: Storage) -> bool:
    """On Windows, only a process that is being started can be given a segment."""
    has_elements = storage.array is not None and storage.array.size > 0
    return has_elements and (sys.platform != "win32" or is_shared(storage) or get_spawning_popen() is not None)


def _reduce_tensor(tensor: Tensor) -> Any:
    if _can_send(tensor._storage):
        _shared_for(tensor)
    return tensor.__reduce_ex__(pickle.DEFAULT_PROTOCOL)


def _reduce_storage(storage: Storage) -> Any:
    if not _can_send(storage):
        return storage.__reduce__()
    if (shared := _shared(storage)) is not storage:
        return _itself, (shared,)  # so that a message names a segment once
    segment, array = _segments[storage], storage.array
    assert array is not None
    # A worker may send its results and exit before they are received. The copy is what then arrives.
    may_exit = multiprocessing.parent_process() is not None and get_spawning_popen() is None
    copy = array if may_exit and not segment.is_requested else None
    _keep_descriptors_free(segment.arena)
    handle = bytes(ForkingPickler.dumps(segment.arena))
    return _received, (segment.key, handle, segment.is_requested, array.shape, array.dtype, copy)


def _itself(storage: Storage) -> Storage:
    return storage


def _received(
    key: bytes, handle: bytes, is_requested: bool, shape: Shape, dtype: np.dtype[Any], copy: Array | None
) -> Storage:
    """A segment has one storage in a process, so that tensors that were views of each other still are."""
    try:
        arena = pickle.loads(handle)  # even if the storage is here, since the sender keeps a descriptor until then
    except (FileNotFoundError, ConnectionError, EOFError, multiprocessing.AuthenticationError) as error:
        if (known := _by_key.get(key)) is None and copy is None:
            raise ConnectionError(
                "a shared tensor can be received only while its sender is running, and by a process of the same "
                "program; keep the sender alive until then, or send tensor.numpy()"
            ) from error
        return known or Storage(copy)
    if sys.platform != "win32":
        weakref.finalize(arena, os.close, arena.fd).atexit = False  # an arena closes only a file that it made
    with _moving:
        return _by_key.get(key) or _attach(_Segment(key, arena, is_requested), shape, dtype)


ForkingPickler.register(Tensor, _reduce_tensor)
ForkingPickler.register(Storage, _reduce_storage)
