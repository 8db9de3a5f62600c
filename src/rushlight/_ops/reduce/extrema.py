"""The largest and smallest elements, and where they are. A NaN beats any number, and the first of a tie wins."""

from __future__ import annotations

from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.errors import ShapeError
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.backward_ops import gradient
from rushlight._ops.checks import check_not_bool
from rushlight._ops.index.along import coordinate
from rushlight._ops.reduce.reductions import OVER, _amax, _amin, _sum, reduced_to_extreme, reduction
from rushlight._ops.shape.copies import free_to_change
from rushlight._ops.shape.views import replaced, shaped, with_shape


def _check_not_empty(x: Tensor) -> None:
    if not x._layout.numel:
        raise ShapeError(f"a tensor of shape {x._layout.shape} has no elements to choose from; name a dimension")


def _holds(x: Tensor, extreme: Tensor) -> Tensor:
    return (x == extreme) | (x != x) if x.dtype.is_floating_point else x == extreme


def _infer_arg_extreme(x: Layout, dim: int, largest: bool) -> Layout:
    return layout(reduced_to_extreme(x, (dim,)).shape, dtypes.int64)


@primitive("_arg_extreme(Tensor self, int dim, bool largest) -> Tensor", infer=_infer_arg_extreme, is_exact=True)
def _arg_extreme(x: Array, dim: int, largest: bool) -> Array:
    return (x.argmax if largest else x.argmin)(dim, keepdims=True)


@_arg_extreme.decomposes
def _first_holder(x: Tensor, dim: int, largest: bool) -> Tensor:
    holders = _holds(x, (_amax if largest else _amin)(x, (dim,)))
    return _amin(coordinate(x._layout.shape, dim).where(holders, x.shape[dim]), (dim,))


@primitive(
    "_index_of_extreme(Tensor self, int dim, bool largest, int[] shape) -> Tensor",
    infer=lambda x, dim, largest, shape: layout(shape, _infer_arg_extreme(x, dim, largest).dtype),
    decomposition=lambda x, dim, largest, shape: shaped(_arg_extreme(x, dim, largest), shape),
    is_exact=True,
)
def _index_of_extreme(x: Array, dim: int, largest: bool, shape: Shape) -> Array:
    """`_arg_extreme` in its final shape, with no view to record."""
    return _arg_extreme.kernel(x, dim, largest).reshape(shape)


@primitive(
    "_extreme(Tensor self, int dim, bool largest) -> (Tensor, Tensor)",
    infer=lambda x, dim, largest: (reduced_to_extreme(x, (dim,)), _infer_arg_extreme(x, dim, largest)),
    decomposition=lambda x, dim, largest: ((_amax if largest else _amin)(x, (dim,)), _first_holder(x, dim, largest)),
    is_exact=True,
    work=2,
)
def _extreme(x: Array, dim: int, largest: bool) -> tuple[Array, Array]:
    return (_amax if largest else _amin).kernel(x, (dim,)), _arg_extreme.kernel(x, dim, largest)


@primitive(
    "_extreme_backward(Tensor grad, Tensor index, int dim, int size) -> Tensor",
    infer=lambda grad, index, dim, size: layout(replaced(grad.shape, dim, size), grad.dtype),
    moves_only=True,
)
def _extreme_backward(grad: Array, index: Array, dim: int, size: int) -> Array:
    return np.where(np.arange(size).reshape(replaced((1,) * grad.ndim, dim, size)) == index, grad, grad.dtype.type(0))


@_extreme_backward.decomposes
def _to_first_holder(grad: Tensor, index: Tensor, dim: int, size: int) -> Tensor:
    return grad.where(coordinate(replaced(grad._layout.shape, dim, size), dim) == index, 0)


@_extreme.vjp("self")
def _extreme_vjp(grads: tuple[Tensor, Tensor], self_layout: Layout, dim: int, out: tuple[Tensor, Tensor]) -> Tensor:
    return gradient(_extreme_backward, grads[0], out[1], dim, self_layout.shape[dim])


