"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight._core.errors import UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.nn.activations import logsigmoid
from rushlight._ops.operands import in_dtype
from rushlight.distributions import constraints
from rushlight.distributions._families import ProbsOrLogits
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.utils import broadcast_all


class Binomial(ProbsOrLogits):
    """The number of successes in `total_count` Bernoulli trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer} | Bernoulli.arg_constraints
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        ((name, given),) = self._choose(probs, logits).items()
        (given,) = broadcast_all(given)
        self._take(validate_args, total_count=in_dtype(total_count, given.dtype).to(given.device), **{name: given})

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return rushlight.binomial(self.total_count.expand(self._extended_shape(sample_shape)), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + value * logsigmoid(self.logits) + failures * logsigmoid(-self.logits)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(expand=False))
        return -(log_probs * log_probs.exp()).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        count = int(self.total_count.max())
        if self.total_count.min() != count:
            raise UnsupportedError("the support can be listed only if total_count is the same throughout the batch")
        return self._enumerated(iota(count + 1).to(self._param), expand)
