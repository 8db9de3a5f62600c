"""Treating a batch of distributions as one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import UnsupportedError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn, of_base
from rushlight.distributions._transform import _reinterpreted
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class Independent(BuiltIn):
    """Makes the last `reinterpreted_batch_ndims` batch dimensions part of the event, so `log_prob` sums over them."""

    arg_constraints: Any = {}
    has_rsample, mean, mode, variance = map(of_base, ("has_rsample", "mean", "mode", "variance"))

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        batch = base_distribution.batch_shape
        kept = len(batch) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueRangeError(
                f"cannot reinterpret {reinterpreted_batch_ndims} dimensions of the batch shape {tuple(batch)}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        super().__init__(batch[:kept], (*batch[kept:], *base_distribution.event_shape), validate_args)

    @property
    def has_enumerate_support(self) -> bool:
        return not self.reinterpreted_batch_ndims and self.base_dist.has_enumerate_support

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return _reinterpreted(self.base_dist.support, self.reinterpreted_batch_ndims)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise UnsupportedError("the support of a product of distributions cannot be listed")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
