"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn
from rushlight.distributions._implicit import dirichlet
from rushlight.distributions.exp_family import ExponentialFamily


class Dirichlet(BuiltIn, ExponentialFamily):
    """Shares along the last dimension, with a density in proportion to the product of x^(concentration - 1)."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueRangeError("`concentration` must have at least one dimension")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        first_corner = iota(excess.shape[-1]).to(excess.device) == 0
        in_corners = (self.concentration < 1).all(-1, keepdim=True)
        return rushlight.where(in_corners, first_corner.to(excess.dtype), excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        mean = self.mean
        return mean * (1 - mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def _log_constant(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_logarithm(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(self._checked(value)).sum(-1) - self._log_constant()

    def entropy(self) -> Tensor:
        return self._log_constant() - ((self.concentration - 1) * self._mean_logarithm()).sum(-1)
