"""The ops that capture itself needs: constants, casts, and reads and writes through strided windows."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.device import CPU
from rushlight._core.dtypes import DType, Kind
from rushlight._core.elementwise import as_element
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.interpreters import on_device, thread
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.sizes import traced
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor


class Literal:
    """An array as an attribute of a node: a private copy that compares by its bits."""

    __slots__ = ("_key", "array")

    def __init__(self, array: Array) -> None:
        data = array.tobytes()
        self._key = array.dtype, array.shape, data
        self.array: Array = np.frombuffer(data, array.dtype).reshape(array.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Literal) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return repr(self.array.tolist()) if self.array.size <= 8 else f"<{self.array.size} elements>"


@primitive(
    "_constant(Any data) -> Tensor", infer=lambda data: layout(data.array.shape, dtypes.from_numpy(data.array.dtype))
)
def constant(data: Literal) -> Array:
    return data.array.copy()


@primitive(
    "_full(int[] shape, Scalar value, ScalarType dtype) -> Tensor",
    infer=lambda shape, _, dtype: layout(shape, dtype),
    takes_numbers=True,
)
def full(shape: Shape, value: float, dtype: DType) -> Array:
    result = np.empty(shape, dtype._numpy)
    result[...] = as_element(value, dtype)
    return result


def filled(like: Layout, value: float) -> Tensor:
    """`full` with the shape, dtype and device of a layout."""
    if like.device is (thread.device or CPU):
        return full(like.shape, value, like.dtype)
    with on_device(like.device):
        return full(like.shape, value, like.dtype)


@primitive(
    "_blank(int[] shape, ScalarType dtype) -> Tensor",
    infer=lambda shape, dtype: layout(shape, dtype),
    decomposition=lambda shape, dtype: full(shape, 0, dtype),
)
def blank(shape: Shape, dtype: DType) -> Array:
    """Room that a loop fills before any of it is read, so that an evaluator need not clear it."""
    return np.zeros(shape, dtype._numpy)


@primitive("_fence() -> ()", infer=lambda: (), decomposition=lambda: ())
def fence() -> tuple[()]:
    """Asks that work after it is not merged with work before it, whose results would have to be kept until then."""
    return ()


@primitive("_iota(int size) -> Tensor", infer=lambda size: layout((size,), dtypes.int64))
def iota(size: int) -> Array:
    return np.arange(size)


def _infer_cast(x: Layout, dtype: DType) -> Layout:
    if drops_imaginary(x.dtype, dtype):
        raise DTypeError(f"{x.dtype} would lose its imaginary part as {dtype}; use abs(), .real or view_as_real()")
    return x.packed(dtype)


def drops_imaginary(source: DType, target: DType) -> bool:
    return source.is_complex and not target.is_complex and target is not dtypes.bool


@primitive(
    "_cast(Tensor self, ScalarType dtype) -> Tensor",
    infer=_infer_cast,
    vjp=lambda grad: grad,
    moves_only=True,
    takes_complex=True,
    batched=True,
)
def cast(x: Array, dtype: DType) -> Array:
    return converted(x, dtype)


def converted(x: Array, dtype: DType) -> Array:
    """A copy in another dtype. A float reaches a narrow integer through int64, and so wraps around."""
    if x.dtype.kind not in "biu" and dtype._kind is Kind.INTEGER and dtype.itemsize < 8:
        x = x.astype(np.int64)
    return dtypes.within_range(x, dtype).astype(dtype._numpy)


def _check_window(base: Layout, shape: Shape, strides: Shape, offset: int) -> None:
    """It finds a fault in a tracer or a pass, so it needs no guard."""
    reaches = [(traced(size) - 1) * traced(stride) for size, stride in zip(shape, strides, strict=True)]
    lowest = traced(offset) + sum([each for each in reaches if each < 0])
    highest = traced(offset) + sum([each for each in reaches if each > 0])
    if all(map(traced, shape)) and not 0 <= lowest <= highest < traced(base.numel):
        raise ShapeError(f"a window over elements {lowest} to {highest} does not fit in {base.numel}")


def _infer_window(base: Layout, shape: Shape, strides: Shape, offset: int) -> Layout:
    _check_window(base, shape, strides, offset)
    return layout(shape, base.dtype)


@primitive(
    "_window(Tensor self, int[] shape, int[] strides, int offset) -> Tensor",
    infer=_infer_window,
    moves_only=True,
    takes_complex=True,
)
def window(base: Array, shape: Shape, strides: Shape, offset: int) -> Array:
    """Element i is at `offset + strides . i` in the row-major order of `base`. Strides may be zero or negative.

    The kernel gives a view, which is sound only in a graph, where no value is ever changed.
    """
    start = offset * base.itemsize if all(shape) else 0
    return np.ndarray(shape, base.dtype, np.asarray(base, order="C"), start, [step * base.itemsize for step in strides])


def _infer_write(base: Layout, new: Layout, strides: Shape, offset: int) -> Layout:
    _check_window(base, new.shape, strides, offset)
    return layout(base.shape, base.dtype)


@primitive(
    "_write(Tensor self, Tensor new, int[] strides, int offset) -> Tensor",
    infer=_infer_write,
    moves_only=True,
    takes_complex=True,
)
def write(base: Array, new: Array, strides: Shape, offset: int) -> Array:
    """`base` with `new` in a window."""
    result = base.copy()
    window.kernel(result, new.shape, strides, offset)[...] = new
    return result


@primitive(
    "_to_pairs(Tensor self) -> Tensor", infer=lambda z: layout((*z.shape, 2), z.dtype.to_real()), takes_complex=True
)
def to_pairs(z: Array) -> Array:
    """Complex numbers as reals, with a last dimension for their two parts. Like `window`, it gives a view."""
    return z[..., None].view(z.real.dtype)


@primitive("_from_pairs(Tensor self) -> Tensor", infer=lambda pairs: layout(pairs.shape[:-1], pairs.dtype.to_complex()))
def from_pairs(pairs: Array) -> Array:
    """The inverse of `to_pairs`."""
    return np.ascontiguousarray(pairs).view(f"c{2 * pairs.itemsize}")[..., 0]
