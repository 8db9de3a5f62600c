"""The multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight import linalg
from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import broadcast_shape
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._covariance import FORMS, WithCovariance, given_form
from rushlight.distributions._families import GaussianVectors


class MultivariateNormal(WithCovariance, GaussianVectors):
    """Normal vectors, given one of their covariance, its inverse, and its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector} | FORMS

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = given_form(covariance_matrix, precision_matrix, scale_tril)
        if loc.ndim < 1:
            raise ValueRangeError("expected vectors for loc, got 0 dimensions")
        batch_shape = broadcast_shape(loc._layout.shape[:-1], matrix._layout.shape[:-2])
        self.loc = loc.expand(*batch_shape, -1)
        self._take_covariance(name, matrix, batch_shape, loc.shape[-1:], validate_args)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = rushlight.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)

    def _roots(self) -> list[Tensor]:
        return [self._unbroadcasted_scale_tril]

    def _squared_distance(self, columns: Tensor) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        return linalg.solve_triangular(factor, columns.to(factor.dtype), upper=False).square().sum((-2, -1))
