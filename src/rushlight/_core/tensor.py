"""The tensor: a storage seen through a layout and an offset."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rushlight._core import dtypes, observers, version_counters
from rushlight._core.conjugation import Conjugated, conjugate, origin
from rushlight._core.device import CPU, META, STRIDED, Device, StorageLayout, no_values
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, CaptureError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, Size, layout, wrap_dim
from rushlight._core.location import user_frame
from rushlight._core.methods import Methods
from rushlight._core.storage import Array, DeviceStorage, Storage, unflushed

_SPARSE_COO = StorageLayout.sparse_coo


class Tensor(Methods):
    """A strided array of one dtype. Most of its methods are added by the ops that implement them."""

    __slots__ = (
        *("_storage", "_layout", "_offset", "_window"),
        *("_version_counter", "_requires_grad", "_node", "_output_index", "_view", "_grad", "_fresh"),
        *("__dict__", "__weakref__"),
    )
    _storage: Storage
    _layout: Layout
    _offset: int
    _window: Any  # into the storage's memory, or None until it is first needed; read it through `_array`
    _version_counter: list[int]  # one item, shared with views; read it through `_version`
    _requires_grad: bool  # may lag behind the base's for a view
    _node: Any  # the tape's node that made this tensor, if any
    _output_index: int
    _view: View | None
    _grad: Tensor | None
    _fresh: bool  # whether a backward pass has reached it since the last optimizer step

    # Few tensors change these, so they cost no slot.
    _overwrites_grad = False  # whether its grad_req is "write"
    _hooks: Any = None  # of a leaf
    _is_random_state = False  # of a generator, so that an op that reads it is random
    _write_back: Any = None  # of a copy that stands in for a view: takes the copy after each write to it

    _is_wrapper: ClassVar[bool] = False  # whether it belongs to a transform
    _subclass: ClassVar[type[Tensor] | None] = None  # the user's class, if this one is mixed from it and a wrapper's

    __array_priority__ = 1000  # above NumPy's own, so that `array + tensor` is left to the tensor
    __hash__ = object.__hash__

    @property
    def shape(self) -> Size:
        return self._layout.size

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def device(self) -> Device:
        return self._layout.device

    @property
    def ndim(self) -> int:
        return self._layout.ndim

    @property
    def layout(self) -> StorageLayout:
        return self._storage.format

    @property
    def is_sparse(self) -> bool:
        """Whether the layout is `sparse_coo`."""
        return self._storage.format is _SPARSE_COO

    @property
    def _array(self) -> Any:
        """The elements, once pending ops have run, or None if they are on another device or in a graph."""
        if unflushed:
            self._storage.wait()
        window = self._window
        return self._readable if window is None or self._storage.pending is not None else window

    @property
    def _readable(self) -> Any:
        """`_array`, without waiting for pending ops that only read it too."""
        storage = self._storage
        if storage.pending is not None:
            storage.pending.flush()
        if self._window is None:
            if type(storage) is Conjugated:
                return storage.elements(self._layout, self._offset)
            self._window = storage.window(self._layout, self._offset)
        return self._window

    @property
    def _is_stored(self) -> bool:
        """Whether it has memory, on any device. One that stands for a value of a graph has none."""
        return self._readable is not None or type(origin(self._storage)) is DeviceStorage

    @property
    def _version(self) -> int:
        if thread.observer is not None and sys._getframe(1) is user_frame():
            thread.observer.unreplayable("it reads a tensor's _version")
        if version_counters.owed:
            version_counters.settle()
        return self._version_counter[0]

    @property
    def _base(self) -> Tensor | None:
        observers.unreplayable("it reads a tensor's _base")
        return None if self._view is None else self._view.base

    @property
    def _cdata(self) -> int:
        """Its identity, which in PyTorch is the address of the object that Python's wraps."""
        observers.unreplayable("it reads a tensor's _cdata")
        return id(self)

    def dim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim

    ndimension = dim

    def numel(self) -> int:
        """The number of elements."""
        count: Any = self._layout.numel
        return count if type(count) is int else count.scope.count_of(self)

    nelement = numel

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self._layout.size if dim is None else self._layout.shape[wrap_dim(dim, self._layout.ndim)]

    def stride(self, dim: int | None = None) -> Any:
        """The step in elements along each dimension, or along one."""
        return self._layout.strides if dim is None else self._layout.strides[wrap_dim(dim, self._layout.ndim)]

    def storage_offset(self) -> int:
        """The position of the first element in the storage."""
        observers.unreplayable("it reads a tensor's storage offset")
        return self._offset

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._layout.dtype.itemsize

    def __len__(self) -> int:
        if not self._layout.ndim:
            raise TypeError("a tensor with no dimensions has no len()")
        return self._layout.shape[0]

    def _elements(self, through: str) -> Any:
        """The elements, for Python to read. What it does with them no graph can follow, so that is reported."""
        array = self._readable
        if self._storage.format is not STRIDED:
            self._storage.refuse_reading(through)
        if array is None and self._layout.device is META:
            raise no_values(through)
        if array is None and type(origin(self._storage)) is DeviceStorage:
            array = fetched(self)
        if array is None:
            raise CaptureError(f"{through} needs values, and this tensor stands for a result that is not computed here")
        if thread.observer is not None:
            thread.observer.unreplayable(f"it reads a tensor's values with {through}")
        if thread.deferral is not None:
            thread.deferral.note_read()
        return array

    def _check_stored(self, through: str) -> None:
        """`_values` for code that needs only the storage, as a meta tensor has too."""
        if self._layout.device is CPU or not self._is_stored:
            self._elements(through)
        else:
            observers.unreplayable(f"it reaches a tensor's storage with {through}")

    def _lent(self, through: str) -> Array:
        """`_values` for code that may keep them, and so may read or change them at any later time."""
        if self._layout.device is not CPU:
            raise ArgumentError(f"{through} needs a tensor on the CPU, got one on {self.device}; use cpu() first")
        values = self._elements(through)
        self._storage.wait()
        loan = values.view(f"u{values.itemsize}" if values.itemsize <= 2 else values.dtype)  # buffers lack bfloat16
        self._storage.lend(loan)
        # Every array that derives from a buffer keeps its exporter alive.
        return np.asarray(loan.data).view(values.dtype)

    def _set_class(self, cls: type[Tensor]) -> None:
        self.__class__ = cls

    def _point_at(self, other: Tensor) -> None:
        """Take the other tensor's storage, layout and offset."""
        self._storage, self._layout, self._offset = other._storage, other._layout, other._offset
        self._window = self._storage.window(self._layout, self._offset)


