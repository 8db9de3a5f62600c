"""Dropout of elements and of whole channels, and the alpha dropout that suits SELU."""

from __future__ import annotations

from rushlight._core.declare import composite
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_floating
from rushlight._ops.nn.activations import SELU_ALPHA, SELU_SCALE
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.tensor.creation import empty_like

_TRAINING = "(Tensor input, float p=0.5, bool training=True, bool inplace=False) -> Tensor"
_EVALUATING = _TRAINING.replace("training=True", "training=False")


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueRangeError(f"the dropout probability must be between 0 and 1, got {p}")


def _drop(x: Tensor, p: float, training: bool, inplace: bool, leading: int | None, saturate: bool = False) -> Tensor:
    """One draw decides for each element, or for each position in the `leading` dimensions.

    What is dropped becomes zero, or with `saturate` SELU's lowest value, and then mean and variance are restored.
    """
    check_probability(p)
    if not training or p == 0 or not x.numel():
        return x
    check_floating(x.dtype)
    if leading is not None and x.ndim < leading:
        raise ShapeError(f"expected an input of shape (N, C, *), got {tuple(x.shape)}")
    if p == 1:
        return x.mul_(0) if inplace else x * 0
    draws = empty_like(x) if leading is None else x.new_empty(*x.shape[:leading], *[1] * (x.ndim - leading))
    kept = draws.bernoulli_(1 - p)
    if not saturate:
        return x.mul_(kept.div_(1 - p)) if inplace else x * kept.div_(1 - p)
    depth = SELU_ALPHA * SELU_SCALE
    scale = ((1 - p) * (1 + p * depth**2)) ** -0.5
    shift = (kept + (p - 1)) * (depth * scale)
    return x.mul_(kept * scale).add_(shift) if inplace else x * (kept * scale) + shift


@composite(f"dropout{_TRAINING}", module="nn")
def dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
    return _drop(x, p, training, inplace, None)


@composite(f"dropout1d{_TRAINING}", module="nn")
def dropout1d(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """`dropout` of whole channels of (N, C, L) or (C, L)."""
    if x.ndim not in (2, 3):
        raise ShapeError(f"expected (N, C, L) or (C, L), got {tuple(x.shape)}")
    return _drop(x, p, training, inplace, x.ndim - 1)


@composite(f"dropout2d{_TRAINING}", module="nn")
def dropout2d(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W)."""
    if x.ndim != 4:
        warn(f"dropout2d expects (N, C, H, W), and reads shape {tuple(x.shape)} as (N, C, *)")
    return _drop(x, p, training, inplace, 2)


@composite(f"dropout3d{_TRAINING}", module="nn")
def dropout3d(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """`dropout` of whole channels of (N, C, D, H, W) or (C, D, H, W)."""
    if x.ndim not in (4, 5):
        warn(f"dropout3d expects (N, C, D, H, W) or (C, D, H, W), and reads shape {tuple(x.shape)} as (C, *)")
    return _drop(x, p, training, inplace, 2 if x.ndim == 5 else 1)


@composite(f"alpha_dropout{_EVALUATING}", module="nn")
def alpha_dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """Dropout for `selu`, which keeps a mean of zero and a variance of one."""
    return _drop(x, p, training, inplace, None, saturate=True)


@composite(f"feature_alpha_dropout{_EVALUATING}", module="nn")
def feature_alpha_dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    """`alpha_dropout` of whole channels of (N, C, *)."""
    return _drop(x, p, training, inplace, 2, saturate=True)


@composite("feature_dropout(Tensor input, float p, bool train) -> Tensor")
def feature_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """`dropout` of whole channels of (N, C, *)."""
    return _drop(x, p, training, False, 2)


for _op in (dropout, alpha_dropout, feature_alpha_dropout):
    declare_top_level(_op, "Tensor input, float p, bool train")
    declare_top_level(_op, "Tensor input, float p, bool train", f"{_op.name}_", inplace=True)
