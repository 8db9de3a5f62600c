"""Draws from the Mersenne Twister, the generator behind PyTorch's random numbers on the CPU."""

from __future__ import annotations

from dataclasses import dataclass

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
    def cost(self) -> float:
        return 40 + 0.4 * self.count
