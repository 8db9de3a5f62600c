"""The nodes of the tape, and hooks on what they save."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._core.interpreters import using
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import GraphNode as Node
from rushlight.autograd._nodes import Passage, attach, without_history
from rushlight.autograd._tape import edge_of
from rushlight.autograd._watching import watch

__all__ = ["Node", "increment_version", "save_on_cpu", "saved_tensors_hooks"]


class saved_tensors_hooks:
    """Within, the tape keeps `pack_hook(tensor)` in place of each tensor that it saves, and `unpack_hook` undoes that.

    Only the innermost pair applies. A write to a tensor after it was packed is not noticed.
    """

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]) -> None:
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook
        self._outer: list[Any] = []

    def __enter__(self) -> None:
        self._outer.append(watch.packer)
        watch.packer = functools.partial(_Packed, self)

    def __exit__(self, *_: object) -> None:
        watch.packer = self._outer.pop()


class _Packed:
    """What a hook made of a saved tensor, with that tensor's history."""

    __slots__ = ("_edge", "_hooks", "_value", "_version")

    def __init__(self, hooks: saved_tensors_hooks, tensor: Tensor) -> None:
        self._hooks, self._edge, self._version = hooks, edge_of(tensor), tensor._version
        with using(grad_enabled=False):
            self._value = hooks.pack_hook(tensor)

    def unpacked(self) -> Tensor:
        with using(grad_enabled=False):
            value = self._hooks.unpack_hook(self._value)
        if not isinstance(value, Tensor):
            raise TypeError(f"an unpack_hook must return a tensor, got {type(value).__name__}")
        tensor = without_history(value)
        if self._edge is not None:
            attach(tensor, Passage([self._edge], [tensor._layout]))
        return tensor


class save_on_cpu(saved_tensors_hooks):
    """Keeps saved tensors as they are, since every tensor is on the CPU."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(Tensor.cpu, Tensor.cpu)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell the tape of a write that it could not see, such as one through NumPy."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        each._version_counter[0] += 1
