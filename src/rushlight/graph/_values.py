"""Reading the dtypes, shapes and values that users write in many ways."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import ArgumentError, DTypeError, RushlightError, ShapeError, UnsupportedError
from rushlight._core.interpreters import plainly, thread
from rushlight._core.layout import Layout, Shape
from rushlight._core.op import quietly
from rushlight._core.promotion import can_cast
from rushlight._core.sizes import Dim
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.checks import check
from rushlight._ops.tensor.construction import tensor
from rushlight.autograd._transforms.forward import Dual
from rushlight.autograd._transforms.levels import Wrapper


def as_dtype(dtype: Any) -> DType:
    """From a dtype of Rushlight's or NumPy's, or its name. None is the default float."""
    if dtype is None:
        return dtypes.get_default_dtype()
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, str) and (found := (dtypes.BY_NAME | dtypes.ALIASES).get(dtype.removeprefix("torch."))):
        return found
    try:
        return dtypes.from_numpy(np.dtype(dtype))
    except (TypeError, ValueError):
        raise ArgumentError(f"expected a dtype, one of {', '.join(dtypes.BY_NAME)}, got {dtype!r}") from None


def as_integers(items: Any, what: str) -> Shape:
    """From a sequence of integers, or a lone one."""
    try:
        return tuple(map(_as_size, items)) if np.iterable(items) else (_as_size(items),)
    except TypeError:
        raise ArgumentError(f"{what} must be integers that are known as the graph is built, got {items!r}") from None


def _as_size(item: Any) -> Any:
    return item if type(item) is Dim else operator.index(item)


def as_shape(shape: Any) -> Shape:
    sizes = as_integers(shape, "sizes")
    if any(size < 0 for size in sizes):
        raise ShapeError(f"sizes must not be negative, got {sizes}")
    return sizes


def as_array(value: Any, dtype: DType | None = None) -> Array:
    """The elements of a tensor, an array, a number or nested lists, perhaps without a copy.

    They are converted to `dtype` only if that drops no fraction and wraps no integer around.
    """
    if isinstance(value, Tensor):
        array = value._elements("a graph's input")
    elif isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value, value.dtype.newbyteorder("="))
    elif dtype is None:
        with plainly():
            array = tensor(value)._array
    else:
        with plainly():
            array = tensor(value, dtype=dtype)._array
        if not dtype._is_inexact and not np.array_equal(array, np.array(value, object)):
            raise DTypeError(f"the value cannot become {dtype} without changing")
    own = as_dtype(array.dtype)
    if dtype is None or own is dtype:
        return array
    if not can_cast(own, dtype):
        raise DTypeError(f"expected {dtype}, got {own}")
    converted: Array = quietly(array.astype, dtype._numpy)
    if dtype._kind is Kind.INTEGER and not np.array_equal(converted, array):
        raise DTypeError(f"the values of {own} do not fit in {dtype}")
    return converted


def fitted_array(value: Any, expected: Layout, what: str) -> Array:
    """`as_array`, with errors that say what the value is for. Sizes that vary are checked by the run."""
    if _has_tangent(value):
        raise UnsupportedError(f"{what} has a tangent, and a session has no forward mode; use Graph.compile")
    try:
        array = as_array(value, expected.dtype)
    except RushlightError as error:
        raise type(error)(f"{what}: {error.args[0]}") from None
    pairs = zip(expected.shape, array.shape, strict=False)
    if array.ndim != expected.ndim or any(type(size) is not Dim and size != actual for size, actual in pairs):
        raise ShapeError(f"{what} must have shape {expected.shape}, got {array.shape}")
    return array


def fitted_tensor(value: Any, dtype: DType, what: str) -> Tensor:
    """`fitted_array` in ops, for a value that may be traced or transformed. Its shape is left unchecked."""
    try:
        if not isinstance(value, Tensor):
            return as_node(value, dtype) if type(value) is Dim else tensor(as_array(value, dtype))
        if not can_cast(value.dtype, dtype):
            raise DTypeError(f"expected {dtype}, got {value.dtype}")
    except RushlightError as error:
        raise type(error)(f"{what}: {error.args[0]}") from None
    converted = value.to(dtype)
    if dtype._kind is Kind.INTEGER and value.dtype is not dtype:
        fits = (converted.to(value.dtype) == value) & ((converted.double() < 0) == (value.double() < 0))
        check(fits, value, f"{what}: {{}} does not fit in {dtype}", False)
    return converted


def _has_tangent(value: Any) -> bool:
    while isinstance(value, Wrapper) and not isinstance(value, Dual):
        value = value._inner
    return isinstance(value, Dual)


def is_node(value: Any) -> bool:
    return isinstance(value, Tensor) and value._storage.owner is not None


class _ByShape(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return is_node(value) and None in value.shape


class UnsizedNode(metaclass=_ByShape):
    """For `isinstance`: a node with a size that has no name and is known only at run time."""


def as_node(value: Any, dtype: DType | None = None) -> Tensor:
    """An operand in the graph being built. `dtype` is only for Python's numbers, which have none of their own."""
    if isinstance(value, Tensor):
        return value if is_node(value) or thread.tracer is None else value.clone()
    if type(value) is Dim:
        return full((), value, dtype or dtypes.int64)
    return tensor(as_array(value, None if isinstance(value, (np.ndarray, np.generic)) else dtype))


def differentiable(node: Tensor) -> Tensor:
    """The node, as one that gradients can be taken with respect to."""
    if node.dtype.is_floating_point and not node.requires_grad:
        node._requires_grad, node._view = True, None
    return node
