"""A run's results pass gradients to what was fed, and to the tensors that the graph reads."""

import numpy as np
import pytest

import rushlight
from rushlight import Tensor, cond, library, nn, tensor, while_loop
from rushlight.autograd import grad, gradcheck, gradgradcheck
from rushlight.errors import AutogradError
from rushlight.graph import Graph, Session
from rushlight.testing import assert_close


def leaf(*values):
    return tensor(values, dtype=rushlight.float64, requires_grad=True)


def compiled(function):
    g = Graph("main")
    with g:
        result = function(g.argument("x", [2], "float64"))
    run = g.compile(result)
    return lambda x: run(x)[0][0]


def in_session(function):
    g = Graph("main")
    with g:
        result = function(g.argument("x", [2], "float64"))
    session = Session(g)
    return lambda x: session.run(result, {"x": x})


class Reversed(rushlight.autograd.Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, grad: -grad)


PROGRAMS = {
    "product": lambda x, w, v: (x * w).sin() * v,
    "identity": lambda x, w, v: x,
    "detached": lambda x, w, v: x * w.detach() + (x * v).detach(),
    "view": lambda x, w, v: x * w[1],
    "linear": lambda x, w, v: nn.functional.linear(x, w.expand(2, 2), v).tanh(),
    "function": lambda x, w, v: Reversed.apply(x * w) * v,
    "branch": lambda x, w, v: cond(x[0] > 0, lambda: x * w, lambda: x * x * v),
    "loop": lambda x, w, v: while_loop(lambda y: (y[0] > 0) & (y[0] < 9), lambda y: y * w, x),
    "unsized": lambda x, w, v: (x * w)[x > 0].square(),
    "random": lambda x, w, v: x * rushlight.rand_like(x) * w * rushlight.rand_like(x),
}


@pytest.mark.parametrize("build", [compiled, in_session])
@pytest.mark.parametrize("name", PROGRAMS)
def test_gradients_are_eagers(name, build):
    w, v = leaf(2, 3), leaf(4, 5)

    def function(x):
        return PROGRAMS[name](x, w, v)

    def outcome(run, first):
        rushlight.manual_seed(0)
        x = leaf(first, 2)
        return grad(run(x).square().sum() + x.sum(), [x, w, v], allow_unused=True), rushlight.rand(1)

    run = build(function)
    for first in (1, -1, 3):
        assert_close(outcome(run, first), outcome(function, first))
        with rushlight.no_grad():
            w.mul_(1.1)


@pytest.mark.parametrize("name", ["product", "linear", "branch", "loop"])
def test_second_derivatives_are_right(name):
    w, v = leaf(2, 3), leaf(4, 5)
    run = compiled(lambda x: PROGRAMS[name](x, w, v))
    assert gradcheck(run, leaf(1, 2)) and gradgradcheck(run, leaf(1, 2))

    def penalty(function):
        x = leaf(1, 2)
        return grad(grad(function(x).sum(), x, create_graph=True)[0].square().sum(), w)

    assert_close(penalty(run), penalty(lambda x: PROGRAMS[name](x, w, v)))


@pytest.mark.parametrize("mode", ["eager", "deferred", "compiled"])
@pytest.mark.filterwarnings("ignore:.*is not replayed")
def test_a_module_trains_through_a_graph(mode):
    def train(build):
        rushlight.manual_seed(0)
        model = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)).double()
        run, optimizer = build(model), rushlight.optim.Adam(model.parameters(), lr=0.1)

        def step():
            optimizer.zero_grad()
            run([1.0, 2.0] if build is compiled else leaf(1, 2)).square().sum().backward()
            optimizer.step()
            model[0].weight.data = model[0].weight.data * 0.5

        step = rushlight.compile(step) if mode == "compiled" and build is compiled else step
        with rushlight.deferred(mode == "deferred"):
            for _ in range(5):
                step()
        return list(model.parameters())

    assert_close(train(compiled), train(lambda model: model))


