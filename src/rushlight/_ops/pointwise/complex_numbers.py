"""Complex numbers: their parts, their polar form, and views of them as pairs of reals."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Unpack

import numpy as np

from rushlight._core import dtypes
from rushlight._core.calls import Call, Run
from rushlight._core.conjugation import Conjugated
from rushlight._core.declare import composite, pointwise
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, dense_strides, layout
from rushlight._core.methods import method
from rushlight._core.op import Function, ViewOp
from rushlight._core.registry import Forms, parse, register
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.operands import float_dtype_of, in_dtype
from rushlight._ops.pointwise.selection import keep, select
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.copies import clone_as, in_order_of
from rushlight._ops.shape.views import as_view, broadcast_tensors


class Reinterpretation(ViewOp):
    """A view of the same bytes in another dtype. Its function maps a layout to the view's, for any leading sizes."""

    def __init__(self, name: str, function: Function) -> None:
        super().__init__(parse(f"{name}(Tensor(a) self) -> Tensor(a)", {"variants": "function"}), function)

    def prepare(self, call: Call) -> Run:
        (source,) = call.args
        return functools.partial(self._reinterpret, self._windows(source).on(source.device))

    def _reinterpret(self, seen: Layout, args: Arguments) -> Tensor:
        (source,) = args
        offset, misalignment = divmod(source._offset * source.dtype.itemsize, seen.dtype.itemsize)
        if misalignment:
            raise ShapeError(f"the storage offset must be even, got {source._offset}; clone() the tensor first")
        return self._view(source, (), (seen, offset - source._offset), None)


def _reinterpretation(**forms: Unpack[Forms]) -> Callable[[Function], Reinterpretation]:
    return lambda function: register(Reinterpretation(function.__name__, function), forms)


@_reinterpretation()
def view_as_real(z: Layout) -> Layout:
    """A view of complex numbers with a last dimension of size 2, which holds the real and the imaginary part."""
    if not z.dtype.is_complex:
        raise DTypeError(f"expected a complex tensor, got {z.dtype}")
    return z.as_pairs()


