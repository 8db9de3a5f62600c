"""Datasets, and ways to split and join them."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

import rushlight
from rushlight._core.errors import ArgumentError, BoundsError, ValueRangeError
from rushlight._core.generator import Generator, default_generator
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor, holding
from rushlight.utils.data._collate import are_plain
from rushlight.utils.data._fetching import collated_at_once, samples_at

_Sample = TypeVar("_Sample", covariant=True)


class _DatasetError(ValueRangeError, AssertionError):
    """Parts that do not make a dataset, which PyTorch reports as a failed assertion."""


class Dataset(Generic[_Sample]):
    """Samples by index. Define `__getitem__`, usually `__len__`, and optionally `__getitems__` for a list of them."""

    def __getitem__(self, index: Any) -> _Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Dataset[_Sample]) -> Dataset[_Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Sample], Iterable[_Sample]):
    """A stream of samples. Define `__iter__`; each worker runs it, so share out the stream by `get_worker_info`."""

    def __add__(self, other: Dataset[_Sample]) -> Dataset[_Sample]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample i is the tuple of row i of each tensor."""

    def __init__(self, *tensors: Tensor) -> None:
        if any(isinstance(each, (np.ndarray, list)) for each in tensors):
            raise ArgumentError("TensorDataset takes tensors; convert arrays and lists with as_tensor()")
        if len({each.size(0) for each in tensors}) > 1:
            raise _DatasetError(f"Size mismatch between tensors: they have {[each.size(0) for each in tensors]} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([each[index] for each in self.tensors])

    def __len__(self) -> int:
        return self.tensors[0].size(0)

    def _collated(self, indices: list[int]) -> list[Tensor] | None:
        if not all(isinstance(each, Tensor) for each in self.tensors):
            return None
        rows = np.array(indices, np.int64)
        if are_plain(self.tensors) and all(each.is_contiguous() for each in self.tensors):
            with contextlib.suppress(IndexError):  # which the op explains
                return [holding(each._array.take(rows, 0)) for each in self.tensors]
        return [each[rushlight.from_numpy(rows)].contiguous() for each in self.tensors]


class StackDataset(Dataset[Any]):
    """Sample i is the tuple of sample i of each dataset, or a dict of them if the datasets are given by keyword."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueRangeError("StackDataset takes at least one dataset, and all by position or all by keyword")
        self.datasets: Any = args or kwargs
        lengths = [len(each) for each in self._parts()]
        if len(set(lengths)) > 1:
            raise ValueRangeError(f"Size mismatch between datasets: they have {lengths} samples")
        self._length = lengths[0]

    def _parts(self) -> Iterable[Any]:
        return self.datasets.values() if isinstance(self.datasets, dict) else self.datasets

    def _joined(self, parts: Iterable[Any]) -> Any:
        return dict(zip(self.datasets, parts, strict=True)) if isinstance(self.datasets, dict) else tuple(parts)

    def __getitem__(self, index: Any) -> Any:
        return self._joined([each[index] for each in self._parts()])

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        columns = [samples_at(each, indices) for each in self._parts()]
        return [self._joined(row) for row in zip(*columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[_Sample]):
    """Datasets end to end."""

    def __init__(self, datasets: Iterable[Dataset[_Sample]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise _DatasetError("ConcatDataset needs at least one dataset")
        if any(isinstance(each, IterableDataset) for each in self.datasets):
            raise _DatasetError("ConcatDataset cannot index an IterableDataset; use ChainDataset")
        self.cumulative_sizes = self.cumsum(self.datasets)

    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]:
        """The running total of the datasets' lengths."""
        return list(itertools.accumulate(map(len, sequence)))

    def __getitem__(self, idx: int) -> _Sample:
        total = self.cumulative_sizes[-1]
        if not -total <= idx < total:
            raise (ValueRangeError if idx < 0 else BoundsError)(f"index {idx} is out of range for {total} samples")
        position = idx + total if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, position)
        return self.datasets[part][position - self.cumulative_sizes[part - 1] if part else position]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Streams, one after another."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for each in self.datasets:
            if not isinstance(each, IterableDataset):
                raise _DatasetError(
                    f"ChainDataset takes only IterableDatasets, got {type(each).__name__}; use ConcatDataset"
                )
            yield each

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._streams())

    def __len__(self) -> int:
        return sum(map(len, self._streams()))


class Subset(Dataset[_Sample]):
    """The samples of a dataset at the given indices."""

    def __init__(self, dataset: Dataset[_Sample], indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> _Sample:
        return self.dataset[self._inner(idx) if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> list[_Sample]:
        if type(self).__getitem__ is not Subset.__getitem__:  # which may transform each sample
            return [self[index] for index in indices]
        return samples_at(self.dataset, self._inner(indices))

    def __len__(self) -> int:
        return len(self.indices)

    def _inner(self, indices: list[int]) -> list[int]:
        return [self.indices[index] for index in indices]

    def _collated(self, indices: list[int]) -> Any:
        chosen: Any = self.indices
        is_array = isinstance(chosen, (Tensor, np.ndarray))
        return collated_at_once(self.dataset, chosen[indices].tolist() if is_array else self._inner(indices))


def random_split(
    dataset: Dataset[_Sample], lengths: Sequence[float], generator: Generator | None = default_generator
) -> list[Subset[_Sample]]:
    """Disjoint random subsets, of lengths that add up to the dataset's or of fractions that add up to 1."""
    total = len(dataset)  # type: ignore[arg-type]
    counts: Sequence[Any] = lengths
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        counts = _shares(total, lengths)
    if sum(counts) != total or min(counts, default=0) < 0:
        raise ValueRangeError(f"lengths must add up to the dataset's {total}, or as fractions to 1, got {lengths}")
    order = rushlight.randperm(total, generator=generator).tolist()
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise([0, *itertools.accumulate(counts)])]


def _shares(total: int, fractions: Sequence[float]) -> list[int]:
    """Each share is rounded down, and what is left over is dealt out from the first."""
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueRangeError(f"fractions must be between 0 and 1, got {fractions}")
    counts = [math.floor(total * fraction) for fraction in fractions]
    for index in range(total - sum(counts)):
        counts[index % len(counts)] += 1
    if 0 in counts:
        warn(f"split {counts.index(0)} of {total} samples by {fractions} is empty")
    return counts
