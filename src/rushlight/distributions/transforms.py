"""Maps of values that know their inverse, and how they change volumes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rushlight import linalg
from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import Shape, Size, broadcast_shape
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.nn.activations import logsigmoid, softplus
from rushlight._ops.shape.cat_split import cat
from rushlight.distributions import constraints
from rushlight.distributions._transform import (
    CatTransform,
    Comparable,
    ComposeTransform,
    IndependentTransform,
    StackTransform,
    Transform,
    _InverseTransform,  # noqa: F401 (libraries look for it here)
    _reinterpreted,
)
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import (
    _sum_rightmost,
    _triangle_size,
    broadcast_all,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]

identity_transform = ComposeTransform([])


def _inside_unit_interval(x: Tensor) -> Tensor:
    limits = finfo(x.dtype)
    return x.clamp(limits.tiny, 1 - limits.eps)


class _Increasing(Comparable):
    domain: Any = constraints.real
    bijective, sign = True, 1


class ExpTransform(_Increasing):
    """y = exp(x)."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


class SigmoidTransform(_Increasing):
    """y = 1 / (1 + exp(-x)), kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)


class SoftplusTransform(_Increasing):
    """y = log(1 + exp(x))."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


class TanhTransform(_Increasing):
    """y = tanh(x). The inverse is infinite where y has rounded to 1, which `cache_size=1` avoids."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (logsigmoid(2 * x) - x) + math.log(4)


class AbsTransform(Comparable):
    """y = |x|, whose inverse gives the positive x."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class _Broadcasting(Comparable):
    """An invertible map of each element, whose settings broadcast with its argument."""

    bijective = True

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size(
            broadcast_shape(tuple(shape), *(each.shape for each in self._settings() if isinstance(each, Tensor)))
        )

    inverse_shape = forward_shape


class PowerTransform(_Broadcasting):
    """y = x ** exponent."""

    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    def _settings(self) -> Sequence[Any]:
        return (self.exponent,)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** self.exponent.reciprocal()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (y / x * self.exponent).abs().log()


class AffineTransform(_Broadcasting):
    """y = loc + scale * x, where one value spans `event_dim` dimensions."""

    def __init__(self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale
        self.domain = self.codomain = _reinterpreted(constraints.real, event_dim)

    def _settings(self) -> Sequence[Any]:
        return self.loc, self.scale, self.event_dim

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else int(np.sign(self.scale))

    def _call(self, x: Tensor) -> Tensor:
        return self.scale * x + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale if isinstance(self.scale, Tensor) else x.new_full((), self.scale)
        return _sum_rightmost(scale.abs().log().expand(self.forward_shape(x.shape)), self.event_dim)


class ReshapeTransform(Transform):
    """Gives the last dimensions another shape."""

    bijective = True

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueRangeError(
                f"the shapes must have as many elements, got {tuple(in_shape)} and {tuple(out_shape)}"
            )
        self.domain, self.codomain = (
            constraints.independent(constraints.real, len(each)) for each in (in_shape, out_shape)
        )

    @staticmethod
    def _with_end(shape: Sequence[int], old: Shape, new: Shape) -> Size:
        kept = Size(shape)[: max(len(shape) - len(old), 0)]
        if kept + old != tuple(shape):
            raise ValueRangeError(f"expected a shape that ends with {tuple(old)}, got {tuple(shape)}")
        return kept + new

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._with_end(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._with_end(shape, self.out_shape, self.in_shape)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(self._with_end(x.shape, self.in_shape, ()))


class SoftmaxTransform(Comparable):
    """The softmax of the last dimension. It is not one to one, and its inverse is the logarithm."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class StickBreakingTransform(Comparable):
    """From n numbers to n + 1 shares. Each number gives the log-odds of its share of what is left; 0 is an even one."""

    domain, codomain, bijective = constraints.real_vector, constraints.simplex, True

    @staticmethod
    def _log_later_shares(x: Tensor) -> Tensor:
        return (x.shape[-1] - iota(x.shape[-1])).to(x).log()

    def _call(self, x: Tensor) -> Tensor:
        odds, edge = x - self._log_later_shares(x), x.new_zeros((*x.shape[:-1], 1))
        return (cat([logsigmoid(odds), edge], -1) + cat([edge, logsigmoid(-odds).cumsum(-1)], -1)).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        taken, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return taken.log() - left.clamp(min=finfo(y.dtype).tiny).log() + self._log_later_shares(taken)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (logsigmoid(self._log_later_shares(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(Comparable):
    """Keeps the lower triangle of a matrix, and takes the exponential of its diagonal."""

    domain, codomain = constraints.independent(constraints.real, 2), constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return linalg.diagonal(x).exp().diag_embed() + x.tril(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return linalg.diagonal(y).log().diag_embed() + y.tril(-1)


class PositiveDefiniteTransform(Comparable):
    """L @ L.mT, where L is what `LowerCholeskyTransform` gives."""

    domain, codomain = LowerCholeskyTransform.domain, constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))


class CorrCholeskyTransform(Transform):
    """From n (n - 1) / 2 numbers to the Cholesky factor of an n by n correlation matrix, whose rows have length 1.

    The numbers fill the rows left of the diagonal. The tanh of each is its share of the length that its row has left.
    """

    domain, codomain, bijective = constraints.real_vector, constraints.corr_cholesky, True

    @staticmethod
    def _moved_right(matrix: Tensor) -> Tensor:
        return cat([matrix.new_ones((*matrix.shape[:-1], 1)), matrix[..., :-1]], -1)

    def _squares_left(self, y: Tensor) -> Tensor:
        """The square of the length that is left before each element."""
        return tril_matrix_to_vec(self._moved_right(1 - y.square().cumsum(-1)), -1)

    def _call(self, x: Tensor) -> Tensor:
        edge = 1 - finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(-edge, edge), -1)
        lengths = self._moved_right((1 - shares.square()).sqrt().cumprod(-1))
        return shares * lengths + linalg.diagonal(lengths).diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return (tril_matrix_to_vec(y, -1) / self._squares_left(y).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (TanhTransform().log_abs_det_jacobian(x, y) + self._squares_left(y).log() / 2).sum(-1)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        if not shape:
            raise ValueRangeError("expected at least 1 dimension, got 0")
        size = _triangle_size(shape[-1], -1)
        return Size((*shape[:-1], size, size))

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        if len(shape) < 2 or shape[-2] != shape[-1]:
            raise ValueRangeError(f"expected square matrices, got the shape {tuple(shape)}")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


class CumulativeDistributionTransform(Transform):
    """y = distribution.cdf(x)."""

    codomain, bijective, sign = constraints.unit_interval, True, 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution, self.domain = distribution, distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)
