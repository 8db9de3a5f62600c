import signal
import threading

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight._backends.cpu.host_calls import HostCalls
from rushlight.errors import ArgumentError, BoundsError, CaptureError, DTypeError, ShapeError
from rushlight.graph import Graph


def function(g, name, build, **types):
    sub = g.subgraph(name)
    return sub.returns(build(*[sub.argument(key, shape, dtype) for key, (shape, dtype) in types.items()]))


COUNT, REAL = ([], "int64"), ([], "float64")


def test_a_subgraph_is_called_many_times_and_from_other_subgraphs(g, evaluate):
    x = g.argument("x", *REAL)
    scaled = function(g, "scaled", lambda a: a * x, a=REAL)
    both = function(g, "both", lambda a: g.tuple([g.call(scaled, a), g.call(scaled, g.call(scaled, a))]), a=REAL)
    once, twice = g.call(both, 2)
    (slope,) = g.gradients(once + twice + g.call(scaled, x), [x])
    assert evaluate([once, twice, slope, *g.gradients(slope, [x])], 3) == [6, 18, 2 + 12 + 6, 4 + 2]


def test_an_op_joins_the_innermost_graph_among_its_operands(g, evaluate):
    x, sub = g.argument("x", *REAL), g.subgraph("sub")
    b, a = sub.argument("b", *REAL, index=1), sub.argument("a", *REAL)
    with sub:
        outer, inner = x + 1, rushlight.ones((), dtype=rushlight.float64)
    sub.returns(g.binary("-", a, b) * outer + inner)
    with pytest.raises(CaptureError, match="'sub' is finished"):
        inner + x
    assert evaluate([outer, g.call(sub, g.tuple([x, x * 0]))], 3) == [4, 13]


def test_misused_subgraphs_are_refused_at_once(g):
    first, second = g.subgraph("first"), g.subgraph("second")
    a, b = first.argument("a", *REAL), second.argument("b", *REAL)
    with pytest.raises(CaptureError, match="a node of 'first' cannot be used in 'second'"):
        a + b
    with pytest.raises(CaptureError, match="a node of 'second' cannot be used in 'first'"):
        first.returns(b)
    with pytest.raises(CaptureError, match="not finished"):
        g.call(first, 1.0)
    first.returns(a)
    with pytest.raises(CaptureError, match="is finished"):
        first.returns(a)
    with pytest.raises(ShapeError, match="arguments of 'first': expected 1, got 2"):
        g.call(first, 1.0, 2.0)
    with pytest.raises(DTypeError, match="arguments of 'first'"):
        g.call(first, g.constant(1))
    with pytest.raises(CaptureError, match="different graph"):
        Graph("other").call(first, 1.0)
    with pytest.raises(CaptureError, match="belongs to 'first'"):
        g.compile(a)
    with pytest.raises(CaptureError, match="not a subgraph"):
        g.returns(g.constant(1))
    with pytest.raises(ArgumentError, match="expected a subgraph"):
        g.call("abs", 1.0)


def test_a_loop_spreads_its_state_and_tests_first(g, evaluator):
    n, types = g.argument("n", *COUNT), {"i": COUNT, "total": COUNT}
    test = function(g, "test", lambda i, total: i < n, **types)
    body = function(g, "body", lambda i, total: (i + 1, total + i), **types)
    run = g.compile(g.while_loop(test, body, g.tuple([0, 100])), evaluator=evaluator)
    assert [[each.item() for each in run(n)[0]] for n in (0, 5)] == [[0, 100], [5, 110]]


def test_a_loop_must_keep_its_types(g):
    test, same = function(g, "test", lambda a: a < 1, a=REAL), function(g, "same", lambda a: a, a=REAL)
    with pytest.raises(DTypeError, match=r"must be torch\.float64"):
        g.while_loop(test, function(g, "body", lambda a: a.float(), a=REAL), 0.0)
    with pytest.raises(ShapeError, match="must have shape"):
        g.while_loop(test, function(g, "body", lambda a: a.expand(2), a=REAL), 0.0)
    with pytest.raises(DTypeError, match="a single bool"):
        g.while_loop(same, same, 0.0)


