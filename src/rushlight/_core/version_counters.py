"""Version counters whose rise is put off until one is read, since a compiled step writes to hundreds of tensors."""

from __future__ import annotations

import threading
from collections.abc import Sequence

owed: dict[int, Sequence[list[int]]] = {}
"""Lists of counters, by id. Whoever reads a counter while there is any must `settle` first."""
_settling = threading.RLock()


def bump_later(counters: Sequence[list[int]]) -> None:
    owed[id(counters)] = counters


def settle() -> None:
    with _settling:
        for key, counters in owed.copy().items():
            for counter in counters:
                counter[0] += 1
            owed.pop(key, None)  # only now, so that a reader on another thread waits
