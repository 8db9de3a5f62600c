"""Draws from the Mersenne Twister, the generator behind PyTorch's random numbers on the CPU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from rushlight._backends.loops.size_slots import Parameterized, SizeSlot
from rushlight._core.sizes import estimate

KEY_WORDS = 624


@dataclass(frozen=True)
class Twister:
    """The next `count` uint32 draws of MT19937. Its operands are (old state, new state, output).

    A state is 625 uint32: the `key` of `numpy.random.MT19937`, then its `pos`. The two states may be the same memory.
    """

    count: int
    lanes: int
    rows = 1

    @property
    def work(self) -> int:
        return self.count + 100

    @property
    def cost(self) -> float:
        return 0.4 * estimate(self.work)

    def parameterized(self) -> Parameterized:
        return Twister(cast(int, SizeSlot(0)), self.lanes), (self.count,)
