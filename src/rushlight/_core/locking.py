"""State that threads update without a lock of their own: gradients, generators and pending ops."""

from __future__ import annotations

import os
import threading

import numpy as np

from rushlight._core.storage import Array

lock = threading.RLock()
"""Held from reading such state until it is written back, and while `compile` traces or compiles a call.

There is only one, so no order of locks can go wrong, even in a signal handler. A plan with a user's op or a collective
runs without it, since those may wait for another thread. A fork waits for it, so a child finds nothing half done.
"""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Loan:
    """A `private` copy of shared memory, for a plan that cannot hold the lock. It is taken and ended under the lock.

    Other threads find `meanwhile` in the memory. If they change it, their values stay.
    """

    def __init__(self, shared: Array, meanwhile: Array | None = None) -> None:
        self._shared, self.original, self.private = shared, shared.copy(), shared.copy()
        if meanwhile is not None:
            shared[...] = meanwhile
        self._left = shared.tobytes()

    @property
    def is_contested(self) -> bool:
        return self._shared.tobytes() != self._left

    def end(self, succeeded: bool) -> None:
        if not self.is_contested:
            final = self.private if succeeded else self.original
            if final.tobytes() != self._left:  # memory that the plan only reads may be read-only
                self._shared[...] = final
        elif succeeded:
            self._merge()

    def _merge(self) -> None:
        """Bring the plan's work into memory that others have changed."""


class SumLoan(Loan):
    """The loan of a running total, to which others may go on adding."""

    def _merge(self) -> None:
        with np.errstate(all="ignore"):
            added = self._shared - self.original
            self._shared[...] = np.where(self._shared == self.original, self.private, self.private + added)
