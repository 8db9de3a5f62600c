"""Sharing a dataset among the processes of a distributed run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized
from typing import Any

import rushlight
from rushlight._core.errors import ValueRangeError
from rushlight._core.generator import Generator
from rushlight.utils.data.sampler import Sampler, _Index


class DistributedSampler(Sampler[_Index]):
    """This process's share of the indices. Call `set_epoch` before each epoch, or every epoch has the same order.

    All shares are equally long: the first indices are used again to fill them, or with `drop_last` the last are unused.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = rushlight.distributed.get_world_size()
        if rank is None:
            rank = rushlight.distributed.get_rank()
        if not 0 <= rank < num_replicas:
            raise ValueRangeError(f"rank must be from 0 to {num_replicas - 1}, got {rank}")
        self.dataset = dataset
        self.num_replicas, self.rank = num_replicas, rank
        self.shuffle, self.seed, self.epoch = shuffle, seed, 0
        self.drop_last = drop_last
        whole, rest = divmod(len(dataset), num_replicas)
        self.num_samples = whole + (rest > 0 and not drop_last)
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle, which is the same in every process."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[_Index]:
        size = len(self.dataset)
        generator = Generator().manual_seed(self.seed + self.epoch)
        order: Any = rushlight.randperm(size, generator=generator).tolist() if self.shuffle else range(size)
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
