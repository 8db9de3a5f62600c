"""Integrate a batch of Van der Pol oscillators by the Dormand-Prince method, with time and step size as tensors."""

import json
import time

import torch

STAGES = [
    [1 / 5],
    [3 / 40, 9 / 40],
    [44 / 45, -56 / 15, 32 / 9],
    [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
    [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
    [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
]
ERROR = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]


def integrate(f, y, times, tolerance=1e-6):
    stages, weights = [y.new_tensor(row) for row in STAGES], y.new_tensor(ERROR)
    t, h, slope, path = times[0], y.new_tensor(0.01), f(y), [y]
    for end in times[1:]:
        while t < end:
            step = torch.minimum(h, end - t)
            k = y.new_empty(*y.shape, 7)
            k[..., 0] = slope
            for stage, row in enumerate(stages, start=1):
                ahead = y + step * (k[..., :stage] @ row)
                k[..., stage] = f(ahead)
            scale = tolerance * (1 + torch.maximum(y.abs(), ahead.abs()))
            ratio = (step * (k @ weights) / scale).square().mean().sqrt()
            assert torch.isfinite(ratio), "the solution has diverged"
            if ratio <= 1:
                t, y, slope = t + step, ahead, k[..., -1]
            h = step * (0.9 * ratio**-0.2).clamp(0.2, 10)
        path.append(y)
    return torch.stack(path)


def van_der_pol(state):
    position, speed = state.unbind(-1)
    return torch.stack([speed, damping * (1 - position**2) * speed - position], dim=-1)


torch.manual_seed(0)
damping = torch.linspace(0.5, 4, 64, dtype=torch.float64)
initial = torch.randn(64, 2, dtype=torch.float64)

start = time.perf_counter()
path = integrate(van_der_pol, initial, torch.linspace(0, 180, 61, dtype=torch.float64))
result = path[::10].square().mean(dim=(1, 2)).tolist()
seconds = time.perf_counter() - start

print("RESULT", json.dumps(result))
print("SECONDS", seconds)
