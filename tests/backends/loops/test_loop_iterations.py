"""What one turn of a loop costs, in native code and in the interpreter."""

import numpy as np
import pytest
from support.tracing import capture, checked_plan, normal

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.loops import tight_loops
from rushlight._backends.loops.matmul.routines import Pack
from rushlight._backends.loops.program import Jump
from rushlight._backends.loops.tight_loops import TightLoop
from rushlight._ir.interpreter import interpret
from rushlight._ops.gather_scatter import _scatter

pytestmark = pytest.mark.usefixtures("machine")


def recur(state, weight, xs):
    def turn(state, x):
        state = (state @ weight + x).tanh()
        return state, state

    return list(rushlight.scan(turn, state, xs))


def kernels_of_a_turn(plan):
    first, last = (at for at, step in enumerate(plan.program.steps) if isinstance(step, Jump))
    return plan.program.steps[first + 1 : last]


def test_a_turn_of_a_scan_is_one_chain_and_a_count(monkeypatch):
    monkeypatch.setattr(tight_loops, "MOST_CALLS", 0)
    plan = checked_plan(recur, normal(48, 160), normal(160, 160) / 16, normal(5, 48, 160))
    turn = kernels_of_a_turn(plan)
    assert len(turn) <= 2
    assert all(task.rows > 1 for task in turn[0].tasks)

    def packs(kernels):
        return sum(isinstance(task.routine, Pack) for each in kernels for task in getattr(each, "tasks", ()))

    assert (packs(plan.program.steps), packs(turn)) == (1, 0)


def splits_a_loop(plan):
    return any(isinstance(task.routine, TightLoop) and task.rows > 1 for task in plan.program.tasks)


def test_a_recurrent_cell_is_one_loop(monkeypatch):
    monkeypatch.setattr(tight_loops, "MOST_CALLS", 0)
    layer = rushlight.nn.LSTM(8, 32)
    plan = checked_plan(lambda x: [layer(x)[0]], normal(5, 16, 8))
    assert sum(task.rows > 1 for kernel in kernels_of_a_turn(plan) for task in kernel.tasks) == 2  # with the product


@pytest.mark.parametrize("kind", [rushlight.nn.LSTM, rushlight.nn.GRU])
def test_threads_take_their_examples_through_a_recurrence_with_the_same_bits(kind, threads, monkeypatch):
    monkeypatch.setattr(tight_loops, "SHARED_TIME_SLICE", 30_000)  # so that it stops and goes on
    layer, x = kind(8, 64, bidirectional=True), normal(19, 24, 8).requires_grad_()

    def with_gradients(x):
        y = layer(x)[0]
        return [y, *rushlight.autograd.grad((y * y).sum(), [x, *layer.parameters()])]

    graph, inputs = capture(with_gradients, x)
    threads(7)  # which could not share the examples evenly
    stepwise = Plan(graph)
    threads(2)
    plan = checked_plan(with_gradients, x)
    assert splits_a_loop(plan) and not splits_a_loop(stepwise)
    for got, wanted in zip(plan(inputs), stepwise(inputs), strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(
    ("mix", "goes_on", "splits"),
    [
        (lambda state: state, lambda count, state: count < 7, True),
        (lambda state: state.flip(0), lambda count, state: count < 7, False),
        (lambda state: state - state.mean(0), lambda count, state: count < 7, False),
        (lambda state: state, lambda count, state: (count < 7) & (state[0, 0] < 2), False),
    ],
)
def test_a_loop_is_split_only_if_its_rows_and_its_end_are_independent(mix, goes_on, splits, threads):
    def run(state, weight):
        def turn(count, state):
            return count + 1, (mix(state) @ weight + count).sin()

        return list(rushlight.while_loop(goes_on, turn, (rushlight.tensor(0), state)))

    threads(2)
    assert splits_a_loop(checked_plan(run, normal(32, 64), normal(64, 64) / 16)) == splits


@pytest.mark.parametrize(("shift", "splits"), [(48, True), (24, False)])
def test_a_loop_is_not_split_if_two_threads_would_write_one_row_of_a_stack(shift, splits, threads):
    def run(state, weight, stack):
        def turn(count, state, stack):
            state, stack = (state @ weight).tanh(), stack.clone()
            stack[count] = state
            stack.view(-1, 64)[shift : shift + 5 * 48].view(5, 48, 64)[count] = state.cos()
            return count + 1, state, stack

        return list(rushlight.while_loop(lambda count, *_: count < 3, turn, (rushlight.tensor(0), state, stack)))

    threads(2)
    assert splits_a_loop(checked_plan(run, normal(48, 64), normal(64, 64) / 8, normal(6, 48, 64))) == splits


def test_the_interpreter_writes_a_scans_rows_in_place(monkeypatch):
    graph, inputs = capture(recur, normal(2, 3), normal(3, 3), normal(5, 2, 3))
    expected = recur(*map(rushlight.from_numpy, inputs))
    monkeypatch.setattr(_scatter, "kernel", None)
    for got, wanted in zip(interpret(graph, inputs), expected, strict=True):
        np.testing.assert_array_equal(got, wanted.numpy())


def test_the_interpreter_leaves_a_loops_first_state_alone():
    def fill(table, row):
        def turn(count, table):
            return count + 1, _scatter(table, (count,), row, True)

        return [rushlight.while_loop(lambda count, _: count < 3, turn, (rushlight.tensor(0), table))[1], table + 1]

    graph, inputs = capture(fill, normal(4, 3), normal(3))
    before = inputs[0].copy()
    filled, other = interpret(graph, inputs)
    np.testing.assert_array_equal(inputs[0], before)
    np.testing.assert_array_equal(other, before + 1)
    np.testing.assert_array_equal(filled, np.concatenate([before[:3] + inputs[1], before[3:]]))


def test_a_tight_loop_counts_its_whole_time_slice_towards_the_pause_for_ctrl_c():
    plan = checked_plan(lambda x: [rushlight.while_loop(lambda i: i < 50, lambda i: i + 1, x)], normal())
    (kernel,) = kernels_of_a_turn(plan)
    assert isinstance(kernel.tasks[0].routine, TightLoop) and kernel.cost == tight_loops.TIME_SLICE
