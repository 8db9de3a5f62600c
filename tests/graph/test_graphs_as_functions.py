"""A compiled graph under compile, deferred mode, the transforms, explain and export."""

import inspect

import numpy as np
import pytest
from support.comparison import assert_same
from support.export import native_function, onnx_function

import rushlight
from rushlight import evaluators, func, library, nn
from rushlight.errors import ArgumentError, CaptureError, DomainError, DTypeError, ShapeError, TransformError
from rushlight.graph import Graph


def first(run):
    return lambda *args: run(*args)[0][0]


def square_roots(size="n"):
    """Newton's method, whose number of steps depends on the values."""
    g = Graph("roots")
    a = g.argument("a", [size], "float64")
    return g.compile(g.while_loop(lambda x: ((x * x - a).abs() > 1e-13).any(), lambda x: (x + a / x) / 2, a + 1))


class Tripled(rushlight.autograd.Function):
    forward = staticmethod(lambda x: x.clone())
    setup_context = staticmethod(lambda ctx, inputs, output: None)
    backward = staticmethod(lambda ctx, grad: 3 * grad)
    jvp = staticmethod(lambda ctx, tangent: 3 * tangent)
    generate_vmap_rule = True


def forecaster(batch="batch"):
    """A graph, the same in Python, and their weights. Its gradient is not that of its nodes alone."""
    rushlight.manual_seed(0)
    layer = nn.Linear(3, 2).double()

    def plain(x):
        hidden = Tripled.apply(layer(x[:, 1:] - x[:, :-1]).tanh())
        out = rushlight.cat([hidden, x[:, :1].detach() * hidden], 1)
        out[:, 0] *= 2
        return out.softmax(1)

    g = Graph("forecast")
    return g.compile(plain(g.argument("x", [batch, 4], "float64"))), plain, layer


def rows(*shape):
    return rushlight.rand(*shape, dtype=rushlight.float64) + 0.5


def test_arguments_by_keyword(g):
    run = g.compile(g.argument("x", []) - g.argument("self", []))
    assert first(run)(5, 2) == run(self=2, x=5)[0][0] == run(5, self=2)[0][0] == 3
    assert list(inspect.signature(run).parameters) == ["x", "self"]
    for kwargs, message in [({}, "lacks 'self'"), ({"x": 1}, "'x' twice"), ({"y": 1}, "got 'y'")]:
        with pytest.raises(ArgumentError, match=message):
            run(1, **kwargs)


def test_a_training_step_inlines_it_at_any_size():
    (run, _, layer), (_, plain, other) = forecaster(), forecaster()

    def step_of(model, weights):
        optimizer = rushlight.optim.Adam(weights.parameters(), lr=0.1)

        def step(x):
            optimizer.zero_grad()
            (loss := model(x)[:, 0].square().mean()).backward()
            optimizer.step()
            return loss.detach()

        return step

    step, expected = rushlight.compile(step_of(first(run), layer), fullgraph=True, dynamic=True), step_of(plain, other)
    for size in [5, 6, 7, 9, 10, 11, 12]:
        assert_same(step(x := rows(size, 4)), expected(x))
    assert_same(layer.weight, other.weight)
    assert (step.stats.compiles, step.stats.fallback_ops) == (1, ()) and step.stats.native_calls >= 4


def test_a_loop_and_its_gradient_are_replayed_at_any_size():
    run = square_roots()

    @rushlight.compile(fullgraph=True, dynamic=True)
    def slopes(a):
        a = a.detach().requires_grad_()
        return rushlight.autograd.grad(run(a=a)[0][0].sum(), a)[0]

    for size in range(3, 10):
        assert_same(slopes(a := rows(size) * 3**size / 1000), 0.5 / a.sqrt(), "float32")
    assert (slopes.stats.compiles, slopes.stats.fallback_ops) == (1, ()) and slopes.stats.native_calls >= 4


@pytest.mark.parametrize("is_direct", [False, True])
def test_gradients_taken_outside_a_compiled_function(is_direct):
    run, plain, layer = forecaster()
    compiled = rushlight.compile(run if is_direct else lambda x: run(x * 1), fullgraph=True)
    for _ in range(6):
        wrt = [x := rows(3, 4).requires_grad_(), *layer.parameters()]
        assert_same(*(rushlight.autograd.grad(model(x)[0, 0], wrt) for model in (first(compiled), plain)))
    assert compiled.stats.native_calls >= 2


def test_replays_follow_weights_that_are_given_new_memory():
    run, plain, layer = forecaster()
    compiled, x = rushlight.compile(run, fullgraph=True), rows(3, 4)
    with rushlight.no_grad():
        for turn in range(10):
            if turn == 5:
                layer.weight.data = rows(3, 2).T
            layer.bias += 1
            assert_same(compiled(x)[0][0], plain(x))


