"""The decorators that declare ops. Each takes a schema in ATen's grammar and the `Forms` to offer, and gives the op."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeVar, Unpack, overload

import numpy as np

from rushlight._core.device import CPU, STRIDED, defaults
from rushlight._core.elementwise import SAME, PointwiseOp, Promotion
from rushlight._core.errors import DeviceError
from rushlight._core.interpreters import on_device, thread
from rushlight._core.layout import Layout
from rushlight._core.op import Composite, Function, KernelOp, Op, Properties, ViewOp
from rushlight._core.registry import Forms, parse, register
from rushlight._core.result_types import with_named_results
from rushlight._core.schema import Schema

_Op = TypeVar("_Op", bound=Op)

Derivatives = Function | Mapping[str, Function] | None
"""`Rule` functions, each under the names of the arguments that it serves. A lone one is that of the first argument."""


class Options(Forms, Properties, total=False):
    """All that the declaration of a `KernelOp` may say."""


@overload
def composite(
    schema: str,
    *,
    numbers: Collection[str] | bool = False,
    elementwise: bool = False,
    doc: str | None = None,
    **forms: Unpack[Forms],
) -> Callable[[Function], Composite]: ...
@overload
def composite(
    schema: str, *, vjp: Derivatives, infer: Function, **options: Unpack[Options]
) -> Callable[[Function], KernelOp]: ...
def composite(schema: str, **options: Any) -> Callable[[Function], Op]:
    """The function is written in other ops. A Python number may stand for the tensors in `numbers`, or for any.

    With a `vjp`, the op is one node to the tape and to graphs, so it needs a shape rule, and is decomposed afterwards.
    """

    def declare(function: Function) -> Op:
        said: Any = {"doc": function.__doc__, "decomposition": function} | options
        parsed = parse(schema, said)
        if "vjp" in said:
            return _kernel_op(parsed, said["infer"], None, said["doc"], said["vjp"], said)
        function, numbers = with_named_results(parsed, function), said.get("numbers", False)
        return register(Composite(parsed, function, said["doc"], numbers, said.get("elementwise", False)), said)

    return declare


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
            if args[-3] is not None and args[-3] is not STRIDED:
                return op.apply_sparse(args)
            default = thread.device or defaults.devices[-1]
            device = args[-2] or (args[0]._layout.device if has_self else default)
            if device is default is CPU:
                return function(*args[:-3])
            with on_device(device):
                return function(*args[:-3])

        op = composite(text, doc=function.__doc__, **forms)(make)
        return op

    return declare


def primitive(
    schema: str, *, infer: Function | None, vjp: Derivatives = None, **options: Unpack[Options]
) -> Callable[[Function], KernelOp]:
    """The function is the NumPy kernel; see `KernelOp`."""
    return lambda kernel: _kernel_op(parse(schema, options), infer, kernel, kernel.__doc__, vjp, options)


def pointwise(
    schema: str,
    *,
    promote: Promotion = SAME,
    vjp: Derivatives = None,
    ufunc: np.ufunc | None = None,
    doc: str | None = None,
    **options: Unpack[Options],
) -> Callable[[Function], PointwiseOp]:
    """The function is the NumPy kernel; see `PointwiseOp`. A `ufunc` that does the same lets it work in place.

    Each derivative scales its gradient element by element, so it serves forward mode as well.
    """

    def declare(kernel: Function) -> PointwiseOp:
        if ufunc is not None:
            options["inplace_kernel"] = lambda *args: op.write_in_place(ufunc, args)
        op = _with_rules(PointwiseOp(parse(schema, options), kernel, promote, doc or kernel.__doc__, options), vjp)
        return register(op, options)

    return declare


def view(schema: str, *, vjp: Derivatives = None, **forms: Unpack[Forms]) -> Callable[[Function], ViewOp]:
    """The function maps a layout to the window of the view; see `ViewOp`."""
    return lambda windows: register(_with_rules(ViewOp(parse(schema, forms), windows), vjp), forms)


def _kernel_op(
    schema: Schema, infer: Function | None, kernel: Function | None, doc: str | None, vjp: Derivatives, options: Options
) -> KernelOp:
    """The check for complex operands is part of the shape rule, and so is cached with it."""

    def checked_infer(*args: Any) -> Any:
        assert infer is not None
        for arg in args:
            for each in arg if type(arg) is tuple else (arg,):
                if type(each) is Layout and each.dtype.is_complex:
                    op.refuse_complex(each.dtype)
        return infer(*args)

    op = KernelOp(schema, infer if options.get("takes_complex") else infer and checked_infer, kernel, doc, options)
    return register(_with_rules(op, vjp), options)


def _with_rules(op: _Op, derivatives: Derivatives) -> _Op:
    if callable(derivatives):
        derivatives = {op.schema.args[0].name: derivatives}
    for names, function in (derivatives or {}).items():
        op.vjp(*names.split())(function)
    return op
