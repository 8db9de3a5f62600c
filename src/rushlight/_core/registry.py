"""All declared ops, and the functions, methods, operators, in-place and `out=` forms that derive from them."""

from __future__ import annotations

import collections
import re
from collections.abc import Sequence
from typing import Any, TypedDict, TypeVar, Unpack

import numpy as np

from rushlight._core import dtypes, guards, postponing
from rushlight._core.binding import resolve
from rushlight._core.errors import ArgumentError, AutogradError, DTypeError, RushlightError, ShapeError
from rushlight._core.interpreters import autocast_call, autocast_dtypes, thread, using
from rushlight._core.methods import Methods
from rushlight._core.mutation import InPlace, copy_into
from rushlight._core.old_signatures import modernized
from rushlight._core.op import Function, Op
from rushlight._core.promotion import can_cast
from rushlight._core.schema import Schema
from rushlight._core.signatures import LazySignature
from rushlight._core.tensor import Tensor

_Op = TypeVar("_Op", bound=Op)

OPS: dict[str, Op] = {}
"""By name and overload, as in `add.Tensor`. A user's op has its namespace too, as in `mine::add.Tensor`."""
FUNCTIONS: dict[str | None, dict[str, Function]] = collections.defaultdict(dict)
"""By Python module (None for the top level) and name."""
OVERLOADS: dict[tuple[str | None, str], list[Op]] = {}
"""What each function tries, in order. Methods are under the module "Tensor"."""


class Forms(TypedDict, total=False):
    """How an op is offered. One whose name starts with an underscore is not offered at all."""

    module: str  # a function of this module, such as "nn", and not of the top level
    variants: str  # "function", "method" or both; by default, a method too if a top-level op starts with `self`
    inplace: bool  # also the method with a trailing underscore
    aliases: Sequence[str]
    operator: str  # "add" gives `__add__`, with `__radd__` and `__iadd__` where Python has them


def parse(text: str, forms: Forms) -> Schema:
    is_method = "module" not in forms and re.search(r"\(Tensor(\(.*?\))? self\b", text) is not None
    variants = forms.get("variants", "function, method" if is_method else "function")
    return Schema.parse(text, variants=tuple(variants.split(", ")), python_module=forms.get("module"))


def register(op: _Op, **forms: Unpack[Forms]) -> _Op:
    schema = op.schema
    assert schema.name not in OPS, f"{schema.name} is declared twice"
    OPS[schema.name] = op
    if op.name.startswith("_"):
        return op
    aliases = forms.get("aliases", ())
    for name in (op.name, *aliases):
        if "function" in schema.variants:
            FUNCTIONS[schema.python_module][name] = _offer(schema.python_module, name, op)
        if "method" in schema.variants:
            setattr(Methods, name, _offer("Tensor", name, op))
    inplace = None
    if forms.get("inplace"):
        inplace = register(InPlace(_inplace_schema(schema), op), aliases=[f"{alias}_" for alias in aliases])
    if "operator" in forms:
        _bind_operator(forms["operator"], op, inplace)
    return op


def _inplace_schema(schema: Schema) -> Schema:
    arguments = str(schema).removeprefix(schema.name).rpartition(" -> ")[0].replace("(Tensor ", "(Tensor(a!) ", 1)
    text = f"{schema.base_name}_{'.' if schema.overload else ''}{schema.overload}{arguments} -> Tensor(a!)"
    variants = ("method",) if "method" in schema.variants else ("function",)
    return Schema.parse(text, variants=variants, python_module=schema.python_module)


def _offer(module: str | None, name: str, op: Op) -> Function:
    overloads = OVERLOADS.setdefault((module, name), [])
    overloads.append(op)
    function = overloaded(name, overloads)
    if module not in (None, "Tensor"):  # where a pickle will look for it
        function.__module__ = "rushlight.nn.functional" if module == "nn" else f"rushlight.{module}"
    return function


