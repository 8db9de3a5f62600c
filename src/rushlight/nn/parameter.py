"""The tensors that a module learns."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from rushlight._core import dtypes
from rushlight._core.call_hook import PLAIN_TYPES, class_of, no_override, overrides
from rushlight._core.errors import ArgumentError, UnsupportedError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ops.tensor.creation import empty
from rushlight._ops.tensor.subclasses import with_class


class _ParameterKind(type):
    def __instancecheck__(cls, instance: object) -> bool:
        if cls is Parameter:
            return isinstance(instance, Tensor) and getattr(instance, "_is_param", False)
        return super().__instancecheck__(instance)


class Parameter(Tensor, metaclass=_ParameterKind):
    """A leaf tensor that is listed by `parameters()` once it is an attribute of a module. It shares `data`'s memory.

    If `data` is of a subclass with `__torch_function__`, so is the result, which counts as an instance all the same.
    """

    __torch_function__ = staticmethod(no_override)
    _is_param = True

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise ArgumentError(f"a Parameter is made from a tensor, got {type(data).__name__}")
        alias = data.detach()
        if cls is Parameter and overrides(data):
            return _standing_in(alias, class_of(data), requires_grad)
        parameter: Any = with_class(make_tensor(alias._storage, alias._layout, alias._offset, alias._window), cls)
        parameter._version_counter = alias._version_counter
        if thread.observer is not None:
            thread.observer.aliased(parameter, alias)
        return parameter.requires_grad_(requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done everything, with whatever arguments a subclass gives it."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = Parameter.__new__(type(self), self.detach().clone(), self.requires_grad)
        vars(clone).update(copy.deepcopy(vars(self), memo))
        return clone

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.detach(), self.requires_grad, vars(self))


PLAIN_TYPES.add(Parameter)


def _standing_in(alias: Tensor, subclass: type, requires_grad: bool) -> Any:
    if class_of(alias) is not subclass:
        raise UnsupportedError(f"a Parameter needs the detach() of a {subclass.__name__} to keep its class")
    vars(alias)["_is_param"] = True
    return alias.requires_grad_(requires_grad)


class _BufferKind(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and vars(instance).get("_is_buffer", False)


class Buffer(metaclass=_BufferKind):
    """Gives a plain tensor over `data`'s memory, which is registered as a buffer when it is assigned to a module."""

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Any:
        if data is None:
            data = empty(0)
        if not isinstance(data, Tensor):
            raise ArgumentError(f"a Buffer is made from a tensor, got {type(data).__name__}")
        buffer = data.detach().requires_grad_(data.requires_grad)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer


class _Uninitialized(Tensor):
    """A stand-in for a tensor of unknown shape. It has no elements, and refuses to be measured or filled."""

    __torch_function__ = staticmethod(no_override)
    cls_to_become: ClassVar[type[Tensor]]

    def __getattribute__(self, name: str) -> Any:
        writes = name.endswith("_") and not name.startswith("_") and name not in ("requires_grad_", "share_memory_")
        if writes or name in ("shape", "numel", "nelement", "numpy", "tolist"):
            raise ValueRangeError(f"{name} needs a shape, which a lazy module's tensors get from its first call")
        return super().__getattribute__(name)

    def materialize(self, shape: Sequence[int], device: Any = None, dtype: dtypes.DType | None = None) -> None:
        """Become an ordinary tensor of this shape, for the caller to fill."""
        self.data = self.to(device).new_empty(shape, dtype=dtype)
        self.__class__ = self.cls_to_become  # type: ignore[assignment]

    def detach(self) -> Self:
        """The stand-in itself."""
        return self

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """The stand-in itself, with the dtype that it is to have."""
        self._point_at(self.new_empty(0).to(*args, **kwargs))
        return self

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        kind, arguments = self.__reduce_ex__(None)
        return memo.setdefault(id(self), kind(*arguments))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return type(self), (self.requires_grad, self.device, self.dtype)


class UninitializedParameter(_Uninitialized, Parameter):
    """A parameter that `materialize` gives a shape."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: dtypes.DType | None = None) -> Self:
        return Parameter.__new__(cls, empty(0, device=device, dtype=dtype), requires_grad)


class UninitializedBuffer(_Uninitialized):
    """A buffer that `materialize` gives a shape."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: dtypes.DType | None = None, persistent: bool = True
    ) -> Self:
        buffer: Any = with_class(empty(0, device=device, dtype=dtype), cls)
        vars(buffer).update(persistent=persistent, _is_buffer=True)
        return buffer.requires_grad_(requires_grad)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has done everything."""


def is_lazy(param: Any) -> bool:
    """Whether it is a parameter or a buffer that has no shape yet."""
    return isinstance(param, _Uninitialized)


def _rebuild(cls: type[Parameter], data: Tensor, requires_grad: bool, attributes: dict[str, Any]) -> Parameter:
    parameter = Parameter.__new__(cls, data, requires_grad)  # a subclass's own constructor may take anything
    vars(parameter).update(attributes)
    return parameter
