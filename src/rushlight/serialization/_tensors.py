"""How tensors appear in PyTorch's pickles: as calls that rebuild them over storages, which are kept apart."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.device import CPU, META, Device, StorageLayout, available_device
from rushlight._core.dtypes import DType
from rushlight._core.errors import DeviceError, RushlightError
from rushlight._core.layout import Layout, Shape, Size, layout
from rushlight._core.storage import Array, DeviceStorage, Storage
from rushlight._core.tensor import Tensor, allocated, make_tensor
from rushlight._core.untyped_storage import UntypedStorage
from rushlight._ops.tensor.construction import tensor as new_tensor
from rushlight._ops.tensor.sparse_methods import sparse_ops
from rushlight.serialization._sources import Refusal

MapLocation = Callable[[Any, str], Any] | Device | str | Mapping[str, str] | None

# Other dtypes are saved in untyped storages.
STORAGE_NAMES = {
    "bool": "Bool",
    "uint8": "Byte",
    "int8": "Char",
    "int16": "Short",
    "int32": "Int",
    "int64": "Long",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "float32": "Float",
    "float64": "Double",
    "complex64": "ComplexFloat",
    "complex128": "ComplexDouble",
}
MOST_DIMENSIONS = 64
_MOST_BYTES = 2**63 - 1
_map_location: contextvars.ContextVar[MapLocation] = contextvars.ContextVar("map_location", default=None)
_unchecked: contextvars.ContextVar[list[Tensor]] = contextvars.ContextVar("unchecked")
"""The sparse tensors of one load. In the older format their indices are read last."""


class StorageType(NamedTuple):
    """Stands for a class such as `torch.FloatStorage`."""

    dtype: DType


class SavedStorage(UntypedStorage):
    """The bytes of a storage in a file. It borrows them from the tensors made of it, as `untyped_storage()` does."""

    def __init__(self, memory: Array, dtype: DType, is_filled: bool = True, is_view: bool = False) -> None:
        self._typed: dict[DType, Storage] = {}
        self._own, self._loan = memory, memory.view()
        super().__init__(np.asarray(self._loan.data), self._typed.values())
        self.dtype, self.is_filled, self._is_view = dtype, is_filled, is_view

    def cpu(self) -> SavedStorage:
        """Itself, for a `map_location` that is a function."""
        return self

    def cuda(self, device: object = None) -> SavedStorage:
        """Itself, bound for a GPU, for a `map_location` that is a function."""
        self.device = _available("cuda")
        return self

    def typed(self, dtype: DType) -> Storage:
        if self.device is not CPU:
            if not (self.is_filled or self.device is META):
                raise Refusal(f"only the zip format loads to '{self.device}'; pass map_location='cpu'")
            if dtype not in self._typed:
                self._typed[dtype] = self._on_device.alias()
        elif dtype not in self._typed:
            whole = self._own[: self._own.size - self._own.size % dtype.itemsize]
            self._typed[dtype] = Storage(whole.view(dtype._numpy))
            self._typed[dtype].lend(self._loan)
            if self._is_view or len(self._typed) > 1:
                for storage in self._typed.values():
                    storage.lend_for_good()  # to one another
        return self._typed[dtype]

    @functools.cached_property
    def _on_device(self) -> DeviceStorage:
        return DeviceStorage(self.device, self._own.nbytes, self._own)


class Storages:
    """The storages of one file. `fetch` gives the one with a key, a dtype and a size in bytes."""

    def __init__(self, fetch: Callable[[str, DType, int], SavedStorage]) -> None:
        self._fetch = fetch
        self.by_key: dict[str, SavedStorage] = {}

    def persistent_load(self, reference: object) -> Any:
        match reference:
            case ("storage", StorageType(dtype), str(key), str(location), int(count), *view) if count >= 0:
                if key not in self.by_key:
                    self.by_key[key] = self._fetch(key, dtype, count * dtype.itemsize)
                    check_location(self.by_key[key], location)
                return viewed(self.by_key[key], dtype, *view)
            case ("module", type() as cls, *_):  # the older format also kept the source of a module's class
                return cls
        raise Refusal("it is damaged: a reference to a storage is malformed")


@contextlib.contextmanager
def mapping_locations(map_location: MapLocation) -> Iterator[None]:
    """The context of one load. A pickle calls rebuilders by name, so they cannot be given its `map_location`."""
    token, unchecked = _map_location.set(map_location), _unchecked.set([])
    try:
        yield
        with _refusing_sparse():
            for tensor in _unchecked.get():
                sparse_ops().construction.check_indices(tensor)
    finally:
        _unchecked.reset(unchecked)
        _map_location.reset(token)


def check_location(storage: SavedStorage, saved: str) -> None:
    """Give memory from the device `saved` the device that it is bound for."""
    target: Any = _map_location.get()
    if callable(target):
        target = None if target(storage, saved) is None else storage.device
    elif isinstance(target, Mapping):
        target = target.get(saved)
    storage.device = _available(saved if target is None else target)


def located(tensor: Tensor, saved: str) -> Tensor:
    """A tensor that was read whole, on the device that those of the device `saved` are bound for."""
    if tensor._storage.array is None:  # the storage of its copy has been mapped already
        return tensor
    check_location(storage := SavedStorage(as_bytes(tensor._storage.array), tensor.dtype), saved)
    return tensor.to(storage.device)


def _available(name: str | Device) -> Device:
    try:
        return available_device(name)
    except DeviceError:
        raise Refusal(f"the device '{name}' is not available; pass map_location='cpu' to load its tensors") from None


def viewed(storage: SavedStorage, dtype: DType, view: object = None) -> SavedStorage:
    """In the older format a storage could be a stretch of another."""
    match view:
        case None if dtype is storage.dtype:
            return storage
        case None:
            stretch = storage._memory
        case (_, int(start), int(count)) if 0 <= start <= start + count <= storage.nbytes() // dtype.itemsize:
            stretch = storage._memory[start * dtype.itemsize : (start + count) * dtype.itemsize]
        case _:
            raise Refusal("it is damaged: a view of a storage does not fit in it")
    part = SavedStorage(stretch, dtype, storage.is_filled, is_view=True)
    part.device = storage.device
    return part


def _is_counts(value: Any) -> bool:
    return type(value) in (tuple, list, Size) and all(type(each) is int and each >= 0 for each in value)


def _is_window(shape: Any, strides: Any) -> bool:
    return _is_counts(shape) and _is_counts(strides) and len(shape) == len(strides) <= MOST_DIMENSIONS


def _checked_layout(shape: Shape, dtype: DType, strides: Shape, offset: int, device: Device) -> Layout:
    if max(math.prod(filter(None, shape)), offset, *strides) * dtype.itemsize > _MOST_BYTES:
        raise Refusal("it is damaged: a tensor has sizes that no memory could hold")
    return layout(tuple(shape), dtype, tuple(strides), device)


def _rebuild_tensor_v3(
    saved: SavedStorage,
    offset: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    requires_grad: bool,
    hooks: object,
    dtype: DType | None,
    flags: Mapping[str, bool] | None = None,
) -> Tensor:
    is_window = _is_window(shape, strides)
    if not (type(saved) is SavedStorage and is_window and _is_counts([offset]) and isinstance(dtype, DType | None)):
        raise Refusal("it is damaged: the description of a tensor is malformed")
    dtype = dtype or saved.dtype
    window, storage = _checked_layout(shape, dtype, strides, offset, saved.device), saved.typed(dtype)
    if window.numel and (offset + window.span) * dtype.itemsize > saved.nbytes():
        raise Refusal(
            f"it is damaged: a tensor of {window} with strides {window.strides} and offset {offset} "
            f"does not fit in its storage of {saved.nbytes()} bytes"
        )
    tensor: Tensor = make_tensor(storage, window, offset, storage.window(window, offset))
    if flags:  # PyTorch conjugates and negates lazily
        if not saved.is_filled:
            raise Refusal("Rushlight reads lazily conjugated tensors only from the zip format")
        tensor = tensor.conj_physical() if flags.get("conj") else tensor
        tensor = -tensor if flags.get("neg") else tensor
    return tensor.requires_grad_() if requires_grad is True else tensor


def rebuild_tensor_v2(
    saved: Any, offset: Any, shape: Any, strides: Any, requires_grad: Any = False, hooks: Any = None, flags: Any = None
) -> Tensor:
    return _rebuild_tensor_v3(saved, offset, shape, strides, requires_grad, hooks, None, flags)


def _rebuild_device_tensor(data: Tensor | Array, dtype: DType, device: object, requires_grad: bool) -> Tensor:
    """XLA, and other devices whose tensors have no storage, save a copy on the CPU or an array."""
    if type(data) not in (Tensor, np.ndarray) or not isinstance(dtype, DType):
        raise Refusal("it is damaged: the description of a tensor is malformed")
    tensor = (data.detach() if isinstance(data, Tensor) else new_tensor(data, device=CPU)).to(dtype)
    return located(tensor, str(device)).requires_grad_(requires_grad is True)


def _rebuild_meta_tensor(dtype: DType, shape: tuple[int, ...], strides: tuple[int, ...], requires_grad: bool) -> Tensor:
    """It has no storage in the file, so it stays on meta whatever `map_location` says."""
    if not (isinstance(dtype, DType) and _is_window(shape, strides)):
        raise Refusal("it is damaged: the description of a tensor is malformed")
    return allocated(_checked_layout(shape, dtype, strides, 0, META)).requires_grad_(requires_grad is True)


def _rebuild_sparse_tensor(layout: StorageLayout, data: object) -> Tensor:
    match data:
        case (Tensor() as indices, Tensor() as values, size, *flag) if (
            layout is StorageLayout.sparse_coo and _is_counts(size)
        ):
            make = functools.partial(sparse_ops().construction.unchecked_coo, indices, values, size, flag == [True])
        case (Tensor(), Tensor(), Tensor(), size) if _is_counts(size):
            make = functools.partial(sparse_ops().construction.unchecked_compressed, layout, *data)
        case _:
            raise Refusal("it is damaged: the description of a sparse tensor is malformed")
    with _refusing_sparse():
        tensor: Tensor = make()
    _unchecked.get().append(tensor)
    return tensor


@contextlib.contextmanager
def _refusing_sparse() -> Iterator[None]:
    try:
        yield
    except RushlightError as error:
        raise Refusal(f"it holds a sparse tensor that cannot be made: {error}") from None


def _rebuild_parameter(data: Tensor, requires_grad: bool, hooks: object, state: object = None) -> Tensor:
    return _with_state(parameter_class()(data, requires_grad), state)


def _rebuild_from_type(rebuild: Callable[..., Tensor], cls: type[Tensor], arguments: Any, state: object) -> Tensor:
    rebuilders = (
        rebuild_tensor_v2,
        _rebuild_tensor_v3,
        _rebuild_device_tensor,
        _rebuild_meta_tensor,
        _rebuild_sparse_tensor,
    )
    if rebuild not in rebuilders or not issubclass(cls, Tensor):
        raise Refusal("it is damaged: the description of a tensor's class is malformed")
    plain = rebuild(*arguments)
    tensor = make_tensor(plain._storage, plain._layout, plain._offset, plain._array, cls)
    tensor._requires_grad = plain._requires_grad
    return _with_state(tensor, state)


def _with_state(tensor: Any, state: Any) -> Tensor:
    if state is not None and type(tensor).__setstate__ is not Tensor.__setstate__:
        tensor.__setstate__(state)
    elif state is not None:
        attributes, slots = state if isinstance(state, tuple) else (state, {})
        tensor.__setstate__((own_attributes(attributes or {}), own_attributes(slots)))
    return tensor


def own_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Those that a user gave a tensor, and its `grad_req`, which PyTorch keeps as one more attribute.

    Its hooks and the rest of the library's bookkeeping stay out of files.
    """
    return {
        name: value
        for name, value in dict.items(attributes)
        if not hasattr(Tensor, name) or (name == "_overwrites_grad" and value is True)
    }


