"""Making tensors from Python's and NumPy's data."""

from __future__ import annotations

import contextlib
import functools
import itertools
import numbers
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.binding import NUMBERS, TYPES
from rushlight._core.call_hook import seen_by_modes, unhooked
from rushlight._core.device import CPU, Device, available_device, defaults
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import ArgumentError, DeviceError, DTypeError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.layout import Size, layout
from rushlight._core.location import warn
from rushlight._core.mapped_files import Stretch
from rushlight._core.methods import method, unhooked_method
from rushlight._core.op import quietly
from rushlight._core.promotion import promote_types
from rushlight._core.size_floats import StandIn
from rushlight._core.sizes import SYMBOLIC, Dim
from rushlight._core.storage import Array, ReadOnly, Storage
from rushlight._core.tensor import Tensor, adopt, make_tensor
from rushlight._core.untyped_storage import UntypedStorage
from rushlight._ir import primitives
from rushlight._ops.checks import check_fits
from rushlight._ops.operands import in_dtype
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.copies import clone_as, moved
from rushlight._ops.tensor.sparse_methods import sparse_ops
from rushlight._ops.tensor.subclasses import alias, with_class

_NOT_WRITABLE = (
    "The given NumPy array is not writable, and the tensor shares its memory. A write to the tensor will change the "
    "array all the same, or raise if that is impossible. Use tensor(), which copies."
)
_NUMBERS, _LISTS = frozenset(NUMBERS), frozenset({list, tuple})
_MOST_SIZES = 64
_LEVELS_AT_ONCE = 4  # of nested lists that are looked through with no call for each. A list may contain itself.


class _OutOfRangeError(DTypeError, ValueError):
    """An integer in the data is too large for the dtype."""


class FedArray(np.ndarray[Any, Any]):
    """An argument of a compiled function. Tensors that are made of it come from `source`, which the graph takes."""

    source: Tensor

    @staticmethod
    def of(array: Array) -> FedArray:
        fed = array.view(FedArray)
        fed.source = tensor_on(array)
        return fed


@seen_by_modes
def tensor(
    data: Any, *, dtype: DType | None = None, device: Any = None, requires_grad: bool = False, pin_memory: bool = False
) -> Tensor:
    """A tensor with no history that holds a copy of a number, nested sequences, an array or another tensor.

    Python's floats become the default dtype and its ints int64. Arrays and tensors keep theirs.
    """
    dtype, device = _checked_options(dtype, device, pin_memory)
    if type(data) is FedArray:
        data = data.source
    if isinstance(data, Tensor):
        result = data.detach().to(device, dtype, copy=True)
    else:
        is_symbolic = thread.tracer is not None and _holds_sizes(data)
        result = _of_sizes(data, dtype) if is_symbolic else _owning(quietly(_copied, data, dtype))
        result = result if device is None else moved(result, device)
    return result.requires_grad_(requires_grad) if requires_grad is not False else result


def from_numpy(array: Array, /) -> Tensor:
    """A tensor that shares the array's memory.

    A read-only array gives a warning. If it is a view of one that is writable, as those of pandas are, a write to the
    tensor changes both. Otherwise a write raises.
    """
    if not isinstance(array, np.ndarray):
        raise ArgumentError(f"from_numpy expects a NumPy array, got {type(array).__name__}")
    if not array.flags.writeable:
        warn(_NOT_WRITABLE)
    return array.source.data if type(array) is FedArray else tensor_on(array)


