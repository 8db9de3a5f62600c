"""Labels for PyTorch's profiler. Rushlight's own is `explain`."""

from rushlight.autograd.profiler import record_function

__all__ = ["record_function"]
