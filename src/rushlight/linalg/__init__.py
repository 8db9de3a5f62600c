"""Linear algebra on matrices and batches of them."""

from rushlight._core.errors import LinAlgError
from rushlight._core.registry import FUNCTIONS as _FUNCTIONS

_OFFERED = _FUNCTIONS["linalg"] | {name: _FUNCTIONS[None][name] for name in ("matmul", "matrix_exp", "matrix_power")}
globals().update(_OFFERED)

__all__ = ["LinAlgError"]
__all__ += sorted(_OFFERED)
