import re
import runpy
import types
from pathlib import Path

import torch
from support.comparison import assert_same

import rushlight

example = types.SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples" / "adaptive_ode.py")))


def problem(library):
    library.manual_seed(0)
    nn = library.nn
    model = nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2)).double()
    start = library.rand(20, 2).double() * 4 - 2
    return model, library.optim.SGD(model.parameters(), lr=0.1), start, example.spiral(start)


def test_gradients_match_the_same_loop_run_eagerly_in_pytorch():
    model, optimizer, start, target = problem(torch)
    our_model, our_optimizer, *batch = problem(rushlight)
    step, counts = example.make_step(our_model, our_optimizer), []
    for _ in range(15):
        optimizer.zero_grad()
        state, attempts = (start.new_tensor(0.0), start.new_tensor(0.1), start), 0
        while state[0] < example.DURATION - 1e-6:
            state, attempts = example.attempt(model, *state), attempts + 1
        torch.nn.functional.mse_loss(state[2], target).backward()
        optimizer.step()
        counts.append(step(*batch)[1].item())
        assert counts[-1] == attempts
        assert_same([each.grad for each in our_model.parameters()], [each.grad for each in model.parameters()])
    assert len(set(counts[4:])) > 1
    assert (step.stats.compiles, step.stats.fallback_ops) == (1, ())
    assert step.stats.native_calls >= 12


def test_it_learns(capsys):
    example.main(["--steps", "200"])
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0] / 50
