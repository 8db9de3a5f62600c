"""The tensors that a module learns."""

from __future__ import annotations

import copy
from typing import Any, Self

from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir.primitives import full

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A leaf tensor that is listed by `parameters()` once it is an attribute of a module. It shares `data`'s memory."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = full((0,), 0, dtypes.get_default_dtype())
        if not isinstance(data, Tensor):
            raise ArgumentError(f"a Parameter is made from a tensor, got {type(data).__name__}")
        alias = data.detach()
        parameter = make_tensor(alias._storage, alias._layout, alias._offset, alias._array, cls)
        parameter._version_counter = alias._version_counter
        if thread.observer is not None:
            thread.observer.aliased(parameter, alias)
        return parameter.requires_grad_(requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done everything, with whatever arguments a subclass gives it."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{self.detach().requires_grad_(self.requires_grad)!r}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = Parameter.__new__(type(self), self.detach().clone(), self.requires_grad)
        vars(clone).update(copy.deepcopy(vars(self), memo))
        return clone

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.detach(), self.requires_grad, vars(self))


class _BufferKind(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and vars(instance).get("_is_buffer", False)


class Buffer(metaclass=_BufferKind):
    """Gives a plain tensor over `data`'s memory, which is registered as a buffer when it is assigned to a module."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        if data is None:
            data = full((0,), 0, dtypes.get_default_dtype())
        if not isinstance(data, Tensor):
            raise ArgumentError(f"a Buffer is made from a tensor, got {type(data).__name__}")
        buffer = data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer


def _rebuild(cls: type[Parameter], data: Tensor, requires_grad: bool, attributes: dict[str, Any]) -> Parameter:
    parameter = Parameter.__new__(cls, data, requires_grad)  # a subclass's own constructor may take anything
    vars(parameter).update(attributes)
    return parameter
