import math

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.testing import assert_close, make_tensor


def verdict(library, case):
    actual, expected, *options = case(library)
    try:
        return library.testing.assert_close(actual, expected, **dict(*options))
    except (AssertionError, TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize(
    "case",
    [
        lambda t: (t.ones(2) + 1e-5, t.ones(2)),
        lambda t: (t.ones(2) + 2e-5, t.ones(2)),
        lambda t: (t.ones(2).double() + 1e-6, t.ones(2).double()),
        lambda t: (t.ones(2).bfloat16() + 0.01, t.ones(2).bfloat16()),
        lambda t: (t.ones(2).half() + 0.01, t.ones(2).half()),
        lambda t: (t.ones(2), t.ones(2).double()),
        lambda t: (t.ones(2), t.ones(2).double() + 1e-6, {"check_dtype": False}),
        lambda t: (t.ones(2), t.ones(1, 2)),
        lambda t: (t.ones(0), t.ones(0)),
        lambda t: (t.ones(2, 2), t.ones(2, 2).t(), {"check_stride": True}),
        lambda t: (t.ones(2), t.nn.Parameter(t.ones(2))),
        lambda t: (t.ones(2), t.nn.Parameter(t.ones(2)), {"allow_subclasses": False}),
        lambda t: (t.tensor([math.inf, -math.inf]), t.tensor([math.inf, -math.inf])),
        lambda t: (t.tensor([1.0]), t.tensor([math.inf])),
        lambda t: (t.tensor(math.nan), t.tensor(math.nan)),
        lambda t: (t.tensor(math.nan), t.tensor(math.nan), {"equal_nan": True}),
        lambda t: (t.tensor([2**60]), t.tensor([2**60 + 1])),
        lambda t: (t.tensor([1, 5]).byte(), t.tensor([2, 4]).byte(), {"atol": 1, "rtol": 0}),
        lambda t: (t.tensor([True]), t.tensor([False])),
        lambda t: (t.tensor([1j]), t.tensor([1.001j])),
        lambda t: (t.tensor(1.0), t.tensor(2.0), {"rtol": 0.5, "atol": 0}),
        lambda t: (t.tensor(2.0), t.tensor(1.0), {"rtol": 0.5, "atol": 0}),
        lambda t: (t.tensor(1.0), 1.0),
        lambda t: (1.0, 1.0, {"rtol": 1}),
        lambda t: (1.0, 1.000001),
        lambda t: (1, 1.0),
        lambda t: (np.float32(1), 1.0),
        lambda t: (np.ones(2), np.ones(2)),
        lambda t: (np.ones(2), t.ones(2).double()),
        lambda t: ([1, {"a": t.ones(1), "b": None}], (1, {"b": None, "a": t.ones(1)})),
        lambda t: ([1], [1, 2]),
        lambda t: ({"a": 1}, {"b": 1}),
        lambda t: (None, t.ones(1)),
        lambda t: ("a", "a"),
    ],
)
def test_the_verdict_is_pytorchs(case):
    assert verdict(rushlight, case) is verdict(torch, case)


def test_the_message_says_where_and_by_how_much():
    actual, expected = {"a": [rushlight.tensor([1.0, 2, 3])]}, {"a": [rushlight.tensor([1.0, 1, 5])]}
    with pytest.raises(AssertionError) as caught:
        assert_close(actual, expected, msg=lambda text: f"Oh.\n{text}")
    assert str(caught.value).splitlines() == [
        "Oh.",
        "Tensor-likes are not close!",
        "",
        "Mismatched elements: 2 / 3 (66.7%)",
        "Greatest absolute difference: 2.0 at index (2,) (up to 1e-05 allowed)",
        "Greatest relative difference: 1.0 at index (1,) (up to 1.3e-06 allowed)",
        "",
        "The failure occurred for item ['a'][0]",
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
@pytest.mark.parametrize("options", [{}, {"low": -0.5, "high": 1.5}, {"noncontiguous": True, "exclude_zero": True}])
def test_seeded_inputs_are_pytorchs(dtype, options):
    def made(library):
        library.manual_seed(0)
        return library.testing.make_tensor((4, 5), dtype=getattr(library, dtype), device="cpu", **options)

    assert_same(made(rushlight), made(torch))
    assert made(rushlight).stride() == made(torch).stride()


def test_inputs_are_leaves_and_bounds_are_checked():
    x = make_tensor(2, 3, dtype=rushlight.complex64, device="cpu", noncontiguous=True, requires_grad=True)
    assert x.is_leaf and x.requires_grad and x.shape == (2, 3) and x.imag.any()
    with pytest.raises(ValueError, match="low must be less than high"):
        make_tensor(2, dtype=rushlight.int64, device="cpu", low=20)
