"""Square brackets on tensors.

A key has a basic part (integers, slices, None and Ellipsis), which is one view, and may have tensors, which gather from
that view or scatter into it. Unlike in NumPy, integers never count as advanced indices.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from rushlight._core import dtypes
from rushlight._core.binding import to_number
from rushlight._core.call_hook import call_overrides, hook_users, is_hooked, is_overridden, operands
from rushlight._core.declare import view
from rushlight._core.device import CPU
from rushlight._core.errors import (
    ArgumentError,
    BoundsError,
    CaptureError,
    DTypeError,
    RushlightError,
    ShapeError,
    ValueRangeError,
)
from rushlight._core.interpreters import makes_data, thread
from rushlight._core.layout import Layout, Shape, broadcast_shape, dense_strides, layout, shared_order
from rushlight._core.methods import method, unhooked_method
from rushlight._core.mutation import copy_into
from rushlight._core.op import Window, tracer_for
from rushlight._core.sizes import Dim, generic, maximum, minimum
from rushlight._core.tensor import Tensor, holding
from rushlight._ops.checks import in_range, positions
from rushlight._ops.gather_scatter import Indices, _gather, scatter_in_place
from rushlight._ops.index.whole_slices import take_slices
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import select
from rushlight._ops.shape.cat_split import stack
from rushlight._ops.shape.copies import moved, with_strides
from rushlight._ops.shape.slices import position, spread
from rushlight._ops.shape.views import at_least_vector, expanded, inverse, permuted, row_major, with_shape

BasicKey = tuple[Any, ...]
"""Integers, None, Ellipsis, and (start, stop, step) for slices, which cannot be hashed before Python 3.12."""

WHOLE = (None, None, None)
_FEW_POSITIONS = 64  # that a model's code may name again and again
_MASKS = (dtypes.bool, dtypes.uint8)
_PLAIN_BOUNDS = frozenset({int, Dim, type(None)})


def _dims_skipped(ndim: int, indexed: int) -> int:
    if indexed > ndim:
        raise BoundsError(f"too many indices: {indexed} for a tensor with {ndim} dimensions")
    return ndim - indexed


def _clamped(bound: int, size: int) -> int:
    """A slice's start or stop, counted from the front. `range` would do the same, but would fix a size that varies."""
    if generic(size) is not size or generic(bound) is not bound:  # one graph is to serve both sides of the limit
        return maximum(bound + size, 0) if bound < 0 else minimum(bound, size)
    if bound < 0:
        return bound + size if bound >= -size else 0
    return bound if bound <= size else size


@view("_slice(Tensor(a) self, Any key) -> Tensor(a)")
def sliced(x: Layout, key: BasicKey) -> Window:
    """The view that a basic key selects."""
    skipped = _dims_skipped(x.ndim, len(key) - key.count(None) - key.count(...))
    shape: list[int] = []
    strides: list[int] = []
    dim = offset = 0
    for item in key:
        if item is None:
            shape.append(1)
            strides.append(x.shape[dim] * x.strides[dim] if dim < x.ndim else 1)
        elif item is ...:
            shape += x.shape[dim : dim + skipped]
            strides += x.strides[dim : dim + skipped]
            dim, skipped = dim + skipped, 0
        elif type(item) is not tuple:
            offset += position(item, dim, x.shape[dim]) * x.strides[dim]
            dim += 1
        else:
            start, stop, step = item
            size, stride = x.shape[dim], x.strides[dim]
            start = 0 if start is None else _clamped(start, size)
            length = (size if stop is None else _clamped(stop, size)) - start
            length = maximum(length, 0) if generic(length) is not length else length if length >= 0 else 0
            offset += start * stride
            if step is not None:
                if step < 1:
                    raise ValueRangeError(f"the step of a slice must be positive, got {step}; use flip() to reverse")
                length, stride = (length + step - 1) // step, step * stride
            shape.append(length)
            strides.append(stride)
            dim += 1
    return (*shape, *x.shape[dim:]), (*strides, *x.strides[dim:]), offset


sliced.vjp("self")(lambda grad, self_layout, key: spread(grad, self_layout, sliced, key))


def _parsed(x: Tensor, key: Any) -> tuple[BasicKey, bool]:
    """The items of a key, with tensors for all the advanced ones, and whether there are any of those."""
    if type(key) is int:
        return (key,), False
    if not isinstance(key, tuple):
        key = key if type(key) is list and _stands_for_tuple(key) else (key,)
    items, advanced = [], False
    for item in key:
        if type(item) is slice:
            item = start, stop, step = item.start, item.stop, item.step
            if not (start is stop is step is None or {type(start), type(stop), type(step)} <= _PLAIN_BOUNDS):
                item = tuple(None if bound is None else operator.index(bound) for bound in item)
        elif type(item) is not int and item is not None and item is not ...:
            item = _converted(x, item)
            advanced = advanced or isinstance(item, Tensor)
        items.append(item)
    return tuple(items), advanced


