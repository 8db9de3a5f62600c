"""Learn the vector field of a spiral, through an adaptive-step solver, as one compiled training step.

    python examples/adaptive_ode.py [--steps N]

The solver takes as many steps as its error estimate asks for, so their number changes as the model learns. The loop
still runs in native code, and the gradient flows back through every step that it took.
"""

import argparse

import rushlight as torch
from rushlight import nn

TOLERANCE = 1e-4
DURATION = 1.5


def attempt(field, time, step, y):
    """One Bogacki-Shampine step, taken if its error is small enough. Gives the next time, step size and state."""
    step = step.minimum(DURATION - time)
    k1 = field(y)
    k2 = field(y + step / 2 * k1)
    k3 = field(y + step * 3 / 4 * k2)
    proposal = y + step * (2 * k1 + 3 * k2 + 4 * k3) / 9
    error = step * (-5 / 72 * k1 + k2 / 12 + k3 / 9 - field(proposal) / 8)
    ratio = error.detach().abs().max() / TOLERANCE  # the choice of step size is not trained
    accepted = ratio <= 1
    growth = (0.9 * ratio ** (-1 / 3)).clamp(0.2, 5)
    return (time + step).where(accepted, time), step * growth, proposal.where(accepted, y)


def solve(field, start):
    """The state after `DURATION`, and how many attempts it took."""

    def unfinished(attempts, time, step, y):
        return time < DURATION - 1e-6

    def advance(attempts, time, step, y):
        return attempts + 1, *attempt(field, time, step, y)

    state = torch.tensor(0), start.new_tensor(0.0), start.new_tensor(0.1), start
    attempts, _, _, end = torch.while_loop(unfinished, advance, state)
    return end, attempts


def spiral(y):
    return y @ y.new_tensor([[-0.2, 1.5], [-1.5, -0.2]])


def make_step(model, optimizer):
    @torch.compile(fullgraph=True)
    def step(start, target):
        optimizer.zero_grad()
        end, attempts = solve(model, start)
        loss = nn.functional.mse_loss(end, target)
        loss.backward()
        optimizer.step()
        return loss, attempts

    return step


def main(arguments=None):
    parser = argparse.ArgumentParser(description=str(__doc__).splitlines()[0])
    parser.add_argument("--steps", type=int, default=500)
    steps = parser.parse_args(arguments).steps

    torch.manual_seed(0)
    start = torch.randn(64, 2)
    target, _ = solve(spiral, start)
    model = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))
    step = make_step(model, torch.optim.Adam(model.parameters(), lr=1e-2))
    for number in range(1, steps + 1):
        loss, attempts = step(start, target)
        if number == 1 or number % 50 == 0:
            print(f"step {number} loss {loss.item():.5f} solver steps {attempts.item()}")
    print(f"{step.stats.native_calls} of {step.stats.calls} steps ran natively, after {step.stats.compiles} compile")


if __name__ == "__main__":
    main()
