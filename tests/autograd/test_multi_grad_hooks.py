import pytest
import torch

import rushlight


def calls_of(lib, mode):
    a, b, unused = (lib.tensor(number, requires_grad=True) for number in (2.0, 3.0, 4.0))
    c, calls = a * b, []

    def hook(grads):
        calls.append([each if each is None else each.item() for each in grads] if mode == "all" else grads.item())

    loss = (c * 5 + a).square()
    with lib.autograd.graph.register_multi_grad_hook([a, c, unused], hook, mode=mode):
        loss.backward(retain_graph=True)
        (loss + unused).backward(retain_graph=True, inputs=[a])
        lib.autograd.grad(loss, b, retain_graph=True)
        b.square().backward()
    loss.backward()
    return calls


@pytest.mark.parametrize("mode", ["all", "any"])
def test_the_hook_runs_once_a_pass_as_pytorchs_does(mode):
    assert calls_of(rushlight, mode) == calls_of(torch, mode) != []


def test_it_runs_on_every_call_of_a_compiled_step():
    x, seen = rushlight.ones(2, requires_grad=True), []
    rushlight.autograd.graph.register_multi_grad_hook([x], lambda grads: seen.append(grads[0].sum()))
    step = rushlight.compile(lambda scale: (x * scale).sum().backward())
    with pytest.warns(rushlight.errors.CompileWarning):
        for scale in range(6):
            step(rushlight.tensor(float(scale)))
    assert [each.item() for each in seen] == [0, 2, 4, 6, 8, 10]


def test_an_unknown_mode_raises():
    with pytest.raises(ValueError, match="'all' or 'any'"):
        rushlight.autograd.graph.register_multi_grad_hook([], print, mode="some")
