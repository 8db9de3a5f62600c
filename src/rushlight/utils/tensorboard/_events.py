"""Files of events. tensorboardX's own are written by a thread that `flush` does not wait for."""

from __future__ import annotations

import itertools
import os
import socket
import struct
import time
import weakref
from typing import Any

from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c, open_file

_serial_numbers = itertools.count()


def is_remote(path: str) -> bool:
    return path.startswith(("s3://", "gs://"))


def opened(path: str, mode: str) -> Any:
    """A binary file for writing, on the disk or in a bucket."""
    if is_remote(path):
        return open_file(path)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return open(path, mode)


class EventFile:
    """A new file in a folder. Each event is appended by one write, so threads and forked processes may share it."""

    def __init__(self, folder: str, suffix: str, flush_secs: float) -> None:
        name = f"events.out.tfevents.{int(time.time())}.{socket.gethostname()}.{os.getpid()}.{next(_serial_numbers)}"
        self._file = opened(os.path.join(folder, name + suffix), "ab")
        self._interval = flush_secs if is_remote(folder) else 0  # a flush to a bucket uploads the whole file
        self._flushed_at = time.monotonic()
        self.close = weakref.finalize(self, self._file.close)
        self.add(file_version="brain.Event:2")

    def add(self, step: int | None = None, walltime: float | None = None, **content: Any) -> None:
        event = Event(wall_time=time.time() if walltime is None else walltime, step=step, **content)
        data = event.SerializeToString()
        length = struct.pack("<Q", len(data))
        self._file.write(b"".join(part + struct.pack("<I", masked_crc32c(part)) for part in (length, data)))
        if time.monotonic() - self._flushed_at >= self._interval:
            self.flush()

    def add_summary(self, summary: Any, global_step: Any = None, walltime: float | None = None) -> None:
        self.add(None if global_step is None else int(global_step), walltime, summary=summary)

    def flush(self) -> None:
        self._file.flush()
        self._flushed_at = time.monotonic()