class ViewStep(NamedTuple):
    """A call of a view op, on the result of the step before."""

    before: ViewStep | None
    op: Any  # a `ViewOp`
    attributes: tuple[Any, ...]
    output: int | None  # which of several results

    def in_order(self) -> list[ViewStep]:
        steps = [self]
        while steps[-1].before is not None:
            steps.append(steps[-1].before)
        return steps[::-1]


class View(NamedTuple):
    """How a view was made, so that the tape can make it again after a write to any of its aliases."""

    base: Tensor
    last_step: ViewStep
    base_node: Any  # the base's history when the view's own was recorded
    base_layout: Layout  # that the first step was taken on
    tracked: bool  # whether every step was taken with gradients enabled


_new = object.__new__


def make_tensor(storage: Storage, layout: Layout, offset: int, array: Array | None, cls: type[Tensor] = Tensor) -> Any:
    """A tensor with no history. `array` is `storage.window(layout, offset)`, or None."""
    tensor = _new(cls)
    tensor._storage = storage
    tensor._layout = layout
    tensor._offset = offset
    tensor._window = array
    tensor._version_counter = [0]
    tensor._requires_grad = tensor._fresh = False
    tensor._node = tensor._view = tensor._grad = None
    tensor._output_index = 0
    return tensor


def adopt(array: Any, layout: Layout) -> Tensor:
    """A tensor that owns a kernel's fresh result, which is converted only if it differs from the dense `layout`."""
    if layout.contiguous:
        memory = np.asarray(array, layout.dtype._numpy, "C")
        return make_tensor(Storage(memory), layout, 0, memory)
    storage = Storage(np.asarray(array.transpose(layout.order), layout.dtype._numpy, "C"))
    return make_tensor(storage, layout, 0, storage.window(layout, 0))


def holding(array: Array) -> Tensor:
    """A tensor that owns a fresh array."""
    return adopt(array, layout(array.shape, dtypes.from_numpy(array.dtype)))


def allocated(layout: Layout, values: Array | None = None) -> Tensor:
    """A tensor in new memory on a device other than the CPU. The layout is dense if there are `values` to copy in."""
    contents = None if values is None else np.asarray(values.transpose(layout.order), layout.dtype._numpy, "C")
    return make_tensor(DeviceStorage(layout.device, layout.span * layout.dtype.itemsize, contents), layout, 0, None)


def fetched(tensor: Tensor) -> Array:
    """A copy of the elements of a tensor on a device other than the CPU."""
    storage, own = origin(tensor._storage), tensor._layout
    assert isinstance(storage, DeviceStorage)
    data = storage.read(tensor._offset * own.dtype.itemsize, own.span * own.dtype.itemsize)
    array = np.ndarray(own.shape, own.dtype._numpy, data, 0, own.byte_strides)
    return array if storage is tensor._storage else np.asarray(conjugate(array, own, tensor._offset))


def is_only_user(tensor: Tensor) -> bool:
    """Whether nothing else refers to its storage, as is usual. That spares `move_users` a search of the heap."""
    return sys.getrefcount(tensor._storage) == 2  # the tensor's reference and the argument's


def move_users(old: Storage, new: Storage, only_user: Tensor | None = None) -> None:
    """Copy a storage to the start of another, and point every tensor on it there."""
    # A storage keeps no list of its tensors, each of which holds an array over the old memory.
    users = gc.get_referrers(old) if only_user is None else [only_user]
    source, target = old.array, new.array
    if source is not None and target is not None:
        target.reshape(-1).view(np.uint8)[: source.nbytes] = source.reshape(-1).view(np.uint8)
    elif isinstance(old, DeviceStorage) and old.address:
        old.runtime.copy_to_device(new.address, old.read(0, old.nbytes))
    for user in users:
        if type(user) is Conjugated:
            user.source = new
        elif isinstance(user, Tensor) and user._storage is old:
            observers.restructure(user)
            user._storage, user._window = new, new.window(user._layout, user._offset)


def map_tensors(function: Callable[[Any], Any], value: Any, kind: type = Tensor) -> Any:
    """The value with `function` applied to it, or to each tensor (or other `kind`) in it if it is a tuple."""
    if type(value) is tuple:
        return tuple([map_tensors(function, item, kind) for item in value])
    return function(value) if isinstance(value, kind) else value


def layouts_of(value: Any) -> Any:
    """The value with each tensor in it replaced by its layout."""
    if isinstance(value, Tensor):
        return value._layout
    if type(value) is tuple and value and type(value[0]) is not int:  # a list of ints is long and holds no tensor
        return tuple(map(layouts_of, value))
    return value
