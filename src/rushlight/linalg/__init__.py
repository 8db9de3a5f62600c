"""Linear algebra on matrices and batches of them."""

from rushlight._core.errors import LinAlgError
from rushlight._core.registry import FUNCTIONS as _FUNCTIONS

globals().update(_FUNCTIONS["linalg"])

__all__ = ["LinAlgError"]
__all__ += sorted(_FUNCTIONS["linalg"])
