"""Making an op of an annotated function in one step."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar, overload

from rushlight._core.errors import ValueRangeError
from rushlight._core.op import Function
from rushlight._core.schema import Schema
from rushlight.library import _user_op
from rushlight.library._annotations import infer_schema
from rushlight.library._registration import (
    DeviceTypes,
    named_schema,
    register_autograd,
    register_fake,
    register_kernel,
)
from rushlight.library._user_op import OpOverload

_P = ParamSpec("_P")
_R = TypeVar("_R")
_F = TypeVar("_F", bound=Function)


class CustomOpDef(Generic[_P, _R]):
    """What `custom_op` gives: call it as you would the function."""

    def __init__(self, schema: Schema, function: Callable[_P, _R]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._overload = OpOverload(schema, function.__doc__)

    def __repr__(self) -> str:
        return f"<CustomOpDef({self._overload.name()})>"

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        return self._overload(*args, **kwargs)

    def register_fake(self, fn: _F, /) -> _F:
        """See `library.register_fake`."""
        return register_fake(self, fn)

    def register_autograd(self, backward: Function, /, *, setup_context: Function | None = None) -> None:
        """See `library.register_autograd`."""
        register_autograd(self, backward, setup_context=setup_context)

    def register_kernel(self, device_types: DeviceTypes, fn: Function | None = None, /) -> Any:
        """See `library.register_kernel`."""
        return register_kernel(self, device_types, fn)


@overload
def custom_op(
    name: str,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> Callable[[Callable[_P, _R]], CustomOpDef[_P, _R]]: ...
@overload
def custom_op(
    name: str,
    fn: Callable[_P, _R],
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> CustomOpDef[_P, _R]: ...
def custom_op(
    name: str,
    fn: Function | None = None,
    /,
    *,
    mutates_args: str | Iterable[str],
    device_types: DeviceTypes = None,
    schema: str | None = None,
    tags: Any = None,
) -> Any:
    """Define the op `namespace::name` with `fn` as its implementation. Without `fn`, a decorator.

    The schema comes from the annotations unless it is given. `mutates_args` names the tensors that `fn` writes to.
    An op of the same name is replaced, so that a notebook's cell can run twice.
    """
    mutated = mutates_args if isinstance(mutates_args, str) else sorted(set(mutates_args))

    def declare(function: Function) -> CustomOpDef[Any, Any]:
        parsed = named_schema(name, schema or infer_schema(function, mutates_args=mutated))
        written = sorted(arg.name for arg in parsed.args if arg.is_mutable)
        if mutated not in (written, "unknown"):
            raise ValueRangeError(f"mutates_args is {mutated!r}, and the schema writes to {written}")
        definition = CustomOpDef(parsed, function)
        definition.register_kernel(device_types, function)
        _user_op.add(definition._overload, replaces=True)
        return definition

    return declare if fn is None else declare(fn)
