import numpy as np
import pytest
from support.tracing import capture

import rushlight
from rushlight import Tensor, library
from rushlight._backends.cpu.plan import Plan
from rushlight._ir.interpreter import interpret
from rushlight.errors import CaptureError, OperatorError
from rushlight.graph import Graph


@pytest.fixture(params=["reference", "native"])
def run(request):
    return interpret if request.param == "reference" else lambda graph, arrays: Plan(graph)(arrays)


@pytest.fixture
def seen():
    return []


@pytest.fixture
def tanh(seen):
    """Named as a built-in op is, and with other values."""

    @library.custom_op("mine::tanh", mutates_args=())
    def tanh(x: Tensor) -> Tensor:
        seen.append(x)
        return rushlight.as_tensor(np.exp(x.numpy()))

    tanh.register_fake(rushlight.empty_like)
    tanh.register_autograd(
        lambda ctx, grad: grad * ctx.saved_tensors[0],
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output),
    )
    return tanh


@pytest.fixture
def accumulate():
    @library.custom_op("mine::accumulate", mutates_args=["totals"])
    def accumulate(x: Tensor, totals: list[Tensor]) -> None:
        for total in totals:
            total.numpy()[...] += x.numpy()

    return accumulate


def check(run, function, *tensors):
    results = run(*capture(function, *tensors))
    for got, expected in zip(results, function(*tensors), strict=True):
        np.testing.assert_allclose(got, expected.detach().numpy(), rtol=1e-5, strict=True)


def test_values_and_gradients(run, tanh):
    def function(x):
        y = tanh((x * 0.5).t()).sin()
        return [y, *rushlight.autograd.grad(y.sum(), x)]

    check(run, function, rushlight.linspace(0, 1, 6).view(2, 3).requires_grad_())


def test_each_call_runs_in_order_on_memory_that_may_be_kept(run, tanh, seen):
    def function(x):
        for step in (1, 1, 2):
            tanh(x + step)
        return [x * 3]

    graph, arrays = capture(function, rushlight.zeros(2))
    assert not seen and "mine::tanh(" in repr(graph)
    run(graph, arrays)
    assert [each.tolist() for each in seen] == [[1, 1], [1, 1], [2, 2]]


@pytest.mark.parametrize("evaluator", ["reference", "native"])
def test_in_a_graph_built_by_hand(tanh, evaluator):
    graph = Graph("by_hand")
    x = graph.argument("x", (3,), rushlight.float32)
    y = tanh(x * 2).sum()
    (value, slope), _ = graph.compile([y, *graph.gradients(y, [x])], evaluator=evaluator)(rushlight.zeros(3))
    assert (value.item(), slope.tolist()) == (3, [2, 2, 2])


def test_inside_a_loop(run, tanh):
    def function(x):
        start = rushlight.zeros((), dtype=rushlight.int64)
        _, y = rushlight.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, tanh(-x)), (start, x))
        return [y, *rushlight.autograd.grad(y.sum(), x)]

    check(run, function, rushlight.linspace(0, 1, 4).requires_grad_())


def test_writes_are_seen_through_aliases_and_need_no_fake(run, accumulate):
    def function(x):
        grid = rushlight.ones(2, 3)
        before, row = grid * 1, grid[1]
        accumulate(x, [grid[:, 0], grid[:, 2]])
        return [before, grid, row * 2]

    check(run, function, rushlight.tensor([1.0, 2.0]))
    with pytest.raises(OperatorError, match="share elements"):
        capture(lambda x: accumulate(x[0], [x[0], x[:, 1]]), rushlight.ones(2, 2))


def test_lists_optionals_and_halves(run):
    @library.custom_op("mine::pieces", mutates_args=())
    def pieces(x: Tensor, others: list[Tensor | None], cuts: list[float]) -> tuple[list[Tensor], Tensor | None]:
        assert x.dtype is rushlight.float16 and others[0] is None
        return [(x + others[1] > cut).sum() for cut in cuts], None

    pieces.register_fake(lambda x, others, cuts: ([x.new_empty((), dtype=rushlight.int64) for _ in cuts], None))
    check(run, lambda x: pieces(x, [None, x], [0.5, 3.0])[0], rushlight.arange(4).half())


@pytest.mark.parametrize("fake", [lambda x: x.new_empty(1), lambda x: x.double()])
def test_results_must_match_the_fake(run, tanh, fake):
    tanh.register_fake(fake)
    with pytest.raises(OperatorError, match=r"mine::tanh returned float32\[2\], and its fake float"):
        run(*capture(lambda x: [tanh(x)], rushlight.ones(2)))


def test_a_fake_has_no_values(tanh):
    tanh.register_fake(lambda x: x.new_empty(int(x.sum())))
    with pytest.raises(CaptureError, match="needs values"):
        capture(lambda x: [tanh(x)], rushlight.ones(2))


def test_a_graph_needs_a_fake():
    library.define("mine::op", "(Tensor x) -> Tensor")
    with pytest.raises(CaptureError, match=r"mine::op cannot be part of a graph.*register_fake"):
        capture(lambda x: [rushlight.ops.mine.op(x)], rushlight.ones(2))


def test_the_implementations_own_error_comes_through(run, tanh):
    tanh.register_kernel("cpu", lambda x: {}["lost"])
    with pytest.raises(KeyError, match="lost"):
        run(*capture(lambda x: [tanh(x)], rushlight.ones(2)))
