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


class _LooseTables(SimpleNamespace):
    """The owner of dicts that were given with no other."""


class RemovableHandle:
    """Removes a hook when `remove()` is called, or at the end of a `with` block.

    Code that keeps its own hooks makes one for their dict, and enters the hook under the handle's `id`. That key is
    also removed from `extra_dict`, which is a dict or a list of them.
    """

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        extras = [extra_dict] if isinstance(extra_dict, dict) else extra_dict or []
        owner = _LooseTables(hooks=hooks_dict, **{f"hooks_{index}": each for index, each in enumerate(extras)})
        id = next(id for id in _hook_ids if id not in hooks_dict)  # a pickle may hold ids that another process gave out
        self.__setstate__((owner, "hooks", id))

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
        is_kept = owner is None or type(owner) is _LooseTables
        self._owner: Callable[[], object] = (lambda: owner) if is_kept else weakref.ref(owner)


def add_hook(owner: object, table: str, hook: Hook, prepend: bool = False, **options: bool) -> RemovableHandle:
    """Enter a hook in the owner's dict of that name, and its id in `<table>_<option>` for each option that is on."""
    hooks = vars(owner)[table]
    handle = RemovableHandle(hooks)
    handle.__setstate__((owner, table, handle.id))
    later = list(hooks) if prepend else []
    hooks[handle.id] = hook
    for other in later:
        hooks[other] = hooks.pop(other)
    for option, is_on in options.items():
        if is_on:
            vars(owner)[f"{table}_{option}"][handle.id] = True
    return handle


class GlobalHooks(SimpleNamespace):
    """Tables of hooks for all modules, or all optimizers."""

    def __init__(self, *tables: str) -> None:
        self.tables: list[dict[int, Any]] = [vars(self).setdefault(table, {}) for table in tables]
