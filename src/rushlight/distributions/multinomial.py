"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight._core.errors import UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight.distributions import constraints
from rushlight.distributions._families import OverCategories
from rushlight.distributions.binomial import Binomial


class Multinomial(OverCategories):
    """How often each category comes in `total_count` draws. `log_prob` takes the total from its value."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise UnsupportedError(f"total_count must be one int for the whole batch, got {type(total_count).__name__}")
        self.total_count = total_count
        self._take_categories(probs, logits, validate_args, vectors=True)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self._indices((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, draws, rushlight.ones_like(draws))
        return counts.to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        is_absent = (self._checked(value) == 0) & self.logits.isneginf()
        terms = value * rushlight.where(is_absent, 0, self.logits) - (value + 1).lgamma()
        return (value.sum(-1) + 1).lgamma() + terms.sum(-1)

    def entropy(self) -> Tensor:
        marginal = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginal._enumerated(iota(self.total_count + 1).to(self.probs), expand=False)
        mean_log_factorials = (marginal.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._entropy_of_one() + mean_log_factorials - math.lgamma(self.total_count + 1)
