"""Learn the dynamics of a damped pendulum as a neural ODE, with gradients by the adjoint method.

    rushlight run examples/pytorch/neural_ode.py [--steps N] [--solver-steps N]

The forward pass keeps no graph. The backward pass solves a second ODE back in time, so memory stays constant.
"""

import argparse

import torch
from torch import nn

DURATION = 1.0


def runge_kutta(field, state, duration, steps):
    """Integrate a tuple of tensors by the classical fourth-order method."""

    def moved(slopes, time):
        return tuple(y + time * slope for y, slope in zip(state, slopes, strict=True))

    h = duration / steps
    for _ in range(steps):
        k1 = field(*state)
        k2 = field(*moved(k1, h / 2))
        k3 = field(*moved(k2, h / 2))
        k4 = field(*moved(k3, h))
        state = moved([a + 2 * (b + c) + d for a, b, c, d in zip(k1, k2, k3, k4, strict=True)], h / 6)
    return state


def flow(field, start, steps):
    return runge_kutta(lambda y: (field(y),), (start,), DURATION, steps)[0]


class AdjointFlow(torch.autograd.Function):
    @staticmethod
    def forward(ctx, field, steps, start, *parameters):
        end = flow(field, start, steps)
        ctx.field, ctx.steps = field, steps
        ctx.save_for_backward(end, *parameters)
        return end

    @staticmethod
    def backward(ctx, grad_end):
        end, *parameters = ctx.saved_tensors

        def augmented_field(y, adjoint, *parameter_grads):
            with torch.enable_grad():
                y = y.detach().requires_grad_()
                slope = ctx.field(y)
                products = torch.autograd.grad(slope, (y, *parameters), -adjoint)
            return slope.detach(), *products

        state = (end, grad_end, *map(torch.zeros_like, parameters))
        _, *grads = runge_kutta(augmented_field, state, -DURATION, ctx.steps)
        return None, None, *grads


def pendulum(y):
    angle, speed = y.unbind(dim=1)
    return torch.stack([speed, -3 * angle.sin() - 0.3 * speed], dim=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--solver-steps", type=int, default=10)
    args = parser.parse_args()
    torch.manual_seed(0)

    starts = torch.empty(4096, 2).uniform_(-2, 2)
    ends = flow(pendulum, starts, steps=50)
    field = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 2))
    optimizer = torch.optim.Adam(field.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=200, gamma=0.5)

    for step in range(args.steps):
        batch = torch.randint(len(starts), (128,))
        predicted = AdjointFlow.apply(field, args.solver_steps, starts[batch], *field.parameters())
        loss = nn.functional.mse_loss(predicted, ends[batch])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        if step % 100 == 0 or step == args.steps - 1:
            print(f"step {step:4}  loss {loss.item():.4e}")


if __name__ == "__main__":
    main()
