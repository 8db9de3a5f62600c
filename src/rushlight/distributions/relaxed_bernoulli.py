"""Differentiable stand-ins for the Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.operands import in_dtype
from rushlight.distributions import constraints
from rushlight.distributions._families import ProbsOrLogits, of_base
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import SigmoidTransform
from rushlight.distributions.utils import probs_to_logits


class LogitRelaxedBernoulli(ProbsOrLogits):
    """The logits plus logistic noise, over the temperature."""

    arg_constraints, support, has_rsample = Bernoulli.arg_constraints, constraints.real, True

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._take(validate_args, **self._choose(probs, logits))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        fractions = rushlight.rand(
            self._extended_shape(sample_shape), dtype=self._param.dtype, device=self._param.device
        )
        return (probs_to_logits(fractions, True) + probs_to_logits(self.probs, True)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return logsigmoid(noise) + logsigmoid(-noise) + in_dtype(self.temperature, noise.dtype).log()


class RelaxedBernoulli(TransformedDistribution):
    """Numbers in (0, 1) that approach Bernoulli samples as the temperature falls."""

    arg_constraints, support, has_rsample = Bernoulli.arg_constraints, constraints.unit_interval, True
    temperature, probs, logits = map(of_base, ("temperature", "probs", "logits"))

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(
            LogitRelaxedBernoulli(temperature, probs, logits, validate_args), SigmoidTransform(), validate_args
        )
