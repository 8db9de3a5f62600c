"""Views of all of a tensor's elements: in another shape, in another order, or repeated."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from rushlight._core.declare import composite, view
from rushlight._core.errors import ArgumentError, BoundsError, ShapeError
from rushlight._core.layout import Layout, Shape, Size, broadcast_shape, broadcast_strides, dense_strides, wrap_dim
from rushlight._core.methods import method
from rushlight._core.op import Window
from rushlight._core.registry import top_level
from rushlight._core.sizes import are_equal, generic, identical, is_same
from rushlight._core.tensor import Tensor
from rushlight._ops.shape.copies import clone_as, unless_skipped


def replaced(values: Shape, dim: int, *new: int) -> Shape:
    """The sizes or strides with `new` in place of those of one dimension."""
    return (*values[:dim], *new, *values[dim + 1 :])


def distinct_dims(dims: Sequence[int], ndim: int) -> Shape:
    """The dimensions counted from the front, each of which may be named once."""
    wrapped = tuple([wrap_dim(dim, ndim) for dim in dims])
    if len(set(wrapped)) < len(wrapped):
        raise ShapeError(f"a dimension may be named only once, got {tuple(dims)}")
    return wrapped


def existing_dim(x: Layout, dim: int, error: type[BoundsError | ShapeError] = ShapeError) -> int:
    if not x.ndim:
        raise error("expected a tensor with at least one dimension")
    return wrap_dim(dim, x.ndim)


def between(x: Tensor, dim: int, start: int | None, stop: int | None, step: int | None = None) -> Tensor:
    """`start:stop:step` along one dimension."""
    return x[(*(slice(None),) * existing_dim(x._layout, dim), slice(start, stop, step))]


def _reshaped_back(grad: Tensor, self_layout: Layout) -> Tensor:
    return reshape.function(grad, self_layout.shape)


@view("detach(Tensor(a) self) -> Tensor(a)")
def detach(x: Layout) -> Window:
    """An alias with no history."""
    return x.shape, x.strides, 0


def _completed(size: Shape, numel: int) -> Shape:
    """`size`, with a -1 replaced by what makes it hold `numel` elements."""
    known, unknown = 1, None
    for dim, each in enumerate(size):
        if each >= 0:
            known *= each
        elif each == -1 and unknown is None:
            unknown = dim
        else:
            raise ShapeError(f"one size may be -1 and the others must not be negative, got {size}")
    if unknown is not None and known and numel - numel % known == numel:  # a graph by hand can meet an equation
        return replaced(size, unknown, numel // known)
    if known != numel:
        raise ShapeError(f"{numel} elements do not fit the shape {size}")
    if unknown is not None:
        raise ShapeError(f"the -1 in {size} could be any size, since there are no elements")
    return size


@functools.lru_cache(maxsize=1024)
def _regrouped(x: Layout, size: Shape, may_copy: bool = False) -> tuple[Shape, Shape | None]:
    """The full shape, and the strides that reach x's elements in row-major order through it, if any do."""
    shape = _completed(size, x.numel)
    if not generic(x.numel) or not x.ndim:
        return shape, x.strides if shape == x.shape else dense_strides(shape)
    if x.contiguous and generic(x.strides[-1]) == 1:
        return shape, dense_strides(shape)
    # A view that is found without asking whether strides happen to line up needs no guard on that.
    if strides := _strides_through(x, shape, is_same):
        return shape, strides
    if may_copy and _strides_through(x, shape, lambda left, right: generic(left) == generic(right)) is None:
        return shape, None
    return shape, _strides_through(x, shape, operator.eq)


def _strides_through(x: Layout, shape: Shape, equal: Callable[[int, int], bool]) -> Shape | None:
    runs = [(1, x.strides[-1])]  # stretches of evenly spaced elements, as a length and a step, innermost first
    for length, stride in zip(reversed(x.shape), reversed(x.strides), strict=True):
        count, step = runs[-1]
        if equal(length, 1) or equal(stride, count * step):
            runs[-1] = count * length, step
        else:
            runs.append((length, stride))
    pending, strides = list(shape), []
    for length, step in runs:
        covered = 1
        while pending and (not equal(covered, length) or equal(pending[-1], 1)):
            strides.append(covered * step)
            covered *= pending.pop()
        if not equal(covered, length):
            return None
    return tuple(reversed(strides))


