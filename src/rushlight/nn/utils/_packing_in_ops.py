"""Packing and padding sequences for an export, in which the lengths are an input that Python cannot read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core import dtypes
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full, iota
from rushlight._ops.checks import check
from rushlight._ops.gather_scatter import _gather, _scatter

SizeReader = Callable[[Tensor, str], int]


def packed(padded: Tensor, lengths: Tensor, is_sorted: bool, read_size: SizeReader) -> tuple[Any, ...]:
    """The parts of a `PackedSequence`, from a (time, batch, *) tensor."""
    steps, batch = padded.shape[:2]
    check((lengths > 0) & (lengths <= steps), lengths, "each length must be from 1 to the padded length, got {}", False)
    order = None if is_sorted else lengths.argsort(descending=True, stable=True)
    if order is None:
        before = _gather(lengths, ((iota(batch) - 1).clamp_min(0),))
        check(lengths <= before, lengths, "lengths must not increase, got {}; pass enforce_sorted=False", False)
    else:
        padded = padded.index_select(1, order)
    lengths = lengths.clamp(1, steps)  # so that bad ones fail by their check, and not by a size
    batch_sizes: Any = (iota(read_size(lengths.max(), "longest"))[:, None] < lengths).sum(1)
    batch_sizes._first = batch  # known with no size of its own, so that it is seen to be that of other tensors
    places = one_stretch(batch_sizes, read_size(lengths.sum(), "total_length"), read_size)[2]
    return _gather(padded.flatten(0, 1), (places,)), batch_sizes, order


def _rows(batch_sizes: Tensor, read_size: SizeReader) -> tuple[Tensor, Tensor]:
    """For each step and rank: the row of packed data, and whether there is one."""
    batch = batch_sizes._first if hasattr(batch_sizes, "_first") else read_size(batch_sizes[0], "sequences")
    return (batch_sizes.cumsum(0) - batch_sizes)[:, None] + iota(batch), iota(batch) < batch_sizes[:, None]


def one_stretch(batch_sizes: Tensor, count: int, read_size: SizeReader) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of a `Stretch` of all the steps, for `count` rows of data."""
    rows, live = _rows(batch_sizes, read_size)
    targets = rows.where(live, count).flatten()  # padding goes to a spare place
    places = _scatter(full((count + 1,), 0, dtypes.int64), (targets,), iota(rows.numel()), False)
    return rows.where(live, iota(rows.shape[1])), live[..., None], places[:count]


def padded(
    data: Tensor, batch_sizes: Tensor, _: Any, order: Tensor | None, fill: float, steps: Any, read_size: SizeReader
) -> tuple[Tensor, Tensor]:
    """The (time, batch, *) tensor and the lengths, from the parts of a `PackedSequence`."""
    rows, live = _rows(batch_sizes, read_size)
    if steps is not None:
        longest = full((), batch_sizes.shape[0], dtypes.int64)
        check(longest <= steps, longest, "total_length must be at least the longest length, {}", False)
        own = iota(steps).clamp_max(longest - 1)
        rows, live = _gather(rows, (own,)), _gather(live, (own,)) & (iota(steps) < longest)[:, None]
    if order is not None:
        rows, live = rows.index_select(1, order), live.index_select(1, order)
    result = _gather(data, (rows.where(live, 0),))
    return result.masked_fill(~live.view(*live.shape, *[1] * (data.ndim - 1)), fill), live.sum(0)
