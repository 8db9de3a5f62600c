"""The half-Cauchy distribution."""

from __future__ import annotations

from rushlight._core.tensor import Tensor
from rushlight.distributions._families import of_base
from rushlight.distributions._folded import Folded
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.transforms import AbsTransform


class HalfCauchy(Folded):
    """The magnitude of `Cauchy(0, scale)`."""

    mean = variance = of_base("variance")  # both are infinite

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)
