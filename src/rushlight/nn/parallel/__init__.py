"""Wrappers that spread a model over devices."""

from rushlight.nn.parallel.data_parallel import DataParallel

__all__ = ["DataParallel"]
