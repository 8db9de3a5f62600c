import concurrent.futures

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.errors import ArgumentError, CaptureError, DomainError, DTypeError, ShapeError, ValueRangeError
from rushlight.graph import Graph, Session, VariableStore


def test_fetches_nest_and_callables_are_resolved(g, session):
    x, plain = g.argument("x", [], "float32"), rushlight.ones(2)
    fetches = {"a": [x + 1, (x * 2, "text", None)], "b": lambda: {"c": lambda: [x - 1, 7]}, "d": plain}
    result = session.run(fetches, feed={x: 3})
    assert result.pop("d") is plain
    assert result == {"a": [4, (6, "text", None)], "b": {"c": [2, 7]}}
    assert isinstance(session.run(x, {"x": 1}), rushlight.Tensor) and session.run(5) == 5 and session.run([]) == []


def test_only_what_is_needed_runs_and_each_node_once(g, session, capsys):
    x, other = g.argument("x", [], "int64"), g.argument("other", [], "int64")
    shown, skipped = [g.print(label, x) for label in ("shown", "skipped")]
    unneeded = [
        g.assert_equal(x, 0),
        other + skipped,
        g.invert_permutation(x.expand(2)),
        g.assign(g.variable("v", 0), x),
    ]
    assert session.run([shown + 1, lambda: shown * 2, shown], {x: 3}) == [4, 6, 3]
    assert capsys.readouterr().out == "shown tensor(3)\n" and g.store["v"] == 0
    with pytest.raises(DomainError, match="3 != 0"):
        session.run(unneeded[0], {x: 3})


def test_an_ops_own_check_runs_with_it_and_not_with_its_line(g, session):
    x, repeats = g.argument("x", [], "int64"), g.argument("repeats", [2], "int64")
    hot, doubled = rushlight.nn.functional.one_hot(repeats, 3), x * 2
    assert session.run(doubled, {x: 1}) == 2
    with pytest.raises(RuntimeError, match="one_hot"):
        session.run(hot, {repeats: [0, 3]})


def test_plans_are_reused_and_the_graph_stays_open(g, session):
    x = g.argument("x", [2], "float32")
    y = x * 2
    for value in range(3):
        assert session.run([y, y[1]], {x: [0, value]})[1] == 2 * value
    assert session.compiles == 1
    assert session.run(y + 1, {x: [1, 2]}).tolist() == [3, 5] and session.compiles == 2
    g.compile(y, evaluator="reference")
    assert session.run(x, {x: [1, 2]}).tolist() == [1, 2]


def test_a_bad_feed_names_the_argument(g, session):
    x = g.argument("pixels", [2], "int32")
    with pytest.raises(ArgumentError, match="the argument 'pixels'"):
        session.run(x + 1)
    with pytest.raises(ShapeError, match=r"the argument 'pixels' must have shape \(2,\), got \(\)"):
        session.run(x + 1, {x: 1})
    with pytest.raises(DTypeError, match="the argument 'pixels'"):
        session.run(x + 1, {x: np.ones(2)})
    with pytest.raises(ArgumentError, match="no argument named 'pixel'"):
        session.run(x, {"pixel": [1, 2]})
    with pytest.raises(CaptureError, match="belongs to 'other'"):
        session.run(x, {Graph("other").argument("pixels", [2], "int32"): [1, 2]})


def test_any_node_but_a_view_can_be_fed(g, session):
    middle = g.argument("x", [2], "float32").exp()
    assert session.run(middle.sum(), {middle: [1, 2]}) == 3
    with pytest.raises(CaptureError, match="a view"):
        session.run(middle.sum(), {middle[0]: 1})


def test_out_writes_into_the_callers_buffers(g, session):
    x = g.argument("x", [2], "float32")
    array, tensor = np.zeros((2, 2), np.float32)[:, 0], rushlight.zeros(2)
    assert session.run(x + 1, {x: [1, 2]}, out=array) is array and array.tolist() == [2, 3]
    result = session.run({"a": [x * 2, -x], "b": x}, {x: array}, out={"a": [array, None], "b": tensor})
    assert result["a"][0] is array and result["b"] is tensor
    assert [array.tolist(), result["a"][1].tolist(), tensor.tolist()] == [[4, 6], [-2, -3], [2, 3]]


