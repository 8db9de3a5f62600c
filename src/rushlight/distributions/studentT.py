"""Student's t-distribution."""

from __future__ import annotations

import math

import rushlight
from rushlight._core.layout import Size
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import LocationScale, log_beta
from rushlight.distributions._implicit import standard_gamma


class StudentT(LocationScale):
    """A normal variable over the root mean square of `df` others, then scaled and moved."""

    arg_constraints = {"df": constraints.positive} | LocationScale.arg_constraints
    df: Tensor

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self._take(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    def _noise(self, shape: Size) -> Tensor:
        normal, half = rushlight.randn(shape, dtype=self.df.dtype, device=self.df.device), self.df / 2
        return normal * (standard_gamma(half.expand(shape)) / half).rsqrt()

    def _log_constant(self) -> Tensor:
        return self.scale.log() + self.df.log() / 2 + log_beta(self.df / 2, self.df.new_full((), 0.5))

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.df + 1) / -2 * (self._standardized(value).square() / self.df).log1p() - self._log_constant()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return power * (power.digamma() - (self.df / 2).digamma()) + self._log_constant()
