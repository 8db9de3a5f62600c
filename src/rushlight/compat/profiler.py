"""Labels for PyTorch's profiler. Rushlight's own is `explain`."""

from .autograd.profiler import record_function

__all__ = ["kineto_available", "record_function"]


def kineto_available() -> bool:
    """Whether the library behind PyTorch's profiler is there, which it never is."""
    return False
