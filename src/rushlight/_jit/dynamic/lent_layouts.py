"""Symbolic layouts that only the tracing thread sees, since others may be using the same tensors."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from rushlight._core.layout import Layout
from rushlight._core.locking import lock
from rushlight._core.tensor import Tensor

SLOT: Any = vars(Tensor)["_layout"]


class _LentLayouts(threading.local):
    """Stands in for the slot `Tensor._layout` while any thread has lent a layout."""

    def __init__(self) -> None:
        self.by_id: dict[int, Layout] = {}
        self.is_lending = False

    def __get__(self, tensor: Any, owner: type | None = None) -> Any:
        return self if tensor is None else self.by_id.get(id(tensor)) or SLOT.__get__(tensor)

    def __set__(self, tensor: Any, layout: Layout) -> None:
        self.by_id.pop(id(tensor), None)
        SLOT.__set__(tensor, layout)


LENT: Any = _LentLayouts()
_lenders: list[object] = []


@contextlib.contextmanager
def lending_layouts() -> Iterator[None]:
    """A context for `lend`. The stand-in is slower than the slot, so a process with one thread does without."""
    outer, token = (LENT.by_id, LENT.is_lending), object()
    try:
        LENT.by_id, LENT.is_lending = {}, threading.active_count() > 1
        if LENT.is_lending:
            with lock:
                _lenders.append(token)
                Tensor._layout = LENT
        yield
    finally:
        LENT.by_id, LENT.is_lending = outer
        with lock:
            if token in _lenders:
                _lenders.remove(token)
                Tensor._layout = LENT if _lenders else SLOT


def lend(tensor: Tensor, layout: Layout) -> None:
    """The caller keeps the tensor alive, and gives it a plain layout afterwards."""
    if LENT.is_lending:
        LENT.by_id[id(tensor)] = layout
    else:
        tensor._layout = layout