@primitive(
    "_overall_extreme(Tensor self, bool largest) -> Tensor",
    infer=lambda x, _: layout((), x.dtype),
    decomposition=lambda x, largest: x.amax() if largest else x.amin(),
    is_exact=True,
)
def _overall_extreme(x: Array, largest: bool) -> Array:
    return (np.maximum if largest else np.minimum).reduce(x, None)


@_overall_extreme.vjp("self")
def _overall_extreme_vjp(grad: Tensor, self: Tensor, out: Tensor) -> Tensor:
    """Unlike that of `amax`, this gives the gradient of a NaN to the elements that are NaN."""
    holders = _holds(self, out)
    return (grad / _sum(holders.to(dtypes.int64), tuple(range(self.ndim)))).where(holders, 0)


def _along(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, int, Shape]:
    """The tensor with at least one dimension, the one to reduce, and the shape of the result."""
    dims, shape, _ = reduction(x._layout.shape, (dim,), keepdim)
    return (x, dims[0], shape) if dims else (with_shape(x, (1,)), 0, shape)


def _declare(name: str, largest: bool) -> None:
    """Declare `max`, `amax` and `argmax`, or `min`, `amin` and `argmin`."""
    extreme, reduce = ("largest", _amax) if largest else ("smallest", _amin)

    @composite(
        f"a{name}(Tensor self, {OVER}) -> Tensor",
        doc=f"The {extreme} element over some dimensions, by default all. Ties share the gradient.",
    )
    def over_dims(x: Tensor, dim: Shape | None, keepdim: bool) -> Tensor:
        if not dim:
            _check_not_empty(x)
        dims, shape, _ = reduction(x._layout.shape, dim, keepdim)
        return shaped(reduce.apply((x, dims)), shape)

    @composite(f"{name}(Tensor self) -> Tensor", doc=f"The {extreme} element. Ties share the gradient.")
    def overall(x: Tensor) -> Tensor:
        _check_not_empty(x)
        return _overall_extreme.apply((x, largest))

    # This comes before the overload with a dimension, which a tensor with no dimensions could also stand for.
    @composite(f"{name}.other(Tensor self, Tensor other) -> Tensor", doc=f"The same as `{name}imum`.")
    def of_two(x: Tensor, y: Tensor) -> Tensor:
        return x.maximum(y) if largest else x.minimum(y)

    @composite(
        f"{name}.dim(Tensor self, int dim, bool keepdim=False) -> (Tensor values, Tensor indices)",
        doc=f"The {extreme} elements along a dimension, and their indices. The first of a tie gets the gradient.",
    )
    def along(x: Tensor, dim: int, keepdim: bool) -> list[Tensor]:
        x, dim, shape = _along(x, dim, keepdim)
        values, indices = _extreme.apply((x, dim, largest))
        return [shaped(free_to_change(values), shape), shaped(indices, shape)]

    @composite(
        f"arg{name}(Tensor self, int? dim=None, bool keepdim=False) -> Tensor",
        doc=f"The index of the first {extreme} element along a dimension, or in the flattened tensor.",
    )
    def index(x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
        check_not_bool(x.dtype)
        if dim is None:
            x, dim, shape = with_shape(x, (x.numel(),)), 0, (1,) * x.ndim if keepdim else ()
        else:
            x, dim, shape = _along(x, dim, keepdim)
        return _index_of_extreme.apply((x, dim, largest, shape))


_declare("max", largest=True)
_declare("min", largest=False)


@composite("aminmax(Tensor self, *, int? dim=None, bool keepdim=False) -> (Tensor min, Tensor max)")
def aminmax(x: Tensor, dim: int | None, keepdim: bool) -> Any:
    """The smallest and the largest element along a dimension, or overall. Ties share the gradient."""
    return x.amin(dim, keepdim), x.amax(dim, keepdim)