def test_a_buffer_that_does_not_fit_changes_nothing(g, session):
    step, good = g.assign_add(g.variable("v", [1.0, 2.0]), 1), np.zeros(2)
    cases = {ShapeError: np.zeros(3), DTypeError: np.zeros(2, int), ValueRangeError: np.broadcast_to(0.0, 2)}
    for error, bad in {**cases, ArgumentError: [0, 0]}.items():
        with pytest.raises(error, match=r"buffer|out="):
            session.run([step, step], out=[good, bad])
    assert good.tolist() == [0, 0] and g.store["v"].tolist() == [1, 2]


def test_retain_leaves_nodes_symbolic_and_evaluates_the_rest(g, session, capsys):
    x, y, v = g.argument("x", [], "float32"), g.argument("y", [], "float32"), g.variable("v", 10.0)
    known = g.print(y * v)
    residue, concrete, same = session.run([x * x * known, known + 1, x], {y: 2}, retain=[x])
    assert concrete.item() == 21 and same is x and capsys.readouterr().out == "tensor(20.)\n"
    g.store["v"] = 0
    (slope,) = g.gradients(residue, [x])
    assert session.run([residue + 1, slope, *g.gradients(slope, [x])], {x: 3}) == [181, 120, 40]
    assert not capsys.readouterr().out


def test_an_intermediate_can_be_retained_with_the_checks_after_it(g, session):
    x, y = g.argument("x", [], "float32"), g.argument("y", [], "float32")
    middle = x * 2
    residue = session.run(g.check_numerics(middle / y) + x, {x: 1, y: 4}, retain=[middle])
    assert session.run([residue, *g.gradients(residue, [x])], {x: 6}) == [4, 0.5]
    with pytest.raises(DomainError, match="found Inf"):
        session.run(residue, {middle: np.inf})


def test_assignments_give_the_new_value_and_last(g, session):
    v = g.variable("v", [1.0, 2.0])
    steps = [g.assign_add(v, 1), g.assign_sub(v, [0.5, 1]), g.assign(v, v * 2), g.assign(v, [0, 7])]
    for step, expected in zip(steps, [[2, 3], [1.5, 2], [3, 4], [0, 7]], strict=True):
        assert session.run(step).tolist() == session.run(v).tolist() == g.store["v"].tolist() == expected


def test_assignments_in_one_run_build_on_each_other(g, session):
    v = g.variable("v", 0)
    one, _, hundred = [g.assign_add(v, amount) for amount in (1, 10, 100)]
    assert session.run([hundred, one, one, v]) == [101, 1, 1, 0] and session.run(v) == 101


def test_a_failed_run_assigns_and_draws_nothing(g, session):
    v, x = g.variable("v", 1.0), g.argument("x", [], "float32")
    before = rushlight.get_rng_state()
    with pytest.raises(DomainError):
        session.run([g.assign_add(v, g.random_uniform([])), g.check_numerics(x)], {x: np.nan})
    assert session.run(v) == 1 and rushlight.equal(before, rushlight.get_rng_state())


def test_sessions_and_compiled_graphs_share_a_store(g, session, evaluator):
    step = g.assign_add(g.variable("count", 0), 1)
    own = VariableStore()
    runs = [session, Session(g, evaluator=evaluator), Session(g, own, evaluator=evaluator), Session(g, store=own)]
    assert [each.run(step).item() for each in runs] == [1, 2, 1, 2]
    assert g.compile(step, evaluator=evaluator)() == ([3], [])
    other = Graph("other")
    assert Session(other, own).run(other.variable("count", 50)) == 2


def test_threads_lose_no_assignment(g, session):
    step = g.assign_add(g.variable("count", 0), 1)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: session.run(step).item(), range(100))) == list(range(1, 101))


