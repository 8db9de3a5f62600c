"""Layers whose weights are quantized once, and whose inputs are quantized at each call."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from rushlight._core import dtypes
from rushlight._core.device import CPU
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, DTypeError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.limits import finfo
from rushlight._core.tensor import Tensor, holding
from rushlight._ops.nn import quantized
from rushlight.autograd import inference_mode, no_grad
from rushlight.nn.modules import linear
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import is_lazy

_CACHE_LINE = 64


class Linear(Module):
    """`nn.Linear` for inference, with its weight in `qint8` or `float16`. It has buffers, and no parameters.

    With `qint8`, each output has a scale, and each row of the input is rounded to 8 bits over its own range.
    """

    packed_weight: Tensor
    weight_scale: Tensor
    weight_sums: Tensor
    input_shape: Tensor
    float_bias: Tensor | None

    def __init__(self, in_features: int, out_features: int, bias_: bool = True, dtype: DType = dtypes.qint8) -> None:
        super().__init__()
        if dtype not in (dtypes.qint8, dtypes.float16):
            raise ValueRangeError(f"dtype must be torch.qint8 or torch.float16, got {dtype}")
        self.in_features, self.out_features, self._dtype = in_features, out_features, dtype
        if dtype is dtypes.qint8:
            shape = quantized.packed_shape(out_features, in_features)
            self.register_buffer("packed_weight", _zeros(shape, dtypes.int8))
            self.register_buffer("weight_scale", _zeros((out_features,), dtypes.float32))
            self.register_buffer("weight_sums", _zeros((shape[0], out_features), dtypes.int32))
        else:
            self.register_buffer("packed_weight", _zeros((out_features, in_features), dtype))
        self.register_buffer("float_bias", _zeros((out_features,), dtypes.float32) if bias_ else None)
        self._record_inputs()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._record_inputs()  # which an older pickle lacks

    def _record_inputs(self) -> None:
        """Padding hides the number of inputs, so a state dict has it in the shape of an empty tensor."""
        if self._dtype is dtypes.qint8 and "input_shape" not in self._buffers:
            self.register_buffer("input_shape", _zeros((0, self.in_features), dtypes.int8))

    @classmethod
    def from_float(cls, mod: Any) -> Self:
        """The counterpart of an `nn.Linear`, in the dtype of its `qconfig` if it has one."""
        if not isinstance(mod, linear.Linear) or is_lazy(mod.weight):
            raise ArgumentError(f"expected an nn.Linear with a weight, got {type(mod).__name__}")
        if mod._forward_pre_hooks and not vars(mod).keys().isdisjoint(("weight", "bias")):
            raise UnsupportedError("a hook computes this layer's weight; first call prune.remove or remove_weight_norm")
        qconfig, (outputs, inputs) = getattr(mod, "qconfig", None), mod.weight.shape
        with inference_mode(False):
            layer = cls(inputs, outputs, mod.bias is not None, dtypes.qint8 if qconfig is None else qconfig.weight)
            if mod.weight.device is not CPU:
                layer.to(mod.weight.device)
            layer.set_weight_bias(mod.weight, mod.bias)
        return layer.train(mod.training)

    def set_weight_bias(self, w: Tensor, b: Tensor | None) -> None:
        """Quantize a floating-point weight, and take it and the bias as this layer's."""
        shape = self.out_features, self.in_features
        if w.shape != shape or (b is not None and b.shape != shape[:1]):
            given = tuple(w.shape), None if b is None else tuple(b.shape)
            raise ShapeError(f"expected a weight {shape} and a bias {shape[:1]}, got {given[0]} and {given[1]}")
        if not w.dtype.is_floating_point:
            raise DTypeError(f"only a floating-point weight can be quantized, got {w.dtype}")
        with no_grad():
            if self._dtype is dtypes.qint8:
                buffers = self.packed_weight, self.weight_scale, self.weight_sums
                for buffer, values in zip(buffers, quantized.quantize_weight(w), strict=True):
                    buffer.copy_(values)
            else:
                largest = finfo(self._dtype).max
                self.packed_weight.copy_(w.where(w.isinf(), w.float().clamp(-largest, largest)))
            self.float_bias = None if b is None else b.to(dtypes.float32, copy=True)

    def weight(self) -> Tensor:
        """The weight as it is after rounding, in a new float32 tensor."""
        if self._dtype is dtypes.qint8:
            return quantized.dequantize_weight(self.packed_weight, self.weight_scale, self.in_features)
        return self.packed_weight.float()

    def bias(self) -> Tensor | None:
        """The bias, which stays in float32."""
        return self.float_bias

    def _weight_bias(self) -> tuple[Tensor, Tensor | None]:
        """Programs for PyTorch call this by name."""
        return self.weight(), self.bias()

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor
        if self._dtype is dtypes.qint8:
            weight = self.packed_weight, self.weight_scale, self.weight_sums
            result = quantized.int8_linear(x, *weight, self.float_bias, self.in_features)
        else:
            result = quantized.float16_linear(x, self.packed_weight, self.float_bias)
        return result

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, dtype={self._dtype}"

    def _get_name(self) -> str:
        return "DynamicQuantizedLinear"

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        if self._dtype is dtypes.qint8:  # an older file lacks it
            state_dict.setdefault(f"{prefix}input_shape", self.input_shape)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The buffers move with the model, and keep their dtypes."""
        return super()._apply(lambda old: new if (new := fn(old)).dtype is old.dtype else old.to(new.device), recurse)


def _zeros(shape: tuple[int, ...], dtype: DType) -> Tensor:
    """They start on a cache line, so that no vector is loaded from two."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return holding(memory[start : start + size].view(dtype._numpy).reshape(shape))
