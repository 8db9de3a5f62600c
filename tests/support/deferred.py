"""Running a program once eagerly and once deferred, and comparing all that it yields."""

import contextlib
from unittest import mock

import rushlight
from rushlight._backends import cache
from rushlight._core import calls, pytree
from rushlight._jit.deferred import bundles, mode, pacing, recording, runner
from support.comparison import assert_same
from support.compiled import frozen


@contextlib.contextmanager
def having_seen_nothing():
    calls.forget_calls()
    with (
        mock.patch.object(mode._own, "deferral", recording.Recorder(), create=True),
        mock.patch.object(runner, "shared", runner.Runner()),
        mock.patch.object(bundles, "known", bundles.Bundles()),
        mock.patch.object(pacing, "_novelty", {}),
    ):
        yield


@contextlib.contextmanager
def fresh_deferred(impatient=True):
    """Deferred mode that has seen nothing yet. If `impatient`, it compiles whatever comes a third time."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(having_seen_nothing())
        if impatient:
            stack.enter_context(mock.patch.multiple(cache, SECONDS_PER_COMPILE=0, SECONDS_PER_OP=0))
            stack.enter_context(mock.patch.object(pacing, "_TRIVIAL_COST", 0))
        yield stack.enter_context(rushlight.deferred())


def agrees_with_eager(program, impatient=True):
    """`program` is a generator function. Gives the stats of its deferred run."""

    def run():
        rushlight.manual_seed(0)
        return pytree.flatten([frozen(each) for each in program()])

    expected, expected_spec = run()
    with fresh_deferred(impatient) as stats:
        got, spec = run()
    assert spec == expected_spec
    assert_same(got, expected)
    return stats
