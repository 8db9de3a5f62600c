"""Ops whose plain formulas need temporaries many times their operands and result."""

import math
import tracemalloc
from unittest import mock

import pytest
import torch
from support.comparison import assert_same, both

import rushlight
from rushlight._backends.cpu.eager import policy
from rushlight._ops import chunks
from rushlight._ops.nn import convolution_kernels


def floats(t, *shape):
    return t.rand(shape, dtype=t.float64, requires_grad=True)


def small_integers(t, count):
    return t.arange(count).mul(7).to(t.uint8)


def labels(t, rows, classes):
    return t.randint(-1, classes, (rows, classes))


# Each takes the library and a size, and gives a function and its operands.
DIFFERENTIABLE = {
    "matrix @ batch": lambda t, n: (t.matmul, floats(t, n, n), floats(t, n, n, 2)),
    "batch @ batch of one": lambda t, n: (t.matmul, floats(t, 2, n // 2, 2, n), floats(t, 1, n, n)),
    **{
        f"cdist {p}": lambda t, n, p=p: (lambda a, b: t.cdist(a, b, p), floats(t, 2, n // 2, n), floats(t, n, n))
        for p in (0.5, 1, 3, float("inf"))
    },
    "pdist": lambda t, n: (t.nn.functional.pdist, floats(t, n, n)),
    "long convolution": lambda t, n: (t.nn.functional.conv1d, floats(t, 1, 1, 32 * n), floats(t, 1, 1, 2 * n)),
    "multilabel_margin_loss": lambda t, n: (t.nn.functional.multilabel_margin_loss, floats(t, n, n), labels(t, n, n)),
}
# Each takes the library and a vector of bytes.
ON_BYTES = {
    "bernoulli_": lambda t, x: x.bernoulli_(0.3),
    "random_": lambda t, x: x.random_(5),
    "geometric_": lambda t, x: x.geometric_(0.5),
    "randint": lambda t, x: t.randint(3, 9, x.shape, dtype=t.uint8),
    "randperm": lambda t, x: t.randperm(len(x) // 8),
    "uniform_": lambda t, x: x.view(t.float32).uniform_(-1, 2),
    "normal_": lambda t, x: x.view(t.float32)[3:].normal_(1, 2),
    "normal_ with gaps": lambda t, x: x.view(t.float32)[::2].normal_(),
    "exponential_": lambda t, x: x.view(t.float32).exponential_(),
    "log_normal_": lambda t, x: x.view(t.float32).log_normal_(),
    "bincount": lambda t, x: x.bincount(),
    "isin": lambda t, x: t.isin(x, small_integers(t, 20)),
    "isin few": lambda t, x: t.isin(x, small_integers(t, 8), invert=True),
    "count_nonzero": lambda t, x: x.count_nonzero(),
    "sum": lambda t, x: x.view(16, -1).sum(1),
    "tril": lambda t, x: x.view(64, -1).tril(3),
    "triu": lambda t, x: x.view(64, -1).triu(-3),
    "eye": lambda t, x: t.eye(64, len(x) // 64, dtype=t.bool),
}


@mock.patch.object(policy, "COMPILE_WORK", math.inf)  # or an exact op might earn its compile in the second run
def peak_bytes(run):
    run()  # for what is imported or compiled
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def with_gradients(library, function, *operands):
    result = function(*operands)
    return result, *library.autograd.grad(result.sin().sum(), [each for each in operands if each.requires_grad])


def shrink_chunks(monkeypatch, elements):
    monkeypatch.setattr(chunks, "CHUNK", elements)
    monkeypatch.setattr(convolution_kernels, "PATCH_BYTES", 8 * elements)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_values_and_gradients_across_chunks(name, monkeypatch):
    shrink_chunks(monkeypatch, 256)
    assert_same(*both(lambda t: with_gradients(t, *DIFFERENTIABLE[name](t, 11))))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_memory_grows_with_the_square_and_not_the_cube(name, monkeypatch):
    shrink_chunks(monkeypatch, 1 << 12)
    case = DIFFERENTIABLE[name](rushlight, 128)
    assert peak_bytes(lambda: with_gradients(rushlight, *case)) < 128**3 * 8 // 4


@pytest.mark.parametrize("name", ON_BYTES)
def test_values_and_the_random_stream_across_chunks(name, monkeypatch):
    if name == "bernoulli_":  # PyTorch draws these another way on some processors
        monkeypatch.setattr(torch.Tensor, name, lambda x, p: x.copy_(torch.rand(x.shape, dtype=torch.float64) < p))
    shrink_chunks(monkeypatch, 64)
    assert_same(*both(lambda t: [ON_BYTES[name](t, small_integers(t, 64 * 23)), t.rand(2)]))


def test_a_weight_is_initialised_with_no_second_copy(monkeypatch):
    shrink_chunks(monkeypatch, 1 << 12)
    weight = rushlight.nn.Parameter(rushlight.empty(512, 512))
    assert peak_bytes(lambda: rushlight.nn.init.kaiming_normal_(weight)) < weight.nbytes // 4
    with pytest.raises(RuntimeError, match="leaf"):
        weight.uniform_()


@pytest.mark.parametrize("name", ON_BYTES)
def test_no_temporary_is_much_wider_than_the_data(name, monkeypatch):
    shrink_chunks(monkeypatch, 1 << 13)
    x = small_integers(rushlight, 1 << 20)
    assert peak_bytes(lambda: ON_BYTES[name](rushlight, x)) < 4 * x.nbytes
