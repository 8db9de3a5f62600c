"""Linear and bilinear layers."""

from __future__ import annotations

import math

from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import HALVES
from rushlight._core.errors import ShapeError
from rushlight._core.layout import Layout, broadcast_strides, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_not_bool, check_same_dtype
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.operands import dtype_of, widened
from rushlight._ops.shape.views import transpose, with_shape


def _infer_linear(x: Layout, weight: Layout, bias: Layout | None) -> Layout:
    if not x.ndim or weight.ndim not in (1, 2) or x.shape[-1] != weight.shape[-1]:
        raise ShapeError(f"expected an input (*, in) and a weight (out, in), got {x.shape} and {weight.shape}")
    check_same_dtype("the input and the weight", x, weight)
    check_same_dtype("the input and the bias", x, bias)
    check_not_bool(x.dtype)
    shape = (*x.shape[:-1], *weight.shape[:-1])
    if bias is not None:
        broadcast_strides(bias, shape)
    return layout(shape, x.dtype)


@primitive(
    "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    module="nn",
    infer=_infer_linear,
    vjp={"bias": lambda grad: grad},
    takes_complex=True,
    autocast="lower_precision",
    pins_operand=lambda position, x: position == 1 or len(x._layout.shape) != 2,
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


@composite(
    "bilinear(Tensor input1, Tensor input2, Tensor weight, Tensor? bias=None) -> Tensor", module="nn", also="top"
)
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
    check_same_dtype("the inputs and weight", first, second, weight)
    if dtype in HALVES:
        result = bilinear.function(widened(first), widened(second), widened(weight), bias)
        return result.to(dtype if bias is None else dtype_of(first, bias))
    forms = linear(second, weight.flatten(0, 1)).unflatten(-1, weight.shape[:2])
    result = (forms * first.unsqueeze(-2)).sum(-1, dtype=first.dtype)
    return result if bias is None else result + bias
