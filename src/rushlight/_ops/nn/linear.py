"""Linear and bilinear layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight._core.declare import composite, primitive
from rushlight._core.dtypes import HALVES, DType, float32
from rushlight._core.errors import ShapeError
from rushlight._core.interpreters import Precision, thread
from rushlight._core.layout import Layout, broadcast_strides, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import converted
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check_not_bool, check_same_dtype
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.operands import dtype_of, widened
from rushlight._ops.shape.views import with_shape

_LARGE_WEIGHT = 1 << 15  # elements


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


def _autocast(*args: Any, **kwargs: Any) -> Precision | Callable[[DType], Tensor]:
    """Where nothing needs a cast copy of a large weight, the product rounds the weight as it reads it."""
    if kwargs or len(args) not in (2, 3) or thread.grad_enabled or thread.transforms or thread.tracer is not None:
        return "lower_precision"
    x, weight, bias = args[0], args[1], args[2] if len(args) == 3 else None
    given = (x, weight) if bias is None else (x, weight, bias)
    if not all(isinstance(each, Tensor) and each.dtype in (float32, *HALVES) and not each.is_sparse for each in given):
        return "lower_precision"
    fits = weight.ndim == 2 and x.shape[-1:] == weight.shape[1:] and (bias is None or bias.shape == weight.shape[:1])
    if not (fits and weight.dtype is float32 and weight.device.type == "cpu" and weight.numel() >= _LARGE_WEIGHT):
        return "lower_precision"
    return lambda dtype: _linear_rounded.apply((x.to(dtype), weight, None if bias is None else bias.to(dtype), dtype))


@primitive(
    "linear(Tensor input, Tensor weight, Tensor? bias=None) -> Tensor",
    module="nn",
    infer=_infer_linear,
    vjp={"bias": lambda grad: grad},
    takes_complex=True,
    autocast=_autocast,
    pins_operand=lambda position, x: position == 1 or len(x._layout.shape) != 2,
)
def linear(x: Array, weight: Array, bias: Array | None) -> Array:
    """x @ weight.T + bias, over the last dimension of x."""
    if x.ndim == weight.ndim == 2:
        result = _matmul.kernel(x, weight.T)
    elif x.ndim == 1 and weight.ndim == 2:
        result = _matmul.kernel(x[None], weight.T)[0]
    else:
        result = _matmul.kernel(_as_rows(x), _as_rows(weight).T).reshape(x.shape[:-1] + weight.shape[:-1])
    if bias is not None:
        result += bias
    return result


def _as_rows(x: Array) -> Array:
    """The leading dimensions become one."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _as_matrix(x: Tensor) -> Tensor:
    """`_as_rows` of a tensor."""
    shape = x._layout.shape
    return with_shape(x, (math.prod(shape[:-1]), shape[-1]))


@linear.decomposes
def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product, shape = _matmul(_as_matrix(x), _as_matrix(weight).t()), (*x.shape[:-1], *weight.shape[:-1])
    if bias is not None and bias.ndim == 1 and weight.ndim == 2:
        return with_shape(product + bias, shape)  # added to the matrix, it becomes part of the product's routine
    return with_shape(product, shape) if bias is None else with_shape(product, shape) + bias


@primitive(
    "_linear_rounded(Tensor input, Tensor weight, Tensor? bias, ScalarType dtype) -> Tensor",
    infer=lambda x, weight, bias, dtype: layout((*x.shape[:-1], weight.shape[0]), dtype),
    decomposition=lambda x, weight, bias, dtype: _linear(x, weight.to(dtype).float(), bias),
)
def _linear_rounded(x: Array, weight: Array, bias: Array | None, dtype: DType) -> Array:
    """`linear` with a float32 weight that is first rounded to the others' dtype."""
    return linear.kernel(x, converted(weight, dtype).astype(x.dtype), bias)


@primitive(
    "_linear_input(Tensor grad, Tensor weight) -> Tensor",
    infer=lambda grad, weight: layout((*grad.shape[:-1], weight.shape[1]), grad.dtype),
    takes_complex=True,
)
def linear_input(grad: Array, weight: Array) -> Array:
    """The gradient of `linear`'s input. These three ops are each other's derivatives."""
    return linear.kernel(grad, weight.T, None)


@linear_input.decomposes
def _linear_input(grad: Tensor, weight: Tensor) -> Tensor:
    return with_shape(_matmul(_as_matrix(grad), weight), (*grad.shape[:-1], weight.shape[1]))


@primitive(
    "_linear_weight(Tensor grad, Tensor input) -> Tensor",
    infer=lambda grad, x: layout((grad.shape[-1], x.shape[-1]), grad.dtype),
    decomposition=lambda grad, x: _matmul(_as_matrix(grad).t(), _as_matrix(x)),
    takes_complex=True,
)
def linear_weight(grad: Array, x: Array) -> Array:
    """The gradient of `linear`'s weight."""
    return _matmul.kernel(grad.T, x) if x.ndim == 2 else _matmul.kernel(_as_rows(grad).T, _as_rows(x))


linear_input.vjp("grad")(lambda outer, weight: linear.apply((outer, weight, None)))
linear_input.vjp("weight")(lambda outer, grad: gradient(linear_weight, grad, outer))
linear_weight.vjp("grad")(lambda outer, input: linear.apply((input, outer, None)))
linear_weight.vjp("input")(lambda outer, grad: gradient(linear_input, grad, outer))


@linear.vjp("input")
def _linear_input_vjp(grad: Tensor, weight: Tensor) -> Tensor:
    return gradient(linear_input, grad, weight) if weight._layout.ndim == 2 else grad.unsqueeze(-1) * weight


@linear.vjp("weight")
def _linear_weight_vjp(grad: Tensor, input: Tensor, weight_layout: Layout) -> Tensor:
    if weight_layout.ndim == 2:
        return gradient(linear_weight, grad, input)
    return gradient(linear_weight, grad.unsqueeze(-1), input).squeeze(0)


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
