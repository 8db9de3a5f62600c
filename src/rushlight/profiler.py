"""Labels for PyTorch's profiler. Rushlight's own is `explain`."""

import contextlib
from typing import Self

__all__ = ["record_function"]


class record_function(contextlib.ContextDecorator):
    """A context or decorator that names a stretch of code. No profiler is running to record it."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Nothing was started."""
