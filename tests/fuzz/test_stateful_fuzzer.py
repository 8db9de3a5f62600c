"""Drives an eager and a compiled or deferred copy of a random training step, and changes things between the calls.

python tests/fuzz/test_stateful_fuzzer.py FIRST COUNT [--mode compiled|dynamic|deferred] [OPTIONS]
"""

import collections
import contextlib
import math
import sys
import warnings
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from fuzz.campaign import parser_for, run_campaign
from fuzz.machines import short_pieces, some_machine
from fuzz.reach import counting
from fuzz.stateful_changes import CHANGES
from fuzz.stateful_sequences import SEQUENCE_CHANGES, SequenceTraining
from fuzz.stateful_training import Training
from support import guard_pages
from support.deferred import having_seen_nothing
from support.native_eager import natively

import rushlight as rl
from rushlight._backends import cache
from rushlight._backends.cpu.evaluator import NativeEvaluator
from rushlight._backends.reference import ReferenceEvaluator
from rushlight.errors import CompileWarning, RushlightError


class Mode(NamedTuple):
    make_training: type
    changes: list
    calls: int
    chance_of_a_change: float


# Deferred mode takes more calls to compile after a change, and its sizes change at every call.
MODES = {
    "compiled": Mode(Training, CHANGES, 32, 0.3),
    "dynamic": Mode(SequenceTraining, SEQUENCE_CHANGES, 28, 0.1),
    "deferred": Mode(SequenceTraining, SEQUENCE_CHANGES, 20, 0.1),
}
_QUIET_CALLS = 3  # at the start, and mostly after a change, so that the next one meets a replay


class Difference(AssertionError):
    pass


class Seen(NamedTuple):
    """A tensor after a call."""

    kind: tuple
    values: np.ndarray


def _as_it_is(function):
    return function


def _calls(seed, mode, compile, context):
    """For each call: the program, the changes made before it, and everything by name after it."""
    random = Random(seed)
    rl.manual_seed(seed)
    make_training, possible, calls, chance = MODES[mode]
    training, quiet = make_training(random, compile), _QUIET_CALLS
    try:
        for _ in range(calls):
            changes, quiet = [], quiet - 1
            if quiet < 0 and random.random() < chance:
                changes, quiet = random.sample(possible, random.choice([1, 1, 2])), random.choice([0, 2, _QUIET_CALLS])
            with context():
                for change in changes:
                    change(training, random)
            batch, results = training.batch(), {}
            try:
                with context():
                    results = training.call(batch)
            except (RushlightError, ValueError) as error:
                results = {"error": f"{type(error).__name__}: {error.args[0]}"}
            x, target, _ = batch
            others = {"x": x, "x.grad": x._grad, "target": target, "generator": rl.default_generator._state}
            yield training, [change.__name__ for change in changes], results | others | training.state()
    finally:
        for handle in training.handles:
            handle.remove()


def _seen(value):
    if not isinstance(value, rl.Tensor):
        return value
    return Seen((type(value), value.dtype, value.shape, value.stride(), value.requires_grad), value._array.copy())


def _disagreement(got, expected, tolerance):
    if type(got) is not Seen or type(expected) is not Seen:
        return type(got) is not type(expected) or got != expected
    if got.kind != expected.kind:
        return True
    if got.values.tobytes() == expected.values.tobytes():
        return False
    if got.values.dtype.kind != "f":
        return True
    tolerance = max(tolerance, 1000 * np.finfo(got.values.dtype).eps)
    largest = np.abs(expected.values[np.isfinite(expected.values)]).max(initial=1)
    return not np.allclose(got.values, expected.values, 0, tolerance * largest, equal_nan=True)


