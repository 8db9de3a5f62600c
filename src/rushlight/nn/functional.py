"""The layers, activations and losses as plain functions."""

from __future__ import annotations

from rushlight import _ops  # noqa: F401  (declares the functions)
from rushlight._core.registry import FUNCTIONS as _FUNCTIONS
from rushlight.nn import grad  # noqa: F401  (as in PyTorch)

globals().update(_FUNCTIONS["nn"])
__all__ = sorted(_FUNCTIONS["nn"])
