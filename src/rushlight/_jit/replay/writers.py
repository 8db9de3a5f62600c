"""Replays that write to the same storage run one at a time.

A plan that writes through a mask, or in a loop or branch, stores the whole tensor, and would undo another's writes.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Set

from rushlight._core.storage import Storage


class Writer:
    """Stands for a replay while it runs."""

    __slots__ = ("storages", "thread")

    def __init__(self, storages: Set[Storage]) -> None:
        self.storages, self.thread = storages, 0


queue: list[Writer] = []
"""In order of arrival. A writer that finds itself alone there need not call `wait`, nor `wake` once it has left."""
_changed = threading.Condition()


def wait(writer: Writer) -> None:
    """Until no earlier writer shares a storage with it. One that a signal handler has interrupted cannot finish."""

    def is_next() -> bool:
        now = queue.copy()
        earlier = now[: now.index(writer)]
        return all(each.thread == writer.thread or each.storages.isdisjoint(writer.storages) for each in earlier)

    with _changed:
        _changed.wait_for(is_next)


def wake() -> None:
    with _changed:
        _changed.notify_all()


def _forget_other_threads() -> None:
    global _changed
    queue[:] = [each for each in queue if each.thread == threading.get_ident()]
    _changed = threading.Condition()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)