@contextlib.contextmanager
def _engine(seed, mode, is_native, counts):
    """The `compile` and the context of a mode. Deferred graphs are compiled once they recur."""
    functions = []

    def compile(function):
        functions.append(rl.compile(function, verify=7 if seed % 5 == 3 else None))
        return functions[-1]

    @contextlib.contextmanager
    def deferred():
        with rl.deferred() as stats:
            yield
        counts.update({"flushes": stats.flushes, "planned flushes": stats.native_flushes, "compiles": stats.compiles})

    with contextlib.ExitStack() as patches:
        if not is_native:  # guards and replay are tested as ever, without LLVM's time
            patches.enter_context(mock.patch.object(NativeEvaluator, "compile", ReferenceEvaluator.compile))
        price = 0 if seed % 2 == 0 or mode == "deferred" else math.inf
        patches.enter_context(mock.patch.multiple(cache, SECONDS_PER_COMPILE=price, SECONDS_PER_OP=0))
        patches.enter_context(having_seen_nothing())  # no case follows another
        patches.enter_context(counting(counts))
        if mode == "deferred":
            patches.enter_context(some_machine(seed))
            if seed % 3 == 0:
                patches.enter_context(short_pieces())
        yield (_as_it_is, deferred) if mode == "deferred" else (compile, contextlib.nullcontext)
    counts["replays"] += sum(each.stats.native_calls for each in functions)


def run_case(seed, mode="compiled", is_native=True):
    """Raise `Difference` unless the copies agree after every call. Gives counts of what the calls did."""
    counts, history = collections.Counter({"native cases": int(is_native), "calls": MODES[mode].calls}), []
    with warnings.catch_warnings(), natively(False):
        warnings.filterwarnings("ignore", category=CompileWarning)
        warnings.filterwarnings("error", ".*(building its guards|the compiler) failed", CompileWarning)
        eager = [
            {name: _seen(value) for name, value in state.items()}
            for _, _, state in _calls(seed, mode, _as_it_is, contextlib.nullcontext)
        ]
        with _engine(seed, mode, is_native, counts) as engine, contextlib.closing(_calls(seed, mode, *engine)) as calls:
            for call, (expected, (training, changes, state)) in enumerate(zip(eager, calls, strict=True)):
                history += [f"{name} before call {call}" for name in changes]
                for name in {"error": None} | expected | state:
                    got, wanted = _seen(state.get(name, "absent")), expected.get(name, "absent")
                    if _disagreement(got, wanted, 1e-9 if training.is_exact else 3e-4):
                        raise Difference(
                            f"seed {seed}, {mode} {training.style}: {name} differs after call {call}\n"
                            f"got {got}\nexpected {wanted}\nafter {', '.join(history) or 'no change'}"
                        )
                # Rounding must not add up over the calls. No guard sees these writes.
                for name, wanted in expected.items():
                    if type(wanted) is Seen and state[name]._array.flags.writeable:
                        state[name]._array[...] = wanted.values
                counts["errors"] += "error" in state
    counts["changes"] = len(history)
    return counts


def test_a_compiled_case_in_native_code():
    counts = run_case(0)
    assert counts["replays"] > counts["calls"] / 4


def test_deferred_cases_in_native_code_reach_symbols_pieces_and_previews():
    with guard_pages.guard_pages() if guard_pages.AVAILABLE else contextlib.nullcontext():
        counts = sum([run_case(seed, "deferred") for seed in range(4)], collections.Counter())
    assert counts["flushes with symbols"] > counts["calls"] / 2
    assert min(counts["pieces of tapes"], counts["stretches of tapes"], counts["previews"]) > 0


@pytest.mark.parametrize("mode", ["compiled", "deferred"])
@pytest.mark.parametrize("seed", range(6, 9))
def test_cases_with_interpreted_plans(seed, mode):
    assert run_case(seed, mode, is_native=False)["changes" if mode == "compiled" else "planned flushes"] > 0


def test_a_compiled_case_whose_sizes_change():
    assert run_case(7, "dynamic", is_native=False)["replays"] > 0


def test_a_dropped_guard_is_found():
    with mock.patch("rushlight._jit.guards.check.Guard._rows_are_equal", lambda self: True), pytest.raises(Difference):
        for seed in range(5):
            run_case(seed, is_native=False)


def main():
    parser = parser_for(__doc__, MODES)
    parser.add_argument(
        "--native-every",
        type=int,
        default=1,
        metavar="N",
        help="compile to machine code only for seeds that N divides, and interpret the other cases' graphs",
    )
    options = parser.parse_args()
    return run_campaign(lambda seed: run_case(seed, options.mode, seed % options.native_every == 0), options)


if __name__ == "__main__":
    sys.exit(main())
