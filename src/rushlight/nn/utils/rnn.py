"""Batches of sequences of different lengths: padded to one length, or packed so that a recurrent layer skips none."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.errors import DomainError, ShapeError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ops.gather_scatter import _gather
from rushlight._ops.reduce.tie_orders import introsort
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.tensor.construction import as_tensor, tensor
from rushlight.nn.utils import _packing_in_ops


class _Packing(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packing):
    """`data` holds every sequence's first step, then every second step, and so on, the longest sequence first.

    `batch_sizes` counts the sequences at each step. `sorted_indices` gives their places in the batch, unless that was
    sorted already, and `unsorted_indices` is its inverse.
    """

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as `Tensor.to` does."""
        data = self.data.to(*args, **kwargs)
        return self if data is self.data else self._replace(data=data)

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(dtypes.float32)

    def double(self) -> Self:
        return self.to(dtypes.float64)

    def half(self) -> Self:
        return self.to(dtypes.float16)

    def long(self) -> Self:
        return self.to(dtypes.int64)

    @property
    def is_cuda(self) -> bool:
        return False


def invert_permutation(permutation: Tensor | None) -> Tensor | None:
    """The indices that undo it."""
    return None if permutation is None else permutation.argsort(stable=True)


def _listed(lengths: Tensor | Iterable[Any]) -> list[int]:
    if isinstance(lengths, Tensor) and lengths.ndim != 1:
        raise ShapeError(f"lengths must have one dimension, got shape {tuple(lengths.shape)}")
    return [int(length) for length in (lengths.tolist() if isinstance(lengths, Tensor) else lengths)]


def pack_padded_sequence(
    input: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Pack a (time, batch, *) or (batch, time, *) tensor. With `enforce_sorted`, the lengths must not increase."""
    read_size, leading = observers.size_reader(), input.shape[:2][:: -1 if batch_first else 1]
    sizes: Any = np.array(_listed(lengths), np.int64) if read_size is None else as_tensor(lengths).long()
    if len(leading) < 2 or sizes.ndim != 1 or sizes.shape[0] != leading[1] or not leading[1]:
        raise ShapeError(f"expected a length for each sequence, got {len(sizes)} for shape {tuple(input.shape)}")
    if read_size is not None:
        padded = input.transpose(0, 1) if batch_first else input
        return PackedSequence(*_packing_in_ops.packed(padded, sizes, enforce_sorted, read_size))
    if sizes.min() < 1 or sizes.max() > leading[0]:
        raise DomainError(f"each length must be from 1 to {leading[0]}, got {sizes.tolist()}")
    if enforce_sorted and (np.diff(sizes) > 0).any():
        raise DomainError(f"lengths must not increase, got {sizes.tolist()}; pass enforce_sorted=False")
    order = np.arange(len(sizes)) if enforce_sorted else introsort(-sizes[None])[0]
    is_present = np.arange(sizes.max())[:, None] < sizes[order]
    steps, ranks = is_present.nonzero()
    places = _indices(steps, input.device), _indices(order[ranks], input.device)
    orders = [] if enforce_sorted else [_indices(each, input.device) for each in (order, order.argsort())]
    return PackedSequence(_gather(input, places[::-1] if batch_first else places), _indices(is_present.sum(1)), *orders)


def _indices(array: Any, device: Any = "cpu") -> Tensor:
    """As in PyTorch, lengths and batch sizes stay on the CPU."""
    return tensor(np.ascontiguousarray(array), dtype=dtypes.int64, device=device)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch in its first order, of `total_length` steps if that is given, and the lengths."""
    if (read_size := observers.size_reader()) is not None:
        padded, lengths = _packing_in_ops.padded(*sequence, padding_value, total_length, read_size)
        return padded.transpose(0, 1) if batch_first else padded, lengths
    data, sizes = sequence.data, np.array(_listed(sequence.batch_sizes))
    if total_length is not None and total_length < len(sizes):
        raise ValueRangeError(f"total_length must be at least the longest length, {len(sizes)}, got {total_length}")
    is_present = np.arange(sizes[0]) < np.pad(sizes, (0, (total_length or len(sizes)) - len(sizes)))[:, None]
    sources = np.full(is_present.shape, len(data))
    sources[is_present] = np.arange(len(data))
    order = slice(None) if sequence.unsorted_indices is None else _listed(sequence.unsorted_indices)
    sources, lengths = sources[:, order], _indices(is_present.sum(0)[order])
    table = cat([data, data.new_full((1, *data.shape[1:]), padding_value)])
    # The orders in memory are PyTorch's, which decide what can be viewed and how a dropout draws.
    if batch_first and sequence.unsorted_indices is not None:
        return _gather(table, (_indices(sources.T, data.device),)), lengths
    padded = _gather(table, (_indices(sources, data.device),))
    return padded.transpose(0, 1) if batch_first else padded, lengths


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stack (length, *) tensors as (time, batch, *) or (batch, time, *), each padded to the longest."""
    listed = list(sequences)
    if not listed:
        raise DomainError("expected at least one sequence")
    if padding_side not in ("left", "right"):
        raise DomainError(f"padding_side must be 'left' or 'right', got {padding_side!r}")
    first, lengths = listed[0], np.array(list(map(len, listed)))
    if len({each._layout.dtype for each in listed}) > 1:
        listed = [each.to(first.dtype) for each in listed]
    table = cat([*listed, first.new_full((1, *first.shape[1:]), padding_value)])
    steps = np.arange(lengths.max())[:, None] - (lengths.max() - lengths if padding_side == "left" else 0)
    rows = np.where((steps >= 0) & (steps < lengths), steps + lengths.cumsum() - lengths, lengths.sum())
    rows = rows.T if batch_first else rows
    return table.index_select(0, _indices(rows.ravel(), first.device)).unflatten(0, rows.shape)


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor | Sequence[int], batch_first: bool = False
) -> list[Tensor]:
    """Each sequence of a padded batch, cut to its length."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, _listed(lengths), strict=True)]


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    """Pack (length, *) tensors. With `enforce_sorted`, their lengths must not increase."""
    return pack_padded_sequence(pad_sequence(sequences), list(map(len, sequences)), enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """The sequences, in their first order."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
