"""Derivative rules, which say by the names of their parameters what they need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.call_hook import hook_users, is_hooked, unhooked
from rushlight._core.device import CPU
from rushlight._core.interpreters import on_device, thread
from rushlight._core.layout import Layout
from rushlight._core.tensor import layouts_of


class Rule:
    """Maps the gradient of an op's result to the gradients of the arguments at `inputs`.

    The function's first parameter is that gradient (a tuple, for an op with several results). Each other one is

    - the name of an argument, or `out` for the result, which the tape then saves;
    - such a name followed by `_layout`, for only its shape and dtype, which saves no values;
    - `needs`, one flag for each of `inputs`.

    It returns one gradient, or a tuple of them if it has several inputs. The tape sums a gradient over broadcast
    dimensions and casts it to its input's dtype.
    """

    def __init__(self, function: Callable[..., Any], inputs: Sequence[str], arguments: Sequence[str]) -> None:
        names = [*arguments, "out", "needs"]
        self.function = function
        self.inputs = tuple(map(names.index, inputs))
        wanted = function.__code__.co_varnames[1 : function.__code__.co_argcount]
        self._parameters = [(names.index(name.removesuffix("_layout")), name.endswith("_layout")) for name in wanted]
        # Positions among the arguments; the result comes after the last.
        self.saves = frozenset(at for at, only_layout in self._parameters if not only_layout and at <= len(arguments))

    def __call__(self, grad: Any, values: Sequence[Any]) -> Any:
        """`values` is the op's arguments, then its result, then `needs`."""
        device = (grad[0] if type(grad) is tuple else grad)._layout.device
        if device is not CPU and device is not thread.device:
            with on_device(device):
                return self(grad, values)
        given = [grad]
        for at, only_layout in self._parameters:
            given.append(layouts_of(values[at]) if only_layout and type(values[at]) is not Layout else values[at])
        if hook_users and is_hooked((grad, *values), {}):
            with unhooked():
                return self.function(*given)
        return self.function(*given)
