"""The memory behind tensors."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core.layout import Layout

if TYPE_CHECKING:
    from rushlight._core.interpreters import Capturer

Array = np.ndarray[Any, np.dtype[Any]]


class Storage:
    """A run of elements that tensors share.

    It has either memory, as a C-contiguous array of any shape, or an owner: the tracer whose graph will compute it.
    Storages made from NumPy arrays may overlap, so only addresses tell whether two are apart.
    """

    __slots__ = ("__weakref__", "_address", "array", "owner")

    def __init__(self, array: Array | None, owner: Capturer | None = None) -> None:
        self.array = array
        self.owner = owner
        self._address = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Storage, (self.array,)

    @property
    def address(self) -> int:
        if not self._address and self.array is not None:
            try:  # a quarter of the cost of the general way
                self._address = ctypes.addressof(ctypes.c_char.from_buffer(self.array))  # type: ignore[arg-type]
            except (TypeError, ValueError):  # read-only, empty or bfloat16
                self._address = self.array.ctypes.data
        return self._address

    def window(self, layout: Layout, offset: int) -> Array | None:
        """An array over the elements that a tensor with this layout and offset uses."""
        if self.array is None:
            return None
        start = offset * layout.dtype.itemsize if layout.numel else 0
        return np.ndarray(layout.shape, layout.dtype._numpy, self.array, start, layout.byte_strides)
