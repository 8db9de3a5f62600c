import functools
import math

import numpy as np
import pytest
from support.element_kernels import baseline, compile_map, sample_floats, ulps

from rushlight._backends.cpu.codegen import maths
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.codegen.values import F32
from rushlight._core import dtypes

NAMES = ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos"]

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
each_target = pytest.mark.parametrize("target", [host, baseline])


@functools.cache
def compiled(name, dtype, lanes=8, target=host):
    element = dtypes.from_numpy(np.dtype(dtype))
    return compile_map(getattr(maths, name), [element], element, lanes, target())


def exact(name, x):
    if name == "erf":
        return np.array([math.erf(number) for number in x.tolist()])
    with np.errstate(all="ignore"):
        return getattr(np, name)(x.astype(np.float64 if x.dtype == np.float32 else np.longdouble))


@each_target
@each_dtype
@pytest.mark.parametrize("name", NAMES)
def test_within_four_ulp_with_special_values_right(name, dtype, target):
    x = sample_floats(dtype, 5000)
    errors = ulps(compiled(name, dtype, target=target)(x), exact(name, x))
    assert errors.max() <= 4, f"at {x[errors.argmax()]!r}"


@each_target
@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos"])
def test_waves_are_accurate_beside_their_zeros(name, dtype, target):
    x = (np.concatenate([np.arange(6000), np.arange(6000, 700_000, 7)]) * (np.pi / 2)).astype(dtype)
    assert ulps(compiled(name, dtype, target=target)(x), exact(name, x)).max() <= 4


@each_dtype
@pytest.mark.parametrize("name", NAMES)
def test_a_lane_depends_on_neither_width_nor_neighbours(name, dtype):
    x = sample_floats(dtype, 500)
    order = np.random.default_rng(0).permutation(len(x))
    alone = compiled(name, dtype, 1)(x)
    for lanes in (3, 16):
        np.testing.assert_array_equal(compiled(name, dtype, lanes)(x[order]), alone[order])


@each_target
@each_dtype
@pytest.mark.parametrize("name", ["tanh", "erf"])
def test_sigmoids_settle_on_one_and_never_pass_it(name, dtype, target):
    sigmoid = compiled(name, dtype, target=target)
    assert sigmoid(np.array([-np.inf, -25, 25, np.inf], dtype)).tolist() == [-1, -1, 1, 1]
    assert sigmoid(np.linspace(2, 25, 200_000, dtype=dtype)).max() == 1


@each_dtype
@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        *(("exp", x, 0) for x in (-math.inf, -1e9, -800)),
        *((name, 0, 1) for name in ("exp", "cos")),
        *((name, 0, 0) for name in ("expm1", "log1p", "tanh", "erf", "sin")),
        ("expm1", -math.inf, -1),
        ("log", 1, 0),
    ],
)
def test_landmarks_are_exact(name, x, expected, dtype):
    assert compiled(name, dtype)(np.array([x], dtype))[0] == expected


@pytest.mark.parametrize("name", ["exp", "tanh", "erf"])
def test_hot_functions_are_short_and_branch_free(name):
    function = Module().function("hot", None, F32.vector(8))
    getattr(maths, name)(*function.arguments)
    assert str(function).count(" = ") - str(function).count(" = bitcast") <= 21  # which is no instruction
    assert "label" not in str(function)
