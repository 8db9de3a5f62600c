import dataclasses

import numpy as np
import op_table
import pytest
from support.comparison import assert_same
from support.tracing import assert_arrays_close, normal
from support.varying import gradients

import rushlight
from rushlight import nn
from rushlight._backends.placement import Placement
from rushlight.errors import ArgumentError, CaptureError, RushlightError, ShapeError, UnsupportedError, ValueRangeError
from rushlight.export import Dim
from rushlight.graph import Graph


def assert_close(results, expected):
    assert_arrays_close(*[[np.asarray(each._array) for each in group] for group in (results, expected)])


def test_one_executable_serves_any_batch(g, evaluator, monkeypatch):
    rushlight.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    x, labels = g.argument("x", ["batch", 4], "float32"), g.argument("labels", ["batch"], "int64")

    def step(x, labels, gradients):
        loss = nn.functional.cross_entropy(logits := model(x), labels)
        return [logits.softmax(1), loss, *gradients(loss, list(model.parameters()))]

    run, compiles, compile = g.compile(step(x, labels, g.gradients), evaluator=evaluator), [], Placement.compile
    for batch in (5, 1, 2, 64, 333):
        given = normal(batch, 4), rushlight.arange(batch) % 3
        with monkeypatch.context() as patch:
            patch.setattr(Placement, "compile", lambda *args: compiles.append(args) or compile(*args))
            results = run(*given)[0]
        assert_close(results, step(*given, rushlight.autograd.grad))
    assert len(compiles) == 1
    assert run(normal(0, 4), [])[0][0].shape == (0, 3)


def test_a_transformer_takes_any_batch_and_length(g, evaluator):
    rushlight.manual_seed(0)
    layer, places = nn.TransformerEncoderLayer(8, 2, 16, 0, batch_first=True), normal(50, 8)

    def forward(x):
        return layer(x + places[: x.shape[1]])[:, :3].flatten(0, 1) / x.shape[1] ** 0.5

    run = g.compile(forward(g.argument("x", ["batch", "length", 8])), evaluator=evaluator)
    for shape in ((3, 7), (1, 1), (1, 50), (4, 1), (4, 4)):
        assert_close(run(normal(*shape, 8))[0], [forward(normal(*shape, 8))])
    with pytest.raises(ShapeError, match=r"this run has length = 51(.|\n)*places\["):
        run(normal(2, 51, 8))


def test_sizes_are_checked_against_their_names_and_ranges(g):
    blocks = Dim("blocks", min=2, max=4)
    x, y = g.argument("x", [2 * blocks + 1]), g.argument("y", ["blocks", None])
    run = g.compile([x[1:].view(-1, 2).sum(1) + y.sum(1), y.shape[1], g.iota([y.shape[0]])], evaluator="reference")
    assert [each.tolist() for each in run([0, 1, 2, 3, 4], [[1], [2]])[0]] == [[4, 9], 1, [0, 1]]
    for sizes, message in (
        ((7, 2), r"'y' must have shape \(blocks, y.shape\[1\]\) with blocks = 3, got \(2, 1\)"),
        ((6, 2), r"'x' must have shape \(2\*blocks \+ 1,\), got \(6,\)"),
        ((11, 5), "'x': blocks must be from 2 to 4, got 5"),
    ):
        with pytest.raises(ShapeError, match=message):
            run(normal(sizes[0]), normal(sizes[1], 1))


def test_only_sizes_with_no_name_are_tied_together(g, session):
    x, y = g.argument("x", [None, 2]), g.argument("y", [None])
    assert x.shape == (None, 2)
    total = x.sum(1) + y
    assert session.run(total, {x: [[1, 2]], y: [3]}).tolist() == [6]
    with pytest.raises(ShapeError, match=r"x.shape\[0\] = 1, y.shape\[0\] = 2(.|\n)*total = "):
        session.run(total, {x: [[1, 2]], y: [3, 4]})
    with pytest.raises(ShapeError, match=r"sizes must match.*\(rows,\) and \(columns,\)"):
        g.argument("a", ["rows"]) + g.argument("b", ["columns"])


def test_a_branch_in_python_refuses_the_sizes_of_its_other_side(g, session):
    x = g.argument("x", ["n"])
    y = x * 2 if x.shape[0] > 3 else x
    assert session.run(y, {x: [1, 2, 3, 4]}).tolist() == [2, 4, 6, 8]
    with pytest.raises(ShapeError, match=r"built for n >= 4, and this run has n = 3(.|\n)*y = x \* 2 if"):
        session.run(y, {x: [1, 2, 3]})


