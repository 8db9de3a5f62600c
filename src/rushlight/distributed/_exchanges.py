"""The ops that exchange values with other ranks. In a plan each is a host call, and runs once for each call.

`group` is a group's number. `call` says what the user asked for, and must be the same in every rank.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rushlight._core import effect_log
from rushlight._core.declare import primitive
from rushlight._core.layout import Layout, layout
from rushlight._core.storage import Array
from rushlight.distributed._groups import link_to

if TYPE_CHECKING:
    from rushlight.distributed._mpi import Channel


def _exchange(group: int, call: str, together: Callable[[Channel], Any], alone: Callable[[], Any]) -> Any:
    def perform() -> Any:
        channel, timeout = link_to(group)
        if channel is None:
            return alone()
        channel.meet(call, timeout)
        return together(channel)

    return effect_log.once(call, perform)


def _same(x: Layout, *_: Any) -> Layout:
    return layout(x.shape, x.dtype)


_collective = functools.partial(primitive, has_effect=True, can_fail=True)


@_collective("_group_reduce(Tensor self, str reduction, int divisor, int group, str call) -> Tensor", infer=_same)
def reduced(x: Array, reduction: str, divisor: int, group: int, call: str) -> Array:
    """Every rank's elements combined, and then divided."""

    def together(channel: Channel) -> Array:
        result = channel.all_reduce(x, reduction)
        return result if divisor == 1 else np.divide(result, divisor, out=result)

    return _exchange(group, call, together, x.copy)


@_collective("_group_broadcast(Tensor self, int root, int group, str call) -> Tensor", infer=_same, moves_only=True)
def from_root(x: Array, root: int, group: int, call: str) -> Array:
    """The elements of the rank at this position in the group."""
    return _exchange(group, call, lambda channel: channel.broadcast(x, root), x.copy)


@_collective(
    "_group_gather(Tensor self, int size, int group, str call) -> Tensor",
    infer=lambda x, size, *_: layout((size, *x.shape), x.dtype),
    moves_only=True,
)
def stacked(x: Array, size: int, group: int, call: str) -> Array:
    """Every rank's elements, along a new first dimension."""
    return _exchange(group, call, lambda channel: channel.all_gather(x), x[None].copy)


@_collective("_group_meet(int group, str call) -> ()", infer=lambda *_: ())
def meet(group: int, call: str) -> tuple[()]:
    """Wait for every rank."""
    return _exchange(group, call, lambda _: (), tuple)
