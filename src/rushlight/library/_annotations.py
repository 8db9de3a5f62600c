"""Making a schema from a Python function's annotations."""

from __future__ import annotations

import collections.abc
import inspect
import math
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._core.device import Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor

_NAMES = {
    Tensor: "Tensor",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
    DType: "ScalarType",
    Device: "Device",
}
_SUPPORTED = "Tensor, int, float, bool, int | float, str, dtype or device, a list or Sequence of one, or one | None"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})


def infer_schema(
    function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """The text of an annotated function's schema. `mutates_args` names the tensors that it writes, or is "unknown"."""
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueRangeError(f'mutates_args must be a collection of names or "unknown", got {mutates_args!r}')
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError as error:
        raise ValueRangeError(f"an annotation cannot be resolved among the function's globals: {error}") from None
    parameters = signature.parameters
    kinds = {name: _type_of(parameter) for name, parameter in parameters.items()}
    tensors = {name for name, kind in kinds.items() if kind.startswith("Tensor")}
    mutated = tensors if mutates_args == "unknown" else set(mutates_args)
    if unknown := sorted(mutated - tensors):
        raise ValueRangeError(f"mutates_args names '{unknown[0]}', which is not a tensor argument of the function")
    declarations: list[str] = []
    for position, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in declarations:
            declarations.append("*")
        kind = kinds[name].replace("Tensor", f"Tensor(a{position}!)") if name in mutated else kinds[name]
        default = "" if parameter.default is parameter.empty else f"={_literal(parameter.default, name)}"
        declarations.append(f"{kind} {name}{default}")
    return f"{op_name or ''}({', '.join(declarations)}) -> {_returns(signature.return_annotation)}"


def _type_of(parameter: inspect.Parameter) -> str:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise ValueRangeError(f"an op takes a fixed list of arguments, got {parameter}")
    return _spelled(parameter.annotation, f"the argument '{parameter.name}'")


def _returns(annotation: Any) -> str:
    if annotation is None or annotation is types.NoneType:
        return "()"
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is not tuple:
        return _spelled(annotation, "the result")
    if len(members) == 1 or ... in members:
        raise ValueRangeError(f"a tuple of results has a fixed length of two or more, got {annotation}; use a list")
    return f"({', '.join(_spelled(member, 'a result') for member in members)})"


def _spelled(annotation: Any, what: str) -> str:
    if annotation is inspect.Parameter.empty:
        raise ValueRangeError(f"{what} needs a type annotation")
    members, suffix = _without_none(annotation)
    if len(members) == 1 and typing.get_origin(members[0]) in (list, collections.abc.Sequence):
        members, optional = _without_none(next(iter(typing.get_args(members[0])), None))
        suffix = f"{optional}[]{suffix}"
    if len(members) == 1 and members[0] in _NAMES:
        return _NAMES[members[0]] + suffix
    if {int, float} <= set(members) <= {int, float, bool}:
        return "Scalar" + suffix
    raise ValueRangeError(f"{what} must be {_SUPPORTED}; got {inspect.formatannotation(annotation)}")


def _without_none(annotation: Any) -> tuple[list[Any], str]:
    """The other members of a union, and "?" if None is one."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    members = typing.get_args(annotation) if is_union else (annotation,)
    return [member for member in members if member is not types.NoneType], "?" * (types.NoneType in members)


def _literal(value: Any, name: str) -> str:
    if value is None or (type(value) in (bool, int, float) and not math.isnan(value)):
        return repr(value)
    if isinstance(value, (str, Device)):
        return f'"{str(value).translate(_ESCAPES)}"'
    if isinstance(value, DType):
        return value._name
    if isinstance(value, (list, tuple)) and all(type(item) in (bool, int, float) for item in value):
        return f"[{', '.join(_literal(item, name) for item in value)}]"
    raise ValueRangeError(f"the default of '{name}' cannot be written in a schema, got {value!r}")
