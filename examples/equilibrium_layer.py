"""Train a forecaster through a Newton solver that is built by hand as a graph, with a loop that ends at run time.

python examples/equilibrium_layer.py [--steps 300] [--eager]
"""

import argparse

import rushlight as torch
from rushlight import nn
from rushlight.graph import Graph

WINDOW, WIDTH = 12, 16
TOLERANCE, MOST_ITERATIONS = 1e-5, 50


def build_solver():
    """A function from (load, stiffness) to the z with z + stiffness * z^3 = load, and to the number of iterations."""
    g = Graph("newton")
    load, stiffness = g.argument("load", ["batch", "width"]), g.argument("stiffness", ["width"])

    def residual(z):
        return z + stiffness * z * z * z - load

    def is_unsolved(z, count):
        return (residual(z).abs() > TOLERANCE * (1 + load.abs())).any() & (count < MOST_ITERATIONS)

    def improve(z, count):
        return z - residual(z) / (1 + 3 * stiffness * z * z), count + 1

    z, count = g.while_loop(is_unsolved, improve, (load, 0))
    return g.compile(z, traced=count)


class Springs(nn.Module):
    """How far each input stretches a spring that hardens. Gradients go back through the solver's iterations."""

    def __init__(self, width):
        super().__init__()
        self.log_stiffness = nn.Parameter(torch.zeros(width))
        self.solve = build_solver()

    def forward(self, load):
        (stretch,), _ = self.solve(load, stiffness=self.log_stiffness.exp())
        return stretch


def make_model():
    return nn.Sequential(nn.Linear(WINDOW, WIDTH), Springs(WIDTH), nn.Linear(WIDTH, 1))


def windows(count):
    """Stretches of a signal that saturates, each with its next value."""
    time = torch.rand(count, 1) * 100 + torch.arange(WINDOW + 1) * 0.4
    signal = (2 * time.sin() + (2.3 * time).sin()).tanh()
    return signal[:, :-1], signal[:, -1:]


def make_step(model, optimizer):
    def step(past, following):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(past), following)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def main(argv=None):
    parser = argparse.ArgumentParser(description="Train a forecaster through a hand-built Newton solver.")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--eager", action="store_true", help="do not compile the step")
    options = parser.parse_args(argv)
    torch.manual_seed(0)
    model = make_model()
    step = make_step(model, torch.optim.Adam(model.parameters(), lr=0.01))
    run = step if options.eager else torch.compile(step, fullgraph=True)
    for done in range(options.steps):
        loss = run(*windows(64))
        if done % 50 == 0:
            print(f"step {done} loss {loss.item():.5f}")
    past, following = windows(1000)
    with torch.no_grad():
        error, naive = (nn.functional.mse_loss(guess, following).item() for guess in (model(past), past[:, -1:]))
    print(f"held-out loss {error:.5f}, against {naive:.5f} for repeating the last value")


if __name__ == "__main__":
    main()
