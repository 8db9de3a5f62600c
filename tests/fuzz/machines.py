"""Limits drawn at random, so that small cases take the paths of large ones and of other processors."""

import contextlib
import dataclasses
import random
from unittest import mock

from rushlight._backends.cpu import plan
from rushlight._backends.loops import early_terms, grouping, lowering, tight_loops
from rushlight._backends.loops.machine import Machine
from rushlight._core import threads
from rushlight._jit.deferred import backward, pacing, symbols
from rushlight._jit.dynamic import families

MACHINES = Machine(16, 16), Machine(32, 16), Machine(64, 32)
SHARED_LOOPS = {"TINY_BODY": 0, "LEAST_SHARED_BODY": 1, "SHARED_TIME_SLICE": 200_000}
NOTHING_BRIEF = {"BRIEF_CALL": 0, "BRIEF_UNSHARED": 0}


@contextlib.contextmanager
def some_machine(seed):
    """Any vector width and thread count, with small kernels often split and bounds tight. No plan goes to disk."""
    choose = random.Random(f"machine {seed}").choice
    target = dataclasses.replace(plan.host(), machine=choose(MACHINES))
    with (
        mock.patch.multiple(plan, host=lambda: target, digest=lambda graph: None),
        mock.patch.object(grouping, "WORTH_THREADS", choose([1, grouping.WORTH_THREADS])),
        mock.patch.object(threads, "_count", choose([1, 1, 1, 2, 3])),
        mock.patch.object(symbols, "_LEAST_BOUND", choose([2, 16, symbols._LEAST_BOUND])),
        mock.patch.multiple(families, **choose([{"_LEAST_BOUND": 16, "_ROOM": 2}, {"_ROOM": families._ROOM}])),
        mock.patch.multiple(tight_loops, **choose([{"TINY_BODY": tight_loops.TINY_BODY}, SHARED_LOOPS])),
        mock.patch.object(early_terms, "LEAST_BYTES", choose([0, early_terms.LEAST_BYTES])),
        mock.patch.object(lowering, "WIDE_PIECE", choose([1, lowering.WIDE_PIECE])),
        mock.patch.multiple(grouping, **choose([{"BRIEF_CALL": grouping.BRIEF_CALL}, NOTHING_BRIEF])),
    ):
        yield


@contextlib.contextmanager
def short_pieces():
    """A few dozen ops make a recording or a tape that is cut into pieces."""
    with (
        mock.patch.multiple(pacing, _PIECE=(8, 24), _UNTAPED=(16, 64), _MOST_TAPED=40, _BETWEEN_LOOKS=4),
        mock.patch.multiple(backward, _ALWAYS_WHOLE=16, _PIECE=(6, 16), _MOST_EDGES=6),
    ):
        yield
