import math

import numpy as np
import pytest
from support.element_kernels import sample_floats, ulps

from rushlight._ops.pointwise.erf_kernel import erf, erfc

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@each_dtype
@pytest.mark.parametrize(("kernel", "oracle", "tolerance"), [(erf, math.erf, 4), (erfc, math.erfc, 8)])
def test_accurate_everywhere_without_floating_point_warnings(kernel, oracle, tolerance, dtype):
    x = sample_floats(dtype, 5000)
    with np.errstate(all="raise"):
        actual = kernel(x)
    assert ulps(actual, np.array([oracle(number) for number in x.tolist()])).max() <= tolerance


@each_dtype
def test_landmarks_are_exact(dtype):
    x = np.array([-np.inf, -30, 0, 30, np.inf], dtype)
    assert erf(x).tolist() == [-1, -1, 0, 1, 1]
    assert erfc(x).tolist() == [2, 2, 1, 0, 0]


@each_dtype
@pytest.mark.parametrize("kernel", [erf, erfc])
@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda x: x[1, 2, 3, ...], id="0-d"),
        pytest.param(lambda x: x[:0], id="empty"),
        pytest.param(lambda x: x.transpose(1, 2, 0), id="permuted"),
        pytest.param(lambda x: x[::-1, 1:, ::2], id="sliced"),
        pytest.param(lambda x: np.broadcast_to(x[:, :1], x.shape), id="broadcast"),
    ],
)
def test_any_layout_gives_fresh_memory_and_leaves_the_input_alone(view, kernel, dtype):
    x = np.linspace(-3, 3, 60, dtype=dtype).reshape(3, 4, 5)
    expected = view(kernel(x))
    x.flags.writeable = False
    actual = kernel(view(x))
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert isinstance(actual, np.ndarray)
    assert not np.shares_memory(actual, x)
