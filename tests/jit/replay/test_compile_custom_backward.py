"""Results whose gradient, taken outside, goes through a Function, a user's op, a loop or a branch."""

import types

import pytest
from support.compiled import outcome, twins

import rushlight as rl
from rushlight import nn
from rushlight._jit.replay.compiled_backward import Segment
from rushlight.autograd import Function, grad


def leaf(*shape):
    return rl.randn(*shape).requires_grad_()


class StraightThrough(Function):
    clip = 1.0

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.round()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.saved_tensors[0].abs() < StraightThrough.clip)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 4)

    def forward(self, x):
        weight = StraightThrough.apply(self.linear.weight * 4) / 4
        return x + nn.functional.linear(StraightThrough.apply(x.tanh() * 2), weight, self.linear.bias)


def training(make, *shape, between=lambda step: None):
    def program(compile):
        model = compile(make(), fullgraph=True)
        optimizer = rl.optim.SGD(model.parameters(), lr=0.05)
        for step in range(8):
            between(step)
            optimizer.zero_grad()
            result = model(rl.randn(*shape))
            (result[0] if isinstance(result, tuple) else result).square().mean().backward()
            optimizer.step()
            yield result, [each.grad for each in model.parameters()]

    return program


@pytest.fixture
def walked(monkeypatch):
    """The nodes that were gone through in Python."""
    nodes, walk = [], Segment._walk
    monkeypatch.setattr(
        Segment, "_walk", lambda self, tape, *args: nodes.extend(tape.template.nodes) or walk(self, tape, *args)
    )
    return nodes


def test_a_users_backward_runs_for_real_between_compiled_ones(monkeypatch, walked):
    def between(step):
        monkeypatch.setattr(StraightThrough, "clip", 1 + step / 4)

    program = training(lambda: nn.Sequential(*(Block() for _ in range(6))), 5, 4, between=between)
    assert twins(program).native_calls == 6
    assert len(walked) == len(set(map(id, walked)))


@pytest.mark.parametrize("layer", ["LSTM", "GRU", "RNN"])
def test_a_recurrent_layer_has_a_compiled_backward(layer, walked):
    assert twins(training(lambda: getattr(nn, layer)(3, 4, num_layers=2), 5, 2, 3)).native_calls == 6
    assert walked
    assert len(walked) == len(set(map(id, walked)))


class Split(Function):
    @staticmethod
    def forward(ctx, x, scale, weight):
        positive, out = x > 0, (x * weight).exp()
        ctx.kept = {"mask": positive, "rest": [scale, (x, weight)]}
        ctx.save_for_backward(out)
        ctx.mark_non_differentiable(positive)
        return out, positive, x * positive * scale, "label"

    @staticmethod
    def backward(ctx, to_out, _, to_scaled, __):
        scale, (x, weight) = ctx.kept["rest"]
        inner = to_out * ctx.saved_tensors[0]
        return inner * weight + to_scaled * ctx.kept["mask"] * scale, None, inner * x


def test_attributes_of_the_context_and_second_derivatives():
    def program(compile):
        weight = leaf(3)

        @compile
        def function(x):
            out, positive, scaled, _ = Split.apply(x.sin(), 2.0, weight)
            return out, positive, (out * scaled).sum()

        calls = [(x := leaf(3), function(x)) for _ in range(6)]
        for x, (out, positive, loss) in calls:
            first = grad(loss + out.sum(), [x, weight], create_graph=True)
            yield positive, first, grad(first[0].square().sum(), [x, weight])

    assert twins(program).native_calls == 4


def test_saved_tensors_are_checked_and_freed():
    def program(compile):
        function = compile(lambda x: StraightThrough.apply(x) * 2)
        for step in range(8):
            x = leaf(3)
            loss = function(x).sum()
            if step % 2:
                x.detach().zero_()
            yield outcome(grad, loss, x), outcome(grad, loss, x)

    assert twins(program).native_calls == 6


class Checkpoint(Function):
    @staticmethod
    def forward(ctx, run, x):
        ctx.run = run
        ctx.save_for_backward(x)
        return run(x)

    @staticmethod
    def backward(ctx, gradient):
        x = ctx.saved_tensors[0].detach().requires_grad_()
        with rl.enable_grad():
            ctx.run(x).backward(gradient)
        return None, x.grad


