"""The Laplace distribution."""

from __future__ import annotations

from rushlight._core.layout import Size
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight.distributions._families import LocationScale


class Laplace(LocationScale):
    """A density that falls exponentially on both sides of `loc`, by a factor of e for each `scale`."""

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._take(validate_args, loc=loc, scale=scale)

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    @staticmethod
    def _quantile(signed: Tensor) -> Tensor:
        return -signed.sign() * (-signed.abs()).log1p()

    def _noise(self, shape: Size) -> Tensor:
        return self._quantile(self.loc.new_empty(shape).uniform_(finfo(self.loc.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standardized(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        distance = self._standardized(value)
        return (1 - distance.sign() * (-distance.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._quantile(2 * value - 1)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