def test_a_loop_has_gradients_whatever_its_trip_count(g, evaluator):
    x, rate = g.argument("x", *REAL), g.argument("rate", *REAL)
    grown = g.while_loop(
        function(g, "test", lambda a: a < 10, a=REAL), function(g, "body", lambda a: a * rate + a.sin(), a=REAL), x
    )
    first = g.gradients(grown, [x, rate])
    run = g.compile([grown, *first, *g.gradients(first[0], [rate])], evaluator=evaluator)
    for start in (0.1, 3.0):
        leaves = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in (start, 1.5)]
        value = leaves[0]
        while value < 10:
            value = value * leaves[1] + value.sin()
        grads = torch.autograd.grad(value, leaves, create_graph=True)
        assert_same(run(start, 1.5)[0], [value, *grads, *torch.autograd.grad(grads[0], leaves[1])])


def test_loops_nest_and_stay_in_native_code(g, evaluator, monkeypatch):
    monkeypatch.setattr(HostCalls, "run", lambda *_: pytest.fail("a node ran in Python"))
    x, types = g.argument("x", *REAL), {"i": COUNT, "a": REAL}
    body = g.subgraph("outer")
    i, a = body.argument("i", *COUNT), body.argument("a", *REAL)
    inner = (
        function(body, "test", lambda j, a: j < i, j=COUNT, a=REAL),
        function(body, "inner", lambda j, a: (j + 1, a * x), j=COUNT, a=REAL),
    )
    body.returns((i + 1, body.while_loop(*inner, (0, a))[1]))
    _, power = g.while_loop(function(g, "test", lambda i, a: i < 4, **types), body, (0, 1.0))
    results, _ = g.compile([power, *g.gradients(power, [x])], evaluator=evaluator)(2)
    assert [each.item() for each in results] == [2**6, 6 * 2**5]


def test_ctrl_c_stops_a_loop(g, evaluator):
    step = g.argument("step", *COUNT)
    test, body = function(g, "test", lambda i: i < 5, i=COUNT), function(g, "body", lambda i: i + step, i=COUNT)
    run = g.compile(g.while_loop(test, body, 0), evaluator=evaluator)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        run(0)
    assert run(2)[0][0].item() == 6


def test_cond_runs_one_branch_and_has_gradients(g, evaluator, capsys):
    x = g.argument("x", *REAL)
    root = function(g, "root", lambda a: g.print(g.check_numerics(a.sqrt())), a=REAL)
    chosen = g.cond(x > 0, root, function(g, "square", lambda a: a * x, a=REAL), x)
    run = g.compile([chosen, *g.gradients(chosen, [x])], evaluator=evaluator)
    assert [[each.item() for each in run(x)[0]] for x in (4, -3)] == [[2, 0.25], [9, -6]]
    assert capsys.readouterr().out == "tensor(2., dtype=torch.float64)\n"


def test_branches_must_agree(g):
    same, narrow = function(g, "same", lambda a: a, a=REAL), function(g, "narrow", lambda a: a.float(), a=REAL)
    with pytest.raises(DTypeError, match="false branch"):
        g.cond(True, same, narrow, 1.0)
    with pytest.raises(DTypeError, match="a single bool"):
        g.cond(g.constant(1), same, same, 1.0)


def test_case_takes_the_first_branch_that_holds(g, evaluator):
    x = g.argument("x", *REAL)
    chosen = g.case([(x < 0, -x), (x < 2, lambda: x * x), (x < 4, function(g, "triple", lambda: x * 3))], default=x * 0)
    run = g.compile([chosen, *g.gradients(chosen, [x])], evaluator=evaluator)
    assert [[each.item() for each in run(x)[0]] for x in (-1, 1.5, 3, 9)] == [[1, -1], [2.25, 3], [9, 3], [0, 0]]


