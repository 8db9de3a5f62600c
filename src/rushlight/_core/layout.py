"""Shapes, strides and the arithmetic on them."""

from __future__ import annotations

import functools
import itertools
import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, overload

from rushlight._core.device import CPU, Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import BoundsError, DeviceError, ShapeError
from rushlight._core.lazy import lazy
from rushlight._core.sizes import (
    Dim,
    are_equal,
    eager_scopes,
    generic,
    identical,
    is_same,
    substituted,
    symbols_in,
    traced,
)

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item

    def __add__(self, other: Any) -> Size:
        return Size(tuple.__add__(self, other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Layout:
    """A dtype, a shape, strides in elements and a device: all that a shape rule sees of a tensor.

    Layouts are interned by `layout`, so they hash and compare by identity. Shape rules need not mind the device:
    `device_of` their operands decides it. Sizes and strides may be `Dim`s. Then `contiguous` and `dense` say what is
    known to hold, and leave no guard.
    """

    __slots__ = (
        *("shape", "dtype", "strides", "device", "size", "ndim", "numel", "contiguous"),
        *("__dict__", "__weakref__"),
    )
    split: Any = None  # deferred mode's: its pattern and its sizes

    def __init__(self, shape: Shape, dtype: DType, strides: Shape, device: Device, row_major: bool) -> None:
        numel = 1
        for size in shape:
            if size < 0:
                raise ShapeError(f"sizes must not be negative, got {shape}")
            numel *= size
        self.shape = shape
        self.dtype = dtype
        self.strides = strides
        self.device = device
        self.size = Size(shape)
        self.ndim = len(shape)
        self.numel = numel
        # Below this, NumPy's own error gives the size. An export's sizes have no bound, and it allocates nothing.
        if not (type(numel) is Dim and numel.scope.any_layout) and numel > sys.maxsize // dtype.itemsize:
            raise MemoryError(f"cannot allocate {traced(numel) * dtype.itemsize:,} bytes for {self!r}")
        self.contiguous = row_major or self._packed_in(range(len(shape)))

    @lazy
    def byte_strides(self) -> Shape:
        itemsize = self.dtype.itemsize
        return tuple([stride * itemsize for stride in self.strides])

    @lazy
    def span(self) -> int:
        """The elements of storage from the first that is used to the last."""
        if self.contiguous:
            return self.numel
        return 1 + sum([(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)])

    @lazy
    def order(self) -> Shape:
        """The axes from outermost in memory to innermost."""
        return tuple(sorted(range(self.ndim), key=generic(self.strides).__getitem__, reverse=True))

    @lazy
    def dense(self) -> bool:
        """Whether the elements fill their span, in any order of axes."""
        return self.contiguous or (is_same(self.span, self.numel) and self._packed_in(self.order))

    @lazy
    def channels_last(self) -> bool:
        """Whether these are images or volumes whose channels are innermost, gaps or not. Many ops keep them so.

        The stride of an axis of size 1 counts, since it may be all that tells the two formats apart.
        """
        if self.ndim not in (4, 5):
            return False
        shape, strides = generic(self.shape), generic(self.strides)
        if not all(shape) or not 0 < strides[1] < strides[2] * shape[2]:
            return False
        pairs = itertools.pairwise(channels_last_order(self.ndim))
        return all(strides[outer] >= strides[inner] * shape[inner] for outer, inner in pairs)

    def is_packed_in(self, order: Sequence[int], is_exact: bool = False) -> bool:
        """For an answer that users can see. In a compiled function's trace it `is_exact`, and may leave a guard."""
        if eager_scopes and not is_exact:
            is_exact = any(each.scope in eager_scopes for each in symbols_in((self.shape, self.strides)))
        return self._packed_in(order) or (is_exact and self._packed_in(order, are_equal))

    def _packed_in(self, order: Sequence[int], equal: Callable[[int, int], bool] = is_same) -> bool:
        shape, strides, step = self.shape, self.strides, 1
        for axis in reversed(order):
            if not (equal(strides[axis], step) or equal(shape[axis], 1)):
                return not generic(self.numel)
            step *= shape[axis]
        return True

    @property
    def as_traced(self) -> Layout:
        """With the numbers that its sizes were in the trace."""
        if Dim not in map(type, self.shape) and Dim not in map(type, self.strides):
            return self
        return self._as_traced

    @lazy
    def _as_traced(self) -> Layout:
        return layout(tuple(map(traced, self.shape)), self.dtype, tuple(map(traced, self.strides)), self.device)

    def with_sizes(self, values: Mapping[Dim, int]) -> Layout:
        """The layout with other sizes in place of some symbols."""
        shape = substituted(self.shape, values)
        is_row_major = identical(self.strides, dense_strides(self.shape))
        return layout(shape, self.dtype, None if is_row_major else substituted(self.strides, values), self.device)

    def packed(self, dtype: DType | None = None) -> Layout:
        """The layout of a copy: no gaps or overlaps, and the axes in the same order."""
        if self.dense and dtype is None:
            return self
        strides = self.strides if self.dense else dense_strides(self.shape, shared_order(self.shape, [self]))
        return layout(self.shape, dtype or self.dtype, strides, self.device)

    def restrided(self, shape: Shape, strides: Shape) -> Layout:
        """Another layout of this dtype and device."""
        if self.device is CPU:  # leaving it out saves hashing it
            return layout(tuple(shape), self.dtype, tuple(strides))
        return layout(tuple(shape), self.dtype, tuple(strides), self.device)

    def on(self, device: Device) -> Layout:
        return self if device is self.device else layout(self.shape, self.dtype, self.strides, device)

    def as_pairs(self) -> Layout:
        """The same complex elements as reals, with a last dimension for the two parts of each."""
        return layout(
            (*self.shape, 2), self.dtype.to_real(), (*[2 * stride for stride in self.strides], 1), self.device
        )

    def __repr__(self) -> str:
        return f"{self.dtype._name}{list(self.shape)}{'' if self.device is CPU else f' on {self.device}'}"


class _Interned(dict[tuple[Any, ...], weakref.ref[Layout]]):
    """Live layouts by their fields. The dead are swept in bulk, at a tenth of the cost of a callback for each."""

    limit = 0
    lock = threading.RLock()

    def sweep(self) -> None:
        for key, reference in list(self.items()):  # a copy, since a finalizer or a signal handler may make a layout
            if reference() is None and self.get(key) is reference:
                del self[key]
        self.limit = 2 * len(self) + 4096


_layouts = _Interned()
if hasattr(os, "register_at_fork"):  # or a child could inherit the lock from a thread that it does not have
    os.register_at_fork(after_in_child=lambda: setattr(_layouts, "lock", threading.RLock()))


@functools.lru_cache(maxsize=4096)
def layout(shape: Shape, dtype: DType, strides: Shape | None = None, device: Device = CPU) -> Layout:
    """The one layout with these fields. It is contiguous unless strides are given."""
    shape, steps = tuple(shape), dense_strides(shape) if strides is None else strides
    key = shape, dtype, steps, device._name
    with _layouts.lock:
        reference = _layouts.get(key)
        found = None if reference is None else reference()
        if found is None:
            found = Layout(shape, dtype, steps, device, strides is None)
            _layouts[key] = weakref.ref(found)
            if len(_layouts) > _layouts.limit:
                _layouts.sweep()
    return found


def forget_layout(symbolic: Layout) -> None:
    """Give a layout its traced sizes, before its `Dim`s are retired. It is then no longer interned."""
    plain = symbolic.as_traced
    with _layouts.lock:
        _layouts.pop((symbolic.shape, symbolic.dtype, symbolic.strides, symbolic.device._name), None)
    vars(symbolic).clear()
    Layout.__init__(symbolic, plain.shape, plain.dtype, plain.strides, plain.device, False)


def device_of(operands: Iterable[Layout]) -> Device:
    """The device that an op on these runs on. A CPU tensor with no dimensions goes with any, as a number does."""
    found = None
    for each in operands:
        if each.device is not found and (each.ndim or each.device is not CPU):
            if found is not None and each.device != found:
                raise mixed_devices(found, each.device)
            found = each.device
    return found or CPU


def mixed_devices(*devices: Device) -> DeviceError:
    return DeviceError(f"expected all tensors to be on the same device, got {' and '.join(map(str, devices))}")


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides that pack the axes from outermost to innermost in `order`, by default row-major."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        size = shape[axis]
        step *= size if type(size) is Dim and size.scope.any_layout else size or 1
    return tuple(strides)


def channels_last_order(ndim: int) -> Shape:
    """The axes of (N, C, *) from outermost in memory to innermost."""
    return (0, *range(2, ndim), 1)


def image_layout(shape: Shape, dtype: DType, channels_last: bool) -> Layout:
    """A dense layout, which is row-major unless `channels_last`."""
    return layout(shape, dtype, dense_strides(shape, channels_last_order(len(shape))) if channels_last else None)


def broadcast_shape(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` expand to."""
    result: Shape = ()
    for shape in shapes:
        if len(shape) > len(result):
            shape, result = result, tuple(shape)
        added = len(result) - len(shape)
        if shape and not identical(shape, result[added:]):
            sizes = list(result)
            for axis, size in enumerate(shape, added):
                if not is_same(size, 1) and sizes[axis] is not size:
                    if not is_same(sizes[axis], 1) and size == sizes[axis]:  # first, so that no guard rules out 1
                        continue
                    if sizes[axis] == 1:
                        sizes[axis] = size
                    elif size != 1:
                        given = " and ".join(str(tuple(each)) for each in shapes)
                        raise ShapeError(f"sizes must match or be 1 at dimension {axis}, got {given}")
            result = tuple(sizes)
    return result


def broadcast_layout(operands: Sequence[Layout], dtype: DType) -> Layout:
    """The dense layout of an element-wise op's result, whose axes are in the memory order of its operands."""
    shape: Shape = ()
    is_row_major, device = True, CPU
    for each in operands:
        if each.ndim and each.shape is not shape:
            shape = broadcast_shape(*[each.shape for each in operands]) if shape else each.shape
        is_row_major = is_row_major and each.contiguous
        if each.device is not CPU:
            device = device_of(operands)
    strides = None if is_row_major else dense_strides(shape, shared_order(shape, operands))
    return layout(shape, dtype, strides) if device is CPU else layout(shape, dtype, strides, device)


def broadcast_strides(source: Layout, shape: Shape) -> Shape:
    """The strides that repeat `source` to fill `shape`."""
    added = len(shape) - source.ndim
    if added >= 0:
        strides = [0] * added
        for size, wanted, stride in zip(source.shape, shape[added:], source.strides, strict=True):
            if is_same(size, 1):
                strides.append(stride if is_same(wanted, 1) else 0)
            elif size == wanted or size == 1:
                strides.append(stride if size == wanted else 0)
            else:
                break
        else:
            return tuple(strides)
    raise ShapeError(f"a tensor of shape {source.shape} cannot be expanded to {tuple(shape)}")


def shared_order(shape: Shape, operands: Sequence[Layout]) -> Sequence[int]:
    """The memory order of axes that follows the operands, where the first to have an opinion decides."""
    first = operands[0]
    if first.shape is shape and len({0, *first.strides}) > first.ndim:
        return first.order
    all_strides = [generic(broadcast_strides(operand, shape)) for operand in operands]

    def is_outside(axis: int, other: int) -> bool | None:
        for strides in all_strides:
            if strides[axis] and strides[other] and strides[axis] != strides[other]:
                return strides[axis] > strides[other]
        return None

    order = list(range(len(shape)))
    for axis in reversed(range(len(shape))):
        place = axis
        for position in range(axis + 1, len(shape)):
            verdict = is_outside(axis, order[position])
            if verdict:
                break
            if verdict is not None:  # they change places, so an axis that no operand orders stays where it is
                order[place], order[position], place = order[position], axis, position
    return order


def wrap_dim(dim: int, ndim: int) -> int:
    """`dim` counted from the front. A tensor with no dimensions is treated as having one."""
    if 0 <= dim < ndim:
        return dim
    limit = ndim or 1
    if not -limit <= dim < limit:
        raise BoundsError(f"expected a dimension in [{-limit}, {limit - 1}], got {dim}")
    return int(dim) % limit
