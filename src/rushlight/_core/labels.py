"""How code names a stretch of its time for the profiler, if one is recording."""

from __future__ import annotations

import enum
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class Category(enum.StrEnum):
    """What a stretch of time is spent on. The first two values are those of PyTorch's traces."""

    OP = "cpu_op"
    LABEL = "user_annotation"
    RECORDING = "recording"
    COMPILING = "compiling"
    NATIVE = "native"
    KERNEL = "kernel"
    RUNTIME = "runtime"


class Listener(Protocol):
    def span(self, name: str, category: Category) -> AbstractContextManager[object]: ...

    def begin(self, key: object, name: str) -> None: ...

    def end(self, key: object) -> None: ...

    def stop(self) -> None: ...


listener: Listener | None = None
_NOTHING = nullcontext()


def labelled(name: str, owner: object = None, category: Category = Category.LABEL) -> AbstractContextManager[object]:
    """A context under this name, in which `{}` stands for the name of the owner's class."""
    return _NOTHING if (current := listener) is None else current.span(name.format(type(owner).__name__), category)


def begin(key: object, name: str) -> None:
    """Open a label that need not nest with others."""
    if (current := listener) is not None:
        current.begin(key, name)


def end(key: object) -> None:
    if (current := listener) is not None:
        current.end(key)


def is_profiling() -> bool:
    """Whether a profiler is recording."""
    return listener is not None


def stop_profiling() -> None:
    """End the recording of whichever profiler is at it."""
    if (current := listener) is not None:
        current.stop()
