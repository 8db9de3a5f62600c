"""All declared ops, and the functions, methods, operators, in-place and `out=` forms that derive from them."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Sequence
from typing import Any, Literal, TypedDict, TypeVar

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.binding import LazySignature, modernized, resolve
from rushlight._core.call_hook import (
    call_hook,
    hook_users,
    is_hooked,
    is_intercepted,
    overridable,
    overrides,
)
from rushlight._core.errors import ArgumentError, AutogradError, DTypeError, RushlightError, ShapeError
from rushlight._core.interpreters import AutocastPolicy, thread
from rushlight._core.layout import image_layout, mixed_devices
from rushlight._core.methods import Methods
from rushlight._core.mutation import InPlace, copy_into
from rushlight._core.op import Function, Op
from rushlight._core.promotion import can_cast
from rushlight._core.schema import Schema
from rushlight._core.tensor import Tensor

_Op = TypeVar("_Op", bound=Op)
_F = TypeVar("_F", bound=Function)

OPS: dict[str, Op] = {}
"""By name and overload, as in `add.Tensor`. A user's op has its namespace too, as in `mine::add.Tensor`."""
FUNCTIONS: dict[str | None, dict[str, Function]] = collections.defaultdict(dict)
"""By Python module (None for the top level) and name."""
OVERLOADS: dict[tuple[str | None, str], list[Op]] = {}
"""What each function tries, in order. Methods are under the module "Tensor"."""
_OFFERED: dict[tuple[str | None, str], Function] = {}  # under the same keys


class Forms(TypedDict, total=False):
    """How an op is offered. One whose name starts with an underscore is not offered at all."""

    module: str  # a function of this module, such as "nn", and not of the top level
    variants: str  # "function", "method" or both; by default, a method too if a top-level op starts with `self`
    inplace: bool | Literal["function"]  # also the method with a trailing underscore, which may be a function too
    aliases: Sequence[str]
    also: str  # more modules that have the function, as in "nn special.expit"; "top" is the top level
    autocast: AutocastPolicy
    operator: str  # "add" gives `__add__`, with `__radd__` and `__iadd__` where Python has them


def parse(text: str, forms: Forms) -> Schema:
    is_method = "module" not in forms and re.search(r"\(Tensor(\(.*?\))? self\b", text) is not None
    variants = forms.get("variants", "function, method" if is_method else "function")
    return Schema.parse(text, variants=tuple(variants.split(", ")), python_module=forms.get("module"))


def register(op: _Op, forms: Forms) -> _Op:
    schema = op.schema
    assert schema.name not in OPS, f"{schema.name} is declared twice"
    OPS[schema.name] = op
    op.is_built_in = schema.namespace is None
    op.autocast = forms.get("autocast", op.autocast)
    if op.name.startswith("_"):
        return op
    aliases = forms.get("aliases", ())
    for name in (op.name, *aliases):
        if "function" in schema.variants:
            FUNCTIONS[schema.python_module][name] = _offer(schema.python_module, name, op)
        if "method" in schema.variants:
            setattr(Methods, name, _offer("Tensor", name, op))
        for place in forms.get("also", "").split():
            module, _, other_name = place.partition(".")
            owner = schema.python_module if "function" in schema.variants else "Tensor"
            FUNCTIONS[None if module == "top" else module][other_name or name] = _OFFERED[owner, name]
    inplace = None
    if offered := forms.get("inplace"):
        also, names = "top" if offered == "function" else "", [f"{alias}_" for alias in aliases]
        inplace = register(InPlace(_inplace_schema(schema), op), {"aliases": names, "also": also})
    if "operator" in forms:
        _bind_operator(forms["operator"], op, inplace)
    return op


def top_level(body: _F) -> _F:
    """Offer a function that has no schema at the top level, behind the call hook."""
    hooked = FUNCTIONS[None][body.__name__] = overridable(body)
    hooked.__module__ = "rushlight"  # where a pickle will look for it
    return body


def _inplace_schema(schema: Schema) -> Schema:
    arguments = str(schema).removeprefix(schema.name).rpartition(" -> ")[0].replace("(Tensor ", "(Tensor(a!) ", 1)
    text = f"{schema.base_name}_{'.' if schema.overload else ''}{schema.overload}{arguments} -> Tensor(a!)"
    variants = ("method",) if "method" in schema.variants else ("function",)
    return Schema.parse(text, variants=variants, python_module=schema.python_module)


def _offer(module: str | None, name: str, op: Op) -> Function:
    overloads = OVERLOADS.setdefault((module, name), [])
    overloads.append(op)
    assert op.autocast == overloads[0].autocast, f"the overloads of {name} differ in their autocast policy"
    function = _OFFERED[module, name] if len(overloads) > 1 else overloaded(name, overloads)
    _OFFERED[module, name], op.public = function, op.public or function
    _describe(function, overloads)
    if module == "Tensor":  # where a pickle will look for it
        function.__qualname__ = f"Tensor.{name}"
    elif module is not None:
        function.__module__ = "rushlight.nn.functional" if module == "nn" else f"rushlight.{module}"
    return function


