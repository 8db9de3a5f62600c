"""Mixtures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution


class MixtureSameFamily(BuiltIn):
    """A `Categorical` chooses among the components, which lie along the last batch dimension of one distribution."""

    arg_constraints: Any = {}

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not isinstance(mixture_distribution, Categorical) or not isinstance(component_distribution, Distribution):
            raise ValueRangeError("expected a Categorical for the mixture, and a Distribution for the components")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        pairs = zip(weights[::-1], components[::-1], strict=False)
        if weights[-1:] != components[-1:] or any(a != b and 1 not in (a, b) for a, b in pairs):
            raise ValueRangeError(
                f"weights of shape {tuple(weights)} do not fit components of batch shape {tuple(components)}"
            )
        self.mixture_distribution, self.component_distribution = mixture_distribution, component_distribution
        self._component_dim = -1 - len(component_distribution.event_shape)
        super().__init__(components[:-1], component_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _pad(self, value: Tensor) -> Tensor:
        """The value with a dimension for the components."""
        return value.unsqueeze(self._component_dim)

    def _average(self, of_components: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (of_components * weights.reshape(*weights.shape, *[1] * len(self._event_shape))).sum(self._component_dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        offsets = self.component_distribution.mean - self._pad(self.mean)
        return self._average(self.component_distribution.variance + offsets.square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        mixture = self.mixture_distribution
        if mixture.batch_shape != self._batch_shape:
            mixture = mixture.expand(self._batch_shape)
        choices = mixture.sample(sample_shape)
        choices = choices.reshape(*choices.shape, *[1] * -self._component_dim).expand(
            *choices.shape, 1, *self._event_shape
        )
        candidates = self.component_distribution.sample(sample_shape)
        return candidates.gather(self._component_dim, choices).squeeze(self._component_dim)

    def log_prob(self, value: Tensor) -> Tensor:
        log_probs = self.component_distribution.log_prob(self._pad(self._checked(value)))
        return (log_probs + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(self._pad(value)))

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
