"""Making a thread compute the results that it hands to another.

The receiver could flush them itself, but it would do the work of all its senders in turn. It would also cut their
recordings wherever they happened to be, so those would never recur, and a seeded run would not repeat.
"""

from __future__ import annotations

import functools
import itertools
from concurrent.futures import Future
from queue import Queue
from typing import Any

from rushlight._core.interpreters import thread
from rushlight._core.storage import unflushed
from rushlight._core.tensor import Tensor

_MOST_OBJECTS = 64


def watch_handoffs() -> None:
    """From now on, pending ops run before a future gets its result, and before a queue gets one of theirs."""
    set_result, put = Future.set_result, Queue.put

    @functools.wraps(set_result)
    def flush_and_set_result(self: Future[Any], result: Any) -> None:
        try:
            if unflushed and thread.deferral is not None:
                thread.deferral.flush()
        except Exception as error:  # which would otherwise end an executor's thread, and leave the future waiting
            self.set_exception(error)
        else:
            set_result(self, result)

    @functools.wraps(put)
    def flush_and_put(self: Queue[Any], item: Any, block: bool = True, timeout: float | None = None) -> None:
        # A logger fills its queue at moments that vary from run to run, and must not decide graphs.
        if unflushed and thread.deferral is not None and _holds_pending(item):
            thread.deferral.flush()
        put(self, item, block, timeout)

    Future.set_result, Queue.put = flush_and_set_result, flush_and_put  # type: ignore[method-assign]


def _holds_pending(item: Any) -> bool:
    """It looks only so far, since the item may be a large table, or contain itself."""
    found = [item]
    for each in found:
        if isinstance(each, Tensor) and each._storage.pending is not None:
            return True
        if isinstance(each, (tuple, list, dict)):
            found += itertools.islice(each.values() if isinstance(each, dict) else each, _MOST_OBJECTS - len(found))
    return False
