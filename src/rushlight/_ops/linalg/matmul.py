"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, broadcast_shape, broadcast_strides, layout
from rushlight._core.op import Function
from rushlight._core.operand_views import standing_for
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.views import as_view, expanded, shaped, transpose, unsqueeze, with_shape

# `dot` starts sooner than `matmul`, but clears its result first. Up to this many elements, that is the better deal.
_SMALL_PRODUCT = 1 << 13
# Below these, BLAS stays on the calling thread. Its own threads make a product's last bits depend on their number, and
# wait for each other by spinning, which is many times slower than one thread when the processors are busy.
LARGE_PRODUCT = 460_800  # multiplications
_LONG_SUM = 10_000  # terms of a dot product, unless it is float32

Multiplier = Callable[[Array, Array], Array | None]
_multiply_large: Multiplier | None = None


def multiply_large_with(multiplier: Multiplier) -> None:
    """Plug in a kernel for large products of real floats. It gives a row-major result, or None to leave it to BLAS."""
    global _multiply_large
    _multiply_large = multiplier


@primitive(
    "_matmul(Tensor self, Tensor other) -> Tensor",
    infer=lambda a, b: layout((*a.shape[:-1], b.shape[-1]), a.dtype),
)
def _matmul(a: Array, b: Array) -> Array:
    """[*batch, m, k] @ [*batch, k, n], with equal batch dimensions and dtypes."""
    terms, columns = b.shape[-2:]
    if terms == 1:  # NumPy's matmul has only a scalar loop for this
        return np.multiply(a, b, order="C")
    is_large = a.size * columns >= LARGE_PRODUCT or (terms > _LONG_SUM and a.itemsize > 4)
    if is_large and (result := _large_product(a, b)) is not None:
        return result
    if a.ndim == 2 and a.flags.forc and b.flags.forc and len(a) * columns <= _SMALL_PRODUCT:
        return a.dot(b)
    return np.matmul(_for_blas(a), _for_blas(b), order="C")


def _large_product(a: Array, b: Array) -> Array | None:
    if _multiply_large is None or not (a.size and b.size):
        return None
    kind = a.dtype.char
    return _multiply_large(a, b) if kind in "fd" else _complex_product(a, b) if kind in "FD" else None


def _complex_product(a: Array, b: Array) -> Array:
    """As one real product, in which the larger operand is read in place if its rows or its columns are contiguous."""
    larger, real = max(a, b, key=np.size), a.real.dtype
    if larger.strides[-2] == larger.itemsize != larger.strides[-1]:
        return _complex_product(b.mT, a.mT).mT.copy()
    if larger is b:
        parts = _matmul.kernel(np.concatenate([a.real, a.imag], -2), _with_contiguous_rows(b).view(real))
        first, second = np.split(parts.view(a.dtype), 2, -2)
        return first + _times_i(second)
    rows = np.stack([b, _times_i(b)], -2).reshape(*b.shape[:-2], 2 * b.shape[-2], b.shape[-1])
    return _matmul.kernel(_with_contiguous_rows(a).view(real), _with_contiguous_rows(rows).view(real)).view(a.dtype)


def _times_i(x: Array) -> Array:
    """With no multiplication, which would turn an infinite part into NaN."""
    result = np.empty(x.shape, x.dtype)
    result.real, result.imag = -x.imag, x.real
    return result


def _with_contiguous_rows(x: Array) -> Array:
    return x if x.strides[-1] == x.itemsize else x.copy()


def _for_blas(x: Array) -> Array:
    """BLAS takes matrices whose rows, or whose columns, are contiguous and do not overlap."""
    if x.flags.forc:
        return x
    (rows, columns), (down, across), item = x.shape[-2:], x.strides[-2:], x.itemsize
    fits = (across == item and down >= columns * item) or (down == item and across >= rows * item)
    return x if fits else x.copy()


def _transposed(x: Tensor) -> Tensor:
    return transpose.apply((x, -2, -1))


def _is_column_major(x: Layout) -> bool:
    return 0 < x.strides[-2] < x.strides[-1] and x.shape[-2] > 1 and x.shape[-1] > 1


# Each gradient comes out in its operand's memory order, so that no transposing copy follows.
@_matmul.vjp("self")
def _left_vjp(grad: Tensor, self_layout: Layout, other: Tensor) -> Tensor:
    if _is_column_major(self_layout):
        return _transposed(_matmul.apply((other, _transposed(grad))))
    return _matmul.apply((grad, _transposed(other)))


@_matmul.vjp("other")
def _right_vjp(grad: Tensor, self: Tensor, other_layout: Layout) -> Tensor:
    if _is_column_major(other_layout):
        return _transposed(_matmul.apply((_transposed(grad), self)))
    return _matmul.apply((_transposed(self), grad))


def _product_like(wanted: Layout, a: Array, b: Array) -> Array:
    return _matmul.kernel(b.mT, a.mT).mT if _is_column_major(wanted) else _matmul.kernel(a, b)


_matmul.vjp_kernel("self")(lambda grad, self_layout, other: _product_like(self_layout, grad, other.mT))
_matmul.vjp_kernel("other")(lambda grad, self, other_layout: _product_like(other_layout, self.mT, grad))


