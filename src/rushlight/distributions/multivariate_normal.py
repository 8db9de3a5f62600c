"""The multivariate normal distribution."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight import linalg
from rushlight._core.errors import ValueRangeError
from rushlight._core.layout import broadcast_shape
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import GaussianVectors
from rushlight.distributions.utils import lazy_property


class MultivariateNormal(GaussianVectors):
    """Normal vectors, given one of their covariance, its inverse, and its lower Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        offered = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in offered.items() if matrix is not None]
        if len(given) != 1:
            raise ValueRangeError("exactly one of covariance_matrix, precision_matrix and scale_tril must be given")
        ((name, matrix),) = given
        if loc.ndim < 1 or matrix.ndim < 2:
            raise ValueRangeError(
                f"expected vectors for loc and matrices for {name}, got {loc.ndim} and {matrix.ndim} dimensions"
            )
        batch_shape = broadcast_shape(loc._layout.shape[:-1], matrix._layout.shape[:-2])
        # The matrix is validated and factored once, before it is expanded.
        self.loc = loc.expand(*batch_shape, -1)
        setattr(self, name, matrix)
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        setattr(self, name, matrix.expand(*batch_shape, -1, -1))
        if covariance_matrix is not None:
            matrix = linalg.cholesky(matrix)
        elif precision_matrix is not None:  # in reverse order, its factor is the inverse of that of the covariance
            inverse = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
            matrix = linalg.solve_triangular(
                inverse, rushlight.eye(loc.shape[-1], dtype=matrix.dtype, device=matrix.device), upper=False
            )
        self._unbroadcasted_scale_tril = matrix

    def _for_each(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._for_each(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._for_each(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        return self._for_each(self._unbroadcasted_scale_tril.cholesky_inverse())

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = rushlight.randn(self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device)
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)

    def _roots(self) -> list[Tensor]:
        return [self._unbroadcasted_scale_tril]

    def _log_volume(self) -> Tensor:
        return linalg.diagonal(self._unbroadcasted_scale_tril).log().sum(-1)

    def _squared_distance(self, columns: Tensor) -> Tensor:
        factor = self._unbroadcasted_scale_tril
        return linalg.solve_triangular(factor, columns.to(factor.dtype), upper=False).square().sum((-2, -1))
