"""LBFGS's iterates against PyTorch's."""

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight._core import pytree

WOLFE = {"line_search_fn": "strong_wolfe"}


def rosenbrock(t):
    x = t.tensor([-1.2, 1.0, 0.5], dtype=t.float64, requires_grad=True)
    return [x], lambda: (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def pinn(t):
    """u' = cos(3x) with u(0) = 0."""
    t.manual_seed(0)
    net = t.nn.Sequential(t.nn.Linear(1, 6), t.nn.Tanh(), t.nn.Linear(6, 1)).double()
    x = t.linspace(0, 2, 9, dtype=t.float64).unsqueeze(1).requires_grad_()

    def loss():
        u = net(x)
        (slope,) = t.autograd.grad(u.sum(), x, create_graph=True)
        return (slope - (3 * x).cos()).square().mean() + u[0, 0] ** 2

    return list(net.parameters()), loss


def run(t, optimizer, loss, steps):
    """The loss at every evaluation."""
    seen = []

    def closure():
        optimizer.zero_grad()
        value = loss()
        value.backward()
        seen.append(value.item())
        return value

    for _ in range(steps):
        first = len(seen)
        assert optimizer.step(closure).item() == seen[first]
    return seen


@pytest.mark.parametrize("problem", [rosenbrock, pinn])
@pytest.mark.parametrize(
    "settings",
    [
        {"lr": 0.1, "max_iter": 6},
        {"lr": 0.2, "max_iter": 9, "max_eval": 4, "history_size": 2},
        {"max_iter": 8, **WOLFE},
        {"max_iter": 1, **WOLFE},
        {"lr": 1e-3, "max_iter": 9, "max_eval": 7, **WOLFE},
        {"lr": 30, "max_iter": 5, "max_eval": 50, "history_size": 3, **WOLFE},
        {"lr": 30, "max_iter": 5, "max_eval": 3, **WOLFE},
        {"max_iter": 20, "tolerance_change": 1e-2, **WOLFE},
        {"max_iter": 20, "tolerance_grad": 0.3, **WOLFE},
    ],
    ids=str,
)
def test_every_evaluation_matches_pytorch(problem, settings):
    def solve(t):
        parameters, loss = problem(t)
        optimizer = t.optim.LBFGS(parameters, **settings)
        losses, state = run(t, optimizer, loss, 2), optimizer.state[optimizer._params[0]]
        return [*losses, state["n_iter"], state["func_evals"], loss().item()]

    assert solve(rushlight) == pytest.approx(solve(torch), rel=1e-6)


@pytest.mark.parametrize(("source", "target"), [(rushlight, torch), (torch, rushlight)], ids=["to", "from"])
def test_a_checkpoint_resumes_in_the_other_library(source, target):
    def converted(leaf):
        return target.from_numpy(leaf.detach().numpy().copy()) if isinstance(leaf, source.Tensor) else leaf

    ((x,), loss), ((y,), other_loss) = rosenbrock(source), rosenbrock(target)
    first, second = source.optim.LBFGS([x], max_iter=4, **WOLFE), target.optim.LBFGS([y])
    run(source, first, loss, 1)
    y.data.copy_(converted(x))
    second.load_state_dict(pytree.tree_map(converted, first.state_dict()))
    assert run(target, second, other_loss, 1) == pytest.approx(run(source, first, loss, 1), rel=1e-9)


def test_a_compiled_closure_takes_the_same_steps():
    def solve(wrap):
        parameters, loss = pinn(rushlight)
        optimizer = rushlight.optim.LBFGS(parameters, max_iter=8, **WOLFE)

        @wrap
        def closure():
            optimizer.zero_grad()
            value = loss()
            value.backward()
            return value

        optimizer.step(closure)
        return parameters, closure

    got, closure = solve(rushlight.compile(fullgraph=True))
    assert_same(got, solve(lambda closure: closure)[0])
    assert closure.stats.native_calls > 0


def test_misuse_names_its_cause():
    first, second = (rushlight.ones(1, requires_grad=True) for _ in range(2))
    with pytest.raises(ValueError, match="one group"):
        rushlight.optim.LBFGS([{"params": first}, {"params": second}])
    with pytest.raises(RuntimeError, match="strong_wolfe"):
        rushlight.optim.LBFGS([first], line_search_fn="armijo").step(first.sum)
