"""Activation functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.elementwise import FLOAT_ONLY, NUMERIC, PointwiseOp
from rushlight._core.errors import DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.generator import Generator
from rushlight._core.interpreters import thread
from rushlight._core.mutation import store_result
from rushlight._core.op import Function, Op
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check_fits, check_not_bool, check_not_negative
from rushlight._ops.operands import in_dtype, on_either, widened, zero_gradient
from rushlight._ops.pointwise import erf_kernel, exponentials
from rushlight._ops.pointwise.selection import keep, maximum, select

_SQRT_HALF = math.sqrt(0.5)
_NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# The tanh form of GELU takes the normal distribution function to be (1 + tanh(u)) / 2, with u = x (linear + cubic x²).
_LINEAR = math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR

# With these, SELU keeps a mean of zero and a variance of one (Klambauer et al., 2017).
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def _activation(name: str, *arguments: str, inplace: bool = False, also: str = "") -> Callable[[Function], Op]:
    """Declare a function of `nn.functional` that has a last argument `inplace`, and with `inplace` its `name_` too."""

    def declare(function: Function) -> Op:
        def activate(x: Tensor, *settings: Any) -> Tensor:
            if not settings[-1]:
                return function(x, *settings[:-1])
            old = x.clone() if x.requires_grad else x  # the derivative needs it
            return store_result.apply((x, function(old, *settings[:-1])))

        signature = ", ".join(["Tensor input", *arguments, "bool inplace=False"])
        op = composite(f"{name}({signature}) -> Tensor", doc=function.__doc__, module="nn", also=also)(activate)
        if inplace:
            _declare_in_place(op, also)
        return op

    return declare


def _declare_in_place(op: Op, also: str) -> None:
    schema = f"{op.name}_.nn(Tensor(a!) input{''.join(f', {arg}' for arg in op.schema.args[1:-1])}) -> Tensor(a!)"
    doc = f"In-place form of `{op.name}`."
    composite(schema, doc=doc, module="nn", also=also)(lambda *args: op.apply((*args, True)))


@pointwise(
    "_step_function(Tensor self, Tensor variable) -> Tensor",
    promote=NUMERIC,
    vjp={"self": lambda grad: grad, "variable": zero_gradient},
    decomposition=lambda steps, variable: steps.clone(),
    is_exact=True,
)
def _step_function(steps: Array, variable: Array) -> Array:
    return steps.copy()


def _stepwise_in(x: Tensor, steps: Tensor) -> Tensor:
    """Keep a piecewise linear op's gradient in the graph of x, so that a second derivative is zero and no error."""
    return _step_function(steps, x) if thread.grad_enabled and not thread.transforms else steps


def _backward_op(signature: str, function: Function, **options: Any) -> PointwiseOp:
    """Declare a derivative from one function that serves tensors and arrays alike."""
    return pointwise(f"{signature} -> Tensor", decomposition=function, **options)(function)


_keep, _select, _exp, _sigmoid = map(on_either, (keep, select, exponentials.exp, exponentials.sigmoid))

_relu_backward = _backward_op(
    "_relu_backward(Tensor grad, Tensor out)", lambda grad, out: _keep(out != 0, grad), is_exact=True, work=2
)


@pointwise(
    "relu(Tensor self) -> Tensor",
    promote=NUMERIC,
    vjp=lambda grad, out: _stepwise_in(out, gradient(_relu_backward, grad, out)),
    decomposition=lambda x: maximum(x, 0),
    inplace=True,
    is_exact=True,
    work=2,
)
def relu(x: Array) -> Array:
    """max(x, 0)."""
    return np.maximum(0, x)  # in this order -0.0 stays, as it does in machine code


@composite("relu.nn(Tensor input, bool inplace=False) -> Tensor", module="nn")
def functional_relu(x: Tensor, inplace: bool) -> Tensor:
    """max(x, 0)."""
    return x.relu_() if inplace else x.relu()


_declare_in_place(functional_relu, also="top")