@view("view(Tensor(a) self, SymInt[] size) -> Tensor(a)", vjp=_reshaped_back, variants="method")
def view_shaped(x: Layout, size: Shape) -> Window:
    """The same elements in another shape, never copied. One size may be -1."""
    shape, strides = _regrouped(x, size)
    if strides is None:
        raise ShapeError(f"shape {x.shape} with strides {x.strides} cannot be viewed as {shape}; use reshape()")
    return shape, strides, 0


def shaped(temporary: Tensor, shape: Shape) -> Tensor:
    """A result that nothing else refers to, in its final shape. To the tape it is no view, so writes to it are free."""
    if identical(temporary._layout.shape, shape):
        return temporary
    result = view_shaped.apply((temporary, shape))
    result._view = None
    return result


def row_major(x: Tensor) -> Tensor:
    """The tensor itself if it is contiguous, or else a copy that is."""
    return x if x._layout.contiguous else clone_as.apply((x, dense_strides(x._layout.shape)))


@composite("reshape(Tensor(a) self, SymInt[] shape) -> Tensor(a)")
def reshape(x: Tensor, size: Shape) -> Tensor:
    """The same elements in another shape: a view where the strides allow one, or else a copy. One size may be -1."""
    shape, strides = _regrouped(own := x._layout, size, True)
    if strides is not None:
        return view_shaped.apply((x, shape))
    return shaped(unless_skipped(row_major(x), x, lambda: _strides_through(own, shape, are_equal) is not None), shape)


def with_shape(x: Tensor, shape: Shape) -> Tensor:
    """`reshape`, which records nothing if the tensor has that shape already."""
    return x if identical(x._layout.shape, shape) else reshape.function(x, shape)


def as_view(x: Tensor) -> Tensor:
    """A view of a parameter, for an op to save in its place. It keeps its values if the parameter's `.data` is set."""
    is_parameter = x._requires_grad and not x._is_wrapper and x._node is None
    return view_shaped.apply((x, x._layout.shape)) if is_parameter else x


@composite("view_as(Tensor(a) self, Tensor other) -> Tensor(a)", variants="method")
def view_as(x: Tensor, other: Tensor) -> Tensor:
    """A view in the shape of `other`."""
    return view_shaped.apply((x, other._layout.shape))


@composite("reshape_as(Tensor(a) self, Tensor other) -> Tensor(a)", variants="method")
def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    """The same elements in the shape of `other`."""
    return reshape.function(x, other._layout.shape)


@composite("flatten.using_ints(Tensor(a) self, int start_dim=0, int end_dim=-1) -> Tensor(a)")
def flatten(x: Tensor, start_dim: int, end_dim: int) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    shape = x._layout.shape
    first, last = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if first > last:
        raise ShapeError(f"start_dim must not come after end_dim, got {start_dim} and {end_dim}")
    return with_shape(x, (*shape[:first], math.prod(shape[first : last + 1]), *shape[last + 1 :]))


