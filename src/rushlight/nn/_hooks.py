"""Functions that run before and after a module's `forward`."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from rushlight._core import guards

if TYPE_CHECKING:
    from rushlight.nn._module import Module

Hook = Callable[..., Any]

_hook_ids = itertools.count()


class RemovableHandle:
    """Removes a hook when `remove()` is called, or at the end of a `with` block."""

    def __init__(self, module: Module, table: str, id: int) -> None:
        self.id = id
        self._module: Callable[[], Module | None] = weakref.ref(module)
        self._table = table

    def remove(self) -> None:
        module = self._module()
        if module is not None and self.id in vars(module)[self._table]:
            guards.restructure(module, self._table)
            del vars(module)[self._table][self.id]
            module._hooks_with_kwargs.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __getstate__(self) -> tuple[Any, ...]:
        """A handle that is copied along with its module belongs to the copy."""
        return self._module(), self._table, self.id

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        module, self._table, self.id = state
        self._module = (lambda: None) if module is None else weakref.ref(module)


def add_hook(module: Module, table: str, hook: Hook, prepend: bool, with_kwargs: bool) -> RemovableHandle:
    """Enter a hook in the module's dict of that name."""
    guards.restructure(module, table)
    # A module from a pickle may hold ids that another process gave out.
    id = next(id for id in _hook_ids if id not in module._forward_hooks and id not in module._forward_pre_hooks)
    hooks = vars(module)[table]
    later = list(hooks) if prepend else []
    hooks[id] = hook
    for other in later:
        hooks[other] = hooks.pop(other)
    if with_kwargs:
        module._hooks_with_kwargs[id] = True
    return RemovableHandle(module, table, id)


def call_with_hooks(module: Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A hook may remove itself, so each loop is over a copy."""
    for id, hook in list(module._forward_pre_hooks.items()):
        if id in module._hooks_with_kwargs:
            if (replaced := hook(module, args, kwargs)) is not None:
                args, kwargs = replaced
        elif (replaced := hook(module, args)) is not None:
            args = replaced if isinstance(replaced, tuple) else (replaced,)
    output = module.forward(*args, **kwargs)
    for id, hook in list(module._forward_hooks.items()):
        replaced = hook(module, args, kwargs, output) if id in module._hooks_with_kwargs else hook(module, args, output)
        if replaced is not None:
            output = replaced
    return output
