"""What follows from an op's declaration alone."""

import pickle

import pytest
import torch

import rushlight
from rushlight._core.layout import layout
from rushlight._core.registry import OPS


@pytest.mark.filterwarnings("ignore:torch.qr is deprecated")
@pytest.mark.parametrize(
    "call",
    [
        lambda t, x: x.max(0),
        lambda t, x: x.topk(1),
        lambda t, x: x.slogdet(),
        lambda t, x: t.linalg.slogdet(x),
        lambda t, x: t.linalg.qr(x),
        lambda t, x: t.linalg.lu_factor_ex(x),
    ],
)
def test_named_results_have_pytorchs_type(call):
    got, expected = (call(each, each.eye(2)) for each in (rushlight, torch))
    assert type(got) is getattr(rushlight.return_types, type(expected).__name__)
    assert type(got).__name__ == type(expected).__name__
    assert type(pickle.loads(pickle.dumps(got))) is type(got)


@pytest.mark.parametrize("name", ["einsum", "meshgrid", "atleast_2d", "block_diag"])
def test_a_function_with_no_schema_is_pickled_under_its_public_name(name):
    pickled = pickle.dumps(getattr(rushlight, name))
    assert b"_ops" not in pickled and pickle.loads(pickled) is getattr(rushlight, name)


def test_a_division_can_fail_only_on_an_integer_zero():
    integers, floats = [layout((), rushlight.int64)], [layout((), rushlight.float32)]
    assert OPS["floor_divide"].can_fail_for(integers)
    assert not OPS["floor_divide"].can_fail_for(floats)
    assert not OPS["floor_divide"].can_fail_for(integers, nonzero_divisor=True)
    assert OPS["_cholesky"].can_fail_for(floats, nonzero_divisor=True)
    assert not OPS["add.Tensor"].can_fail_for(integers)
