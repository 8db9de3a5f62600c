"""Random programs of views and in-place writes give PyTorch's values and gradients, to second order."""

import random

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight

VIEWS = [
    lambda x, k: x[k % len(x)] if x.ndim else x[None],
    lambda x, k: x[k % len(x) :] if x.ndim else x[...],
    lambda x, k: x[..., ::2] if x.ndim else x.unsqueeze(0),
    lambda x, k: x.transpose(0, -1),
    lambda x, k: x.reshape(-1),
    lambda x, k: x.unsqueeze(k % (x.ndim + 1)),
    lambda x, k: x.diagonal() if x.ndim > 1 else x.squeeze(),
    lambda x, k: x.narrow(-1, 0, 1) if x.ndim else x.view(1, 1),
]
RESULTS = [
    lambda x, y: x + y,
    lambda x, y: x.clone() * y.clone(),
    lambda x, y: x.clone().sin(),
    lambda x, y: x.detach().clone(),
    lambda x, y: x.sum(0) * 0.5,
    lambda x, y: x * y,
]
WRITES = [
    lambda x, y: x.add_(y),
    lambda x, y: x.sub_(y, alpha=0.5),
    lambda x, y: x.mul_(y),
    lambda x, y: x.copy_(y),
    lambda x, y: x.copy_(y.sum()),
    lambda x, y: x.sin_(),
    lambda x, y: x.mul_(0.5),
    lambda x, y: x.zero_(),
    lambda x, y: x.masked_fill_(y > 0, 0.25),
    lambda x, y: x.__setitem__(..., y),
]


def run(library, seed):
    choose, values = random.Random(seed), np.random.default_rng(seed)
    leaves = [library.tensor(values.normal(size=shape), requires_grad=True) for shape in [(3, 4), (4, 3), (2, 3, 2)]]
    pool = [leaves[0] * 1, leaves[1].t().clone(), leaves[2] * 1, library.tensor(values.normal(size=(3, 4)))]
    for _ in range(14):
        x, other, kind = choose.choice(pool), choose.choice(pool), choose.random()
        y = other.reshape(-1)[library.arange(x.numel()) % other.numel()].reshape(x.shape).clone()
        if kind < 0.45:
            pool.append(choose.choice(VIEWS)(x, choose.randrange(12)))
        elif kind < 0.6:
            pool.append(choose.choice(RESULTS)(x, y))
        else:
            if library is torch:
                _ = x.grad_fn  # until this is read, PyTorch takes a view whose base gained a history for a leaf
            choose.choice(WRITES)(x, y)
    total = sum((each * library.tensor(values.normal(size=each.shape))).sin().sum() for each in [*pool, *leaves])
    try:
        first = library.autograd.grad(total, leaves, create_graph=True)
        second = library.autograd.grad(sum((each * each).sum() for each in first), leaves)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)
        first = second = None
    return pool, [each.requires_grad for each in pool], first, second


@pytest.mark.parametrize("batch", range(6))
def test_random_programs_agree_with_pytorch(batch):
    for seed in range(30 * batch, 30 * (batch + 1)):
        assert_same(run(rushlight, seed), run(torch, seed))
