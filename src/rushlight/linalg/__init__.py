"""Linear algebra."""

from rushlight._core.registry import FUNCTIONS as _FUNCTIONS

matmul = _FUNCTIONS[None]["matmul"]
norm = _FUNCTIONS["linalg"]["norm"]
vector_norm = _FUNCTIONS["linalg"]["vector_norm"]

__all__ = ["matmul", "norm", "vector_norm"]
