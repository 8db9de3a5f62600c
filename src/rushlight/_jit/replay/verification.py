"""Tracing a call that could have been replayed, to find what has changed where no guard can see."""

from __future__ import annotations

import collections

from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.evidence import Evidence
from rushlight._jit.replay.study import Entry, Trace
from rushlight._jit.signatures import describe, exact, value_key


def departure(entry: Entry, trace: Trace, before: Snapshot) -> Unreplayable | None:
    """How a call that has just been recorded differs from what the entry would have done for it."""
    recorder = trace.recorder
    if recorder.problem is not None:
        return recorder.problem
    if recorder.assumptions != entry.evidence.assumptions:  # the entry's own checks would have refused the call
        return None
    evidence, changes = Evidence(recorder, describe(trace.result)), list(before.changes())
    for path, place, _ in changes:
        if place is None or place.key not in entry.assigned:
            return Unreplayable(f"it changes {path}, which a replay would not do", trace.executed.line_naming(path))
    evidence.constants = collections.Counter(value_key(value) for _, _, value in changes if exact(value))
    return evidence.difference(entry.evidence)
