"""The driver on one thread: kernels, addresses, control flow, the stack, and returns to Python."""

import _thread
import threading
import weakref
from itertools import pairwise

import numpy as np
import pytest
from backends.cpu.runtime.handwritten_routines import (
    FIRST,
    SECOND,
    THIRD,
    bind,
    executable_of,
    integers,
    no_host_call,
    parallel,
    serial,
    task,
)

from rushlight._backends.cpu.codegen.driver import driver_module
from rushlight._backends.cpu.codegen.driver_records import CACHE_LINE, WORKSPACE_GAP
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.runtime.arenas import IDLE
from rushlight._backends.cpu.runtime.entry_points import load_driver
from rushlight._backends.loops.program import ALIGNMENT, ARENA, SCRATCH, Address, HostCall, Jump, Kernel, Pop, Push

FLAG = Address(ARENA)
INCREMENT = task("increment", FIRST, FIRST)


@pytest.fixture(autouse=True)
def one_thread(threads):
    threads(1)


def test_slots_keep_their_values_and_can_be_changed():
    one, other = integers(0), integers(10)
    frame = bind(executable_of(serial(INCREMENT)).frame(), one)
    assert frame.run(no_host_call) is True
    frame.run(no_host_call)
    frame.slots[FIRST.slot] = other.ctypes.data
    frame.run(no_host_call)
    assert (one[0], other[0]) == (2, 11)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [serial()],
        [serial(task("increment", FIRST, FIRST, rows=0))],
        [Kernel((INCREMENT,), units=0, blocks=2)],
        [Kernel((INCREMENT,), units=0, blocks=0)],
        [Push(FLAG, 0), Pop(FLAG, 0)],
    ],
)
def test_nothing_to_do(steps):
    assert executable_of(*steps).frame().run(no_host_call)


def test_thousands_of_tasks_run_in_order():
    values = np.zeros(3001, np.int64)
    chain = [task("increment", FIRST._replace(offset=8 * i + 8), FIRST._replace(offset=8 * i)) for i in range(3000)]
    bind(executable_of(serial(*chain[:2000]), *map(serial, chain[2000:])).frame(), values).run(no_host_call)
    np.testing.assert_array_equal(values, np.arange(3001))


