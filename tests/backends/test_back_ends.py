"""Users' evaluators at the one boundary: in sessions, under `compile` and in deferred mode."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from support.deferred import fresh_deferred

import rushlight
from rushlight import evaluators
from rushlight._backends import cache
from rushlight._ir.interpreter import interpret
from rushlight.errors import ArgumentError, BoundsError, KernelError, ShapeError
from rushlight.graph import Graph, Session


def with_kernels(**kernels):
    cls = type("Kernels", (evaluators.Evaluator,), {"name": "kernels"})
    for op, kernel in kernels.items():
        cls.register_op(op)(kernel)
    return evaluators.register(cls)


class Interpreting(evaluators.Evaluator):
    """Takes the ops that it is given the names of, or all, and keeps the names in each graph that it compiles."""

    name = "interpreting"

    def __init__(self, *ops):
        self._ops, self.graphs, self.runs = ops, [], 0

    def claims(self, node):
        return not self._ops or evaluators.op_name(node.op) in self._ops

    def compile(self, graph, updates):
        def run(inputs):
            self.runs += 1
            return interpret(graph, inputs)

        self.graphs.append([evaluators.op_name(node.op) for node in graph.nodes])
        return evaluators.ArrayExecutable(graph, updates, run)


def bend(x):
    return x.tanh() + 1


def last_of(function, calls=5):
    return [function(rushlight.zeros(2)).tolist() for _ in range(calls)][-1]


@pytest.fixture(params=["compile", "deferred"])
def compiled(request):
    """Turns a function into one that is compiled after a few calls."""
    if request.param == "compile":
        yield rushlight.compile
    else:
        with fresh_deferred():
            yield lambda function: function


def test_a_kernel_is_used_from_its_registration_until_its_removal(compiled):
    function = compiled(bend)
    assert last_of(function) == [1, 1]
    kernels = with_kernels(tanh=lambda x: x + 5)
    assert last_of(function, calls=1) == [6, 6]
    kernels.register_op("add")(np.subtract)
    assert last_of(function, calls=1) == [4, 4]
    evaluators.unregister("kernels")
    assert last_of(function, calls=1) == [1, 1]


def test_a_kernel_is_used_in_a_separate_backward_pass():
    function, x = rushlight.compile(lambda x: x.sin().sum()), rushlight.zeros(2, requires_grad=True)

    def slope():
        return rushlight.autograd.grad(function(x), x)[0].tolist()

    assert [slope() for _ in range(5)][-1] == [1, 1]
    with_kernels(cos=lambda x: x + 7)
    assert slope() == [7, 7]


def train(compiled):
    rushlight.manual_seed(0)
    model = rushlight.nn.Sequential(rushlight.nn.Linear(3, 4), rushlight.nn.Tanh(), rushlight.nn.Linear(4, 1))
    optimizer, x = rushlight.optim.Adam(model.parameters(), lr=0.1), rushlight.randn(5, 3)

    @compiled
    def step(x):
        optimizer.zero_grad()
        loss = (model(x) - rushlight.rand(5, 1)).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    losses = []
    for _ in range(12):
        losses.append(step(x).item())
        optimizer.param_groups[0]["lr"] *= 0.9
    return [*losses, *model[0].weight.detach().flatten().tolist()]


@pytest.mark.parametrize("ops", [(), ("matmul", "tanh", "mul")], ids=["all", "some"])
def test_a_whole_back_end_trains_a_model(compiled, ops):
    with rushlight.deferred(False):
        expected = train(lambda step: step)
    back_end = evaluators.register(Interpreting(*ops))
    np.testing.assert_allclose(train(compiled), expected, rtol=1e-4)
    assert back_end.runs >= 5
    claimed = {name for graph in back_end.graphs for name in graph}
    assert claimed == set(ops) if ops else len(back_end.graphs) == 1


def test_consecutive_nodes_are_one_partition_inside_loops_too():
    back_end = evaluators.register(Interpreting("tanh", "exp"))
    g = Graph("g")
    x = g.argument("x", [], "float32")
    bent = x.tanh()
    last = rushlight.while_loop(lambda a: a < 5, lambda a: a.exp().exp(), bent.exp().sqrt())
    results = Session(g).run([bent, last], {x: 0})
    np.testing.assert_allclose(results, [0, np.exp(np.e)], rtol=1e-6)
    assert back_end.graphs == [["tanh", "exp"], ["exp", "exp"]]


def test_a_back_end_gets_the_decomposition_of_what_it_does_not_claim():
    back_end = evaluators.register(Interpreting("exp"))
    g = Graph("g")
    x = g.argument("x", [2], "float32")
    assert Session(g).run(x.softmax(0), {x: [3, 3]}).tolist() == [0.5, 0.5]
    assert back_end.graphs == [["exp"]]


def test_an_executable_may_run_on_addresses(compiled):
    class Copying(evaluators.Executable):
        def run(self, buffers):
            ctypes.memmove(buffers[1], buffers[0], 8)

    @evaluators.register
    class Lazy(evaluators.Evaluator):
        name = "lazy"

        def compile(self, graph, updates):
            return Copying(graph, updates)

    function, x = compiled(lambda x: x.exp()), rushlight.tensor([3.0, 4.0])
    assert [function(x).tolist() for _ in range(5)][-1] == [3, 4]
    g = Graph("g")
    x = g.argument("x", [2], "float32")
    assert Session(g).run(x.exp(), {x: [3, 4]}).tolist() == [3, 4]


@pytest.mark.parametrize(
    ("error", "kernel"), [(ZeroDivisionError, lambda x: 1 // 0), (ShapeError, lambda x: np.zeros(3))]
)
def test_a_broken_kernel_raises_and_is_not_replaced_by_the_eager_one(compiled, error, kernel):
    function = compiled(bend)
    last_of(function)
    with_kernels(tanh=kernel)
    with pytest.raises(KernelError, match=r"tanh: the kernel of 'kernels'(.|\n)*x.tanh\(\) \+ 1") as caught:
        last_of(function)
    assert isinstance(caught.value, error)


def test_a_broken_kernel_loses_no_deferred_write():
    with_kernels(tanh=lambda x: 1 // 0)
    total, errors = rushlight.zeros(1), 0
    with fresh_deferred():
        for _ in range(6):
            total += 1
            bent = total.tanh()
            try:
                bent.item()
            except KernelError:
                errors += 1
    assert errors and total.item() == 6 and bent.item() == pytest.approx(np.tanh(6))


def test_a_failed_check_in_a_back_end_raises_the_eager_error_and_changes_nothing():
    back_end, total = evaluators.register(Interpreting()), rushlight.zeros(1)
    function = rushlight.compile(lambda x, index: total.add_(x[index]))
    for _ in range(4):
        function(rushlight.ones(2), rushlight.tensor([1]))
    with pytest.raises(BoundsError, match=r"total.add_\(x\[index\]\)"):
        function(rushlight.ones(2), rushlight.tensor([2]))
    assert total.item() == 4 and back_end.runs >= 2


def test_compile_must_give_an_executable():
    evaluators.register(type("Odd", (evaluators.Evaluator,), {"name": "odd", "compile": lambda *_: print}))
    g = Graph("g")
    with pytest.raises(ArgumentError, match="of 'odd' must give an Executable"):
        g.compile(g.argument("x", [2], "float32").exp())


def test_explain_times_kernels_within_native_code_and_no_other_back_end():
    with_kernels(tanh=np.tanh)
    function = rushlight.compile(bend)
    report = rushlight.explain(function, rushlight.zeros(2))
    assert report.fallback_ops == ("kernels",) and "fallback" in [each.kind for each in report.kernels]
    evaluators.register(Interpreting())
    report = rushlight.explain(function, rushlight.zeros(2))
    assert not report.kernels and "does not run on the native evaluator" in str(report)


def test_the_cache_drops_the_least_recently_used(monkeypatch):
    monkeypatch.setattr(cache, "MOST_EXECUTABLES", 2)
    executables = cache.ExecutableCache()
    executables.put("a", 1), executables.put("b", 2)
    assert executables.get("a") == 1
    executables.put("c", 3)
    assert [executables.get(key) for key in "abc"] == [1, None, 3]


def test_an_executable_is_freed_with_its_function():
    function = rushlight.compile(bend)
    last_of(function)
    executable = weakref.ref(function._cache.latest.replay.executable)
    del function
    gc.collect()
    assert executable() is None
