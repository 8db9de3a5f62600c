"""The base of distributions whose log-density is linear in their natural parameters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight._core.tensor import Tensor
from rushlight.autograd import enable_grad
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """A subclass that defines `_natural_params`, `_log_normalizer` and `_mean_carrier_measure` gets its entropy."""

    _natural_params: Any = Distribution._abstract("_natural_params", "The parameters that statistics are weighted by.")
    _mean_carrier_measure: Any = Distribution._abstract(
        "_mean_carrier_measure", "The expected log of the base measure."
    )

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    def _tangent_plane(self, point: Sequence[Any]) -> Tensor:
        """The linear approximation of the log-normaliser around this distribution, at other natural parameters."""
        with enable_grad():
            own = [
                each.view_as(each) if each.requires_grad else each.detach().requires_grad_()
                for each in self._natural_params
            ]
            height = self._log_normalizer(*own)
            slopes = rushlight.autograd.grad(height.sum(), own, create_graph=True)
        for slope, here, there in zip(slopes, own, point, strict=True):
            height = height + _sum_rightmost(slope * (there - here), here.ndim - len(self._batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent_plane([0] * len(self._natural_params)) - self._mean_carrier_measure