@composite("ravel(Tensor(a) self) -> Tensor(a)")
def ravel(x: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    return view_shaped.apply((x.contiguous(), (x.numel(),)))


@composite("unflatten.int(Tensor(a) self, int dim, SymInt[] sizes) -> Tensor(a)")
def unflatten(x: Tensor, dim: int, sizes: Shape) -> Tensor:
    """Split a dimension into several. One size may be -1."""
    shape, dim = x._layout.shape, existing_dim(x._layout, dim)
    if not sizes:
        raise ShapeError("sizes must not be empty")
    return view_shaped.apply((x, replaced(shape, dim, *_completed(sizes, shape[dim]))))


def axes(x: Layout, dims: Sequence[int]) -> Window:
    """The window with only these dimensions, in this order."""
    return tuple(map(x.shape.__getitem__, dims)), tuple(map(x.strides.__getitem__, dims)), 0


@view("squeeze(Tensor(a) self, int[1]? dim=None) -> Tensor(a)", vjp=_reshaped_back)
def squeeze(x: Layout, dims: Shape | None) -> Window:
    """Drop the dimensions of size 1, or only those of them that are named."""
    named = range(x.ndim) if dims is None else distinct_dims(dims, x.ndim)
    return axes(x, [dim for dim, size in enumerate(x.shape) if dim not in named or size != 1])


@composite("squeeze.dims(Tensor(a) self, int[] dim) -> Tensor(a)", variants="method")
def squeeze_each(x: Tensor, dims: Shape) -> Tensor:
    """The dimensions may also be separate arguments."""
    return squeeze.apply((x, dims))


@view("unsqueeze(Tensor(a) self, int dim) -> Tensor(a)", vjp=_reshaped_back)
def unsqueeze(x: Layout, dim: int) -> Window:
    """Insert a dimension of size 1."""
    dim = wrap_dim(dim, x.ndim + 1)
    stride = x.shape[dim] * x.strides[dim] if dim < x.ndim else 1
    return (*x.shape[:dim], 1, *x.shape[dim:]), (*x.strides[:dim], stride, *x.strides[dim:]), 0


def inverse(order: Sequence[int]) -> Shape:
    """The permutation that undoes `order`."""
    return tuple(sorted(range(len(order)), key=lambda place: order[place] % len(order)))


@view("permute(Tensor(a) self, int[] dims) -> Tensor(a)")
def permute(x: Layout, dims: Shape) -> Window:
    """Reorder the dimensions."""
    if len(dims) != x.ndim:
        raise ShapeError(f"expected an order of all {x.ndim} dimensions, got {dims}")
    return axes(x, distinct_dims(dims, x.ndim))


permute.vjp("self")(lambda grad, dims: permute.apply((grad, inverse(dims))))


def permuted(x: Tensor, order: Shape) -> Tensor:
    """`permute`, which records nothing if the order is the present one."""
    return x if order == tuple(range(len(order))) else permute.apply((x, order))


@view("transpose.int(Tensor(a) self, int dim0, int dim1) -> Tensor(a)", aliases=["swapdims"])
def transpose(x: Layout, dim0: int, dim1: int) -> Window:
    """Exchange two dimensions."""
    first, second = wrap_dim(dim0, x.ndim), wrap_dim(dim1, x.ndim)
    order = list(range(x.ndim))
    if order:
        order[first], order[second] = second, first
    return axes(x, order)


transpose.vjp("self")(lambda grad, dim0, dim1: transpose.apply((grad, dim0, dim1)))


@composite("swapaxes(Tensor(a) self, int axis0, int axis1) -> Tensor(a)")
def swapaxes(x: Tensor, axis0: int, axis1: int) -> Tensor:
    """Exchange two dimensions."""
    return transpose.apply((x, axis0, axis1))


@view("t(Tensor(a) self) -> Tensor(a)")
def t(x: Layout) -> Window:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    if x.ndim > 2:
        raise ShapeError(f"expected at most 2 dimensions, got shape {x.shape}; use transpose() or mT")
    return x.shape[::-1], x.strides[::-1], 0


t.vjp("self")(lambda grad: t.apply((grad,)))


def T(self: Tensor) -> Tensor:
    """A view with the dimensions in reverse order."""
    return permute.apply((self, tuple(reversed(range(self.ndim)))))


def mT(self: Tensor) -> Tensor:
    """A view with the last two dimensions exchanged."""
    if self.ndim == 1:
        raise ShapeError(f"mT needs a matrix or a batch of them, got shape {self._layout.shape}")
    return transpose.apply((self, -2 if self.ndim else 0, -1))


method(property(T))
method(property(mT))


@composite("movedim(Tensor(a) self, int[1] source, int[1] destination) -> Tensor(a)", aliases=["moveaxis"])
def movedim(x: Tensor, source: Shape, destination: Shape) -> Tensor:
    """Move dimensions to new places. The others keep their order."""
    if len(source) != len(destination):
        raise ShapeError(f"source and destination must be equally long, got {source} and {destination}")
    moved = dict(zip(distinct_dims(destination, x.ndim), distinct_dims(source, x.ndim), strict=True))
    others = (dim for dim in range(x.ndim) if dim not in moved.values())
    return permute.apply((x, tuple(moved[place] if place in moved else next(others) for place in range(x.ndim))))


@view("expand(Tensor(a) self, SymInt[] size) -> Tensor(a)", vjp=lambda grad: grad, variants="method")
def expand(x: Layout, size: Shape) -> Window:
    """Repeat dimensions of size 1, and add leading ones, without copying. A size of -1 stays as it is."""
    added = len(size) - x.ndim
    shape = tuple([x.shape[at - added] if each == -1 and at >= added >= 0 else each for at, each in enumerate(size)])
    strides = list(broadcast_strides(x, shape))
    for dim in reversed(range(added if x.ndim else 0)):
        if generic(shape[dim]) == 1:
            strides[dim] = shape[dim + 1] * strides[dim + 1]
    return shape, tuple(strides), 0


def expanded(x: Tensor, shape: Shape) -> Tensor:
    """`expand`, which records nothing if the tensor has that shape already."""
    return x if identical(x._layout.shape, shape) else expand.apply((x, shape))


@composite("expand_as(Tensor(a) self, Tensor other) -> Tensor(a)", variants="method")
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    """Expand to the shape of `other`."""
    return expand.apply((x, other._layout.shape))


@composite("broadcast_to(Tensor(a) self, SymInt[] size) -> Tensor(a)")
def broadcast_to(x: Tensor, size: Shape) -> Tensor:
    """The same as `expand`."""
    return expand.apply((x, size))


@top_level
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
    if not all(isinstance(each, Tensor) for each in tensors):
        raise ArgumentError(f"expected tensors, got {', '.join(type(each).__name__ for each in tensors)}")
    shape = broadcast_shape(*(each._layout.shape for each in tensors))
    return tuple(expanded(each, shape) for each in tensors)


def first(dim: int, ndim: int) -> tuple[int, ...]:
    """The order of dimensions that brings one to the front."""
    return (dim, *range(dim), *range(dim + 1, ndim))


def at_least_vector(x: Tensor) -> Tensor:
    return x if x._layout.ndim else with_shape(x, (1,))


@top_level
def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that tensors of these shapes would be broadcast to."""
    listed = [tuple(map(operator.index, each if isinstance(each, Sequence) else (each,))) for each in shapes]
    if any(size < 0 for shape in listed for size in shape):
        raise ShapeError(f"sizes must not be negative, got {listed}")
    return Size(broadcast_shape(*listed))


def _extended(x: Tensor, ndim: int) -> Tensor:
    """A vector becomes a row, and a matrix gains a last dimension."""
    if not isinstance(x, Tensor):
        raise ArgumentError(f"expected tensors, got {type(x).__name__}")
    shape = (1,) * (min(ndim, 2) - x.ndim) + x._layout.shape
    return with_shape(x, shape + (1,) * (ndim - len(shape)))


def _declare_at_least(ndim: int) -> None:
    def extend(*tensors: Any) -> Any:
        given = tensors[0] if len(tensors) == 1 else tensors
        if isinstance(given, (tuple, list)):
            return tuple(_extended(each, ndim) for each in given)
        return _extended(given, ndim)

    extend.__name__ = extend.__qualname__ = f"atleast_{ndim}d"
    extend.__doc__ = f"Each tensor, or a view of it with dimensions of size 1 added until it has {ndim}."
    top_level(extend)


for _ndim in (1, 2, 3):
    _declare_at_least(_ndim)
