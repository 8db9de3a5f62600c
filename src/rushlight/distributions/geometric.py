"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.cross_entropy import binary_cross_entropy_with_logits
from rushlight.distributions import constraints
from rushlight.distributions._families import ProbsOrLogits
from rushlight.distributions.bernoulli import Bernoulli


class Geometric(ProbsOrLogits):
    """The number of failures in Bernoulli trials before the first success."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._take(validate_args, **self._choose(probs, logits))
        if self._validate_args and probs is not None:
            constraints.positive._enforce(self.probs, "parameter probs of distribution Geometric")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return rushlight.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        fractions = probs.new_empty(self._extended_shape(sample_shape)).uniform_(finfo(probs.dtype).tiny, 1)
        return (fractions.log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        is_certain = (self._checked(value) == 0) & (self.probs == 1)
        return self.probs.log() + value * rushlight.where(is_certain, 0, -self.probs).log1p()

    def entropy(self) -> Tensor:
        return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs
