"""The memory behind tensors."""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from rushlight._core.device import CPU, RUNTIMES, STRIDED, Device, available_device
from rushlight._core.interpreters import Capturer
from rushlight._core.layout import Layout
from rushlight._core.sizes import eager_scopes, traced

Array = np.ndarray[Any, np.dtype[Any]]


class Pending(Protocol):
    """Ops that deferred mode has recorded and not yet run."""

    storages: set[Storage]  # that they read or write, and do not make

    def flush(self) -> None: ...


unflushed: set[Pending] = set()
"""Of all threads. Whoever uses memory by an address that it has kept must `flush_all` first."""


def flush_all() -> None:
    for pending in list(unflushed):
        pending.flush()


def address_of(array: Array) -> int:
    """That of its first element."""
    try:  # a quarter of the cost of the general way
        return ctypes.addressof(ctypes.c_char.from_buffer(array if array.flags.c_contiguous else array.T))  # type: ignore[arg-type]
    except (TypeError, ValueError):  # read-only, empty, strided or bfloat16
        return array.ctypes.data


class Storage:
    """A run of elements that tensors share.

    Its memory is a C-contiguous array of any shape. It has none if it has an `owner`, the tracer whose graph will
    compute it, or while the op that makes it is `pending`. `array` and `address` wait for pending ops, and `memory`
    does not. Storages made from NumPy arrays may overlap, so only addresses tell whether two are apart.
    """

    __slots__ = ("__weakref__", "_address", "loans", "made_as", "memory", "owner", "pending", "slot")
    device: Device = CPU
    format = STRIDED
    slot: int  # which of the pending ops' results it is

    def __init__(self, array: Array | None, owner: Capturer | None = None) -> None:
        self.memory = array
        self.owner = owner
        self.pending: Pending | None = None  # the ops that write it
        self.made_as: Layout | None = None  # of the result that it is for, while they are to make it
        self.loans: tuple[Callable[[], object], ...] = ()  # weakly, the ways in which code other than ops can reach it
        self._address = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.array,)

    def wait(self) -> None:
        """Run the pending ops that write or read it."""
        if self.pending is not None:
            self.pending.flush()
        if unflushed:
            for pending in list(unflushed):
                if self in pending.storages:
                    pending.flush()

    @property
    def array(self) -> Array | None:
        self.wait()
        return self.memory

    @property
    def address(self) -> int:
        self.wait()
        return self._address or self.locate()

    @property
    def nbytes(self) -> int:
        assert self.array is not None
        return self.array.nbytes

    def locate(self) -> int:
        """The address of the memory, whatever is pending."""
        if not self._address and self.memory is not None:
            self._address = address_of(self.memory)
        return self._address

    def window(self, layout: Layout, offset: int) -> Array | None:
        """An array over the elements that a tensor with this layout and offset uses."""
        if self.memory is None:
            return None
        if eager_scopes:
            layout, offset = layout.as_traced, traced(offset)
        start = offset * layout.dtype.itemsize if layout.numel else 0
        return np.ndarray(layout.shape, layout.dtype._numpy, self.memory, start, layout.byte_strides)

    def refuse_reading(self, through: str) -> None:
        """Raise if its tensors' elements are not an array, as those of sparse ones are not."""

    def lend(self, array: Any) -> None:
        """Note that the memory may be read or changed at any time, for as long as the array lives."""
        self.loans = (*[loan for loan in self.loans if loan() is not None], weakref.ref(array))

    def lend_for_good(self) -> None:
        """For a borrower that leaves no sign of when it is done, such as one that has only the address."""
        self.loans = (weakref.ref(self.array),)

    def is_lent(self) -> bool:
        if all(loan() is None for loan in self.loans):
            self.loans = ()
        return bool(self.loans)


class DeviceStorage(Storage):
    """Memory on a device other than the CPU. It has an address and no array."""

    __slots__ = ("_base", "device", "nbytes", "runtime")
    nbytes: int

    def __init__(self, device: Device, nbytes: int, contents: Array | None = None) -> None:
        super().__init__(None)
        self.device, self.runtime, self.nbytes = device, RUNTIMES[device], nbytes
        self._base: DeviceStorage | None = None  # of an alias
        if nbytes:
            self._address = self.runtime.allocate(nbytes)
            if contents is not None:
                self.runtime.copy_to_device(self._address, contents.reshape(-1).view(np.uint8))

    def __del__(self) -> None:
        if self._address and self._base is None:
            self.runtime.free(self._address)

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.read(0, self.nbytes) if self._address else None
        return _device_storage, (str(self.device), self.nbytes, contents)

    def alias(self) -> DeviceStorage:
        """Another storage on the same memory, for elements of another dtype. A tracer takes a storage to have one."""
        other = DeviceStorage(self.device, 0)
        other._base, other._address, other.nbytes = self, self._address, self.nbytes
        return other

    def read(self, start: int, nbytes: int) -> Array:
        """A copy of some of the bytes."""
        data = np.empty(nbytes, np.uint8)
        if nbytes:
            self.runtime.copy_to_host(data, self._address + start)
        return data


def _device_storage(device: str, nbytes: int, contents: Array | None) -> DeviceStorage:
    """Pickles name this function."""
    return DeviceStorage(available_device(device), nbytes, contents)


class ReadOnly(Storage):
    """Memory that was lent for reading only. Code that writes to arrays takes only a plain `Storage`."""

    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (np.array(self.array),)


# glibc maps each large block afresh and gives it back at once, so that every temporary would be faulted in page by
# page, until it has seen a larger block freed. From then on it reuses its heap. This block is never touched.
np.empty(31 << 20, np.uint8)
