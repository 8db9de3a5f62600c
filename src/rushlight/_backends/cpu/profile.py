"""Where the time of a graph's plan goes, and which nodes it goes to."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.compiler import generate_code
from rushlight._backends.cpu.host_calls import HostCalls
from rushlight._backends.cpu.plan import Plan, after_passes, threads_to_plan_for
from rushlight._backends.cpu.runtime.allocation import allocate
from rushlight._backends.cpu.timing import Stopwatch, Timing
from rushlight._backends.executable import Executable
from rushlight._backends.loops.planner import Planned, plan_program
from rushlight._backends.loops.program import FIRST_EXTERNAL, HostCall, Kernel, Program
from rushlight._core.errors import RushlightError
from rushlight._core.interpreters import Arguments
from rushlight._core.storage import Array
from rushlight._ir.graph import Node
from rushlight._ir.interpreter import run_node
from rushlight._ir.passes import with_sizes

_MOST_RUNS = 30
_ENOUGH_SECONDS = 0.5


class Piece(NamedTuple):
    """A task, or a host call."""

    kind: str
    results: Sequence[Node]
    nodes: Sequence[Node]  # those, and the ones that are computed on the way
    flops: int


class Profile(NamedTuple):
    program: Program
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
    stopwatch = Stopwatch(table, dict(enumerate(memory, FIRST_EXTERNAL)) | planned.constants)
    call_host = functools.partial(HostCalls(planned.host_nodes, (), _run_without_effects).run, stopwatch.frame)
    timings: list[Timing] = []
    stop = time.perf_counter() + _ENOUGH_SECONDS
    with contextlib.suppress(RushlightError):
        while len(timings) < 2 or (len(timings) < _MOST_RUNS and time.perf_counter() < stop):
            if (timing := stopwatch.run(call_host, most_seconds)) is None:
                break
            timings.append(timing)
    return Profile(planned.program, list(_pieces(planned)), min(timings, key=lambda each: each.seconds, default=None))


def _run_without_effects(node: Node, args: Arguments) -> Sequence[Array]:
    if node.anywhere(lambda op: op.has_effect):
        return [np.zeros(value.shape, value.dtype._numpy) for value in node.results]
    return run_node(node, args)


def _pieces(planned: Planned) -> Iterator[Piece]:
    stored = {node for call in planned.calls for node in call.origins} | {each.node for each in planned.host_nodes}
    calls = iter(planned.calls)
    for step in planned.program.steps:
        if isinstance(step, HostCall):
            node = planned.host_nodes[step.index].node
            yield Piece("skipped" if node.anywhere(lambda op: op.has_effect) else "fallback", [node], [node], 0)
        elif isinstance(step, Kernel):
            for _, call in zip(step.tasks, calls, strict=False):
                code, flops = getattr(call.routine, "code", call.routine), getattr(call.routine, "flops", 0)
                yield Piece(type(code).__name__.lower(), call.origins, _with_inlined(call.origins, stored), flops)


def _with_inlined(results: Sequence[Node], stored: Collection[Node]) -> list[Node]:
    """A node that no piece stores is computed anew in each that needs it. The furthest from the results come first."""
    found: dict[Node, None] = {}
    pending = list(results)
    while pending:
        if (node := pending.pop()) not in found:
            found[node] = None
            sources = (operand.node for operand in node.operands if operand.node is not None)
            pending += [source for source in sources if source not in stored and not source.subgraphs]
    return list(reversed(found))
