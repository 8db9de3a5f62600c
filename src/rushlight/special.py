"""Special functions, under the names that SciPy gives them."""

from rushlight import _ops  # noqa: F401  (declares the functions)
from rushlight._core.registry import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["special"])
__all__ = sorted(_FUNCTIONS["special"])
