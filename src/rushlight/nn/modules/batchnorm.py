"""Batch normalization (Ioffe and Szegedy, 2015)."""

from __future__ import annotations

import sys
from typing import Any, ClassVar

from rushlight._core import dtypes
from rushlight._core.dtypes import DType
from rushlight._core.errors import UnsupportedError, ValueRangeError
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.nn.modules.lazy import _LazyLayer
from rushlight.nn.modules.module import Module, registered, settings
from rushlight.nn.modules.normalization import _Affine


class _NormBase(_Affine):
    _version = 2  # by which PyTorch knows that a state dict has `num_batches_tracked`
    _ranks: ClassVar[tuple[int, ...]]
    running_mean, running_var, num_batches_tracked = (registered(buffer=True) for _ in range(3))

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        shape, empty = (num_features,), FUNCTIONS[None]["empty"]
        buffers = (
            ("running_mean", shape, dtype),
            ("running_var", shape, dtype),
            ("num_batches_tracked", (), dtypes.int64),
        )
        for name, size, kind in buffers:
            self.register_buffer(name, empty(size, device=device, dtype=kind) if track_running_stats else None)
        self._add_parameters(shape, device, dtype, weight=affine, bias=affine and bias)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and set the scale to one and the shift to zero."""
        self.reset_running_stats()
        super().reset_parameters()

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise ValueRangeError(f"{type(self).__name__} takes {ranks} dimensions, got shape {tuple(input.shape)}")

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any, **kwargs: Any) -> None:
        if self.num_batches_tracked is not None:  # many published checkpoints lack the count
            state_dict.setdefault(f"{prefix}num_batches_tracked", self.num_batches_tracked)
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)

    def extra_repr(self) -> str:
        shown = settings(self, "eps", "momentum", "affine")
        return f"{self.num_features}, {shown}, bias={self.bias is not None}, {settings(self, 'track_running_stats')}"


class _BatchNorm(_NormBase):
    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum or 0.0
        if self.training and not self.track_running_stats:
            mean = variance = None
        elif self.training and self.num_batches_tracked is not None:
            self.num_batches_tracked.add_(1)
            if self.momentum is None:
                momentum = 1 / self.num_batches_tracked.double()
        from_batch = self.training or (mean is None and variance is None)
        return functional.batch_norm(input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps)


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of (N, C) or (N, C, L): by the batch in training, and by running statistics after.

    With `momentum=None` those are the plain average over all batches.
    """

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """The same as `BatchNorm1d`, for (N, C, H, W)."""

    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    """The same as `BatchNorm1d`, for (N, C, D, H, W)."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNorm):
    """Batch normalization of any (N, C, *), in one process. Statistics cannot be shared among processes."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.ndim < 2:
            raise ValueRangeError(f"SyncBatchNorm takes 2 or more dimensions, got shape {tuple(input.shape)}")
        distributed = sys.modules.get("rushlight.distributed")
        if self.training and distributed and distributed.is_initialized() and distributed.get_world_size() > 1:
            raise UnsupportedError("SyncBatchNorm cannot share statistics among processes; use BatchNorm")

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """The module, with each batch norm in it replaced by one of this class that has the same tensors."""
        if not isinstance(module, _BatchNorm):
            for name, child in list(module.named_children()):
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        options = module.eps, module.momentum, module.affine, module.track_running_stats, process_group
        converted = cls(module.num_features, *options).train(module.training)
        for name in ("weight", "bias", "running_mean", "running_var", "num_batches_tracked"):
            setattr(converted, name, getattr(module, name))
        return converted


class _LazyNorm(_LazyLayer, _NormBase):
    _channels_dim: ClassVar[int] = 1

    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: Any = None,
        dtype: DType | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def initialize_parameters(self, input: Tensor) -> None:
        self._check_input_dim(input)
        self.num_features = input.shape[self._channels_dim]
        self._materialize(**dict.fromkeys(("weight", "bias", "running_mean", "running_var"), (self.num_features,)))


class LazyBatchNorm1d(_LazyNorm, _BatchNorm):
    """`BatchNorm1d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks = BatchNorm1d, BatchNorm1d._ranks


class LazyBatchNorm2d(_LazyNorm, _BatchNorm):
    """`BatchNorm2d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks = BatchNorm2d, BatchNorm2d._ranks


class LazyBatchNorm3d(_LazyNorm, _BatchNorm):
    """`BatchNorm3d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks = BatchNorm3d, BatchNorm3d._ranks
