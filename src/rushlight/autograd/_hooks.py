"""Functions that see, and may replace, a tensor's gradient."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

from rushlight._core import observers
from rushlight._core.errors import AutogradError
from rushlight._core.tensor import Tensor

Hook = Callable[..., Any]
WHOLE_NODE = -1
"""In place of an output's number, for the hooks that run before and after the node itself."""


class Hooks:
    """What watches the gradient of one leaf or of one output of a node, or else a whole node."""

    __slots__ = ("__weakref__", "after", "before", "retainer")

    def __init__(self) -> None:
        self.before: dict[HookHandle, Hook] = {}
        self.after: dict[HookHandle, Hook] = {}  # a leaf's gradient is stored, or a node has run
        self.retainer: weakref.ref[Tensor] | None = None  # the result whose `.grad` gets the gradient

    def __reduce__(self) -> tuple[Any, ...]:
        return Hooks, ()  # a copy of a tensor does not inherit its hooks

    def add(self, hook: Hook, *, after: bool = False, leaf: Tensor | None = None) -> HookHandle:
        handle = HookHandle(self, leaf)
        (self.after if after else self.before)[handle] = hook
        return handle

    def filter(self, grad: Tensor) -> Tensor:
        """The gradient as the hooks leave it."""
        for hook in list(self.before.values()):
            given = hook(grad)
            if given is None:
                continue
            name = getattr(hook, "__name__", repr(hook))
            if not isinstance(given, Tensor):
                raise TypeError(f"the hook {name} must return a tensor or None, got {type(given).__name__}")
            if given.shape != grad.shape or given.dtype is not grad.dtype:
                raise AutogradError(f"the hook {name} changed a {grad._layout} gradient to {given._layout}")
            grad = given
        return grad


class HookHandle:
    """Removes a hook, by `remove()` or at the end of a `with` block."""

    def __init__(self, hooks: Hooks, leaf: Tensor | None) -> None:
        self._hooks = weakref.ref(hooks)
        self._leaf = None if leaf is None else weakref.ref(leaf)

    def remove(self) -> None:
        """Stop calling the hook."""
        hooks = self._hooks()
        for table in (hooks.before, hooks.after) if hooks else ():
            if self in table:
                if self._leaf is not None and (leaf := self._leaf()) is not None:
                    observers.restructure(leaf)
                del table[self]

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
