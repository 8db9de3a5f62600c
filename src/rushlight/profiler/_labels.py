"""The labels that a program puts on its own code."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Self

from rushlight._core.errors import ArgumentError
from rushlight._core.labels import begin, end


class record_function(ContextDecorator):
    """Names a block or a function in the profiler's results. A compiled function that has one is still replayed."""

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise ArgumentError(f"record_function expects a name, got {type(name).__name__}")
        self.name, self.args = name, args

    def __enter__(self) -> Self:
        begin(self, self.name)
        return self

    def __exit__(self, *_: object) -> None:
        end(self)
