# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from collections.abc import Sequence
from rushlight._core.dtypes import DType
from rushlight._core.tensor import Tensor
from typing import overload

__all__ = [
    "matmul", "norm", "vector_norm",
]

def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
@overload
def norm(input: Tensor, ord: float | Tensor | None = None, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no `ord`, the root of the sum of squares."""
@overload
def norm(input: Tensor, ord: str, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The Frobenius norm of matrices, if `ord` is 'fro'."""
def vector_norm(x: Tensor, ord: float | Tensor = 2, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over some dimensions, by default all.

    An `ord` of 0 counts what is not zero, and one of inf or -inf gives the largest or smallest magnitude."""
