"""The named tuples that ops with several results give."""

from __future__ import annotations

import collections
from typing import Any

RESULT_TYPES: dict[str, type] = {}
"""By their names in `return_types`."""


def named_results(name: str, fields: tuple[str, ...], module: str) -> Any:
    """The class of an op's named results. Pickle looks for it under `name` in `module`."""

    def text(results: Any) -> str:
        lines = ",\n".join(f"{field}={value!r}" for field, value in zip(fields, results, strict=True))
        return f"torch.return_types.{name.lower()}(\n{lines})"

    members = {"__slots__": (), "__module__": module, "__repr__": text}
    return RESULT_TYPES.setdefault(name.lower(), type(name, (collections.namedtuple("Results", fields),), members))
