"""The rarer activation functions: scaled, piecewise linear, learned, gated and random ones."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.dtypes import DType
from rushlight._core.elementwise import FLOAT_ONLY
from rushlight._core.errors import DomainError, DTypeError, ShapeError
from rushlight._core.generator import Generator
from rushlight._core.location import warn
from rushlight._core.op import Function
from rushlight._core.registry import OPS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.nn.activations import _activate, _elu, _hardtanh, _leaky_relu
from rushlight._ops.nn.softmax import functional_softmax
from rushlight._ops.pointwise.operands import check_fits
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.reduce.reductions import in_dtype, widened

# With these, SELU keeps a mean of zero and a variance of one (Klambauer et al., 2017).
SELU_ALPHA = 1.6732632423543772
SELU_SCALE = 1.0507009873554805


def _activation(name: str, *arguments: str) -> Callable[[Function], Function]:
    """Declare a function of `nn.functional` that also takes `inplace`."""

    def declare(function: Function) -> Function:
        def activate(x: Tensor, *settings: Any) -> Tensor:
            return _activate(function, x, settings[-1], *settings[:-1])

        activate.__doc__ = function.__doc__
        signature = ", ".join(["Tensor input", *arguments, "bool inplace=False"])
        composite(f"{name}({signature}) -> Tensor", module="nn")(activate)
        return function

    return declare


@_activation("selu")
def selu(x: Tensor) -> Tensor:
    """`elu`, scaled so that activations keep a mean of zero and a variance of one."""
    return in_dtype(_elu(widened(x), SELU_ALPHA) * SELU_SCALE, x.dtype)


@_activation("celu", "Scalar alpha=1.0")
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


@pointwise(
    "_hardswish(Tensor self) -> Tensor",
    promote=FLOAT_ONLY,
    vjp=lambda grad, self: keep(~(self <= -3), select(self < 3, grad * (widened(self) / 3 + 0.5), grad)),
    decomposition=lambda x: x * _hardtanh(x + 3, 0, 6) / 6,
)
def _hardswish(x: Array) -> Array:
    return x * np.clip(x + 3, 0, 6) / 6


@_activation("hardswish")
def hardswish(x: Tensor) -> Tensor:
    """x * hardsigmoid(x)."""
    return _hardswish(x)


@_activation("threshold", "Scalar threshold", "Scalar value")
def threshold(x: Tensor, limit: float, value: float) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
    if x.dtype is dtypes.bool:
        raise DTypeError("expected integers or floats, got torch.bool")
    check_fits(value, x.dtype)
    return select(x <= (limit if x.dtype.is_floating_point else int(limit)), full((), value, x.dtype), x)


def leak_randomly(x: Tensor, lower: float, upper: float, training: bool, generator: Generator | None) -> Tensor:
    """Only the elements that leak draw a slope, so that later draws are PyTorch's too."""
    if lower > upper:
        raise DomainError(f"lower must not be above upper, got {lower} and {upper}")
    if not training:
        return _leaky_relu(x, (lower + upper) / 2)
    (leaks,) = (widened(x) <= 0).flatten().nonzero(as_tuple=True)
    slopes = full(leaks.shape, 0, dtypes.float64).uniform_(lower, upper, generator=generator)
    return x * full((x.numel(),), 1, x.dtype).index_copy(0, leaks, slopes.to(x.dtype)).view(x.shape)


@_activation("rrelu", f"Scalar lower={1 / 8}", f"Scalar upper={1 / 3}", "bool training=False")
def rrelu(x: Tensor, lower: float, upper: float, training: bool) -> Tensor:
    """`leaky_relu` with slopes drawn between `lower` and `upper` in training, and otherwise with their mean."""
    return leak_randomly(x, lower, upper, training, None)


def _declare_in_place(name: str, overload: str = "") -> None:
    op = OPS[name + overload]
    arguments = "".join(f", {arg}" for arg in op.schema.args[1:-1])

    def in_place(*args: Any) -> Tensor:
        return op.apply((*args, True))

    in_place.__doc__ = f"In-place form of `{name}`."
    composite(f"{name}_.nn(Tensor(a!) input{arguments}) -> Tensor(a!)", module="nn")(in_place)


_declare_in_place("relu", ".nn")
for _name in ("celu", "elu", "hardtanh", "leaky_relu", "rrelu", "selu", "threshold"):
    _declare_in_place(_name)


@composite("prelu(Tensor self, Tensor weight) -> Tensor")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    """x where it is positive, and weight * x elsewhere, with one weight or one for each channel of (N, C, *)."""
    if weight.dtype is not x.dtype or not x.dtype.is_floating_point:
        raise DTypeError(f"the input and weight must have one floating-point dtype, got {x.dtype} and {weight.dtype}")
    channels = x.shape[1] if x.ndim > 1 else 1
    if weight.ndim > 1 or weight.numel() not in (1, channels):
        raise ShapeError(f"expected one weight or one for each of {channels} channels, got {tuple(weight.shape)}")
    positive = x > 0
    slopes = weight.view(weight.numel(), *[1] * (x.ndim - 2)) if x.ndim else weight.view(())
    return keep(positive, x) + keep(~positive, x) * slopes


@composite("hardshrink(Tensor self, Scalar lambd=0.5) -> Tensor")
def hardshrink(x: Tensor, limit: float) -> Tensor:
    """Zero within `lambd` of zero, and x beyond."""
    return keep(~(widened(x).abs() <= limit), x)


@composite("softshrink(Tensor input, Scalar lambd=0.5) -> Tensor", module="nn")
def softshrink(x: Tensor, limit: float) -> Tensor:
    """x moved towards zero by `lambd`, but not past it."""
    if not limit >= 0:
        raise DomainError(f"lambd must not be negative, got {limit}")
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
    half, wide = x.size(dim) // 2, widened(x)
    return in_dtype(wide.narrow(dim, 0, half) * wide.narrow(dim, half, half).sigmoid(), x.dtype)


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
