"""The multivariate normal distribution whose covariance is a diagonal plus a matrix of low rank."""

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


class LowRankMultivariateNormal(GaussianVectors):
    """Normal vectors with the covariance `cov_factor @ cov_factor.mT + cov_diag.diag_embed()`, which is never made."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        if not loc.ndim or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            shapes = ", ".join(str(tuple(each.shape)) for each in (loc, cov_factor, cov_diag))
            raise ValueRangeError(f"expected shapes (*, n), (*, n, rank) and (*, n), got {shapes}")
        batch = broadcast_shape(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)
        # Woodbury's identity needs only the factor of a matrix as small as the rank.
        self._factor, self._deviations = cov_factor, cov_diag.sqrt().unsqueeze(-1)
        scaled = cov_factor / self._deviations
        self._core = linalg.cholesky(
            scaled.mT @ scaled + rushlight.eye(scaled.shape[-1], dtype=scaled.dtype, device=scaled.device)
        )
        self._directions = linalg.solve_triangular(self._core, scaled.mT, upper=False)

    @property
    def variance(self) -> Tensor:
        return self.cov_factor.square().sum(-1) + self.cov_diag

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._factor @ self._factor.mT + self.cov_diag.diag_embed()

    @lazy_property
    def precision_matrix(self) -> Tensor:
        directions = self._directions / self._deviations.mT
        return self.cov_diag.reciprocal().diag_embed() - directions.mT @ directions

    @lazy_property
    def scale_tril(self) -> Tensor:
        return linalg.cholesky(self.covariance_matrix)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape, dtype = self._extended_shape(sample_shape), self.loc.dtype
        shared = (
            rushlight.randn((*shape[:-1], 1, self._factor.shape[-1]), dtype=dtype, device=self.loc.device)
            @ self._factor.mT
        )
        return (
            self.loc
            + shared.squeeze(-2)
            + rushlight.randn(shape, dtype=dtype, device=self.loc.device) * self._deviations.squeeze(-1)
        )

    def _roots(self) -> list[Tensor]:
        return [self._factor, self._deviations.squeeze(-1).diag_embed()]

    def _log_volume(self) -> Tensor:
        return linalg.diagonal(self._core).log().sum(-1) + self._deviations.log().sum((-2, -1))

    def _squared_distance(self, columns: Tensor) -> Tensor:
        scaled = columns / self._deviations
        return scaled.square().sum((-2, -1)) - (self._directions @ scaled).square().sum((-2, -1))