def parameter_class() -> Any:
    from rushlight.nn.parameter import Parameter  # a state dict loads without `nn`

    return Parameter


def _get_layout(name: str) -> StorageLayout:
    if (found := StorageLayout.__members__.get(str(name).removeprefix("torch."))) is None:
        raise Refusal(f"it holds the layout {name}, which Rushlight lacks")
    return found


def as_bytes(memory: Array) -> Array:
    return memory.reshape(-1).view(np.uint8)


def swap_bytes(memory: Array, dtype: DType) -> None:
    """Reverse the bytes of each number, in place."""
    memory.view(f"u{dtype.itemsize // 2 if dtype.is_complex else dtype.itemsize}").byteswap(inplace=True)


REBUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v2": rebuild_tensor_v2,
    "torch._utils._rebuild_tensor_v3": _rebuild_tensor_v3,
    "torch._utils._rebuild_device_tensor_from_cpu_tensor": _rebuild_device_tensor,
    "torch._utils._rebuild_device_tensor_from_numpy": _rebuild_device_tensor,
    "torch._utils._rebuild_xla_tensor": _rebuild_device_tensor,
    "torch._utils._rebuild_meta_tensor_no_storage": _rebuild_meta_tensor,
    "torch._utils._rebuild_sparse_tensor": _rebuild_sparse_tensor,
    "torch._utils._rebuild_parameter": _rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": _rebuild_parameter,
    "torch._tensor._rebuild_from_type": _rebuild_from_type,
    "torch._tensor._rebuild_from_type_v2": _rebuild_from_type,
    "torch.serialization._get_layout": _get_layout,
}
STORAGE_TYPES = {
    f"{module}.{short}Storage": StorageType(dtypes.BY_NAME[name])
    for module in ("torch", "torch.cuda")
    for name, short in STORAGE_NAMES.items()
} | dict.fromkeys(("torch.storage.UntypedStorage", "torch.storage._UntypedStorage"), StorageType(dtypes.uint8))
