"""Matrix products."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.layout import Layout, Shape, broadcast_shape, broadcast_strides, layout
from rushlight._core.op import Function
from rushlight._core.operand_views import standing_for
from rushlight._core.sizes import estimate, generic, identical, is_same
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_not_bool, check_same_dtype
from rushlight._ops.matmul_kernel import matmul_arrays
from rushlight._ops.operands import dtype_of
from rushlight._ops.shape.views import as_view, expanded, row_major, shaped, transpose, unsqueeze, with_shape

_WORK_PER_MATRIX = 256
"""NumPy calls BLAS once for each matrix of a batch, however small."""


def _infer_matmul(a: Layout, b: Layout) -> Layout:
    if a.shape[-1] != b.shape[-2]:  # which also tells a trace that two sizes that vary are one
        raise ShapeError(f"inner sizes must match, got {a.shape} @ {b.shape}")
    return layout((*a.shape[:-1], b.shape[-1]), a.dtype)


_matmul = primitive(
    "_matmul(Tensor self, Tensor other) -> Tensor",
    infer=_infer_matmul,
    takes_complex=True,
    work=lambda a, b: a.numel * b.shape[-1] + _WORK_PER_MATRIX * math.prod(a.shape[:-2]),
)(matmul_arrays)


def _transposed(x: Tensor) -> Tensor:
    return transpose.apply((x, -2, -1))


def _is_column_major(x: Layout) -> bool:
    if x.contiguous:
        return False
    shape, strides = generic(x.shape), generic(x.strides)
    return shape[-2] > 1 and shape[-1] > 1 and 0 < strides[-2] < strides[-1]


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


def _as_rows(x: Tensor) -> Tensor:
    shape = x._layout.shape
    return with_shape(x, (math.prod(shape[:-1]), shape[-1]))


@primitive(
    "_matvec(Tensor self, Tensor vector) -> Tensor",
    infer=lambda x, vector: layout(x.shape[:-1], x.dtype),
    decomposition=lambda x, vector: with_shape(_matmul(_as_rows(x), vector.unsqueeze(1)), x._layout.shape[:-1]),
    vjp={"self": lambda grad, vector: (grad.unsqueeze(-1) if grad.ndim else grad) * vector},
    takes_complex=True,
    pins_operand=lambda position, x: x._layout.ndim > 2,
)
def _matvec(x: Array, vector: Array) -> Array:
    """A product with a vector on the right, which as one of matrices would take three views."""
    return _matmul.kernel(x.reshape(math.prod(x.shape[:-1]), len(vector)), vector[:, None]).reshape(x.shape[:-1])


@_matvec.vjp("vector")
def _matvec_vjp(grad: Tensor, self: Tensor) -> Tensor:
    return _matvec.apply((_transposed(_as_rows(self)), with_shape(grad, (grad.numel(),)))) if grad.ndim else grad * self


def _check_operands(a: Layout, b: Layout) -> None:
    if not a.ndim or not b.ndim:
        raise ShapeError(f"both operands need at least one dimension, got {a.shape} @ {b.shape}")
    if a.shape[-1] != b.shape[-2 if b.ndim > 1 else 0]:
        raise ShapeError(f"inner sizes must match, got {a.shape} @ {b.shape}")
    if a.dtype is not b.dtype or a.dtype is dtypes.bool:  # one test on the way that every product takes
        check_same_dtype("both operands", a, b)
        check_not_bool(a.dtype)


def _is_shared(shape: Shape, across: int) -> bool:
    """Whether an operand is one matrix for the whole batch, and is larger than each other operand and result."""
    rows, columns = map(estimate, shape[-2:])
    return is_same(math.prod(shape[:-2]), 1) and rows * columns > (rows + columns) * estimate(across)


@composite("matmul(Tensor self, Tensor other) -> Tensor", operator="matmul", autocast="lower_precision", also="linalg")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
    _check_operands(a._layout, b._layout)
    left, right = a._layout.shape, b._layout.shape
    if len(left) == len(right) > 1 and left[:-2] == right[:-2]:
        return _matmul.apply((a, b) if len(left) == 2 else (as_view(a), as_view(b)))
    if len(right) == 1:
        return _matvec.apply((a, b))
    if len(right) == 2:  # one product for the whole batch, and so one for the gradient of a weight
        return shaped(_matmul.apply((_as_rows(a), b)), left[:-1] + right[1:])
    if len(left) == 1:
        return shaped(matmul.function(standing_for(a, unsqueeze.apply((a, 0))), b), right[:-2] + right[-1:])
    batch = broadcast_shape(left[:-2], right[:-2])
    height, width = left[-2], right[-1]
    if _is_shared(left, width):  # its gradient is then one product, and not the sum of one for each of the batch
        product = _transposed(matmul.function(_transposed(b), _transposed(with_shape(a, left[-2:]))))
        return shaped(row_major(product), (*batch, height, width))
    if _is_shared(right, height):
        return shaped(matmul.function(a, with_shape(b, right[-2:])), (*batch, height, width))
    return _matmul.apply((as_view(expanded(a, batch + left[-2:])), as_view(expanded(b, batch + right[-2:]))))


def _check_ranks(a: Tensor, b: Tensor, left: int, right: int) -> None:
    if a._layout.ndim != left or b._layout.ndim != right:
        raise ShapeError(f"expected {left} and {right} dimensions, got shapes {a._layout.shape} and {b._layout.shape}")


@composite("mm(Tensor self, Tensor mat2) -> Tensor", autocast="lower_precision")
def mm(a: Tensor, b: Tensor) -> Tensor:
    """The product of two matrices."""
    _check_ranks(a, b, 2, 2)
    return matmul.function(a, b)


@composite("bmm(Tensor self, Tensor mat2) -> Tensor", autocast="lower_precision")
def bmm(a: Tensor, b: Tensor) -> Tensor:
    """The products of two equally long batches of matrices."""
    _check_ranks(a, b, 3, 3)
    if a._layout.shape[0] != b._layout.shape[0]:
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
    if not identical(x._layout.shape, product._layout.shape[-1:]):
        broadcast_strides(x._layout, product._layout.shape)
    if not dtype._is_inexact:
        beta, alpha = int(beta), int(alpha)
    if beta != 1:
        x = x * beta if beta else x.masked_fill(x.new_ones((), dtype=dtypes.bool), 0)
    return (product if alpha == 1 else product * alpha) + x


_SCALES = "*, Scalar beta=1, Scalar alpha=1"


@composite(
    f"addmm(Tensor self, Tensor mat1, Tensor mat2, {_SCALES}) -> Tensor", inplace=True, autocast="lower_precision"
)
def addmm(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * mm(mat1, mat2)."""
    return _added(x, mm.function, a, b, beta, alpha)