def tensor_on(array: Array, within: Stretch | None = None) -> Tensor:
    """`from_numpy`, for an array that the user has not just handed over. It may be `within` a mapped file."""
    array, stretch = (array, None) if within is None else within.part(array)
    dtype, width = dtypes.from_numpy(array.dtype), array.itemsize
    if not _can_share(array):
        raise ValueRangeError(
            f"strides must be whole elements and not negative, got {array.strides}; copy() the array first"
        )
    shared = layout(array.shape, dtype, tuple([abs(stride) // width for stride in array.strides]))
    memory = array.view(np.ndarray)
    if not memory.flags.writeable:
        with contextlib.suppress(ValueError):  # which NumPy raises unless the memory's owner is writable
            memory.flags.writeable = True
    if not shared.contiguous:
        # As bytes, because NumPy's array interface cannot describe bfloat16.
        first = memory[(slice(1),) * array.ndim].reshape(1).view(np.uint8)
        memory = np.lib.stride_tricks.as_strided(first, (shared.span * array.itemsize,), (1,)).view(array.dtype)
    storage = Storage(memory) if memory.flags.writeable else ReadOnly(memory)
    if stretch is None:
        storage.lend_for_good()  # since whoever has the array may keep it
    else:
        storage.loans = (stretch,)
    result: Tensor = make_tensor(storage, shared, 0, None)
    if thread.observer is not None:
        thread.observer.borrowed(result)
    return result


@seen_by_modes
def as_tensor(data: Any, dtype: DType | None = None, device: Any = None) -> Tensor:
    """The data as a tensor, sharing the memory of an array and the history of a tensor if the dtype allows."""
    dtype, device = _checked_options(dtype, device)
    if isinstance(data, np.ndarray) and _can_share(data):
        data = from_numpy(data)
    if not isinstance(data, Tensor):
        return tensor(data, dtype=dtype, device=device)
    return in_dtype(moved(data, device or data.device), dtype or data.dtype)


@seen_by_modes
def asarray(
    obj: Any,
    *,
    dtype: DType | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which with `copy=True` never shares memory and with `copy=False` must.

    An object with the buffer protocol is read as raw elements of `dtype`.
    """
    dtype, device = _checked_options(dtype, device)
    if isinstance(obj, (bytes, bytearray, memoryview)):
        obj = frombuffer(obj, dtype=dtype or dtypes.get_default_dtype())
    elif isinstance(obj, UntypedStorage):
        obj = tensor_on(np.frombuffer(obj[:]._memory, (dtype or dtypes.get_default_dtype())._numpy), obj._stretch)
    elif isinstance(obj, np.ndarray) and _can_share(obj):
        obj = from_numpy(obj)
    elif hasattr(obj, "__dlpack__") and not isinstance(obj, (Tensor, np.ndarray)):
        obj = from_dlpack(obj)
    result = as_tensor(obj, dtype, device)
    if copy is False and result is not obj:
        raise ValueRangeError(f"copy=False, and this {type(obj).__name__} cannot become {result.dtype} without a copy")
    if copy and result is obj:
        result = result.clone()
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


def frombuffer(buffer: Any, *, dtype: DType, count: int = -1, offset: int = 0, requires_grad: bool = False) -> Tensor:
    """A vector that shares the memory of a buffer, from `offset` bytes in."""
    return from_numpy(np.frombuffer(buffer, dtype._numpy, count, offset)).requires_grad_(requires_grad)


def _array_in(capsule: Any) -> Array:
    """NumPy takes a capsule only from its exporter, and locks the array unless the capsule's format can say more."""
    array = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    if "dltensor_versioned" in repr(capsule):
        return array
    unlocked = {**array.__array_interface__, "data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=unlocked, owner=array))


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of any object with a `__dlpack__` method, or of a DLPack capsule."""
    if type(ext_tensor).__name__ == "PyCapsule":
        ext_tensor = _array_in(ext_tensor)
    if not hasattr(ext_tensor, "__dlpack__"):
        raise ArgumentError(f"from_dlpack expects an object with a __dlpack__ method, got {type(ext_tensor).__name__}")
    shared = from_numpy(np.from_dlpack(ext_tensor))
    return shared.to(device, copy=bool(copy))


@method
def new_tensor(
    self: Tensor, data: Any, dtype: DType | None = None, device: Any = None, requires_grad: bool = False
) -> Tensor:
    """`tensor(data)`, by default of this tensor's dtype and device."""
    return tensor(data, dtype=dtype or self.dtype, device=device or self.device, requires_grad=requires_grad)


@method
def new(self: Tensor, *arguments: Any, device: Any = None) -> Tensor:
    """What `Tensor(...)` makes, with this tensor's dtype and device."""
    make = sparse_ops().construction.legacy_coo if self.is_sparse else construct
    return make(arguments, self.dtype, device or self.device)


def construct(arguments: Sequence[Any], dtype: DType, device: Any) -> Tensor:
    """What the constructors make: from sizes an empty tensor, from data a copy, and otherwise an alias."""
    device = CPU if device is None else available_device(device)  # as in PyTorch, whatever the default device
    if len(arguments) == 1 and isinstance(arguments[0], Size):
        return primitives.filled(layout(tuple(arguments[0]), dtype, None, device), 0)
    if all(isinstance(each, numbers.Integral) for each in arguments):
        return primitives.filled(
            layout(
                tuple([each if type(each) is Dim else int(each) for each in arguments]) or (0,), dtype, None, device
            ),
            0,
        )
    if len(arguments) > 1 or isinstance(arguments[0], numbers.Number):
        given = ", ".join(type(each).__name__ for each in arguments)
        raise ArgumentError(f"a tensor's constructor takes sizes or one sequence, got {given}; try tensor(data)")
    (data,) = arguments
    if isinstance(data, UntypedStorage):
        return primitives.filled(layout((0,), dtype, None, device), 0).set_(data)
    if not isinstance(data, Tensor):
        return as_tensor(data, dtype, device)
    if data.dtype is not dtype:
        raise ArgumentError(f"expected a tensor of {dtype}, got {data.dtype}; convert it with to()")
    return alias.apply((data,))


def __new__(cls: type[Tensor], *arguments: Any, device: Any = None) -> Tensor:
    is_alias = len(arguments) == 1 and isinstance(arguments[0], Tensor)
    with unhooked():
        made = construct(arguments, arguments[0].dtype if is_alias else dtypes.get_default_dtype(), device)
    return with_class(made, cls)


unhooked_method(staticmethod(__new__))


def _checked_options(dtype: Any, device: Any, pin_memory: bool = False) -> tuple[DType | None, Device | None]:
    """The device is None if none is given and the default is the CPU, since a tensor as data then stays where it is."""
    if device is not None:
        device = available_device(device)
    elif (default := thread.device or defaults.devices[-1]) is not CPU:
        device = default
    if pin_memory:
        raise DeviceError("pin_memory=True needs a GPU")
    try:
        return dtype and TYPES["ScalarType"][1](dtype), device
    except TypeError:
        raise ArgumentError(f"dtype must be a tensor dtype such as float32, got {dtype!r}") from None


def _can_share(array: Array) -> bool:
    if array.flags.c_contiguous:
        return True
    steps = zip(array.shape, array.strides, strict=True)
    return all(size == 1 or step >= 0 == step % array.itemsize for size, step in steps)


def _owning(array: Array) -> Tensor:
    """A tensor of a fresh, dense array."""
    dtype = dtypes.from_numpy(array.dtype)
    strides = None if array.flags.c_contiguous else tuple(stride // array.itemsize for stride in array.strides)
    if thread.tracer is None:
        return adopt(array, layout(array.shape, dtype, strides))
    constant = primitives.constant(primitives.Literal(array))
    return constant if strides is None else clone_as(constant, strides)


def _holds_sizes(data: Any) -> bool:
    """Whether it is a number or a short list of them, and depends on sizes that vary."""
    items = data if type(data) in (list, tuple, Size) and len(data) <= _MOST_SIZES else [data]
    kinds = set(map(type, items))
    return not kinds.isdisjoint(SYMBOLIC) and kinds <= SYMBOLIC | {int, float}


def _of_sizes(data: Any, dtype: DType | None) -> Tensor:
    items = [data] if type(data) in SYMBOLIC else data
    dtype = dtype or (dtypes.int64 if all(isinstance(each, int) for each in items) else dtypes.get_default_dtype())
    if dtype not in (dtypes.int64, dtypes.float32, dtypes.float64):  # which might not hold them
        return _owning(quietly(_copied, data, dtype))
    elements = [
        primitives.full((), 1, dtypes.int64 if isinstance(each, int) else dtypes.float64) * each for each in items
    ]
    elements = [in_dtype(each, dtype) for each in elements]
    return stack(elements) if items is data else elements[0]


def _copied(data: Any, dtype: DType | None) -> Array:
    if isinstance(data, (np.ndarray, np.generic)):
        own = dtypes.from_numpy(data.dtype)
        return primitives.converted(np.asarray(data), dtype or own)
    found: set[DType] = set()
    plain = _plain(data, found)
    dtype = dtype or (functools.reduce(promote_types, found) if found else dtypes.get_default_dtype())
    try:
        if dtype._kind is not Kind.INTEGER or dtype in (dtypes.int64, dtypes.uint64):
            return np.array(dtypes.within_range(plain, dtype), dtype._numpy)
        wide = np.array(plain, np.int64)
    except OverflowError as error:
        raise _OutOfRangeError(f"the data does not fit in {dtype}: {error}") from None
    except ValueError as error:
        raise ValueRangeError(f"the data does not form a tensor of {dtype}: {error}") from None
    for extreme in (wide.min(initial=0), wide.max(initial=0)):
        check_fits(int(extreme), dtype)
    return wide.astype(dtype._numpy)


def _plain(data: Any, found: set[DType]) -> Any:
    """Nested data in a form that NumPy reads. The dtype of each element is added to `found`."""
    if type(data) in _LISTS:
        return _plain_items(data, found)
    if isinstance(data, (np.ndarray, np.generic)):
        found.add(dtypes.from_numpy(data.dtype))
        return data
    if isinstance(data, NUMBERS):
        own = type(data) if type(data) in NUMBERS else next(kind for kind in NUMBERS if isinstance(data, kind))
        found.add(dtypes.of_number(own))
        return data.fixed() if isinstance(data, StandIn) else data
    if isinstance(data, Tensor):
        if data.numel() != 1:
            raise ValueRangeError(
                f"a tensor within the data must have one element, got shape {tuple(data.shape)}; try stack"
            )
        found.add(data.dtype)
        return data._elements("tensor()").item()
    if hasattr(data, "__array__") and getattr(data, "ndim", None) == 0:  # an element of another library's array
        return _plain(np.asarray(data), found)
    if isinstance(data, (str, bytes, dict)) or not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
        error = ArgumentError if isinstance(data, (str, bytes)) else DTypeError
        raise error(f"a tensor cannot be made from {type(data).__name__}")
    return _plain_items(list(data), found)


def _plain_items(items: Sequence[Any], found: set[DType]) -> Sequence[Any]:
    level = items
    for _ in range(_LEVELS_AT_ONCE):
        kinds = set(map(type, level))
        if kinds <= _NUMBERS:
            found.update(map(dtypes.of_number, kinds))
            return items
        if not kinds <= _LISTS:
            break
        level = list(itertools.chain.from_iterable(level))
    return [_plain(item, found) for item in items]
