"""The generalised Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn, LocationScale

_NEARLY_EXPONENTIAL = 1e-8


class GeneralizedPareto(BuiltIn):
    """Excesses over `loc`. The tail is heavy if `concentration` is above 0, exponential at 0, and ends if below."""

    arg_constraints = LocationScale.arg_constraints | {"concentration": constraints.real}
    has_rsample = True
    loc: Tensor
    scale: Tensor
    concentration: Tensor

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._take(validate_args, loc=loc, scale=scale, concentration=concentration)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        is_bounded = self.concentration < 0
        end = self.loc - self.scale / self.concentration.where(is_bounded, -1)
        return constraints.interval(self.loc, end.where(is_bounded, math.inf))

    @property
    def mean(self) -> Tensor:
        exists = self.concentration < 1
        return (self.loc + self.scale / (1 - self.concentration.where(exists, 0))).where(exists, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        exists = self.concentration < 0.5
        shape = self.concentration.where(exists, 0)
        return ((self.scale / (1 - shape)).square() / (1 - 2 * shape)).where(exists, math.nan)

    def _bent(self, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        """function(concentration * x) / concentration, which tends to x as the concentration goes to 0."""
        is_bent = self.concentration.abs() > _NEARLY_EXPONENTIAL
        shape = self.concentration.where(is_bent, 1)
        return (function(shape * x) / shape).where(is_bent, x)

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of the probability of a larger sample."""
        return -self._bent(Tensor.log1p, (self._checked(value) - self.loc) / self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        log_survival, power = self.log_survival_function(value), 1 + self.concentration
        is_flat = (power == 0) & ~log_survival.isfinite()  # at the end of a uniform density
        return power * log_survival.masked_fill(is_flat, 0) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf`."""
        return self.cdf(value).log()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(Tensor.expm1, -(-value).log1p())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
