"""Copying and filling tensors, and changing their dtype or memory order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.device import CPU, META, Device, MemoryFormat, no_values
from rushlight._core.dtypes import DType
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.interpreters import RangeCapturer, on_device
from rushlight._core.layout import Layout, Shape, channels_last_order, dense_strides, image_layout, layout
from rushlight._core.location import warn
from rushlight._core.methods import method
from rushlight._core.mutation import copy_into
from rushlight._core.sizes import eager_scopes, identical, symbols_in
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import blank, drops_imaginary, full
from rushlight._ops.operands import Operand, fill_value, in_dtype

_CHANNELS_LAST_RANKS = {MemoryFormat.channels_last: 4, MemoryFormat.channels_last_3d: 5}
_ROW_MAJOR = MemoryFormat.contiguous_format  # an enum is slow to look into, and to hash


@primitive(
    "_clone(Tensor self, int[] strides) -> Tensor",
    infer=lambda x, strides: layout(x.shape, x.dtype, strides),
    vjp=lambda grad: grad,
    decomposition=lambda x, strides: x,
    moves_only=True,
    takes_complex=True,
    overwriting_kernel=lambda x, strides: True,
)
def clone_as(x: Array, strides: Shape) -> Array:
    """A copy with these dense strides."""
    return x.copy("C" if x.flags.c_contiguous or strides == dense_strides(x.shape) else "K")


def strides_in(memory_format: MemoryFormat | None, like: Layout) -> Shape:
    """The strides of a new tensor that is shaped like another. By default its axes keep their order in memory."""
    if memory_format is _ROW_MAJOR:
        return dense_strides(like.shape)
    if memory_format is None or memory_format is MemoryFormat.preserve_format:
        return like.strides if like.dense else like.packed().strides
    if like.ndim != (rank := _CHANNELS_LAST_RANKS[memory_format]):
        raise ShapeError(f"{memory_format.name} needs a tensor of {rank} dimensions, got shape {like.shape}")
    return dense_strides(like.shape, channels_last_order(rank))


def with_strides(result: Tensor, strides: Shape) -> Tensor:
    """An op's fresh result with these dense strides, copied only if it has others."""
    return result if identical(result._layout.strides, strides) else clone_as.apply((result, strides))


def free_to_change(result: Tensor) -> Tensor:
    """An op's fresh result, copied if the tape holds it. PyTorch's does not, so users change it in place."""
    return clone_as.apply((result, result._layout.strides)) if result._requires_grad else result


def in_format_of(result: Tensor, *operands: Tensor) -> Tensor:
    """An op's fresh result with its channels last if any operand has them so, and otherwise row-major."""
    made, follows = result._layout, any(each._layout.channels_last for each in operands)
    if made.contiguous and not follows:
        return result
    return with_strides(result, image_layout(made.shape, made.dtype, follows).strides)


def in_order_of(result: Tensor, x: Tensor) -> Tensor:
    """An op's fresh result, of x's shape, in the memory order of a copy of x."""
    return result if x._layout.contiguous else with_strides(result, x._layout.packed().strides)


@composite("clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor")
def clone(x: Tensor, memory_format: MemoryFormat | None) -> Tensor:
    """A copy in memory of its own."""
    return clone_as.apply((x, strides_in(memory_format, x._layout)))


@composite("is_contiguous(Tensor self, *, MemoryFormat memory_format=contiguous_format) -> bool", variants="method")
def is_contiguous(x: Tensor, memory_format: MemoryFormat) -> bool:
    """Whether the elements lie without gaps in the given order, by default row-major."""
    if memory_format is not _ROW_MAJOR and (rank := _CHANNELS_LAST_RANKS.get(memory_format)):
        return x.ndim == rank and x._layout.is_packed_in(channels_last_order(rank))
    return x._layout.contiguous or (bool(eager_scopes) and x._layout.is_packed_in(range(x.ndim)))


@composite(
    "contiguous(Tensor(a) self, *, MemoryFormat memory_format=contiguous_format) -> Tensor(a)", variants="method"
)
def contiguous(x: Tensor, memory_format: MemoryFormat) -> Tensor:
    """The tensor itself if it `is_contiguous`, or else a copy that is."""
    if is_contiguous.function(x, memory_format):
        return x
    if memory_format is MemoryFormat.preserve_format:
        raise DomainError("preserve_format does not say which order to make contiguous")
    return _in_format(x, memory_format)


def unless_skipped(copy: Tensor, source: Tensor, is_skipped: Callable[[], bool]) -> Tensor:
    """A copy that eager mode does not make where `is_skipped()`. A graph for a range of sizes has not asked that."""
    if (tracer := copy._storage.owner) is not None and _serves_any_layout(source._layout):
        cast(RangeCapturer, tracer).may_alias(_unwrapped(copy), _unwrapped(source), is_skipped)
    return copy


def _unwrapped(x: Any) -> Tensor:
    return _unwrapped(x._inner) if x._is_wrapper else x


def _serves_any_layout(x: Layout) -> bool:
    return any(each.scope.any_layout for each in symbols_in((x.shape, x.strides)))


def _in_format(x: Tensor, memory_format: MemoryFormat) -> Tensor:
    own = x._layout
    copy = clone_as.apply((x, strides_in(memory_format, own)))
    order = range(own.ndim) if memory_format is _ROW_MAJOR else channels_last_order(own.ndim)
    return unless_skipped(copy, x, lambda: own.is_packed_in(order, is_exact=True))


def _has_format(x: Layout, memory_format: MemoryFormat) -> bool:
    """Unlike `is_contiguous`, this tells the formats apart for a tensor that is packed in both."""
    if memory_format is _ROW_MAJOR:
        return x.contiguous and not x.channels_last
    rank = _CHANNELS_LAST_RANKS.get(memory_format)
    return rank is None or (x.channels_last and x.ndim == rank)


