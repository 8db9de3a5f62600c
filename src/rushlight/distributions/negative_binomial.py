"""The negative binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.operands import in_dtype
from rushlight.autograd import no_grad
from rushlight.distributions import constraints
from rushlight.distributions._families import ProbsOrLogits
from rushlight.distributions._implicit import standard_gamma
from rushlight.distributions.utils import broadcast_all


class NegativeBinomial(ProbsOrLogits):
    """The number of successes in Bernoulli trials before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        ((name, given),) = self._choose(probs, logits).items()
        (given,) = broadcast_all(given)
        self._take(validate_args, total_count=in_dtype(total_count, given.dtype), **{name: given})

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            rates = standard_gamma(self.total_count.expand(self._extended_shape(sample_shape))) * self.logits.exp()
            return rushlight.poisson(rates)

    def log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + self._checked(value)
        ways = (trials.lgamma() - (value + 1).lgamma() - self.total_count.lgamma()).masked_fill(trials == 0, 0)
        return ways + value * logsigmoid(self.logits) + self.total_count * logsigmoid(-self.logits)
