import math
import random

import numpy as np
import pytest
from support.tracing import assert_arrays_close, capture, normal

import rushlight
from rushlight._core.layout import dense_strides, layout
from rushlight._core.registry import OPS
from rushlight._ir.graph import Graph
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import fingerprint, prune, simplify
from rushlight._ir.verifier import MalformedGraphError, verify
from rushlight._ir.windows import compose
from rushlight._tracing.decompose import decompose


def names(graph):
    return [node.op.name for node in graph.nodes]


def test_prints_as_python():
    graph, _ = capture(lambda x, y: [(x + y).exp().t()], normal(2, 3), normal(3))
    assert repr(graph).splitlines() == [
        "def captured(v0: float32[2, 3], v1: float32[3]):",
        "    v2: float32[2, 3] = window(v1, [2, 3], [0, 1], 0)",
        "    v3: float32[2, 3] = add(v0, v2)",
        "    v4: float32[2, 3] = exp(v3)",
        "    v5: float32[3, 2] = window(v4, [3, 2], [1, 3], 0)",
        "    return v5",
    ]


def test_prints_subgraphs_nested():
    graph, _ = capture(lambda x: [rushlight.while_loop(lambda y: y < x, lambda y: y + y, x)], normal())
    lines = repr(graph).splitlines()
    assert sum(line.startswith("    def ") for line in lines) == 2
    assert any("= while(test, body, [v0], [v0], [])" in line for line in lines)


def test_verifier_refuses_foreign_values_implicit_broadcasts_and_wrong_types():
    def graph_with(*shapes):
        graph = Graph("bad")
        return graph, [graph.parameter(layout(shape, rushlight.float32)) for shape in shapes]

    graph, _ = graph_with((2,))
    graph.add(OPS["exp"], *graph_with((2,))[1])
    with pytest.raises(MalformedGraphError, match="not defined before"):
        verify(graph)
    graph, operands = graph_with((2,), (1,))
    graph.add(OPS["add.Tensor"], *operands)
    with pytest.raises(MalformedGraphError, match="implicitly"):
        verify(graph)
    graph, operands = graph_with((2,))
    graph.append(OPS["exp"], tuple(operands), [layout((3,), rushlight.float32)], None)
    with pytest.raises(MalformedGraphError, match="has results"):
        verify(graph)


def test_each_pass_keeps_the_graph_well_formed_and_its_meaning():
    def step(x, y):
        z = (x @ y).softmax(-1).t()
        z[1:] *= z[:1].clone()
        return [z.reshape(-1), x.exp() + x.exp()]

    graph, inputs = capture(step, normal(3, 4), normal(4, 5))
    expected = interpret(graph, inputs)
    for transform in (prune, decompose, simplify, prune):
        graph = verify(transform(graph))
        assert_arrays_close(interpret(graph, inputs), expected)
    assert all(node.op.decomposition is None for node in graph.nodes)


def test_simplify_merges_equal_nodes_but_not_the_two_zeros():
    graph, _ = capture(lambda x: [x.exp(), x.exp(), x * 0.0, x * -0.0], normal(3))
    assert names(simplify(graph)) == ["exp", "_full", "mul", "_full", "mul"]


def test_prune_keeps_what_might_raise():
    graph, _ = capture(lambda x, index: [(x.exp(), x[index], x)[2]], normal(3), rushlight.tensor([1]))
    assert names(prune(graph)) == ["_check_index"]


def test_prune_keeps_only_the_divisions_that_might_raise():
    graph, _ = capture(lambda x, n: [(x // x, n // 2, n % n, n.fmod(0), x)[-1]], normal(3), rushlight.tensor([1]))
    assert names(prune(graph)) == ["remainder", "_full", "fmod"]


def test_fingerprints_tell_constants_apart():
    def key(constant):
        return fingerprint(capture(lambda x: [x * rushlight.tensor([constant]) + constant], normal(1))[0])

    assert key(math.nan) == key(math.nan)
    assert len({key(0.0), key(-0.0), key(1.0)}) == 3


def test_composed_windows_reach_the_same_elements():
    rng = random.Random(0)

    def positions(shape, strides, offset):
        return offset + np.tensordot(np.array(strides), np.indices(shape), 1)

    composed = 0
    for _ in range(2000):
        inner = tuple(rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.randint(1, 3)))
        inner_strides = dense_strides(inner, rng.sample(range(len(inner)), len(inner)))
        shape = tuple(rng.randint(1, 3) for _ in range(rng.randint(1, 3)))
        strides, offset = tuple(rng.randint(-4, 8) for _ in shape), rng.randrange(math.prod(inner))
        outer = positions(shape, strides, offset)
        fits = outer.min() >= 0 and outer.max() < math.prod(inner)
        if fits and (found := compose(inner, inner_strides, shape, strides, offset)):
            composed += 1
            np.testing.assert_array_equal(positions(shape, *found), positions(inner, inner_strides, 0).flat[outer])
    assert composed > 300