def moved(x: Tensor, device: Device) -> Tensor:
    """The tensor on a device, which is itself if it is there."""
    if x._layout.device is device:
        return x
    if x._layout.device is META:
        raise no_values(f"a copy on {device}")
    with on_device(device):
        return copy_into(with_strides(blank(x._layout.shape, x.dtype), x._layout.packed().strides), x)


def _converted(x: Tensor, dtype: DType, copy: bool, memory_format: MemoryFormat | None) -> Tensor:
    if x._layout.dtype.is_complex and drops_imaginary(x.dtype, dtype):
        warn(f"converting {x.dtype} to {dtype} discards the imaginary part")
        x, copy = x.real, True
    result = in_dtype(x, dtype)
    if memory_format is not None and not _has_format(result._layout, memory_format):
        result = (clone.function if copy else _in_format)(result, memory_format)
    return clone.function(x, memory_format) if copy and result is x else result


_TO_OPTIONS = "bool non_blocking=False, bool copy=False, *, MemoryFormat? memory_format=None"


@composite(
    f"to.device(Tensor(a) self, Device? device=None, ScalarType? dtype=None, {_TO_OPTIONS}) -> Tensor(a)",
    variants="method",
)
def to_device(
    x: Tensor, device: Device | None, dtype: DType | None, non_blocking: bool, copy: bool, order: MemoryFormat | None
) -> Tensor:
    """The tensor on another device, or itself if it is there and `copy` is false."""
    there = x if device is None else moved(x, device)
    return _converted(there, dtype or x._layout.dtype, copy and there is x, order)


@composite(f"to.dtype(Tensor(a) self, ScalarType dtype, {_TO_OPTIONS}) -> Tensor(a)", variants="method")
def to(x: Tensor, dtype: DType, non_blocking: bool, copy: bool, memory_format: MemoryFormat | None) -> Tensor:
    """The tensor in another dtype, or itself if it has that one and `copy` is false."""
    return _converted(x, dtype, copy, memory_format)


@composite(f"to.other(Tensor(a) self, Tensor other, {_TO_OPTIONS}) -> Tensor(a)", variants="method")
def to_other(x: Tensor, other: Tensor, non_blocking: bool, copy: bool, memory_format: MemoryFormat | None) -> Tensor:
    """The tensor with the dtype and device of `other`."""
    return to_device.function(x, other.device, other.dtype, non_blocking, copy, memory_format)


@composite("dequantize(Tensor self) -> Tensor")
def dequantize(x: Tensor) -> Tensor:
    """The tensor in float32. No tensor is quantized here, not even a quantized layer's `weight()`."""
    return _converted(x, dtypes.float32, False, None)


@composite("type_as(Tensor self, Tensor other) -> Tensor", variants="method")
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """The tensor with the dtype and device of `other`."""
    return _converted(moved(x, other._layout.device), other._layout.dtype, False, None)


@method
def cpu(self: Tensor, memory_format: MemoryFormat | None = None) -> Tensor:
    """The tensor on the CPU, which is itself if it is there."""
    return moved(self, CPU) if memory_format is None else to_device(self, CPU, memory_format=memory_format)


@method
def cuda(self: Tensor, device: object = None, non_blocking: bool = False) -> Tensor:
    """The same as `to("cuda")`, which needs a back end for that device."""
    return to_device(self, "cuda" if device is None else device)


def _conversion(name: str, dtype: DType) -> Callable[..., Tensor]:
    def convert(self: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
        is_plain = memory_format is None and not self._layout.dtype.is_complex
        return in_dtype(self, dtype) if is_plain else to(self, dtype, memory_format=memory_format)

    convert.__name__ = convert.__qualname__ = name
    convert.__doc__ = f"The tensor in {dtype._name}, or itself if it has that dtype."
    return convert


SHORT_NAMES = {
    "bool": dtypes.bool,
    "byte": dtypes.uint8,
    "char": dtypes.int8,
    "bfloat16": dtypes.bfloat16,
    **dtypes.ALIASES,
}
for _name, _dtype in SHORT_NAMES.items():
    method(_conversion(_name, _dtype))


@composite("copy_(Tensor(a!) self, Tensor src, bool non_blocking=False) -> Tensor(a!)", variants="method", numbers=True)
def copy_(x: Tensor, source: Operand, non_blocking: bool) -> Tensor:
    """Overwrite the elements with those of `src`, broadcast and cast."""
    return copy_into.apply((x, source if isinstance(source, Tensor) else full((), source, x.dtype)))


@composite("fill_(Tensor(a!) self, Tensor value) -> Tensor(a!)", numbers=["value"])
def fill_(x: Tensor, value: Operand) -> Tensor:
    """Set every element to `value`, a number or a tensor with no dimensions."""
    target = x
    if 0 in x._layout.strides:  # an expanded tensor can be filled, since its repeats all get the same value
        target = x[tuple(slice(None if stride else 1) for stride in x._layout.strides)]
    copy_into.apply((target, fill_value(value, x._layout.dtype)))
    return x


@composite("zero_(Tensor(a!) self) -> Tensor(a!)")
def zero_(x: Tensor) -> Tensor:
    """Set every element to zero."""
    return fill_.function(x, 0)


@composite("fill(Tensor self, Tensor value) -> Tensor", numbers=["value"], variants="function")
def fill(x: Tensor, value: Operand) -> Tensor:
    """A tensor like this one with `value`, a number or a tensor with no dimensions, throughout."""
    return x.clone().fill_(value)
