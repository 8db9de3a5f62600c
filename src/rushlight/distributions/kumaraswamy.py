"""The Kumaraswamy distribution."""

from __future__ import annotations

import math

import rushlight
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import log_beta
from rushlight.distributions._transform import Transform
from rushlight.distributions.beta import Beta
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, PowerTransform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant


class Kumaraswamy(TransformedDistribution):
    """Much like `Beta`, with the distribution function 1 - (1 - x^concentration1)^concentration0."""

    arg_constraints, support, has_rsample = Beta.arg_constraints, constraints.unit_interval, True

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration1, self.concentration0 = first, second = broadcast_all(concentration1, concentration0)
        steps: list[Transform] = [PowerTransform(1 / second), AffineTransform(1, -1), PowerTransform(1 / first)]
        super().__init__(Uniform(rushlight.zeros_like(first), 1, validate_args), steps, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.concentration0 * log_beta(1 + order / self.concentration1, self.concentration0).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        first, second = self.concentration1, self.concentration0
        return (((first - 1) / (first * second - 1)) ** (1 / first)).where((first >= 1) & (second >= 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def entropy(self) -> Tensor:
        first, second = self.concentration1, self.concentration0
        harmonic = (second + 1).digamma() + euler_constant
        return 1 - 1 / second + (1 - 1 / first) * harmonic - (first * second).log()
