"""Differentiable stand-ins for the one-hot categorical distribution, also called Gumbel-softmax or Concrete."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight._core.tensor import Tensor
from rushlight._ops.operands import in_dtype
from rushlight.distributions import constraints
from rushlight.distributions._families import OverCategories, of_base
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import clamp_probs


class ExpRelaxedCategorical(OverCategories):
    """The logarithm of `RelaxedOneHotCategorical`."""

    support, has_rsample = constraints.real_vector, True

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._take_categories(probs, logits, validate_args, vectors=True)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        waits = -clamp_probs(
            rushlight.rand(self._extended_shape(sample_shape), dtype=self._param.dtype, device=self._param.device)
        ).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        shares = (self.logits - self._checked(value) * self.temperature).log_softmax(-1)
        stretch = (self._num_events - 1) * in_dtype(self.temperature, shares.dtype).log()
        return shares.sum(-1) + stretch + math.lgamma(self._num_events)


class RelaxedOneHotCategorical(TransformedDistribution):
    """Shares that approach one-hot samples as the temperature falls."""

    arg_constraints, support, has_rsample = OverCategories.arg_constraints, constraints.simplex, True
    temperature, probs, logits = map(of_base, ("temperature", "probs", "logits"))

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            ExpRelaxedCategorical(temperature, probs, logits, validate_args), ExpTransform(), validate_args
        )
