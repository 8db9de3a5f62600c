"""Fit a physics-informed network to a Poisson equation on a square, by L-BFGS with a line search."""

import json
import math
import time

import torch
from torch import nn

EVALUATIONS = 700  # a budget, so that the work does not depend on how the line searches go

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 1))
inside = torch.rand(400, 2, requires_grad=True)
border = torch.rand(120, 2)
border[:60, 0] = border[:60, 0].round()
border[60:, 1] = border[60:, 1].round()
source = 2 * torch.sin(math.pi * inside.detach()).prod(dim=1)
optimizer = torch.optim.LBFGS(model.parameters(), max_iter=20, history_size=30, line_search_fn="strong_wolfe")
losses = []


def derivative(y):
    return torch.autograd.grad(y, inside, torch.ones_like(y), create_graph=True)[0]


def closure():
    optimizer.zero_grad()
    slope = derivative(model(inside))
    laplacian = derivative(slope[:, 0])[:, 0] + derivative(slope[:, 1])[:, 1]
    loss = ((laplacian + source) ** 2).mean() + 10 * (model(border) ** 2).mean()
    loss.backward()
    losses.append(loss.item())
    return loss


start = time.perf_counter()
while len(losses) < EVALUATIONS:
    optimizer.step(closure)
seconds = time.perf_counter() - start

print(f"loss {min(losses):.2e} after {len(losses)} evaluations")
print("RESULT", json.dumps(losses[:8]))
print("SECONDS", seconds)
