# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from collections.abc import Sequence
from rushlight._core.dtypes import DType
from rushlight._core.errors import LinAlgError
from rushlight._core.tensor import Tensor
from typing import overload

__all__ = [
    "LinAlgError", "cholesky", "cholesky_ex", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh",
    "householder_product", "inv", "inv_ex", "lstsq", "lu", "lu_factor", "lu_factor_ex", "lu_solve", "matmul",
    "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve",
    "solve_ex", "solve_triangular", "svd", "svdvals", "tensorinv", "tensorsolve", "vander", "vecdot", "vector_norm",
]

def cholesky(input: Tensor, *, upper: bool = False, out: Tensor | None = None) -> Tensor:
    """The lower triangular L for which L @ L.mT is a symmetric positive-definite matrix, or L.mT if `upper`."""
def cholesky_ex(input: Tensor, *, upper: bool = False, check_errors: bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """`cholesky`, and the order of the first leading minor that is not positive-definite, or else 0."""
@overload
def cond(input: Tensor, p: float | Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """The norm of each matrix times that of its inverse. By default, the largest singular value over the smallest."""
@overload
def cond(input: Tensor, p: str, *, out: Tensor | None = None) -> Tensor:
    """The norm of each matrix times that of its inverse. By default, the largest singular value over the smallest."""
def cross(input: Tensor, other: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The cross products of the vectors of three elements along a dimension. The others broadcast."""
def det(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant of each matrix."""
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of the diagonals, by default those of the last two dimensions."""
def eig(input: Tensor, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues of each matrix, in no set order, and its eigenvectors as columns of length 1."""
def eigh(input: Tensor, UPLO: str = 'L', *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of symmetric matrices, and their eigenvectors as columns. One triangle is read."""
def eigvals(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex eigenvalues of each matrix, in no set order."""
def eigvalsh(input: Tensor, UPLO: str = 'L', *, out: Tensor | None = None) -> Tensor:
    """The ascending eigenvalues of symmetric matrices. One triangle is read."""
def householder_product(input: Tensor, tau: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The leading columns of the Q that the results of `geqrf` stand for."""
def inv(A: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of each matrix."""
def inv_ex(A: Tensor, *, check_errors: bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """`inv`, and the `info` of `lu_factor_ex`, which is not 0 for a singular matrix."""
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest X that minimises the norm of A @ X - B.

    The `driver` says which other results are not empty: 'gelsy', the default, gives the rank; 'gels' assumes full
    rank and gives the squared residuals of a tall system; 'gelsd' and 'gelss' give all, residuals only at full rank."""
def lu(A: Tensor, *, pivot: bool = True, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """A permutation, a lower triangle with ones on its diagonal, and an upper triangle, whose product is A."""
def lu_factor(A: Tensor, *, pivot: bool = True, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The LU factorisation with both triangles in one matrix, and its pivots, for `lu_solve`."""
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """`lu_factor`, and the place from 1 of the first zero on the diagonal of U, or else 0."""
def lu_solve(LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False, out: Tensor | None = None) -> Tensor:
    """`solve` for the A that `lu_factor` was given, or for its transpose if `adjoint`."""
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
def matrix_exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sum of A^k / k! over all k, for each matrix."""
@overload
def matrix_norm(input: Tensor, ord: float | Tensor, dim: Sequence[int] = ..., keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """A norm of matrices: 'fro', 'nuc' (the sum of singular values), or 1, 2 or inf and their negatives.

    Those give the largest, or smallest, sum of a column's magnitudes, singular value, and sum of a row's magnitudes."""
@overload
def matrix_norm(input: Tensor, ord: str = 'fro', dim: Sequence[int] = ..., keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """A norm of matrices: 'fro', 'nuc' (the sum of singular values), or 1, 2 or inf and their negatives.

    Those give the largest, or smallest, sum of a column's magnitudes, singular value, and sum of a row's magnitudes."""
def matrix_power(input: Tensor, n: int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of each matrix, or of its inverse if `n` is negative."""
@overload
def matrix_rank(input: Tensor, *, atol: Tensor | float | None = None, rtol: Tensor | float | None = None, hermitian: bool = False, out: Tensor | None = None) -> Tensor:
    """How many singular values are above `atol`, and above `rtol` times the largest."""
@overload
def matrix_rank(input: Tensor, tol: Tensor | float, hermitian: bool = False, *, out: Tensor | None = None) -> Tensor:
    """How many singular values are above `tol`."""
def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors."""
@overload
def norm(input: Tensor, ord: float | Tensor | None = None, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no `ord`, the root of the sum of squares."""
@overload
def norm(input: Tensor, ord: str, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """A vector norm over one dimension, or a matrix norm over two. With no `ord`, the root of the sum of squares."""
@overload
def pinv(input: Tensor, *, atol: Tensor | float | None = None, rtol: Tensor | float | None = None, hermitian: bool = False, out: Tensor | None = None) -> Tensor:
    """The Moore-Penrose pseudoinverse, from the singular values that `matrix_rank` counts."""
@overload
def pinv(input: Tensor, rcond: Tensor | float, hermitian: bool = False, *, out: Tensor | None = None) -> Tensor:
    """`rcond` is NumPy's name for `rtol`."""
def qr(A: Tensor, mode: str = 'reduced', *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """Orthonormal columns and an upper triangle whose product is A. Q is square if 'complete', and empty if 'r'."""
def slogdet(A: Tensor, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The sign of each determinant, and the logarithm of its magnitude."""
def solve(A: Tensor, B: Tensor, *, left: bool = True, out: Tensor | None = None) -> Tensor:
    """The X for which A @ X = B, or X @ A = B unless `left`. B may be a vector, or one for each matrix."""
def solve_ex(A: Tensor, B: Tensor, *, left: bool = True, check_errors: bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """`solve`, and the `info` of `lu_factor_ex`, which is not 0 for a singular matrix."""
def solve_triangular(input: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False, out: Tensor | None = None) -> Tensor:
    """The X for which A @ X = B, or X @ A = B unless `left`. Only one triangle of A is read."""
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The factors of A = U @ diag(S) @ Vh, with S descending. U and Vh are square if `full_matrices`."""
def svdvals(A: Tensor, *, driver: str | None = None, out: Tensor | None = None) -> Tensor:
    """The singular values, in descending order."""
def tensorinv(input: Tensor, ind: int = 2, *, out: Tensor | None = None) -> Tensor:
    """The inverse of a tensor whose first `ind` dimensions count as rows, and the others as columns."""
def tensorsolve(input: Tensor, other: Tensor, dims: Sequence[int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """The X for which tensordot(A, X, X.ndim) = B. The `dims` of A are first moved to its end."""
def vander(x: Tensor, *, N: int | None = None, out: Tensor | None = None) -> Tensor:
    """The powers of each element from 0 to N - 1, in a new last dimension. By default the matrices are square."""
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1, out: Tensor | None = None) -> Tensor:
    """The dot products of the vectors along a dimension. The operands broadcast."""
def vector_norm(x: Tensor, ord: float | Tensor = 2, dim: int | Sequence[int] | None = None, keepdim: bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over some dimensions, by default all.

    An `ord` of 0 counts what is not zero, and one of inf or -inf gives the largest or smallest magnitude."""
