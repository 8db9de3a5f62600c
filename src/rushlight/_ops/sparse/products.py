"""Matrix products with a sparse factor, whose time grows with its entries."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rushlight._core.call_hook import overridable
from rushlight._core.declare import primitive
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.layout import layout
from rushlight._core.op import beside
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_same_dtype
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.nn.embedding_bag import maxima
from rushlight._ops.operands import widened
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.sparse.conversions import coalesced, in_layout
from rushlight._ops.sparse.duplicates import summed
from rushlight._ops.sparse.entries import COO, CSR, coo, coordinates_of, sparse_dim_of, unmasked, values_of, with_values
from rushlight._ops.sparse.rules import is_sparse, rule, unsupported
from rushlight._ops.sparse.shape import matches

_BLOCK = 1 << 15  # elements of the terms that a kernel holds at once


def _blocks(count: int, width: int) -> Iterator[slice]:
    step = max(_BLOCK // max(width, 1), 1)
    return (slice(start, start + step) for start in range(0, count, step))


@primitive(
    "_sparse_product(Tensor rows, Tensor columns, Tensor values, Tensor dense, int count) -> Tensor",
    infer=lambda rows, columns, values, dense, count: layout((count, dense.shape[1]), dense.dtype),
    decomposition=lambda rows, columns, values, dense, count: summed(
        widened(_gather(dense, (columns,))) * values[:, None], rows, count
    ).to(dense.dtype),
    takes_complex=True,
    known_as="sparse.mm",
)
def _product(rows: Array, columns: Array, values: Array, dense: Array, count: int) -> Array:
    """A matrix of `count` rows that has these entries, times a dense one."""
    result, dense = np.zeros((count, dense.shape[1]), dense.dtype), np.ascontiguousarray(dense)
    for block in _blocks(len(rows), dense.shape[1]):
        terms = dense.take(columns[block], 0)
        terms *= values[block, None]
        _scatter.overwriting_kernel(result, (rows[block],), terms, True)  # type: ignore[misc]
    return result


@primitive(
    "_sparse_sampled_product(Tensor rows, Tensor columns, Tensor left, Tensor right) -> Tensor",
    infer=lambda rows, columns, left, right: layout(rows.shape, left.dtype),
    decomposition=lambda rows, columns, left, right: (
        (widened(_gather(left, (rows,))) * _gather(right, (columns,))).sum(1).to(left.dtype)
    ),
    takes_complex=True,
    known_as="sparse.sampled_addmm",
)
def _sampled_product(rows: Array, columns: Array, left: Array, right: Array) -> Array:
    """The elements of `left @ right.T` at these places."""
    result, left, right = np.empty(len(rows), left.dtype), np.ascontiguousarray(left), np.ascontiguousarray(right)
    for block in _blocks(len(rows), left.shape[1]):
        result[block] = np.einsum("ij,ij->i", left.take(rows[block], 0), right.take(columns[block], 0))
    return result


_product.vjp("values")(lambda grad, rows, columns, dense: _sampled_product(rows, columns, grad, dense))
_product.vjp("dense")(
    lambda grad, rows, columns, values, dense_layout: _product(columns, rows, values, grad, dense_layout.shape[0])
)
_sampled_product.vjp("left")(
    lambda grad, rows, columns, left_layout, right: _product(rows, columns, grad, right, left_layout.shape[0])
)
_sampled_product.vjp("right")(
    lambda grad, rows, columns, left, right_layout: _product(columns, rows, grad, left, right_layout.shape[0])
)


def _check_factors(x: Tensor, other: Tensor, ndim: int = 2) -> None:
    if x.ndim != ndim or other.ndim != ndim or x.shape[:-2] != other.shape[:-2] or x.shape[-1] != other.shape[-2]:
        wanted = "two matrices" if ndim == 2 else "two batches of as many matrices"
        raise ShapeError(f"expected {wanted} whose inner sizes match, got {tuple(x.shape)} @ {tuple(other.shape)}")
    if any(is_sparse(each) and sparse_dim_of(each) != ndim for each in (x, other)):
        raise unsupported("a product of a tensor with dense dimensions", x, other)
    check_same_dtype("the factors", x, other)


def _times_dense(x: Tensor, dense: Tensor) -> Tensor:
    return _product(*coordinates_of(x), values_of(x), dense, len(x))


_times_dense_unmasked = unmasked(
    "_mm(Tensor self, Tensor mat2) -> Tensor",
    self=lambda grad, mat2: grad @ mat2.mT,
    mat2=lambda grad, self: self.mT @ grad,
)(_times_dense)


def _times_sparse(x: Tensor, other: Tensor) -> Tensor:
    left, right = coordinates_of(x), coordinates_of(other)
    ours, theirs = matches(right[0], len(other), left[1])
    coordinates = left[:1].index_select(1, ours), right[1:].index_select(1, theirs)
    terms = _gather(values_of(x), (ours,)) * _gather(values_of(other), (theirs,))
    product = coalesced(coo(cat(coordinates), terms, (len(x), other.shape[1])))
    return in_layout(product, COO if x.layout is COO else CSR)


@rule("mm")
def mm(x: Tensor, other: Tensor, masks_gradient: bool = False) -> Tensor:
    """The product, which is sparse if both factors are. Unless it `masks_gradient`, that of a sparse one is dense."""
    _check_factors(x, other)
    if not is_sparse(x):
        return mm(other.t(), x.t(), masks_gradient).t().contiguous() if is_sparse(other) else x.mm(other)
    if is_sparse(other):
        return _times_sparse(x, other)
    return (_times_dense if masks_gradient else _times_dense_unmasked)(x, other)


@rule("bmm")
def _bmm(x: Tensor, other: Tensor) -> Tensor:
    _check_factors(x, other, 3)
    if is_sparse(other):
        raise unsupported("a batched product whose second factor is not dense", x, other)
    (batches, height, inner), (batch, rows, columns) = x.shape, coordinates_of(x)
    flat = _product(batch * height + rows, batch * inner + columns, values_of(x), other.flatten(0, 1), batches * height)
    return flat.view(batches, height, other.shape[2])


@rule("matmul", "mv")
def _matmul(x: Tensor, other: Tensor) -> Tensor:
    if not is_sparse(other) and other.ndim == 1:
        return mm(x, other[:, None])[:, 0]
    if not is_sparse(x) and x.ndim not in (0, 2):
        flat = mm(x.reshape(math.prod(x.shape[:-1]), x.shape[-1]), other)
        return flat.view(*x.shape[:-1], flat.shape[1])
    return mm(x, other)


def plus(bias: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """beta * bias + alpha * product. With a beta of zero, not even a NaN of the bias is used."""
    product, bias = product if alpha == 1 else product * alpha, bias if beta == 1 else bias * beta
    check_same_dtype("the bias and the factors", bias, product)
    return (bias if is_sparse(bias) else bias.expand(product.shape)) + product if beta else product


rule("addmm", "addmv")(lambda bias, x, other, beta, alpha: plus(bias, x @ other, beta, alpha))
rule("linear")(lambda x, weight, bias: x @ weight.t() if bias is None else plus(bias, x @ weight.t(), 1, 1))


def reduced_product(x: Tensor, dense: Tensor, reduce: str) -> Tensor:
    """`mm`, with the terms of each element combined by "mean", "amax" or "amin". A row with no entry gives zeros."""
    mode = {"mean": "mean", "amax": "max", "max": "max", "amin": "min", "min": "min"}.get(reduce)
    if mode is None:
        raise DomainError(f"reduce must be one of sum, mean, amax and amin, got {reduce!r}")
    if x.layout is not CSR or is_sparse(dense):
        raise unsupported(f"reduce={reduce!r}, other than for a CSR matrix times a dense one,", x, dense)
    _check_factors(x, dense)
    rows, columns = coordinates_of(x)
    if mode == "mean":
        return _times_dense(x, dense) / x.crow_indices().diff().clamp(min=1)[:, None]
    sign = 1 if mode == "max" else -1
    with beside([rows]):
        products = _gather(dense, (columns,)) * (values_of(x) * sign)[:, None]
        return maxima(products, rows, rows >= 0, len(x)) * sign


def sampled_addmm(pattern: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Tensor:
    if pattern.layout is not CSR or is_sparse(left) or is_sparse(right):
        raise unsupported("sampled_addmm, other than of a CSR matrix and two dense ones,", pattern, left, right)
    _check_factors(left, right)
    if pattern.shape != (len(left), right.shape[1]):
        raise ShapeError(
            f"the product has shape {(len(left), right.shape[1])}, got a pattern of {tuple(pattern.shape)}"
        )
    sampled = _sampled_product(*coordinates_of(pattern), left, right.t())
    return with_values(pattern, plus(values_of(pattern), sampled, beta, alpha))


@overridable
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """An older name of `mm`."""
    return input.mm(mat2)


dsmm = spmm
