"""What is known of the calls whose arguments look alike, and whether to trace the next one."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

from rushlight._jit.evidence import Evidence
from rushlight._jit.places import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.recorder import Recorder
from rushlight._jit.signatures import describe
from rushlight._jit.study import Entry, Study, Unsettled

_MOST_ENTRIES = 8
_MOST_TRACES_IN_A_ROW = 10
_FREE_FAILURES = 2
_LONGEST_REST = 4**8


class Calls:
    """The calls of one signature. `objects` are those whose ids are in it."""

    def __init__(self, objects: list[Any], cause: str) -> None:
        self.cause = cause  # of the traces since the last replay
        self.entries: list[Entry] = []  # replaced, never changed, as other threads may be reading it
        self.traces = 0  # of replayable calls, since the last replay
        self.contradictions = 0  # since the last replay
        self.rest: float = 0  # the calls to run deferred before tracing again
        self.problem: Unreplayable | None = None  # the latest
        self._objects = objects
        self._evidence: list[Evidence] = []
        self._assigned: dict[Hashable, Any] = {}
        self._failures = 0  # in a row
        self._was_unsettled = False

    @property
    def is_endless(self) -> bool:
        return self.traces >= _MOST_TRACES_IN_A_ROW

    def learn(
        self, study: Study, recorder: Recorder, snapshot: Snapshot | None, result: Any, expected: Entry | None
    ) -> None:
        """Add an entry for a trace, which is confirmed if an earlier trace agrees.

        `snapshot` is None if it was taken before all the code was known, and so may lack something. `expected` is an
        entry whose guards held for this call.
        """
        evidence, entry = Evidence(recorder, describe(result)), None
        was_unsettled, self._was_unsettled = self._was_unsettled, False
        try:
            if snapshot is not None:
                entry = study.entry(recorder, snapshot, result, evidence, self._assigned)
        except Unsettled:
            self._was_unsettled = True
            if was_unsettled:
                raise
        self.traces += 1
        if not self.is_endless:
            self._failures = 0
        if entry is not None and expected is not None and evidence.assumptions == expected.evidence.assumptions:
            self._compare(evidence, expected)
        agreeing = [each for each in self._evidence if evidence.difference(each) is None]
        for each in agreeing:
            evidence.confirm(each)
        self._evidence = [evidence, *(each for each in self._evidence if each not in agreeing)][:_MOST_ENTRIES]
        if entry is not None:
            entry.is_confirmed, entry.pins = bool(agreeing), evidence.pins()
            others = sorted(self.entries, key=lambda each: each.replay.plan is None)
            self.entries = [entry, *others][:_MOST_ENTRIES]

    def _compare(self, evidence: Evidence, expected: Entry) -> None:
        """A cache explains one contradiction, and so does an argument that is also reached in another way."""
        difference = evidence.difference(expected.evidence)
        if difference is None or not expected.is_confirmed:
            self.entries = [each for each in self.entries if each is not expected]
        if difference is not None:
            self._evidence = []
            self.contradictions += 1
            if self.contradictions > 1:
                self.give_up()  # further traces would agree by chance, sooner or later
                raise difference

    def back_off(self) -> None:
        """The cause of a failure may pass, so tracing is tried again, but ever more rarely."""
        self._failures += 1
        if self._failures > _FREE_FAILURES:
            self.rest = max(self.rest, min(4 ** (self._failures - 1), _LONGEST_REST))

    def give_up(self) -> None:
        self.entries, self.rest = [], math.inf
