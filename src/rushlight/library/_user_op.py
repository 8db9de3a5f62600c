"""One overload of a user's op, and all that has been registered for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core import observers
from rushlight._core.binding import resolve
from rushlight._core.call_hook import call_overrides, is_overridden, operands
from rushlight._core.errors import ArgumentError, OperatorError, UnsupportedError
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.mutation import copy_into
from rushlight._core.op import Composite, Function, Op, needs_tape
from rushlight._core.registry import OPS
from rushlight._core.schema import Schema
from rushlight.library import _signature
from rushlight.library._gradients import AutogradKernel, Formula
from rushlight.library._host_op import HostOp

CPU, ANY_DEVICE, IN_OPS, FAKE = "CPU", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "Meta"
"""The dispatch keys that mean something here."""

DEFINED: dict[tuple[str, str], dict[str, OpOverload]] = {}
"""By namespace and name, and then by overload in the order that a call tries them."""


class OpOverload:
    """One signature of an op, such as `ops.mine.scale.default`."""

    def __init__(self, schema: Schema, doc: str | None = None) -> None:
        _signature.check_definable(schema)
        self._schema = schema
        self.__name__, self.__doc__ = f"{schema.base_name}.{schema.overload or 'default'}", doc
        self._host = HostOp(schema)
        self._autograd = AutogradKernel(self._host)
        self._kernels: dict[str, Function] = {}
        self._composite: Op | None = None
        self._returned_arguments = _signature.returned_arguments(schema)
        self._revision = 0

    def name(self) -> str:
        """The name with its namespace and overload, such as `mine::scale.out`."""
        return self._host.name

    def __str__(self) -> str:
        return f"{self._schema.namespace}.{self._schema.base_name}.{self._schema.overload or 'default'}"

    def __repr__(self) -> str:
        return f"<OpOverload {self._schema}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_first(self, [self], args, kwargs)

    def __deepcopy__(self, memo: dict[int, Any]) -> OpOverload:
        return self

    def _apply(self, args: Arguments) -> Any:
        observers.choice(lambda: self._revision)
        schema, host = self._schema, self._host
        if self._composite is not None and host.implementation is None:
            return self._composite.apply(args)
        if any(result.alias and at not in self._returned_arguments for at, result in enumerate(schema.returns)):
            raise UnsupportedError(f"{host.name} returns a view, so it needs an implementation for {IN_OPS}")
        if thread.transforms and any(result.base_type != "Tensor" for result in schema.returns):
            raise UnsupportedError(f"{host.name} returns a value that is not a tensor, so no transform supports it")
        is_recorded = thread.transforms or (thread.grad_enabled and needs_tape(host.tensors(args)))
        results, written = self._autograd.outcome(args) if is_recorded else host.outcome(args)
        for target, new in zip(_signature.written_by(schema, args), written, strict=True):
            copy_into.apply((target, new))
        returned = self._returned_arguments
        return _signature.packed(
            tuple(args[returned[at]] if at in returned else each for at, each in enumerate(results))
        )

    def _set_kernel(self, key: str, function: Function) -> None:
        if not callable(function):
            raise ArgumentError(f"what is registered for {self.name()} must be callable, got {type(function).__name__}")
        self._revise()
        self._kernels[key] = function
        if key == FAKE:
            self._host.set_fake(function)
        elif key == IN_OPS:
            self._composite = Composite(self._schema, lambda *args: _signature.call(function, self._schema, args))
        self._choose_implementation()

    def _choose_implementation(self) -> None:
        """With a formula, the tape must not follow an implementation in ops, so that is opaque like any other."""
        keys = (CPU, ANY_DEVICE) if self._autograd.formula is None else (CPU, ANY_DEVICE, IN_OPS)
        self._host.implementation = next((self._kernels[key] for key in keys if key in self._kernels), None)

    def _set_formula(self, backward: Function, setup_context: Function | None) -> None:
        if not callable(backward) or not (setup_context is None or callable(setup_context)):
            raise ArgumentError(f"the backward and setup_context of {self.name()} must be callable")
        for arg in self._schema.args:
            if arg.is_mutable:
                raise OperatorError(f"{self.name()} writes to '{arg.name}', so it cannot have an autograd formula")
            if arg.base_type == "Tensor" and not arg.positional:
                raise UnsupportedError(f"a formula has no gradient for the keyword-only '{arg.name}' of {self.name()}")
        self._revise()
        self._autograd.formula = Formula(backward, setup_context)
        self._choose_implementation()

    def _revise(self) -> None:
        """Make the compiled functions that call this op trace it again."""
        self._revision += 1


class _SignatureError(ArgumentError, RuntimeError):
    """PyTorch's functions raise TypeError for a call that does not bind, and those under `ops` RuntimeError."""


def call_first(public: Function, overloads: Sequence[OpOverload], args: Arguments, kwargs: dict[str, Any]) -> Any:
    """Call the first overload that fits, unless a `__torch_function__` takes the call of `public`."""
    if is_overridden(args, kwargs):
        return call_overrides(public, operands(args, kwargs), args, kwargs)
    try:
        index, bound = resolve([overload._host.binder for overload in overloads], args, kwargs)
    except ArgumentError as complaint:
        error = _SignatureError(complaint.args[0])
        error.op = f"{overloads[0]._schema.namespace}::{complaint.op}"
        raise error from None
    return overloads[index]._apply(bound)


def add(op: OpOverload, replaces: bool = False) -> None:
    schema = op._schema
    overloads = DEFINED.setdefault((str(schema.namespace), schema.base_name), {})
    if old := overloads.get(schema.overload):
        if not replaces:
            raise OperatorError(f"{op.name()} is already defined, as {old._schema}")
        old._revise()
    overloads[schema.overload], OPS[op.name()] = op, op._host


def remove(op: OpOverload) -> None:
    key = str(op._schema.namespace), op._schema.base_name
    if DEFINED.get(key, {}).get(op._schema.overload) is op:
        op._revise()
        del DEFINED[key][op._schema.overload], OPS[op.name()]
        if not DEFINED[key]:
            del DEFINED[key]
