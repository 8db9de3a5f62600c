"""The per-thread stack that an op passes through: transforms, then the tape, then a tracer or the kernel."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from rushlight._core.guards import Observer
    from rushlight._core.op import Op

Arguments = tuple[Any, ...]


class Interpreter(Protocol):
    def apply(self, op: Op, args: Arguments) -> Any:
        """Give the op's result. `args` has a value for each argument of the schema, in order."""


class Capturer(Interpreter, Protocol):
    """The interpreter that records ops in a graph."""

    serial: int  # a graph is made after those that enclose it, so the highest is the innermost


class _Thread(threading.local):
    # The innermost is last. It takes itself off the stack while it calls further ops.
    transforms: tuple[Interpreter, ...] = ()
    grad_enabled = True
    tracer: Capturer | None = None
    observer: Observer | None = None


thread = _Thread()


@contextmanager
def using(**settings: Any) -> Iterator[None]:
    """Change fields of this thread's stack for a while."""
    previous = {name: getattr(thread, name) for name in settings}
    vars(thread).update(settings)
    try:
        yield
    finally:
        vars(thread).update(previous)


def plainly() -> Any:
    """A context in which ops go straight to their kernels."""
    return using(transforms=(), grad_enabled=False, tracer=None, observer=None)
