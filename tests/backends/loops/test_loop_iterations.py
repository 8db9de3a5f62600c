"""What one turn of a loop costs, in native code and in the interpreter."""

import numpy as np
import pytest
from support.tracing import capture, checked_plan, normal

import rushlight
from rushlight._backends.loops.matmul.routines import Pack
from rushlight._backends.loops.program import Jump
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


def test_a_turn_of_a_scan_is_one_chain_and_a_count():
    plan = checked_plan(recur, normal(48, 160), normal(160, 160) / 16, normal(5, 48, 160))
    turn = kernels_of_a_turn(plan)
    assert len(turn) <= 2
    assert all(task.rows > 1 for task in turn[0].tasks)

    def packs(kernels):
        return sum(isinstance(task.routine, Pack) for each in kernels for task in getattr(each, "tasks", ()))

    assert (packs(plan.program.steps), packs(turn)) == (1, 0)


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