@pytest.mark.parametrize(("units", "blocks"), [(1, 1), (7, 1), (12, 4), (7, 3), (5, 5), (3, 8)])
def test_blocks_take_their_rows_and_skip_empty_ranges(units, blocks):
    extents, calls = (1, 2, 24, 35, 2**40 + 1), []
    tasks = [task(lambda _, begin, end, rows=rows: calls.append((rows, begin, end)), rows=rows) for rows in extents]
    executable_of(Kernel(tuple(tasks), units, blocks)).frame().run(no_host_call)

    bounds = pairwise(units * block // blocks for block in range(blocks + 1))
    ranges = [(rows, rows * first // units, rows * end // units) for first, end in bounds for rows in extents]
    assert calls == [(rows, begin, end) for rows, begin, end in ranges if begin < end]


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_task_may_have_any_number_of_operands(blocks):
    seen = []
    wide = task(lambda operands, *_: seen.extend(operands[:2000]), *(Address(FIRST.slot, i) for i in range(2000)))
    frame = executable_of(Kernel((wide,), blocks, blocks)).frame()
    frame.slots[FIRST.slot] = 2**47
    frame.run(no_host_call)
    assert seen == [2**47 + i for i in range(2000)]


def test_scratch_moves_back_with_the_block():
    seen = []
    probe = task(lambda operands, *_: seen.append(operands[:2]), Address(SCRATCH), Address(SCRATCH, 64, 16), rows=9)
    executable_of(Kernel((probe,), units=9, blocks=3), scratch_bytes=112).frame().run(no_host_call)
    assert [moved - start for start, moved in seen] == [64, 64 - 3 * 16, 64 - 6 * 16]
    assert seen[0][0] % ALIGNMENT == 0


def arena_in_run(frame, meanwhile=lambda: None):
    seen = []
    frame.run(lambda _: (seen.append(frame.view(Address(ARENA), 164)), meanwhile()))
    return seen[0]


def test_runs_share_an_aligned_arena_with_slack_unless_they_overlap():
    first, second = (executable_of(HostCall(0), arena_bytes=100).frame() for _ in range(2))
    inner = []
    outer = arena_in_run(first, lambda: inner.append(arena_in_run(second)))
    assert outer.size == 164
    assert outer.ctypes.data % ALIGNMENT == 0
    assert not np.shares_memory(outer, inner[0])
    assert np.shares_memory(arena_in_run(first), arena_in_run(second))


def test_an_arena_goes_with_the_frame_that_it_grew_for():
    size = 1 + max((each.array.size for arena in IDLE for each in arena.memory.values()), default=164)
    frame = executable_of(HostCall(0), arena_bytes=size).frame()
    memory = weakref.ref(arena_in_run(frame).base)
    assert memory() is not None
    del frame
    assert memory() is None


@pytest.mark.parametrize(("field", "lead"), [("arena_bytes", 0), ("scratch_bytes", WORKSPACE_GAP + CACHE_LINE)])
def test_an_impossible_allocation_gives_its_size(field, lead):
    with pytest.raises(MemoryError, match=f"cannot allocate {10**18 + lead:,} bytes"):
        executable_of(**{field: 10**18}).frame().run()
    with pytest.raises(MemoryError, match="cannot allocate"):
        executable_of(**{field: 10**24}).frame().run()


@pytest.mark.parametrize("blocks", [1, 2])
def test_a_failed_check_ends_its_block_and_the_run(blocks):
    checked, after, later = integers(-1, -1), integers(0, 0), integers(0)
    kernel = Kernel((task("check", FIRST, rows=2), task("increment", SECOND, SECOND, rows=2)), 2, blocks)
    frame = bind(executable_of(kernel, serial(task("increment", THIRD, THIRD))).frame(), checked, after, later)
    assert frame.run(no_host_call) is False
    assert not after.any()
    assert not later.any()
    checked[:] = 0
    assert frame.run(no_host_call) is True
    assert later[0] == 1


def test_host_calls_see_and_change_memory():
    values, calls = integers(5, 0), []
    middle, last = Address(ARENA, 8), FIRST._replace(offset=8)
    steps = serial(task("increment", middle, FIRST)), HostCall(4), serial(task("increment", last, middle)), HostCall(0)
    frame = bind(executable_of(*steps).frame(), values)

    def double(index):
        calls.append(index)
        frame.view(middle if index == 4 else last, 8).view(np.int64)[0] *= 2

    assert frame.run(double)
    assert calls == [4, 0]
    assert values[1] == 26
    assert frame.view(SECOND, 0).size == 0


@pytest.mark.parametrize(("flag", "expected"), [(0, [1]), (1, [0]), (255, [0])])
def test_a_branch(flag, expected):
    calls = []
    flags = np.array([1, flag, 1], np.uint8)
    executable = executable_of(Jump(3, unless=FIRST._replace(offset=1)), HostCall(0), Jump(4), HostCall(1))
    bind(executable.frame(), flags).run(calls.append)
    assert calls == expected


@pytest.mark.parametrize("cost", [1.0, 1e9, 1e30])
def test_the_stack_grows_and_survives_pauses(cost):
    """The first loop starts at step 0 and pushes a counter; the second pops each value."""
    length = 30_000
    forward, backward, top = integers(length), integers(length), integers(0)
    executable = executable_of(
        Push(FIRST, 8),
        serial(task("count_down", FIRST, FLAG, cost=cost)),
        Jump(4, unless=FLAG),
        Jump(0),
        Pop(THIRD, 8),
        HostCall(0),
        serial(task("count_down", SECOND, FLAG)),
        Jump(9, unless=FLAG),
        Jump(4),
    )
    popped = []
    assert bind(executable.frame(), forward, backward, top).run(lambda _: popped.append(int(top[0])))
    assert popped == list(range(1, length + 1))


def test_one_push_may_be_larger_than_the_doubled_stack():
    source = np.arange(100_000)
    target, first = np.zeros_like(source), integers(-3)
    steps = Push(THIRD, 8), Push(FIRST, source.nbytes), Pop(SECOND, source.nbytes), Pop(FIRST, 8)
    bind(executable_of(*steps).frame(), source, target, first).run(no_host_call)
    np.testing.assert_array_equal(target, np.arange(100_000))
    assert source[0] == -3


def test_an_impossible_push_gives_its_size():
    with pytest.raises(MemoryError, match=f"{10**18:,} bytes"):
        executable_of(Push(FLAG, 10**18)).frame().run(no_host_call)


def test_an_exception_leaves_the_stack_empty_for_the_next_run():
    frame = executable_of(Push(FLAG, 8), HostCall(0), Pop(FLAG, 8), Pop(FLAG, 8)).frame()
    with pytest.raises(ZeroDivisionError):
        frame.run(lambda index: 1 / index)
    with pytest.raises(RuntimeError, match="popped more"):
        frame.run(lambda index: None)


@pytest.mark.parametrize("loop", [[Jump(1)], [Jump(1, unless=FLAG)], [serial(INCREMENT), Jump(1)]])
def test_ctrl_c_stops_an_endless_loop(loop):
    counter = integers(0)
    frame = bind(executable_of(HostCall(0), *loop).frame(), counter)
    interrupter = threading.Timer(0.02, _thread.interrupt_main)
    with pytest.raises(KeyboardInterrupt):
        frame.run(lambda _: interrupter.start())
    interrupter.join()


@pytest.mark.parametrize(
    ("triple", "features"),
    [
        ("x86_64-pc-windows-msvc", ""),
        ("arm64-apple-darwin", ""),
        ("aarch64-unknown-linux-gnu", ""),
        ("riscv64-unknown-linux-gnu", "+m,+a"),
    ],
)
def test_the_driver_compiles_for_other_systems(triple, features):
    source = str(driver_module(triple))
    assert Target(triple, "", features, host().machine).emit_object(source)


@pytest.mark.parametrize(("cost", "blocks", "begun"), [(100, 1, [1]), (1e6, 1, [0]), (100, 2, [])])
def test_only_a_short_run_on_one_thread_keeps_the_gil(cost, blocks, begun, monkeypatch):
    values, seen = integers(0), []
    frame = bind(executable_of(parallel(task("increment", FIRST, FIRST, cost=cost), blocks=blocks)).frame(), values)
    frame.run()  # so that the arena is large enough
    values[0], driver = 0, load_driver()
    monkeypatch.setattr(driver, "begin", lambda *given, begin=driver.begin: (begin(*given), seen.append(values[0]))[0])
    assert frame.run()
    assert (seen, values[0]) == (begun, 1)
