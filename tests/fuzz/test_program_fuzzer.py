"""Random programs on PyTorch, on the reference evaluator and in native code.

python tests/fuzz/test_program_fuzzer.py FIRST COUNT [--mode compiled|deferred] [--guard-pages]
"""

import argparse
import contextlib
import dataclasses
import faulthandler
import gc
import random
import sys
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from fuzz.program_steps import write_program
from fuzz.program_writer import RUNS, globals_for
from support import guard_pages
from support.comparison import TOLERANCES, dtype_name, values
from support.deferred import having_seen_nothing
from support.tracing import capture

import rushlight
from rushlight._backends import cache
from rushlight._backends.cpu import plan
from rushlight._backends.loops import grouping
from rushlight._backends.loops.lowering import RULES
from rushlight._backends.loops.machine import Machine
from rushlight._core import threads
from rushlight._jit.deferred import pacing

MACHINES = Machine(16, 16), Machine(32, 16), Machine(64, 32)
SMOOTH_TOLERANCE = 1e-9


def compiled(program, check):
    """The first two calls are traced, on the reference evaluator's kernels, and the others are native."""
    function = rushlight.compile(program, fullgraph=True)
    for call in range(2 + RUNS):
        check(function, call)
    assert function.stats.native_calls == RUNS


def deferred(program, check):
    """A graph is interpreted twice, and is native from then on."""
    calls = []

    def function(*arguments):
        with rushlight.deferred() as stats:
            calls.append(stats)
            return program(*arguments)

    with (
        mock.patch.multiple(cache, SECONDS_PER_COMPILE=-1, SECONDS_PER_OP=0),
        mock.patch.object(pacing, "_TRIVIAL_COST", 0),
        having_seen_nothing(),  # so that no program pays another's debt
    ):
        for call in range(4 * RUNS):
            check(function, call)
    assert calls[-1].native_flushes or not calls[-1].flushes


ENGINES = {"compiled": compiled, "deferred": deferred}


@contextlib.contextmanager
def some_machine(seed):
    """Any vector width and thread count, with small kernels often split as large ones are. No plan goes to disk."""
    choose = random.Random(f"machine {seed}").choice
    target = dataclasses.replace(plan.host(), machine=choose(MACHINES))
    with (
        mock.patch.multiple(plan, host=lambda: target, digest=lambda graph: None),
        mock.patch.object(grouping, "WORTH_THREADS", choose([1, grouping.WORTH_THREADS])),
        mock.patch.object(threads, "_count", choose([1, 2, 2, 3])),
    ):
        yield


def assert_agree(got, expected, is_rounded, is_smooth, what):
    assert (tuple(got.shape), dtype_name(got)) == (tuple(expected.shape), dtype_name(expected)), what
    one, other = values(got), values(expected)
    if one.tobytes() == other.tobytes():
        return
    if is_smooth:
        scale = np.abs(other).max(initial=1.0)
        np.testing.assert_allclose(one, other, rtol=0, atol=SMOOTH_TOLERANCE * scale, err_msg=what)
    elif is_rounded:
        np.testing.assert_allclose(one, other, *TOLERANCES[dtype_name(expected)], err_msg=what)
    else:
        np.testing.assert_array_equal(one, other, err_msg=what)
        np.testing.assert_array_equal(np.signbit(one[one == 0]), np.signbit(other[other == 0]), f"zeros of {what}")


def defined(writer, results):
    names = globals_for(rushlight)
    exec(compile(writer.source(results), "<program>", "exec"), names)
    return names["program"], names["generator"]


def check_program(seed, mode="compiled"):
    writer, results = write_program(seed, is_interactive=mode == "deferred")
    program, generator = defined(writer, results)

    def check(function, call):
        run = call % RUNS
        generator.manual_seed(run)
        arguments = [writer.made(rushlight, each[run]) for each in writer.arguments.values()]
        found = zip([*results, *writer.arguments], [*function(*arguments), *arguments], strict=True)
        for name, got in found:
            if isinstance(got, rushlight.Tensor):
                what = f"{name} in call {call}"
                assert_agree(got, writer.scopes[run][name], name in writer.rounded, writer.is_smooth, what)

    try:
        with some_machine(seed):
            ENGINES[mode](program, check)
    except Exception as error:
        inputs = {name: writer.variable(name) for name, each in writer.arguments.items() if type(each[0]) is tuple}
        error.add_note(", ".join(f"{name}: {each.dtype}{list(each.shape)}" for name, each in inputs.items()))
        error.add_note(writer.source(results))
        raise


@pytest.mark.parametrize("mode", ENGINES)
@pytest.mark.parametrize("seed", range(20))
def test_programs(seed, mode):
    check_program(seed, mode)


@pytest.mark.skipif(not guard_pages.AVAILABLE, reason="needs mprotect")
@pytest.mark.parametrize("seed", range(20, 35))
def test_programs_stay_within_guard_pages(seed):
    with guard_pages.guard_pages():
        check_program(seed)


def test_the_programs_reach_every_primitive_that_has_native_code():
    unseen = set(RULES)
    for seed in range(1000):
        writer, results = write_program(seed)
        arguments = [writer.made(rushlight, each[0]) for each in writer.arguments.values()]
        graph, _ = capture(defined(writer, results)[0], *arguments)
        unseen -= {node.op for node in plan.after_passes(graph).all_nodes()}
        if not unseen:
            break
    assert not unseen


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--mode", choices=ENGINES, default="compiled")
    parser.add_argument("--guard-pages", action="store_true", help="crash on an access out of bounds")
    options = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("error")
    torch.set_num_threads(1)
    gc.freeze()  # PyTorch's many objects would slow each collection
    failed, started = [], time.process_time()
    with guard_pages.guard_pages() if options.guard_pages else contextlib.nullcontext():
        for seed in range(options.first, options.first + options.count):
            print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # which a crash leaves on the screen
            try:
                check_program(seed, options.mode)
            except Exception:
                failed.append(seed)
                print(f"seed {seed} failed\n{traceback.format_exc(limit=-3)}", flush=True)
    each = (time.process_time() - started) / max(options.count, 1)
    print(f"{options.count} programs at {1000 * each:.0f} ms of CPU each; the seeds that failed: {failed or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