def overloaded(name: str, overloads: Sequence[Op]) -> Function:
    """The Python function that calls the first of `overloads` whose schema fits."""
    body, policy = functools.partial(_call_with_extras, overloads), overloads[0].autocast

    def function(*args: Any, **kwargs: Any) -> Any:
        try:
            if not (hook_users and is_hooked(args, kwargs)):
                for op in overloads:
                    try:
                        bound = op.binder.bind(*args, **kwargs) if kwargs else op.binder.bind(*args)
                    except TypeError:
                        continue
                    return op.apply(bound)
            return call_hook(function, body, args, kwargs, policy)
        except RushlightError as error:
            error.op = name
            raise

    function.__name__ = function.__qualname__ = name
    function.__module__ = "rushlight"
    return function


def _describe(function: Function, overloads: Sequence[Op]) -> None:
    vars(function)["_overloads"] = overloads  # for the type stubs
    if len(overloads) == 1 and overloads[0].schema.python_module == "nn":  # where PyTorch's have signatures too
        vars(function)["__signature__"] = LazySignature.of(overloads[0].binder)
    else:
        vars(function).pop("__signature__", None)
    function.__doc__ = "\n\n".join(f"{op.schema}\n\n{op.__doc__ or ''}".strip() for op in overloads)


def _call_with_extras(overloads: Sequence[Op], /, *args: Any, **kwargs: Any) -> Any:
    """Serve the keywords that no schema lists too."""
    out = kwargs.pop("out", None)
    is_asked = "requires_grad" in kwargs and any(op.schema.tensor_options for op in overloads)
    requires_grad = is_asked and kwargs.pop("requires_grad")
    try:
        index, bound = 0, overloads[0].binder.bind(*args, **kwargs)
    except TypeError:
        binders = [op.binder for op in overloads]
        index, bound = resolve(binders, *modernized(binders, args, kwargs))
    result = overloads[index].apply(bound)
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
    if out.device is not result.device:
        raise mixed_devices(out.device, result.device)
    if out.shape != result.shape:
        if out.numel():
            raise ShapeError(f"out= must be empty or of shape {tuple(result.shape)}, got {tuple(out.shape)}")
        if (memory := out._storage.array) is not None and memory.size:  # which its views must see written
            out.resize_(result.shape)
        else:
            observers.restructure(out)
            strides = image_layout(result._layout.shape, out.dtype, result._layout.channels_last).strides
            out._point_at(result.new_empty_strided(result.shape, strides, dtype=out.dtype))
    return copy_into.apply((out, result))


_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# As in PyTorch, `__torch_function__` is given the method of the op in place of these operators.
_SHOWN_AS_METHODS = frozenset(
    """
    add sub mul truediv mod matmul ne lt le gt ge neg pos abs radd rmul iadd isub imul itruediv ifloordiv imod
    """.split()  # noqa: SIM905
)


def _bind_operator(name: str, op: Op, inplace: Op | None) -> None:
    if len(op.schema.args) == 1:
        function = _OFFERED["Tensor", op.name] if name in _SHOWN_AS_METHODS else overloaded(f"__{name}__", [op])
        _describe(function, [op])
        setattr(Methods, f"__{name}__", function)
        return
    _bind_binary_operator(name, op, reflected=False)
    if name not in _COMPARISONS:
        _bind_binary_operator(f"r{name}", op, reflected=True)
        if inplace is not None:
            _bind_binary_operator(f"i{name}", inplace, reflected=False)


def _bind_binary_operator(name: str, op: Op, reflected: bool) -> None:
    def body(self: Tensor, other: Any) -> Any:
        return op.apply(op.binder((other, self) if reflected else (self, other), {}))

    as_they_are = op.binder.operand_types

    def operator(self: Tensor, other: Tensor | float | np.number | np.ndarray) -> Tensor:
        try:
            if type(other) in as_they_are and type(self) is Tensor and not (hook_users and is_intercepted()):
                return op.apply((other, self) if reflected else (self, other))
            if type(other) is np.ndarray:
                other = self.new_tensor(other, dtype=dtypes.from_numpy(other.dtype))
            if not (hook_users and is_hooked((self, other), {})):
                try:
                    bound = op.binder.bind(other, self) if reflected else op.binder.bind(self, other)
                except TypeError:
                    if not overrides(other):
                        return NotImplemented
                else:
                    return op.apply(bound)
            shown = _OFFERED["Tensor", op.name] if name in _SHOWN_AS_METHODS else operator
            return call_hook(shown, body, (self, other), {}, op.autocast)
        except ArgumentError:
            return NotImplemented
        except RushlightError as error:
            error.op = op.name
            raise

    operator.__name__ = op.name if op.name.startswith("pow") and not reflected else f"__{name}__"  # as in PyTorch
    operator.__module__, operator.__qualname__, operator.__doc__ = "rushlight", f"Tensor.__{name}__", op.__doc__
    setattr(Methods, f"__{name}__", operator)