def test_replays_share_variables_and_the_generator_with_other_runs(g):
    total = g.variable("total", [0.0, 0.0])
    run = g.compile(g.assign_add(total, g.random_uniform([2]) * g.argument("scale", [])))
    compiled = rushlight.compile(lambda: run(2)[0][0], fullgraph=True)
    expected, stream = rushlight.zeros(2), rushlight.Generator().manual_seed(3)
    rushlight.manual_seed(3)
    for turn in range(18):
        if turn in (6, 8):
            g.store["total"] = expected = rushlight.ones(2)
        if turn == 11:
            del g.store["total"]
            expected = rushlight.zeros(2)
        expected = expected + rushlight.rand(2, generator=stream) * 2
        assert_same(run(2)[0][0] if turn % 5 == 4 else compiled(), expected)
        assert_same(g.store["total"], expected)
    assert compiled.stats.native_calls >= 6


def test_a_compiled_function_that_reads_the_store_is_never_stale(g):
    run = g.compile(g.assign_add(g.variable("count", 0), 1))
    compiled = rushlight.compile(lambda: (run(), g.store["count"] + 0)[1])
    with pytest.warns(UserWarning, match="reads a graph's store"):
        assert [compiled().item() for _ in range(6)] == [1, 2, 3, 4, 5, 6]


def test_a_variable_that_a_compiled_function_declares_is_new_on_each_call():
    @rushlight.compile
    def count():
        g = Graph()
        return g.compile(g.assign_add(g.variable("count", 0), 1), evaluator="reference")()[0][0]

    with pytest.warns(UserWarning, match="declares a graph's variable"):
        assert [count().item() for _ in range(6)] == [1] * 6


def test_checks_are_inlined_and_name_their_line(g):
    run = g.compile(g.check_numerics(g.argument("x", [2]).log(), "logs"))
    compiled = rushlight.compile(run, fullgraph=True)
    for _ in range(4):
        compiled(rushlight.ones(2))
    with pytest.raises(DomainError, match=r"(?s)logs: found NaN.*g.check_numerics"):
        compiled(-rushlight.ones(2))


def test_traced_arguments_are_checked_as_others_are(g):
    x, count = g.argument("x", [rushlight.export.Dim("n", max=4), 2]), g.argument("count", [], "uint8")
    compiled, one = rushlight.compile(g.compile(x * count)), rushlight.tensor(1)
    assert compiled(rushlight.ones(1, 2).double(), one)[0][0].dtype == rushlight.float32
    for args, error, message in [
        ((rushlight.ones(5, 2), one), ShapeError, "n must be from 0 to 4"),
        ((rushlight.ones(2), one), ShapeError, "'x' must have shape"),
        ((rushlight.ones(2, 2), one / 2), DTypeError, "'count': expected torch.uint8"),
        ((rushlight.ones(2, 2), -one), DomainError, "'count': -1 does not fit"),
    ]:
        with pytest.raises(error, match=message):
            compiled(*args)


