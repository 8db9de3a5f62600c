"""Sending values between a loader and its workers, with few copies of the large arrays in them."""

from __future__ import annotations

import io
import pickle
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core.device import STRIDED
from rushlight._core.tensor import Tensor

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Message = list[Any]
"""The bytes of a pickle, and then those of each large array in it."""

_PIECE = 1 << 18  # bytes; a connection reads a long message slowly, since it allocates room for all of it on each read


class _Packer(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A view would take its whole storage along, which may be the whole dataset."""
        if type(value) is Tensor and value.layout is STRIDED and value.untyped_storage().nbytes() > value.nbytes:
            return value.detach().clone().requires_grad_(value.requires_grad).__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return NotImplemented


def pack(value: Any) -> Message:
    """It shares no memory with the value, which a dataset may reuse before the message is sent."""
    file, arrays = io.BytesIO(), []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        if is_large := buffer.raw().nbytes > _PIECE:
            arrays.append(np.array(buffer.raw()))
        return not is_large

    _Packer(file, pickle.HIGHEST_PROTOCOL, buffer_callback=stays_in_pickle).dump(value)
    return [file.getbuffer(), *arrays]


def unpack(message: Message) -> Any:
    return pickle.loads(message[0], buffers=message[1:])


def send(connection: Connection, message: Message) -> None:
    connection.send([len(part) for part in message])
    for part in message:
        for start in range(0, len(part), _PIECE):
            connection.send_bytes(part[start : start + _PIECE])


def receive(connection: Connection) -> Message:
    message = [np.empty(size, np.uint8) for size in connection.recv()]
    for part in message:
        for start in range(0, len(part), _PIECE):
            connection.recv_bytes_into(part, start)
    return message
