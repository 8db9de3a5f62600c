"""Handing a tensor's values to Python, NumPy and other libraries."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite
from rushlight._core.dtypes import DType
from rushlight._core.errors import ArgumentError, AutogradError, ShapeError, UnsupportedError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.methods import method
from rushlight._core.printing import format_tensor
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._core.untyped_storage import TypedStorage, UntypedStorage
from rushlight._ops.tensor.construction import as_tensor, tensor_on

_DLPACK_CPU = 1

# Above NumPy's own, so that `array + tensor` is left to the tensor.
Tensor.__array_priority__ = 1000  # type: ignore[attr-defined]


def _only_element(x: Tensor, through: str, error: type[Exception] = ShapeError) -> Any:
    if x._layout.numel != 1:
        raise error(f"{through} needs a tensor with one element, got shape {x._layout.shape}")
    return x._values(through).item()


@method
def item(self: Tensor) -> Any:
    """The only element, as a Python number."""
    return _only_element(self, ".item()")


@method
def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return self._values(".tolist()").tolist()


@method
def __bool__(self: Tensor) -> bool:
    if self._layout.numel != 1:
        raise ShapeError(f"the truth of a tensor of shape {self._layout.shape} is ambiguous; use any() or all()")
    return bool(_only_element(self, "bool()"))


@method
def __int__(self: Tensor) -> int:
    return int(_only_element(self, "int()", ValueRangeError))


@method
def __float__(self: Tensor) -> float:
    return float(_only_element(self, "float()", ValueRangeError))


@method
def __complex__(self: Tensor) -> complex:
    return complex(_only_element(self, "complex()", ValueRangeError))


@method
def __index__(self: Tensor) -> int:
    if self.dtype._is_inexact or self._layout.numel != 1:
        raise ArgumentError(f"only an integer tensor with one element can be an index, got {self._layout}")
    return int(_only_element(self, "an index or a size"))


@method
def __format__(self: Tensor, format_spec: str) -> str:
    if self.ndim or self._array is None:
        return object.__format__(self, format_spec)
    return format(_only_element(self, "format()"), format_spec)


@method
def __repr__(self: Tensor) -> str:
    grad_fn = self.grad_fn
    notes = [f"grad_fn=<{grad_fn.name()}>"] if grad_fn else ["requires_grad=True"] if self.requires_grad else []
    is_subclass = not type(self).__module__.startswith("rushlight.")
    name = type(self).__name__ if is_subclass else "tensor"
    if self._array is None:
        return f"{name}({', '.join(['...', f'size={self._layout.shape}', f'dtype={self.dtype}', *notes])})"
    text = format_tensor(self._values("print() or repr()"), self.dtype, notes, name)
    return f"Parameter({text})" if is_subclass and getattr(self, "_is_param", False) else text


def _shared_array(x: Tensor, through: str) -> Array:
    if x.dtype is dtypes.bfloat16:
        raise ArgumentError(f"{through} does not support bfloat16, which NumPy lacks; convert with float() first")
    return x._lent(through)


@method
def numpy(self: Tensor, *, force: bool = False) -> Array:
    """An array that shares the tensor's memory. With `force`, the tensor may require gradients."""
    if not force and thread.grad_enabled and self.requires_grad:
        raise AutogradError("an array cannot follow gradients, and this tensor requires grad; use .detach().numpy()")
    return _shared_array(self, ".numpy()")


@method
def __array__(self: Tensor, dtype: Any = None, copy: bool | None = None) -> Array:
    return np.asarray(numpy(self), dtype, copy=copy)


@method
def __array_wrap__(self: Tensor, array: Array, context: object = None, return_scalar: bool = False) -> Tensor:
    return as_tensor(array)


@method
def __dlpack__(self: Tensor, **options: Any) -> Any:
    if self.requires_grad:
        raise BufferError("a tensor that requires grad cannot be exported; use detach()")
    return _shared_array(self, "DLPack").__dlpack__(**options)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    return _DLPACK_CPU, 0


@method
def data_ptr(self: Tensor) -> int:
    """The address of the first element, or 0 if there is none."""
    if not self._layout.numel:
        return 0
    address = int(self._values(".data_ptr()").ctypes.data)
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
        array = x._lent("view(dtype)").view(dtype._numpy)
    except ValueError:
        raise ShapeError(
            f"the last dimension must be contiguous and fill whole elements of {dtype}, "
            f"got {x._layout} with strides {x.stride()}"
        ) from None
    alias = tensor_on(array)
    alias._version_counter = x._version_counter
    return alias


@method
def untyped_storage(self: Tensor) -> Any:
    """The memory that the tensor shares with its views, which has `data_ptr()` and `nbytes()`."""
    self._values(".untyped_storage()")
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


@composite("is_floating_point(Tensor self) -> bool")
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a floating-point one."""
    return x.dtype.is_floating_point


@composite("is_complex(Tensor self) -> bool")
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return x.dtype.is_complex


@composite("is_signed(Tensor self) -> bool")
def is_signed(x: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return x.dtype.is_signed


@composite("is_nonzero(Tensor self) -> bool")
def is_nonzero(x: Tensor) -> bool:
    """Whether the only element is not zero."""
    return bool(x)


@composite("numel(Tensor self) -> int", variants="function")
def numel(x: Tensor) -> int:
    """The number of elements."""
    return x.numel()


def itemsize(self: Tensor) -> int:
    """The bytes in one element."""
    return self.dtype.itemsize


def nbytes(self: Tensor) -> int:
    """The bytes that the elements would fill."""
    return self.dtype.itemsize * self.numel()


method(property(itemsize))
method(property(nbytes))
