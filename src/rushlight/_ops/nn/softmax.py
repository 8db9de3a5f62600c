"""Softmax and its relatives. The largest element is taken off first, so that no exponential overflows."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import DType
from rushlight._core.layout import Shape, wrap_dim
from rushlight._core.location import warn
from rushlight._core.op import Op
from rushlight._core.sizes import generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.backward_ops import gradient
from rushlight._ops.operands import in_dtype, same_shape, widened
from rushlight._ops.reduce.reductions import _amax, _sum, sum_of_products, sums_along


def shifted(x: Tensor, dims: Shape) -> Tensor:
    return x - _amax(x, dims)


def shifted_array(x: Array, dims: Shape) -> Array:
    is_lone = dims and x.size == x.shape[dims[0]] > 0
    return x - (x.flat[x.argmax()] if is_lone else _amax.kernel(x, dims))


@primitive(
    "_softmax_backward(Tensor grad, Tensor out, int[] dims) -> Tensor",
    infer=same_shape,
    decomposition=lambda grad, out, dims: out * (grad - _sum(grad * out, dims)),
)
def softmax_backward(grad: Array, out: Array, dims: Shape) -> Array:
    slope = grad - sum_of_products(grad, out, dims)
    slope *= out
    return slope


def softmax_slope(grad: Tensor, out: Tensor, dims: Shape) -> Tensor:
    """The derivative rule of a softmax that gave `out`."""
    return gradient(softmax_backward, grad, out, dims)


@primitive("_softmax(Tensor self, int[] dims) -> Tensor", infer=same_shape, vjp=softmax_slope, work=6)
def softmax_along(x: Array, dims: Shape) -> Array:
    powers = np.exp(shifted_array(x, dims))
    powers *= 1.0 / sums_along(powers, dims)
    return powers


@softmax_along.decomposes
def _softmax(x: Tensor, dims: Shape) -> Tensor:
    powers = shifted(x, dims).exp()
    return powers * _sum(powers, dims).reciprocal()


@primitive(
    "_log_softmax(Tensor self, int[] dims) -> Tensor",
    infer=same_shape,
    work=6,
)
def log_softmax_along(x: Array, dims: Shape) -> Array:
    x = shifted_array(x, dims)
    x -= np.log(sums_along(np.exp(x), dims))
    return x


@primitive(
    "_log_softmax_backward(Tensor grad, Tensor out, int[] dims) -> Tensor",
    infer=same_shape,
    decomposition=lambda grad, out, dims: grad - out.exp() * _sum(grad, dims),
)
def _log_softmax_backward(grad: Array, out: Array, dims: Shape) -> Array:
    return grad - np.exp(out) * _sum.kernel(grad, dims)


log_softmax_along.vjp("self")(lambda grad, out, dims: gradient(_log_softmax_backward, grad, out, dims))


@log_softmax_along.decomposes
def _log_softmax(x: Tensor, dims: Shape) -> Tensor:
    x = shifted(x, dims)
    return x - _sum(x.exp(), dims).log()


def _along(op: Op, x: Tensor, dim: int | None, dtype: DType | None) -> Tensor:
    if dim is None:
        dim = 0 if x.ndim in (0, 1, 3) else 1
        warn(f"no dim was given for the softmax, so dim={dim} is taken; pass the one that you mean")
    if dtype is not None:
        x = in_dtype(x, dtype)
    own = x._layout
    dim = wrap_dim(dim, own.ndim)
    if not generic(own.numel):
        return in_dtype(widened(x).clone(), own.dtype)
    return in_dtype(op.apply((widened(x), (dim,) if own.ndim else ())), own.dtype)


@composite("softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", also="special")
def softmax(x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
    return _along(softmax_along, x, dim, dtype)


@composite("log_softmax.int(Tensor self, int dim, ScalarType? dtype=None) -> Tensor", also="special")
def log_softmax(x: Tensor, dim: int, dtype: DType | None) -> Tensor:
    """The logarithm of `softmax`, accurate however small the probability is."""
    return _along(log_softmax_along, x, dim, dtype)


_OPTIONAL_DIM = "(Tensor input, int? dim=None, int _stacklevel=3, ScalarType? dtype=None) -> Tensor"


@composite(f"softmax.nn{_OPTIONAL_DIM}", module="nn")
def functional_softmax(x: Tensor, dim: int | None, _stacklevel: int, dtype: DType | None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
    return _along(softmax_along, x, dim, dtype)


@composite(f"log_softmax.nn{_OPTIONAL_DIM}", module="nn")
def functional_log_softmax(x: Tensor, dim: int | None, _stacklevel: int, dtype: DType | None) -> Tensor:
    """The logarithm of `softmax`, accurate however small the probability is."""
    return _along(log_softmax_along, x, dim, dtype)


@composite("softmin(Tensor input, int? dim=None, int _stacklevel=3, ScalarType? dtype=None) -> Tensor", module="nn")
def softmin(x: Tensor, dim: int | None, _stacklevel: int, dtype: DType | None) -> Tensor:
    """The softmax of -x."""
    return functional_softmax(-x, dim, dtype=dtype)


@composite(
    "gumbel_softmax(Tensor logits, Any tau=1, bool hard=False, float eps=1e-10, int dim=-1) -> Tensor", module="nn"
)
def gumbel_softmax(logits: Tensor, temperature: Tensor | float, hard: bool, eps: float, dim: int) -> Tensor:
    """A differentiable sample of a class: the softmax of (logits + Gumbel noise) / tau.

    A `hard` one is one-hot, and has the gradient of the soft one.
    """
    if eps != 1e-10:
        warn("eps is deprecated and has no effect")
    noise = -logits.new_empty(logits.shape).exponential_().log()
    soft = ((logits + noise) / temperature).softmax(dim)
    if not hard:
        return soft
    fixed = soft.detach()
    classes = iota(soft.size(dim)).view(-1, *[1] * (soft.ndim - dim % soft.ndim - 1)) if soft.ndim else 0
    return in_dtype(fixed.argmax(dim, True) == classes, soft.dtype) - fixed + soft
