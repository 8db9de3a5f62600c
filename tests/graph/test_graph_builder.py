import operator
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from support.comparison import assert_same

import rushlight
from rushlight.errors import (
    ArgumentError,
    AutogradError,
    BoundsError,
    CaptureError,
    DeviceError,
    DTypeError,
    ShapeError,
    ValueRangeError,
)
from rushlight.graph import Graph


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def test_the_packages_load_on_first_use_and_without_llvm():
    program = """
import sys, rushlight
assert "rushlight.graph" not in sys.modules
assert rushlight.evaluators.available() == ["native", "reference"]
g = rushlight.graph.Graph("g")
g.compile(g.constant(1) + 1, evaluator="reference")()
assert not {"llvmlite", "safetensors"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_run_gives_outputs_and_traced_values(g, evaluator):
    x = g.argument("x", [3], rushlight.float32)
    inner = g.sin(x)
    run = g.compile([inner * 2, g.cos(x), g.tanh(x)], traced=[inner], evaluator=evaluator)
    data = floats(3)
    outputs, traced = run(data)
    assert type(outputs) is type(traced) is list and isinstance(outputs[0], rushlight.Tensor)
    assert_allclose(outputs, [np.sin(data) * 2, np.cos(data), np.tanh(data)], rtol=1e-6)
    assert_allclose(traced, [np.sin(data)], rtol=1e-6)


def test_results_share_no_memory(g, evaluator):
    x = g.argument("x", [2], "float32")
    run, data = g.compile([x, x, g.constant([1.0, 2.0])], evaluator=evaluator), np.ones(2, np.float32)
    first, second, constant = run(data)[0]
    first.zero_(), constant.zero_()
    assert second.tolist() == data.tolist() == [1, 1] and run(data)[0][2].tolist() == [1, 2]


def test_arguments_take_their_index_or_the_first_free_one(g, evaluate):
    b, a, c = g.argument("b", [], "int32", index=1), g.argument("a", (), np.int32), g.argument("c", [], np.dtype("i4"))
    assert evaluate(a * 100 + b * 10 + c, 1, np.int64(2), rushlight.tensor(3)) == [123]


def test_bad_declarations_are_refused(g):
    g.argument("x", [2], "float32")
    with pytest.raises(ValueRangeError, match="already has an argument named 'x'"):
        g.argument("x", [2], "float32")
    with pytest.raises(ValueRangeError, match="index 0 is taken"):
        g.argument("y", [2], "float32", index=0)
    with pytest.raises(ArgumentError, match="expected a dtype"):
        g.argument("y", [2], "float33")
    with pytest.raises(ShapeError, match="negative"):
        g.argument("y", [-1], "float32")
    with pytest.raises(ArgumentError, match="sizes must be integers"):
        g.argument("y", [1.5, 2], "float32")
    y = g.argument("y", [2], "float32", index=2)
    with pytest.raises(ValueRangeError, match="no argument at index 1"):
        g.compile(y)


def test_bad_inputs_name_the_argument(g, evaluator):
    run = g.compile(g.argument("count", [2], "uint8"), evaluator=evaluator)
    with pytest.raises(ArgumentError, match=r"takes 1 arguments \('count'\), got 0"):
        run()
    with pytest.raises(ShapeError, match=r"'count' must have shape \(2,\), got \(3,\)"):
        run([1, 2, 3])
    for bad in ([1.5, 2], np.ones(2), np.array([1, 256]), [-1, 0]):
        with pytest.raises(DTypeError, match="'count'"):
            run(bad)


def test_inputs_may_be_strided(g, evaluate):
    data = floats(4, 6)[::-1, ::2].T
    assert_array_equal(evaluate(g.argument("x", [3, 4], "float32") + 1, data)[0], data + 1)


def test_a_constant_is_a_copy_and_keeps_its_dtype(g, evaluate):
    data = np.arange(3.0)
    nodes = [g.constant(data), g.constant(2), g.constant([1.5]), g.constant(True), g.constant(2**63, "uint64")]
    data[:] = 0
    results = evaluate(nodes)
    assert [each.dtype.name for each in results] == ["float64", "int64", "float32", "bool", "uint64"]
    assert [each.tolist() for each in results] == [[0, 1, 2], 2, [1.5], True, 2**63]


def test_unary_and_binary_operators(g, evaluate):
    left, right = np.array([7, -7, 0, 12], np.int32), np.array([2, 3, 1, 12], np.int32)
    x, y = g.argument("x", [4], "int32"), g.argument("y", [4], "int32")
    names = "add sub mul floordiv mod eq ne lt le gt ge lshift rshift and_ or_ xor"
    spellings = "+ - * // % == != < <= > >= << >> & | ^"
    binary = {op: getattr(operator, name) for op, name in zip(spellings.split(), names.split(), strict=True)}
    binary |= {"&&": np.logical_and, "||": np.logical_or, "&^": lambda a, b: a & ~b}
    binary["/"] = lambda a, b: (a / b).astype(np.float32)
    unary = {"+": operator.pos, "-": operator.neg, "~": operator.invert, "!": np.logical_not}
    nodes = [*(g.binary(op, x, y) for op in binary), *(g.unary(op, x) for op in unary), g.binary("-", 1, x)]
    expected = [*(each(left, right) for each in binary.values()), *(each(left) for each in unary.values()), 1 - left]
    for got, wanted in zip(evaluate(nodes, left, right), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_casts_reach_the_unsigned_types(g, evaluate):
    x = g.argument("x", [2], "int64")
    wide = g.cast(x, rushlight.uint64)
    results = evaluate([g.cast(x, "uint32"), wide, g.binary(">>", wide, 63), g.cast(x, np.float64)], [-1, 5])
    assert [each.tolist() for each in results] == [[2**32 - 1, 5], [2**64 - 1, 5], [1, 0], [-1.0, 5.0]]


def test_reshape_concat_and_slice(g, evaluate):
    x, i, data = g.argument("x", [2, 3], "float32"), g.argument("i", [], "int32"), floats(2, 3)
    nodes = [g.reshape(x, [3, -1]), g.concat([x, x * 2], 1), g.slice(x, 1), g.slice(x, i)]
    expected = [data.reshape(3, 2), np.concatenate([data, data * 2], 1), data[1], data[0]]
    for got, wanted in zip(evaluate(nodes, data, 0), expected, strict=True):
        assert_array_equal(got, wanted, strict=True)


def test_broadcast_in_dim_maps_each_axis(g, evaluate):
    x, data = g.argument("x", [2, 1, 3], "float32"), floats(2, 1, 3)
    spread, filled = evaluate([g.broadcast_in_dim(x, [3, 4, 5, 2], [3, 1, 0]), g.broadcast_in_dim(7, [2], [])], data)
    assert_array_equal(spread, np.broadcast_to(data.T[:, :, None, :], (3, 4, 5, 2)), strict=True)
    assert filled.tolist() == [7, 7]


@pytest.mark.parametrize(
    ("left", "right", "batch", "reduced", "equation"),
    [
        ((2, 3), (3, 4), ([], []), ([1], [0]), "ik,kj->ij"),
        ((3, 2, 4), (5, 4, 2), ([1], [2]), ([2], [1]), "ibk,jkb->bij"),
        ((2, 3, 4, 5), (4, 6, 2, 3), ([1], [3]), ([2, 0], [0, 2]), "lbki,kjlb->bij"),
        ((2,), (3,), (), (), "i,j->ij"),
        ((3,), (3,), ([], []), (0, -1), "k,k->"),
    ],
)
def test_dot_general_and_its_gradients(g, evaluator, left, right, batch, reduced, equation):
    x, y, data = g.argument("x", left, "float32"), g.argument("y", right, "float32"), [floats(*left), floats(*right)]
    product = g.dot_general(x, y, batch, reduced)
    assert "matmul" in str(g)
    operands = [torch.tensor(each, requires_grad=True) for each in data]
    expected = torch.einsum(equation, *operands)
    got, _ = g.compile([product, *g.gradients(product.square(), [x, y])], evaluator=evaluator)(*data)
    assert_same(got, [expected, *torch.autograd.grad(expected.square().sum(), operands)])


def test_iota(g, evaluate):
    flat, rows, columns = evaluate(
        [g.iota([2, 3]), g.iota([2, 3], 0, "float32"), g.iota([2, 3], axis=-1, dtype="uint32")]
    )
    assert_array_equal(flat, np.arange(6).reshape(2, 3), strict=True)
    assert_array_equal(rows, np.indices((2, 3), np.float32)[0], strict=True)
    assert_array_equal(columns, np.indices((2, 3), np.uint32)[1], strict=True)


def test_set_replaces_a_sub_array_and_has_gradients(g, evaluator):
    x, row = g.argument("x", [2, 3, 2], "float32"), g.argument("row", [2], "float32")
    changed = g.set(x, row, g.argument("index", [2], "int32"))
    run = g.compile([changed, x, *g.gradients(changed * 3, [x, row])], evaluator=evaluator)
    data = floats(2, 3, 2)
    (result, same, x_grad, row_grad), _ = run(data, [8, 9], [1, 2])
    expected, expected_grad = data.copy(), np.full_like(data, 3)
    expected[1, 2], expected_grad[1, 2] = [8, 9], 0
    assert_array_equal([result, same, x_grad], [expected, data, expected_grad])
    assert row_grad.tolist() == [3, 3]
    for index in ([2, 0], [0, 3], [-1, 0]):
        with pytest.raises(BoundsError, match=r"out of bounds(.|\n)*changed = g.set"):
            run(data, [8, 9], index)


def test_set_clamps_on_request(g, evaluator):
    x, i = g.constant([0, 0, 0]), g.argument("i", [], "int64")
    g.set(x, 1, i)
    run = g.compile([g.set(x, 1, [i], clamp=True), g.set(x, 1, g.cast(i, "uint64"), clamp=True)], evaluator=evaluator)
    assert [each.tolist() for each in run(9)[0]] == [[0, 0, 1], [0, 0, 1]]
    assert [each.tolist() for each in run(-9)[0]] == [[1, 0, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("error", "build"),
    [
        (ShapeError, lambda g, x: x + g.constant([1.0, 2.0])),
        (DTypeError, lambda g, x: g.binary("<<", x, x)),
        (DTypeError, lambda g, x: g.unary("~", x)),
        (ValueRangeError, lambda g, x: g.binary("<>", x, x)),
        (ShapeError, lambda g, x: g.reshape(x, [4])),
        (ShapeError, lambda g, x: g.concat([x, x.T], 0)),
        (ShapeError, lambda g, x: g.broadcast_in_dim(x, [3, 2], [0, 1])),
        (ShapeError, lambda g, x: g.broadcast_in_dim(x, [2, 3], [1, 1])),
        (ShapeError, lambda g, x: g.broadcast_in_dim(x, [2, 3], [0])),
        (ShapeError, lambda g, x: g.dot_general(x, x, ([], []), ([0], [1]))),
        (ShapeError, lambda g, x: g.dot_general(x, x, ([0], [0]), ([0], [0]))),
        (BoundsError, lambda g, x: g.iota([2], 1)),
        (BoundsError, lambda g, x: g.slice(x, 2)),
        (ShapeError, lambda g, x: g.set(x, x, 0)),
        (ShapeError, lambda g, x: g.set(x, 0.0, [0, 0, 0])),
        (DTypeError, lambda g, x: g.set(x, x[0].double(), 0)),
        (DTypeError, lambda g, x: g.set(x, x[0], x[0, 0])),
        (ShapeError, lambda g, x: g.add_n([x, x[0]])),
    ],
)
def test_a_node_is_checked_as_it_is_made(g, error, build):
    with pytest.raises(error, match=r"test_graph_builder\.py"):
        build(g, g.argument("x", [2, 3], "float32"))


def test_a_tuple_is_indexed_measured_and_unpacked(g, evaluate):
    pair = g.tuple([g.constant(1), 2.5])
    first, second = pair
    assert len(pair) == 2 and pair[0] is first and pair[-1] is second
    assert evaluate(pair) == [1, 2.5]


def test_gradients_of_any_node_to_any_order(g, evaluate):
    x, unused, scale = g.argument("x", [2], "float64"), g.argument("unused", [3], "float64"), g.constant(2.0, "float64")
    cube = x**3
    y = (cube * scale).sum()
    first = g.gradients(y, [x, unused, cube, scale])
    second, weighted = g.gradients(first[0], [x]), g.gradients(cube, x, grad_y=[1, 0])
    results = evaluate([first, second, weighted, g.gradients(g.stop_gradient(cube), [x])], [1, 2], [0, 0, 0])
    assert [each.tolist() for each in results] == [[6, 24], [0, 0, 0], [2, 2], 9, [12, 24], [3, 0], [0, 0]]


def test_a_gradient_that_the_tape_cannot_know_is_refused(g):
    count = g.argument("count", [], "int64")
    with pytest.raises(DTypeError, match=r"xs\[0\] is torch.int64"):
        g.gradients(count * 2.0, [count])
    with g:
        ones = rushlight.ones(2)
    with pytest.raises(AutogradError, match="requires_grad_"):
        g.gradients(ones * 2, [ones])


def test_modules_work_on_nodes_and_are_read_at_run_time(g, evaluator):
    layer, data = rushlight.nn.Linear(3, 2), rushlight.tensor(floats(4, 3))
    loss = layer(g.argument("x", [4, 3], "float32")).relu().sum()
    run = g.compile([loss, *g.gradients(loss, [layer.weight])], evaluator=evaluator)
    for _ in range(2):
        expected = layer(data).relu().sum()
        assert_same(run(data)[0], [expected, *rushlight.autograd.grad(expected, layer.weight)])
        with rushlight.no_grad():
            layer.weight.add_(0.5)


def test_in_place_ops_work_on_intermediates_and_nowhere_else(g, evaluate):
    x, outside = g.argument("x", [3], "float32"), rushlight.zeros(3)
    y = x * 2
    y[1:].add_(x[:2])
    with pytest.raises(AutogradError, match="leaf"):
        x.add_(1)
    with g, pytest.raises(CaptureError, match="from outside it in place"):
        outside.add_(1)
    assert [each.tolist() for each in evaluate([y, *g.gradients(y, [x])], [1, 2, 3])] == [[2, 5, 8], [3, 3, 2]]


def test_with_places_only_the_ops_that_have_no_node(g, evaluate):
    x, other = g.argument("x", [2], "float32"), Graph("other")
    with g:
        ones = rushlight.ones(2)
        with other:
            doubled, elsewhere = (x * 2).softmax(0) * 2, rushlight.ones(2)
    assert rushlight.ones(2).tolist() == [1, 1]
    with pytest.raises(CaptureError, match="a node of 'main' cannot be used in 'other'"):
        ones + elsewhere
    with pytest.raises(CaptureError, match="different graph"):
        g.sin(elsewhere)
    with pytest.raises(CaptureError, match="belongs to 'other'"):
        g.compile(elsewhere)
    assert evaluate(ones + doubled, [3, 3])[0].tolist() == [2, 2]


def test_a_compiled_graph_is_frozen_and_compiles_again(g, evaluator):
    x = g.argument("x", [2], "float32")
    y, view = x + 1, x[1]
    assert g.compile([y], evaluator=evaluator)([1, 2])[0][0].tolist() == [2, 3]
    additions = [lambda: x + 1, lambda: x[0], lambda: g.constant(1), lambda: g.argument("z", [], "int32")]
    additions += [lambda: g.subgraph("s"), lambda: g.variable("v", 1), lambda: g.gradients(y, [x]), lambda: g.iota([1])]
    for add in additions:
        with pytest.raises(CaptureError, match="frozen"):
            add()
    assert g.compile(view, evaluator=evaluator)([1, 2])[0][0].item() == 2


def test_the_platform_lists_devices_and_moves_buffers(g, evaluator):
    assert g.platform.devices() == [rushlight.device("cpu")]
    data = floats(2)
    buffer = g.platform.to_device(data, "/cpu:0")
    (result,), _ = g.compile(-g.argument("x", [2], "float32"), device="cpu:0", evaluator=evaluator)(buffer)
    assert_array_equal(g.platform.to_host(result), -data, strict=True)
    assert not np.shares_memory(data, buffer.numpy())
    with pytest.raises(DeviceError, match="gpu:0"):
        g.platform.to_device(data, "gpu:0")
