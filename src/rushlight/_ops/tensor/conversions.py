"""Handing a tensor's values to Python, NumPy and other libraries."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.device import CPU, META, STRIDED
from rushlight._core.errors import ArgumentError, AutogradError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread
from rushlight._core.methods import method
from rushlight._core.printing import format_meta, format_tensor
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.tensor.construction import as_tensor
from rushlight._ops.tensor.sparse_methods import sparse_ops

_DLPACK_CPU = 1


def _only_element(x: Tensor, through: str, error: type[Exception] = ShapeError) -> Any:
    if x._layout.numel != 1:
        raise error(f"{through} needs a tensor with one element, got shape {x._layout.shape}")
    return x._elements(through).item()


@method
def item(self: Tensor) -> Any:
    """The only element, as a Python number."""
    return _only_element(self, ".item()")


@method
def tolist(self: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return self._elements(".tolist()").tolist()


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
    if self.ndim or not self._is_stored or self.device is META:
        return object.__format__(self, format_spec)
    return format(_only_element(self, "format()"), format_spec)


@method
def __repr__(self: Tensor) -> str:
    grad_fn = self.grad_fn
    notes = [f"grad_fn=<{grad_fn.name()}>"] if grad_fn else ["requires_grad=True"] if self.requires_grad else []
    is_subclass = not type(self).__module__.startswith("rushlight.")
    name = type(self).__name__ if is_subclass else "tensor"
    if self.layout is not STRIDED:
        return sparse_ops().conversions.describe(self, notes, name)
    if not self._is_stored:
        return f"{name}({', '.join(['...', f'size={self._layout.shape}', f'dtype={self.dtype}', *notes])})"
    if self.device is META:
        text = format_meta(self._layout, notes, name)
    else:
        text = format_tensor(self._elements("print() or repr()"), self.dtype, notes, name, self.device)
    return f"Parameter({text})" if is_subclass and getattr(self, "_is_param", False) else text


def _shared_array(x: Tensor, through: str) -> Array:
    if x.dtype in dtypes.BEYOND_NUMPY:
        raise ArgumentError(f"{through} does not support {x.dtype._name}, which NumPy lacks; use float() first")
    return x._lent(through)


@method
def numpy(self: Tensor, *, force: bool = False) -> Array:
    """An array that shares the tensor's memory. With `force`, it may require gradients or be off the CPU."""
    if not force and thread.grad_enabled and self.requires_grad:
        raise AutogradError("an array cannot follow gradients, and this tensor requires grad; use .detach().numpy()")
    return _shared_array(self.cpu() if force else self, ".numpy()")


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
    if self.device is not CPU:
        raise BufferError(f"a tensor on {self.device} cannot be exported; use cpu()")
    return _shared_array(self, "DLPack").__dlpack__(**options)


@method
def __dlpack_device__(self: Tensor) -> tuple[int, int]:
    if self.device is not CPU:
        raise ValueRangeError(f"DLPack has no name for the device {self.device}")
    return _DLPACK_CPU, 0
