"""Solve the heat equation with a physics-informed network: Adam first, then L-BFGS.

    rushlight run examples/pytorch/pinn.py [--steps N] [--lbfgs-steps N]

The equation is u_t = D u_xx for x in [-1, 1] and t in [0, 1], with u = sin(pi x) at first and u = 0 at both ends.
"""

import argparse
import math

import torch
from torch import nn

DIFFUSIVITY = 0.2


class Solution(nn.Module):
    def __init__(self, width=32, depth=3):
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(width if index else 2, width) for index in range(depth))
        self.output = nn.Linear(width, 1)
        for layer in self.hidden:
            nn.init.xavier_normal_(layer.weight)

    def forward(self, x, t):
        features = torch.cat([x, t], dim=1)
        for layer in self.hidden:
            features = torch.tanh(layer(features))
        return self.output(features)


def exact(x, t):
    return torch.exp(-DIFFUSIVITY * math.pi**2 * t) * torch.sin(math.pi * x)


def derivative(y, x):
    return torch.autograd.grad(y, x, grad_outputs=torch.ones_like(y), create_graph=True)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=2500, help="of Adam")
    parser.add_argument("--lbfgs-steps", type=int, default=4, help="each of up to 20 iterations")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_default_dtype(torch.float64)  # the line search of L-BFGS compares losses that are nearly equal

    x = (2 * torch.rand(1000, 1) - 1).requires_grad_()
    t = torch.rand(1000, 1, requires_grad=True)
    edge_x = torch.cat([torch.linspace(-1, 1, 100), -torch.ones(50), torch.ones(50)]).unsqueeze(1)
    edge_t = torch.cat([torch.zeros(100), torch.rand(100)]).unsqueeze(1)
    edge_u = exact(edge_x, edge_t)
    model = Solution()

    def total_loss():
        u = model(x, t)
        residual = derivative(u, t) - DIFFUSIVITY * derivative(derivative(u, x), x)
        return residual.square().mean() + (model(edge_x, edge_t) - edge_u).square().mean()

    adam = torch.optim.Adam(model.parameters(), lr=1e-3)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(adam, gamma=0.999)
    for step in range(args.steps):
        adam.zero_grad()
        loss = total_loss()
        loss.backward()
        adam.step()
        scheduler.step()
        if step % 500 == 0:
            print(f"Adam step {step:4}  loss {loss.item():.4e}")

    lbfgs = torch.optim.LBFGS(model.parameters(), history_size=20, line_search_fn="strong_wolfe")

    def closure():
        lbfgs.zero_grad()
        loss = total_loss()
        loss.backward()
        return loss

    for step in range(args.lbfgs_steps):
        print(f"L-BFGS step {step:2}  loss {lbfgs.step(closure).item():.4e}")

    with torch.no_grad():
        error = torch.linalg.norm(model(x, t) - exact(x, t)) / torch.linalg.norm(exact(x, t))
    print(f"relative error {error:.2%}")


if __name__ == "__main__":
    main()
