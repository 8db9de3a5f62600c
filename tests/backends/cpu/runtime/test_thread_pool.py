"""Parallel kernels, and the life of the workers. Time limits here only turn a hang into a failure."""

import os
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from backends.cpu.runtime.handwritten_routines import (
    FIRST,
    SECOND,
    bind,
    executable_of,
    integers,
    no_host_call,
    parallel,
    serial,
    task,
)

from rushlight._backends.cpu.runtime import pool
from rushlight._backends.loops.program import ALIGNMENT, SCRATCH, Address, HostCall
from rushlight._core.threads import get_num_threads, set_num_threads

PATIENCE = 60


@pytest.fixture(autouse=True)
def fresh_pool():
    before = get_num_threads()
    pool.dismiss_shared_pool()
    yield
    pool.dismiss_shared_pool()
    set_num_threads(before)


def workers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("rushlight-")]


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def relay(kernels=60, rows=240):
    """Each kernel adds 2 to every row, through scratch, and splits the rows differently from the last."""
    steps = []
    for index in range(kernels):
        blocks = (2, 3, 5, 16, 120)[index % 5]
        scratch = Address(SCRATCH, 0, unit_bytes=8 * rows // blocks)
        tasks = task("increment", scratch, FIRST, rows=rows), task("increment", FIRST, scratch, rows=rows)
        steps.append(parallel(*tasks, blocks=blocks))
    return executable_of(*steps, scratch_bytes=8 * rows // 2)


def check_relay(frame, runs):
    values = np.arange(240)
    bind(frame, values)
    for _ in range(runs):
        assert frame.run(no_host_call)
    np.testing.assert_array_equal(values, np.arange(240) + 120 * runs)


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
@pytest.mark.parametrize("spin_seconds", [pool.SPIN_SECONDS, 0], ids=["spinning", "sleeping"])
def test_every_block_runs_once_between_barriers(threads, spin_seconds, monkeypatch):
    monkeypatch.setattr(pool, "SPIN_SECONDS", spin_seconds)
    set_num_threads(threads)
    check_relay(relay().frame(), runs=100)


def test_threads_start_on_their_own_share_with_their_own_scratch():
    set_num_threads(3)
    everyone, first_blocks = threading.Barrier(3, timeout=PATIENCE), {}

    def meet(operands, begin, end):
        if threading.current_thread() not in first_blocks:
            first_blocks[threading.current_thread()] = begin, operands[0]
            everyone.wait()

    frame = executable_of(parallel(task(meet, Address(SCRATCH), rows=9), blocks=9), scratch_bytes=1000).frame()
    for _ in range(3):
        first_blocks.clear()
        frame.run(no_host_call)
        blocks, scratch = zip(
            *(first_blocks[thread] for thread in [threading.current_thread(), *workers()]), strict=True
        )
        assert blocks == (0, 3, 6)
        assert all(address % ALIGNMENT == 0 for address in scratch)
        assert (np.diff(scratch) >= 1000).all()
        wait_until(lambda: all(seat.asleep for seat in pool.shared_pool()._seats[1:]))


def test_a_stalled_worker_loses_the_rest_of_its_share_and_wakes_the_caller():
    set_num_threads(2)
    claimed, by_caller = threading.Event(), []

    def stall(operands, begin, end):
        if threading.current_thread() in workers():
            claimed.set()
            wait_until(lambda: pool.shared_pool()._seats[0].asleep)
        else:
            claimed.wait(PATIENCE)
            by_caller.append(begin)

    assert executable_of(parallel(task(stall, rows=6), blocks=6)).frame().run(no_host_call)
    assert by_caller == [0, 1, 2, 5, 4]


def test_kernels_finish_when_no_worker_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    set_num_threads(4)
    check_relay(relay().frame(), runs=2)


@pytest.mark.parametrize("bad_row", [0, 7])
def test_a_failure_in_any_block_ends_the_run(bad_row):
    set_num_threads(2)
    checked, after, calls = np.zeros(8, np.int64), np.zeros(8, np.int64), []
    kernel = parallel(task("check", FIRST, rows=8), task("increment", SECOND, SECOND, rows=8), blocks=8)
    frame = bind(executable_of(kernel, HostCall(0)).frame(), checked, after)
    checked[bad_row] = -1
    assert not frame.run(calls.append)
    assert (after[bad_row], calls) == (0, [])
    checked[bad_row] = 0
    assert frame.run(calls.append)


def test_workers_start_lazily_and_follow_the_thread_count():
    set_num_threads(3)
    counter = integers(0)
    bind(executable_of(serial(task("increment", FIRST, FIRST))).frame(), counter).run(no_host_call)
    frame = relay().frame()
    assert not workers()
    for threads in (3, 5, 1, 2):
        set_num_threads(threads)
        check_relay(frame, runs=3)
        assert len(workers()) == threads - 1


def test_an_idle_pool_sleeps_and_wakes_for_more():
    set_num_threads(3)
    frame = relay().frame()
    for _ in range(2):
        check_relay(frame, runs=1)
        wait_until(lambda: all(seat.asleep for seat in pool.shared_pool()._seats[1:]))


def test_a_second_caller_runs_alone_while_the_pool_is_held():
    set_num_threads(2)
    holding, finished, runners = threading.Event(), threading.Event(), set()

    def hold(*_):
        holding.set()
        finished.wait(PATIENCE)

    holder = executable_of(parallel(task(hold), blocks=2)).frame()
    second = executable_of(parallel(task(lambda *_: runners.add(threading.get_ident()), rows=8), blocks=8)).frame()
    with ThreadPoolExecutor(1) as executor:
        held = executor.submit(holder.run, no_host_call)
        holding.wait(PATIENCE)
        assert second.run(no_host_call)
        assert not held.done()
        finished.set()
    assert runners == {threading.get_ident()}


def test_frames_run_at_once_while_the_thread_count_changes():
    executable = relay()
    with ThreadPoolExecutor(3) as executor:
        runs = [executor.submit(check_relay, executable.frame(), 200) for _ in range(3)]
        for threads in (2, 4, 1, 3, 2):
            set_num_threads(threads)
            time.sleep(0.005)
        for run in runs:
            run.result(PATIENCE)


def run_script(body):
    prelude = "from backends.cpu.runtime.test_thread_pool import *\nset_num_threads(3)\nframe = relay().frame()\n"
    command = [sys.executable, "-W", "error", "-c", prelude + textwrap.dedent(body)]
    result = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_both_sides_of_a_fork_get_workers():
    run_script("""
        check_relay(frame, runs=2)
        child = os.fork()
        check_relay(frame, runs=2)
        assert len(workers()) == 2
        if child:
            assert os.waitpid(child, 0)[1] == 0
    """)


def test_exit_is_clean_while_a_daemon_thread_uses_the_pool():
    run_script("""
        threading.Thread(target=check_relay, args=(frame, 10**9), daemon=True).start()
        wait_until(workers)
    """)
