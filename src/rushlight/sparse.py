"""Functions of sparse tensors, which treat an element with no entry as absent: it gets no gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.call_hook import overridable
from rushlight._core.device import StorageLayout
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError
from rushlight._core.interpreters import thread
from rushlight._core.tensor import Tensor
from rushlight._ops.sparse import products, reductions
from rushlight._ops.sparse.construction import check_sparse_tensor_invariants
from rushlight._ops.sparse.rules import is_sparse
from rushlight._ops.tensor.tensor_types import TENSOR_TYPES, TensorType

__all__ = [
    "Tensor",
    "addmm",
    "check_sparse_tensor_invariants",
    "log_softmax",
    "mm",
    "sampled_addmm",
    "softmax",
    "sum",
    *TENSOR_TYPES,
]

for _name, _dense in TENSOR_TYPES.items():
    globals()[_name] = TensorType(
        _name, (), {"dtype": _dense.dtype, "layout": StorageLayout.sparse_coo, "__module__": __name__}
    )


def _checked(name: str, x: Any) -> Tensor:
    if not is_sparse(x):
        raise ArgumentError(f"sparse.{name} needs a sparse tensor, got {getattr(x, 'layout', type(x).__name__)}")
    return x


def _autocast(product: Callable[..., Tensor], *args: Any) -> Tensor:
    autocast = thread.autocast
    return product(*args) if autocast is None else autocast.call("lower_precision", product, args, {})


@overridable
def mm(sparse: Tensor, dense: Tensor, reduce: str = "sum") -> Tensor:
    """The matrix product, which is sparse if both factors are.

    For a CSR matrix, `reduce` may combine each element's terms by "mean", "amax" or "amin" instead.
    """
    return (
        _autocast(products.mm, sparse, dense, True)
        if reduce == "sum"
        else products.reduced_product(sparse, dense, reduce)
    )


@overridable
def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * mat + alpha * mm(mat1, mat2)."""
    return _autocast(lambda bias, x, y: products.plus(bias, products.mm(x, y, True), beta, alpha), mat, mat1, mat2)


@overridable
def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2), at only the entries of the CSR matrix `input`."""
    return products.sampled_addmm(input, mat1, mat2, beta, alpha)


@overridable
def sum(input: Tensor, dim: int | tuple[int, ...] | list[int] | None = None, dtype: DType | None = None) -> Tensor:
    """The sum over some dimensions, by default all. It is dense if no sparse dimension is left."""
    dims = (dim,) if isinstance(dim, int) else tuple(dim or ())
    return reductions.sum_over(_checked("sum", input), dims, False, dtype)


@overridable
def softmax(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """Softmax over the entries, as if all other elements were minus infinity."""
    return reductions.softmax(_checked("softmax", input), dim, dtype, logarithm=False)


@overridable
def log_softmax(input: Tensor, dim: int, *, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return reductions.softmax(_checked("log_softmax", input), dim, dtype, logarithm=True)