@composite("tanh.nn(Tensor input) -> Tensor", module="nn")
def tanh(x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return x.tanh()


@composite("sigmoid.nn(Tensor input) -> Tensor", module="nn")
def sigmoid(x: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
    return x.sigmoid()


_hardtanh_backward = _backward_op(
    "_hardtanh_backward(Tensor grad, Tensor self, Scalar low, Scalar high)",
    lambda grad, x, low, high: _keep(~((x <= low) | (x >= high)), grad),
    is_exact=True,
)


@pointwise(
    "_hardtanh(Tensor self, Scalar low, Scalar high) -> Tensor",
    promote=NUMERIC,
    vjp=lambda grad, self, low, high: _stepwise_in(self, gradient(_hardtanh_backward, grad, self, low, high)),
    decomposition=lambda x, low, high: x.maximum(low).minimum(high),
    is_exact=True,
    work=2,
)
def _hardtanh(x: Array, low: Array, high: Array) -> Array:
    """Unlike `clamp`, it passes no gradient at the bounds."""
    return np.minimum(np.maximum(x, low), high)


@_activation("hardtanh", "Scalar min_val=-1.0", "Scalar max_val=1.0", inplace=True)
def hardtanh(x: Tensor, low: float, high: float) -> Tensor:
    """x clamped between `min_val` and `max_val`."""
    if low > high:
        raise ValueRangeError(f"min_val must not be above max_val, got {low} and {high}")
    if low < 0 and not x.dtype.is_signed:
        raise DomainError(f"{x.dtype} cannot hold the negative limit {low}")
    check_fits(low, x.dtype)
    check_fits(high, x.dtype)
    return _hardtanh(x, low, high)


@_activation("relu6")
def relu6(x: Tensor) -> Tensor:
    """x clamped between 0 and 6."""
    return _hardtanh(x, 0, 6)


_leaky_relu_backward = _backward_op(
    "_leaky_relu_backward(Tensor grad, Tensor self, Scalar slope)",
    lambda grad, x, slope: _select(x > 0, grad, grad * slope),
    is_exact=True,
    work=3,
)


@pointwise(
    "_leaky_relu(Tensor self, Scalar slope) -> Tensor",
    promote=FLOAT_ONLY,
    vjp=lambda grad, self, slope: _stepwise_in(self, gradient(_leaky_relu_backward, grad, self, slope)),
    decomposition=lambda x, slope: select(x > 0, x, x * slope),
    is_exact=True,
    work=2,
)
def _leaky_relu(x: Array, slope: Array) -> Array:
    return select.kernel(x > 0, x, x * slope)


@_activation("leaky_relu", "Scalar negative_slope=0.01", inplace=True)
def leaky_relu(x: Tensor, slope: float) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere."""
    return _leaky_relu(x, slope)


_elu_backward = _backward_op(
    "_elu_backward(Tensor grad, Tensor self, Scalar alpha)",
    lambda grad, x, alpha: _select(x > 0, grad, grad * (_exp(_keep(~(x > 0), x)) * alpha)),
)


@pointwise(
    "_elu(Tensor self, Scalar alpha) -> Tensor",
    promote=FLOAT_ONLY,
    vjp=lambda grad, self, alpha: gradient(_elu_backward, grad, self, alpha),
    decomposition=lambda x, alpha: select(x > 0, x, x.expm1() * alpha),
)
def _elu(x: Array, alpha: Array) -> Array:
    return select.kernel(x > 0, x, np.expm1(np.minimum(x, 0)) * alpha)


@_activation("elu", "Scalar alpha=1.0", inplace=True)
def elu(x: Tensor, alpha: float) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return _elu(x, alpha)


_softplus_backward = _backward_op(
    "_softplus_backward(Tensor grad, Tensor self, Scalar beta, Scalar threshold)",
    lambda grad, x, beta, threshold: _select(x * beta > threshold, grad, grad * _sigmoid(x * beta)),
)


@pointwise(
    "softplus(Tensor input, Scalar beta=1.0, Scalar threshold=20.0) -> Tensor",
    module="nn",
    promote=FLOAT_ONLY,
    vjp=lambda grad, input, beta, threshold: gradient(_softplus_backward, grad, input, beta, threshold),
    decomposition=lambda x, beta, threshold: select(x * beta > threshold, x, (x * beta).exp().log1p() / beta),
)
def softplus(x: Array, beta: Array, threshold: Array) -> Array:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`."""
    scaled = x * beta
    return np.where(scaled > threshold, x, np.log1p(np.exp(scaled)) / beta)


@pointwise(
    "logsigmoid(Tensor input) -> Tensor",
    module="nn",
    promote=FLOAT_ONLY,
    vjp=lambda grad, input: grad * (-input).sigmoid(),
    decomposition=lambda x: x.clamp(max=0) - (-x.abs()).exp().log1p(),
)
def logsigmoid(x: Array) -> Array:
    """log(sigmoid(x)), without overflow."""
    return np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x)))


@pointwise(
    "_silu(Tensor self) -> Tensor", promote=FLOAT_ONLY, decomposition=lambda x: x * x.sigmoid(), takes_complex=True
)
def _silu(x: Array) -> Array:
    return x / (1 + np.exp(-x))


def _silu_slope(grad: Any, x: Any) -> Any:
    gate = _sigmoid(x)
    return grad * (gate * (1 + x * (1 - gate)))


