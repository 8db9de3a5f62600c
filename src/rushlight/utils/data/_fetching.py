"""Turning a sampler's indices into a batch, in whichever process does the loading."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rushlight.utils.data._collate import default_collate

Fetch = Callable[[Any], Any]
"""From what the sampler gave to a batch. It raises StopIteration at the end of a stream."""


def samples_at(dataset: Any, indices: Any) -> list[Any]:
    several = getattr(dataset, "__getitems__", None)
    return several(indices) if several else [dataset[index] for index in indices]


def collated_at_once(dataset: Any, indices: Any) -> Any:
    """What `default_collate` makes of these samples, if the dataset can give it without making each; otherwise None."""
    if _collates_itself(type(dataset)) and type(indices) is list and set(map(type, indices)) == {int}:
        return dataset._collated(indices)
    return None


def _collates_itself(kind: type) -> bool:
    """A `_collated` method speaks only for the class that defines it, and not for one that changes the samples."""
    owner = next((each for each in kind.__mro__ if "_collated" in vars(each)), None)
    if owner is None or not owner.__module__.startswith("rushlight."):
        return False
    return all(getattr(kind, name, None) is getattr(owner, name, None) for name in ("__getitem__", "__getitems__"))


@dataclass
class _Started:
    """An iterator whose `__iter__` is not to be called again, since a dataset's may rewind it."""

    samples: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.samples


@dataclass
class Source:
    """A dataset, and how to make batches of it."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_stream: bool
    is_batched: bool
    drop_last: bool

    def start_epoch(self) -> Fetch:
        if not self.is_stream:
            return self._indexed
        # A chain stays at its end, even if the dataset's own iterator would start again.
        return functools.partial(self._streamed, itertools.chain(_Started(iter(self.dataset))))

    def _indexed(self, indices: Any) -> Any:
        if not self.is_batched:
            return self.collate(self.dataset[indices])
        if self.collate is default_collate and (batch := collated_at_once(self.dataset, indices)) is not None:
            return batch
        return self.collate(samples_at(self.dataset, indices))

    def _streamed(self, stream: Iterator[Any], places: Any) -> Any:
        if not self.is_batched:
            return self.collate(next(stream))
        samples = list(itertools.islice(stream, len(places)))
        if not samples or (self.drop_last and len(samples) < len(places)):
            raise StopIteration
        return self.collate(samples)
