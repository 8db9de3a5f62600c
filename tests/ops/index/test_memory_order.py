"""The memory order of what tensors pick decides which elements a later dropout or `rand_like` gives which draw."""

import itertools

import pytest
import torch

import rushlight

KEYS = {
    "rows": lambda i: i,
    "a table of rows": lambda i: i.view(2, 2),
    "middle": lambda i: (slice(None), i),
    "last": lambda i: (..., i),
    "adjacent": lambda i: (slice(None), i, i),
    "apart": lambda i: (i, slice(None), i),
    "with a step": lambda i: (i, slice(None, None, 2)),
    "mask": lambda i: i[:3] > 0,
}


def picked(torch, order, key):
    x = torch.arange(81.0).view(3, 3, 3, 3).permute(order).requires_grad_()
    result = x[key(torch.tensor([2, 0, 1, 1]))]
    torch.manual_seed(0)
    result.backward(torch.rand_like(result))
    return result.stride(), result.tolist(), x.grad.round(decimals=4).tolist()


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_dimensions_that_are_not_indexed_keep_their_order(key):
    for order in itertools.permutations(range(4)):
        assert picked(rushlight, order, key) == picked(torch, order, key), order


def test_an_expanded_dimension_stays_in_its_place_in_a_pointwise_result():
    def strides(torch, order, dim):
        return (
            torch.ones(2, 3, 4).permute(order).unsqueeze(dim).expand(*[5 if at == dim else -1 for at in range(4)]) * 2
        ).stride()

    for order, dim in itertools.product(itertools.permutations(range(3)), range(4)):
        assert strides(rushlight, order, dim) == strides(torch, order, dim), (order, dim)
