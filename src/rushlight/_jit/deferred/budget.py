"""How much deferred mode may spend on recordings that it has not seen before."""

from __future__ import annotations

_ALLOWANCE, _MOST_ALLOWANCE = 2000, 20_000
_OPS_PER_STEP, _MOST_OPS_PER_STEP = 24, 200


class Budget:
    """A new step costs more than an eager op, and may never recur.

    When new steps have used up their allowance, none is made until many more ops have run, and more again each time
    unless something has run natively in between. Known steps are still followed from the start of a recording.
    """

    __slots__ = ("_allowance", "_ops_per_step", "debt", "rest")

    def __init__(self) -> None:
        self.debt = 0  # in ops
        self.rest = 0  # how many ops are to run at once, unless a value is read or a loop repeats first
        self._allowance = float(_ALLOWANCE)
        self._ops_per_step = _OPS_PER_STEP

    def spend(self) -> bool:
        """Whether a new step may be made. A recording that has begun within the allowance may go beyond it."""
        if self.debt > 0:
            self.rest = self.debt
            return False
        self._allowance -= 1
        return True

    def settle(self, native_ops: int) -> None:
        """Close the account of a recording."""
        if native_ops:
            self.debt -= native_ops
            self._allowance = min(self._allowance + native_ops / _OPS_PER_STEP, _MOST_ALLOWANCE)
            self._ops_per_step = _OPS_PER_STEP
        if self._allowance <= 0:
            self._allowance, self.debt = _ALLOWANCE, _ALLOWANCE * self._ops_per_step
            self._ops_per_step = min(2 * self._ops_per_step, _MOST_OPS_PER_STEP)
