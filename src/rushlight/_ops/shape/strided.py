"""Views with arbitrary strides, and the in-place ops that change a tensor's shape, strides or memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import observers, shared_memory
from rushlight._core.conjugation import Conjugated, origin
from rushlight._core.declare import composite, factory, view
from rushlight._core.device import CPU, MemoryFormat, available_device
from rushlight._core.dtypes import DType, get_default_dtype, int64
from rushlight._core.errors import ArgumentError, AutogradError, DeviceError, DTypeError, ShapeError, UnsupportedError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, Shape, dense_strides, layout, mixed_devices
from rushlight._core.methods import method
from rushlight._core.op import Op, Window
from rushlight._core.storage import DeviceStorage, Storage
from rushlight._core.tensor import Tensor, is_only_user, make_tensor, move_users
from rushlight._core.untyped_storage import UntypedStorage
from rushlight._ir.primitives import full, iota
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.shape.copies import strides_in
from rushlight._ops.shape.views import squeeze, swapaxes, t, transpose, unsqueeze

WINDOW = "SymInt[] size, SymInt[] stride, SymInt? storage_offset=None"


def _checked_layout(size: Shape, strides: Shape, dtype: DType) -> Layout:
    if len(size) != len(strides) or any(stride < 0 for stride in strides):
        raise ShapeError(f"expected a stride that is not negative for each size, got {strides} for {size}")
    return layout(size, dtype, strides)


def _check_fits(window: Layout, offset: int, capacity: int) -> None:
    if offset < 0 or (window.numel and offset + window.span > capacity):
        raise ShapeError(
            f"{window} with strides {window.strides} and offset {offset} does not fit in {capacity} elements"
        )


def _capacity(x: Tensor, through: str) -> int:
    """The number of elements in the tensor's storage."""
    x._check_stored(through)
    return x._storage.nbytes // x.dtype.itemsize


@view("_restrided(Tensor(a) self, int[] size, int[] stride, int shift) -> Tensor(a)")
def _restrided(x: Layout, size: Shape, strides: Shape, shift: int) -> Window:
    return size, strides, shift


def _addresses(shape: Shape, strides: Shape, offset: int) -> Tensor:
    addresses = full((), offset, int64)
    for size, stride in zip(shape, strides, strict=True):
        addresses = addresses.unsqueeze(-1) + iota(size) * stride
    return addresses


@_restrided.vjp("self")
def _restrided_vjp(grad: Tensor, self_layout: Layout, size: Shape, stride: Shape, shift: int) -> Tensor:
    """The gradient is summed at each address, and shared among the source's elements there."""
    start = min(shift, 0)
    length = max(self_layout.span, shift + layout(size, grad.dtype, stride).span) - start
    sources = (_addresses(self_layout.shape, self_layout.strides, -start),)
    totals = _scatter(grad.new_zeros(length), (_addresses(size, stride, shift - start),), grad, True)
    if not self_layout.dense:
        totals = totals / _scatter(grad.new_zeros(length), sources, grad.new_ones(self_layout.shape), True).clamp_min(1)
    return _gather(totals, sources)


@composite(f"as_strided(Tensor(a) self, {WINDOW}) -> Tensor(a)")
def as_strided(x: Tensor, size: Shape, strides: Shape, offset: int | None) -> Tensor:
    """A view of the tensor's storage with any shape and strides, by default from the tensor's first element."""
    window = _checked_layout(size, strides, x.dtype)
    shift = 0 if offset is None else offset - x.storage_offset()
    if shift < 0 or shift + window.span > x._layout.span:
        _check_fits(window, x._offset + shift, _capacity(x, "as_strided() beyond its own elements"))
    return _restrided.apply((x, size, strides, shift))


@composite(f"as_strided_scatter(Tensor self, Tensor src, {WINDOW}) -> Tensor")
def as_strided_scatter(x: Tensor, source: Tensor, size: Shape, strides: Shape, offset: int | None) -> Tensor:
    """A copy with `src` in the part that `as_strided` shows."""
    if source.shape != size:
        raise ShapeError(f"expected values of shape {size}, got {source._layout.shape}")
    shift = 0 if offset is None else offset - x.storage_offset()
    window, start = _checked_layout(size, strides, x.dtype), max(-shift, 0)
    memory = x.new_zeros(start + max(x._layout.span, shift + window.span))
    result = _restrided(memory, x.shape, x.stride(), start).copy_(x)
    _restrided(memory, size, strides, start + shift).copy_(source)
    return result.clone()


@factory("empty_strided(SymInt[] size, SymInt[] stride) -> Tensor")
def empty_strided(size: Shape, strides: Shape, dtype: DType | None) -> Tensor:
    """A tensor with these strides, whose values are not to be relied on."""
    window = _checked_layout(size, strides, dtype or get_default_dtype())
    return _restrided(full((window.span,), 0, window.dtype), size, strides, 0).detach()


@factory("new_empty_strided(Tensor self, SymInt[] size, SymInt[] stride) -> Tensor", variants="method")
def new_empty_strided(x: Tensor, size: Shape, strides: Shape, dtype: DType | None) -> Tensor:
    """`empty_strided`, by default of this tensor's dtype."""
    return empty_strided(size, strides, dtype=dtype or x.dtype)


def _become(x: Tensor, other: Tensor) -> Tensor:
    if thread.transforms:
        raise UnsupportedError("a transform cannot follow a tensor to other memory")
    observers.restructure(x)
    x._point_at(other)
    x._view = None
    x._version_counter[0] += 1
    return x


_FORMAT = "*, MemoryFormat? memory_format=None) -> Tensor(a!)"