def test_what_cannot_vary_is_refused(g, session):
    x = g.argument("x", ["n"])
    with pytest.raises(CaptureError, match=r"the size n has none until the graph runs(.|\n)*range\(x"):
        range(x.shape[0])
    with pytest.raises(ArgumentError, match="the size n is needed"):
        session.run(g.iota(x.shape))
    with pytest.raises(ValueRangeError, match="another range"):
        g.argument("y", [Dim("n", max=3)])
    with pytest.raises(ArgumentError, match="cannot be None"):
        g.subgraph("sub").argument("y", [None])
    with pytest.raises(CaptureError, match="different graph"):
        Graph("other").argument("y", x.shape)
    with pytest.raises(UnsupportedError, match="retain= cannot"):
        session.run(x[x > 0].numel(), retain=[x])


def test_random_nodes_variables_and_retained_nodes_follow_a_size(g, session):
    x, scale, seen = g.argument("x", ["n"]), g.argument("scale", []), g.variable("seen", 0)
    fetches = g.random_normal(x.shape), g.random_uniform([x.shape[0], 2]), g.assign_add(seen, x.shape[0])
    for count, total in ((3, 3), (2000, 2003), (0, 2003)):
        noise, uniform, stored = session.run(fetches, {x: normal(count)})
        assert (noise.shape, uniform.shape, stored.item()) == ((count,), (count, 2), total)
        assert count < 100 or abs(noise.std() - 1) + abs(noise.mean()) < 0.15
    partial = session.run((x * scale).mean(), {x: [1, 2, 6]}, retain=[scale])
    assert session.run(partial, {scale: 2}) == 6
    partial = session.run((x + 1) * scale / x.shape[0], {scale: 4}, retain=[x])
    assert [session.run(partial, {x: [1] * count}).tolist() for count in (1, 2)] == [[8], [4, 4]]


def _varying_rows():
    for row in op_table.rows():
        makers = [each if isinstance(each, op_table.Input) else op_table.Input(each) for each in row.inputs]
        if makers and makers[0].shape and makers[0].shape[0] > 1:
            yield row, makers


def test_every_op_is_right_at_each_size_or_raises():
    """With its gradient, as the first axis varies. A shortcut that left no guard would be wrong at 0 or 1."""
    served = dict.fromkeys((0, 1, 7), 0)
    for row, makers in _varying_rows():
        dtype, first = "float64" if "float64" in row.dtypes else row.dtypes[0], makers[0].shape[:1]

        def shape_of(maker, size, first=first):
            return (size, *maker.shape[1:]) if maker.shape[:1] == first else maker.shape

        def results(inputs, row=row):
            leaves = [each.detach().requires_grad_(each.dtype.is_floating_point) for each in inputs]
            found = row.call(rushlight, *[each.clone() for each in leaves])
            found = list(found) if isinstance(found, (list, tuple)) else [found]
            real = [each for each in found if isinstance(each, rushlight.Tensor) and each.dtype.is_floating_point]
            return found + gradients(real, [each for each in leaves if each.requires_grad])

        g = Graph()
        nodes = [g.argument(f"x{at}", shape_of(each, None), each.dtype or dtype) for at, each in enumerate(makers)]
        try:
            with g:
                outputs = results(nodes)
        except (CaptureError, ShapeError):
            continue
        if not all(isinstance(each, rushlight.Tensor) for each in outputs):
            continue
        run = g.compile(outputs, evaluator="reference")
        for size in served:
            try:
                sized = [dataclasses.replace(each, shape=shape_of(each, size)) for each in makers]
                inputs = [each.make(rushlight, dtype, np.random.default_rng(0), False) for each in sized]
                rushlight.manual_seed(0)
                expected = results(inputs)
            except (RushlightError, ValueError, Warning):
                continue
            try:
                rushlight.manual_seed(0)
                got = run(*inputs)[0]
            except RushlightError:
                continue
            assert_close(got, expected)
            served[size] += 1
    assert min(served.values()) > 400, served


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64, rushlight.float16])
def test_normal_draws_of_any_size_follow_eager_modes_stream(g, evaluator, dtype):
    def draws(x):
        return [rushlight.randn_like(x), rushlight.empty_like(x).normal_(1, 2)]

    def stream(function):
        rushlight.manual_seed(0)
        return [function(rushlight.zeros(size, dtype=dtype)) for size in (5, 32, 0, 2, 41, 7)]

    run = g.compile(draws(g.argument("x", ["n"], dtype)), evaluator=evaluator)
    assert_same(stream(lambda x: run(x)[0]), stream(draws))
