"""Categorical distributions whose samples are one-hot vectors."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight.distributions import constraints
from rushlight.distributions._families import OverCategories


class OneHotCategorical(OverCategories):
    """`Categorical`, with a vector that has a 1 at the index in place of the index."""

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._take_categories(probs, logits, validate_args, vectors=True)

    def _encoded(self, indices: Tensor) -> Tensor:
        return indices.unsqueeze(-1) == iota(self._num_events).to(indices.device)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._encoded(self.probs.argmax(-1)).to(self._param.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._encoded(self._indices(sample_shape)).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_probs_at(self._checked(value).max(-1)[1])

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._encoded(iota(self._num_events)).to(self._param), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its `rsample` is one-hot, and has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
