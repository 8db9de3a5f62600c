"""Eager updates run on blocks of arrays. They must do what the same formula does in ops."""

import pytest

import rushlight
from rushlight import optim
from rushlight.optim import _array_updates

OPTIMIZERS = {
    "adam": lambda parameters: optim.Adam(parameters, 0.1, weight_decay=0.1, amsgrad=True, maximize=True),
    "adamw": lambda parameters: optim.AdamW(parameters, 0.1),
    "sgd": lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9, dampening=0.5, weight_decay=0.1),
}


def trained(make):
    rushlight.manual_seed(0)
    starts = rushlight.randn(()), rushlight.randn(5, 7), rushlight.randn(5, 7).t(), rushlight.randn(9, 2)[:, 0]
    parameters = [each.requires_grad_() for each in starts]
    optimizer = make(parameters)
    for _ in range(3):
        optimizer.zero_grad()
        sum(each.sin().sum() for each in parameters).backward()
        optimizer.step()
    return [each.tolist() for each in parameters]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_blocks_give_the_bits_that_ops_do(name, monkeypatch):
    monkeypatch.setattr(_array_updates, "_BLOCK", 8)
    by_blocks = trained(OPTIMIZERS[name])
    monkeypatch.setattr(_array_updates, "is_plain", lambda: False)
    assert by_blocks == trained(OPTIMIZERS[name])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_spoils_the_history_that_saved_the_parameter(name):
    parameter = rushlight.ones(3, requires_grad=True)
    loss = (parameter * parameter).sum()
    loss.backward(retain_graph=True)
    OPTIMIZERS[name]([parameter]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