@composite(f"addmv(Tensor self, Tensor mat, Tensor vec, {_SCALES}) -> Tensor", inplace="function")
def addmv(x: Tensor, matrix: Tensor, vector: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * mv(mat, vec)."""
    return _added(x, mv.function, matrix, vector, beta, alpha)


@composite(
    f"baddbmm(Tensor self, Tensor batch1, Tensor batch2, {_SCALES}) -> Tensor", inplace=True, autocast="lower_precision"
)
def baddbmm(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2)."""
    return _added(x, bmm.function, a, b, beta, alpha)


@composite(
    f"addbmm(Tensor self, Tensor batch1, Tensor batch2, {_SCALES}) -> Tensor", inplace=True, autocast="lower_precision"
)
def addbmm(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2).sum(0)."""
    return _added(x, lambda a, b: bmm.function(a, b).sum(0, dtype=a.dtype), a, b, beta, alpha)


@composite(f"addr(Tensor self, Tensor vec1, Tensor vec2, {_SCALES}) -> Tensor", inplace=True)
def addr(x: Tensor, a: Tensor, b: Tensor, beta: float, alpha: float) -> Tensor:
    """beta * self + alpha * outer(vec1, vec2)."""
    dtype = dtype_of(x, a, b)
    if dtype is dtypes.bool:
        product = outer.function(a, b)
        broadcast_strides(x._layout, product._layout.shape)
        return x & bool(beta) | product & bool(alpha)
    return _added(x.to(dtype), outer.function, a.to(dtype), b.to(dtype), beta, alpha)


@composite("vdot(Tensor self, Tensor other) -> Tensor")
def vdot(a: Tensor, b: Tensor) -> Tensor:
    """The inner product of two vectors, of which the first is conjugated."""
    return dot.function(a.conj() if a.dtype.is_complex else a, b)


@composite("multi_dot(Tensor[] tensors) -> Tensor", module="linalg", autocast="inner_ops")
def multi_dot(factors: tuple[Tensor, ...]) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors."""
    ranks = [each.ndim for each in factors]
    if len(ranks) < 2 or not {ranks[0], ranks[-1]} <= {1, 2} or not set(ranks[1:-1]) <= {2}:
        shapes = [tuple(each.shape) for each in factors]
        raise ShapeError(f"expected two or more matrices, with vectors only at the ends, got shapes {shapes}")
    sizes = [factors[0].shape[:-1].numel(), *(each.shape[0] for each in factors[1:]), factors[-1].shape[1:].numel()]
    cheapest = {(start, start + 1): (0, start) for start in range(len(factors))}  # a cost, and where to split
    for length in range(2, len(factors) + 1):
        for start, stop in enumerate(range(length, len(factors) + 1)):
            cheapest[start, stop] = min(
                (cheapest[start, at][0] + cheapest[at, stop][0] + sizes[start] * sizes[at] * sizes[stop], at)
                for at in range(start + 1, stop)
            )

    def product(start: int, stop: int) -> Tensor:
        split = cheapest[start, stop][1]
        return factors[start] if split == start else product(start, split) @ product(split, stop)

    return product(0, len(factors))
