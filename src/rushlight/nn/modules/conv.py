"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from rushlight._core.dtypes import DType
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.layout import Shape
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.convolution import reaches, transposed_size
from rushlight.nn import functional
from rushlight.nn.modules.lazy import _LazyLayer
from rushlight.nn.modules.module import Module, registered
from rushlight.nn.modules.utils import Sizes, as_tuple, draw_parameters, new_parameter
from rushlight.nn.parameter import Parameter

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """What a convolution shares with its transpose: the settings and the parameters."""

    _axes: ClassVar[int] = 1  # how often a lone number is repeated; a class built on this one alone passes tuples
    _function: ClassVar[Callable[..., Tensor]]
    transposed: bool
    weight: Parameter = registered()
    bias: Parameter | None = registered()

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes,
        padding: Sizes | str,
        dilation: Sizes,
        transposed: bool,
        output_padding: Sizes,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        self.transposed = transposed
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(f"groups must divide the channels, {in_channels} and {out_channels}, got {groups}")
        modes = _PADDING_MODES[:1] if self.transposed else _PADDING_MODES
        if padding_mode not in modes:
            raise ValueError(f"padding_mode must be one of {modes}, got {padding_mode!r}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.stride, self.dilation = map(self._per_axis, (kernel_size, stride, dilation))
        self.padding: Any = padding if isinstance(padding, str) else self._per_axis(padding)
        self.output_padding, self.groups, self.padding_mode = self._per_axis(output_padding), groups, padding_mode
        if isinstance(padding, str) and (self.transposed or padding not in ("same", "valid")):
            raise ValueError(f"padding must be numbers or, unless transposed, 'same' or 'valid', got {padding!r}")
        if padding == "same" and max(self.stride) > 1:
            raise ValueError(f"padding='same' needs a stride of 1, got {self.stride}")
        self.weight = new_parameter(self._weight_shape(), device, dtype)
        self.register_parameter("bias", new_parameter((out_channels,), device, dtype) if bias else None)
        self.reset_parameters()

    def _weight_shape(self) -> Shape:
        first, second = (self.in_channels, self.out_channels)[:: 1 if self.transposed else -1]
        return first, second // self.groups, *self.kernel_size

    def _per_axis(self, sizes: Sizes) -> Shape:
        return as_tuple(sizes, self._axes)

    def reset_parameters(self) -> None:
        """Draw the weight and then the bias afresh, uniform within ±1/√(the elements of weight[0])."""
        draw_parameters(self, math.prod(self.weight.shape[1:]))

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        usual = {"kernel_size": None, "stride": None, "padding": zeros, "dilation": ones, "output_padding": zeros}
        usual_then = {"groups": 1, "bias": True, "padding_mode": "zeros"}
        values = {**vars(self), "bias": self.bias is not None}
        shown = [f"{name}={values[name]}" for name, value in {**usual, **usual_then}.items() if values[name] != value]
        return ", ".join([str(self.in_channels), str(self.out_channels), *shown])


class _Convolution(_ConvNd):
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation, False, 0
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Subclasses written for PyTorch call this with a weight of their own."""
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._borders(), self.padding_mode), 0
        return type(self)._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def __getstate__(self) -> dict[str, Any]:
        """PyTorch's layer expects its borders in a pickle."""
        return super().__getstate__() | {"_reversed_padding_repeated_twice": tuple(self._borders())}

    def _borders(self) -> list[int]:
        """The padding before and after each axis, from the last."""
        if self.padding == "same":
            totals = reaches(self.kernel_size, self.dilation)
        else:
            totals = (0,) * self._axes if self.padding == "valid" else tuple(2 * amount for amount in self.padding)
        return [amount for total in reversed(totals) for amount in (total // 2, total - total // 2)]


class _ConvTransposeNd(_ConvNd):
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        geometry = kernel_size, stride, padding, dilation, True, output_padding
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size`, with or without the batch and the channels, takes the place of `output_padding`."""
        extra = self.output_padding if output_size is None else self._padding_to(tuple(output_size), input)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return type(self)._function(input, self.weight, self.bias, *settings)

    def _padding_to(self, size: Shape, input: Tensor) -> Shape:
        if len(size) not in (self._axes, input.ndim):
            raise ValueError(f"output_size must have {self._axes} or {input.ndim} sizes, got {size}")
        least = transposed_size(input.shape[-self._axes :], self.kernel_size, self.stride, self.padding, self.dilation)
        extra = tuple(wanted - length for wanted, length in zip(size[-self._axes :], least, strict=True))
        if not all(0 <= amount < step for amount, step in zip(extra, self.stride, strict=True)):
            raise ValueError(f"output_size must exceed {least} by less than the stride {self.stride}, got {size}")
        return extra


class Conv1d(_Convolution):
    """Learned filters that slide along signals ([batch,] channels, length); see `functional.conv1d`."""

    _axes, _function = 1, functional.conv1d


class Conv2d(_Convolution):
    """Learned filters that slide over images ([batch,] channels, height, width); see `functional.conv2d`."""

    _axes, _function = 2, functional.conv2d


class Conv3d(_Convolution):
    """Learned filters that slide through volumes ([batch,] channels, depth, height, width); see `functional.conv3d`."""

    _axes, _function = 3, functional.conv3d


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`, which lengthens a signal by its stride; see `functional.conv_transpose1d`."""

    _axes, _function = 1, functional.conv_transpose1d


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of `Conv2d`, which enlarges an image by its stride; see `functional.conv_transpose2d`."""

    _axes, _function = 2, functional.conv_transpose2d


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of `Conv3d`, which enlarges a volume by its stride; see `functional.conv_transpose3d`."""

    _axes, _function = 3, functional.conv_transpose3d


class _LazyFilters(_LazyLayer, _ConvNd):
    def initialize_parameters(self, input: Tensor, *_: Any, **__: Any) -> None:
        if input.ndim - self._axes not in (1, 2):
            raise ShapeError(f"expected {self._axes + 1} or {self._axes + 2} dimensions, got {tuple(input.shape)}")
        if (channels := input.shape[-self._axes - 1]) % self.groups:
            raise ValueRangeError(f"groups must divide the input's {channels} channels, got {self.groups}")
        self.in_channels = channels
        self._materialize(weight=self._weight_shape(), bias=(self.out_channels,))


class _LazyConvolution(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        options = stride, padding, dilation, groups, bias
        super().__init__(out_channels, kernel_size, *options, padding_mode, device, dtype)


class _LazyTransposedConvolution(_LazyFilters):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        options = stride, padding, output_padding, groups, bias, dilation
        super().__init__(out_channels, kernel_size, *options, padding_mode, device, dtype)


class LazyConv1d(_LazyConvolution, Conv1d):
    """`Conv1d`, with `in_channels` taken from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConvolution, Conv2d):
    """`Conv2d`, with `in_channels` taken from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConvolution, Conv3d):
    """`Conv3d`, with `in_channels` taken from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyTransposedConvolution, ConvTranspose1d):
    """`ConvTranspose1d`, with `in_channels` taken from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyTransposedConvolution, ConvTranspose2d):
    """`ConvTranspose2d`, with `in_channels` taken from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyTransposedConvolution, ConvTranspose3d):
    """`ConvTranspose3d`, with `in_channels` taken from its first input."""

    cls_to_become = ConvTranspose3d
