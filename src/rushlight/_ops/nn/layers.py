"""Linear maps, lookup tables and dropout."""

from __future__ import annotations

import math

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Layout, broadcast_strides, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.index.gather import _gather, _scatter, positions
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.views import transpose, with_shape
from rushlight._ops.tensor.creation import empty_like


def _infer_linear(x: Layout, weight: Layout, bias: Layout | None) -> Layout:
    if not x.ndim or weight.ndim not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise ShapeError(f"expected an input (*, in) and a weight (out, in), got {x.shape} and {weight.shape}")
    for name, other in (("weight", weight), ("bias", bias)):
        if other is not None and other.dtype is not x.dtype:
            raise DTypeError(f"the input and the {name} must have the same dtype, got {x.dtype} and {other.dtype}")
    if x.dtype is dtypes.bool:
        raise DTypeError("expected integer or float operands, got torch.bool")
    shape = (*x.shape[:-1], *weight.shape[:-1])
    if bias is not None:
        broadcast_strides(bias, shape)
    return layout(shape, x.dtype)


@primitive(
    "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    module="nn",
    infer=_infer_linear,
    vjp={"bias": lambda grad: grad},
)
def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    """x @ weight.T + bias, over the last dimension of x."""
    if x.ndim == weight.ndim == 2:
        result = _matmul.kernel(x, weight.T)
    else:
        result = _matmul.kernel(_as_rows(x), _as_rows(weight).T).reshape(x.shape[:-1] + weight.shape[:-1])
    if bias is not None:
        result += bias
    return result


def _as_rows(x: Array, leading: int = -1) -> Array:
    """The dimensions before `leading` become the rows, and the rest the columns."""
    return x.reshape(math.prod(x.shape[:leading]), math.prod(x.shape[leading:]))


def _as_matrix(x: Tensor, leading: int = -1) -> Tensor:
    """`_as_rows` of a tensor."""
    shape = x._layout.shape
    return with_shape(x, (math.prod(shape[:leading]), math.prod(shape[leading:])))


@linear.decomposes
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product, shape = _matmul(_as_matrix(x), _as_matrix(weight).t()), (*x.shape[:-1], *weight.shape[:-1])
    if bias is not None and bias.ndim == 1 and weight.ndim == 2:
        return with_shape(product + bias, shape)  # added to the matrix, it becomes part of the product's routine
    return with_shape(product, shape) if bias is None else with_shape(product, shape) + bias


linear.pins_operand = lambda position, x: position == 1 or len(x._layout.shape) != 2


@linear.vjp("input")
def _linear_input_vjp(grad: Tensor, input_layout: Layout, weight: Tensor) -> Tensor:
    return with_shape(_matmul.apply((_as_matrix(grad, input_layout.ndim - 1), _as_matrix(weight))), input_layout.shape)


@linear.vjp("weight")
def _linear_weight_vjp(grad: Tensor, input: Tensor, weight_layout: Layout) -> Tensor:
    columns = transpose.apply((_as_matrix(grad, input.ndim - 1), 0, 1))
    return with_shape(_matmul.apply((columns, _as_matrix(input))), weight_layout.shape)


@linear.vjp_kernel("input")
def _linear_input_kernel(grad: Array, input_layout: Layout, weight: Array) -> Array:
    if grad.ndim == weight.ndim == 2:
        return _matmul.kernel(grad, weight)
    return _matmul.kernel(_as_rows(grad, input_layout.ndim - 1), _as_rows(weight)).reshape(input_layout.shape)


@linear.vjp_kernel("weight")
def _linear_weight_kernel(grad: Array, input: Array, weight_layout: Layout) -> Array:
    if grad.ndim == input.ndim == 2:
        return _matmul.kernel(grad.T, input)
    return _matmul.kernel(_as_rows(grad, input.ndim - 1).T, _as_rows(input)).reshape(weight_layout.shape)


linear.vjp_kernel("bias")(lambda grad: grad)


@primitive(
    "_embedding(Tensor weight, Tensor rows, int? padding, bool by_frequency) -> Tensor",
    infer=lambda weight, rows, *_: layout((*rows.shape, weight.shape[1]), weight.dtype),
    decomposition=lambda weight, rows, *_: _gather(weight, (rows,)),
    moves_only=True,
)
def _embedding(weight: Array, rows: Array, padding: int | None, by_frequency: bool) -> Array:
    return _gather.kernel(weight, (rows,))


def _uses(rows: Tensor, count: int) -> Tensor:
    """A column that says how often each row of a table is looked up."""
    return _scatter(full((count, 1), 0, dtypes.int64), (rows,), full((*rows.shape, 1), 1, dtypes.int64), True)


@_embedding.vjp("weight")
def _embedding_vjp(
    grad: Tensor, weight_layout: Layout, rows: Tensor, padding: int | None, by_frequency: bool
) -> Tensor:
    if padding is not None:
        grad = keep((rows != padding).unsqueeze(-1), grad)
    total = _scatter(full(weight_layout.shape, 0, grad.dtype), (rows,), grad, True)
    return total / _uses(rows, weight_layout.shape[0]).clamp(min=1) if by_frequency else total


def padding_row(padding_idx: int | None, count: int) -> int | None:
    """The padding row of a table, counted from the front."""
    if padding_idx is not None and not -count <= padding_idx < count:
        raise ValueRangeError(f"padding_idx must be one of the {count} rows, got {padding_idx}")
    return None if padding_idx is None else padding_idx % count


@composite(
    "embedding(Tensor input, Tensor weight, int? padding_idx=None, float? max_norm=None, float norm_type=2.0, "
    "bool scale_grad_by_freq=False, bool sparse=False) -> Tensor",
    module="nn",
)
def embedding(
    indices: Tensor,
    weight: Tensor,
    padding_idx: int | None,
    max_norm: float | None,
    norm_type: float,
    by_frequency: bool,
    sparse: bool,
) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient, and `scale_grad_by_freq` divides each row's by how often it is used.
    With `max_norm`, a longer row that is used is first shortened to that norm, in place. The gradient is dense
    even with `sparse`, and has the same values.
    """
    if indices.dtype not in (dtypes.int64, dtypes.int32):
        raise DTypeError(f"the indices must be torch.int64 or torch.int32, got {indices.dtype}")
    if weight.ndim != 2:
        raise ShapeError(f"the weight must be a matrix, got shape {tuple(weight.shape)}")
    count = weight.shape[0]
    padding, rows = padding_row(padding_idx, count), positions(indices, 0, count)
    if max_norm is not None:
        table = weight.detach()
        norms = table.norm(norm_type, 1, True)
        table.mul_(select((_uses(rows, count) > 0) & (norms > max_norm), max_norm / (norms + 1e-7), 1))
    return _embedding.apply((weight, rows, padding, by_frequency))


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueRangeError(f"the dropout probability must be between 0 and 1, got {p}")


@composite("dropout(Tensor input, float p=0.5, bool training=True, bool inplace=False) -> Tensor", module="nn")
def dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
    check_probability(p)
    if not training or p == 0:
        return x
    if not x.dtype.is_floating_point:
        raise DTypeError(f"expected a floating-point dtype, got {x.dtype}")
    factor = 0 if p == 1 else empty_like(x).bernoulli_(1 - p).div_(1 - p)
    return x.mul_(factor) if inplace else x * factor
