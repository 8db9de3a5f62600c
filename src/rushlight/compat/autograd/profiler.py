"""Labels that scripts put on their code for a profiler. To see where time goes, use `rushlight.explain`."""

from __future__ import annotations

from contextlib import ContextDecorator
from typing import Self


class record_function(ContextDecorator):
    """Names a block or a function. No profiler listens, so the code runs as it would without it."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass
