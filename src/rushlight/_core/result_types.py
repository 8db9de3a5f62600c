"""The named tuples that ops with several results give."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable
from typing import Any

from rushlight._core.schema import Schema

RESULT_TYPES: dict[str, type] = {}
"""By their names in `return_types`."""


def with_named_results(schema: Schema, function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, made to give a named tuple if the schema names its results."""
    fields = [each.name for each in schema.returns if each.name]
    if not fields:
        return function
    name = f"{schema.python_module}_{schema.base_name}" if schema.python_module else schema.base_name

    def text(results: Any) -> str:
        lines = ",\n".join(f"{field}={value!r}" for field, value in zip(fields, results, strict=True))
        return f"torch.return_types.{name}(\n{lines})"

    members = {"__slots__": (), "__module__": "rushlight.return_types", "__repr__": text}
    results: Any = RESULT_TYPES.setdefault(name, type(name, (collections.namedtuple("Results", fields),), members))
    return functools.wraps(function)(lambda *args: results._make(function(*args)))
