import math

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight


@pytest.mark.parametrize(("shape", "dims"), [((1_500_000, 3), 0), ((3, 500_001), 1), ((200, 200, 50, 2), (0, 1, 2))])
def test_long_float32_sums_do_not_drift(shape, dims):
    for order in "CF":
        x = rushlight.from_numpy(np.full(shape, 0.7, np.float32, order))
        np.testing.assert_allclose(x.mean(dims).numpy(), 0.7, rtol=3e-6)
        np.testing.assert_allclose(x[1:].mean().numpy(), 0.7, rtol=3e-6)


def test_halves_accumulate_in_float32():
    assert rushlight.full((90_000,), 2.0, dtype=rushlight.float16).mean().item() == 2
    assert rushlight.ones(8192, dtype=rushlight.bfloat16).sum().item() == 8192
    assert rushlight.ones(8192, dtype=rushlight.bfloat16).cumsum(0)[-1].item() == 8192
    assert rushlight.full((4,), 300.0, dtype=rushlight.float16).norm().item() == 600


@pytest.mark.parametrize("name", ["prod", "cumprod"])
@pytest.mark.parametrize("zeros", [1, 2, 3])
def test_second_derivatives_of_products_are_exact_at_zeros(name, zeros):
    x = rushlight.tensor([1.5, *[0.0] * zeros, -2.0, 0.5], dtype=rushlight.float64, requires_grad=True)
    assert rushlight.autograd.gradgradcheck(lambda x: getattr(x, name)(0), (x,))


@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_ties_and_nans(largest):
    distinct = np.random.default_rng(0).normal(size=(4, 50))
    for array in (distinct, distinct.round(), np.where(distinct > 1.5, np.nan, distinct), distinct * np.nan):
        for count in (0, 1, 5, 50):
            got = rushlight.from_numpy(array).topk(count, largest=largest)
            assert_same((got.values, got.indices), torch.from_numpy(array).topk(count, largest=largest))


def test_in_looks_at_every_element():
    x = rushlight.arange(6).reshape(2, 3)
    assert 4 in x
    assert 7 not in x


def test_logsumexp_of_infinities():
    rows = [[-math.inf, -math.inf], [math.inf, 0.0], [-math.inf, 1.0]]
    assert rushlight.tensor(rows).logsumexp(1).tolist() == [-math.inf, math.inf, 1]


def test_a_variance_with_no_degrees_of_freedom_warns():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert rushlight.ones(1).var().isnan()


def test_a_reduction_can_be_written_to_like_any_fresh_tensor():
    with rushlight.no_grad():
        total = rushlight.ones(2, 3, requires_grad=True).sum(0)
    total.requires_grad_()
    with pytest.raises(RuntimeError, match="a leaf tensor"):
        total.add_(1)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.sum(2),
        lambda x: x.sum((0, -2)),
        lambda x: x.sum_to_size(2),
        lambda x: x.long().mean(),
        lambda x: x.long().var(),
        lambda x: x.long().norm(),
        lambda x: x.double().norm(dtype=x.dtype),
        lambda x: x[:0].max(),
        lambda x: x[:0].amin(),
        lambda x: x[:0].amax(0),
        lambda x: x[:0].min(0),
        lambda x: x[:0].argmax(),
        lambda x: x[:0].norm(math.inf),
        lambda x: x.bool().argmax(),
        lambda x: x.topk(4),
        lambda x: x.cumsum(2),
    ],
)
def test_bad_arguments_raise_what_pytorch_raises(call):
    with pytest.raises((RuntimeError, IndexError)) as expected:
        call(torch.ones(2, 3))
    with pytest.raises(expected.type):
        call(rushlight.ones(2, 3))


@pytest.mark.parametrize("dims", [(0,), (2,), (0, 2), (0, 1), (1, 2)])
@pytest.mark.parametrize("shape", [(3, 5, 7), (700, 3, 300)])
def test_sums_over_outer_dimensions_are_accurate(shape, dims):
    values = np.random.default_rng(0).random(shape, np.float32)
    expected = values.sum(dims, np.float64)
    np.testing.assert_allclose(rushlight.from_numpy(values).sum(dims).numpy(), expected, rtol=1e-6)


def test_equal_rows_have_equal_sums():
    row = np.random.default_rng(0).standard_normal(77, np.float32)
    assert len(set(rushlight.from_numpy(np.tile(row, (23, 1))).sum(1).tolist())) == 1
