"""A backward pass that records nothing runs ops that are whole derivatives, and one that records their parts."""

import math

import numpy as np
import pytest

import rushlight
from rushlight.nn import functional

PROGRAMS = {
    "arithmetic": lambda x, y: (2 - x) * y / (y * y + 1) + 3 / (x.exp() + 1).log() - (-y) ** 2,
    "broadcast": lambda x, y: x[:1] * y[:, :1] + x[0, 0] - y[1, :, :1],
    "squashing": lambda x, y: x.tanh() * y.sigmoid() + x.relu(),
    "choices": lambda x, y: x.maximum(y) + x.minimum(x) + y.clamp(-0.5, 0.5) + x.where(y > 0, y),
    "masks and integers": lambda x, y: x * (y > 0) + y * rushlight.arange(5),
    "softmax": lambda x, y: x.softmax(1) + y.log_softmax(-1),
    "norms": lambda x, y: functional.layer_norm(x, (5,)) + functional.batch_norm(y, None, None, training=True),
    "gelu": lambda x, y: functional.gelu(x) + functional.rms_norm(y, (4, 5)),
    "products": lambda x, y: x @ y.to(x.dtype).mT + functional.linear(x, y[0].to(x.dtype), x[0, :, 0]),
    "attention": lambda x, y: functional.scaled_dot_product_attention(x, y.to(x.dtype), x, is_causal=True),
    "cross_entropy": lambda x, y: functional.cross_entropy(x[0] + y[0], rushlight.tensor([1, -100, 4, 0])),
}


def operands(kind):
    rushlight.manual_seed(0)
    x, y = rushlight.randn(2, 3, 5, 4).mT if kind == "transposed" else rushlight.randn(2, 3, 4, 5)
    return x.clone().requires_grad_(), (y.double() if kind == "mixed" else y.clone()).requires_grad_()


@pytest.mark.parametrize("kind", ["plain", "transposed", "mixed"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_kernels_agree_with_ops(name, kind):
    inputs = operands(kind)
    result = PROGRAMS[name](*inputs)
    seed = rushlight.randn_like(result)
    kept = seed.clone()
    by_ops = rushlight.autograd.grad(result, inputs, seed, create_graph=True)
    for found, expected in zip(rushlight.autograd.grad(result, inputs, seed), by_ops, strict=True):
        assert found.dtype is expected.dtype
        np.testing.assert_allclose(found.numpy(), expected.detach().numpy(), rtol=1e-5, atol=2e-6)
    assert seed.equal(kept)


def test_summing_gradients_in_place_changes_none_that_was_handed_out():
    x, seen = rushlight.zeros(2, requires_grad=True), []
    inner = x + x + x
    inner.register_hook(seen.append)
    seed = rushlight.ones(2)
    to_x, to_inner = rushlight.autograd.grad(inner + inner + inner + x, (x, inner), seed)
    assert [each.tolist() for each in (to_x, to_inner, *seen, seed)] == [[10, 10], [3, 3], [3, 3], [1, 1]]


def test_a_gradient_keeps_the_memory_order_of_its_operands():
    x = rushlight.ones(2, 3, 4, 5).contiguous(memory_format=rushlight.channels_last).requires_grad_()
    (gradient,) = rushlight.autograd.grad((x * x).tanh(), x, rushlight.ones_like(x))
    assert gradient.stride() == x.stride()


def test_kernels_overflow_in_silence():
    x = rushlight.tensor([0.0, 1e38], requires_grad=True)
    (x.log() + x * 3e38 + x * 3e38 + x * 3e38).sum().backward()
    assert x.grad.tolist() == [math.inf, math.inf]


def test_a_gradient_is_copied_only_if_something_else_has_it():
    kept, shared, seen = rushlight.ones(3, requires_grad=True), rushlight.ones(3, requires_grad=True), []
    kept.register_hook(lambda grad: seen.append(id(grad)))
    shared.register_hook(seen.append)
    ((kept * 2).sum() + (shared * 2).sum()).backward()
    (held,) = [each for each in seen if rushlight.is_tensor(each)]
    shared.grad.zero_()
    assert held.eq(2).all() and id(kept.grad) in [each for each in seen if each is not held]
