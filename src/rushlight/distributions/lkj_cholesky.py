"""The Lewandowski-Kurowicka-Joe distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

import rushlight
from rushlight import linalg
from rushlight._core.errors import ValueRangeError
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import iota
from rushlight.distributions import constraints
from rushlight.distributions._families import BuiltIn
from rushlight.distributions.beta import Beta
from rushlight.distributions.utils import broadcast_all


class LKJCholesky(BuiltIn):
    """Cholesky factors of `dim` by `dim` correlation matrices, whose density goes as det^(concentration - 1)."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueRangeError(f"dim must be at least 2, got {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _row_concentrations(self, rows: Tensor) -> Tensor:
        """The square of a row's diagonal element has a beta distribution, with this as its first parameter."""
        return self.concentration.unsqueeze(-1) + (self.dim - 1 - rows) / 2

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """The onion method: left of its diagonal, each row has a random length and a random direction."""
        rows = iota(self.dim).clamp(min=1).to(self.concentration)
        # The method has rows / 2 here. PyTorch's samples have this, and so larger correlations in later rows.
        squares = Beta(rows - 0.5, self._row_concentrations(rows), validate_args=False).sample(sample_shape)
        noise = rushlight.randn(self._extended_shape(sample_shape), dtype=rows.dtype, device=rows.device).tril(-1)
        tiny = finfo(rows.dtype).tiny
        below = squares.sqrt().unsqueeze(-1) * noise / noise.norm(dim=-1, keepdim=True).clamp(min=tiny)
        return below + (1 - below.square().sum(-1)).clamp(min=tiny).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        rows = (iota(self.dim - 1) + 1).to(self.concentration)
        shapes, diagonal = self._row_concentrations(rows), linalg.diagonal(self._checked(value))[..., 1:]
        log_constants = rows / 2 * math.log(math.pi) + shapes.lgamma() - (shapes + rows / 2).lgamma()
        return (2 * (shapes - 1) * diagonal.log() - log_constants).sum(-1)
