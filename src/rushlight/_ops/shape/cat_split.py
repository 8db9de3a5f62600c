"""Joining tensors, and splitting them into views. Each is the derivative of the other."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive, view
from rushlight._core.errors import BoundsError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import Layout, Shape, image_layout, layout, wrap_dim
from rushlight._core.methods import method, unhooked_method
from rushlight._core.op import Window
from rushlight._core.promotion import promote_types
from rushlight._core.sizes import Dim, generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check_min_ndim
from rushlight._ops.shape.views import _extended, between, existing_dim, replaced, shaped, view_shaped, with_shape

Tensors = tuple[Tensor, ...]


def _infer_cat(parts: tuple[Layout, ...], dim: int) -> Layout:
    first, length = parts[0], 0
    before, after = first.shape[:dim], first.shape[dim + 1 :]
    for place, part in enumerate(parts):
        shape = part.shape
        if part.ndim != first.ndim or shape[:dim] != before or shape[dim + 1 :] != after:
            raise ShapeError(
                f"sizes must match except in dimension {dim}, got {first.shape} and, for tensor {place}, {shape}"
            )
        length += shape[dim]
    channels_last = first.ndim > 3 and all(part.channels_last for part in parts)
    return image_layout((*before, length, *after), first.dtype, channels_last)


@primitive("_cat(Tensor[] tensors, int dim) -> Tensor", infer=_infer_cat, moves_only=True, takes_complex=True)
def _cat(parts: tuple[Array, ...], dim: int) -> Array:
    """The tensors have one dtype, and `dim` is not negative."""
    return np.concatenate(parts, dim)


@_cat.vjp("tensors")
def _cat_vjp(grad: Tensor, tensors_layout: tuple[Layout, ...], dim: int) -> Tensors:
    return split_with_sizes.apply((grad, tuple([part.shape[dim] for part in tensors_layout]), dim))


def _infer_stack(parts: tuple[Layout, ...], dim: int) -> Layout:
    first = parts[0]
    for place, part in enumerate(parts):
        if part is not first and part.shape != first.shape:
            raise ShapeError(f"shapes must be equal, got {first.shape} and, for tensor {place}, {part.shape}")
    shape = (*first.shape[:dim], len(parts), *first.shape[dim:])
    if first.ndim < 3:
        return layout(shape, first.dtype)
    if dim == first.ndim:
        return _infer_cat(tuple([layout((*each.shape, 1), each.dtype, (*each.strides, 1)) for each in parts]), dim)
    return layout(shape, first.dtype, view_shaped._windows(_infer_cat(parts, dim), shape)[1])


@primitive(
    "_stack(Tensor[] tensors, int dim) -> Tensor",
    infer=_infer_stack,
    vjp={"tensors": lambda grad, dim: grad.unbind(dim)},
    moves_only=True,
    takes_complex=True,
    work=lambda parts, dim: len(parts) * parts[0].numel * (dim < parts[0].ndim),
)
def _stack(parts: tuple[Array, ...], dim: int) -> Array:
    """The tensors have one dtype, and `dim` is not negative."""
    shape = parts[0].shape
    if dim < len(shape):
        return np.concatenate(parts, dim).reshape(*shape[:dim], len(parts), *shape[dim:])
    return np.concatenate([each[..., None] for each in parts], -1)


@_stack.decomposes
def _stack_in_ops(parts: Tensors, dim: int) -> Tensor:
    shape = parts[0]._layout.shape
    if dim < len(shape):
        return shaped(_cat.apply((parts, dim)), (*shape[:dim], len(parts), *shape[dim:]))
    return _cat.apply((tuple([each.unsqueeze(-1) for each in parts]), dim))


def _promoted(tensors: Tensors) -> Tensors:
    first = tensors[0]._layout.dtype
    for each in tensors:
        if each._layout.dtype is not first:
            break
    else:
        return tensors
    dtype = functools.reduce(promote_types, [each.dtype for each in tensors])
    return tuple(each.to(dtype) for each in tensors)


@composite("cat(Tensor[] tensors, int dim=0) -> Tensor", aliases=["concat", "concatenate"])
def cat(tensors: Tensors, dim: int) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
    if not tensors:
        raise ValueRangeError("expected at least one tensor")
    dtype, ndim = tensors[0]._layout.dtype, tensors[0]._layout.ndim
    for each in tensors:
        if each._layout.dtype is not dtype or each._layout.ndim != ndim:
            break
    else:
        if -ndim <= dim < ndim:
            return _cat.apply((tensors, wrap_dim(dim, ndim)))
    tensors = _promoted(tensors)
    shapes = [each._layout.shape for each in tensors]
    if () in shapes:
        raise ShapeError(f"tensor {shapes.index(())} has no dimensions to be joined along; use stack()")
    shape = next((each for each in shapes if generic(each) != (0,)), None)
    if shape is None:
        return _cat.apply((tensors, 0))
    dim = wrap_dim(dim, len(shape))
    if (0,) in map(generic, shapes):
        empty = replaced(shape, dim, 0)
        tensors = tuple(with_shape(each, empty) if generic(each._layout.shape) == (0,) else each for each in tensors)
    return _cat.apply((tensors, dim))


@composite("stack(Tensor[] tensors, int dim=0) -> Tensor")
def stack(tensors: Tensors, dim: int) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    if not tensors:
        raise ShapeError("expected at least one tensor")
    return _stack.apply((_promoted(tensors), wrap_dim(dim, tensors[0]._layout.ndim + 1)))


def _at_least(ndim: int, tensors: Tensors) -> Tensors:
    return tuple(with_shape(each, (1,) * (ndim - each.ndim) + each._layout.shape) for each in tensors)


@composite("hstack(Tensor[] tensors) -> Tensor")
def hstack(tensors: Tensors) -> Tensor:
    """Join vectors end to end, and other tensors along their second dimension."""
    return cat.function(_at_least(1, tensors), 1 if tensors and tensors[0].ndim > 1 else 0)


@composite("vstack(Tensor[] tensors) -> Tensor", aliases=["row_stack"])
def vstack(tensors: Tensors) -> Tensor:
    """Join tensors along their first dimension, with vectors as rows."""
    return cat.function(_at_least(2, tensors), 0)


@composite("column_stack(Tensor[] tensors) -> Tensor")
def column_stack(tensors: Tensors) -> Tensor:
    """Join tensors along their second dimension, with vectors as columns."""
    return cat.function(tuple(each if each.ndim > 1 else each.reshape(each.numel(), 1) for each in tensors), 1)


@composite("dstack(Tensor[] tensors) -> Tensor")
def dstack(tensors: Tensors) -> Tensor:
    """Join tensors along their third dimension, with matrices as layers."""
    return cat.function(tuple(_extended(each, 3) for each in tensors), 2)


def _pieces(x: Layout, sizes: Sequence[int], dim: int) -> list[Window]:
    starts = itertools.accumulate(sizes, initial=0)
    return [(replaced(x.shape, dim, size), x.strides, next(starts) * x.strides[dim]) for size in sizes]


def _cut(length: int, size: int) -> list[int]:
    """Pieces of `size`, and a last that may be shorter. Of sizes that vary, it fixes only the number of pieces."""
    whole = operator.index((length - 1) // size)
    return [*[size] * whole, length - whole * size]


def _joined(grads: Tensors, dim: int) -> Tensor:
    return cat.function(grads, dim)


@view("split.Tensor(Tensor(a -> *) self, SymInt split_size, int dim=0) -> Tensor(a)[]", vjp=_joined)
def split(x: Layout, size: int, dim: int) -> list[Window]:
    """Pieces of one size along a dimension. The last may be shorter."""
    dim = existing_dim(x, dim)
    length = x.shape[dim]
    if size < 0 or (length and not size):
        raise ShapeError(f"the size of the pieces must be positive, got {size}")
    return _pieces(x, _cut(length, size) if length else [0], dim)


@view("split_with_sizes(Tensor(a -> *) self, SymInt[] split_sizes, int dim=0) -> Tensor(a)[]", vjp=_joined)
def split_with_sizes(x: Layout, sizes: Shape, dim: int) -> list[Window]:
    """Pieces of the given sizes along a dimension."""
    dim = existing_dim(x, dim)
    if sum(sizes) != x.shape[dim]:
        raise ShapeError(f"the sizes must add up to {x.shape[dim]}, the size of dimension {dim}, got {sizes}")
    return _pieces(x, sizes, dim)


@composite("split.sizes(Tensor(a -> *) self, SymInt[] split_size, int dim=0) -> Tensor(a)[]")
def split_sizes(x: Tensor, sizes: Shape, dim: int) -> Tensors:
    """Pieces of the given sizes along a dimension."""
    return split_with_sizes.apply((x, sizes, dim))


@composite(
    "split.sections(Tensor(a -> *) tensor, Any split_size_or_sections, int dim=0) -> Tensor(a)[]", variants="function"
)
def split_sections(x: Tensor, sections: int | Shape, dim: int) -> Tensors:
    """The same, under the names that the function gives its arguments."""
    return x.split(sections, dim)


@view("chunk(Tensor(a -> *) self, int chunks, int dim=0) -> Tensor(a)[]", vjp=_joined)
def chunk(x: Layout, chunks: int, dim: int) -> list[Window]:
    """At most `chunks` pieces of one size along a dimension. The last may be shorter."""
    dim = existing_dim(x, dim)
    if chunks < 1:
        raise ShapeError(f"the number of chunks must be positive, got {chunks}")
    length = x.shape[dim]
    size = -(-length // chunks)
    if type(length) is not Dim:
        return _pieces(x, _cut(length, size) if length else [0] * chunks, dim)
    # Asked with no division by a size, of which little can be proven.
    rests = ((count, length - count * size) for count in range(chunks - 1, 0, -1))
    whole = next((count for count, rest in rests if not length or (rest != 0 and rest > 0)), 0)
    return _pieces(x, [*[size] * whole, length - whole * size], dim)


@view("unbind.int(Tensor(a -> *) self, int dim=0) -> Tensor(a)[]", vjp=lambda grads, dim: stack.function(grads, dim))
def unbind(x: Layout, dim: int) -> list[Window]:
    """Every slice along a dimension, without that dimension."""
    dim = existing_dim(x, dim, BoundsError)
    shape, strides = replaced(x.shape, dim), replaced(x.strides, dim)
    return [(shape, strides, index * x.strides[dim]) for index in range(x.shape[dim])]


@method
def __reversed__(self: Tensor) -> Tensor:
    return self.flip(0) if self.ndim else self


@unhooked_method
def __iter__(self: Tensor) -> Iterator[Tensor]:
    if not self.ndim:
        raise TypeError("a tensor with no dimensions cannot be iterated over")
    return iter(self.unbind())


_PIECES = "-> Tensor(a)[]"


@composite(f"tensor_split.sections(Tensor(a -> *) self, SymInt sections, int dim=0) {_PIECES}")
def split_evenly(x: Tensor, sections: int, dim: int) -> Tensors:
    """A number of views along a dimension, of which the first may be one longer than the rest."""
    if sections < 1:
        raise ShapeError(f"the number of sections must be positive, got {sections}")
    length = x.shape[existing_dim(x._layout, dim)]
    return split_with_sizes(x, [(length + sections - 1 - place) // sections for place in range(sections)], dim)


@composite(f"tensor_split.indices(Tensor(a -> *) self, SymInt[] indices, int dim=0) {_PIECES}")
def split_at(x: Tensor, indices: Shape, dim: int) -> Tensors:
    """The views between each two of the indices."""
    return tuple(between(x, dim, *ends) for ends in itertools.pairwise((0, *indices, None)))


@composite(f"tensor_split.tensor(Tensor(a -> *) self, Tensor tensor_indices_or_sections, int dim=0) {_PIECES}")
def split_by_tensor(x: Tensor, cuts: Tensor, dim: int) -> Tensors:
    """The same, with the number or the indices in a tensor."""
    if cuts.dtype is not dtypes.int64 or cuts.ndim > 1:
        raise DTypeError(f"expected a number or a vector of int64, got {cuts._layout}")
    return x.tensor_split(cuts.tolist(), dim)


def _declare_split(name: str, dim: int, fewest_dims: int) -> None:
    def axis(x: Tensor) -> int:
        check_min_ndim(x, fewest_dims)
        return min(dim, x.ndim - 1)

    def evenly(x: Tensor, sections: int) -> Tensors:
        if sections > 0 and (size := x.shape[axis(x)]) % sections:
            raise ShapeError(f"a size of {size} cannot be split into {sections} equal sections")
        return split_evenly.function(x, sections, axis(x))

    def at(x: Tensor, indices: Shape) -> Tensors:
        """The views between each two of the indices."""
        return split_at.function(x, indices, axis(x))

    doc = f"Equal views along dimension {dim}{', or along a vector' * (fewest_dims <= dim)}."
    composite(f"{name}.int(Tensor(a -> *) self, int sections) {_PIECES}", doc=doc)(evenly)
    composite(f"{name}.array(Tensor(a -> *) self, int[] indices) {_PIECES}")(at)


_declare_split("vsplit", dim=0, fewest_dims=2)
_declare_split("hsplit", dim=1, fewest_dims=1)
_declare_split("dsplit", dim=2, fewest_dims=3)


for _op in (chunk, split, split_with_sizes):
    _schema = str(_op.schema).replace(_op.schema.name, f"unsafe_{_op.name}", 1)
    composite(_schema, doc=f"The same as `{_op.name}`.")(_op)