_silu_backward = _backward_op("_silu_backward(Tensor grad, Tensor self)", _silu_slope, takes_complex=True)
_silu.vjp("self")(lambda grad, self: gradient(_silu_backward, grad, self))


@_activation("silu")
def silu(x: Tensor) -> Tensor:
    """x * sigmoid(x), also called swish."""
    return _silu(x)


@_activation("mish")
def mish(x: Tensor) -> Tensor:
    """x * tanh(softplus(x))."""
    return in_dtype(x * softplus(widened(x)).tanh(), x.dtype)


def _normal_cdf(x: Tensor) -> Tensor:
    return (x * _SQRT_HALF).erf() * 0.5 + 0.5


@pointwise("_gelu(Tensor self) -> Tensor", promote=FLOAT_ONLY, decomposition=lambda x: x * _normal_cdf(x), work=10)
def _gelu(x: Array) -> Array:
    return erf_kernel.in_chunks(_gelu_in_place, x)


def _array_cdf(x: Array) -> Array:
    cdf = x * _SQRT_HALF
    erf_kernel.erf_in_place(cdf)
    cdf += 1
    cdf *= 0.5
    return cdf


def _gelu_in_place(x: Array) -> None:
    x *= _array_cdf(x)


def _gelu_slope_in_place(x: Array) -> None:
    cdf = _array_cdf(x)
    x *= np.exp(x * x * -0.5)
    x *= _NORMAL_PEAK
    x += cdf


@pointwise(
    "_gelu_backward(Tensor grad, Tensor self) -> Tensor",
    decomposition=lambda grad, x: grad * (_normal_cdf(x) + x * (x * x * -0.5).exp() * _NORMAL_PEAK),
    work=12,
)
def _gelu_backward(grad: Array, x: Array) -> Array:
    return grad * erf_kernel.in_chunks(_gelu_slope_in_place, x)


_gelu.vjp("self")(lambda grad, self: gradient(_gelu_backward, grad, self))


def _tanh_gate(x: Any) -> Any:
    """(1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper, and keeps its accuracy in the lower tail."""
    return _sigmoid(x * (x * x * (2 * _CUBIC) + 2 * _LINEAR))


@pointwise("_gelu_tanh(Tensor self) -> Tensor", promote=FLOAT_ONLY, decomposition=lambda x: x * _tanh_gate(x))
def _gelu_tanh(x: Array) -> Array:
    return x / (1 + np.exp(x * (x * x * (-2 * _CUBIC) - 2 * _LINEAR)))


def _gelu_tanh_slope(grad: Any, x: Any) -> Any:
    gate = _tanh_gate(x)
    return grad * (gate + gate * (1 - gate) * x * (x * x * (6 * _CUBIC) + 2 * _LINEAR))


_gelu_tanh_backward = _backward_op("_gelu_tanh_backward(Tensor grad, Tensor self)", _gelu_tanh_slope)
_gelu_tanh.vjp("self")(lambda grad, self: gradient(_gelu_tanh_backward, grad, self))


@composite('gelu(Tensor input, *, str approximate="none") -> Tensor', module="nn")
def gelu(x: Tensor, approximate: str) -> Tensor:
    """x times the standard normal distribution function at x, which `approximate="tanh"` estimates with a tanh."""
    if approximate not in ("none", "tanh"):
        raise DomainError(f"approximate must be 'none' or 'tanh', got {approximate!r}")
    return (_gelu if approximate == "none" else _gelu_tanh).apply((x,))


@_activation("selu", inplace=True, also="top")
def selu(x: Tensor) -> Tensor:
    """`elu`, scaled so that activations keep a mean of zero and a variance of one."""
    return in_dtype(_elu(widened(x), SELU_ALPHA) * SELU_SCALE, x.dtype)


@_activation("celu", "Scalar alpha=1.0", inplace=True, also="top")
def celu(x: Tensor, alpha: float) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
    if not alpha:
        raise DomainError("alpha must not be zero")
    wide = widened(x)
    return in_dtype(select(wide > 0, wide, (wide.clamp(max=0) / alpha).expm1() * alpha), x.dtype)


@_activation("hardsigmoid")
def hardsigmoid(x: Tensor) -> Tensor:
    """x / 6 + 1 / 2, clamped between 0 and 1."""
    return in_dtype(_hardtanh(widened(x) + 3, 0, 6) / 6, x.dtype)


_hardswish_backward = _backward_op(
    "_hardswish_backward(Tensor grad, Tensor self)",
    lambda grad, x: _keep(~(x <= -3), _select(x < 3, grad * (x / 3 + 0.5), grad)),
)


