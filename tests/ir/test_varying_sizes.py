import numpy as np
import pytest
from support.varying import Varying

import rushlight
from rushlight._backends.protocol import Evaluator
from rushlight._core.layout import Size, broadcast_shape, layout
from rushlight._core.sizes import SizeScope, minimum
from rushlight._ir import primitives
from rushlight._ir.digest import digest
from rushlight._ir.graph import Graph
from rushlight._ir.passes import prune, simplify, with_sizes
from rushlight._ir.verifier import MalformedGraphError, verify
from rushlight._ir.windows import compose
from rushlight._ops.reduce.cumulative import _cumsum
from rushlight._tracing.decompose import decompose


def reference(*args, **options):
    return Varying(*args, evaluator="reference", **options)


def test_layouts_need_no_guards():
    scope = SizeScope()
    n, m = scope.symbol(5, 2, 64), scope.symbol(5, 2, 64)
    rows = layout((n, m, 8), rushlight.float32)
    assert (rows.strides, rows.contiguous, rows.span) == ((8 * m, 8, 1), True, 8 * n * m)
    turned = layout((m, n, 8), rushlight.float32, (8, 8 * m, 1))
    assert (turned.contiguous, turned.dense, turned.order) == (False, True, (1, 0, 2))
    assert not layout((n, m), rushlight.float32, (32, 1)).dense
    assert layout((n, 3, m, m), rushlight.float32, (3 * m * m, 1, 3 * m, 3)).channels_last
    assert broadcast_shape((n, 1, 8), (m, 1), (8,)) == (n, m, 8)
    assert rows.with_sizes({n: 2, m: 3}) is layout((2, 3, 8), rushlight.float32)
    assert not scope.guards


def test_one_graph_serves_every_size():
    traced = reference(lambda x, w: (x @ w).tanh().mean(0), ("n", 4), (4, 3), grad=True, n=(5, 2, 64))
    assert not traced.guards
    assert "2 <= s0 <= 64" in repr(traced.graph)
    verify(prune(simplify(decompose(traced.graph))))
    assert not traced.guards
    for n in (2, 3, 4, 64):
        traced.check(n=n)


def test_a_size_is_a_number_to_ops():
    def function(x):
        n = x.shape[0]
        return x / n, n * x, n - x.long(), x.half() < n, x.new_full((2,), n + 1)

    traced = reference(function, ("n",), n=(5, 2, 64))
    assert not traced.guards
    traced.check(n=9)


def test_an_axis_is_never_a_symbol():
    traced = reference(lambda x, y: _cumsum(x, y.shape[0]), (3, 3, 3, 3), ("n",), n=(2, 2, 3))
    assert type(traced.graph.nodes[0].args[1]) is int
    assert not traced.serves(n=3)


def test_sizes_that_must_match_become_one():
    traced = reference(lambda x, y: x + y, ("n",), ("m",), n=(5, 2, 64), m=(5, 2, 64))
    assert len(traced.graph.sizes) == 1
    assert not traced.serves(n=4, m=5)
    traced.check(n=7, m=7)


def test_a_subgraph_uses_the_outer_sizes():
    def function(x):
        return rushlight.cond(x.sum() > 0, lambda x: x.mean(0), lambda x: x.sum(0), (x,))

    traced = reference(function, ("n", 3), n=(5, 2, 64))
    for n in (2, 3, 7, 8):
        traced.check(n=n)


def test_an_evaluator_that_takes_no_sizes_has_them_fixed():
    class Negating(Evaluator):
        name = "negating"

    Negating.register_op("neg")(np.negative)
    traced = Varying(lambda x: -x, ("n",), evaluator=[Negating()], n=(5, 2, 64))
    assert not traced.serves(n=6)
    traced.check(n=5)


def counting(value=5, upper=64, estimate=None, spare=0):
    scope = SizeScope()
    *_, n = [scope.symbol(value, 2, upper, estimate) for _ in range(spare + 1)]
    graph = Graph("counting", (n,))
    graph.outputs = [graph.add(primitives.iota, 2 * n + 1)]
    return graph


def test_a_digest_has_what_is_known_of_sizes_and_not_their_values():
    guarded = counting()
    assert guarded.sizes[0] % 2
    assert digest(counting()) == digest(counting(value=9, spare=1))
    assert len({digest(each) for each in (counting(), counting(upper=65), counting(estimate=7), guarded)}) == 4


def test_with_sizes_substitutes_types_and_attributes():
    graph = counting()
    fixed = verify(with_sizes(graph, {graph.sizes[0]: 3}))
    assert (fixed.sizes, fixed.nodes[0].args, fixed.outputs[0].shape) == ((), (7,), (7,))
    other = SizeScope().symbol(4, 2, 8)
    assert verify(with_sizes(graph, {graph.sizes[0]: other + 1})).sizes == (other,)
    graph.sizes = ()
    with pytest.raises(MalformedGraphError, match="does not list"):
        verify(graph)


def test_a_window_that_rearranges_axes_composes_whatever_is_known_of_their_sizes():
    scope = SizeScope()
    n, m = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    shape = (n, 8 - m, 6 - n, m - n)
    inner = layout(shape, rushlight.float32).strides
    assert shape[1] == 1
    assert compose(shape, (1, *inner[1:]), shape[::-1], inner[::-1], 0) == ((1, m - n, 0, 1), 0)


def test_windows_compose_by_proof_alone():
    scope = SizeScope()
    n, m = scope.symbol(5, 2, 64), scope.symbol(7, 2, 64)
    inner = (n, m, 8), (8, 8 * n, 1)
    assert compose(*inner, (n, 2, m - 1, 4), (8 * m, 4, 8, 1), 8) == ((8, 4, 8 * n, 1), 8 * n)
    assert compose(*inner, (n, 8), (8 * m, 1), 8 * (m - 1)) == ((8, 1), 8 * n * (m - 1))
    assert compose(*inner, (n * m, 8), (8, 1), 0) is None
    assert compose(*inner, (3,), (8,), 0) is None
    assert not scope.guards


def test_an_evaluator_gives_nested_sizes():
    scope = SizeScope()
    n, unused, m = (scope.symbol(5, 2, 64) for _ in range(3))
    nested = ((n, 3), Size((n * m // 4, minimum(n, m))), "text", (), m % 3)
    assert scope.evaluator(nested)(7, 2, 11) == ((7, 3), (19, 7), "text", (), 2)
    assert type(scope.evaluator(nested, (m, n))(11, 7)[1]) is Size
    assert scope.evaluator(unused + 1, (unused,))(4) == 5
