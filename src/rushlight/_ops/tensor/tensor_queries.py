"""Small questions that scripts ask of a tensor, and calling Python on each of its elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.errors import ArgumentError, AutogradError
from rushlight._core.methods import Methods, method
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import tensor


def _declare_absent_kind(name: str, kind: str) -> None:
    def answer(self: Tensor) -> bool:
        return False

    answer.__doc__ = f"Whether the tensor is {kind}. None here is."
    setattr(Methods, name, property(answer))


for _name, _kind in {
    "is_meta": "without values, on the meta device",
    "is_mkldnn": "in oneDNN's layout",
    "is_mps": "on an Apple GPU",
    "is_nested": "a list of tensors of different shapes",
    "is_quantized": "quantized",
    "is_sparse_csr": "in compressed sparse rows",
    "is_xla": "on an XLA device",
    "is_xpu": "on an Intel GPU",
}.items():
    _declare_absent_kind(_name, _kind)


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
    """The index of the tensor's GPU, which for the CPU is -1."""
    return -1


@composite("is_same_size(Tensor self, Tensor other) -> bool")
def is_same_size(x: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return x.shape == other.shape


@method
def dim_order(self: Tensor) -> tuple[int, ...]:
    """The dimensions from outermost in memory to innermost."""
    return tuple(range(self.ndim)) if self._layout.contiguous else self._layout.order


@method
def to_dense(self: Tensor) -> Tensor:
    """The tensor itself, since none here is sparse."""
    return self


def _mapped_in_place(x: Tensor, others: tuple[Tensor, ...], function: Callable[..., Any]) -> Tensor:
    if any(each.requires_grad for each in (x, *others)):
        raise AutogradError("a Python function of elements has no gradient, and a tensor requires one; use detach()")
    if any(each.dtype is not x.dtype for each in others):
        raise ArgumentError(f"expected tensors of {x.dtype}, got {[each.dtype for each in others]}")
    elements = [each.expand(x.shape).flatten().tolist() for each in (x, *others)]
    return x.copy_(tensor(list(map(function, *elements)), dtype=x.dtype).view(x.shape))


@method
def apply_(self: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element by what a Python function gives for it."""
    return _mapped_in_place(self, (), callable)


@method
def map_(self: Tensor, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Replace each element by what a Python function gives for it and its partner in another tensor."""
    return _mapped_in_place(self, (tensor,), callable)
