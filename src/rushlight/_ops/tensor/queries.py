"""Small questions that scripts ask of a tensor, and calling Python on each of its elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.errors import ArgumentError, AutogradError
from rushlight._core.methods import Methods, method
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import tensor


def _declare_kind(name: str, kind: str) -> None:
    device_type = name.removeprefix("is_")

    def answer(self: Tensor) -> bool:
        return self._layout.device.type == device_type

    answer.__doc__ = f"Whether the tensor is {kind}."
    setattr(Methods, name, property(answer))


# Those that name no type of device are false of every tensor here.
for _name, _kind in {
    "is_cpu": "on the CPU",
    "is_cuda": "on an NVIDIA GPU",
    "is_meta": "without values, on the meta device",
    "is_mkldnn": "in oneDNN's layout",
    "is_mps": "on an Apple GPU",
    "is_nested": "a list of tensors of different shapes",
    "is_quantized": "quantized",
    "is_xla": "on an XLA device",
    "is_xpu": "on an Intel GPU",
}.items():
    _declare_kind(_name, _kind)


def is_tensor(obj: object, /) -> bool:
    """Whether the object is a tensor."""
    return isinstance(obj, Tensor)


@method
def is_pinned(self: Tensor, device: Any = None) -> bool:
    """Whether the memory is pinned for a GPU. None here is."""
    return False


@composite("is_inference(Tensor self) -> bool")
def is_inference(x: Tensor) -> bool:
    """Whether `inference_mode` made the tensor unfit for autograd. It does so to none here."""
    return False


@composite("get_device(Tensor self) -> int")
def get_device(x: Tensor) -> int:
    """The index of the tensor's device, or -1 if that has none."""
    return -1 if x.device.index is None else x.device.index


@composite("is_same_size(Tensor self, Tensor other) -> bool")
def is_same_size(x: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return x.shape == other.shape


@composite("is_floating_point(Tensor self) -> bool")
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a floating-point one."""
    return x.dtype.is_floating_point


@composite("is_complex(Tensor self) -> bool")
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return x.dtype.is_complex


@composite("is_signed(Tensor self) -> bool")
def is_signed(x: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return x.dtype.is_signed


@composite("is_nonzero(Tensor self) -> bool")
def is_nonzero(x: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(x)


@composite("numel(Tensor self) -> int", variants="function")
def numel(x: Tensor) -> int:
    """The number of elements."""
    return x.numel()


def itemsize(self: Tensor) -> int:
    """The bytes in one element."""
    return self.dtype.itemsize


def nbytes(self: Tensor) -> int:
    """The bytes that the elements would fill."""
    return self.dtype.itemsize * self.numel()


method(property(itemsize))
method(property(nbytes))


@method
def dim_order(self: Tensor) -> tuple[int, ...]:
    """The dimensions from outermost in memory to innermost."""
    return tuple(range(self.ndim)) if self._layout.contiguous else self._layout.order


def _mapped_in_place(x: Tensor, others: tuple[Tensor, ...], function: Callable[..., Any]) -> Tensor:
    if any(each.requires_grad for each in (x, *others)):
        raise AutogradError("a Python function of elements has no gradient, and a tensor requires one; use detach()")
    if any(each.dtype is not x.dtype for each in others):
        raise ArgumentError(f"expected tensors of {x.dtype}, got {[each.dtype for each in others]}")
    if x.is_meta:
        return x
    elements = [each.expand(x.shape).flatten().tolist() for each in (x, *others)]
    return x.copy_(tensor(list(map(function, *elements)), dtype=x.dtype, device=x.device).view(x.shape))


@method
def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element by what a Python function gives for it."""
    return _mapped_in_place(self, (), callable)


@method
def map_(self: Tensor, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Replace each element by what a Python function gives for it and its partner in another tensor."""
    return _mapped_in_place(self, (tensor,), callable)
