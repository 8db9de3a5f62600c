"""Gradients that are taken inside `forward_ad.dual_level` have PyTorch's tangents."""

import numpy as np
import pytest
import torch

import rushlight

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # PyTorch's own, on loading its rules


def of_the_input(lib, dual, x, w):
    x = dual(x)
    return lib.autograd.grad((x @ w).tanh().pow(3).sum(), [x, w], create_graph=True)


def of_intermediates(lib, dual, x, w):
    x = dual(x)
    h = x.exp()
    values, _ = (h @ w).sin().sort()
    return lib.autograd.grad((values * values).sum() * h.sum(), [h, values, x])


def with_a_dual_seed(lib, dual, x, w):
    return lib.autograd.grad((dual(x) @ w).sigmoid(), w, dual(x.detach() * 2))


def with_only_the_seed_dual(lib, dual, x, w):
    return lib.autograd.grad((x @ w).sigmoid(), w, dual(x.detach() * 2))


def with_a_tangent_that_has_history(lib, dual, x, w):
    return lib.autograd.grad((dual(x, x @ w) @ w).square().sum(), w)


def with_the_primal_used_as_well(lib, dual, x, w):
    d = dual(x)
    return lib.autograd.grad((d * d * x).sum(), [d, x])


def of_a_linear_function(lib, dual, x, w):
    x = dual(x)
    return lib.autograd.grad((x * 3).sum(), x)


def twice(lib, dual, x, w):
    x = dual(x)
    (slope,) = lib.autograd.grad((x @ w).sin().sum(), x, create_graph=True)
    return lib.autograd.grad(slope.square().sum(), [x, w])


def by_backward(lib, dual, x, w):
    (x.sum() + w.sum()).backward()  # PyTorch drops the tangent of a leaf's first gradient
    for _ in range(2):
        (dual(x) @ w).square().sum().backward()
    return x.grad, w.grad


def run(lib, program):
    forward_ad = lib.autograd.forward_ad
    lib.manual_seed(0)
    x, w = (lib.randn(size, 3, dtype=lib.float64).requires_grad_() for size in (2, 3))

    def dual(primal, tangent=None):
        return forward_ad.make_dual(primal, primal.detach().cos() if tangent is None else tangent)

    with forward_ad.dual_level():
        pairs = [forward_ad.unpack_dual(each) for each in program(lib, dual, x, w)]
    parts = [part for value, tangent in pairs for part in (value, value * 0 if tangent is None else tangent)]
    return [each.detach().numpy() for each in (*parts, *(leaf.grad for leaf in (x, w) if leaf.grad is not None))]


@pytest.mark.parametrize(
    "program",
    [
        of_the_input,
        of_intermediates,
        with_a_dual_seed,
        with_only_the_seed_dual,
        with_a_tangent_that_has_history,
        with_the_primal_used_as_well,
        of_a_linear_function,
        twice,
        by_backward,
    ],
)
def test_values_and_tangents_are_pytorchs(program):
    for ours, theirs in zip(run(rushlight, program), run(torch, program), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


def test_a_hook_on_the_way_raises():
    def hooked(lib, dual, x, w):
        w.register_hook(lambda grad: grad * 2)
        return lib.autograd.grad((dual(x) @ w).sum(), w)

    with pytest.raises(RuntimeError, match="cannot go through a hook"):
        run(rushlight, hooked)
