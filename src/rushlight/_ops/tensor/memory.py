"""A tensor's memory as bytes: its address, its storage, and the same bytes in another dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core.conjugation import origin
from rushlight._core.declare import composite
from rushlight._core.device import CPU
from rushlight._core.dtypes import DType
from rushlight._core.errors import ShapeError, UnsupportedError
from rushlight._core.interpreters import thread
from rushlight._core.layout import layout
from rushlight._core.mapped_files import Stretch
from rushlight._core.methods import method
from rushlight._core.storage import DeviceStorage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._core.untyped_storage import TypedStorage, UntypedDeviceStorage, UntypedStorage
from rushlight._ops.tensor.construction import tensor_on


@method
def data_ptr(self: Tensor) -> int:
    """The address of the first element, or 0 if there is none."""
    if not self._layout.numel:
        return 0
    if self.device is not CPU:
        return self.untyped_storage().data_ptr() + self._offset * self.dtype.itemsize
    address = int(self._elements(".data_ptr()").ctypes.data)
    self._storage.lend_for_good()
    return address


@composite("view.dtype(Tensor(a) self, ScalarType dtype) -> Tensor(a)", variants="method")
def view_as_dtype(x: Tensor, dtype: DType) -> Tensor:
    """The same bytes as elements of another dtype, with no history. The last size changes if the widths differ."""
    if dtype is x.dtype:
        return x.detach()
    if thread.transforms:
        raise UnsupportedError("a transform cannot follow the bytes of a tensor into another dtype")
    try:
        alias = _same_bytes(x, dtype) if x.device is CPU else _reinterpreted(x, dtype)
    except ValueError:
        raise ShapeError(
            f"the last dimension must be contiguous and fill whole elements of {dtype}, "
            f"got {x._layout} with strides {x.stride()}"
        ) from None
    alias._version_counter = x._version_counter
    return alias


def _same_bytes(x: Tensor, dtype: DType) -> Tensor:
    stretch = next((loan for loan in x._storage.loans if type(loan) is Stretch), None)
    alias = tensor_on(x._lent("view(dtype)").view(dtype._numpy), stretch)
    if stretch is not None and stretch not in x._storage.loans:  # it had no alias until now
        x._storage.loans += (stretch,)
    return alias


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    """What NumPy's `view` does on the CPU, with its ValueError."""
    own, width = x._layout, dtype.itemsize
    shape, strides, start = own.shape, own.strides, x._offset * own.dtype.itemsize
    if width != own.dtype.itemsize:
        if strides[-1:] != (1,):
            raise ValueError
        *steps, row = (*own.byte_strides[:-1], shape[-1] * own.dtype.itemsize)
        if any(each % width for each in (*steps, row, start)):
            raise ValueError
        shape, strides = (*shape[:-1], row // width), (*[each // width for each in steps], 1)
    return make_tensor(
        x.untyped_storage()._as_storage(dtype), layout(shape, dtype, strides, own.device), start // width, None
    )


@method
def untyped_storage(self: Tensor) -> Any:
    """The memory that the tensor shares with its views, which has `data_ptr()` and `nbytes()`."""
    self._check_stored(".untyped_storage()")
    if isinstance(on_device := origin(self._storage), DeviceStorage):
        return UntypedDeviceStorage(on_device)
    assert self._storage.array is not None
    whole = self._storage.array
    loan = whole.reshape(-1).view(np.uint8)
    self._storage.lend(loan)
    return UntypedStorage(np.asarray(loan.data), [self._storage])


@method
def storage(self: Tensor) -> Any:
    """The memory that the tensor shares with its views, as elements of its dtype."""
    count = self.untyped_storage().nbytes() // self.element_size()
    return TypedStorage(self.data.as_strided((count,), (1,), 0))
