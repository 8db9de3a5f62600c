"""Defining ops by schema, and registering their implementations, fakes and derivatives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from rushlight._core.errors import ArgumentError, OperatorError, UnsupportedError, ValueRangeError
from rushlight._core.op import Function
from rushlight._core.schema import Schema
from rushlight.library import _user_op
from rushlight.library._namespaces import OpOverloadPacket
from rushlight.library._user_op import ANY_DEVICE, CPU, DEFINED, FAKE, IN_OPS, OpOverload

_F = TypeVar("_F", bound=Function)
DeviceTypes = str | Sequence[str] | None

# Code for an accelerator is accepted and never run, so that a library written for several devices still loads.
_ACCELERATORS = ("CUDA", "HIP", "HPU", "MPS", "MTIA", "XLA", "XPU", "PrivateUse1")
_KEYS = {key.lower(): key for key in (CPU, ANY_DEVICE, IN_OPS, FAKE, *_ACCELERATORS)} | {"default": ANY_DEVICE}


class Library:
    """Defines and implements ops in the namespace `ns`. Its `kind` is "DEF", "FRAGMENT" or "IMPL"."""

    def __init__(self, ns: str, kind: str, dispatch_key: str = "") -> None:
        if kind not in ("DEF", "FRAGMENT", "IMPL"):
            raise ValueRangeError(f"a library's kind must be 'DEF', 'FRAGMENT' or 'IMPL', got {kind!r}")
        _check_namespace(ns)
        self.ns, self.kind, self.dispatch_key = ns, kind, dispatch_key
        self._defined: list[OpOverload] = []

    def __repr__(self) -> str:
        return f"Library(ns={self.ns!r}, kind={self.kind!r}, dispatch_key={self.dispatch_key!r})"

    def define(self, schema: str, alias_analysis: str = "", *, tags: Any = ()) -> str:
        """Define an op by its whole schema, and give its name. `alias_analysis` and `tags` change nothing."""
        if self.kind == "IMPL":
            raise OperatorError("a library of kind 'IMPL' cannot define ops; use 'DEF' or 'FRAGMENT'")
        parsed = Schema.parse(schema)
        if parsed.namespace not in (None, self.ns):
            raise OperatorError(f"a library for '{self.ns}' cannot define an op in '{parsed.namespace}'")
        op = OpOverload(dataclasses.replace(parsed, namespace=self.ns))
        _user_op.add(op)
        self._defined.append(op)
        return parsed.name

    def impl(self, op_name: Any, fn: Function, dispatch_key: str = "", *, allow_override: bool = True) -> None:
        """Implement an op for a dispatch key: by default the library's own, or else as a function of other ops."""
        op = find(f"{self.ns}::{op_name}" if isinstance(op_name, str) and "::" not in op_name else op_name)
        _register(op, [_key(dispatch_key or self.dispatch_key or IN_OPS)], fn, allow_override)

    def _destroy(self) -> None:
        """Remove the ops that this library defined."""
        while self._defined:
            _user_op.remove(self._defined.pop())


def define(qualname: str, schema: str, *, lib: Library | None = None, tags: Any = ()) -> None:
    """Define the op `namespace::name`, or `namespace::name.overload`, by a schema such as `(Tensor x) -> Tensor`."""
    parsed = named_schema(qualname, schema)
    (lib or Library(str(parsed.namespace), "FRAGMENT")).define(str(parsed))


def impl(qualname: Any, types: DeviceTypes, func: Any = None, *, lib: Library | None = None) -> Any:
    """Register the code that computes an op on some devices, or with "default" on all. Without `func`, a decorator.

    The code is opaque to the tape and to `compile`, so it may use NumPy. `@impl(lib, name, dispatch_key)` works too.
    """
    if isinstance(qualname, Library):
        return _now_or_later(None, lambda function: qualname.impl(types, function, func or ""))
    return register_kernel(qualname, types, func)


def register_kernel(op: Any, device_types: DeviceTypes, func: Any = None, /, *, lib: Library | None = None) -> Any:
    """The same as `impl`, where None stands for all devices."""
    found = find(op)
    names = ["default"] if device_types is None else [device_types] if isinstance(device_types, str) else device_types
    keys = [_key(name) for name in names]
    return _now_or_later(func, lambda function: _register(found, keys, function))


def register_fake(op: Any, func: Any = None, /, *, lib: Library | None = None, allow_override: bool = True) -> Any:
    """Register the function that gives results of the right shapes and dtypes from tensors that have no values."""
    found = find(op)
    return _now_or_later(func, lambda function: _register(found, [FAKE], function, allow_override))


def register_autograd(
    op: Any, backward: Function, /, *, setup_context: Function | None = None, lib: Library | None = None
) -> None:
    """Register `backward(ctx, *grads)`, which gives a gradient or None for each positional argument.

    `setup_context(ctx, inputs, output)` saves what it needs; if the op has keyword-only arguments, it takes
    `keyword_only_inputs` too. Both are traced, so they are written in ops, which may be a user's own.
    """
    find(op)._set_formula(backward, setup_context)


def named_schema(qualname: str, schema: str) -> Schema:
    _check_namespace(_split(qualname)[0])
    if not schema.lstrip().startswith("("):
        raise ValueRangeError(f"expected a schema without a name, such as '(Tensor x) -> Tensor', got {schema!r}")
    return Schema.parse(qualname + schema)


def find(op: Any) -> OpOverload:
    """The overload that a name, an attribute of `ops` or a result of `custom_op` stands for."""
    if isinstance(op, str):
        namespace, name = _split(op)
        base_name, _, overload = name.partition(".")
        if found := DEFINED.get((namespace, base_name), {}).get("" if overload == "default" else overload):
            return found
        raise OperatorError(f"{op} is not defined; call library.define first")
    found = op.default if isinstance(op, OpOverloadPacket) else getattr(op, "_overload", op)
    if not isinstance(found, OpOverload):
        raise ArgumentError(f"expected an op or its name, got {type(op).__name__}")
    return found


def _split(qualname: str) -> list[str]:
    parts = qualname.split("::") if isinstance(qualname, str) else []
    if len(parts) != 2 or not all(parts):
        raise ValueRangeError(f"expected a name of the form 'namespace::name', got {qualname!r}")
    return parts


def _check_namespace(namespace: str) -> None:
    if not (namespace.isidentifier() and namespace.isascii()):
        raise ValueRangeError(f"a namespace must be an identifier, got {namespace!r}")
    if namespace == "aten":
        raise UnsupportedError("the built-in ops cannot be extended or replaced; choose a namespace other than 'aten'")


def _key(name: str) -> str:
    if name.lower().startswith("autograd"):
        raise UnsupportedError(f"there is no dispatch key {name!r} here; use library.register_autograd")
    if name.lower() not in _KEYS:
        raise OperatorError(f"expected a device type or dispatch key such as 'cpu' or 'default', got {name!r}")
    return _KEYS[name.lower()]


def _register(op: OpOverload, keys: Sequence[str], function: Function, allow_override: bool = True) -> None:
    for key in keys:
        if not allow_override and key in op._kernels:
            raise OperatorError(f"{op.name()} already has a function registered for {key}")
        op._set_kernel(key, function)


def _now_or_later(function: Function | None, register: Callable[[Function], None]) -> Any:
    """Register the function, or give the decorator that will."""

    def decorator(function: _F) -> _F:
        register(function)
        return function

    return decorator if function is None else decorator(function)
