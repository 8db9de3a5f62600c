"""Instance normalization (Ulyanov et al., 2016)."""

from __future__ import annotations

from typing import Any

from rushlight._core.dtypes import DType
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.nn.modules.batchnorm import _LazyNorm, _NormBase


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        if input.ndim == self._ranks[0]:
            return self.forward(input.unsqueeze(0)).squeeze(0)
        if self.affine and input.shape[1] != self.num_features:
            raise ValueRangeError(f"expected {self.num_features} channels, got shape {tuple(input.shape)}")
        tensors = self.running_mean, self.running_var, self.weight, self.bias
        from_input = self.training or not self.track_running_stats
        return functional.instance_norm(input, *tensors, from_input, self.momentum or 0.0, self.eps)


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each sample of (N, C, L) or (C, L) by itself."""

    _ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each sample of (N, C, H, W) or (C, H, W) by itself."""

    _ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each sample of (N, C, D, H, W) or (C, D, H, W) by itself."""

    _ranks = (4, 5)


class LazyInstanceNorm1d(_LazyNorm, _InstanceNorm):
    """`InstanceNorm1d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks, _channels_dim = InstanceNorm1d, InstanceNorm1d._ranks, -2


class LazyInstanceNorm2d(_LazyNorm, _InstanceNorm):
    """`InstanceNorm2d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks, _channels_dim = InstanceNorm2d, InstanceNorm2d._ranks, -3


class LazyInstanceNorm3d(_LazyNorm, _InstanceNorm):
    """`InstanceNorm3d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks, _channels_dim = InstanceNorm3d, InstanceNorm3d._ranks, -4