def _stands_for_tuple(key: list[Any]) -> bool:
    """PyTorch reads a short list of anything but numbers as one index for each dimension."""
    nested = (list, tuple, slice, Tensor, np.ndarray, type(None), type(...))
    return len(key) < 32 and _holds(key, nested)


def _holds(items: Sequence[Any], kinds: Any) -> bool:
    found = set(map(type, items))
    return found != {int} and any([issubclass(kind, kinds) for kind in found])  # noqa: C419


def _is_one_position(index: Tensor) -> bool:
    return not index._layout.ndim and index.dtype not in _MASKS and not index.dtype._is_inexact


def _converted(x: Tensor, item: Any) -> Tensor | int:
    if type(item) is list:
        return _index_tensor(x, item)
    if isinstance(item, Tensor):
        is_known = _is_one_position(item) and not thread.transforms and tracer_for((x, item)) is None
        return item.item() if is_known else item
    if isinstance(item, (bool, np.bool_)):
        return x.new_full((), bool(item), dtype=dtypes.bool)
    if type(item) is Dim:
        return cast(int, item)
    if isinstance(item, np.ndarray) and not item.ndim:
        return _converted(x, item.item())
    if isinstance(item, (list, tuple, range, np.ndarray)):
        return _index_tensor(x, item)
    try:
        return operator.index(item)
    except TypeError:
        raise BoundsError(
            f"an index must be an integer, a slice, None, an Ellipsis, a list or a tensor, got {type(item).__name__}"
        ) from None


def _index_tensor(x: Tensor, data: Any) -> Tensor:
    if isinstance(data, (list, tuple)) and _holds(data, Tensor):
        return stack([each if isinstance(each, Tensor) else _index_tensor(x, each) for each in data])
    array = np.asarray(data)
    if array.dtype.kind not in "biuf":
        raise BoundsError(f"a sequence that is used as an index must hold integers or bools, got {array.dtype}")
    if type(data) is list and array.size and x._layout.device is CPU and makes_data():
        return holding(array)
    return x.new_tensor(array, dtype=dtypes.from_numpy(array.dtype) if array.size or array is data else dtypes.int64)


def split_key(x: Tensor, items: BasicKey) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the basic items select, and each tensor of the key under the first dimension that it indexes."""
    described = tuple([item._layout if isinstance(item, Tensor) else item for item in items])
    basic, places = _split(x._layout.ndim, described)
    target = x if basic is None else sliced.apply((x, basic))
    tensors = {}
    for place, dim in places:
        index = items[place]
        if index._layout.dtype in _MASKS:
            index = at_least_vector(index)
            shape, whole = index._layout.shape, target._layout.shape
            if shape != whole[dim : dim + len(shape)]:
                raise BoundsError(f"a mask of shape {shape} does not match shape {whole} at dimension {dim}")
        tensors[dim] = index
    return target, tensors


@functools.lru_cache(maxsize=256)
def _split(ndim: int, items: BasicKey) -> tuple[BasicKey | None, list[tuple[int, int]]]:
    """For a key with layouts for tensors: its basic part unless that takes all, and each tensor's place and dim."""
    widths = [
        (item.ndim if item.dtype in _MASKS else 1) if type(item) is Layout else item is not None and item is not ...
        for item in items
    ]
    skipped = _dims_skipped(ndim, sum(widths))
    basic: list[Any] = []
    places, dim = [], 0
    for place, (item, width) in enumerate(zip(items, widths, strict=True)):
        if type(item) is Layout:
            if item.dtype._is_inexact:
                raise BoundsError(f"a tensor that is used as an index must hold integers or bools, got {item.dtype}")
            places.append((place, dim))
            added: list[Any] = [WHOLE] * width or [None]  # a lone bool is a mask on a new dimension
        elif item is ...:
            added, skipped = [WHOLE] * skipped, 0
        else:
            added = [item]
        basic += added
        dim += 0 if isinstance(item, int) else len(added)
    return None if basic.count(WHOLE) == len(basic) else tuple(basic), places


def _beside(target: Tensor, index: Tensor) -> Tensor:
    """An index on the CPU may pick from a tensor on any device."""
    return moved(index, target._layout.device) if index._layout.device is CPU else index


