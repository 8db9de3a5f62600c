"""Pickling an object as PyTorch would, with the memory of its tensors set aside."""

from __future__ import annotations

import collections
import io
import pickle
from collections.abc import Callable
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from rushlight._core.device import CPU, META, Device, MemoryFormat, StorageLayout
from rushlight._core.dtypes import DType
from rushlight._core.errors import UnsupportedError
from rushlight._core.layout import Size
from rushlight._core.result_types import RESULT_TYPES
from rushlight._core.sparse import SparseStorage
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._core.untyped_storage import UntypedStorage
from rushlight.serialization._class_paths import pytorch_path
from rushlight.serialization._tensors import STORAGE_NAMES, as_bytes, own_attributes, parameter_class


class _Global(NamedTuple):
    """Something of PyTorch's that the pickle only names."""

    module: str
    name: str

    def __call__(self) -> None:
        """A pickler insists that the function of a reduction can be called."""


class _StorageReference(NamedTuple):
    memory: Array
    dtype: DType | None  # None if it is untyped


_NUMBERS = frozenset({bool, int, float, type(None)})


class _Pickler(pickle._Pickler):
    """Built on the pickler that is written in Python, since the one in C imports every module that it names.

    The one in C still writes the numbers, which are most of a pickle.
    """

    write: Callable[[bytes], None]
    memo: dict[int, tuple[int, object]]
    memoize: Callable[[object], None]

    def __init__(self, file: io.BytesIO, protocol: int) -> None:
        super().__init__(file, protocol)
        self.memories: list[Array] = []
        self._keys: dict[tuple[int, DType | None], str] = {}
        self._named: dict[tuple[str, str], _Global] = {}
        self._pieces: list[bytes] = []
        # Without a memo or frames, what it writes can go anywhere in another pickle.
        self._in_c = pickle.Pickler(SimpleNamespace(write=self._pieces.append), 2)
        self._in_c.fast = True

    def save(self, value: Any, save_persistent_id: bool = True) -> None:
        kind = type(value)
        if kind in _NUMBERS:
            self.write(self._instructions(value))
        elif (kind is tuple or kind is list) and id(value) not in self.memo and _NUMBERS.issuperset(map(type, value)):
            self.write(self._instructions(value))
            if kind is list:
                self.memoize(value)
        elif kind is _StorageReference:
            self._save_storage(*value)
        elif isinstance(value, UntypedStorage):
            self._save_storage(value._memory, None)
        elif path := _path_of(value):
            self._save_global(path)
        elif isinstance(value, str) and kind.__module__.startswith("rushlight."):
            self.save(str(value))  # a checkpoint that records `__version__` is still plain data
        else:
            super().save(value, save_persistent_id)  # type: ignore[misc]

    def _instructions(self, plain: object) -> bytes:
        """Those that push a value which has no cycle and needs no globals."""
        self._in_c.dump(plain)
        whole = b"".join(self._pieces)
        self._pieces.clear()
        return whole[len(pickle.PROTO) + 1 : -len(pickle.STOP)]

    def _save_global(self, path: tuple[str, str]) -> None:
        if path in self._named:
            self.write(pickle.LONG_BINGET + self.memo[id(self._named[path])][0].to_bytes(4, "little"))
            return
        self.write(pickle.GLOBAL + "{}\n{}\n".format(*path).encode())
        self._named[path] = _Global(*path)
        self.memoize(self._named[path])

    def _save_storage(self, memory: Array, dtype: DType | None) -> None:
        """As the persistent ID ("storage", its class, its key, its device, its length)."""
        key = self._keys.setdefault((id(memory), dtype), str(len(self.memories)))
        if int(key) == len(self.memories):
            self.memories.append(memory)
        self.write(pickle.MARK + self._instructions("storage"))
        if dtype is None:
            self._save_global(("torch.storage", "UntypedStorage"))
        else:
            self._save_global(("torch", f"{STORAGE_NAMES[dtype._name]}Storage"))
        rest = self._instructions((key, "cpu", memory.nbytes // (dtype.itemsize if dtype else 1)))
        self.write(rest.removesuffix(pickle.TUPLE3) + pickle.TUPLE + pickle.BINPERSID)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return _reduce_tensor(value)
        if type(value) is Size:
            return Size, (tuple(value),)
        if type(value) is Device:
            return Device, (value.type,) if value.index is None else (value.type, value.index)
        if isinstance(value, tuple) and type(value) in RESULT_TYPES.values():
            return _Global("torch.return_types", type(value).__name__.lower()), (tuple(value), {})
        if type(value) is StorageLayout:
            return _Global("torch.serialization", "_get_layout"), (str(value),)
        return NotImplemented


def _path_of(value: Any) -> tuple[str, str] | None:
    if type(value) is _Global:
        return value
    if isinstance(value, (DType, MemoryFormat)):
        return "torch", str(value).removeprefix("torch.")
    return pytorch_path(value) if isinstance(value, (type, FunctionType)) else None


def _reduce_tensor(tensor: Tensor) -> Any:
    cls = type(tensor)
    is_parameter = cls is not Tensor and isinstance(tensor, parameter_class())
    if cls.__reduce_ex__ is not (parameter_class() if is_parameter else Tensor).__reduce_ex__:
        return NotImplemented
    state = own_attributes(vars(tensor)) if cls.__getstate__ is object.__getstate__ else tensor.__getstate__()
    hooks: dict[int, object] = collections.OrderedDict()
    if is_parameter:  # as in PyTorch, one of a subclass comes back as a plain Parameter
        arguments: tuple[Any, ...] = tensor.detach(), tensor.requires_grad, hooks
        if state:
            return _Global("torch._utils", "_rebuild_parameter_with_state"), (*arguments, state)
        return _Global("torch._utils", "_rebuild_parameter"), arguments

    own, is_typed = tensor._layout, tensor.dtype._name in STORAGE_NAMES
    if type(sparse := tensor._storage) is SparseStorage:
        rebuild = _Global("torch._utils", "_rebuild_sparse_tensor")
        arguments = tensor.layout, (*sparse.parts, own.size, *[sparse.form.is_coalesced] * tensor.is_sparse)
    elif own.device is META:
        rebuild = _Global("torch._utils", "_rebuild_meta_tensor_no_storage")
        arguments = own.dtype, own.shape, own.strides, tensor.requires_grad
    elif own.device is not CPU:
        rebuild = _Global("torch._utils", "_rebuild_device_tensor_from_cpu_tensor")
        arguments = tensor.detach().cpu(), own.dtype, str(own.device), tensor.requires_grad
    else:
        tensor._elements("save()")
        assert tensor._storage.array is not None
        storage = _StorageReference(tensor._storage.array, own.dtype if is_typed else None)
        rebuild = _Global("torch._utils", "_rebuild_tensor_v2" if is_typed else "_rebuild_tensor_v3")
        arguments = storage, tensor._offset, own.shape, own.strides, tensor.requires_grad, hooks
        arguments += () if is_typed else (own.dtype,)
    if cls is Tensor and not state:
        return rebuild, arguments
    return _Global("torch._tensor", "_rebuild_from_type_v2"), (rebuild, cls, arguments, state or None)


def pickled(value: object, pickle_module: ModuleType, protocol: int) -> tuple[bytes, list[Array]]:
    """The pickle, and the bytes of each storage that it refers to by position."""
    cls: type = _Pickler
    if pickle_module is not pickle:
        if not issubclass(pickle_module.Pickler, pickle._Pickler):
            raise UnsupportedError(f"save can use pickle and dill as its pickle_module, got {pickle_module.__name__}")
        cls = type("Pickler", (_Pickler, pickle_module.Pickler), {})
    buffer = io.BytesIO()
    pickler = cls(buffer, protocol)
    pickler.dump(value)
    return buffer.getvalue(), [as_bytes(memory) for memory in pickler.memories]
