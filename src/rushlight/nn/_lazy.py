"""Layers that learn the size of their input from their first call, or from a state dict."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._core.dtypes import DType
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.nn._convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
    Sizes,
    _ConvNd,
)
from rushlight.nn._layers import Linear
from rushlight.nn._module import Module
from rushlight.nn._normalization import (
    BatchNorm1d,
    BatchNorm2d,
    BatchNorm3d,
    InstanceNorm1d,
    InstanceNorm2d,
    InstanceNorm3d,
    _BatchNorm,
    _InstanceNorm,
    _NormBase,
)
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin(Module):
    """A base for modules with uninitialized tensors.

    Before the first call, `initialize_parameters` gets its arguments and must materialize them all. The module then
    becomes an instance of `cls_to_become`, if that is set.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self.register_load_state_dict_pre_hook(_take_shapes)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill the tensors, given the arguments of the first call."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters or buffers has no shape yet."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))


def _take_shapes(module: LazyModuleMixin, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
        saved = state_dict.get(prefix + name)
        if is_lazy(tensor) and isinstance(saved, Tensor) and not is_lazy(saved):
            tensor.materialize(saved.shape)


def _initialize(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    with no_grad():
        module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise ShapeError(f"initialize_parameters left some of the tensors of {type(module).__name__} without a shape")
    for name in ("_load_hook", "_initialize_hook"):
        getattr(module, name).remove()
        delattr(module, name)
    if module.cls_to_become is not None:
        object.__setattr__(module, "__class__", module.cls_to_become)


class _LazyLayer(LazyModuleMixin):
    """A layer that is built for an input of size 0 with no random draws, and then makes its tensors uninitialized."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, parameter in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(dtype=parameter.dtype))
        for name, buffer in list(self.named_buffers()):
            setattr(self, name, UninitializedBuffer(dtype=buffer.dtype) if buffer.ndim else buffer.zero_())

    def reset_parameters(self) -> None:
        """Fill the tensors afresh, once they have shapes."""
        if "_initialize_hook" in vars(self) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def _materialize(self, **shapes: tuple[int, ...]) -> None:
        """Tensors that a state dict has filled are kept."""
        if self.has_uninitialized_params():
            for name, shape in shapes.items():
                if is_lazy(tensor := getattr(self, name)):
                    tensor.materialize(shape)
            self.reset_parameters()


class LazyLinear(_LazyLayer, Linear):
    """`Linear`, with `in_features` taken from its first input."""

    cls_to_become = Linear

    def __init__(self, out_features: int, bias: bool = True, device: Any = None, dtype: DType | None = None) -> None:
        super().__init__(out_features, bias, device, dtype)

    def initialize_parameters(self, input: Tensor) -> None:
        self.in_features = (input if is_lazy(self.weight) else self.weight).shape[-1]
        self._materialize(weight=(self.out_features, self.in_features), bias=(self.out_features,))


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


class LazyBatchNorm1d(_LazyNorm, _BatchNorm):
    """`BatchNorm1d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks = BatchNorm1d, BatchNorm1d._ranks


class LazyBatchNorm2d(_LazyNorm, _BatchNorm):
    """`BatchNorm2d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks = BatchNorm2d, BatchNorm2d._ranks


class LazyBatchNorm3d(_LazyNorm, _BatchNorm):
    """`BatchNorm3d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks = BatchNorm3d, BatchNorm3d._ranks


class LazyInstanceNorm1d(_LazyNorm, _InstanceNorm):
    """`InstanceNorm1d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks, _channels_dim = InstanceNorm1d, InstanceNorm1d._ranks, -2


class LazyInstanceNorm2d(_LazyNorm, _InstanceNorm):
    """`InstanceNorm2d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks, _channels_dim = InstanceNorm2d, InstanceNorm2d._ranks, -3


class LazyInstanceNorm3d(_LazyNorm, _InstanceNorm):
    """`InstanceNorm3d`, with `num_features` taken from its first input."""

    cls_to_become, _ranks, _channels_dim = InstanceNorm3d, InstanceNorm3d._ranks, -4