@functools.lru_cache(maxsize=256)
def _arrangement(ndim: int, indexed: Shape, spanned: Shape, count: int) -> tuple[Shape, Shape]:
    """The order of a target's dimensions that puts the indexed ones first, and that of the result's after a gather.

    The `count` dimensions of the indices replace those that are `spanned` if these are adjacent, and else come first.
    """
    rest = [dim for dim in range(ndim) if dim not in indexed]
    places = {sum(other < dim for other in rest) for dim in spanned}
    before = places.pop() if len(places) == 1 else 0
    return (*indexed, *rest), (*range(count, count + before), *range(count), *range(count + before, count + len(rest)))


class Selection:
    """The elements that tensors pick from `target`, arranged for `_gather` and `_scatter`."""

    def __init__(self, target: Tensor, tensors: dict[int, Tensor]) -> None:
        sizes = target._layout.shape
        by_dim: dict[int, Tensor] = {}
        for dim, index in tensors.items():
            if index.dtype in _MASKS:
                by_dim.update(enumerate(index.nonzero().unbind(1), start=dim))
            else:
                by_dim[dim] = index
        try:
            picked = broadcast_shape(*[index._layout.shape for index in by_dim.values()])
        except ShapeError:
            shapes = " and ".join(str(index._layout.shape) for index in by_dim.values())
            raise BoundsError(f"indices of shapes {shapes} cannot be broadcast together") from None
        for dim, index in tensors.items():
            if index.dtype not in _MASKS:
                by_dim[dim] = positions(
                    index if all(generic(picked)) else expanded(index, picked), dim, sizes[dim], wraps=True
                )
        self.indices: Indices = tuple([expanded(_beside(target, index), picked) for index in by_dim.values()])
        spanned = tuple([dim for dim in by_dim if dim not in tensors or tensors[dim]._layout.ndim])
        self.order, self._placing = _arrangement(len(sizes), tuple(by_dim), spanned, len(picked))
        self._picked, self._sizes = picked, sizes

    def read(self, target: Tensor) -> Tensor:
        source = target._layout
        if source.contiguous and len(self.indices) == 1 == self.indices[0]._layout.ndim:
            return take_slices.apply((target, self.order[0], self.indices[0], False))
        picked = permuted(_gather.apply((permuted(target, self.order), self.indices)), self._placing)
        if source.contiguous:
            return row_major(picked)
        # The dimensions that are not indexed keep their order in memory.
        kept = [source.strides[dim] for dim in self.order[len(self.indices) :]]
        strides = [0] * (picked.ndim - len(kept)) + kept
        shape = picked._layout.shape
        seen = layout(shape, source.dtype, tuple([strides[dim] for dim in self._placing]))
        return with_strides(picked, dense_strides(shape, shared_order(shape, [seen])))

    def write(self, target: Tensor, values: Tensor) -> None:
        scatter_in_place.apply((permuted(target, self.order), self.indices, self.updates(values), False))

    def updates(self, values: Tensor) -> Tensor:
        """Values that broadcast to what `read` gives, as `_scatter` takes them."""
        gathered = (*self._picked, *[self._sizes[dim] for dim in self.order[len(self.indices) :]])
        shape = tuple([gathered[dim] for dim in self._placing])
        return permuted(expanded(_trimmed(values, len(shape)), shape), inverse(self._placing))


def _trimmed(values: Tensor, ndim: int) -> Tensor:
    """Without the leading dimensions of size 1 that it has too many."""
    shape = values._layout.shape
    extra = len(shape) - ndim
    return with_shape(values, shape[extra:]) if extra > 0 and shape[:extra] == (1,) * extra else values


def _is_unrecorded(x: Tensor) -> bool:
    """Whether no interpreter would see a view of it. A dataset takes each view once, so a `Call` would not pay."""
    if x._requires_grad or x._storage.owner is not None or (x._view is not None and x._view.base._requires_grad):
        return False
    return x._storage.pending is None and thread.tracer is None and not thread.transforms


def _starts_far(key: BasicKey) -> bool:
    start = key and (key[0][0] if type(key[0]) is tuple else key[0])
    return type(start) is int and start >= _FEW_POSITIONS


@functools.lru_cache(maxsize=256)
def _rows_of(x: Layout, count: int | None) -> Layout:
    """With no count, one row without its dimension."""
    return x.restrided(x.shape[1:], x.strides[1:]) if count is None else x.restrided((count, *x.shape[1:]), x.strides)


def _picks_slices(x: Layout, dim: int, index: Layout) -> bool:
    """Whether `_slices_at` gives what a `Selection` would, in the same order in memory."""
    if index.dtype is not dtypes.int64 or not (index.ndim and x.ndim):
        return False
    return x.contiguous and index.ndim == 1 if dim else x.contiguous or x.ndim < 3


