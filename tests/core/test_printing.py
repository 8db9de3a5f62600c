import math

import numpy as np
import pytest
import torch

from rushlight._core import dtypes
from rushlight._core.printing import format_tensor, set_printoptions

DTYPES = [dtype for dtype in dtypes.BY_NAME.values() if dtype not in dtypes.FLOAT8S]
FLOAT_DTYPES = [dtype for dtype in DTYPES if dtype.is_floating_point]
SPECIAL_VALUES = [0.0, -0.0, math.nan, math.inf, -math.inf]


def set_both(**options):
    set_printoptions(**options)
    torch.set_printoptions(**options)


@pytest.fixture(autouse=True)
def restore_options():
    yield
    set_both(profile="default")


def assert_prints_like_torch(values, dtype, requires_grad=False):
    with np.errstate(over="ignore"):
        array = np.asarray(values).astype(dtype._numpy)
    if dtype is dtypes.bfloat16:
        tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(array)
    suffixes = ["requires_grad=True"] if requires_grad else []
    assert format_tensor(array, dtype, suffixes) == repr(tensor.requires_grad_(requires_grad))


def random_shape(generator):
    rank = generator.integers(5)
    longest = [0, 60, 12, 7, 4][rank]
    shortest = 0 if generator.random() < 0.1 else 1
    return tuple(generator.integers(shortest, longest + 1, rank))


def random_floats(generator, shape):
    exponents = generator.uniform(0, generator.choice([1, 3.2, 12]), shape) + generator.choice([-9, -4, -1, 0, 2, 7])
    values = 10**exponents * generator.choice([1, generator.choice([1, -1])], shape)
    if generator.random() < 0.3:
        values = np.round(values)
    is_special = generator.random(shape) < generator.choice([0, 0, 0.2, 1])
    return np.where(is_special, generator.choice(SPECIAL_VALUES, shape), values)


def check_random_tensor(generator, shape):
    dtype = generator.choice(FLOAT_DTYPES if generator.random() < 0.5 else DTYPES)
    if dtype.is_floating_point:
        assert_prints_like_torch(random_floats(generator, shape), dtype, requires_grad=generator.random() < 0.5)
    else:
        bound = 10 ** generator.choice([0, 1, 3, 18])
        assert_prints_like_torch(generator.integers(-bound, bound, shape), dtype)


@pytest.mark.parametrize("seed", range(4))
def test_random_tensors(seed):
    generator = np.random.default_rng(seed)
    for _ in range(100):
        check_random_tensor(generator, random_shape(generator))


@pytest.mark.parametrize("seed", range(4))
def test_random_options(seed):
    generator = np.random.default_rng(seed)
    choices = {
        "precision": range(10),
        "threshold": [0, 5, 30, math.inf],
        "edgeitems": range(5),
        "linewidth": range(1, 130),
        "profile": ["default", "short", "full", "unknown"],
        "sci_mode": [True, False],
    }
    for _ in range(150):
        chosen = [name for name in choices if generator.random() < 0.4]
        set_both(**{name: choices[name][generator.integers(len(choices[name]))] for name in chosen})
        check_random_tensor(generator, random_shape(generator))


@pytest.mark.parametrize("shape", [(1000,), (1001,), (6, 200), (200, 7), (1, 1100, 1), (11, 10, 11), (7, 2, 9, 8)])
def test_large_tensors_are_summarised(shape):
    generator = np.random.default_rng(0)
    for _ in range(4):
        check_random_tensor(generator, shape)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0,), (0, 3), (2, 0, 1)], ids=str)
def test_scalars_and_empty_tensors(shape, dtype):
    assert_prints_like_torch(np.ones(shape), dtype)


@pytest.mark.parametrize("dtype", FLOAT_DTYPES, ids=str)
def test_boundaries_between_notations(dtype):
    for values in ([1, 1000], [1, 1001], [0.5, 500], [0.5, 501], [1e8], [1e8 + 8], [1e-4], [9e-5], [5e-324, 1e308]):
        assert_prints_like_torch(values, dtype)


def test_suffixes_wrap_at_every_line_width():
    for linewidth in range(10, 80):
        set_both(linewidth=linewidth)
        assert_prints_like_torch([1, 2, 3], dtypes.float64, requires_grad=True)
        assert_prints_like_torch(np.ones((2, 2)), dtypes.float16, requires_grad=True)
        assert_prints_like_torch(np.ones((0, 2)), dtypes.float64, requires_grad=True)


def test_grad_fn_follows_dtype():
    tensor = torch.ones(2, dtype=torch.float64, requires_grad=True) + 1
    assert format_tensor(tensor.detach().numpy(), dtypes.float64, ["grad_fn=<AddBackward0>"]) == repr(tensor)


def test_the_default_dtype_goes_unsaid(monkeypatch):
    monkeypatch.setattr(dtypes, "get_default_dtype", lambda: dtypes.float64)
    assert format_tensor(np.ones(1, np.float64), dtypes.float64, []) == "tensor([1.])"
    assert format_tensor(np.ones(1, np.float32), dtypes.float32, []) == "tensor([1.], dtype=torch.float32)"


def test_strides_do_not_matter():
    array = np.arange(6.0, dtype=np.float32).reshape(2, 3).T
    assert format_tensor(array, dtypes.float32, []) == repr(torch.from_numpy(array))


def test_a_huge_view_is_not_copied():
    array = np.broadcast_to(np.float32(1), (10**5,) * 3)
    assert format_tensor(array, dtypes.float32, []) == repr(torch.ones(()).expand(array.shape))
