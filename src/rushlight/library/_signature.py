"""What a schema promises of a user's code: how it is called, what it writes and what it returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.binding import NUMBERS, TYPES, Binder, default_of
from rushlight._core.errors import OperatorError, UnsupportedError
from rushlight._core.interpreters import Arguments
from rushlight._core.schema import Return, Schema
from rushlight._core.tensor import Tensor

Results = tuple[Any, ...]
"""A value for each of a schema's returns."""


def qualified_name(schema: Schema) -> str:
    return f"{schema.namespace}::{schema.name}"


def check_definable(schema: Schema) -> None:
    name, binder = qualified_name(schema), Binder(schema, accepts_numbers=False)
    for typed in (*schema.args, *schema.returns):
        # A tensor within a value of type Any would pass the tape and the tracer unseen.
        if typed.base_type not in TYPES or typed.base_type == "Any":
            raise UnsupportedError(f"{name} uses the type {typed.base_type}, which a user's op cannot")
    defaults_begun = False
    for arg in schema.args:
        if arg.is_mutable and arg.base_type != "Tensor":
            raise OperatorError(f"{name} can write only to tensors, and '{arg.name}' is {arg.type}")
        if arg.has_default and not binder.accepts(arg, default_of(arg)):
            raise OperatorError(f"{name}: the default of '{arg.name}' must be {arg.type}, got {arg.default_text}")
        if arg.positional and defaults_begun and not arg.has_default:
            raise OperatorError(f"{name}: '{arg.name}' needs a default, since it follows an argument that has one")
        defaults_begun = defaults_begun or arg.has_default


def as_written(schema: Schema, args: Arguments) -> tuple[Arguments, dict[str, Any]]:
    """Bound arguments as a user's function takes them: lists as lists, and those after the `*` by keyword."""
    pairs = [
        (arg, list(value) if type(value) is tuple else value) for arg, value in zip(schema.args, args, strict=True)
    ]
    positional = tuple(value for arg, value in pairs if arg.positional)
    return positional, {arg.name: value for arg, value in pairs if not arg.positional}


def call(function: Callable[..., Any], schema: Schema, args: Arguments) -> Any:
    positional, keywords = as_written(schema, args)
    return function(*positional, **keywords)


def packed(results: Results) -> Any:
    """As a caller gets them: None, the one result, or a tuple."""
    return results if len(results) > 1 else results[0] if results else None


def unpacked(schema: Schema, returned: Any, source: str) -> Results:
    """What a user's function returned, checked against the schema."""
    count = len(schema.returns)
    results = (returned,) if count == 1 else () if returned is None else returned
    if not isinstance(results, (tuple, list)) or len(results) != count:
        expected = f"a tuple of {count} results" if count else "None"
        got = f"{len(results)}" if isinstance(returned, (tuple, list)) and count else type(returned).__name__
        raise OperatorError(f"{source} must return {expected}, got {got}")
    return tuple(_converted(*pair, source) for pair in zip(schema.returns, results, strict=True))


def _converted(declared: Return, value: Any, source: str) -> Any:
    def convert(item: Any, optional: bool) -> Any:
        if item is None and optional:
            return None
        try:
            return TYPES[declared.base_type][1](item)
        except TypeError:
            hint = "; wrap it with as_tensor()" if hasattr(item, "__array__") or type(item) in NUMBERS else ""
            hint = hint if declared.base_type == "Tensor" and not isinstance(item, Tensor) else ""
            raise OperatorError(f"{source} must return {declared.type}, got {type(item).__name__}{hint}") from None

    if not declared.is_list or (value is None and declared.is_optional):
        return convert(value, declared.is_optional)
    if not isinstance(value, (tuple, list)):
        raise OperatorError(f"{source} must return {declared.type}, got {type(value).__name__}")
    return [convert(item, declared.has_optional_items) for item in value]


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, (tuple, list)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def written_by(schema: Schema, args: Arguments) -> list[Tensor]:
    return tensors_in([value for arg, value in zip(schema.args, args, strict=True) if arg.is_mutable])


def returned_arguments(schema: Schema) -> dict[int, int]:
    """For each result that is a written argument, as in `(Tensor(a!) x) -> Tensor(a!)`, that argument's position."""
    positions = {arg.alias: at for at, arg in enumerate(schema.args) if arg.is_mutable}
    return {index: positions[result.alias] for index, result in enumerate(schema.returns) if result.alias in positions}