def test_a_custom_op_runs_once_a_call(g):
    calls = []

    @library.custom_op("as_functions::sine", mutates_args=())
    def sine(x: rushlight.Tensor) -> rushlight.Tensor:
        calls.append(0)
        return x.sin()

    sine.register_fake(rushlight.empty_like)
    sine.register_autograd(
        lambda ctx, grad: grad * ctx.saved_tensors[0].cos(),
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    run = g.compile(sine(g.argument("x", [2], "float64")).square().sum())
    slope = rushlight.compile(func.grad(first(run)), fullgraph=True)
    for _ in range(5):
        assert_same(slope(x := rows(2)), (2 * x).sin())
    assert len(calls) == 5 and slope.stats.native_calls
    assert_same(func.jacrev(func.grad(first(run)))(x), (2 * (2 * x).cos()).diag())


def test_what_cannot_be_inlined_runs_as_it_is(g):
    class Doubling(evaluators.Evaluator):
        name = "doubling"

    Doubling.register_op("tanh")(lambda x: 2 * x)
    x, given = g.argument("x", [2]), rushlight.tensor([-1.0, 2.0])
    bent, positive = x.tanh(), x[x > 0]
    for run, expected, reason in [
        (g.compile(bent, evaluator=Doubling), [-2, 4], "an evaluator or a device of yours"),
        (g.compile(positive), [2], "depends on values"),
    ]:
        compiled = rushlight.compile(run)
        with pytest.warns(UserWarning, match=reason):
            assert all(compiled(given)[0][0].tolist() == expected for _ in range(5))
        assert func.vmap(first(run))(given[None]).tolist() == [expected]
        with pytest.raises(CaptureError, match=reason):
            run(Graph().argument("x", [2]))
    assert func.grad(lambda x: run(x)[0][0].square().sum())(given).tolist() == [0, 4]


def test_deferred_mode():
    run, plain, layer = forecaster()
    roots = first(square_roots())
    for size in [2, 3, 4] * 3:
        x = rows(size, 4)
        with rushlight.deferred():
            layer.weight.data.mul_(0.9)
            found = rushlight.autograd.grad(roots(run(x * 2)[0][0][:, 0]).sum(), layer.weight)
        assert_same(found, rushlight.autograd.grad(plain(x * 2)[:, 0].sqrt().sum(), layer.weight))


TRANSFORMS = {
    "grad": lambda f: func.grad(lambda x: f(x).square().sum()),
    "vmap": lambda f: lambda x: func.vmap(f)(rushlight.stack([x, 9 * x])),
    "nested vmap": lambda f: lambda x: func.vmap(func.vmap(f), in_dims=1)(rushlight.stack([x, 9 * x])[None]),
    "vmap of grad": lambda f: lambda x: func.vmap(TRANSFORMS["grad"](f))(rushlight.stack([x, 9 * x])),
    "grad of vmap": lambda f: TRANSFORMS["grad"](TRANSFORMS["vmap"](f)),
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "grad of grad": lambda f: TRANSFORMS["grad"](TRANSFORMS["grad"](f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    (run, plain, layer), transform, x = forecaster(), TRANSFORMS[name], rows(2, 4)
    found, expected = transform(first(run))(x), transform(plain)(x)
    assert_same(found, expected)
    if name in ("grad", "vmap", "vmap of grad"):  # the tape below the transform still reaches the weights
        assert_same(*(rushlight.autograd.grad(each.square().sum(), layer.weight) for each in (found, expected)))


@pytest.mark.parametrize("name", [each for each in TRANSFORMS if each != "jacfwd"])
def test_transforms_of_a_loop(name):
    transform, x = TRANSFORMS[name], rows(2)
    assert_same(transform(first(square_roots(2)))(x), transform(rushlight.sqrt)(x), "float32")


def test_a_batch_of_loops_compiles_to_one_loop():
    compiled = rushlight.compile(func.vmap(first(square_roots(2))), fullgraph=True)
    for _ in range(4):
        assert_same(compiled(x := rows(30, 2) * 9), x.sqrt())
    assert compiled.stats.native_calls and repr(Graph.capture(compiled, x)).count("while(") == 2


def test_vmap_refuses_a_change_of_state(g):
    run = g.compile(g.argument("x", []) + g.random_normal([]))
    with pytest.raises(TransformError, match="draws random numbers"):
        func.vmap(first(run))(rushlight.ones(3))


def test_results_that_depend_on_no_tracked_input_have_no_history(g):
    x, y = g.argument("x", []), g.argument("y", [])
    compiled = rushlight.compile(g.compile([x * y, y * 2, x.detach() * 1]))
    results, _ = compiled(rushlight.ones((), requires_grad=True), rushlight.ones(()))
    assert [each.requires_grad for each in results] == [True, False, False]


def test_it_can_be_called_on_the_nodes_of_another_graph(g):
    a = g.argument("a", ["rows"], "float64")
    root = square_roots()(a * 4)[0][0]
    assert_same(g.compile([root, *g.gradients(root, [a])])(x := rows(3))[0], [2 * x.sqrt(), 1 / x.sqrt()], "float32")


def test_explain():
    run, _, _ = forecaster()
    report = rushlight.explain(run, x=rows(8, 4))
    assert report.name == "forecast" and report.native_calls and not report.fallback_ops
    assert any("layer(x[:, 1:]" in line for kernel in report.kernels for line in kernel.lines)
    with pytest.raises(ArgumentError, match="needs example arguments"):
        rushlight.explain(run)


def layer_and_loop():
    forecast, roots = forecaster()[0], square_roots()
    g = Graph("both")
    return g.compile(roots(forecast(g.argument("x", ["batch", 4], "float64"))[0][0][:, 0])[0][0])


@pytest.mark.parametrize("make", [lambda: forecaster()[0], layer_and_loop])
def test_export_to_c_with_a_size_that_varies(make, tmp_path):
    run, sizes = make(), ({0: rushlight.export.Dim("rows")},)
    exported = native_function(tmp_path, first(run), (rows(3, 4),), dynamic_shapes=sizes)
    for size in (1, 3, 17):
        expected = run(x := rows(size, 4))[0][0].detach().numpy()
        status, (found,) = exported(x, like=[expected], rows=size)
        assert status == 0
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    rushlight.export_native(run, (rows(3, 4),), tmp_path / "direct")
    assert "const double *x" in (tmp_path / "direct.h").read_text()


@pytest.mark.parametrize("make", [lambda: forecaster()[0], layer_and_loop])
def test_export_to_onnx_with_a_size_that_varies(make):
    run = make()
    exported = onnx_function(run, (rows(3, 4),), dynamic_shapes={"x": {0: rushlight.export.Dim("rows")}})
    for size in (1, 3, 17):
        np.testing.assert_allclose(exported(x := rows(size, 4))[0], run(x)[0][0].detach().numpy(), rtol=1e-6)
