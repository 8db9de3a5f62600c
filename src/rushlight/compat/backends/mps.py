"""Apple's GPUs, which Rushlight does not use."""

from rushlight.compat._absent_devices import is_available, is_built

__all__ = ["is_available", "is_built"]
