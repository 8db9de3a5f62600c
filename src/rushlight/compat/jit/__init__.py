"""TorchScript's names. What `script` is given runs as the Python that it is, and `trace` is built on `compile`."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Final, NamedTuple, TypeVar

from rushlight.nn import Module

from ._tracing import (
    ScriptFunction,
    ScriptModule,
    TopLevelTracedModule,
    TracedModule,
    freeze,
    optimize_for_inference,
    trace,
    trace_module,
)

__all__ = [
    "Attribute",
    "Final",
    "ScriptFunction",
    "ScriptModule",
    "TopLevelTracedModule",
    "TracedModule",
    "TracerWarning",
    "annotate",
    "export",
    "freeze",
    "ignore",
    "is_scripting",
    "is_tracing",
    "optimize_for_inference",
    "script",
    "script_if_tracing",
    "script_method",
    "trace",
    "trace_module",
    "unused",
]

_Value = TypeVar("_Value")


class TracerWarning(Warning):
    """PyTorch's warning that a trace may be wrong for other inputs. Programs filter it; Rushlight gives none."""


class Attribute(NamedTuple):
    """A value, with the type that TorchScript's compiler would be told."""

    value: Any
    type: Any


def script(obj: _Value, optimize: bool | None = None, *, example_inputs: object = None) -> _Value:
    """The function or class itself. For a module, a copy that shares its tensors but has its own `training`."""
    if not issubclass(type(obj), Module) or isinstance(obj, ScriptModule):
        return obj
    twin = object.__new__(type(obj))
    vars(twin).update(
        {name: value.copy() if type(value) in (dict, OrderedDict, set) else value for name, value in vars(obj).items()}
    )
    vars(twin)["_modules"].update({name: script(child) for name, child in vars(obj)["_modules"].items()})
    return twin


def export(fn: _Value) -> _Value:
    """Mark a function for TorchScript's compiler. It is given back as it is."""
    return fn


script_if_tracing = script_method = unused = _overload = _overload_method = export


def ignore(drop: Any = False, **kwargs: bool) -> Any:
    """Mark a function to be left as Python, with or without arguments."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: _Value) -> _Value:
    """The value, whose type TorchScript's compiler would be told."""
    return the_value


def is_scripting() -> bool:
    """Whether TorchScript is running this code, which it never is."""
    return False


def is_tracing() -> bool:
    """Whether this code's Python is about to be forgotten, which it never is: `trace` keeps it, as `compile` does."""
    return False
