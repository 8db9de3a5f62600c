"""Train a neural ODE on a spiral, through an adaptive Bogacki-Shampine solver."""

import json
import time

import torch
from torch import nn

ATTEMPTS = 3500  # a budget of solver steps, so that the work does not depend on how stiff the network becomes
attempts = 0


def solve(f, y, end, rtol=1e-3, atol=1e-4):
    global attempts
    t, h, k1 = 0.0, 0.1, f(y)
    while t < end:
        attempts += 1
        h = min(h, end - t)
        k2 = f(y + 0.5 * h * k1)
        k3 = f(y + 0.75 * h * k2)
        ahead = y + h * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
        k4 = f(ahead)
        with torch.no_grad():
            error = h * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4)
            ratio = (error / (atol + rtol * torch.max(y.abs(), ahead.abs()))).pow(2).mean().sqrt().item()
        if ratio <= 1:
            t, y, k1 = t + h, ahead, k4
        h *= min(5.0, max(0.2, 0.9 * (ratio + 1e-10) ** (-1 / 3)))
    return y


torch.manual_seed(0)
spiral = torch.tensor([[-0.1, 2.0], [-2.0, -0.1]])
starts = torch.randn(512, 2)
ends = starts @ torch.linalg.matrix_exp(1.5 * spiral)
field = nn.Sequential(nn.Linear(2, 50), nn.Tanh(), nn.Linear(50, 2))
optimizer = torch.optim.RMSprop(field.parameters(), lr=5e-3)

losses = []
start = time.perf_counter()
while attempts < ATTEMPTS:
    chosen = torch.randint(len(starts), (32,))
    optimizer.zero_grad()
    loss = (solve(field, starts[chosen], 1.5) - ends[chosen]).abs().mean()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
seconds = time.perf_counter() - start

print(f"loss {losses[-1]:.3f} after {len(losses)} updates")
print("RESULT", json.dumps(losses[:10]))
print("SECONDS", seconds)
