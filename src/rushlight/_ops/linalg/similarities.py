"""How alike the vectors in two tensors are."""

from __future__ import annotations

import numpy as np

from rushlight._core.declare import composite
from rushlight._core.dtypes import HALVES
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.layout import broadcast_shape, wrap_dim
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import Literal, constant
from rushlight._ops.index.gather import _gather
from rushlight._ops.nn.layers import linear
from rushlight._ops.pointwise.operands import dtype_of, in_dtype
from rushlight._ops.reduce.reductions import widened
from rushlight._ops.shape.views import replaced


@composite("cosine_similarity(Tensor x1, Tensor x2, int dim=1, float eps=1e-08) -> Tensor", module="nn")
def cosine_similarity(first: Tensor, second: Tensor, dim: int, eps: float) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
    if eps < 0:
        raise DomainError(f"eps must not be negative, got {eps}")
    dtype, shape = dtype_of(first, second), broadcast_shape(first.shape, second.shape)
    if dtype.is_complex:
        raise DTypeError(f"expected real operands, got {dtype}")
    dim = wrap_dim(dim, len(shape))

    def direction(x: Tensor) -> Tensor:
        x = widened(in_dtype(x, dtype))
        if shape:
            x = x.expand(replaced((1,) * (len(shape) - x.ndim) + x.shape, dim, shape[dim]))
        norms = x.norm(2, dim, True)
        return x / (norms + (eps - norms.detach()).clamp(min=0))

    return in_dtype((direction(first) * direction(second)).sum(dim), dtype)


@composite(
    "pairwise_distance(Tensor x1, Tensor x2, float p=2.0, float eps=1e-06, bool keepdim=False) -> Tensor", module="nn"
)
def pairwise_distance(first: Tensor, second: Tensor, p: float, eps: float, keepdim: bool) -> Tensor:
    """The p-norm of x1 - x2 + eps over the last dimension."""
    return (first - second + eps).norm(p, -1, keepdim)


@composite("pdist(Tensor input, float p=2.0) -> Tensor", module="nn")
def pdist(x: Tensor, p: float) -> Tensor:
    """The p-norm distance from each row of a matrix to each later one, as a vector."""
    if x.ndim != 2:
        raise ShapeError(f"expected a matrix, got shape {tuple(x.shape)}")
    if not p >= 0:
        raise DomainError(f"p must not be negative, got {p}")
    earlier, later = (_gather(x, (constant(Literal(rows)),)) for rows in np.triu_indices(len(x), 1))
    return (earlier - later).norm(p, 1) if x.shape[1] else widened(earlier).sum(1).to(x.dtype)


@composite("bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor", module="nn")
def bilinear(first: Tensor, second: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, over the last dimension of the inputs."""
    if (
        weight.ndim != 3
        or first.shape != (*first.shape[:-1], weight.shape[1])
        or second.shape != (*first.shape[:-1], weight.shape[2])
        or (bias is not None and bias.shape != weight.shape[:1])
    ):
        shapes = ", ".join(str(tuple(each.shape)) for each in (first, second, weight, bias) if each is not None)
        raise ShapeError(f"expected shapes (*, in1), (*, in2), (out, in1, in2) and (out), got {shapes}")
    dtype = first.dtype
    if not dtype is second.dtype is weight.dtype:
        raise DTypeError(f"the inputs and weight must have one dtype, got {dtype}, {second.dtype} and {weight.dtype}")
    if dtype in HALVES:
        result = bilinear.function(widened(first), widened(second), widened(weight), bias)
        return result.to(dtype if bias is None else dtype_of(first, bias))
    forms = linear(second, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (forms * first.unsqueeze(-2)).sum(-1, dtype=first.dtype)
    return result if bias is None else result + bias
