"""Hints for PyTorch's compiler. `compile` needs none, since it runs whatever it cannot replay eagerly."""

from collections.abc import Callable
from typing import Any, TypeVar

from rushlight._core import observers
from rushlight._core.interpreters import thread
from rushlight._jit.api import compile

__all__ = [
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "reset",
]

_Function = TypeVar("_Function")


def disable(fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Mark a function that PyTorch's compiler cannot trace. It is given back as it is."""
    return allow_in_graph if fn is None else fn


def allow_in_graph(fn: _Function) -> _Function:
    """Mark a function that PyTorch's compiler should not look into. It is given back as it is."""
    return fn


def assume_constant_result(fn: _Function) -> _Function:
    """Mark a function that PyTorch's compiler may call only once. It is given back as it is."""
    return fn


def cudagraph_mark_step_begin() -> None:
    """Say that CUDA graphs may reuse their memory. There are none."""


def reset() -> None:
    """Clear the caches of PyTorch's compiler. Each compiled function here has its own, which its guards keep true."""


def is_exporting() -> bool:
    """Whether an exporter is tracing this code, so that it cannot read tensors' values."""
    return observers.size_reader() is not None


def is_compiling() -> bool:
    """Whether `compile` or an exporter is tracing this code. Libraries then leave out shortcuts that read values."""
    return thread.observer is not None or is_exporting()


def is_dynamo_compiling() -> bool:
    """Always false."""
    return False
