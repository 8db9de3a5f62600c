"""TorchScript's decorators. What they decorate runs as the Python that it is; `compile` is the way to speed it up."""

from __future__ import annotations

from typing import Any, Final, TypeVar

from rushlight.nn import Module

__all__ = [
    "Final",
    "ScriptModule",
    "annotate",
    "export",
    "ignore",
    "is_scripting",
    "is_tracing",
    "script",
    "script_if_tracing",
    "script_method",
    "unused",
]

_Value = TypeVar("_Value")


class ScriptModule(Module):
    """The base of modules whose methods are marked with `script_method`."""


def script(obj: _Value, optimize: bool | None = None, *, example_inputs: object = None) -> _Value:
    """The function, class or module itself."""
    return obj


def export(fn: _Value) -> _Value:
    """Mark a function for TorchScript's compiler. It is given back as it is."""
    return fn


script_if_tracing = script_method = unused = export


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
    """Whether TorchScript is tracing this code, which it never is."""
    return False
