"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight._core.declare import pointwise
from rushlight._core.elementwise import TO_FLOAT
from rushlight._core.layout import Size
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.distributions._families import HALF_LOG_TAU, LocationScale
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import _spread_to


def _log_density_in_ops(x: Tensor, loc: Tensor, scale: Tensor) -> Tensor:
    distance = (x - loc) / scale
    return distance * distance * -0.5 - (scale.log() + HALF_LOG_TAU)


@pointwise(
    "_normal_log_density(Tensor self, Tensor loc, Tensor scale) -> Tensor",
    promote=TO_FLOAT,
    decomposition=_log_density_in_ops,
)
def _log_density(x: Array, loc: Array, scale: Array) -> Array:
    """One op, since a policy takes this at each step."""
    distance = (x - loc) / scale
    return distance * distance * -0.5 - (np.log(scale) + HALF_LOG_TAU)


@_log_density.vjp("self", "loc", "scale")
def _log_density_vjp(grad: Tensor, self: Tensor, loc: Tensor, scale: Tensor, needs: Any) -> Any:
    distance, share = (self - loc) / scale, grad / scale
    for_loc = share * distance
    return -for_loc if needs[0] else None, for_loc, for_loc * distance - share if needs[2] else None


class Normal(LocationScale, ExponentialFamily):
    """The bell curve with mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._take(validate_args, loc=loc, scale=scale)

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def _noise(self, shape: Size) -> Tensor:
        return rushlight.randn(shape, dtype=self.loc.dtype, device=self.loc.device)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        with no_grad():
            return rushlight.normal(_spread_to(self.loc, shape), self.scale)

    def log_prob(self, value: Tensor) -> Tensor:
        return _log_density(self._checked(value), self.loc, self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._standardized(value) * -math.sqrt(0.5)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + HALF_LOG_TAU)
