"""A user's op or `Function` that reaches state other than through its arguments sees what it does in eager mode."""

import itertools
import types

import pytest
from support.compiled import twins

import rushlight as rl
from rushlight import nn

NUMBERS = itertools.count()
WRITTEN, SHARED = ["reaches a tensor that the step has written"], ["and the step share"]


def op_of(function):
    op = rl.library.custom_op(f"reach::op{next(NUMBERS)}", function, mutates_args=(), schema="(Tensor x) -> Tensor")
    op.register_fake(rl.empty_like)
    return op


def plainly(function, x):
    return function(x)


def in_a_branch_taken_late(function, x):
    return rl.cond(x.sum() > 11, function, rl.clone, (x,))


def in_a_branch(function, x):
    return rl.cond(x.sum() > 0, function, rl.clone, (x,))


def in_a_loop(function, x):
    return rl.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, function(y)), (rl.tensor(0), x))[1]


def calls(function):
    return (function(rl.full((2,), float(value))) for value in range(1, 9))


@pytest.mark.parametrize("run", [in_a_branch_taken_late, in_a_branch, in_a_loop])
@pytest.mark.parametrize("is_inside", [False, True])
def test_an_op_in_control_flow_sees_a_write(run, is_inside):
    def program(compile):
        scale = rl.ones(2)
        op = op_of(lambda x: x * scale)

        def step(x):
            if is_inside:
                return run(lambda y: (scale.add_(1), op(y))[1], x)
            scale.add_(1)
            return run(op, x)

        yield from calls(compile(step))

    twins(program, warns=WRITTEN)


def test_a_write_after_a_branch_is_replayed():
    def program(compile):
        scale = rl.ones(2)
        op = op_of(lambda x: x * scale)
        yield from calls(compile(lambda x: (in_a_branch_taken_late(op, x), scale.add_(1))))

    assert twins(program).native_calls == 6


def test_an_op_that_reaches_a_written_tensor_only_for_some_values():
    def program(compile):
        scale = rl.ones(2)

        def scaled(x):
            return x * scale

        op = op_of(lambda x: scaled(x) if x.sum() > 11 else x.clone())
        yield from calls(compile(lambda x: (scale.add_(1), op(x))))

    twins(program, warns=WRITTEN)


def test_an_op_that_is_pointed_at_a_written_tensor_later():
    def program(compile):
        written, state = rl.ones(2), types.SimpleNamespace(scale=rl.ones(2))
        op = op_of(lambda x: x * state.scale)
        function = compile(lambda x: (written.add_(1), op(x)))
        yield from calls(function)
        state.scale = written
        yield from calls(function)

    assert twins(program, warns=WRITTEN).native_calls == 6


def test_an_op_that_reads_a_gradient():
    def program(compile):
        weight = rl.ones(2, requires_grad=True)
        op = op_of(lambda x: x * weight.grad)

        def step(x):
            weight.grad = None
            (weight * x).sum().backward()
            return op(x)

        yield from calls(compile(step))

    twins(program, warns=WRITTEN)


@pytest.mark.parametrize("run", [plainly, in_a_branch_taken_late, in_a_loop])
def test_an_op_that_reads_a_variable_that_is_set_around_it(run):
    def program(compile):
        state = types.SimpleNamespace(scale=1)
        op = op_of(lambda x: x * state.scale)

        def tripled(x):
            state.scale = 3
            result = op(x)
            state.scale = 1
            return result

        yield from calls(compile(lambda x: run(tripled, x)))

    twins(program, warns=SHARED)


@pytest.mark.parametrize("as_item", [False, True])
def test_an_op_that_sets_a_variable_that_the_step_reads(as_item):
    def program(compile):
        state, flags = types.SimpleNamespace(is_large=False), {"large": False}

        def set_attribute(x):
            state.is_large = bool(x.sum() > 11)
            return x.clone()

        def set_item(x):
            flags["large"] = bool(x.sum() > 11)
            return x.clone()

        op = op_of(set_item if as_item else set_attribute)
        yield from calls(compile(lambda x: op(x) + state.is_large + flags["large"]))

    twins(program, warns=SHARED)


def test_an_op_with_a_log_a_frozen_module_and_shared_options_is_replayed():
    def program(compile):
        frozen, model, log, options = nn.Linear(2, 2).requires_grad_(False), nn.Linear(2, 2), [], {"scale": 2}
        optimizer = rl.optim.SGD(model.parameters(), lr=0.1)
        op = op_of(lambda x: (log.append(1), frozen(x))[1])
        scaled = op_of(lambda x: x * options["scale"])

        def step(x):
            optimizer.zero_grad()
            (model(scaled(op(op(x)))).sum() * options["scale"]).backward()
            optimizer.step()

        yield list(calls(compile(step))), len(log), model.weight

    assert twins(program).native_calls >= 5


@pytest.mark.parametrize("run", [plainly, in_a_branch, in_a_loop])
def test_a_backward_sees_a_write_that_came_after_its_forward(run):
    def program(compile):
        scale = rl.ones(2)

        class Scale(rl.autograd.Function):
            @staticmethod
            def forward(context, x):
                return x * scale

            @staticmethod
            def backward(context, grad):
                return grad * scale

        def step(x):
            result = run(Scale.apply, x := x.clone().requires_grad_())
            scale.add_(1)
            return rl.autograd.grad(result.sum(), x)

        yield from calls(compile(step))

    assert twins(program).native_calls == 6


@pytest.mark.parametrize("run", [in_a_branch, in_a_loop])
def test_an_op_in_control_flow_is_replayed_for_any_values(run):
    op = op_of(lambda x: x * 2)
    assert twins(lambda compile: calls(compile(lambda x: run(op, x)))).native_calls == 6
