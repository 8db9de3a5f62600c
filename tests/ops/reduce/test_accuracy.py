"""Means, variances and normalization layers of awkward data, beside answers found with many more bits."""

import numpy as np
import pytest
from support.tracing import capture

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight.nn import functional as F

NOISE = np.random.default_rng(0).standard_normal((1500, 6))
DATA = {
    "plain": NOISE,
    "constant": np.full_like(NOISE, 36.6),
    "constant and huge": np.full_like(NOISE, 3e38),
    "huge": NOISE * 1e21,
    "squares whose sum is too large": NOISE * 1e18,
    "tiny": (NOISE + 5) * 1e-26,
    "far from zero": NOISE + 1e6,
    "an outlier first": np.concatenate([NOISE[:1] + 1e6, NOISE[1:]]),
}
SLOPES = np.cos(np.arange(NOISE.size)).reshape(NOISE.shape).astype(np.float32)


def centred(x):
    x = x - x[:1]
    return x - x.mean(0)


def variance(x, correction=0):
    return (centred(x) ** 2).sum(0) / (len(x) - correction)


def standardized(x):
    return centred(x) / np.sqrt(variance(x) + 1e-12)


def standardized_gradient(x):
    out = standardized(x)
    return (SLOPES - SLOPES.mean(0, dtype=x.dtype) - out * (SLOPES * out).mean(0)) / np.sqrt(variance(x) + 1e-12)


def gradient(function, slopes):
    def backward(x):
        x = x.detach().requires_grad_()
        return rushlight.autograd.grad(function(x), x, rushlight.tensor(slopes, dtype=x.dtype))[0]

    return backward


def batch_norm(x):
    return F.batch_norm(x, None, None, training=True, eps=1e-12)


def running(x):
    statistics = x.new_zeros(6), x.new_zeros(6)
    F.batch_norm(x, *statistics, training=True, momentum=1.0)
    return statistics


# Each reduces the first dimension.
CASES = {
    "var": (lambda x: x.var(0), lambda x: variance(x, 1)),
    "std": (lambda x: x.std(0), lambda x: np.sqrt(variance(x, 1))),
    "std of rows": (lambda x: x.t().contiguous().std(1), lambda x: np.sqrt(variance(x, 1))),
    "var_mean": (lambda x: rushlight.var_mean(x.abs(), 0)[1], lambda x: np.abs(x).mean(0)),
    "batch_norm": (batch_norm, standardized),
    "running mean": (lambda x: running(x.abs())[0], lambda x: np.abs(x).mean(0)),
    "running variance": (lambda x: running(x)[1], lambda x: variance(x, 1)),
    "layer_norm": (lambda x: F.layer_norm(x.t(), (1500,), eps=1e-12).t(), standardized),
    "group_norm": (lambda x: F.group_norm(x.t().reshape(3, 4, 750), 2, eps=1e-12).reshape(6, 1500).t(), standardized),
    "instance_norm": (lambda x: F.instance_norm(x.t()[None], eps=1e-12)[0].t(), standardized),
    "gradient of batch_norm": (gradient(batch_norm, SLOPES), standardized_gradient),
    "gradient of std": (
        gradient(lambda x: x.std(0, correction=0), np.ones(6)),
        lambda x: centred(x) / np.maximum(np.sqrt(variance(x)), 1e-300) / len(x),
    ),
}


def eager_and_native(function, example):
    graph, inputs = capture(lambda x: [function(x)], example)
    plan = Plan(graph)
    return lambda x: (function(rushlight.from_numpy(x)).numpy(), plan([x, *inputs[1:]])[0])


def assert_within(ulps, got, expected, name=""):
    limits = np.finfo(got.dtype)
    with np.errstate(over="ignore"):
        expected = expected.astype(got.dtype)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=ulps * limits.eps * scale, equal_nan=False, err_msg=name)


@pytest.mark.parametrize(("function", "answer"), CASES.values(), ids=CASES)
def test_statistics_of_awkward_data(function, answer):
    run = eager_and_native(function, rushlight.zeros(NOISE.shape))
    for name, x in DATA.items():
        x = x.astype(np.float32)
        for got in run(x):
            assert_within(8, got, answer(x.astype(np.float64)), name)


@pytest.mark.parametrize("name", ["std", "batch_norm"])
def test_float64_far_from_zero_or_constant(name):
    function, answer = CASES[name]
    run = eager_and_native(function, rushlight.zeros(NOISE.shape, dtype=rushlight.float64))
    for x in (NOISE + 1e14, *(np.full_like(NOISE, value) for value in (0.1, 1.1e160, 1.7e308))):
        for got in run(x):
            assert_within(32, got, answer(x))


@pytest.mark.parametrize("dims", [(0,), (1,), (0, 1)])
def test_long_sums_of_equal_terms_do_not_drift(dims):
    x = np.full((2000, 300), 0.1, np.float32)
    for got in eager_and_native(lambda x: x.mean(dims), rushlight.from_numpy(x))(x):
        assert_within(6, got, np.full(got.shape, x[0, 0]))


def test_covariance_far_from_zero():
    x = DATA["far from zero"].astype(np.float32)
    for got in eager_and_native(lambda x: x.t().cov(), rushlight.from_numpy(x))(x):
        assert_within(64, got, np.cov(x.T.astype(np.float64)))


@pytest.mark.parametrize("neighbour", [1e6, 1e30, np.inf, np.nan])
def test_an_awkward_row_changes_no_bit_of_the_others(neighbour):
    x = np.ascontiguousarray(NOISE.T, np.float32)
    run = eager_and_native(lambda x: F.layer_norm(x, (1500,)), rushlight.from_numpy(x))
    before = run(x)
    x[0, ::2] = x[0, 1::4] = neighbour
    for got, expected in zip(run(x), before, strict=True):
        np.testing.assert_array_equal(got[1:], expected[1:])
        assert np.isnan(got[0]).all() == (not np.isfinite(neighbour))
