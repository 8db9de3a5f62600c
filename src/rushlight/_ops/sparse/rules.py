"""What an op does when an operand is sparse, and the ops that carry a sparse tensor's history."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from rushlight._core.device import StorageLayout
from rushlight._core.errors import UnsupportedError
from rushlight._core.interpreters import Arguments, thread, using
from rushlight._core.op import Function, Op, needs_tape
from rushlight._core.registry import OPS
from rushlight._core.schema import Schema
from rushlight._core.tensor import Tensor

_F = TypeVar("_F", bound=Function)

RULES: dict[Op, Function] = {}
"""Each takes the bound arguments of its op."""


def rule(*names: str) -> Callable[[_F], _F]:
    """Declare the rule of the ops with these names, as in "add.Tensor"."""

    def declare(function: _F) -> _F:
        RULES.update({OPS[name]: function for name in names})
        return function

    return declare


def is_sparse(value: Any) -> bool:
    """Whether it is a tensor of any sparse layout."""
    return isinstance(value, Tensor) and value._storage.format is not StorageLayout.strided


def unsupported(what: str, *operands: Any) -> UnsupportedError:
    layouts = " and ".join(str(each.layout) for each in operands if isinstance(each, Tensor))
    advice = f", got {layouts}; use to_dense() first" if layouts else ""
    return UnsupportedError(f"{what} is not supported for sparse tensors{advice}")


def apply(op: Op, args: Arguments) -> Any:
    if op not in RULES:
        raise unsupported(op.name.strip("_"), *op.tensors(args))
    return RULES[op](*args)


class TapedOp(Op):
    """A function of other ops that is one node to the tape. Tracers and deferred mode see only the ops inside."""

    takes_sparse = True

    def __init__(self, schema: str, function: Function, vjp: Mapping[str, Function]) -> None:
        super().__init__(Schema.parse(schema), function.__doc__)
        self.function = function
        for name, derivative in vjp.items():
            self.vjp(name)(derivative)

    def __call__(self, /, *args: Any) -> Any:
        return self.apply(args)

    def is_recorded(self, tensors: Sequence[Tensor]) -> bool:
        return needs_tape(tensors)

    def apply(self, args: Arguments) -> Any:
        if thread.grad_enabled and not thread.transforms and self.is_recorded(self.tensors(args)):
            operands = self.tensors(args) if self._takes_lists else args
            return self._captured(self.call_of(args), args, operands, is_taped=True)
        return self.function(*args)

    def execute(self, args: Arguments, tensors: Sequence[Tensor]) -> Any:
        with using(grad_enabled=False):
            return self.function(*args)
