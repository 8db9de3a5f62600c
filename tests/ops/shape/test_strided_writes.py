"""NumPy picks a loop by the strides, so a kernel that writes straight into a view is tried at many."""

import pytest

import rushlight
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.registry import OPS

WRITING = [op for op in OPS.values() if isinstance(op, PointwiseOp) and op.inplace_kernel is not None]
NAMES = sorted({"neg", *(op.name for op in WRITING)})


@pytest.mark.parametrize("name", NAMES)
def test_an_op_in_place_on_a_column_equals_the_op_on_a_copy(name):
    is_bitwise, is_unary = name.startswith("bitwise"), name in ("neg", "abs", "sqrt", "reciprocal")
    integers = [] if name in ("div", "sqrt", "reciprocal") else [rushlight.int8, rushlight.int32, rushlight.int64]
    for dtype in integers + ([] if is_bitwise else [rushlight.float32, rushlight.float64]):
        for width in range(1, 18):
            table = (rushlight.arange(70 * width) % 101 + 1).to(dtype).view(70, width)
            others = () if is_unary else ((table + 2)[:, -1],)
            expected = getattr(table[:, 0].clone(), name)(*(each.clone() for each in others))
            assert getattr(table[:, 0], name)(*others).equal(expected), (dtype, width)
            assert getattr(table[:, 0], f"{name}_")(*others).equal(expected), (dtype, width)
