"""The von Mises distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import special
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn

_NEARLY_UNIFORM = 1e-5
_NEARLY_A_POINT = 1e14  # beyond this, rounding would have every proposal rejected


class VonMises(BuiltIn):
    """Angles with a density in proportion to exp(concentration * cos(x - loc)). Samples are in [-pi, pi)."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc: Tensor
    concentration: Tensor

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self._take(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        """The circular mean."""
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        exponent = self.concentration * ((self._checked(value) - self.loc).cos() - 1)
        return exponent - (math.tau * special.i0e(self.concentration)).log()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Best and Fisher, "Efficient simulation of the von Mises distribution" (1979), in float64."""
        kappa, shape = self.concentration.detach().double(), self._extended_shape(sample_shape)
        tau = 1 + (1 + 4 * kappa.square()).sqrt()
        rho = (tau - (2 * tau).sqrt()) / (2 * kappa)
        spread = rushlight.where(kappa < _NEARLY_UNIFORM, 1 / kappa + kappa, (1 + rho.square()) / (2 * rho))
        is_point = kappa > _NEARLY_A_POINT
        angles = kappa.new_full(shape, math.nan).masked_fill(is_point, 0)
        is_done = (is_point | ~(spread > 1) | spread.isinf()).expand(shape)
        while not kappa.is_meta and not is_done.all():
            turn, level, side = kappa.new_empty((3, *shape)).uniform_()
            cosine = (math.pi * turn).cos()
            proposal = (1 + spread * cosine) / (spread + cosine)
            gap = kappa * (spread - proposal)
            is_accepted = (gap * (2 - gap) > level) | ((gap / level).log() + 1 >= gap)
            angles, is_done = ((side - 0.5).sign() * proposal.acos()).where(is_accepted, angles), is_done | is_accepted
        return ((angles + math.pi + self.loc.detach().double()) % math.tau - math.pi).to(self.loc.dtype)
