"""Discrete Fourier transforms."""

from rushlight import _ops  # noqa: F401  (declares the functions)
from rushlight._core.registry import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["fft"])
__all__ = sorted(_FUNCTIONS["fft"])
