"""Layers that shrink a signal, an image or a volume by summarising windows of it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.nn import functional
from rushlight.nn.modules.module import Module, settings
from rushlight.nn.modules.utils import Sizes, as_tuple

OutputSize = int | Sequence[int | None] | None


class _MaxPoolNd(Module):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.return_indices, self.ceil_mode = padding, dilation, return_indices, ceil_mode

    def _arguments(self) -> tuple[Any, ...]:
        return self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPoolNd):
    """The largest element of each window of (N, C, L) or (C, L); see `functional.max_pool1d`."""

    def forward(self, input: Tensor) -> Any:
        return functional.max_pool1d(input, *self._arguments())


class MaxPool2d(_MaxPoolNd):
    """The largest element of each window of (N, C, H, W) or (C, H, W); see `functional.max_pool2d`."""

    def forward(self, input: Tensor) -> Any:
        return functional.max_pool2d(input, *self._arguments())


class MaxPool3d(_MaxPoolNd):
    """The largest element of each window of (N, C, D, H, W) or (C, D, H, W); see `functional.max_pool3d`."""

    def forward(self, input: Tensor) -> Any:
        return functional.max_pool3d(input, *self._arguments())


class _AvgPoolNd(Module):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None, padding: Sizes, ceil_mode: bool, count_include_pad: bool
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode, self.count_include_pad = padding, ceil_mode, count_include_pad

    def _arguments(self) -> tuple[Any, Any, Any, bool, bool]:
        return self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding")


class AvgPool1d(_AvgPoolNd):
    """The mean of each window of (N, C, L) or (C, L); see `functional.avg_pool1d`."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        stride = None if stride is None else as_tuple(stride)
        super().__init__(as_tuple(kernel_size), stride, as_tuple(padding), ceil_mode, count_include_pad)

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool1d(input, *self._arguments())


class _AvgPoolWithDivisor(_AvgPoolNd):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override = divisor_override


class AvgPool2d(_AvgPoolWithDivisor):
    """The mean of each window of (N, C, H, W) or (C, H, W); see `functional.avg_pool2d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool2d(input, *self._arguments(), self.divisor_override)


class AvgPool3d(_AvgPoolWithDivisor):
    """The mean of each window of (N, C, D, H, W) or (C, D, H, W); see `functional.avg_pool3d`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.avg_pool3d(input, *self._arguments(), self.divisor_override)


class _AdaptivePool(Module):
    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def extra_repr(self) -> str:
        return settings(self, "output_size")


class _AdaptiveAvgPoolNd(_AdaptivePool):
    """The base that scripts test for, as in PyTorch."""


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages (N, C, L) or (C, L) down to a length of `output_size`."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages (N, C, H, W) or (C, H, W) down to `output_size`, in which None keeps a size as it is."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool2d(input, self.output_size)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages (N, C, D, H, W) or (C, D, H, W) down to `output_size`, in which None keeps a size as it is."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.adaptive_avg_pool3d(input, self.output_size)


class _AdaptiveMaxPoolNd(_AdaptivePool):
    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__(output_size)
        self.return_indices = return_indices


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Max-pools (N, C, L) or (C, L) down to a length of `output_size`."""

    def forward(self, input: Tensor) -> Any:
        return functional.adaptive_max_pool1d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Max-pools (N, C, H, W) or (C, H, W) down to `output_size`, in which None keeps a size as it is."""

    def forward(self, input: Tensor) -> Any:
        return functional.adaptive_max_pool2d(input, self.output_size, self.return_indices)


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Max-pools (N, C, D, H, W) or (C, D, H, W) down to `output_size`, in which None keeps a size as it is."""

    def forward(self, input: Tensor) -> Any:
        return functional.adaptive_max_pool3d(input, self.output_size, self.return_indices)


class _LPPool(Module):
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return type(self)._function(input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode)

    def extra_repr(self) -> str:
        return settings(self, "norm_type", "kernel_size", "stride", "ceil_mode")


class LPPool1d(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of (N, C, L) or (C, L)."""

    _function = functional.lp_pool1d


class LPPool2d(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of (N, C, H, W) or (C, H, W)."""

    _function = functional.lp_pool2d


class LPPool3d(_LPPool):
    """sum(x ** p) ** (1 / p) over each window of (N, C, D, H, W) or (C, D, H, W)."""

    _function = functional.lp_pool3d


class _FractionalMaxPool(Module):
    _axes: ClassVar[int]
    _function: ClassVar[Callable[..., Any]]

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        if (output_size is None) == (output_ratio is None):
            raise ValueRangeError("exactly one of output_size and output_ratio must be given")
        self.kernel_size, self.return_indices = as_tuple(kernel_size, self._axes), return_indices
        self.output_size = None if output_size is None else as_tuple(output_size, self._axes)
        self.output_ratio = None if output_ratio is None else as_tuple(output_ratio, self._axes)
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueRangeError(f"output_ratio must be between 0 and 1, got {output_ratio}")
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return type(self)._function(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    """Max pooling of (N, C, H, W) or (C, H, W) with random strides, which can shrink it by any ratio."""

    _axes, _function = 2, functional.fractional_max_pool2d


class FractionalMaxPool3d(_FractionalMaxPool):
    """The same as `FractionalMaxPool2d`, for (N, C, D, H, W) or (C, D, H, W)."""

    _axes, _function = 3, functional.fractional_max_pool3d


class _MaxUnpool(Module):
    _axes: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        given = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = (as_tuple(each, self._axes) for each in given)

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return type(self)._function(input, indices, self.kernel_size, self.stride, self.padding, output_size)

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding")


class MaxUnpool1d(_MaxUnpool):
    """Puts each result of `MaxPool1d` back at its index, among zeros."""

    _axes, _function = 1, functional.max_unpool1d


class MaxUnpool2d(_MaxUnpool):
    """Puts each result of `MaxPool2d` back at its index, among zeros."""

    _axes, _function = 2, functional.max_unpool2d


class MaxUnpool3d(_MaxUnpool):
    """Puts each result of `MaxPool3d` back at its index, among zeros."""

    _axes, _function = 3, functional.max_unpool3d