@pointwise(
    "_hardswish(Tensor self) -> Tensor",
    promote=FLOAT_ONLY,
    vjp=lambda grad, self: gradient(_hardswish_backward, grad, self),
    decomposition=lambda x: x * _hardtanh(x + 3, 0, 6) / 6,
)
def _hardswish(x: Array) -> Array:
    return x * np.clip(x + 3, 0, 6) / 6


@_activation("hardswish")
def hardswish(x: Tensor) -> Tensor:
    """x * hardsigmoid(x)."""
    return _hardswish(x)


@_activation("threshold", "Scalar threshold", "Scalar value", inplace=True, also="top")
def threshold(x: Tensor, limit: float, value: float) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
    check_not_bool(x.dtype)
    check_fits(value, x.dtype)
    return select(x <= (limit if x.dtype.is_floating_point else int(limit)), full((), value, x.dtype), x)


@_activation("rrelu", f"Scalar lower={1 / 8}", f"Scalar upper={1 / 3}", "bool training=False")
def rrelu(x: Tensor, lower: float, upper: float, training: bool) -> Tensor:
    """`leaky_relu` with slopes drawn between `lower` and `upper` in training, and otherwise with their mean."""
    return top_level_rrelu.function(x, lower, upper, training, None)


_declare_in_place(rrelu, also="top")


@composite(
    f"rrelu.top(Tensor input, Scalar lower={1 / 8}, Scalar upper={1 / 3}, bool training=False, "
    "Generator? generator=None) -> Tensor"
)
def top_level_rrelu(x: Tensor, lower: float, upper: float, training: bool, generator: Generator | None) -> Tensor:
    """`nn.functional.rrelu`, with a choice of generator."""
    if lower > upper:
        raise DomainError(f"lower must not be above upper, got {lower} and {upper}")
    if not training:
        return _leaky_relu(x, (lower + upper) / 2)
    # Only the elements that leak draw a slope, so that later draws are PyTorch's too.
    (leaks,) = (widened(x) <= 0).flatten().nonzero(as_tuple=True)
    slopes = full(leaks.shape, 0, dtypes.float64).uniform_(lower, upper, generator=generator)
    return x * full((x.numel(),), 1, x.dtype).index_copy(0, leaks, slopes.to(x.dtype)).view(x.shape)


@pointwise(
    "_prelu(Tensor self, Tensor slope) -> Tensor",
    promote=FLOAT_ONLY,
    vjp={
        "self": lambda grad, self, slope: select(self > 0, grad, grad * slope),
        "slope": lambda grad, self: select(self > 0, 0, grad * self),
    },
    decomposition=_leaky_relu.decomposition,
    is_exact=True,
    work=2,
)
def _prelu(x: Array, slope: Array) -> Array:
    return _leaky_relu.kernel(x, slope)


@composite("prelu(Tensor self, Tensor weight) -> Tensor", autocast="lower_precision", also="nn")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    """x where it is positive, and weight * x elsewhere, with one weight or one for each channel of (N, C, *)."""
    if weight.dtype is not x.dtype or not x.dtype.is_floating_point:
        raise DTypeError(f"the input and weight must have one floating-point dtype, got {x.dtype} and {weight.dtype}")
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise ShapeError(f"expected one weight or one for each of {channels} channels, got {tuple(weight.shape)}")
    slopes = weight.view(weight.numel(), *[1] * (x.ndim - 2)) if x.ndim else weight.view(())
    return _prelu(x, slopes)


@composite("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor", also="nn")
def hardshrink(x: Tensor, limit: float) -> Tensor:
    """Zero within `lambd` of zero, and x beyond."""
    return keep(~(widened(x).abs() <= limit), x)


@composite("softshrink(Tensor input, Scalar lambd=0.5) -> Tensor", module="nn")
def softshrink(x: Tensor, limit: float) -> Tensor:
    """x moved towards zero by `lambd`, but not past it."""
    check_not_negative("lambd", limit)
    wide = widened(x)
    return in_dtype(keep(~(wide.abs() <= limit), wide - wide.detach().sign() * limit), x.dtype)


@composite("tanhshrink(Tensor input) -> Tensor", module="nn")
def tanhshrink(x: Tensor) -> Tensor:
    """x - tanh(x)."""
    return x - x.tanh()


@composite("softsign(Tensor input) -> Tensor", module="nn")
def softsign(x: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    return x / (1 + x.abs())


@composite("glu(Tensor input, int dim=-1) -> Tensor", module="nn")
def glu(x: Tensor, dim: int) -> Tensor:
    """The first half of x along `dim`, times the sigmoid of the second half."""
    if not x.ndim or x.size(dim) % 2:
        raise ShapeError(f"dimension {dim} must have an even size, got shape {tuple(x.shape)}")
    values, gates = widened(x).split([x.size(dim) // 2] * 2, dim)
    return in_dtype(values * gates.sigmoid(), x.dtype)