def test_an_error_in_a_loop_names_its_line(g, evaluate):
    table = g.constant([1, 2, 3])
    body = g.subgraph("body")
    body.returns(g.slice(table, body.argument("i", *COUNT)))
    last = g.while_loop(function(g, "test", lambda i: i < 9, i=COUNT), body, 0)
    with pytest.raises(BoundsError, match=r"index 3 is out of bounds(.|\n)*body.returns\(g.slice"):
        evaluate(last)


def test_a_loop_draws_on_each_turn_as_eager_code_does(g, evaluator):
    body = g.subgraph("body")
    i, total = body.argument("i", *COUNT), body.argument("total", [2], "float32")
    body.returns((i + 1, total + body.random_uniform([2])))
    test = function(g, "test", lambda i, total: i < 3, i=COUNT, total=([2], "float32"))
    run = g.compile(
        [g.while_loop(test, body, (0, g.constant([0.0, 0.0])))[1], g.random_uniform([1])], evaluator=evaluator
    )
    rushlight.manual_seed(5), torch.manual_seed(5)
    for _ in range(2):
        assert_same(run()[0], [sum(torch.rand(2) for _ in range(3)), torch.rand(1)])


def test_the_functions_on_tensors_work_on_nodes(g, evaluate):
    x = g.argument("x", *REAL)
    power = rushlight.while_loop(lambda a: a < 20, lambda a: g.binary("*", a, x), x)
    total, _ = rushlight.scan(lambda carry, item: (carry + item * x, carry), x, g.iota([3], dtype="float64"))
    assert evaluate([power, total, *g.gradients(power + total, [x])], 3) == [27, 12, 27 + 4]


def test_functions_stand_for_subgraphs(g, evaluate):
    rate = g.argument("rate", [], "float64")
    below = function(g, "below", lambda years, amount: amount < 10, years=COUNT, amount=REAL)
    years, amount = g.while_loop(below, lambda years, amount: (years + 1, amount * rate), (0, 1.0))
    chosen = g.cond(years > 3, lambda pair: pair[1] * 2, lambda pair: g.call(rushlight.neg, pair[1]), (years, amount))
    outputs = [chosen, *g.gradients(chosen, [rate])]
    assert (evaluate(outputs, 2.0), evaluate(outputs, 4.0)) == ([32, 64], [-16, -8])


def test_a_functions_state_may_be_nested_and_numbers_take_its_dtypes(g, evaluate):
    def body(count, pair):
        return count + 1, {"old": 7, "new": pair["new"] + pair["old"]}

    start = {"new": g.constant(1, "float64"), "old": g.constant(1, "float64")}
    _, pair = g.while_loop(lambda count, _: count < 2, body, (0, start))
    assert evaluate([pair["new"], pair["old"]]) == [9, 7]


def test_only_the_function_that_is_picked_runs(g, session):
    count, index, table = g.variable("count", 0), g.argument("index", [], "int64"), g.constant([5, 6])
    picked = g.cond(index < 2, lambda: g.slice(table, index), lambda: g.assign_add(count, 1))
    assert [session.run(picked, {index: each}).item() for each in (1, 9, 0, 9)] == [6, 1, 5, 2]


def test_a_function_that_gives_the_wrong_state_is_refused(g):
    with pytest.raises(ArgumentError, match="must return the next state"):
        g.while_loop(lambda x: x < 3, lambda x: None, 0)
    with pytest.raises(DTypeError, match=r"must be torch\.int64"):
        g.while_loop(lambda x: x < 3, lambda x: x + 0.5, 0)
    with pytest.raises(ShapeError, match="expected 1, got 2"):
        g.while_loop(lambda x: x < 3, lambda x: (x, x), 0)
    with pytest.raises(ShapeError, match="the keys"):
        g.while_loop(lambda x: x["a"] < 3, lambda x: {"b": x["a"]}, {"a": 0})
    with pytest.raises(ArgumentError, match="must return a node"):
        g.call(lambda x: None, 1)