def test_misused_variables_are_refused(g):
    v = g.variable("v", [1, 2])
    with pytest.raises(ValueRangeError, match="already has a variable named 'v'"):
        g.variable("v", 0)
    with pytest.raises(ShapeError, match="the variable 'v'"):
        g.assign(v, [1, 2, 3])
    with pytest.raises(DTypeError, match="the variable 'v'"):
        g.assign_add(v, 0.5)
    with pytest.raises(ArgumentError, match=r"only a node that variable\(\) gave"):
        g.assign(v + 1, v)
    with pytest.raises(CaptureError, match="use assign"):
        v.add_(1)
    for fetch in (v, g.assign(v, [3, 4])):
        with pytest.raises(ShapeError, match=r"'v' is int64\[2\], and the store has float32\[\]"):
            Session(g, VariableStore({"v": 1.0}), evaluator="reference").run(fetch)


def test_subgraphs_assign_in_order_with_the_graph(g, session):
    v, x = g.variable("v", 1.0), g.argument("x", [], "float32")
    first = g.assign(v, 10)
    add, keep = g.subgraph("add"), g.subgraph("keep")
    add.returns(add.assign_add(v, x))
    keep.returns(x)
    called, picked, last = g.call(add), g.cond(x > 0, add, keep), g.assign_sub(v, 100)
    again = g.call(add)

    assert session.run([x + 1, v], {x: 2}) == [3, 1]
    assert session.run([called, v], {x: 2}) == [3, 1]
    assert session.run(picked, {x: -2}) == -2 and g.store["v"] == 3
    assert session.run([first, called, picked, last, again], {x: 2}) == [10, 12, 14, -86, -84]
    assert g.store["v"] == -84
    assert session.run(g.gradients(called * called, [v, x]), {x: 2}) == [-164, -164]


def test_a_loop_assigns_on_each_turn(g, session):
    total, rate = g.variable("total", [0, 0]), g.argument("rate", [], "float32")

    def turn(count, x):
        g.assign_add(total, count)
        return count + 1, x * rate

    count, power = rushlight.while_loop(lambda count, x: count < 4, turn, (g.constant(0), rate))
    assert session.run([count, *g.gradients(power, [rate])], {rate: 2}) == [4, 80]
    assert g.store["total"].tolist() == [6, 6]


def test_a_loop_cannot_use_the_node_of_a_variable_that_it_assigns(g):
    v = g.variable("v", 1.0)
    test, body = g.subgraph("test"), g.subgraph("body")
    test.returns(test.argument("x", []) < 10)
    body.returns(body.assign(v, v + body.argument("x", [])))
    with pytest.raises(CaptureError, match="assigns to the variable 'v' cannot also use its node"):
        g.while_loop(test, body, 1.0)


def test_a_feed_must_be_a_dict(g, session):
    with pytest.raises(ArgumentError, match="feed must be a dict"):
        session.run(g.argument("x", []), [1.0])


def test_a_with_block_frees_the_plans_of_a_session(g, session):
    node = g.constant(2) + 1
    with session as entered:
        assert entered.run(node) == 3
    assert session.run(node) == 3 and session.compiles == 2


def test_a_line_is_fitted_by_gradient_descent(g, session):
    rushlight.manual_seed(0)
    x, y = g.argument("x", [4, 1], "float32"), g.argument("y", [4, 1], "float32")
    variables = [g.variable("weight", g.glorot_uniform([1, 1])), g.variable("bias", 0.0)]
    loss = g.squared_difference(x @ variables[0] + variables[1], y).mean()
    step = [g.assign_sub(v, 0.1 * grad) for v, grad in zip(variables, g.gradients(loss, variables), strict=True)]
    data = np.array([[-1], [0], [1], [2]], np.float32)
    for _ in range(150):
        session.run(step, {x: data, y: 3 * data - 1})
    assert [each.item() for each in session.run(variables)] == pytest.approx([3, -1], abs=1e-4)


def test_only_the_needed_draws_advance_the_generator(g, session):
    x = g.argument("x", [3], "float32")
    first, unneeded, last = g.random_normal([3]), x + rushlight.randn_like(x), g.random_normal([3], 1, 2)
    rushlight.manual_seed(1), torch.manual_seed(1)
    assert_same(session.run([first, last]), [torch.randn(3), torch.empty(3).normal_(1, 2)])
    assert_same(session.run(last), torch.empty(3).normal_(1, 2))
    assert_same(session.run(unneeded, {x: [0, 0, 0]}), torch.randn(3))
    assert_same(rushlight.rand(2), torch.rand(2))
