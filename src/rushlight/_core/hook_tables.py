"""Dicts of hooks that modules, optimizers and the tape keep by id, and the handles that remove their entries."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

from rushlight._core import observers

Hook = Callable[..., Any]

_hook_ids = itertools.count()


class RemovableHandle:
    """Removes a hook when `remove()` is called, or at the end of a `with` block."""

    def __init__(self, owner: object, table: str, id: int) -> None:
        self.id = id
        self._owner: Callable[[], object] = weakref.ref(owner)
        self._table = table

    _leaf: weakref.ref[Any] | None = None  # the tensor that has the hook, which compiled code may depend on

    def remove(self) -> None:
        owner = self._owner()
        if owner is not None and self.id in vars(owner).get(self._table, ()):
            if self._leaf is not None and (leaf := self._leaf()) is not None:
                observers.restructure(leaf)
            for name, table in vars(owner).items():
                if name.startswith(self._table):  # the hooks, and the tables of their options
                    table.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __getstate__(self) -> tuple[Any, ...]:
        """A handle that is copied along with its owner belongs to the copy."""
        return self._owner(), self._table, self.id

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        owner, self._table, self.id = state
        self._owner = (lambda: None) if owner is None else weakref.ref(owner)


def add_hook(owner: object, table: str, hook: Hook, prepend: bool = False, **options: bool) -> RemovableHandle:
    """Enter a hook in the owner's dict of that name, and its id in `<table>_<option>` for each option that is on."""
    hooks = vars(owner)[table]
    id = next(id for id in _hook_ids if id not in hooks)  # a pickle may hold ids that another process gave out
    later = list(hooks) if prepend else []
    hooks[id] = hook
    for other in later:
        hooks[other] = hooks.pop(other)
    for option, is_on in options.items():
        if is_on:
            vars(owner)[f"{table}_{option}"][id] = True
    return RemovableHandle(owner, table, id)


class GlobalHooks(SimpleNamespace):
    """Tables of hooks for all modules, or all optimizers."""

    def __init__(self, *tables: str) -> None:
        self.tables: list[dict[int, Any]] = [vars(self).setdefault(table, {}) for table in tables]
