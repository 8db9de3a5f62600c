"""A tensor that a compiled loop or branch did not use gets None, as it does eagerly."""

import random

import pytest

import rushlight
from rushlight import Tensor, cond, library, scan, tensor, while_loop


def repeat(turns, body, *state):
    return while_loop(
        lambda count, *_: count < turns, lambda count, *now: (count + 1, *body(count, *now)), (tensor(0), *state)
    )[1:]


def either(n, a, b, c):
    return cond(n > 0, lambda: a * c, lambda: b * c)


def nested(n, a, b, c):
    return cond(n > 0, lambda: cond(n > 1, lambda: a * 2, lambda: b * 3), lambda: c * c)


def unused_result(n, a, b, c):
    return cond(n > 0, lambda: (a * 2, b * 2), lambda: (a * 3, c * 3))[0]


def in_a_row(n, a, b, c):
    first = cond(n > 1, lambda: a * a, lambda: b * b)
    return cond(n > 0, lambda: first * c, lambda: c * 2)


def no_turns(n, a, b, c):
    return repeat(n, lambda _, x: [x * b], a)[0]


def state_replaced(n, a, b, c):
    return repeat(n, lambda _, x: [b * 2], a)[0]


def state_shifted(n, a, b, c):
    return repeat(n, lambda _, x, y: [y * 2, c * 3], a, b)[0]


def branch_in_a_loop(n, a, b, c):
    return repeat(n, lambda count, x: [cond(count > 0, lambda: x * b, lambda: x + c)], a)[0]


def loop_in_a_branch(n, a, b, c):
    return cond(n != 1, lambda: repeat(n, lambda _, x: [x * b], a)[0], lambda: c * 2)


def carry_unused(n, a, b, c):
    return scan(lambda carry, x: (carry * c[0], cond(n > 0, lambda: x * carry, lambda: x * 2)), a[0], b)[1]


def infinite_slope(n, a, b, c):
    root = (a - a.detach()).sqrt()
    return cond(n > 5, lambda: root * b, lambda: c * 2) + a


def infinite_slope_in_a_loop(n, a, b, c):
    def body(count, x):
        root = (b - b.detach()).sqrt()
        return [cond(count > 5, lambda: x + root, lambda: x * b)]

    return repeat(n, body, a)[0]


PROGRAMS = [
    *(either, nested, unused_result, in_a_row, no_turns, state_replaced, state_shifted, branch_in_a_loop),
    *(loop_in_a_branch, carry_unused, infinite_slope, infinite_slope_in_a_loop),
]
CHOICES = [0, 1, 2] * 5


def leaves():
    return [tensor([value, value + 1], requires_grad=True) for value in (1.0, 3.0, 5.0)]


def listed(grads):
    return [None if grad is None else grad.tolist() for grad in grads]


@pytest.mark.parametrize("backward_inside", [True, False])
@pytest.mark.parametrize("program", PROGRAMS)
def test_gradients_are_eagers(program, backward_inside):
    weights = leaves()

    def step(n):
        loss = program(n, *weights).sum()
        return loss.backward() if backward_inside else loss

    def gradients(function, n):
        for weight in weights:
            weight.grad = None
        if (loss := function(tensor(n))) is not None:
            loss.backward()
        return listed(weight.grad for weight in weights)

    compiled = rushlight.compile(step, fullgraph=True)
    for n in CHOICES:
        assert gradients(compiled, n) == gradients(step, n)
    assert compiled.stats.native_calls >= 6


@pytest.mark.parametrize("program", [either, in_a_row, branch_in_a_loop])
def test_second_derivatives_are_eagers(program):
    weights = leaves()

    def step(n):
        first = rushlight.autograd.grad(
            program(n, *weights).square().sum(), weights, create_graph=True, allow_unused=True
        )
        penalty = sum(grad.sum() for grad in first if grad is not None)
        return rushlight.autograd.grad(penalty, weights, allow_unused=True)

    compiled = rushlight.compile(step, fullgraph=True)
    for n in CHOICES[:12]:
        assert listed(compiled(tensor(n))) == listed(step(tensor(n)))
    assert compiled.stats.native_calls


@pytest.mark.parametrize("options", [{}, {"verify": 3}])
def test_an_optimizer_leaves_the_other_branch_alone(options):
    def train(wrap):
        weights, choices = leaves(), random.Random(0)
        optimizer = rushlight.optim.AdamW(weights, lr=0.1)

        @wrap
        def step(n):
            optimizer.zero_grad()
            nested(n, *weights).sum().backward()
            optimizer.step()

        for _ in range(40):
            step(tensor(choices.randrange(3)))
        return weights, step

    found, step = train(lambda function: rushlight.compile(function, fullgraph=True, **options))
    rushlight.testing.assert_close(found, train(lambda function: function)[0])
    assert step.stats.native_calls >= 15


def test_branches_that_reach_the_same_tensors_share_a_plan():
    a, b, c = leaves()

    @rushlight.compile(fullgraph=True)
    def step(n):
        left, right = a * b, b * a * 2
        return rushlight.autograd.grad(either(n, left, right, c).sum(), [a, b, c])

    assert [step(tensor(n))[0].tolist() for n in CHOICES] == [[30, 48], [15, 24], [15, 24]] * 5
    assert (step.stats.compiles, step.stats.native_calls) == (1, 13)


def test_a_users_ops_run_as_often_as_eagerly():
    calls = []

    @library.custom_op("branches::noted", mutates_args=())
    def noted(x: Tensor, name: str) -> Tensor:
        calls.append(name)
        return x.clone()

    noted.register_fake(lambda x, name: rushlight.empty_like(x))
    noted.register_autograd(lambda ctx, grad: (noted(grad, "backward"), None))
    a, b, c = leaves()

    def step(n):
        return rushlight.autograd.grad(either(n, noted(a, "forward"), b, c).sum(), [a, b], allow_unused=True)

    compiled = rushlight.compile(step, fullgraph=True)
    for n in CHOICES:
        calls.clear()
        found = listed(compiled(tensor(n)))
        assert calls == ["forward", "backward"][: 1 + (n > 0)]
        assert found == listed(step(tensor(n)))
    assert compiled.stats.native_calls >= 6
