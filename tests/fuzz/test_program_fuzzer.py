"""Random programs on PyTorch, on the reference evaluator and in native code.

python tests/fuzz/test_program_fuzzer.py FIRST COUNT [--mode compiled|dynamic|deferred|eager] [OPTIONS]
"""

import collections
import contextlib
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[1]))

from fuzz.campaign import parser_for, run_campaign
from fuzz.machines import some_machine
from fuzz.named_sizes import sizes_for_deferred, sizes_for_eager
from fuzz.program_steps import write_program
from fuzz.program_writer import globals_for
from fuzz.reach import counting
from support import guard_pages
from support.comparison import TOLERANCES, dtype_name, values
from support.deferred import having_seen_nothing
from support.native_eager import natively
from support.tracing import capture

import rushlight
from rushlight._backends import cache
from rushlight._backends.cpu import plan
from rushlight._backends.loops.lowering import RULES
from rushlight._jit.deferred import pacing

SMOOTH_TOLERANCE = 1e-9


def compiled(program, check, runs, counts):
    """The first two calls are traced, on the reference evaluator's kernels, and the others are native."""
    function = rushlight.compile(program, fullgraph=True)
    for call in range(2 + runs):
        check(function, call % runs)
    assert function.stats.native_calls == runs


def dynamic(program, check, runs, counts):
    """The sizes change at every call. Half of the programs have dynamic sizes from the start."""
    function = rushlight.compile(program, dynamic=runs % 2 == 0 or None)
    with counting(counts), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", ".*(reads a tensor's values|depends on values|keeps? changing)", rushlight.errors.CompileWarning
        )
        for run in range(runs):
            check(function, run)
    counts.update({"replays": function.stats.native_calls, "compiles": function.stats.compiles})


def deferred(program, check, runs, counts):
    """A graph is interpreted twice, and is native from then on."""

    def function(*arguments):
        before = counts["flushes with symbols"]
        with rushlight.deferred() as stats:
            results = program(*arguments)
        counts.update({"flushes": stats.flushes, "native flushes": stats.native_flushes, "compiles": stats.compiles})
        counts["calls with symbols"] += counts["flushes with symbols"] > before
        return results

    with (
        mock.patch.multiple(cache, SECONDS_PER_COMPILE=0, SECONDS_PER_OP=0),
        mock.patch.object(pacing, "_TRIVIAL_COST", 0),
        having_seen_nothing(),  # so that no program pays another's debt
        counting(counts),
    ):
        for run in range(runs):
            check(function, run)


def eager(program, check, runs, counts):
    """Each op that can is run as a plan of its own."""
    with natively() as launched:
        for run in range(runs):
            check(program, run)
    counts.update({"native ops": len(launched), "compiles": len(set(launched))})


ENGINES = {"compiled": compiled, "dynamic": dynamic, "deferred": deferred, "eager": eager}
SIZES_OF = {"dynamic": sizes_for_deferred, "deferred": sizes_for_deferred, "eager": sizes_for_eager}


def assert_agree(got, expected, is_rounded, is_smooth, what):
    assert (tuple(got.shape), dtype_name(got)) == (tuple(expected.shape), dtype_name(expected)), what
    one, other = values(got), values(expected)
    if one.tobytes() == other.tobytes():
        return
    if is_smooth:
        scale = np.abs(other[np.isfinite(other)]).max(initial=1.0)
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
    """Gives counts of what the calls did."""
    with some_machine(seed):
        writer, results = write_program(seed, SIZES_OF.get(mode))
        (program, generator), counts = defined(writer, results), collections.Counter()

        def check(function, run):
            counts["calls"] += 1
            generator.manual_seed(run)
            arguments = [writer.made(rushlight, each[run]) for each in writer.arguments.values()]
            for name, got in zip([*results, *writer.arguments], [*function(*arguments), *arguments], strict=True):
                if isinstance(got, rushlight.Tensor):
                    assert_agree(got, writer.scopes[run][name], name in writer.rounded, writer.is_smooth, name)

        try:
            ENGINES[mode](program, check, len(writer.scopes), counts)
        except Exception as error:
            error.add_note(f"in call {counts['calls'] - 1} of seed {seed}\n{writer.described(results)}")
            raise
    return counts


def _counts_of(seeds, mode):
    with guard_pages.guard_pages() if guard_pages.AVAILABLE else contextlib.nullcontext():
        return sum([check_program(seed, mode) for seed in seeds], collections.Counter())


@pytest.mark.parametrize("seed", range(20))
def test_compiled_programs(seed):
    check_program(seed)


def test_compiled_programs_stay_within_guard_pages():
    assert _counts_of(range(20, 35), "compiled")["calls"] == 15 * 4


def test_compiled_programs_are_replayed_at_new_sizes():
    counts = _counts_of(range(10), "dynamic")
    assert counts["replays"] > counts["calls"] / 4 > 2 * counts["compiles"]


def test_deferred_programs_are_served_by_executables_with_symbols():
    counts = _counts_of(range(30), "deferred")
    assert counts["calls with symbols"] > 0.6 * counts["calls"]
    assert min(counts[f"sizes {each}"] for each in ("on a bound", "one past a bound", "refused by a guard")) > 0


def test_eager_programs_share_their_plans_between_sizes():
    counts = _counts_of(range(8), "eager")
    assert counts["native ops"] > 1.5 * counts["compiles"] > 0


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
    options = parser_for(__doc__, ENGINES).parse_args()
    torch.set_num_threads(1)
    return run_campaign(lambda seed: check_program(seed, options.mode), options)


if __name__ == "__main__":
    sys.exit(main())
