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


def test_ops_that_choose_a_method_by_size_take_any_selection(g, session):
    def uses(lib, x):
        positive, rows = x[x > 0], x[x[:, 0] > 0]
        placed = x.masked_scatter(x > 0, positive * 2), x.index_put((lib.where(x[:, 0] > 0)[0],), rows * 2)
        counted = *positive.unique(return_counts=True), positive.repeat_interleave(positive.long()), positive.diff()
        reduced = (positive > 1).all(), rows.softmax(0), positive.median()
        return [*placed, *counted, lib.cdist(rows, rows), lib.isin(x, positive), *reduced]

    x = g.argument("x", [2, 3], "float32")
    fetches = uses(rushlight, x)
    for data in ([[1.0, 2, -1], [3, 1, -1]], [[1.0, -2, -1], [-3, -1, -1]], [[-1.0, -2, -1], [-3, -1, -1]]):
        assert_same(session.run(fetches, {x: data}), uses(torch, torch.tensor(data)))


def test_a_result_of_known_shape_is_an_ordinary_node_again(g, session):
    x, total = g.argument("x", [3], "float32"), g.variable("total", 0.0)
    positive = x[x > 0]
    assert isinstance(positive, UnsizedNode) and (positive.dim(), positive.dtype) == (1, rushlight.float32)
    count = positive.numel()
    assert isinstance(count, rushlight.Tensor)
    sub = g.subgraph("sub")
    sub.returns((positive * sub.argument("scale", [], "float32")).sum())
    fetches = [count, positive.size(0), g.assign_add(total, g.call(sub, 2))]
    assert [each.tolist() for each in session.run(fetches, {x: [1, -2, 3]})] == [2, 2, 8]


def test_later_writes_do_not_reach_a_selection(g, session):
    x = g.constant([1.0, -1.0]) * 1
    positive = x[x > 0]
    x.zero_()
    assert session.run(positive).tolist() == [1]


def test_a_size_that_does_not_fit_raises_at_run_time_with_its_line(g, session):
    x = g.argument("x", [3], "float32")
    shifted = x[x > 0] + x
    assert session.run(shifted, {x: [1, 2, 3]}).tolist() == [2, 4, 6]
    with pytest.raises(ShapeError, match=r"built for size0 == 3, and this run has size0 = 2(.|\n)*shifted = "):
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
        lambda g, node: list(node),
        lambda g, node: node.shape[0] > 2,
        lambda g, node: node.shape == (2,),
        lambda g, node: bool(node.numel()),
        lambda g, node: (sub := g.subgraph("sub")).returns(node[sub.argument("mask", node.shape, "bool")]),
        lambda g, node: node + Graph("other").constant(1),
        lambda g, node: (g.compile(node, evaluator="reference"), node + 1),
    ],
)
def test_what_needs_the_size_now_is_refused(g, misuse):
    x = g.argument("x", [3], "float32")
    node = x[x > 0]
    with pytest.raises(CaptureError):
        misuse(g, node)


def test_an_unsized_node_is_written_to_printed_fed_and_differentiated(g, session, capsys):
    x = g.argument("x", [4], "float32")
    positive, changed = x[x > 0].clone(), x * 1
    changed[x > 0] = positive.square().add_(1)
    (slope,) = g.gradients(changed, [positive])
    results = session.run([changed, slope, g.print(positive)], {x: [1, -2, 3, 0]})
    assert [each.tolist() for each in results] == [[2, -2, 10, 0], [2, 6], [1, 3]]
    assert capsys.readouterr().out == "tensor([1., 3.])\n"
    assert session.run(slope.sum(), {x: [1, -2, 3, 0], positive: [5, 7]}) == 24
    with pytest.raises(ShapeError, match=r"size0 = 3, size1 = 2(.|\n)*changed\[x > 0\] = "):
        session.run(changed, {x: [1, -2, 3, 0], positive: [5, 7, 9]})


def test_two_selections_that_an_op_joins_must_be_of_one_size(g, session):
    x, y = g.argument("x", [3], "float32"), g.argument("y", [3], "float32")
    product = x[x > 0] * y[y > 0]
    for given, expected in (([2, 0, 3], [4, 9]), ([0, 0, 3], [9]), ([0, 0, 0], [])):
        assert session.run(product, {x: given, y: given[::-1] if len(expected) < 2 else given}).tolist() == expected
    with pytest.raises(ShapeError, match=r"size0 = 2, size1 = 3(.|\n)*product = "):
        session.run(product, {x: [1, 2, 0], y: [1, 2, 3]})


def test_a_loop_and_a_branch_select_by_values(g, evaluator):
    x = g.argument("x", ["n"], "float32")
    more, halve, largest, nothing = map(g.subgraph, ["more", "halve", "largest", "nothing"])
    now = more.argument("now", ["n"], "float32")
    more.returns(now[now > 1].numel() > 1)
    now = halve.argument("now", ["n"], "float32")
    halve.returns(now - now[now > 1].mean() / 4)
    final = g.while_loop(more, halve, x)
    now = largest.argument("now", x.shape, "float32")
    largest.returns(now[now < 0].max())
    nothing.returns(nothing.argument("now", x.shape, "float32").sum() * 0)
    picked = g.cond(final[final < 0].numel() > 0, largest, nothing, final)
    run = g.compile([final, picked, *g.gradients(final.square().sum() + picked, [x])], evaluator=evaluator)
    for data in ([4.0, 8.0, -1.0, 2.0], [3.0, 0.5], [5.0, 4.0, 3.0]):
        now = leaf = torch.tensor(data, requires_grad=True)
        while (now > 1).sum() > 1:
            now = now - now[now > 1].mean() / 4
        best = now[now < 0].max() if (now < 0).any() else now.sum() * 0
        assert_same(run(data)[0], [now, best, *torch.autograd.grad(now.square().sum() + best, leaf)])


def test_a_selection_may_come_before_or_after_a_retained_node(g, session):
    x, limit = g.argument("x", [3], "float32"), g.argument("limit", [], "float32")
    fetches = [x[x > limit].mean(), (x[x > 1] * limit).sum()]
    after, before = session.run(fetches, {x: [1, 2, 6]}, retain=[limit])
    assert session.run([after, before, *g.gradients(before, [limit])], {limit: 3}) == [6, 24, 8]
    assert session.run(after, {limit: 0}) == 3


def test_a_run_has_a_history_through_a_selection(g, evaluator):
    x = g.argument("x", [None], "float32")
    run = g.compile([x[x > 0].square(), x[x < 0].new_ones(x[x < 0].shape).sum()], evaluator=evaluator)
    given = rushlight.tensor([1.0, -2.0, 3.0], requires_grad=True)
    squares, count = run(given)[0]
    squares.sum().backward()
    assert (given.grad.tolist(), count.item()) == ([2, 0, 6], 1)