def _check_operands(a: Layout, b: Layout) -> None:
    if not a.ndim or not b.ndim:
        raise ShapeError(f"both operands need at least one dimension, got {a.shape} @ {b.shape}")
    if a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ShapeError(f"inner sizes must match, got {a.shape} @ {b.shape}")
    if a.dtype is not b.dtype:
        raise DTypeError(f"both operands must have the same dtype, got {a.dtype} and {b.dtype}")
    if a.dtype is dtypes.bool:
        raise DTypeError("expected integer or float operands, got torch.bool")


@composite("matmul(Tensor self, Tensor other) -> Tensor", operator="matmul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
    _check_operands(a._layout, b._layout)
    left, right = a._layout.shape, b._layout.shape
    if len(left) == len(right) > 1 and left[:-2] == right[:-2]:
        return _matmul.apply((a, b) if len(left) == 2 else (as_view(a), as_view(b)))
    inner = left[-1]
    if len(right) <= 2:  # one product for the whole batch, and so one for the gradient of a weight
        rows, columns = with_shape(a, (math.prod(left[:-1]), inner)), with_shape(b, (inner, math.prod(right[1:])))
        if len(right) == 1:
            columns = standing_for(b, columns)
        if len(left) == 1 and len(right) == 1:
            rows = standing_for(a, rows)
        return shaped(_matmul.apply((rows, columns)), left[:-1] + right[1:])
    if len(left) == 1:
        return shaped(matmul.function(standing_for(a, unsqueeze.apply((a, 0))), b), right[:-2] + right[-1:])
    batch = broadcast_shape(left[:-2], right[:-2])
    return _matmul.apply((as_view(expanded(a, batch + left[-2:])), as_view(expanded(b, batch + right[-2:]))))


def _check_ranks(a: Tensor, b: Tensor, left: int, right: int) -> None:
    if a._layout.ndim != left or b._layout.ndim != right:
        raise ShapeError(f"expected {left} and {right} dimensions, got shapes {a._layout.shape} and {b._layout.shape}")


@composite("mm(Tensor self, Tensor mat2) -> Tensor")
def mm(a: Tensor, b: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_ranks(a, b, 2, 2)
    return matmul.function(a, b)


@composite("bmm(Tensor self, Tensor mat2) -> Tensor")
def bmm(a: Tensor, b: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _check_ranks(a, b, 3, 3)
    if len(a) != len(b):
        raise ShapeError(f"batch sizes must match, got {a._layout.shape} @ {b._layout.shape}")
    _check_operands(a._layout, b._layout)
    return _matmul.apply((a, b))


@composite("mv(Tensor self, Tensor vec) -> Tensor")
def mv(matrix: Tensor, vector: Tensor) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks(matrix, vector, 2, 1)
    return matmul.function(matrix, vector)


@composite("dot(Tensor self, Tensor tensor) -> Tensor")
def dot(a: Tensor, b: Tensor) -> Tensor:
    """The inner product of two vectors."""
    _check_ranks(a, b, 1, 1)
    return matmul.function(a, b)


@composite("outer(Tensor self, Tensor vec2) -> Tensor", aliases=["ger"])
def outer(a: Tensor, b: Tensor) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
    _check_ranks(a, b, 1, 1)
    return unsqueeze.apply((a, 1)) * b


def _added(x: Tensor, multiply: Function, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * x + alpha * multiply(a, b). If beta is 0, not even a NaN in x has any effect.

    16-bit floats are rounded once, at the end, so the product itself may be beyond their range.
    """
    dtype = x._layout.dtype
    if not dtype is a._layout.dtype is b._layout.dtype:
        raise DTypeError(f"all operands must have the same dtype, got {dtype}, {a.dtype} and {b.dtype}")
    if (wide := dtypes.computed_in(dtype)) is not dtype:
        return _added(x.to(wide), multiply, a.to(wide), b.to(wide), beta, alpha).to(dtype)
    product = multiply(a, b)
    if x._layout.shape != product._layout.shape[-1:]:
        broadcast_strides(x._layout, product._layout.shape)
    if not dtype._is_inexact:
        beta, alpha = int(beta), int(alpha)
    if beta != 1:
        x = x * beta if beta else x.masked_fill(x.new_ones((), dtype=dtypes.bool), 0)
    return (product if alpha == 1 else product * alpha) + x


_SCALES = "*, Scalar beta=1, Scalar alpha=1"


@composite(f"addmm(Tensor self, Tensor mat1, Tensor mat2, {_SCALES}) -> Tensor", inplace=True)
def addmm(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * mm(mat1, mat2)."""
    return _added(x, mm.function, a, b, beta, alpha)


@composite(f"addmv(Tensor self, Tensor mat, Tensor vec, {_SCALES}) -> Tensor", inplace=True)
def addmv(x: Tensor, matrix: Tensor, vector: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * mv(mat, vec)."""
    return _added(x, mv.function, matrix, vector, beta, alpha)


@composite(f"baddbmm(Tensor self, Tensor batch1, Tensor batch2, {_SCALES}) -> Tensor", inplace=True)
def baddbmm(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2)."""
    return _added(x, bmm.function, a, b, beta, alpha)