def _are_coordinates(x: Layout, tensors: dict[int, Tensor]) -> bool:
    """Whether they index the leading dimensions and need no broadcasting, as in `scores[rows, labels]`."""
    first = next(iter(tensors.values()))._layout
    for place, (dim, index) in enumerate(tensors.items()):
        if dim != place or index._layout is not first:
            return False
    return first.dtype is dtypes.int64 and first.ndim > 0 and x.contiguous and x.device is first.device


def _slices_at(x: Tensor, dim: int, index: Tensor) -> Tensor:
    index = in_range(index, dim, x._layout.shape[dim], wraps=True)
    return take_slices.apply((x, dim, index if x._layout.device is CPU else _beside(x, index), True))


def _overridden_item(x: Tensor, key: Any) -> Any:
    return call_overrides(__getitem__, operands((x, key), {}), (x, key), {})


@unhooked_method  # it asks the hook itself, since a wrapper would add a tenth to its cost
def __getitem__(self: Tensor, key: Any) -> Tensor:
    if hook_users and is_hooked((self, key), {}) and is_overridden((self, key), {}):
        return _overridden_item(self, key)
    if type(key) is int and (own := self._layout).ndim and _is_unrecorded(self) and 0 <= key < own.shape[0]:
        return sliced._view(self, ((key,),), (_rows_of(own, None), key * own.strides[0]), None)
    if type(key) is slice and type(start := key.start) is type(stop := key.stop) is int and key.step is None:
        own = self._layout
        if own.ndim and _is_unrecorded(self) and 0 <= start <= stop <= own.shape[0]:
            placed = _rows_of(own, stop - start), start * own.strides[0]
            return sliced._view(self, (((start, stop, None),),), placed, None)
    if isinstance(key, Tensor) and _picks_slices(self._layout, 0, key._layout):
        return _slices_at(self, 0, key)
    try:
        items, advanced = _parsed(self, key)
        if not advanced:
            if _starts_far(items) and _is_unrecorded(self):
                return sliced._view(self, (items,), sliced._place(self._layout, items), None)
            return sliced.apply((self, items))
        target, tensors = split_key(self, items)
        (dim, index), *others = tensors.items()
        if not others and _picks_slices(target._layout, dim, index._layout):
            return _slices_at(target, dim, index)
        if others and _are_coordinates(target._layout, tensors):
            sizes = target._layout.shape
            places = [positions(index, dim, sizes[dim], wraps=True) for dim, index in tensors.items()]
            return _gather.apply((target, tuple(places)))
        selection = Selection(target, tensors)
    except RushlightError:
        if is_overridden((self, key), {}):  # by a key that is no tensor
            return _overridden_item(self, key)
        raise
    result = selection.read(target)
    if all(map(_is_one_position, tensors.values())):
        result._view, result._write_back = None, _writing_back(selection, target)
        if thread.observer is not None and not thread.transforms:
            thread.observer.selected(result, target, selection)
    return result


def _writing_back(selection: Selection, target: Tensor) -> Callable[[Tensor], None]:
    """An index with no dimensions gives a view. While its value is unknown a copy stands in, and passes writes on."""
    version = target._version

    def write_back(copy: Tensor) -> None:
        nonlocal version
        if target._version != version:
            raise CaptureError("x[i], for a tensor i, is being written to after x was; index x again")
        selection.write(target, copy)
        version = target._version

    return write_back


@method
def __setitem__(self: Tensor, key: Any, value: Any) -> None:
    items, advanced = _parsed(self, key)
    if not isinstance(value, Tensor):
        value = _value_tensor(self, value)
    if not advanced:
        target = sliced.apply((self, items))
        copy_into.apply((target, _trimmed(value, target._layout.ndim)))
        return
    target, tensors = split_key(self, items)
    if value._layout.dtype is not self._layout.dtype:
        if value.numel() != 1 and any(index.ndim for index in tensors.values()):
            raise DTypeError(f"values that are put at indices must be {self.dtype} as the tensor is, got {value.dtype}")
        value = value.to(self.dtype)
    (dim, index), *others = tensors.items()
    if not others and index._layout.dtype in _MASKS and value._layout.numel == 1:  # so no count of them is needed
        mask = in_dtype(_beside(target, index), dtypes.bool)
        mask = with_shape(mask, mask._layout.shape + (1,) * (target._layout.ndim - dim - mask._layout.ndim))
        copy_into.apply((target, select.apply((mask, with_shape(value, ()), target))))
        return
    Selection(target, tensors).write(target, value)


def _value_tensor(x: Tensor, value: Any) -> Tensor:
    try:
        number = to_number(value)
    except TypeError:
        raise ArgumentError(
            f"only a tensor or a number can be assigned to a tensor, got {type(value).__name__}"
        ) from None
    return x.new_full((), number)
