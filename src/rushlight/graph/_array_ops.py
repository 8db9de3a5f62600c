"""A graph's methods for arranging elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core import dtypes
from rushlight._core.dtypes import Kind
from rushlight._core.errors import DTypeError, ShapeError, ValueRangeError
from rushlight._core.layout import wrap_dim
from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.checks import check, positions
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight.graph._builder import Builder, operation
from rushlight.graph._values import as_dtype, as_integers, as_node, as_shape, differentiable

_OPS = FUNCTIONS[None]


def _integers(value: Any, what: str) -> Tensor:
    node = as_node(value, dtypes.int64)
    if node.dtype._kind is not Kind.INTEGER:
        raise DTypeError(f"{what} must hold integers, got {node.dtype}")
    return node


def _leading_indices(index: Any) -> list[Tensor]:
    """Nodes with no dimensions, from a vector, a lone integer or a list of them."""
    parts = [_integers(each, "the index") for each in (index if isinstance(index, (list, tuple)) else [index])]
    if any(part.ndim > 1 for part in parts):
        raise ShapeError(f"the index must be a vector or single integers, got {[tuple(each.shape) for each in parts]}")
    return [each for part in parts for each in part.reshape(-1).unbind(0)]


def _clamped(index: Tensor, size: int) -> Tensor:
    signed = index.to(dtypes.int64)
    if index.dtype is dtypes.uint64:
        signed = signed.masked_fill(signed < 0, size - 1)
    return signed.clamp(0, size - 1)


def _check_vector(x: Tensor) -> None:
    if x.ndim != 1:
        raise ShapeError(f"expected a vector, got shape {tuple(x.shape)}")


def _row_shape(data: Tensor, labels: Tensor, what: str) -> tuple[int, ...]:
    if data.shape[: labels.ndim] != labels.shape:
        raise ShapeError(f"the data's shape {tuple(data.shape)} must start with {tuple(labels.shape)}, that of {what}")
    return tuple(data.shape[labels.ndim :])


class ArrayMethods(Builder):
    @operation
    def reshape(self, x: Any, shape: Any) -> Tensor:
        """The same elements, in row-major order, in another shape. One size may be -1."""
        return as_node(x).reshape(as_integers(shape, "sizes"))

    @operation
    def concat(self, nodes: Sequence[Any], axis: int = 0) -> Tensor:
        """The nodes joined along an axis that they have."""
        return _OPS["cat"]([as_node(each) for each in nodes], axis)

    @operation
    def broadcast_in_dim(self, x: Any, shape: Any, axes: Any) -> Tensor:
        """`x` repeated to fill `shape`, with its axis i as axis `axes[i]` of the result."""
        x, shape, axes = as_node(x), as_shape(shape), as_integers(axes, "axes")
        if len(axes) != x.ndim or len(axes) > len(shape):
            raise ShapeError(f"expected an axis of {shape} for each of those of {tuple(x.shape)}, got {axes}")
        sizes = dict(zip((wrap_dim(axis, len(shape)) for axis in axes), x.shape, strict=True))
        if len(sizes) != len(axes):
            raise ShapeError(f"the axes must all differ, got {axes}")
        if any(size not in (shape[axis], 1) for axis, size in sizes.items()):
            raise ShapeError(f"shape {tuple(x.shape)} does not fit {shape} along the axes {axes}")
        in_order = x.permute(sorted(range(x.ndim), key=list(sizes).__getitem__))
        return in_order.reshape([sizes.get(axis, 1) for axis in range(len(shape))]).expand(shape)

    @operation
    def iota(self, shape: Any, axis: int | None = None, dtype: Any = dtypes.int64) -> Tensor:
        """Each element's coordinate along `axis`, or with no axis its position in row-major order."""
        shape = as_shape(shape)
        if axis is None:
            counted = iota(math.prod(shape)).view(shape)
        elif not shape:
            raise ShapeError(f"a shape of no dimensions has no axis {axis}")
        else:
            axis = wrap_dim(as_integers(axis, "the axis")[0], len(shape))
            counted = iota(shape[axis]).view([size if at == axis else 1 for at, size in enumerate(shape)]).expand(shape)
        return differentiable(counted.to(as_dtype(dtype)).contiguous())

    @operation
    def slice(self, x: Any, i: Any) -> Tensor:
        """`x[i]`, which lacks axis 0. The index is an integer, or a node that holds one."""
        x = as_node(x)
        if not x.ndim:
            raise ShapeError("a node with no dimensions cannot be sliced")
        if not isinstance(i, Tensor):
            return x.select(0, i)
        if i.numel() != 1:
            raise ShapeError(f"the index must be one integer, got shape {tuple(i.shape)}")
        return _gather(x, [positions(_integers(i, "the index").reshape(()), 0, x.shape[0], wraps=True)])

    @operation
    def set(self, x: Any, updates: Any, index: Any, clamp: bool = False) -> Tensor:
        """`x` with `updates` in place of `x[index[0], ..., index[k - 1]]`.

        An index outside [0, size) raises at run time, or with `clamp` moves to the nearest end.
        """
        x, indices = as_node(x), _leading_indices(index)
        if len(indices) > x.ndim:
            raise ShapeError(f"got {len(indices)} indices for shape {tuple(x.shape)}")
        updates, row = as_node(updates, x.dtype), tuple(x.shape[len(indices) :])
        if updates.shape != row:
            raise ShapeError(
                f"with {len(indices)} indices the updates must have shape {row}, got {tuple(updates.shape)}"
            )
        if updates.dtype is not x.dtype:
            raise DTypeError(f"the updates must be {x.dtype} as x is, got {updates.dtype}")
        if 0 in x.shape[: len(indices)]:
            raise ShapeError(f"no index is in range for shape {tuple(x.shape)}")
        places = [
            _clamped(each, x.shape[axis]) if clamp else positions(each, axis, x.shape[axis])
            for axis, each in enumerate(indices)
        ]
        return _scatter(x, places, updates, False) if places else updates.clone()

    @operation
    def invert_permutation(self, x: Any) -> Tensor:
        """The vector y with `y[x[i]] == i`. It raises at run time unless x holds each of 0..n-1 once."""
        x = _integers(x, "a permutation")
        _check_vector(x)
        places, counted = positions(x, 0, x.shape[0]), iota(x.shape[0])
        inverse = _scatter(full((x.shape[0],), 0, dtypes.int64), [places], counted, False)
        check(_gather(inverse, [places]) == counted, x, "{} occurs more than once, so this is no permutation", False)
        return inverse.to(x.dtype)

    @operation
    def dynamic_partition(self, data: Any, partitions: Any, num_partitions: int) -> list[Any]:
        """For each number below `num_partitions`, the rows of `data` that `partitions` labels with it, in order."""
        data, partitions = as_node(data), _integers(partitions, "partitions")
        if num_partitions < 1:
            raise ValueRangeError(f"num_partitions must be positive, got {num_partitions}")
        rows = data.reshape(partitions.numel(), *_row_shape(data, partitions, "partitions"))
        labels = partitions.reshape(-1).to(dtypes.int64)
        valid = (labels >= 0) & (labels < num_partitions)
        check(valid, labels, f"partition {{}} is out of range for {num_partitions} partitions", True)
        return [rows[labels == label] for label in range(num_partitions)]

    @operation
    def dynamic_stitch(self, indices: Sequence[Any], data: Sequence[Any]) -> Any:
        """The rows of each `data[m]` put at `indices[m]`, in as many rows as the largest index calls for.

        Where an index repeats the last row wins, and rows that no index names are zero.
        """
        if len(indices) != len(data) or not len(data):
            raise ShapeError(f"expected as many indices as data, at least one, got {len(indices)} and {len(data)}")
        pairs = [(_integers(index, "indices"), as_node(rows)) for index, rows in zip(indices, data, strict=True)]
        row, *others = (_row_shape(rows, index, "its indices") for index, rows in pairs)
        if any(each != row for each in others):
            raise ShapeError(f"all the data must have rows of one shape, got {[row, *others]}")
        places = _OPS["cat"]([index.reshape(-1).to(dtypes.int64) for index, _ in pairs])
        rows = _OPS["cat"]([rows.reshape(index.numel(), *row) for index, rows in pairs])
        check(places >= 0, places, "indices must not be negative, got {}", True)
        count = _OPS["cat"]([places + 1, places.new_zeros(1)]).amax(0, keepdim=True)
        # Gathering each row from its last writer, or from a row of zeros, gives overwritten rows no gradient.
        writers = _scatter(_OPS["repeat_interleave"](count), [places], iota(places.shape[0]) + 1, False)
        return _gather(_OPS["cat"]([rows.new_zeros((1, *row)), rows]), [writers])

    @operation
    def set_difference(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The elements of the vector x that are not in the vector y, in order, and their positions in x."""
        x = as_node(x)
        y = as_node(y, x.dtype)
        _check_vector(x)
        _check_vector(y)
        kept = (~(x.unsqueeze(1) == y).any(1)).nonzero().squeeze(1)
        return x[kept], kept
