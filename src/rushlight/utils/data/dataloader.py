"""The loader, which joins a dataset, a sampler and workers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic

from rushlight._core.errors import ArgumentError, ValueRangeError
from rushlight._core.generator import Generator
from rushlight.utils.data._collate import default_collate, default_convert
from rushlight.utils.data._epochs import Epoch, LocalEpoch, ParallelEpoch
from rushlight.utils.data._fetching import Source
from rushlight.utils.data._worker import get_worker_info
from rushlight.utils.data.dataset import Dataset, IterableDataset, _Sample
from rushlight.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_BaseDataLoaderIter, _SingleProcessDataLoaderIter, _MultiProcessingDataLoaderIter = Epoch, LocalEpoch, ParallelEpoch

# The samplers are built from these, so a later change would have no effect.
_FIXED = frozenset({"batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"})


class _Endless(Sampler[Any]):
    """A stream needs no indices, and ends by itself."""

    def __iter__(self) -> Iterator[Any]:
        return itertools.repeat(None)


class DataLoader(Generic[_Sample]):
    """Iterates over a dataset in batches.

    The order is `sampler`'s, or random with `shuffle`, and `collate_fn` joins `batch_size` samples at a time;
    `batch_size=None` gives single samples. With `num_workers`, that many processes each keep `prefetch_factor` batches
    ready, and `timeout` limits the seconds to wait for one. `pin_memory` has no effect, as there is no GPU.
    """

    _is_built = False

    def __init__(
        self,
        dataset: Dataset[_Sample],
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _check_workers(num_workers, timeout, prefetch_factor, persistent_workers, multiprocessing_context)
        if isinstance(dataset, IterableDataset):
            if shuffle or sampler is not None or batch_sampler is not None:
                raise ValueRangeError("an IterableDataset has its own order: leave out shuffle and the samplers")
            sampler = _Endless()
        elif sampler is None:
            sized: Any = dataset
            sampler = RandomSampler(sized, generator=generator) if shuffle else SequentialSampler(sized)
            if batch_sampler is not None and (batch_size != 1 or shuffle or drop_last):
                raise ValueRangeError("batch_sampler is mutually exclusive with batch_size, shuffle and drop_last")
        elif shuffle or batch_sampler is not None:
            raise ValueRangeError("sampler is mutually exclusive with shuffle and batch_sampler")
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        elif drop_last:
            raise ValueRangeError("batch_size=None gives single samples, so it is mutually exclusive with drop_last")
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset = dataset
        self.sampler, self.batch_sampler, self.generator = sampler, batch_sampler, generator
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.num_workers, self.worker_init_fn, self.persistent_workers = num_workers, worker_init_fn, persistent_workers
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.timeout, self.in_order = timeout, in_order
        self.multiprocessing_context = _context(multiprocessing_context)
        self._iterator: Any = None
        self._is_built = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_built and name in _FIXED:
            raise ValueRangeError(f"{name} cannot be set after a DataLoader is made; make a new one")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts workers of its own."""
        return {**vars(self), "_iterator": None}

    def __iter__(self) -> Epoch:
        if not self.persistent_workers:
            return self._get_iterator()
        if self._iterator is not None and getattr(self._iterator, "has_workers", True):
            self._iterator._reset(self)
        else:
            self._iterator = self._get_iterator()
        return self._iterator

    def _get_iterator(self) -> Epoch:
        """A new pass, which subclasses may wrap."""
        is_stream = isinstance(self.dataset, IterableDataset)
        source = Source(self.dataset, self.collate_fn, is_stream, self.batch_sampler is not None, self.drop_last)
        return (ParallelEpoch if self.num_workers else LocalEpoch)(self, source)

    def __len__(self) -> int:
        """The number of batches. For a stream it goes by the dataset's length, as if there were one worker."""
        counted: Any = self.sampler if self.batch_sampler is None else self.batch_sampler
        if isinstance(self.dataset, IterableDataset):
            counted = self.dataset
            if self.batch_size is not None:
                counted = BatchSampler(counted, self.batch_size, self.drop_last)
        return len(counted)


def _check_workers(count: int, timeout: float, prefetch_factor: int | None, persistent: bool, context: Any) -> None:
    if count < 0 or timeout < 0:
        raise ValueRangeError(f"num_workers and timeout must not be negative, got {count} and {timeout}")
    if prefetch_factor is not None and prefetch_factor < 1:
        raise ValueRangeError(f"prefetch_factor must be positive, got {prefetch_factor}")
    options = {
        "timeout": timeout,
        "prefetch_factor": prefetch_factor,
        "persistent_workers": persistent,
        "multiprocessing_context": context,
    }
    for name, value in options.items():
        if value and not count:
            raise ValueRangeError(f"{name} is an option of worker processes, so it needs num_workers > 0")


def _context(choice: Any) -> Any:
    if isinstance(choice, str):
        import multiprocessing

        if choice not in (methods := multiprocessing.get_all_start_methods()):
            raise ValueRangeError(f"multiprocessing_context must be one of {methods}, got {choice!r}")
        return multiprocessing.get_context(choice)
    if choice is not None and not hasattr(choice, "Process"):
        raise ArgumentError(f"multiprocessing_context must be a start method's name or a context, got {choice!r}")
    return choice
