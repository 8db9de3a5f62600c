"""Finding the entries of a sparse tensor that are in one place. No shape here depends on values, so it all compiles."""

from __future__ import annotations

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.layout import Shape, layout
from rushlight._core.op import beside
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import blank, iota
from rushlight._ops.gather_scatter import _gather, _scatter


def numbering(like: Tensor, count: int | None = None) -> Tensor:
    """0, 1, 2 and so on, beside a tensor and by default for each of its rows."""
    with beside([like]):
        return iota(len(like) if count is None else count)


def keys_of(indices: Tensor, shape: Shape) -> Tensor:
    """The row-major position that each column of indices names."""
    keys = indices[0] if len(indices) else indices.new_zeros(indices.shape[1])
    for dim in range(1, len(indices)):
        keys = keys * shape[dim] + indices[dim]
    return keys


def summed(values: Tensor, places: Tensor, count: int) -> Tensor:
    """For each of `count` places, the sum of the values that go there."""
    return _scatter(values.new_zeros((count, *values.shape[1:])), (places,), values, True)


@primitive(
    "_sparse_ranks(Tensor keys) -> Tensor",
    infer=lambda keys: layout(keys.shape, dtypes.int64),
    known_as="coalesce",
)
def ranks_of(keys: Array) -> Array:
    """For each key, how many distinct ones are smaller."""
    order = keys.argsort()
    ordered, ranks = keys[order], np.zeros(len(keys), np.int64)
    ranks[order[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    return ranks


@primitive(
    "_sparse_last_equal(Tensor keys, int limit) -> Tensor", infer=lambda keys, _: layout(keys.shape, dtypes.int64)
)
def last_equal(keys: Array, limit: int) -> Array:
    """For each key, the position of the last that equals it. All are below `limit`."""
    ranks, last = ranks_of.kernel(keys), np.empty(len(keys), np.int64)
    last[ranks] = np.arange(len(keys))
    return last[ranks]


@last_equal.decomposes
def _last_equal(keys: Tensor, limit: int) -> Tensor:
    """Native code does not sort. It writes each position to a table at its key, and never touches the rest."""
    dtype = dtypes.int32 if len(keys) < 2**31 else dtypes.int64
    return _gather(_scatter(blank((limit,), dtype), (keys,), iota(len(keys)).to(dtype), False), (keys,)).long()


def totals(values: Tensor, groups: Tensor) -> Tensor:
    """For each entry, the sum of the values of its group. Groups are numbered below the count of entries."""
    return _gather(summed(values, groups, len(groups)), (groups,))


def is_last(keys: Tensor) -> Tensor:
    """For each key, whether no later one equals it."""
    return last_equal(ranks_of(keys), len(keys)) == numbering(keys)
