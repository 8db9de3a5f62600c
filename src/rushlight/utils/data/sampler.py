"""The orders in which a loader visits a dataset. Each gives its indices as they are needed."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import rushlight
from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.generator import Generator
from rushlight._core.tensor import Tensor

_Index = TypeVar("_Index", covariant=True)
_UNIFORM_DRAWS = 32  # at a time, as in PyTorch: it shows in the stream when a generator is shared
_WEIGHTED_DRAWS = 1 << 22
_LISTED = 1 << 14
_MOST_SKIPPED = 1 << 28  # draws, which take seconds; PyTorch needs 4 GB or more to hold as many


def _draw_seed(generator: Generator | None) -> int:
    return int(rushlight.empty((), dtype=rushlight.int64).random_(generator=generator))


def _require_count(name: str, value: Any) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or value <= 0:
        raise ValueRangeError(f"{name} should be a positive integer, got {name}={value!r}")


def _pieces(total: int, size: int) -> Iterator[int]:
    """Whole pieces, and then the remainder even if it is 0."""
    return itertools.chain(itertools.repeat(size, total // size), [total % size])


def _items(indices: Tensor) -> Iterator[int]:
    """A list of them all would take five times the tensor's memory."""
    return itertools.chain.from_iterable(piece.tolist() for piece in indices.split(_LISTED))


class Sampler(Generic[_Index]):
    """An order of indices. Define `__iter__`, and `__len__` if the loader is to have a length."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """`data_source` is ignored. Samplers written for older versions of PyTorch pass it."""

    def __iter__(self) -> Iterator[_Index]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in random order. Without replacement, more samples than there are come from further shuffles."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise ArgumentError(f"replacement should be True or False, got {replacement!r}")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = num_samples
        self.generator = generator
        if num_samples is None and not len(data_source):
            raise ValueRangeError("an empty dataset cannot be shuffled (num_samples=0)")
        _require_count("num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """By default the dataset's length, which may change."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size = len(self.data_source)
        generator = self.generator or Generator().manual_seed(_draw_seed(None))
        if self.replacement:
            for count in _pieces(self.num_samples, _UNIFORM_DRAWS):
                yield from rushlight.randint(size, (count,), generator=generator).tolist()
            return
        for count in _pieces(self.num_samples, size):
            if count or self.generator:  # PyTorch shuffles even for no samples, which only the user's generator shows
                yield from _items(rushlight.randperm(size, generator=generator)[:count])

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices = indices
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        for position in _items(rushlight.randperm(len(self.indices), generator=self.generator)):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Index i, drawn with a probability in proportion to `weights[i]`."""

    def __init__(
        self, weights: Sequence[float], num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        _require_count("num_samples", num_samples)
        if not isinstance(replacement, bool):
            raise ValueRangeError(f"replacement should be True or False, got {replacement!r}")
        self.weights = rushlight.as_tensor(weights, dtype=rushlight.float64)
        if self.weights.ndim != 1:
            raise ValueRangeError(f"weights should have one dimension, got shape {tuple(self.weights.shape)}")
        self.num_samples = num_samples
        self.replacement = replacement
        self.generator = generator

    def __iter__(self) -> Iterator[int]:
        generator = self.generator or rushlight.default_generator
        counts = _pieces(self.num_samples, _WEIGHTED_DRAWS) if self.replacement else [self.num_samples]
        if self.replacement and _WEIGHTED_DRAWS < self.num_samples <= _MOST_SKIPPED:
            # PyTorch makes every draw at once, so others from that generator come after them all.
            shared, generator = generator, generator.clone_state()
            for count in _pieces(self.num_samples, _WEIGHTED_DRAWS):
                rushlight.rand(count, dtype=rushlight.float64, generator=shared)
        for count in filter(None, counts):
            yield from rushlight.multinomial(self.weights, count, self.replacement, generator=generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. `drop_last` leaves out a short last one."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _require_count("batch_size", batch_size)
        if not isinstance(drop_last, bool):
            raise ValueRangeError(f"drop_last should be True or False, got {drop_last!r}")
        self.sampler = sampler
        self.batch_size = batch_size
        self.drop_last = drop_last

    def __iter__(self) -> Iterator[list[int]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)  # type: ignore[arg-type]
        return whole + (rest > 0 and not self.drop_last)
