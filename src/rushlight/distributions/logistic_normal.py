"""The logistic-normal distribution."""

from __future__ import annotations

from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import of_base
from rushlight.distributions.normal import Normal
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import StickBreakingTransform


class LogisticNormal(TransformedDistribution):
    """Shares that `StickBreakingTransform` makes of `Normal(loc, scale)`."""

    arg_constraints, support, has_rsample = Normal.arg_constraints, constraints.simplex, True
    loc, scale = of_base("base_dist.loc"), of_base("base_dist.scale")

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, validate_args)
        super().__init__(normal if normal.batch_shape else normal.expand((1,)), StickBreakingTransform(), validate_args)
