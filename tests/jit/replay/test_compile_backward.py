"""Results that leave a compiled function while they still need a gradient."""

import gc
import random
import weakref

import pytest
from support.compiled import outcome, twins

import rushlight as rl
from rushlight import nn
from rushlight._jit.replay.compiled_backward import Segment
from rushlight.autograd import grad


def leaf(*shape):
    return rl.randn(*shape).requires_grad_()


def test_a_module_trains_with_backward_outside(monkeypatch):
    walks, walk = [], Segment._walk
    monkeypatch.setattr(Segment, "_walk", lambda *args: walks.append(None) or walk(*args))

    def program(compile):
        stem = nn.Linear(3, 3)
        model = compile(nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5), nn.GELU(), nn.Dropout(), nn.Linear(5, 2)))
        optimizer = rl.optim.SGD([*stem.parameters(), *model.parameters()], lr=0.1)
        for _ in range(7):
            optimizer.zero_grad()
            model(stem(rl.randn(4, 3))).square().sum().backward()
            optimizer.step()
            yield [each.grad for each in optimizer.param_groups[0]["params"]]

    stats = twins(program)
    assert (stats.native_calls, stats.compiles, len(walks)) == (5, 1, 1)


def test_several_calls_before_one_backward():
    def program(compile):
        weight = leaf(3, 3)
        cell = compile(lambda state, x: (state @ weight + x).tanh())
        state = leaf(3)
        for _ in range(9):
            state = cell(state, rl.randn(3))
        yield grad(state.sum(), weight)

    assert twins(program).native_calls >= 6


def test_an_unused_result_sends_nothing_back():
    def program(compile):
        shared, first, second = rl.zeros(3, requires_grad=True), leaf(3), leaf(3)

        @compile
        def heads(x):
            trunk = x * shared
            return trunk * first, trunk.sqrt() * second

        for _ in range(5):
            yield grad(heads(rl.ones(3))[0].sum(), [shared, first, second], allow_unused=True)

    assert twins(program).native_calls == 3


def test_independent_results_go_backward_one_by_one():
    def program(compile):
        first, second = leaf(3), leaf(3)
        function = compile(lambda x: ((x * first).exp().sum(), (x * second).exp().sum()))
        for _ in range(5):
            for loss in function(rl.randn(3)):
                loss.backward()
            yield first.grad, second.grad

    assert twins(program).native_calls == 3


def test_results_that_share_only_nodes_which_save_nothing_go_backward_one_by_one():
    def program(compile):
        first, second, weight = leaf(3), leaf(3), leaf(3)

        @compile
        def function(x):
            shared, features = (first + second).view(1, 3), (x * weight).sin()
            return (shared * x).exp().sum(), (shared * x).cos().sum(), (shared * features).sum(), features

        for _ in range(5):
            for loss in function(rl.randn(3))[:3]:
                loss.backward()
            yield first.grad, second.grad, weight.grad

    assert twins(program).native_calls == 3


def test_a_result_that_another_depends_on_sees_its_whole_gradient():
    def program(compile):
        weight = leaf(4)

        @compile
        def function(x):
            features = (x * weight).tanh()
            square = features.view(2, 2)
            return features, square, (square @ square).sum()

        for _ in range(5):
            features, square, loss = function(rl.randn(4))
            features.retain_grad()
            yield grad(loss, square, retain_graph=True)
            (loss + features.sum()).backward()
            yield features.grad, weight.grad

    assert twins(program).native_calls == 3


@pytest.mark.parametrize("seed", [*range(10), 29, 36, 71])  # the last three return a view of a view
def test_any_choice_of_results_from_a_tape_has_eagers_gradients(seed):
    binary = [rl.mul, rl.add, lambda a, b: (a @ b).tanh(), lambda a, b: a.chunk(2)[0] * b.chunk(2)[1].expand(2, 2)]
    unary = [rl.sin, rl.t, lambda a: a.view_as(a).t(), lambda a: Reverse.apply(a, {"strength": 0.5})]
    choices = random.Random(seed)
    steps = [(choices.randrange(8), choices.randrange(count), choices.randrange(count)) for count in range(2, 14)]
    returned = choices.sample(range(2, 14), 5)

    def program(compile):
        weight = rl.randn(2, 2, dtype=rl.float64, requires_grad=True)

        @compile
        def function(x):
            values = [x, weight]
            for op, a, b in steps:
                values.append(binary[op](values[a], values[b]) if op < 4 else unary[op - 4](values[a]))
            return [values[at] for at in returned]

        for step in range(5):
            x = rl.randn(2, 2, dtype=rl.float64, requires_grad=True)
            results = function(x * 2)
            loss = sum((result * (at + 1)).sum() for at, result in enumerate(results[step % 2 :]))
            yield grad(loss, [x, weight, *results], allow_unused=True)

    assert twins(program).native_calls == 3