@composite(f"resize_(Tensor(a!) self, SymInt[] size, {_FORMAT}", variants="method")
def resize_(x: Tensor, size: Shape, memory_format: MemoryFormat | None) -> Tensor:
    """See the storage in another shape. If it has to grow, views follow it. New elements are not to be relied on."""
    if size == x._layout.shape and memory_format is None:
        return x
    if x.requires_grad:
        raise AutogradError("a tensor that requires grad cannot be resized")
    window = layout(size, x.dtype, strides_in(memory_format, layout(size, x.dtype)))
    if window.span > x._layout.span and _capacity(x, "resize_()") < x._offset + window.span:
        _grow(x, x._offset + window.span)
    return _become(x, _restrided(x, size, window.strides, 0))


def _grow(x: Tensor, size: int) -> None:
    """Move the tensor, with every other on its storage, to one of that many elements."""
    if thread.transforms:
        raise UnsupportedError("a transform cannot follow a tensor to other memory")
    is_alone = is_only_user(x) and type(x._storage) is not Conjugated
    old = origin(x._storage)
    if old.array is None:
        move_users(old, DeviceStorage(x.device, size * x.dtype.itemsize), x if is_alone else None)
        return
    if old.is_lent() and old.array.size:
        raise ShapeError(
            "this storage is not resizable, since an array or another process shares its memory; clone() the tensor"
        )
    length = -(-size * x.dtype.itemsize // old.array.itemsize)
    move_users(old, Storage(np.zeros(length, old.array.dtype)), x if is_alone else None)


@composite(f"resize_as_(Tensor(a!) self, Tensor the_template, {_FORMAT}")
def resize_as_(x: Tensor, template: Tensor, memory_format: MemoryFormat | None) -> Tensor:
    """`resize_` to the shape of another tensor."""
    if memory_format is not MemoryFormat.preserve_format:
        return resize_.function(x, template._layout.shape, memory_format)
    resize_.function(x, template._layout.shape, MemoryFormat.contiguous_format)
    return _become(x, _restrided(x, x.shape, template._layout.packed().strides, 0))


@method
def set_(self: Tensor, source: Any = None, storage_offset: int = 0, size: Any = None, stride: Any = None) -> Tensor:
    """Use the memory of a tensor or a storage from now on. With no source, become empty."""
    if thread.grad_enabled and (self.requires_grad or getattr(source, "requires_grad", False)):
        raise AutogradError("set_ does not record gradients, and a tensor requires them; use no_grad()")
    if isinstance(source, UntypedStorage):
        whole = layout((source.nbytes() // self.dtype.itemsize,), self.dtype, None, source.device)
        storage = source._as_storage(self.dtype)
        source = make_tensor(storage, whole, 0, storage.window(whole, 0))
    elif source is None:
        source = self.new_empty(0)
    elif not isinstance(source, Tensor):
        raise ArgumentError(f"set_ takes a tensor or a storage, got {type(source).__name__}")
    if source.device is not self.device:
        raise mixed_devices(self.device, source.device)
    if source.dtype is not self.dtype:
        raise DTypeError(f"set_ needs a source of {self.dtype}, got {source.dtype}")
    if size is not None:
        source = as_strided(source, size, stride or dense_strides(tuple(size)), source._offset + storage_offset)
    return _become(self, source)


@method
def is_set_to(self: Tensor, tensor: Tensor) -> bool:
    """Whether the two see the same memory in the same way."""
    if self._layout is not tensor._layout:
        return False
    if self.device is not CPU:
        return self._storage is tensor._storage and self._offset == tensor._offset
    mine, theirs = (each._elements(".is_set_to()").ctypes.data for each in (self, tensor))
    return mine == theirs or not self._layout.numel


@method
def is_shared(self: Tensor) -> bool:
    """Whether the storage is in shared memory, after `share_memory_` or being sent to another process."""
    observers.unreplayable("it asks whether a tensor's memory is shared")
    return shared_memory.is_shared(self._storage)


@method
def share_memory_(self: Tensor) -> Tensor:
    """Move the storage to memory that is shared with child processes, and with those that are sent the tensor."""
    if self.device is not CPU:
        raise DeviceError(f"only a tensor on the CPU can be moved to shared memory, got one on {self.device}")
    self._elements("share_memory_()")
    shared_memory.share(self)
    return self


@method
def pin_memory(self: Tensor, device: Any = None) -> Tensor:
    """Raise an error, since memory is pinned for a GPU."""
    return self.to(available_device("cuda"))


def _declare_in_place(op: Op, arguments: str, *aliases: str, also: str = "") -> None:
    def become_view(x: Tensor, *attributes: Any) -> Tensor:
        if thread.transforms:
            raise UnsupportedError(f"a transform cannot follow a change of shape in place; use {op.name}()")
        view = op.apply((x, *attributes))
        base = x if x._view is None else x._view.base
        if view._node is not None and (x._node is None or (base._requires_grad and base._node is None)):
            raise AutogradError("a leaf that requires grad, or its view, is being reshaped in place; use no_grad()")
        observers.restructure(x)
        x._point_at(view)
        x._version_counter[0] += 1
        if base is not x:
            x._view = view._view
        if view._node is not None:
            x._node, x._output_index = view._node, view._output_index
        return x

    schema = f"{op.name}_(Tensor(a!) self{arguments}) -> Tensor(a!)"
    composite(schema, doc=f"In-place form of `{op.name}`.", variants="method", aliases=aliases, also=also)(become_view)


_declare_in_place(squeeze, ", int[1]? dim=None")
_declare_in_place(unsqueeze, ", int dim")
_declare_in_place(t, "")
_declare_in_place(transpose, ", int dim0, int dim1", "swapdims_")
_declare_in_place(swapaxes, ", int axis0, int axis1")
_declare_in_place(as_strided, f", {WINDOW}", also="top")