def test_a_backward_that_runs_the_forward_again():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)

        def forward(self, x):
            x = Checkpoint.apply(self.second.forward, self.first(x))
            return Checkpoint.apply(lambda x: self.second(x).tanh(), x)

    assert twins(training(Model, 2, 3)).native_calls == 6


def test_a_function_that_works_in_place():
    class Double(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, gradient):
            return gradient * 3

    def program(compile):
        @compile
        def function(x):
            y = x.sin()
            Double.apply(y[1:])
            return Double.apply(y), y[:2]

        for _ in range(5):
            whole, part = function(x := leaf(3))
            yield whole, grad(whole.square().sum() + part.sum(), x)

    assert twins(program).native_calls == 3


@pytest.mark.parametrize("kind", ["object", "closure", "argument"])
def test_a_context_that_cannot_be_made_again_runs_eagerly(kind):
    class Scale(Function):
        @staticmethod
        def forward(ctx, x, log):
            factor = x.cos()
            ctx.kept = {"object": types.SimpleNamespace(x=factor), "closure": lambda: factor, "argument": log}[kind]
            return x.sin()

        @staticmethod
        def backward(ctx, gradient):
            if kind == "argument":
                ctx.kept.append(gradient)
                return gradient, None
            return gradient * (ctx.kept.x if kind == "object" else ctx.kept()), None

    def program(compile):
        function = compile(lambda x, log: Scale.apply(x, log))
        for _ in range(5):
            yield grad(function(x := leaf(3), log := []).sum(), x), log

    assert twins(program, warns=["ScaleBackward", "may be another on each call"]).native_calls == 0


def test_a_users_op():
    @rl.library.custom_op("compiled_backward::cube", mutates_args=())
    def cube(x: rl.Tensor, scale: float) -> rl.Tensor:
        return x**3 * scale

    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.scale = inputs[1]

    cube.register_fake(lambda x, scale: rl.empty_like(x))

    def program(compile):
        function = compile(lambda x: cube(x.tanh(), 2.0).sum(), fullgraph=True)
        for step in range(10):
            if step % 5 == 0:
                cube.register_autograd(
                    lambda ctx, to, step=step: (to * ctx.saved_tensors[0] ** 2 * ctx.scale + step, None),
                    setup_context=setup_context,
                )
            yield grad(function(x := leaf(3)), x)

    assert twins(program).native_calls == 7


class Flow(nn.Module):
    def __init__(self, inside=lambda x: x):
        super().__init__()
        self.stem, self.cell, self.inside = nn.Linear(3, 3), nn.Linear(3, 3), inside

    def forward(self, xs):
        def turn(hidden, row):
            x, step = row
            hidden = rl.cond(step % 2 == 0, lambda: self.cell(hidden).tanh(), lambda: self.inside(hidden * gain)) + x
            return hidden, hidden

        gain = self.stem.bias.sigmoid()
        last, states = rl.scan(turn, self.stem.bias, (self.stem(xs), rl.arange(len(xs))))
        return states + rl.while_loop(lambda y: y.abs().sum() < 9, lambda y: y * (1.5 + gain), last)


def test_loops_and_branches():
    assert twins(training(Flow, 6, 3)).native_calls == 6


def test_a_users_backward_in_a_loop_is_not_frozen(monkeypatch):
    def program(compile):
        model = compile(Flow(StraightThrough.apply))
        for step in range(5):
            monkeypatch.setattr(StraightThrough, "clip", step / 4)
            yield grad(model(rl.randn(6, 3)).sum(), model.stem.bias)

    assert twins(program, warns=["a custom Function"]).native_calls == 0


def test_a_second_derivative_through_a_replayed_loop_raises():
    function = rl.compile(lambda x: rl.while_loop(lambda y: y < 9, lambda y: y * x, x))
    for _ in range(4):
        result = function(x := rl.tensor(2.0, requires_grad=True))
    with pytest.raises(RuntimeError, match="take that gradient inside"):
        grad(result, x, create_graph=True)


def test_a_loss_made_of_a_loops_gradient():
    def program(compile):
        weight = rl.tensor(1.5, requires_grad=True)

        def penalty(x):
            x = x.detach().requires_grad_()
            result = rl.while_loop(lambda y: y < 9, lambda y: y * weight + y.sin().square(), x)
            return grad(result, x, create_graph=True)[0].square()

        function = compile(penalty, fullgraph=True)
        for step in range(5):
            yield grad(function(rl.tensor(1.0 + step)), weight)

    assert twins(program).native_calls == 3
