"""What is known of the calls whose arguments look alike, and whether to trace the next one."""

from __future__ import annotations

import math
from collections.abc import Hashable
from types import MethodType
from typing import Any

from rushlight._jit.guards.executed import Executed
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.evidence import Evidence
from rushlight._jit.replay.study import Entry, Study, Trace, Unsettled
from rushlight._jit.signatures import describe

_MOST_ENTRIES = 8
_MOST_TRACES_IN_A_ROW = 10
_FREE_FAILURES = 2
_LONGEST_REST = 4**8


class Calls:
    """The calls of one signature. `objects` are those whose ids are in it."""

    def __init__(self, objects: list[Any], cause: str, executed: Executed) -> None:
        self.executed = executed  # the code that the next trace is expected to keep within
        self.subjects = [id(each.__self__ if type(each) is MethodType else each) for each in objects]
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
        self._was_unsettled = self._had_obstacle = False

    @property
    def is_endless(self) -> bool:
        return self.traces >= _MOST_TRACES_IN_A_ROW

    def learn(self, study: Study, trace: Trace, snapshot: Snapshot, expected: Entry | None) -> bool:
        """Add an entry for a trace, which is confirmed if an earlier trace agrees.

        `expected` is an entry whose guards held for this call. False if the snapshot was taken before all the code was
        known, and so may lack something.
        """
        is_complete = self.executed.covers(trace.executed)
        is_same_code = is_complete and trace.executed.covers(self.executed)
        self.executed = trace.executed if is_complete else self.executed | trace.executed
        if trace.recorder.problem is not None:
            raise trace.recorder.problem
        # An obstacle may lie in code that only set things up, so it counts once it has come again.
        obstacle = trace.watcher.obstacle or snapshot.obstacle
        had_obstacle, self._had_obstacle = self._had_obstacle, trace.watcher.obstacle is not None
        if obstacle is not None and (is_same_code or (had_obstacle and self._had_obstacle)):
            raise obstacle
        evidence, entry = Evidence(trace.recorder, describe(trace.result)), None
        was_unsettled, self._was_unsettled = self._was_unsettled, False
        try:
            if is_complete and obstacle is None:
                entry = study.entry(trace, snapshot, evidence, self._assigned)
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
        return is_complete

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
