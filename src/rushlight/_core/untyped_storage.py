"""A storage as users see it: a run of bytes, or of elements."""

from __future__ import annotations

import mmap
import operator
from collections.abc import Collection
from typing import Any, SupportsIndex

import numpy as np

from rushlight._core.device import CPU, Device
from rushlight._core.dtypes import DType
from rushlight._core.errors import UnsupportedError
from rushlight._core.mapped_files import Stretch
from rushlight._core.storage import Array, DeviceStorage, Storage


class UntypedStorage:
    """The memory that a tensor shares with its views."""

    device = CPU
    _stretch: Stretch | None = None

    def __init__(self, memory: Array, lenders: Collection[Storage] = (), stretch: Stretch | None = None) -> None:
        if not isinstance(memory, np.ndarray):
            raise UnsupportedError("a storage comes only from a tensor's untyped_storage(), or from from_file()")
        self._memory, self._lenders, self._stretch = memory, lenders, stretch

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first bytes of a file, mapped into memory. Writes reach the file only if it is `shared`."""
        mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=nbytes) if nbytes else b""
        memory = np.frombuffer(mapped, np.uint8)
        memory, stretch = (memory, None) if shared or not nbytes else Stretch.of_mapping(memory)
        return UntypedStorage(memory, (), stretch)

    @staticmethod
    def _new_shared(size: int, *, device: Any = CPU) -> UntypedStorage:
        """Bytes that a forked child shares. Libraries collate batches into these in a loader's worker."""
        if Device(device) != CPU:
            raise UnsupportedError(f"only memory on the CPU can be shared, got {device}")
        return UntypedStorage(np.frombuffer(mmap.mmap(-1, size) if size else bytearray(), np.uint8))

    def __getitem__(self, index: int | slice) -> Any:
        """One byte, or a storage over a stretch of them."""
        chosen = self._memory.reshape(-1).view(np.uint8)[index]
        if not isinstance(index, slice):
            return int(chosen)
        chosen, stretch = (chosen, None) if self._stretch is None else self._stretch.part(chosen)
        return UntypedStorage(chosen, self._lenders, stretch)

    def untyped(self) -> UntypedStorage:
        """Itself."""
        return self

    def data_ptr(self) -> int:
        """The address of the first byte, or 0 if there is none."""
        for storage in self._lenders:
            storage.lend_for_good()
        return int(self._memory.ctypes.data) if self._memory.size else 0

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._memory.nbytes

    def size(self) -> int:
        """The number of bytes."""
        return self.nbytes()

    __len__ = size

    def _as_storage(self, dtype: DType) -> Storage:
        storage = Storage(np.ndarray(self.nbytes() // dtype.itemsize, dtype._numpy, self._memory))
        storage.lend_for_good()
        return storage


class UntypedDeviceStorage(UntypedStorage):
    """One on a device other than the CPU, whose bytes cannot be reached from here."""

    def __init__(self, storage: DeviceStorage) -> None:
        self._storage, self.device = storage, storage.device

    @property
    def _memory(self) -> Array:  # type: ignore[override]
        raise UnsupportedError(f"the bytes of a storage on {self.device} cannot be read; use its tensor's cpu()")

    def __repr__(self) -> str:
        return f"...\n[torch.storage.UntypedStorage(device={self.device}) of size {len(self)}]"

    def data_ptr(self) -> int:
        """The address on the device, which on meta is 0."""
        return self._storage.address

    def nbytes(self) -> int:
        """The number of bytes."""
        return self._storage.nbytes

    def _as_storage(self, dtype: DType) -> Storage:
        return self._storage.alias()


class TypedStorage:
    """The same memory as a run of elements, which a tensor that spans it reads and writes."""

    def __init__(self, elements: Any) -> None:
        self._elements = elements
        self.dtype, self.device = elements.dtype, elements.device

    def __getitem__(self, index: SupportsIndex) -> Any:
        return self._elements[operator.index(index)].item()

    def __setitem__(self, index: int | slice, value: float) -> None:
        self._elements[index] = value

    def __repr__(self) -> str:
        elements = "...\n" if self._elements.is_meta else "".join(f" {each}\n" for each in self.tolist())
        return f"{elements}[torch.storage.TypedStorage(dtype={self.dtype}, device={self.device}) of size {len(self)}]"

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        return self._elements.tolist()

    def untyped(self) -> UntypedStorage:
        """The memory as a run of bytes."""
        return self._elements.untyped_storage()

    def data_ptr(self) -> int:
        """The address of the first element, or 0 if there is none."""
        return self.untyped().data_ptr()

    def element_size(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def nbytes(self) -> int:
        """The number of bytes."""
        return len(self) * self.element_size()

    def size(self) -> int:
        """The number of elements."""
        return len(self._elements)

    __len__ = size
