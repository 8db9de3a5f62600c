import pytest
import torch

import rushlight


def swapped(lib):
    one, other = lib.nn.Parameter(lib.ones(2)), lib.zeros(3, dtype=lib.int64)
    one.label, one.grad = "first", lib.full((2,), 7.0)
    lib.utils.swap_tensors(one, other)
    (other * 2).sum().backward()
    return [
        (type(each).__name__, each.tolist(), each.requires_grad, each.grad is None, getattr(each, "label", None))
        for each in (one, other)
    ], other.grad.tolist()


def test_everything_changes_places_as_in_pytorch():
    assert swapped(rushlight) == swapped(torch)


def test_a_compiled_function_and_pending_ops_follow():
    weight = rushlight.nn.Parameter(rushlight.ones(3))
    total = rushlight.compile(lambda: weight.detach().sum())
    assert [total().item() for _ in range(4)] == [3] * 4 and total.stats.native_calls
    with rushlight.deferred():
        before = weight * 2
        rushlight.utils.swap_tensors(weight, rushlight.nn.Parameter(rushlight.ones(3) + 4))
    assert total().item() == 15 and before.tolist() == [2, 2, 2]


def test_it_takes_only_tensors():
    with pytest.raises(TypeError, match="two tensors, got list"):
        rushlight.utils.swap_tensors(rushlight.ones(1), [1.0])
