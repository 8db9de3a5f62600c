import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.errors import BoundsError, CaptureError, DomainError, ShapeError
from rushlight.graph import Graph, UnsizedNode


def test_partition_and_stitch_undo_each_other(g, evaluator):
    data, labels = g.argument("data", [4, 2], "float32"), g.argument("labels", [4], "int32")
    parts, places = g.dynamic_partition(data, labels, 3), g.dynamic_partition(g.iota([4]), labels, 3)
    assert [each.shape for each in parts] == [(None, 2)] * 3
    stitched = g.dynamic_stitch(places, [parts[0] * 10, parts[1], -parts[2]])
    run = g.compile([*parts, stitched, *g.gradients(stitched.sum(), [data])], evaluator=evaluator)
    rows = np.arange(8, dtype=np.float32).reshape(4, 2)
    for given in ([0, 2, 0, 1], [2, 2, 2, 2]):
        *pieces, whole, grad = run(rows, given)[0]
        factors = np.array([10, 1, -1], np.float32)[given, None]
        for label, piece in enumerate(pieces):
            np.testing.assert_array_equal(piece.numpy(), rows[np.equal(given, label)], strict=True)
        np.testing.assert_array_equal([whole, grad], [rows * factors, np.broadcast_to(factors, (4, 2))])
    with pytest.raises(BoundsError, match=r"partition 3 is out of range(.|\n)*g.dynamic_partition"):
        run(rows, [0, 1, 2, 3])


def test_the_last_row_wins_a_stitch_and_gets_the_gradient(g, session):
    first, second = g.constant([1.0, 2.0]), g.constant([[3.0], [4.0]])
    stitched = g.dynamic_stitch([[0, 3], [[3], [1]]], [first, second])
    results = session.run([stitched, *g.gradients(stitched.sum(), [first, second])])
    assert [each.tolist() for each in results] == [[1, 4, 0, 3], [1, 0], [[1], [1]]]
    with pytest.raises(BoundsError, match="must not be negative"):
        session.run(g.dynamic_stitch([[-1, 0]], [first]))
    with pytest.raises(ShapeError, match="must start with"):
        g.dynamic_stitch([[0]], [first])


@pytest.mark.parametrize("indices", [[[4, 0], [1, 2, 3]], [[4, 0]]])
def test_indices_of_known_shape_stitch_parts_of_unknown_size(g, session, indices):
    x = g.argument("x", [5], "float32")
    parts = g.dynamic_partition(x, [0, 1, 1, 1, 0], 2)[: len(indices)]
    stitched = g.dynamic_stitch([g.constant(each) for each in indices], parts)
    result, grad = session.run([stitched, *g.gradients(stitched, [x], grad_y=[1, 2, 3, 4, 5])], {x: [1, 2, 3, 4, 5]})
    middle = [2, 3, 4] if len(indices) == 2 else [0, 0, 0]
    assert (result.tolist(), grad.tolist()) == ([5, *middle, 1], [5, *middle, 1])


def test_set_difference(g, session):
    x = g.argument("x", [5], "int32")
    kept, places = session.run(g.set_difference(x, [1, 5, 9]), {x: [4, 1, 2, 4, 5]})
    assert_same([kept, places], [torch.tensor([4, 2, 4], dtype=torch.int32), torch.tensor([0, 2, 3])])


def selections(lib, x):
    positive = x[x > 0]
    rows, columns = lib.where(x > 0)
    selected = [
        x.nonzero(),
        lib.masked_select(x, x < 0),
        x[rows, columns],
        x[x[:, 0] > 0].T,
        positive[:2],
        positive[1:],
    ]
    computed = [2 - positive, lib.cat([positive, x[0]]).softmax(0), (positive > 1) & (rows == 0), x[0, 0] * positive]
    return [*selected, *computed, x[rows].sum(0), lib.repeat_interleave(x[0], (x[1] > 0).long() * 2), *positive.sort()]


def test_ops_with_value_dependent_shapes_match_pytorch_to_second_order(g, evaluator):
    x = g.argument("x", [2, 3], "float64")
    nodes = selections(rushlight, x)
    (first,) = g.gradients(sum((each**3).sum() for each in nodes if each.dtype.is_floating_point), [x])
    run = g.compile([*nodes, first, *g.gradients(first, [x])], evaluator=evaluator)
    for data in ([[1.5, -2, 0], [0.5, 3, -1]], [[-1, -2, -3], [-4, -5, -6]]):
        leaf = torch.tensor(data, dtype=torch.float64, requires_grad=True)
        expected = selections(torch, leaf)
        (grad,) = torch.autograd.grad(
            sum((each**3).sum() for each in expected if each.requires_grad), leaf, create_graph=True
        )
        assert_same(run(data)[0], [*expected, grad, *torch.autograd.grad(grad.sum(), leaf)])


def test_a_result_of_known_shape_is_an_ordinary_node_again(g, session):
    x, total = g.argument("x", [3], "float32"), g.variable("total", 0.0)
    positive = x[x > 0]
    assert isinstance(positive, UnsizedNode) and (positive.dim(), positive.dtype) == (1, rushlight.float32)
    count = positive.numel()
    assert isinstance(count, rushlight.Tensor)
    sub = g.subgraph("sub")
    sub.returns((positive * sub.argument("scale", [], "float32")).sum())
    fetches = [count, positive.size(), g.assign_add(total, g.call(sub, 2))]
    assert [each.tolist() for each in session.run(fetches, {x: [1, -2, 3]})] == [2, [2], 8]


def test_later_writes_do_not_reach_a_postponed_call(g, session):
    x = g.constant([1.0, -1.0]) * 1
    positive = x[x > 0]
    x.zero_()
    assert session.run(positive).tolist() == [1]


def test_a_size_that_does_not_fit_raises_at_run_time_with_its_line(g, session):
    x = g.argument("x", [3], "float32")
    shifted = x[x > 0] + x
    assert session.run(shifted, {x: [1, 2, 3]}).tolist() == [2, 4, 6]
    with pytest.raises(ShapeError, match=r"sizes must match(.|\n)*shifted = "):
        session.run(shifted, {x: [1, 2, -3]})
    logs = g.check_numerics(x[x < 2].log())
    step = g.assign(g.variable("v", 0.0), logs.sum())
    for fetch in (logs, step):
        with pytest.raises(DomainError, match=r"found NaN(.|\n)*logs = "):
            session.run([g.assign(g.variable(f"beside {id(fetch)}", 0), 1), fetch], {x: [1, 2, -3]})
    assert not any(g.store.values())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda g, node: len(node),
        lambda g, node: bool(node),
        lambda g, node: list(node),
        lambda g, node: node.item(),
        lambda g, node: node.add_(1),
        lambda g, node: node.squeeze(),
        lambda g, node: rushlight.rand_like(node),
        lambda g, node: g.print(node),
        lambda g, node: g.gradients(node, [node]),
        lambda g, node: g.subgraph("sub").returns(node),
        lambda g, node: node + Graph("other").constant(1),
        lambda g, node: (g.compile(node, evaluator="reference"), node + 1),
    ],
)
def test_what_needs_the_size_now_is_refused(g, misuse):
    x = g.argument("x", [3], "float32")
    node = x[x > 0]
    with pytest.raises(CaptureError):
        misuse(g, node)
