"""Showing a module's backward hooks the gradients of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.hook_tables import Hook
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight.autograd import Function

Gradients = tuple[Tensor | None, ...]


class ModuleBoundary(Function):
    """The identity, whose one node gathers the gradients of all its tensors and hands them to a function."""

    @staticmethod
    def forward(ctx: Any, on_gradients: Callable[[Gradients], Gradients], copies: bool, *tensors: Tensor) -> Any:
        ctx.on_gradients = on_gradients
        ctx.set_materialize_grads(False)
        return tuple(tensor.clone() for tensor in tensors) if copies else tensors

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Gradients:
        return None, None, *ctx.on_gradients(grads)


class BackwardWatch:
    """The backward hooks of one call. With `copies`, what passes the boundary may be changed in place."""

    def __init__(self, module: object, before: list[Hook], after: list[Hook], copies: bool) -> None:
        self._module, self._before, self._after, self._copies = module, before, after, copies
        self._grad_output: Gradients | None = None
        self._entered: list[tuple[Tensor, Tensor, int]] = []
        self._no_grad_input: Gradients | None = None

    def enter(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        passed = self._pass(args, self._on_grad_input)
        if passed is args:
            self._no_grad_input = (None,) * len(args)
        elif self._copies:
            self._entered = [(old, new, new._version) for old, new in zip(args, passed, strict=True) if new is not old]
        return passed

    def leave(self, output: Any) -> Any:
        while self._entered:  # emptied, since the tape refers to this object
            original, copy, version = self._entered.pop()
            if copy._version != version:
                original.copy_(copy)
        if not isinstance(output, tuple):
            return self._pass((output,), self._on_grad_output)[0]
        passed = self._pass(output, self._on_grad_output)
        return output._make(passed) if hasattr(output, "_make") else passed

    def _pass(self, values: tuple[Any, ...], on_gradients: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
        places = [place for place, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]
        if not places or not thread.grad_enabled:
            return values
        nothing = (None,) * len(values)

        def on_present(grads: Gradients) -> Gradients:
            replaced = on_gradients(_with(nothing, places, grads))
            return tuple(replaced[place] for place in places)

        return _with(values, places, ModuleBoundary.apply(on_present, self._copies, *(values[at] for at in places)))

    def _on_grad_output(self, grads: Gradients) -> Gradients:
        self._grad_output = grads = self._through(self._before, grads)
        if self._no_grad_input is not None and any(
            each is not None for each in self._on_grad_input(self._no_grad_input)
        ):
            raise AutogradError("a backward hook returned a gradient, but no input of the module requires one")
        return grads

    def _on_grad_input(self, grads: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        return grads if grad_output is None else self._through(self._after, grads, grad_output)

    def _through(self, hooks: list[Hook], grads: Gradients, *more: Gradients) -> Gradients:
        for hook in hooks:
            if (replaced := hook(self._module, grads, *more)) is not None:
                if not isinstance(replaced, (tuple, list)) or len(replaced) != len(grads):
                    raise AutogradError(f"a backward hook must return None or a tuple of {len(grads)} gradients")
                grads = tuple(replaced)
        return grads


def _with(values: tuple[Any, ...], places: Sequence[int], replacements: Sequence[Any]) -> tuple[Any, ...]:
    replaced = dict(zip(places, replacements, strict=True))
    return tuple(replaced.get(place, value) for place, value in enumerate(values))
