"""The nodes of the tape, and hooks on what they save and on several gradients."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from rushlight._core.interpreters import using
from rushlight._core.tensor import Tensor
from rushlight.autograd._backward import after_backward
from rushlight.autograd._nodes import GraphNode as Node
from rushlight.autograd._nodes import Passage, attach, without_history
from rushlight.autograd._tape import edge_of
from rushlight.autograd._watching import watch

__all__ = ["Node", "increment_version", "register_multi_grad_hook", "save_on_cpu", "saved_tensors_hooks"]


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


class _MultiGradHook:
    """Gathers the gradients of one backward pass. It is also the handle that removes itself."""

    def __init__(self, tensors: Sequence[Tensor], function: Callable[[Any], object], waits: bool) -> None:
        self._function, self._waits, self._count = function, waits, len(tensors)
        self._thread = threading.local()  # has `calls`, which stands for its backward pass, and that pass's `grads`
        wanted = [(at, tensor) for at, tensor in enumerate(tensors) if waits or tensor.requires_grad]
        self._handles = [tensor.register_hook(functools.partial(self._arrive, at)) for at, tensor in wanted]

    def _arrive(self, position: int, grad: Tensor) -> None:
        state = self._thread
        if getattr(state, "calls", None) is not watch.last_calls:
            state.calls, state.grads = watch.last_calls, {}
            if self._waits:
                after_backward(self._finish)  # for a pass that does not reach all the tensors
            else:
                self._function(grad)
        if self._waits:
            state.grads[position] = grad
            if len(state.grads) == self._count:
                self._finish()

    def _finish(self) -> None:
        grads, self._thread.grads = self._thread.grads, {}
        if grads:
            self._function([grads.get(position) for position in range(self._count)])

    def remove(self) -> None:
        """Stop calling the hook."""
        for handle in self._handles:
            handle.remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[[Any], object], *, mode: str = "all"
) -> _MultiGradHook:
    """Call `fn` once in each backward pass that reaches any of the tensors.

    With "all" it gets a list of their gradients once the last is known, with None for each that the pass leaves out.
    With "any" it gets the first gradient.
    """
    if mode not in ("all", "any"):
        raise ValueError(f"mode must be 'all' or 'any', got {mode!r}")
    return _MultiGradHook(tensors, fn, waits=mode == "all")


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell the tape of a write that it could not see, such as one through NumPy."""
    for each in [tensor] if isinstance(tensor, Tensor) else tensor:
        each._version_counter[0] += 1
