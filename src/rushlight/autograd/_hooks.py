"""Functions that see, and may replace, a tensor's gradient."""

from __future__ import annotations

import weakref
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.hook_tables import Hook, RemovableHandle, add_hook
from rushlight._core.tensor import Tensor

WHOLE_NODE = -1
"""In place of an output's number, for the hooks that run before and after the node itself."""


class Hooks:
    """What watches the gradient of one leaf or of one output of a node, or else a whole node."""

    def __init__(self) -> None:
        self.before: dict[int, Hook] = {}
        self.after: dict[int, Hook] = {}  # a leaf's gradient is stored, or a node has run
        self.retainer: weakref.ref[Tensor] | None = None  # the result whose `.grad` gets the gradient

    def __reduce__(self) -> tuple[Any, ...]:
        return Hooks, ()  # a copy of a tensor does not inherit its hooks

    def add(self, hook: Hook, *, after: bool = False, leaf: Tensor | None = None) -> RemovableHandle:
        handle = add_hook(self, "after" if after else "before", hook)
        handle._leaf = None if leaf is None else weakref.ref(leaf)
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
