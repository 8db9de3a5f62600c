import numpy as np
import op_table
import pytest
import torch
from support.comparison import assert_same

import rushlight

ROWS = op_table.rows()
CASES = [pytest.param(row, dtype, id=f"{row.name}-{dtype}") for row in ROWS for dtype in row.dtypes]
SMOOTH = [pytest.param(row, id=row.name) for row in ROWS if row.smooth and "float64" in row.dtypes and row.inputs]


def listed(result):
    return list(result) if isinstance(result, (list, tuple)) else [result]


def tracked(tensors):
    return [tensor.requires_grad_(tensor.dtype.is_floating_point) for tensor in tensors]


def outputs_and_gradients(library, row, tensors):
    """The row's results, then the gradients of a weighted sum of them."""
    outputs = listed(row.call(library, *tensors))
    live = [output for output in outputs if getattr(output, "requires_grad", False)]
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    if not live or not leaves:
        return outputs
    weights = [(library.arange(each.numel()) % 7 - 2).to(each.dtype).reshape(each.shape) for each in live]
    return outputs + list(library.autograd.grad(live, leaves, weights, materialize_grads=True))


def test_row_names_are_unique():
    assert len({row.name for row in ROWS}) == len(ROWS)


@pytest.mark.parametrize(("row", "dtype"), CASES)
def test_agrees_with_pytorch(row, dtype):
    for transposed in (False, True):
        results = []
        for library in (rushlight, torch):
            library.manual_seed(0)
            results.append(outputs_and_gradients(library, row, tracked(row.tensors(library, dtype, transposed))))
        assert_same(*results, precision=dtype)


@pytest.mark.parametrize(("row", "dtype"), [case for case in CASES if case.values[1] != "float64"])
def test_shares_memory_where_pytorch_does(row, dtype):
    def sharing(library):
        tensors = row.tensors(library, dtype)
        outputs = [each for each in listed(row.call(library, *tensors)) if hasattr(each, "detach")]
        arrays = [[each.numpy() for each in group if each.dtype != library.bfloat16] for group in (outputs, tensors)]
        return [np.may_share_memory(output, tensor) for output in arrays[0] for tensor in arrays[1]]

    assert sharing(rushlight) == sharing(torch)


@pytest.mark.parametrize("row", SMOOTH)
def test_matches_finite_differences_to_second_order(row):
    def function(*tensors):
        rushlight.manual_seed(0)
        return tuple(listed(row.call(rushlight, *tensors)))

    tensors = tracked(row.tensors(rushlight, "float64"))
    assert rushlight.autograd.gradcheck(function, tensors, fast_mode=True)
    assert rushlight.autograd.gradgradcheck(function, tensors, fast_mode=True)


@pytest.mark.filterwarnings("ignore:step is not replayed and runs deferred, because the shape of .* depends on values")
@pytest.mark.parametrize(("row", "dtype"), CASES)
def test_native_agrees_with_reference(row, dtype):
    def step(*tensors):
        return outputs_and_gradients(rushlight, row, tensors)

    compiled = rushlight.compile(step, fullgraph=row.native)
    for seed in range(4):
        rushlight.manual_seed(seed)
        got = compiled(*tracked(row.tensors(rushlight, dtype, seed=seed)))
    rushlight.manual_seed(seed)
    assert_same(got, step(*tracked(row.tensors(rushlight, dtype, seed=seed))), precision=dtype)
    if row.native:
        assert compiled.stats.native_calls > 0
        assert not compiled.stats.fallback_ops


# These read values, or their results' shapes depend on them.
NEED_VALUES = {
    *("getitem_one_position", "setitem_one_position", "write_through_one_position", "to"),
    *("getitem_mask", "getitem_bools", "setitem_mask", "nonzero", "masked_select", "unique", "repeat_interleave_each"),
}


@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in ROWS])
def test_meta_gives_the_cpu_s_shapes_and_dtypes(row):
    def described(device):
        tensors = tracked([each.to(device) for each in row.tensors(rushlight, row.dtypes[0])])
        with rushlight.device(device):
            outputs = outputs_and_gradients(rushlight, row, tensors)
        assert all(each.device.type == device for each in outputs if rushlight.is_tensor(each))
        return [(each.shape, each.dtype) if rushlight.is_tensor(each) else each for each in outputs]

    expected, state = described("cpu"), rushlight.get_rng_state()
    if row.name in NEED_VALUES:
        with pytest.raises(NotImplementedError, match="needs values"):
            described("meta")
    else:
        assert described("meta") == expected
    assert rushlight.get_rng_state().equal(state)
