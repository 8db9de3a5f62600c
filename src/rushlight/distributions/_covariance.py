"""Distributions that are given a covariance matrix in one of three forms."""

from __future__ import annotations

from collections.abc import Sequence

import rushlight
from rushlight import linalg
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn
from rushlight.distributions.utils import lazy_property

FORMS = {
    "covariance_matrix": constraints.positive_definite,
    "precision_matrix": constraints.positive_definite,
    "scale_tril": constraints.lower_cholesky,
}


def given_form(*matrices: Tensor | None) -> tuple[str, Tensor]:
    """The name and the value of the one matrix that is not None. They come in the order of `FORMS`."""
    given = [(name, matrix) for name, matrix in zip(FORMS, matrices, strict=True) if matrix is not None]
    if len(given) != 1:
        raise ValueRangeError("exactly one of covariance_matrix, precision_matrix and scale_tril must be given")
    ((name, matrix),) = given
    if matrix.ndim < 2:
        raise ValueRangeError(f"expected matrices for {name}, got {matrix.ndim} dimensions")
    return name, matrix


def _factor(name: str, matrix: Tensor) -> Tensor:
    if name != "precision_matrix":
        return matrix if name == "scale_tril" else linalg.cholesky(matrix)
    # In reverse order, the factor of the precision is the inverse of that of the covariance.
    inverse = linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
    identity = rushlight.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return linalg.solve_triangular(inverse, identity, upper=False)


class WithCovariance(BuiltIn):
    """It holds the Cholesky factor, and computes the other forms when they are asked for."""

    def _take_covariance(
        self, name: str, matrix: Tensor, batch: Sequence[int], event: Sequence[int], validate_args: bool | None
    ) -> None:
        """Initialise. The matrix is validated and factored once, before it is expanded."""
        setattr(self, name, matrix)
        super().__init__(batch, event, validate_args)
        setattr(self, name, self._for_each(matrix))
        self._unbroadcasted_scale_tril = _factor(name, matrix)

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

    def _log_volume(self) -> Tensor:
        """Half the logarithm of the covariance's determinant."""
        return linalg.diagonal(self._unbroadcasted_scale_tril).log().sum(-1)
