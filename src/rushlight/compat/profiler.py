"""Labels for PyTorch's profiler. Rushlight's own is `explain`."""

from .autograd.profiler import record_function

__all__ = ["record_function"]
