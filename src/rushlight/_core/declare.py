"""The decorators that declare ops. Each takes a schema in ATen's grammar and the `Forms` to offer, and gives the op."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, Unpack

import numpy as np

from rushlight._core.device import CPU, defaults
from rushlight._core.elementwise import SAME, PointwiseOp, Promotion
from rushlight._core.errors import DeviceError
from rushlight._core.interpreters import on_device, thread
from rushlight._core.layout import Layout
from rushlight._core.op import Composite, Function, KernelOp, Op, ViewOp
from rushlight._core.registry import Forms, parse, register
from rushlight._core.schema import Schema

Derivatives = Function | Mapping[str, Function] | None
"""One `Rule` function for each differentiable argument, by name. A lone function is that of the first argument."""


def composite(schema: str, **forms: Unpack[Forms]) -> Callable[[Function], Composite]:
    """The function is written in other ops."""
    return lambda function: register(Composite(parse(schema, forms), function), **forms)


class _Formula(Composite):
    def __init__(self, schema: Schema, function: Function, numbers: Collection[str] | bool) -> None:
        self.accepts_numbers = numbers
        super().__init__(schema, function)


def formula(
    schema: str, *, numbers: Collection[str] | bool = True, **forms: Unpack[Forms]
) -> Callable[[Function], Composite]:
    """A composite that, like a pointwise op, may be given a Python number for any of its tensors, or those named."""
    return lambda function: register(_Formula(parse(schema, forms), function, numbers), **forms)


def factory(schema: str, **forms: Unpack[Forms]) -> Callable[[Function], Composite]:
    """A composite that makes a tensor. Its schema gains the tensor options, and the function gets `dtype` last.

    It runs `on_device` of the one given, or else of its `self`, or else the default one.
    """
    head, _, returns = schema.rpartition(") -> ")
    options = "ScalarType? dtype=None, Layout? layout=None, Device? device=None, bool? pin_memory=None"
    text = f"{head}, {'' if '*' in head else '*, '}{options}) -> {returns}"

    has_self = "(Tensor self" in schema

    def declare(function: Function) -> Composite:
        def make(*args: Any) -> Any:
            if args[-1]:
                raise DeviceError("pin_memory=True needs a GPU")
            default = thread.device or defaults.devices[-1]
            device = args[-2] or (args[0]._layout.device if has_self else default)
            if device is default is CPU:
                return function(*args[:-3])  # binding has checked the layout
            with on_device(device):
                return function(*args[:-3])

        make.__doc__ = function.__doc__
        return composite(text, **forms)(make)

    return declare


def primitive(
    schema: str,
    *,
    infer: Function | None,
    vjp: Derivatives = None,
    decomposition: Function | None = None,
    moves_only: bool = False,
    can_fail: bool = False,
    **forms: Unpack[Forms],
) -> Callable[[Function], KernelOp]:
    """The function is the NumPy kernel; see `KernelOp`. One that `moves_only` gets 16-bit floats as they are."""

    def declare(kernel: Function) -> KernelOp:
        op = _kernel_op(parse(schema, forms), infer, kernel, kernel.__doc__)
        op.decomposition, op.widens_halves, op.can_fail = decomposition, not moves_only, can_fail
        op.moves_only = moves_only
        _add_rules(op, vjp)
        return register(op, **forms)

    return declare


def delicate(
    schema: str, *, infer: Function, vjp: Derivatives = None, **forms: Unpack[Forms]
) -> Callable[[Function], KernelOp]:
    """The function is written in other ops, but the op has its own derivative and is decomposed only afterwards."""

    def declare(decomposition: Function) -> KernelOp:
        op = _kernel_op(parse(schema, forms), infer, None, decomposition.__doc__)
        op.decomposition = decomposition
        _add_rules(op, vjp)
        return register(op, **forms)

    return declare


def pointwise(
    schema: str,
    *,
    promote: Promotion = SAME,
    vjp: Derivatives = None,
    decomposition: Function | None = None,
    ufunc: np.ufunc | None = None,
    vjp_on_arrays: bool = False,
    **forms: Unpack[Forms],
) -> Callable[[Function], PointwiseOp]:
    """The function is the NumPy kernel; see `PointwiseOp`. A `ufunc` that does the same lets it work in place.

    Each derivative scales its gradient element by element, so it serves forward mode as well. With `vjp_on_arrays`,
    they use only operators, and so are their own kernels.
    """

    def declare(kernel: Function) -> PointwiseOp:
        op = PointwiseOp(parse(schema, forms), kernel, promote, kernel.__doc__)
        op.decomposition = decomposition
        if ufunc is not None:
            op.inplace_kernel = lambda *args: op.write_in_place(ufunc, args)
        _add_rules(op, vjp)
        for rule in op.rules if vjp_on_arrays else ():
            rule.set_kernel(rule.function)
        return register(op, **forms)

    return declare


def view(schema: str, *, vjp: Derivatives = None, **forms: Unpack[Forms]) -> Callable[[Function], ViewOp]:
    """The function maps a layout to the window of the view; see `ViewOp`."""

    def declare(windows: Function) -> ViewOp:
        op = ViewOp(parse(schema, forms), windows)
        _add_rules(op, vjp)
        return register(op, **forms)

    return declare


def _kernel_op(schema: Schema, infer: Function | None, kernel: Function | None, doc: str | None) -> KernelOp:
    """The check for complex operands is part of the shape rule, and so is cached with it."""

    def checked_infer(*args: Any) -> Any:
        assert infer is not None
        for arg in args:
            for each in arg if type(arg) is tuple else (arg,):
                if type(each) is Layout:
                    op.refuse_complex(each.dtype)
        return infer(*args)

    op = KernelOp(schema, infer and checked_infer, kernel, doc)
    return op


def _add_rules(op: Op, derivatives: Derivatives) -> None:
    if callable(derivatives):
        derivatives = {op.schema.args[0].name: derivatives}
    for name, function in (derivatives or {}).items():
        op.vjp(name)(function)
