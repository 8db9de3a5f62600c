"""The categorical distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight._core import dtypes
from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight._ops.checks import PlacementError
from rushlight.distributions import constraints
from rushlight.distributions._families import OverCategories


class Categorical(OverCategories):
    """An index into the last dimension of `probs`, or of `logits`. Neither needs to be normalised."""

    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._take_categories(probs, logits, validate_args, vectors=False)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self._batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._indices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if type(self) is not Categorical or not isinstance(value, Tensor) or value.dtype is not dtypes.int64:
            return self._log_probs_at(self._checked(value))
        try:  # looking the integers up checks all that validation would, which then only words the error
            return self._log_probs_at(value)
        except (PlacementError, ShapeError) as error:
            failure = error
        self._checked(value)
        raise failure

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(iota(self._num_events).to(self._param.device), expand)
