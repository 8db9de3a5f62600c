"""Shapes, strides and the arithmetic on them."""

from __future__ import annotations

import functools
import itertools
import math
import sys
import threading
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight._core.device import CPU, Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import BoundsError, DeviceError, ShapeError

Shape = tuple[int, ...]


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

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
    `device_of` their operands decides it.
    """

    __slots__ = (
        *("shape", "dtype", "strides", "device", "size", "ndim", "numel"),
        *("span", "byte_strides", "order", "contiguous", "dense", "channels_last", "__weakref__"),
    )

    def __init__(self, shape: Shape, dtype: DType, strides: Shape, device: Device) -> None:
        if any(size < 0 for size in shape):
            raise ShapeError(f"sizes must not be negative, got {shape}")
        self.shape, self.dtype, self.strides, self.device = shape, dtype, strides, device
        self.size = Size(shape)
        self.ndim = len(shape)
        self.numel = math.prod(shape)
        if self.numel * dtype.itemsize > sys.maxsize:  # below this, NumPy's own error gives the size
            raise MemoryError(f"cannot allocate {self.numel * dtype.itemsize:,} bytes for {self!r}")
        self.byte_strides = tuple(stride * dtype.itemsize for stride in strides)
        # The elements of storage from the first that is used to the last.
        self.span = self.numel and 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        # The axes from outermost in memory to innermost.
        self.order = tuple(sorted(range(self.ndim), key=lambda axis: -strides[axis]))
        self.contiguous = self._packed_in(range(self.ndim))
        # Whether the elements fill their span, in any order of axes.
        self.dense = self.contiguous or self._packed_in(self.order)
        # Whether these are images or volumes whose channels are innermost, gaps or not. Many ops keep them so.
        self.channels_last = self.ndim in (4, 5) and self._has_channels_last()

    def _has_channels_last(self) -> bool:
        """The stride of an axis of size 1 counts, since it may be all that tells the two formats apart."""
        order, shape, strides = channels_last_order(self.ndim), self.shape, self.strides
        nested = all(strides[outer] >= strides[inner] * shape[inner] for outer, inner in itertools.pairwise(order))
        return nested and self.numel > 0 and 0 < strides[1] < strides[2] * shape[2]

    def _packed_in(self, order: Sequence[int]) -> bool:
        packed = dense_strides(self.shape, order)
        return self.numel == 0 or all(self.shape[axis] == 1 or self.strides[axis] == packed[axis] for axis in order)

    def packed(self, dtype: DType | None = None) -> Layout:
        """The layout of a copy: no gaps or overlaps, and the axes in the same order."""
        if self.dense and dtype is None:
            return self
        strides = self.strides if self.dense else dense_strides(self.shape, shared_order(self.shape, [self]))
        return layout(self.shape, dtype or self.dtype, strides, self.device)

    def on(self, device: Device) -> Layout:
        return self if device is self.device else layout(self.shape, self.dtype, self.strides, device)

    def as_pairs(self) -> Layout:
        """The same complex elements as reals, with a last dimension for the two parts of each."""
        return layout(
            (*self.shape, 2), self.dtype.to_real(), (*[2 * stride for stride in self.strides], 1), self.device
        )

    def __repr__(self) -> str:
        return f"{self.dtype._name}{list(self.shape)}{'' if self.device is CPU else f' on {self.device}'}"


_layouts: weakref.WeakValueDictionary[tuple[Shape, DType, Shape, Device], Layout] = weakref.WeakValueDictionary()
_interning = threading.RLock()


@functools.lru_cache(maxsize=4096)
def layout(shape: Shape, dtype: DType, strides: Shape | None = None, device: Device = CPU) -> Layout:
    """The one layout with these fields. It is contiguous unless strides are given."""
    key = tuple(shape), dtype, dense_strides(shape) if strides is None else strides, device
    with _interning:
        return _layouts.get(key) or _layouts.setdefault(key, Layout(*key))


def device_of(operands: Iterable[Layout]) -> Device:
    """The device that an op on these runs on. A CPU tensor with no dimensions goes with any, as a number does."""
    devices = {each.device: None for each in operands if each.ndim or each.device is not CPU}
    if len(devices) > 1:
        raise mixed_devices(*devices)
    return next(iter(devices), CPU)


def mixed_devices(*devices: Device) -> DeviceError:
    return DeviceError(f"expected all tensors to be on the same device, got {' and '.join(map(str, devices))}")


def dense_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides that pack the axes from outermost to innermost in `order`, by default row-major."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= max(shape[axis], 1)
    return tuple(strides)


def channels_last_order(ndim: int) -> Shape:
    """The axes of (N, C, *) from outermost in memory to innermost."""
    return (0, *range(2, ndim), 1)


def image_layout(shape: Shape, dtype: DType, channels_last: bool) -> Layout:
    """A dense layout, which is row-major unless `channels_last`."""
    return layout(shape, dtype, dense_strides(shape, channels_last_order(len(shape))) if channels_last else None)


def broadcast_shape(*shapes: Shape) -> Shape:
    """The shape that all of `shapes` expand to."""
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, start=len(result) - len(shape)):
            if size != 1:
                if result[axis] not in (1, size):
                    given = " and ".join(str(tuple(each)) for each in shapes)
                    raise ShapeError(f"sizes must match or be 1 at dimension {axis}, got {given}")
                result[axis] = size
    return tuple(result)


def broadcast_strides(source: Layout, shape: Shape) -> Shape:
    """The strides that repeat `source` to fill `shape`."""
    added = len(shape) - source.ndim
    if added < 0 or any(size not in (1, wanted) for size, wanted in zip(source.shape, shape[added:], strict=True)):
        raise ShapeError(f"a tensor of shape {source.shape} cannot be expanded to {tuple(shape)}")
    axes = zip(source.shape, shape[added:], source.strides, strict=True)
    return (0,) * added + tuple(stride if size == wanted else 0 for size, wanted, stride in axes)


def shared_order(shape: Shape, operands: Iterable[Layout]) -> list[int]:
    """The memory order of axes that follows the operands, where the first to have an opinion decides."""
    all_strides = [broadcast_strides(operand, shape) for operand in operands]

    def is_outside(axis: int, other: int) -> bool | None:
        opinions = (each[axis] > each[other] for each in all_strides if 0 != each[axis] != each[other] != 0)
        return next(opinions, None)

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
    limit = ndim or 1
    if not -limit <= dim < limit:
        raise BoundsError(f"expected a dimension in [{-limit}, {limit - 1}], got {dim}")
    return dim % limit
