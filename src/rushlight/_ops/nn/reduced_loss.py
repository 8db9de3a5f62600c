"""The reductions that all losses share, and ops that are a loss of each element together with its reduction."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rushlight._core.declare import primitive
from rushlight._core.errors import DTypeError, ValueRangeError
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function, KernelOp
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check_floating

_OPERANDS = "Tensor self, Tensor target, str reduction, float setting"


def check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "none", "sum"):
        raise ValueRangeError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")


def reduce_losses(losses: Tensor, reduction: str, weights: Tensor | None = None) -> Tensor:
    """With `weights`, which the losses already include, the mean is a weighted one."""
    if losses._layout.dtype.is_complex:
        raise DTypeError(f"expected real operands, got {losses.dtype}; use abs(), .real or view_as_real()")
    if reduction == "mean":
        return losses.mean() if weights is None else losses.sum() / weights.sum()
    check_reduction(reduction)
    return losses if reduction == "none" else losses.sum()


def are_alike(x: Tensor, target: Tensor) -> bool:
    """Whether an op from `reduced_loss` takes them."""
    own, other = x._layout, target._layout
    return own.dtype is other.dtype and own.dtype.is_floating_point and own.shape == other.shape


def _infer(x: Layout, target: Layout, reduction: str, setting: float) -> Layout:
    check_floating(x.dtype)
    check_reduction(reduction)
    return x.packed() if reduction == "none" else layout((), x.dtype)


def reduced_loss(name: str, losses: Function, slope: Function, target_slope: Function | None = None) -> KernelOp:
    """Declare the op, and one for its derivative. By default the target's slope is the opposite of the input's.

    Each function takes the input and the target, as tensors or as arrays, and a setting such as Huber's delta.
    """

    def kernel(x: Array, target: Array, reduction: str, setting: float) -> Array:
        found = np.asarray(losses(x, target, setting))
        return found if reduction == "none" else np.add.reduce(found, None) / (x.size if reduction == "mean" else 1)

    def decomposition(x: Tensor, target: Tensor, reduction: str, setting: float) -> Tensor:
        return reduce_losses(losses(x, target, setting), reduction)

    def backward(grad: Any, x: Any, target: Any, reduction: str, setting: float, of_target: bool) -> Any:
        share = grad / math.prod(x.shape) if reduction == "mean" else grad
        if of_target and target_slope is not None:
            return target_slope(x, target, setting) * share
        return slope(x, target, setting) * (-share if of_target else share)

    backward_op = primitive(
        f"{name}_backward(Tensor grad, {_OPERANDS}, bool of_target) -> Tensor",
        infer=lambda grad, x, *_: x.packed(),
        decomposition=backward,
    )(backward)

    def rule(of_target: bool) -> Function:
        return lambda grad, self, target, reduction, setting: gradient(
            backward_op, grad, self, target, reduction, setting, of_target
        )

    rules = {"self": rule(False), "target": rule(True)}
    return primitive(f"{name}({_OPERANDS}) -> Tensor", infer=_infer, decomposition=decomposition, vjp=rules)(kernel)
