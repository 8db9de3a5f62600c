"""An eager update that is hot runs as one loop of machine code. It must do what the same formula does in ops."""

import numpy as np
import pytest
from support.native_eager import natively, watching

import rushlight
from rushlight import optim
from rushlight._backends.cpu.eager import policy
from rushlight.optim import _fused_updates

OPTIMIZERS = {
    "adam": lambda parameters: optim.Adam(parameters, 0.1, weight_decay=0.1, amsgrad=True, maximize=True),
    "adamw": lambda parameters: optim.AdamW(parameters, 0.1),
    "sgd": lambda parameters: optim.SGD(parameters, 0.1, momentum=0.9, dampening=0.5, weight_decay=0.1),
    "nesterov": lambda parameters: optim.SGD(parameters, 1, momentum=0.9, nesterov=True),
    "rmsprop": lambda parameters: optim.RMSprop(parameters, momentum=0.5, centered=True),
    "adagrad": lambda parameters: optim.Adagrad(parameters, lr_decay=0.1),
}


def trained(make, dtype):
    values = rushlight.from_numpy(np.random.default_rng(0).standard_normal((4, 4, 5, 7))).to(dtype)
    starts = values[0, 0, 0, 0].clone(), values[0, 1], values[0, 2].t(), values[0, 3, :, 0]
    parameters = [each.requires_grad_() for each in starts]
    optimizer = make(parameters)
    for step in values[1:]:
        for parameter, grad in zip(parameters, step, strict=True):
            parameter.grad = grad.flatten()[: parameter.numel()].view(parameter.shape).clone()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return [each.tolist() for each in parameters]


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64, rushlight.bfloat16])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_machine_code_gives_the_bits_that_ops_do(name, dtype):
    with natively() as launched:
        fused = trained(OPTIMIZERS[name], dtype)
    with natively(False):
        assert launched and fused == trained(OPTIMIZERS[name], dtype)


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_script_of_kernels_gives_the_bits_that_ops_do(name, dtype, monkeypatch):
    scripts, script_of = [], _fused_updates.script_of
    monkeypatch.setattr(_fused_updates, "script_of", lambda *args: scripts.append(script_of(*args)) or scripts[-1])
    results = []
    for calls in (1, 0):  # at once, and never
        monkeypatch.setattr(_fused_updates, "CALLS_BEFORE_SCRIPT", calls)
        with natively(False):
            _fused_updates._prepared.cache_clear()
            results.append(trained(OPTIMIZERS[name], dtype))
    assert all(scripts[1:3]) and len(scripts) > 2 and results[0] == results[1]


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_step_spoils_the_history_that_saved_the_parameter(name):
    parameter = rushlight.ones(3, requires_grad=True)
    loss = (parameter * parameter).sum()
    loss.backward(retain_graph=True)
    with natively():
        OPTIMIZERS[name]([parameter]).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_may_share_the_memory_of_its_parameter():
    memory = np.arange(41, dtype=np.float32)
    parameter, expected = rushlight.from_numpy(memory[1:]), memory[1:] - memory[:-1] * 0.5
    parameter.grad = rushlight.from_numpy(memory[:-1])
    with natively():
        optim.SGD([parameter], 0.5).step()
    assert np.array_equal(memory[1:], expected)


def test_one_loop_serves_every_size_and_rate_once_it_has_been_earned(monkeypatch):
    monkeypatch.setattr(policy, "LOADING_WORK", 0)
    parameters = [rushlight.zeros(size, 3) for size in range(2, 50)]
    for each in parameters:
        each.grad = rushlight.ones_like(each)
    optimizer = optim.SGD(parameters)
    with watching() as (compiled, launched):
        for step in range(16):
            assert step > 4 or not compiled
            optimizer.param_groups[0]["lr"] = step
            optimizer.step()
    assert len(compiled) == 1 and len(launched) > len(parameters)
    assert all(each.eq(-120).all() for each in parameters)
