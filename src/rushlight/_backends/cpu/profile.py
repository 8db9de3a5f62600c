"""Where the time of a graph's plan goes, and which nodes it goes to."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.compiler import generate_code
from rushlight._backends.cpu.host_calls import HostCalls
from rushlight._backends.cpu.plan import Plan, after_passes, threads_to_plan_for
from rushlight._backends.cpu.runtime.allocation import allocate
from rushlight._backends.cpu.timing import Stopwatch, Timing
from rushlight._backends.executable import Executable
from rushlight._backends.loops.formulas import fixed
from rushlight._backends.loops.pieces import Piece as Piece
from rushlight._backends.loops.pieces import pieces_of
from rushlight._backends.loops.planner import plan_program
from rushlight._backends.loops.program import FIRST_EXTERNAL
from rushlight._core.errors import RushlightError
from rushlight._core.interpreters import Arguments
from rushlight._core.storage import Array
from rushlight._ir.graph import Node
from rushlight._ir.interpreter import run_node
from rushlight._ir.passes import with_sizes

_MOST_RUNS = 30
_ENOUGH_SECONDS = 0.5


class Profile(NamedTuple):
    arena_bytes: int
    scratch_bytes: int
    pieces: Sequence[Piece]
    timing: Timing | None  # of the fastest run; None if none got to its end


def profile(
    plan: Executable, inputs: Sequence[Array], most_seconds: float, values: Sequence[int] = ()
) -> Profile | None:
    """Plan the graph again, as a cached plan knows no nodes, and run it on copies of the inputs.

    A user's op may have effects, so it is not run, and gives zeros. A run is given up after `most_seconds`. None
    for an executable of another evaluator. A graph whose sizes vary is planned for those `values` alone.
    """
    if not isinstance(plan, Plan):
        return None
    graph = (
        after_passes(with_sizes(plan.graph, dict(zip(plan.graph.sizes, values, strict=True))))
        if values
        else plan.planned_graph
    )
    planned = plan_program(graph, plan.updates, host().machine, threads_to_plan_for())
    table = generate_code(planned, host()).table()
    sizes = [value.type.numel * value.dtype.itemsize for value in (*graph.parameters, *graph.outputs)]
    memory = [allocate(size, "the copies that are timed").array for size in sizes]
    for copy, array in zip(memory, inputs, strict=False):
        copy[: array.nbytes] = array.reshape(-1).view(np.uint8)
    scratch = fixed(planned.program.scratch_bytes)
    stopwatch = Stopwatch(table, dict(enumerate(memory, FIRST_EXTERNAL)) | planned.constants, scratch)
    call_host = functools.partial(HostCalls(planned.host_nodes, (), _run_without_effects).run, stopwatch.frame)
    timings: list[Timing] = []
    stop = time.perf_counter() + _ENOUGH_SECONDS
    with contextlib.suppress(RushlightError):
        while len(timings) < 2 or (len(timings) < _MOST_RUNS and time.perf_counter() < stop):
            if (timing := stopwatch.run(call_host, most_seconds)) is None:
                break
            timings.append(timing)
    program, fastest = planned.program, min(timings, key=lambda each: each.seconds, default=None)
    return Profile(fixed(program.arena_bytes), scratch, list(pieces_of(planned)), fastest)


def _run_without_effects(node: Node, args: Arguments) -> Sequence[Array]:
    if node.anywhere(lambda op: op.has_effect):
        return [np.zeros(value.shape, value.dtype._numpy) for value in node.results]
    return run_node(node, args)
