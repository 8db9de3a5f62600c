"""Where a recording that nothing has ended is cut, and when ops are better run at once than recorded."""

from __future__ import annotations

import math
from collections.abc import Hashable

from rushlight._jit.deferred.batch import FIELDS, Batch
from rushlight._jit.deferred.steps import Step

# A recording ends where its first step recurs, once it has the first number of steps, or else at the second.
_PIECE = 128, 384
_UNTAPED = 256, 2048
_MOST_TAPED = 1536  # and one with gradients goes on to its backward pass, unless it gets as long as this
_MOST_COST = 2.0
_BETWEEN_LOOKS = 16  # steps

# Native code could save no more on so cheap a recording than recording and flushing it would cost.
_TRIVIAL_COST = 2.5e-4
_PREVIEW_COST = 5e-5  # which a recording costs on top, for each check that it must compute operands for
_MOST_SKIPPED = 100  # ops

_GRACE = 0.4
"""The seconds of ops that a whole process runs eagerly first. A shorter program would not earn a compile back."""
_grace_left = _GRACE

_ALLOWANCE = 8000  # steps that may be recorded for nothing, before a rest
_RESTS = 4, 64  # as multiples of those

_novelty: dict[Hashable, float] = {}
"""By how long recordings begin, a fading count of those that had never come before."""
_FADING, _TOO_NOVEL = 0.9, 5.0
_OPENING = 16  # steps
_MOST_OPENINGS = 4096


def _opening(batch: Batch) -> Hashable:
    return tuple([step.kind for step in batch.log[: _OPENING * FIELDS : FIELDS]])


class Pace:
    """The decisions of one thread's recorder.

    A long recording that is too long or keeps changing, as a loop of any number of iterations does, is cut into pieces,
    which recur. If recordings still do not, the recorder rests, and for longer each time.
    """

    def __init__(self) -> None:
        self.grace = 0.0
        self.savings = 0.0  # the cost of what has run in Python, less that of the compiles that it has paid for
        self.rest = 0  # how many ops are to run at once
        self.skipping: Step | None = None  # the first of them, if they are trivial, so that a read ends the rest
        self.longest = 0  # of the forward passes' recordings since the last backward pass, in steps
        self._is_in_pieces = False
        self._waste = 0
        self._rests = _RESTS[0]

    def begin_with_grace(self) -> None:
        """Each thread counts for itself, so that no other can change where a seeded run begins to defer."""
        self.grace = _grace_left

    def end_grace(self) -> None:
        """For a program that has asked for deferred mode itself."""
        global _grace_left
        self.grace = _grace_left = 0

    def runs_at_once(self, cost: float) -> bool:
        """Whether the grace lasts. If so, this counts ops that are to run now."""
        global _grace_left
        if self.grace <= 0:
            return False
        self.grace -= cost
        self.savings += cost
        _grace_left -= cost
        return True

    def skips(self, first: Step) -> bool:
        """Whether to run the ops at once that would make a recording from this step on."""
        if self.skipping is not None:  # they went on for longer than any recording that began so had done
            self.skipping.is_skipped, self.skipping.most_cost, self.skipping = False, math.inf, None
        elif first.is_skipped:
            self.skipping, self.rest = first, _MOST_SKIPPED
        return self.skipping is not None

    def note_read(self) -> None:
        if self.skipping is not None:
            self.skipping, self.rest = None, 0

    def end_pieces(self) -> None:
        self._is_in_pieces = False

    def cuts(self, batch: Batch, step: Step, is_taped: bool) -> bool:
        """Whether the recording ends before this step. If not, this sets the length at which to ask again."""
        length = len(batch.log) // FIELDS
        if batch.heavy_cost > _MOST_COST or batch.holds_too_much:
            return length > 0
        if batch.follows_backward:
            return is_taped or length >= 2 * _MOST_TAPED
        if len(batch.log) < batch.limit:
            return False
        if length >= _PIECE[0] and not self._is_in_pieces:
            self._is_in_pieces = _novelty.get(_opening(batch), 0) > _TOO_NOVEL
        enough, most = _PIECE if self._is_in_pieces else (_MOST_TAPED, _MOST_TAPED) if batch.is_taped else _UNTAPED
        if length < enough:
            batch.limit = min(max(2 * length, _BETWEEN_LOOKS), enough) * FIELDS
            return False
        if most == _MOST_TAPED:
            self._is_in_pieces, _novelty[_opening(batch)] = True, math.inf
        return length >= most or step is batch.log[0]

    def settle(self, batch: Batch, cost: float, runs: int, is_native: bool, is_hopeless: bool) -> None:
        """Learn from a batch that is about to run, whose program has come `runs` times."""
        length, first = len(batch.log) // FIELDS, batch.log[0]
        if batch.is_taped and not batch.follows_backward:
            self.longest = max(self.longest, length)
        if length >= _PIECE[0] and not self._is_in_pieces:
            if len(_novelty) > _MOST_OPENINGS:
                _novelty.clear()
            opening = _opening(batch)
            _novelty[opening] = _novelty.get(opening, 0) * _FADING + (runs == 1)
        self._is_in_pieces = self._is_in_pieces and batch.is_cut
        first.most_cost = max(first.most_cost, cost - batch.previews * _PREVIEW_COST)
        first.is_skipped = first.most_cost < _TRIVIAL_COST and runs > 2
        if is_native:
            self._waste, self._rests = max(self._waste - length, 0), _RESTS[0]
        elif runs == 1 or is_hopeless:
            self._waste += length
            if self._waste > _ALLOWANCE:
                self.rest, self._waste = self._waste * self._rests, 0
                self._rests = min(2 * self._rests, _RESTS[1])
