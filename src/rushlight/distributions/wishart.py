"""The Wishart distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import linalg
from rushlight._core.layout import broadcast_shape
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight.distributions import constraints
from rushlight.distributions._covariance import FORMS, WithCovariance, given_form
from rushlight.distributions._implicit import standard_gamma
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import broadcast_all, vec_to_tril_matrix

_MOST_REDRAWS = 10


class Wishart(WithCovariance, ExponentialFamily):
    """The sum of the outer products of `df` normal vectors with mean 0, given a form of their covariance."""

    support, has_rsample = constraints.positive_definite, True
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = given_form(covariance_matrix, precision_matrix, scale_tril)
        if not isinstance(df, Tensor):
            df = broadcast_all(df, matrix.new_zeros(()))[0]
        batch_shape = broadcast_shape(df._layout.shape, matrix._layout.shape[:-2])
        self.df = df.expand(batch_shape)
        self._take_covariance(name, matrix, batch_shape, matrix.shape[-2:], validate_args)
        if not self._validate_args:  # with less there is no density, so this is checked in any case
            self.arg_constraints["df"]._enforce(df, "parameter df of distribution Wishart")

    @property
    def arg_constraints(self) -> Any:
        return FORMS | {"df": constraints.greater_than(self._event_shape[-1] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._event_shape[-1] - 1
        return excess.where(excess > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        variances = linalg.diagonal(self.covariance_matrix).unsqueeze(-1)
        return self.df[..., None, None] * (self.covariance_matrix.square() + variances * variances.mT)

    def _half_dfs(self, df: Tensor) -> Tensor:
        """Half the degrees of freedom of each diagonal element in Bartlett's decomposition."""
        return (df.unsqueeze(-1) - iota(self._event_shape[-1]).to(self._unbroadcasted_scale_tril)) / 2

    def _bartlett(self, sample_shape: Sequence[int]) -> Tensor:
        *shape, _, size = self._extended_shape(sample_shape)
        squares = 2 * standard_gamma(self._half_dfs(self.df).expand(*shape, size))
        noise = rushlight.randn((*shape, size * (size - 1) // 2), dtype=squares.dtype, device=squares.device)
        diagonal = squares.sqrt().clamp(min=finfo(squares.dtype).eps).diag_embed()
        root = self._unbroadcasted_scale_tril @ (diagonal + vec_to_tril_matrix(noise, -1))
        return root @ root.mT

    def rsample(self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None) -> Tensor:
        """A sample that rounding has left singular is drawn again, at most `max_try_correction` times, or 10."""
        samples = self._bartlett(sample_shape)
        is_wanting = samples.new_ones(samples.shape[:-2], dtype=rushlight.bool)  # PyTorch never keeps its first draw
        for _ in range(_MOST_REDRAWS if max_try_correction is None else max_try_correction):
            samples = self._bartlett(sample_shape).where(is_wanting[..., None, None], samples)
            if samples.is_meta or not (is_wanting := ~self.support.check(samples)).any():
                break
        return samples

    def _log_constant(self, df: Tensor, log_volume: Tensor) -> Tensor:
        size = self._event_shape[-1]
        log_gamma = self._half_dfs(df).lgamma().sum(-1) + size * (size - 1) / 4 * math.log(math.pi)
        return df * (log_volume + size * math.log(2) / 2) + log_gamma

    def log_prob(self, value: Tensor) -> Tensor:
        trace = linalg.diagonal(self._checked(value).cholesky_solve(self._unbroadcasted_scale_tril)).sum(-1)
        weighted = (self.df - self._event_shape[-1] - 1) * linalg.slogdet(value)[1]
        return (weighted - trace) / 2 - self._log_constant(self.df, self._log_volume())

    def entropy(self) -> Tensor:
        size, log_volume = self._event_shape[-1], self._log_volume()
        mean_log_det = self._half_dfs(self.df).digamma().sum(-1) + size * math.log(2) + 2 * log_volume
        return self._log_constant(self.df, log_volume) + (self.df * size - (self.df - size - 1) * mean_log_det) / 2

    @property
    def _natural_params(self) -> tuple[Tensor, Tensor]:
        return self.precision_matrix / -2, (self.df - self._event_shape[-1] - 1) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        matrix, power = natural_params
        return self._log_constant(2 * power + self._event_shape[-1] + 1, linalg.slogdet(-2 * matrix)[1] / -2)
