"""The continuous Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import rushlight
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.cross_entropy import binary_cross_entropy_with_logits
from rushlight.distributions import constraints
from rushlight.distributions._families import ProbsOrLogits
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import broadcast_all, clamp_probs, lazy_property, probs_to_logits

_NEAR_ZERO = 0.1  # below this, the closed forms lose digits and four terms of a series lose none


def _even_function(x: Tensor, closed_form: Callable[[Tensor], Tensor], series: Sequence[float]) -> Tensor:
    """A function whose closed form is 0 / 0 at 0, given its Taylor coefficients in x^2."""
    is_small = x.abs() < _NEAR_ZERO
    square, total = x.where(is_small, 0).square(), rushlight.zeros_like(x)
    for coefficient in reversed(series):
        total = total * square + coefficient
    return total.where(is_small, closed_form(x.where(~is_small, 1)))


class ContinuousBernoulli(ProbsOrLogits, ExponentialFamily):
    """A density on [0, 1] in proportion to probs^x * (1 - probs)^(1 - x).

    Where `probs` is within `lims`, samples, `cdf` and `icdf` are those of the uniform distribution.
    """

    arg_constraints, support, has_rsample = Bernoulli.arg_constraints, constraints.unit_interval, True

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        self._take(validate_args, **self._choose(probs, logits))
        if probs is not None:
            self.probs = clamp_probs(self.probs)

    @lazy_property
    def probs(self) -> Tensor:
        return clamp_probs(self.logits.sigmoid())

    def _slope(self) -> Tensor:
        """That of the log-density: the logits, as far as `probs` can tell them from infinity."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def mean(self) -> Tensor:
        slope, series = self._slope(), (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600)
        return 0.5 + slope * _even_function(slope, lambda t: (0.5 / (t / 2).tanh() - 1 / t) / t, series)

    @property
    def variance(self) -> Tensor:
        series = 1 / 12, -1 / 240, 1 / 6048, -1 / 172800
        return _even_function(self._slope(), lambda t: t**-2 - (2 * (t / 2).sinh()) ** -2, series)

    def _log_density(self, value: Tensor) -> Tensor:
        constant = _even_function(self._slope(), lambda t: t / (t / 2).tanh(), (2, 1 / 6, -1 / 360, 1 / 15120))
        return constant.log() - binary_cross_entropy_with_logits(*broadcast_all(self.logits, value), reduction="none")

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._checked(value))

    def entropy(self) -> Tensor:
        return -self._log_density(self.mean)

    def _unless_uniform(self, value: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        is_sloped = (self.probs <= self._lims[0]) | (self.probs > self._lims[1])
        return function(self._slope().where(is_sloped, 1)).where(is_sloped, value)

    def cdf(self, value: Tensor) -> Tensor:
        inside = self._checked(value).clamp(0, 1)
        return self._unless_uniform(inside, lambda slope: (slope * inside).expm1() / slope.expm1())

    def icdf(self, value: Tensor) -> Tensor:
        return self._unless_uniform(value, lambda slope: (value * slope.expm1()).log1p() / slope)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.probs.new_empty(self._extended_shape(sample_shape)).uniform_())
