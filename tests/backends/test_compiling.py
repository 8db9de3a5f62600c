"""What other threads, and a fork, find while one thread compiles."""

import contextlib
import gc
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.deferred import fresh_deferred

import rushlight
from rushlight._backends.cache import ExecutableCache
from rushlight._backends.compiling import COLLECTION_THRESHOLD, SWITCH_INTERVAL, claiming, compiling
from rushlight._backends.cpu import compiler
from rushlight._backends.protocol import Evaluator

PATIENCE = 60


def settings():
    gc.collect(0)  # which ends any allowance for tapes and calls
    return sys.getswitchinterval(), gc.get_threshold()


@pytest.fixture(autouse=True)
def own_settings():
    interval, thresholds = settings()
    yield
    sys.setswitchinterval(interval)
    gc.set_threshold(*thresholds)


@pytest.fixture
def stalled(monkeypatch):
    """A context during which a call in another thread is stuck in the planner. It gives an event that frees it."""

    @contextlib.contextmanager
    def stall(call):
        has_begun, may_end, plan = threading.Event(), threading.Event(), compiler.plan_program

        def waiting(*args):
            if not has_begun.is_set():
                has_begun.set()
                assert may_end.wait(PATIENCE)
            return plan(*args)

        monkeypatch.setattr(compiler, "plan_program", waiting)
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(call)
            try:
                assert has_begun.wait(PATIENCE)
                yield may_end
            finally:
                may_end.set()
            job.result()

    return stall


def traced_twice(function, x):
    step = rushlight.compile(function, fullgraph=True)
    step(x), step(x)
    return step


def noisy(x):
    return (x + rushlight.rand(3)).floor()


def test_pythons_settings_change_until_the_last_compile_ends():
    gc.collect()
    sys.setswitchinterval(0.0041)
    before = settings()
    with compiling():
        with compiling():
            pass
        assert sys.getswitchinterval() == pytest.approx(SWITCH_INTERVAL)
        assert gc.get_threshold() == (COLLECTION_THRESHOLD, *before[1][1:])
    assert settings() == before


def test_the_programs_threshold_comes_back_after_new_calls_and_tapes_in_a_compile():
    gc.collect()
    before = gc.get_threshold()
    with compiling():
        sums = [rushlight.ones(size, 7, 3, requires_grad=True).sum() for size in range(200)]
    sums += [rushlight.ones(size, 7, 5).sum() for size in range(200)]
    gc.collect()
    assert gc.get_threshold() == before


def test_settings_that_the_program_chooses_are_kept():
    gc.set_threshold(0)
    with compiling():
        assert gc.get_threshold()[0] == 0
        sys.setswitchinterval(0.25)
    assert (sys.getswitchinterval(), gc.get_threshold()[0]) == (pytest.approx(0.25), 0)


def test_a_claim_ends_with_its_context():
    with pytest.raises(KeyError), claiming("work") as first:
        for _ in range(2):
            with claiming("work") as second, claiming("other work") as other:
                assert (first, second, other) == (True, False, True)
        raise KeyError
    with claiming("work") as again:
        assert again


def test_what_was_compiled_before_an_evaluator_changed_is_not_kept(monkeypatch):
    def outdated():
        monkeypatch.setattr(Evaluator, "_revision", Evaluator._revision + 1)
        return "old"

    cache = ExecutableCache()
    assert [cache.get_or_compile("key", each) for each in (outdated, lambda: "new", outdated)] == ["old", "new", "new"]


def test_other_threads_go_on_while_a_call_compiles(stalled):
    x = rushlight.arange(3.0)
    step, other = traced_twice(noisy, x), traced_twice(lambda x: noisy(x) * 2, x)
    with stalled(lambda: step(x)):
        assert step(x).tolist() == [0, 1, 2] and other(x).tolist() == [0, 2, 4]
        assert (step.stats.native_calls, other.stats.native_calls) == (0, 1)
    assert step(x).tolist() == [0, 1, 2]
    assert (step.stats.native_calls, step.stats.compiles) == (2, 1)


def test_other_threads_go_on_while_a_backward_pass_compiles(stalled):
    x = rushlight.ones(3, requires_grad=True)
    step = traced_twice(lambda x: (x * x).sum(), x)
    first, second = step(x), step(x)
    with stalled(first.backward):
        second.backward()
        assert x.grad.tolist() == [2, 2, 2]
    assert x.grad.tolist() == [4, 4, 4]


def test_other_threads_go_on_while_a_flush_compiles_and_run_it_if_they_need_it(stalled):
    def count(times):
        with rushlight.deferred():
            for _ in range(times):
                results.append(total.add_(1) * 2)
                results[-1].tolist()

    total, results = rushlight.zeros(3), []
    with fresh_deferred() as stats:
        with stalled(lambda: count(3)):
            assert results[-1].tolist() == [6, 6, 6]
            count(1)
            assert (stats.compiles, stats.native_flushes) == (0, 0)
        count(1)
        assert (stats.compiles, stats.native_flushes) == (0, 1)
    assert [each[0].item() for each in results] == [2, 4, 6, 8, 10]


@pytest.mark.skipif(sys.platform == "win32", reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_waits_for_a_compile(stalled):
    def in_child():
        assert settings() == before and step(x).tolist() == [0, 1, 2] and step.stats.compiles == 1
        assert traced_twice(lambda x: x * 3, x)(x).tolist() == [0, 3, 6]

    x, before = rushlight.arange(3.0), settings()
    step, child = traced_twice(noisy, x), multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    with stalled(lambda: step(x)) as may_end:
        threading.Timer(0.05, may_end.set).start()
        child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0