def test_gradients_of_gradients():
    def program(compile):
        weight = leaf(3, 3)
        weight.register_hook(lambda gradient: gradient * 2)
        function = compile(lambda x: (x @ weight).sigmoid().exp() * x)
        for _ in range(5):
            x = leaf(3)
            (first,) = grad(function(x).sum(), x, create_graph=True)
            (second,) = grad(first.square().sum(), x, create_graph=True)
            yield first, second, grad(second.sum(), [x, weight])

    assert twins(program).native_calls == 3


def test_each_pass_through_a_result_gives_the_same_bits():
    function = rl.compile(nn.Sequential(nn.Linear(3, 3), nn.LayerNorm(3), nn.GELU()).double())
    x = rl.randn(3, dtype=rl.float64, requires_grad=True)
    for _ in range(2):
        function(x)
    assert rl.autograd.gradcheck(function, x)
    assert function.stats.native_calls > 0


def test_a_batch_of_gradients():
    def program(compile):
        weight = leaf(3, 3)
        function = compile(lambda x: (x @ weight).tanh())
        for _ in range(5):
            x = leaf(3)
            yield rl.autograd.functional.jacobian(function, x, vectorize=True)
            yield rl.autograd.functional.hessian(lambda x: function(x).sum(), x, vectorize=True)
            yield grad(function(x), weight, rl.eye(3), is_grads_batched=True)

    assert twins(program).native_calls >= 10


@pytest.mark.parametrize("target", ["argument", "result", "unsaved", "unneeded"])
def test_writing_to_a_saved_tensor_is_caught(target):
    def program(compile):
        weight, bias = leaf(3), leaf(3)
        function = compile(lambda x, y: (x * weight + y + bias).exp())
        for _ in range(5):
            x, y = rl.randn(3), rl.randn(3)
            result = function(x, y)
            loss = result.sum()
            {"argument": x, "result": result.detach(), "unsaved": y, "unneeded": x}[target].zero_()
            yield outcome(grad, loss, bias if target == "unneeded" else weight)

    assert twins(program).native_calls == 3


def test_views_and_writes_keep_their_history():
    def program(compile):
        weight = leaf(2, 3)

        @compile
        def function(x):
            scaled = x * weight
            scaled[0].mul_(x[1])
            return scaled, scaled[1], weight.t(), x[1:]

        for step in range(5):
            source = leaf(8, 3)
            whole, row, transposed, rest = function(source[step : step + 2])
            row.mul_(3)
            yield grad(whole.square().sum() + transposed[0].sum() + rest.sum(), [weight, source])

    assert twins(program).native_calls == 3


def test_backward_frees_what_was_saved():
    weight = leaf(3)
    function = rl.compile(lambda x: (x * weight).sum())
    gc.disable()
    try:
        for _ in range(5):
            loss = function(x := rl.randn(3))
            reference = weakref.ref(x._storage)
            del x
            loss.backward(retain_graph=True)
            assert reference() is not None
            loss.backward()
        assert reference() is None
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


class Reverse(rl.autograd.Function):
    @staticmethod
    def forward(ctx, x, config):
        ctx.config = config
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -ctx.config["strength"] * gradient, None


@pytest.mark.parametrize("is_inside", [True, False])
def test_a_custom_function(is_inside):
    def program(compile):
        weight, config = leaf(3), {"strength": 1.0}

        def loss(x):
            return (Reverse.apply(weight, config) * x).sum()

        function = compile((lambda x: grad(loss(x), weight)) if is_inside else loss)
        for step in range(8):
            config["strength"] = 1.0 + step // 4
            result = function(rl.randn(3))
            yield result if is_inside else grad(result, weight)

    assert twins(program).native_calls >= 4