@_reinterpretation(autocast="fp32")
def view_as_complex(pairs: Layout) -> Layout:
    """A view of float32 or float64 pairs along the last dimension as complex numbers."""
    if pairs.dtype not in (dtypes.float32, dtypes.float64):
        raise DTypeError(f"expected float32 or float64, got {pairs.dtype}")
    if pairs.shape[-1:] != (2,):
        raise ShapeError(f"the last dimension must have size 2, got shape {pairs.shape}")
    steps = zip(pairs.shape[:-1], pairs.strides, strict=False)
    if (pairs.strides[-1] != 1 or any(stride % 2 and size > 1 for size, stride in steps)) and pairs.numel:
        raise ShapeError(f"the last stride must be 1 and the others even, got {pairs.strides}; use contiguous()")
    return layout(pairs.shape[:-1], pairs.dtype.to_complex(), tuple(stride // 2 for stride in pairs.strides[:-1]))


view_as_real.vjp("self")(lambda grad: view_as_complex(clone_as(grad, dense_strides(grad._layout.shape))))
view_as_complex.vjp("self")(lambda grad: view_as_real(grad))


def of_pairs(pairs: Tensor) -> Tensor:
    """Complex numbers in memory of their own, from pairs that `view_as_complex` takes."""
    return view_as_complex(pairs).clone()


def _check_parts(first: Tensor, second: Tensor) -> None:
    if first.dtype is not second.dtype or first.dtype not in (dtypes.float32, dtypes.float64):
        raise DTypeError(f"the operands must both be float32 or both float64, got {first.dtype} and {second.dtype}")


@composite("complex(Tensor real, Tensor imag) -> Tensor")
def complex_(real: Tensor, imag: Tensor) -> Tensor:
    """real + imag * 1j."""
    _check_parts(real, imag)
    parts = broadcast_tensors(real, imag)
    return in_order_of(of_pairs(stack(parts, -1).contiguous()), parts[0])


@composite("polar(Tensor abs, Tensor angle) -> Tensor", autocast="fp32")
def polar(magnitude: Tensor, angle: Tensor) -> Tensor:
    """abs * exp(angle * 1j)."""
    _check_parts(magnitude, angle)
    magnitude, angle = as_view(magnitude), as_view(angle)
    return complex_.function(magnitude * angle.cos(), magnitude * angle.sin())


@composite("real(Tensor(a) self) -> Tensor(a)", variants="function")
def real(z: Tensor) -> Tensor:
    """A view of the real parts. A real tensor is its own."""
    return view_as_real(z.conj() if is_conj.function(z) else z).select(-1, 0) if z.dtype.is_complex else z


@composite("imag(Tensor(a) self) -> Tensor(a)", variants="function")
def imag(z: Tensor) -> Tensor:
    """A view of the imaginary parts of a complex tensor."""
    return view_as_real(z).select(-1, 1)


def _add_property(part: Function) -> None:
    def read(self: Tensor) -> Tensor:
        return part(self)

    def assign(self: Tensor, values: Tensor | float) -> None:
        part(self).copy_(values)

    read.__name__, read.__doc__ = part.__name__, part.__doc__
    method(property(read, assign))


_add_property(real.function)
_add_property(imag.function)


@pointwise("_conj(Tensor self) -> Tensor", vjp=lambda grad: grad.conj_physical(), takes_complex=True)
def _conj(z: Array) -> Array:
    return np.conjugate(z)


@composite("conj_physical(Tensor self) -> Tensor", inplace=True)
def conj_physical(z: Tensor) -> Tensor:
    """The complex conjugate, in memory of its own. A real tensor is its own."""
    return _conj(z) if z.dtype.is_complex else z


class Conjugation(Reinterpretation):
    """A view of the same elements, through a storage that conjugates them."""

    def _reinterpret(self, seen: Layout, args: Arguments) -> Tensor:
        view = super()._reinterpret(seen, args)
        storage = view._storage
        view._storage = storage.source if type(storage) is Conjugated else Conjugated(storage, view.dtype)
        return view


_conjugate_view = register(Conjugation("_conjugate_view", lambda z: z), {})
_conjugate_view.vjp("self")(lambda grad: grad.conj_physical())


@composite("conj(Tensor(a) self) -> Tensor(a)")
def conj(z: Tensor) -> Tensor:
    """A view of the complex conjugate. A real tensor is its own."""
    return _conjugate_view(z) if z.dtype.is_complex else z


@composite("adjoint(Tensor(a) self) -> Tensor(a)")
def adjoint(z: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return z.mT.conj()


def mH(self: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
    return adjoint(self)


def H(self: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    if self.ndim > 2:
        raise ShapeError(f"H needs a matrix, got shape {self._layout.shape}; use mH for a batch of them")
    return adjoint(self)


method(property(mH))
method(property(H))


@composite("is_conj(Tensor self) -> bool")
def is_conj(x: Tensor) -> bool:
    """Whether it is a view that conjugates the complex numbers in its memory."""
    return type(x._storage) is Conjugated and x.dtype.is_complex


@composite("is_neg(Tensor self) -> bool")
def is_neg(x: Tensor) -> bool:
    """Whether it is a view that negates numbers in its memory, as `z.conj().imag` does."""
    return type(x._storage) is Conjugated and not x.dtype.is_complex


@composite("resolve_conj(Tensor(a) self) -> Tensor(a)")
def resolve_conj(x: Tensor) -> Tensor:
    """A copy if `is_conj()`, and otherwise the tensor itself."""
    return x.clone() if is_conj.function(x) else x


@composite("resolve_neg(Tensor(a) self) -> Tensor(a)")
def resolve_neg(x: Tensor) -> Tensor:
    """A copy if `is_neg()`, and otherwise the tensor itself."""
    return x.clone() if is_neg.function(x) else x


@composite("angle(Tensor self) -> Tensor")
def angle(z: Tensor) -> Tensor:
    """The angle from the positive real axis, in [-pi, pi]."""
    if z.dtype.is_complex:
        return z.imag.atan2(z.real)
    x = in_dtype(z, float_dtype_of(z))
    return select(x < 0, math.pi, select(x != x, math.nan, x.sign() * 0))


@composite("sgn(Tensor self) -> Tensor", inplace=True)
def sgn(z: Tensor) -> Tensor:
    """z / |z|, or 0 where z is. For real numbers this is `sign`."""
    if not z.dtype.is_complex:
        return z.sign()
    nonzero = z != 0
    return keep(nonzero, of_pairs((view_as_real(z) / select(nonzero, z.abs(), 1).unsqueeze(-1)).contiguous()))


@composite("isreal(Tensor self) -> Tensor")
def isreal(z: Tensor) -> Tensor:
    """Whether each element has no imaginary part."""
    return z.imag == 0 if z.dtype.is_complex else full(z._layout.shape, True, dtypes.bool)
