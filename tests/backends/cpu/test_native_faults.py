"""What a user sees when native code meets bad data, Ctrl-C, a fork, other thread counts or too much work."""

import _thread
import contextlib
import multiprocessing
import operator
import threading

import numpy as np
import pytest
from support import guard_pages
from support.tracing import capture, checked_plan, normal

import rushlight
from rushlight._backends.cpu import compiler
from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.plan import Plan
from rushlight._core import threads
from rushlight._ir import limits
from rushlight.errors import CaptureError, CompileWarning
from rushlight.nn import functional as F


def replayed(function, *arguments):
    compiled = rushlight.compile(function, fullgraph=True)
    while not compiled.stats.native_calls:
        compiled(*(each.clone() for each in arguments))
    return compiled


@pytest.mark.parametrize(
    "lookup",
    [
        lambda table, index: table[index],
        lambda table, index: table.index_add(0, index, table[:3]),
        lambda table, index: table.scatter(1, index[None], table),
        lambda table, index: F.cross_entropy(table[:3], index),
    ],
)
def test_a_bad_index_raises_touches_nothing_and_spoils_no_later_step(lookup):
    table, good = normal(7, 7).requires_grad_(), rushlight.tensor([0, 6, 2])
    optimizer = rushlight.optim.SGD([table], lr=0.1)

    def step(index):
        optimizer.zero_grad()
        lookup(table, index).sum().backward()
        optimizer.step()

    with guard_pages.guard_pages() if guard_pages.AVAILABLE else contextlib.nullcontext():
        compiled = replayed(step, good)
        before = table.tolist()
        for bad in (7, -8, 2**40, 2**63 - 1, -(2**63)):
            with pytest.raises(IndexError, match=str(bad)):
                compiled(rushlight.tensor([0, bad, 2]))
        assert table.tolist() == before
        compiled(good)
    assert table.tolist() != before
    assert compiled.stats.native_calls == 2


DIVISIONS = operator.floordiv, operator.mod, rushlight.fmod, lambda a, b: a.div(b, rounding_mode="trunc")


@pytest.mark.parametrize("divide", DIVISIONS)
def test_an_integer_division_by_zero_raises(divide):
    numbers = rushlight.arange(1, 20)
    compiled = replayed(lambda a, b: divide(a, b), numbers, numbers)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        compiled(numbers, numbers - 19)


@pytest.mark.parametrize("dtype", [rushlight.int8, rushlight.int32, rushlight.int64], ids=str)
def test_the_lowest_integer_over_minus_one_wraps(dtype):
    lowest = rushlight.iinfo(dtype).min
    operands = rushlight.full((9,), lowest, dtype=dtype), rushlight.full((9,), -1, dtype=dtype)

    def divided(a, b):
        return rushlight.stack([divide(a, divisor) for divisor in (b, -1) for divide in DIVISIONS]).t()

    for function in (divided, replayed(divided, *operands)):
        assert function(*operands).tolist() == [[lowest, 0, 0, lowest] * 2] * 9


def test_ctrl_c_stops_a_long_plan_that_has_no_loop_before_it_writes():
    def chain(x, weight):
        for _ in range(400):  # ten seconds of work or more, if it were all done
            x = (x @ weight).t()
        return [x + 1]

    graph, inputs = capture(chain, rushlight.zeros(1024, 1024), rushlight.zeros(1024, 1024))
    plan = Plan(graph, {0: 0})
    binding, interrupter = plan.bind(), threading.Timer(0.02, _thread.interrupt_main)
    binding.inputs[:] = [array.ctypes.data for array in inputs]
    with pytest.raises(KeyboardInterrupt):
        interrupter.start()
        binding.run()
    interrupter.join()
    assert not inputs[0].any()


def test_a_large_plan_is_compiled_in_parts_so_that_ctrl_c_gets_through(monkeypatch, generated):
    def products(x, y):
        return [(x @ y).tanh(), (y @ x).exp(), x.t() @ x]

    monkeypatch.setattr(compiler, "LINES_PER_MODULE", 0)
    checked_plan(products, normal(24, 40) / 9, normal(40, 24))
    assert len(generated) >= 5


def test_ctrl_c_while_compiling_loses_nothing(monkeypatch, generated):
    total = rushlight.zeros(3)
    step = rushlight.compile(lambda: total.add_(1).sum(), fullgraph=True)
    step(), step()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Target, "emit_object", lambda *_: _thread.interrupt_main())
        step()
    assert (step().item(), step.stats.native_calls) == (9, 1)


def gradient_step():
    """A compiled function with kernels large enough to share, and what it gives now."""
    weight, x = (normal(96, 96) / 9).requires_grad_(), normal(515, 96)
    compiled = replayed(lambda x: rushlight.autograd.grad((x @ weight).softmax(1).log().mean(), weight)[0], x)
    return lambda: compiled(x).numpy().tobytes()


def test_replays_are_bit_equal_as_the_thread_count_changes_even_far_past_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "_count", 2)
    step = gradient_step()
    expected = step()
    for count in (1, 3, 8 * threads.usable_processors(), 2):
        monkeypatch.setattr(threads, "_count", count)
        assert step() == expected


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning"
)  # of other tests' threads
def test_a_forked_child_replays_and_compiles(monkeypatch):
    def in_child():
        assert step() == gradient_step()() == expected

    monkeypatch.setattr(threads, "_count", 2)
    step = gradient_step()
    expected, child = step(), multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join(120)
    assert (child.exitcode, step()) == (0, expected)


@pytest.mark.parametrize(
    ("allocate", "size"),
    [
        (lambda: rushlight.zeros(2**58), "1.00 EiB"),
        (lambda: rushlight.ones(1).expand(2**58) + 1, "1.00 EiB"),
        (lambda: rushlight.empty(10**10, 10**10), "400,000,000,000,000,000,000 bytes"),
        (lambda: rushlight.arange(2**62), f"{2**65:,} bytes"),
    ],
)
def test_an_impossible_allocation_gives_its_size(allocate, size):
    for function in (allocate, rushlight.compile(allocate)):
        with pytest.raises(MemoryError, match=size):
            function()


def test_an_impossible_intermediate_gives_its_size():
    graph, inputs = capture(lambda x: [x.expand(2**57).cumsum(0)[-1:]], normal(1))
    with pytest.raises(MemoryError, match=r"cannot allocate [\d,]{23,} bytes"):
        Plan(graph)(inputs)


def test_a_graph_past_the_limit_is_refused_with_advice(monkeypatch):
    def unrolled(x):
        for _ in range(51):
            x = x.sin()
        return [x]

    monkeypatch.setattr(limits, "MOST_NODES", 50)
    advice, x = r"more than 50 ops.*rushlight\.scan", normal(3)
    with pytest.raises(CaptureError, match=advice):
        Plan(capture(unrolled, x)[0])
    with pytest.raises(CaptureError, match=advice):
        rushlight.compile(unrolled, fullgraph=True)(x)
    with pytest.warns(CompileWarning, match=advice):
        np.testing.assert_array_equal(rushlight.compile(unrolled)(x)[0], unrolled(x)[0])
