"""Counting what the plans of a program do."""

import contextlib
from unittest import mock

from rushlight._backends.cpu import compiler
from rushlight._backends.loops.program import Jump, Kernel, Push
from rushlight._core.sizes import estimate


@contextlib.contextmanager
def planning():
    """Gives a list of all that is planned meanwhile."""
    found, plan = [], compiler.plan_program

    def record(*args):
        found.append(plan(*args))
        return found[-1]

    with mock.patch.object(compiler, "plan_program", record):
        yield found


def most_points(planned):
    """Of any one routine."""
    return max(estimate(call.work) for call in planned.calls)


def most_points_in_loops(planned):
    """Of any one routine that an iteration runs, or bytes that it pushes.

    Fills do not count, since one clears a gradient that does not exist yet, in the first iteration only.
    """
    steps, calls, points = planned.program.steps, iter(planned.calls), []
    for step in steps:
        own = [next(calls) for _ in step.tasks] if isinstance(step, Kernel) else []
        works = [estimate(call.work) for call in own if call.reads]
        points.append(step.size if isinstance(step, Push) else max(works, default=0))
    return max(
        max(points[step.target : at]) for at, step in enumerate(steps) if isinstance(step, Jump) and step.target < at
    )
