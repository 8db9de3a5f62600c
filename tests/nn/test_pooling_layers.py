import numpy as np
import pytest
import torch
from support.comparison import assert_same
from support.tracing import assert_arrays_close, capture

import rushlight
from rushlight._ir.interpreter import interpret
from rushlight._tracing.decompose import decompose

IMAGES = (2, 4, 7, 9)


@pytest.mark.parametrize("seed", range(40))
def test_random_windows_agree_with_pytorch_eager_and_decomposed(seed):
    random = np.random.default_rng(seed)
    kernel, stride, dilation = (tuple(random.integers(1, most, 2).tolist()) for most in (5, 5, 3))
    padding = tuple(int(random.integers(size // 2 + 1)) for size in kernel)
    ceil_mode, include_padding = (bool(each) for each in random.integers(2, size=2))
    image = random.integers(-3, 3, (2, 2, *random.integers(7, 12, 2))).astype(np.float64)

    def run(t, x):
        F = t.nn.functional
        best, indices = F.max_pool2d(x, kernel, stride, padding, dilation, ceil_mode, True)
        mean = F.avg_pool2d(x, kernel, stride, padding, ceil_mode, include_padding)
        return [best, indices, mean, *(t.autograd.grad(each.sin().sum(), x)[0] for each in (best, mean))]

    ours, theirs = (t.from_numpy(image).requires_grad_() for t in (rushlight, torch))
    expected = run(torch, theirs)
    assert_same(run(rushlight, ours), expected)
    graph, inputs = capture(lambda x: run(rushlight, x), ours)
    assert_arrays_close(interpret(decompose(graph), inputs), [each.detach().numpy() for each in expected])


@pytest.mark.parametrize(
    "call",
    [
        lambda F, x: F.max_pool2d(x, 8),
        lambda F, x: F.max_pool2d(x, 0),
        lambda F, x: F.max_pool2d(x, 2, padding=2),
        lambda F, x: F.max_pool2d(x, (2, 2, 2)),
        lambda F, x: F.max_pool2d(x[0, 0], 2),
        lambda F, x: F.max_pool1d(x, 2),
        lambda F, x: F.avg_pool2d(x, 2, 0),
        lambda F, x: F.avg_pool2d(x, 2, divisor_override=0),
        lambda F, x: F.adaptive_avg_pool2d(x, (2, 2, 2)),
        lambda F, x: F.adaptive_max_pool2d(x[..., :0], 2),
        lambda F, x: F.group_norm(x, 3),
    ],
)
def test_refuses_what_pytorch_refuses(call):
    for t in (torch, rushlight):
        with pytest.raises(RuntimeError):
            call(t.nn.functional, t.zeros(IMAGES))


@pytest.mark.parametrize("name", ["adaptive_avg_pool", "adaptive_max_pool"])
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("size", [1, 2])
def test_adaptive_pooling_of_no_channels(name, rank, size):
    x = rushlight.ones(0, *[3] * rank, requires_grad=True)
    result = getattr(rushlight.nn.functional, f"{name}{rank}d")(x, size)
    result.sum().backward()
    assert (result.shape, x.grad.shape) == ((0, *[size] * rank), x.shape)
