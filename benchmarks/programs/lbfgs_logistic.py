"""Choose the penalty of a multinomial logistic regression by cross-validation, fitting each by L-BFGS."""

import json
import time

import torch
from torch.nn import functional as F

SAMPLES, FEATURES, CLASSES, FOLDS = 1503, 40, 5, 5


def fit(x, y, penalty):
    weight = torch.zeros(FEATURES, CLASSES, dtype=x.dtype, requires_grad=True)
    bias = torch.zeros(CLASSES, dtype=x.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([weight, bias], max_iter=40, tolerance_grad=0, tolerance_change=0)

    def closure():
        optimizer.zero_grad()
        loss = F.cross_entropy(x @ weight + bias, y) + penalty * weight.pow(2).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    return weight.detach(), bias.detach()


torch.manual_seed(0)
x = torch.randn(SAMPLES, FEATURES, dtype=torch.float64) * torch.logspace(-1, 0.5, FEATURES)
y = (x @ torch.randn(FEATURES, CLASSES, dtype=x.dtype) + 8 * torch.randn(SAMPLES, CLASSES)).argmax(1)
fold = torch.randperm(SAMPLES) % FOLDS

scores = []
start = time.perf_counter()
for penalty in torch.logspace(-4, -1, 10).tolist():
    total = 0.0
    for held in range(FOLDS):
        weight, bias = fit(x[fold != held], y[fold != held], penalty)
        total += F.cross_entropy(x[fold == held] @ weight + bias, y[fold == held]).item()
    scores.append(total / FOLDS)
seconds = time.perf_counter() - start

print("RESULT", json.dumps(scores))
print("SECONDS", seconds)