def overloaded(name: str, overloads: Sequence[Op]) -> Function:
    """The Python function that calls the first of `overloads` whose schema fits."""

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            for op in overloads:
                try:
                    bound = op.binder.bind(*args, **kwargs)
                except TypeError:
                    continue
                return autocast_call(op, bound) if autocast_dtypes else op.apply(bound)
            return _call_with_extras(overloads, args, dict(kwargs))
        except RushlightError as error:
            if (result := postponing.rescue(error, function, args, kwargs)) is not NotImplemented:
                return result
            error.op = name
            raise

    function.__name__ = function.__qualname__ = name
    function.__module__ = "rushlight"
    vars(function)["_overloads"] = overloads  # for the type stubs
    if len(overloads) == 1 and overloads[0].schema.python_module == "nn":  # where PyTorch's have signatures too
        vars(function)["__signature__"] = LazySignature.of(overloads[0].binder)
    function.__doc__ = "\n\n".join(f"{op.schema}\n\n{op.__doc__ or ''}".strip() for op in overloads)
    return function


def _call_with_extras(overloads: Sequence[Op], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Serve the keywords that no schema lists."""
    out = kwargs.pop("out", None)
    requires_grad = any(op.schema.tensor_options for op in overloads) and kwargs.pop("requires_grad", False)
    index, bound = resolve([op.binder for op in overloads], *modernized(overloads[0].name, args, kwargs))
    if out is not None and thread.autocast is not None:
        with using(autocast=None):
            result = overloads[index].apply(bound)
    else:
        result = autocast_call(overloads[index], bound)
    if out is not None:
        _check_out(out, result)
    if out is not None and isinstance(result, Tensor):
        result = _write_out(out, result)
    elif out is not None:
        written = [_write_out(*pair) for pair in zip(out, result, strict=True)]
        result = result._make(written) if hasattr(result, "_make") else tuple(written)
    return result.requires_grad_() if requires_grad else result


def _check_out(out: Any, result: Any) -> None:
    if isinstance(result, Tensor):
        if not isinstance(out, Tensor):
            raise ArgumentError(f"argument 'out' must be Tensor, got {type(out).__name__}")
    elif not isinstance(result, (tuple, list)):
        raise ArgumentError("got an unknown argument 'out'")
    elif not isinstance(out, (tuple, list)) or [isinstance(each, Tensor) for each in out] != [True] * len(result):
        raise ArgumentError(f"argument 'out' must be a tuple of {len(result)} tensors")


def _write_out(out: Tensor, result: Tensor) -> Tensor:
    if thread.grad_enabled and (result.requires_grad or out.requires_grad):
        raise AutogradError("out= does not record gradients, and an argument requires them")
    if not can_cast(result.dtype, out.dtype):
        raise DTypeError(f"a result of {result.dtype} cannot be stored in {out.dtype}")
    if out.shape != result.shape:
        if out.numel():
            raise ShapeError(f"out= must be empty or of shape {tuple(result.shape)}, got {tuple(out.shape)}")
        guards.restructure(out, "shape")
        out._point_at(result.new_empty(result.shape, dtype=out.dtype))
    return copy_into.apply((out, result))


_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _bind_operator(name: str, op: Op, inplace: Op | None) -> None:
    if len(op.schema.args) == 1:
        setattr(Methods, f"__{name}__", overloaded(op.name, [op]))
        return
    setattr(Methods, f"__{name}__", _binary_operator(op, reflected=False))
    if name not in _COMPARISONS:
        setattr(Methods, f"__r{name}__", _binary_operator(op, reflected=True))
        if inplace is not None:
            setattr(Methods, f"__i{name}__", _binary_operator(inplace, reflected=False))


def _binary_operator(op: Op, reflected: bool) -> Function:
    def operator(self: Tensor, other: Tensor | float | np.number | np.ndarray) -> Tensor:
        if type(other) is np.ndarray:
            other = self.new_tensor(other, dtype=dtypes.from_numpy(other.dtype))
        try:
            bound = op.binder.bind(other, self) if reflected else op.binder.bind(self, other)
        except TypeError:
            return NotImplemented
        try:
            return autocast_call(op, bound) if autocast_dtypes else op.apply(bound)
        except RushlightError as error:
            error.op = op.name
            raise

    operator.__doc__ = op.__doc__
    return operator
