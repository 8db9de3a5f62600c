"""Stochastic depth (Huang et al., 2016): dropout of a whole residual branch."""

from __future__ import annotations

from rushlight import nn
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor


def stochastic_depth(input: Tensor, p: float, mode: str, training: bool = True) -> Tensor:
    """With probability `p`, zero the whole "batch" or each "row" of it. What is left is scaled by 1 / (1 - p)."""
    if not 0 <= p <= 1:
        raise ValueRangeError(f"p must be from 0 to 1, got {p}")
    if mode not in ("batch", "row"):
        raise ValueRangeError(f"mode must be 'batch' or 'row', got {mode!r}")
    if not training or p == 0:
        return input
    survives = input.new_empty(input.shape[0] if mode == "row" else 1, *[1] * (input.ndim - 1)).bernoulli_(1 - p)
    return input * (survives / (1 - p) if p < 1 else survives)


class StochasticDepth(nn.Module):
    """`stochastic_depth`, while training."""

    def __init__(self, p: float, mode: str) -> None:
        super().__init__()
        self.p, self.mode = p, mode

    def forward(self, input: Tensor) -> Tensor:
        return stochastic_depth(input, self.p, self.mode, self.training)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
