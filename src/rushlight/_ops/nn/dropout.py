"""Dropout of elements and of whole channels, and the alpha dropout that suits SELU."""

from __future__ import annotations

import functools

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise
from rushlight._core.dtypes import DType, computed_in
from rushlight._core.elementwise import as_element
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.generator import default_generator
from rushlight._core.layout import Layout, layout
from rushlight._core.location import warn
from rushlight._core.mutation import store_result
from rushlight._core.op import quietly
from rushlight._core.sizes import generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.checks import check_floating
from rushlight._ops.nn.activations import SELU_ALPHA, SELU_SCALE
from rushlight._ops.nn.top_level import declare_top_level
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import CONDITIONAL, select
from rushlight._ops.random.streams import trials
from rushlight._ops.shape.copies import in_order_of

_TRAINING = "(Tensor input, float p=0.5, bool training=True, bool inplace=False) -> Tensor"
_EVALUATING = _TRAINING.replace("training=True", "training=False")


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueRangeError(f"the dropout probability must be between 0 and 1, got {p}")


@pointwise(
    "_dropped(Tensor kept, Tensor self, Scalar boost) -> Tensor",
    promote=CONDITIONAL,
    decomposition=lambda kept, x, boost: select(kept, x * boost, x * 0),
    is_exact=True,
    work=2,
)
def dropped(kept: Array, x: Array, boost: Array) -> Array:
    """x times `boost` where it is kept, and times zero elsewhere. A graph stores only the bools for the derivative."""
    return x * (kept * boost)


dropped.vjp("self")(lambda grad, kept, boost: dropped.apply((kept, grad, boost)))


@functools.lru_cache(maxsize=256)
def boost_for(p: float, dtype: DType) -> float:
    """1 / (1 - p), rounded as a tensor of that dtype would hold it."""
    return 0.0 if p == 1 else float(quietly(as_element, 1 / as_element(1 - p, computed_in(dtype)), dtype))


def survivors(like: Layout, p: float) -> Tensor:
    """Which elements are kept. As in PyTorch, nothing is drawn if none is."""
    return full(like.shape, False, dtypes.bool) if p == 1 else trials(default_generator, like, 1 - p)


def _drop(x: Tensor, p: float, training: bool, inplace: bool, leading: int | None, saturate: bool = False) -> Tensor:
    """One draw decides for each element, or for each position in the `leading` dimensions.

    What is dropped becomes zero, or with `saturate` SELU's lowest value, and then mean and variance are restored.
    """
    check_probability(p)
    own = x._layout
    if not training or p == 0 or not generic(own.numel):
        return x
    check_floating(own.dtype)
    if leading is not None and own.ndim < leading:
        raise ShapeError(f"expected an input of shape (N, C, *), got {own.shape}")
    like = own.packed() if leading is None else layout(own.shape[:leading] + (1,) * (own.ndim - leading), own.dtype)
    if saturate and p < 1:
        kept, depth = in_dtype(survivors(like, p), own.dtype), SELU_ALPHA * SELU_SCALE
        scale = ((1 - p) * (1 + p * depth**2)) ** -0.5
        result = x * (kept * scale) + (kept + (p - 1)) * (depth * scale)
    else:
        result = dropped.apply((survivors(like, p), x, boost_for(p, own.dtype)))
    if inplace:
        return store_result.apply((x, result))
    return result if leading is None and p < 1 else in_order_of(result, x)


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
