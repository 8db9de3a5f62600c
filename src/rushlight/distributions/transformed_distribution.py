"""The distribution of a function of samples."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import Size
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn, of_base
from rushlight.distributions._transform import ComposeTransform, Transform, _reinterpreted
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.independent import Independent


class TransformedDistribution(BuiltIn):
    """Samples of `base_distribution` passed through a transform, or through each of a list in turn."""

    arg_constraints: Any = {}
    has_rsample = of_base("has_rsample")

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueRangeError(f"expected a Transform or a list of them, got {transforms!r}")
        chain, own_dims = ComposeTransform(self.transforms), len(base_distribution.event_shape)
        first, *_, last = chain._event_dims(own_dims) * 2
        base_shape = Size((*base_distribution.batch_shape, *base_distribution.event_shape))
        if len(base_shape) < first:
            raise ValueRangeError(f"the transforms need {first} dimensions, but samples have shape {tuple(base_shape)}")
        shape = chain.forward_shape(base_shape)
        needed = chain.inverse_shape(shape)
        if tuple(needed) != base_shape:
            base_distribution = base_distribution.expand(needed[: len(needed) - own_dims])
        self.base_dist = Independent(base_distribution, first - own_dims) if first > own_dims else base_distribution
        super().__init__(shape[: len(shape) - last], shape[len(shape) - last :], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        codomain = self.transforms[-1].codomain
        return _reinterpreted(codomain, len(self._event_shape) - codomain.event_dim)

    def _forward(self, x: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(x)

    def _stages(self, value: Tensor) -> list[Tensor]:
        """The value before each transform, and after the last."""
        return [*itertools.accumulate(reversed(self.transforms), lambda y, each: each.inv(y), initial=value)][::-1]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._forward(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._forward(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        stages = self._stages(self._checked(value))
        growth = ComposeTransform(self.transforms)._log_growth(stages, len(self.base_dist.event_shape))
        return self.base_dist.log_prob(stages[0]) - growth

    def _oriented(self, probability: Tensor) -> Tensor:
        """The probability, or its complement where the transforms reverse the order of values."""
        sign = ComposeTransform(self.transforms).sign
        return sign * probability + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(self._stages(value)[0]))

    def icdf(self, value: Tensor) -> Tensor:
        return self._forward(self.base_dist.icdf(self._oriented(value)))