def test_only_results_that_depend_on_a_gradient_require_one():
    g, w = Graph("main"), leaf(1, 2)
    x, y = g.argument("x", [2], "float64"), g.argument("y", [2], "float32")
    run = g.compile([x * 2, y * 2, x * w, x.detach()], traced=[x > 0])
    assert [each.requires_grad for each in run([1, 2], [3, 4])[0]] == [False, False, True, False]
    given = leaf(3, 4)
    outputs, _ = run([1, 2], given)
    assert [each.requires_grad for each in outputs] == [False, True, True, False]
    assert grad(outputs[1].sum(), given)[0].tolist() == [2, 2]
    with rushlight.no_grad():
        assert not any(each.requires_grad for each in run(given, given)[0])


def test_a_backward_pass_repeats_no_effect_and_sees_the_runs_own_values(capsys):
    calls = []

    @library.custom_op("history::growing", mutates_args=())
    def growing(x: Tensor) -> Tensor:
        calls.append(x)
        return x * len(calls)

    growing.register_fake(rushlight.empty_like)
    g, w = Graph("main"), leaf(1, 1)
    x, count = g.argument("x", [2], "float64"), g.variable("count", 1.0, "float64")
    run = g.compile(g.print(w * growing(x.detach()) * x * g.assign_add(count, 1.0)))
    listing, array = repr(g), np.array([1.0, 2.0])
    first, second = run(array)[0][0], run(array)[0][0]
    array[:] = 0
    assert [grad(each.sum(), w)[0].tolist() for each in (first, second)] == [[2, 8], [6, 24]]
    assert (len(calls), g.store["count"].item(), capsys.readouterr().out.count("\n")) == (2, 3, 2)
    assert repr(g) == listing


def test_a_feed_for_an_intermediate_gets_the_gradient_in_its_place():
    g, w, fed = Graph("main"), leaf(2, 3), leaf(5, 7)
    hidden = g.argument("x", [2], "float64") * w
    Session(g).run(result := (hidden * hidden).sum(), {hidden: fed}).backward()
    assert fed.grad.tolist() == [10, 14] and w.grad is None
    assert not Session(g).run(result.detach(), {hidden: fed}).requires_grad


def test_what_would_give_a_wrong_gradient_raises():
    w, frozen = leaf(2, 3), rushlight.ones(2, dtype=rushlight.float64)
    run = compiled(lambda x: x * w * frozen)
    x = leaf(1, 2)
    loss = run(x).sum()
    with rushlight.no_grad():
        w.add_(1)
    with pytest.raises(AutogradError, match="modified by an inplace operation"):
        loss.backward()
    (loss := run(x).sum()).backward()
    with pytest.raises(AutogradError, match="second time"):
        loss.backward()
    frozen.requires_grad_()
    with pytest.raises(AutogradError, match="uses were not recorded"):
        run(x).sum().backward()
    w.data = rushlight.ones(3, dtype=rushlight.float64)
    with pytest.raises(RuntimeError, match=r"was float64\[2\], and has become float64\[3\]"):
        run(x)


def test_a_compiled_graph_has_forward_mode_and_a_session_names_it(g):
    run, x = compiled(lambda x: x * x), leaf(1, 2).detach()
    assert rushlight.func.jvp(run, (x,), (x,))[1].tolist() == [2, 8]
    nested = rushlight.func.jvp(lambda y: rushlight.func.jvp(lambda z: z * run(y), (x,), (x,))[1], (x,), (x,))
    assert nested[1].tolist() == [2, 16]
    assert rushlight.autograd.functional.jvp(run, x, x)[1].tolist() == [2, 8]
    node = g.argument("x", [2], "float64") * 2
    with pytest.raises(NotImplementedError, match=r"no forward mode; use Graph\.compile"):
        rushlight.func.jvp(lambda x: Session(g).run(node, {"x": x}), (x,), (x,))
