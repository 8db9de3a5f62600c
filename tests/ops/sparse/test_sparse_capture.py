"""Sparse tensors under `compile` and in deferred mode."""

import pytest
from support.compiled import twins
from support.deferred import agrees_with_eager
from support.sparse import INDICES, LAYOUTS, sample

import rushlight
from rushlight import nn


def graph_network(layout, learns_edges, compile):
    layer, x, a = nn.Linear(3, 3), rushlight.randn(5, 3), sample(rushlight, layout)
    indices, edges = rushlight.tensor(INDICES), nn.Parameter(rushlight.randn(6))
    optimizer = rushlight.optim.Adam([*layer.parameters(), edges], 0.05)

    @compile
    def step(a):
        optimizer.zero_grad()
        learned = rushlight.sparse_coo_tensor(indices, edges, (5, 5)) if learns_edges else a.t()
        loss = rushlight.sparse.mm(learned, (a @ layer(x)).tanh()).square().sum()
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(7):
        yield step(a), layer.weight, edges


@pytest.mark.parametrize("learns_edges", [False, True])
@pytest.mark.parametrize("layout", ["uncoalesced", "csr"])
def test_a_graph_network_runs_natively(layout, learns_edges):
    stats = twins(lambda compile: graph_network(layout, learns_edges, compile))
    assert stats.native_calls >= 4
    assert learns_edges or not stats.fallback_ops
    assert agrees_with_eager(lambda: graph_network(layout, learns_edges, lambda step: step)).native_flushes


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_replay_follows_changes_to_a_buffer(layout):
    def program(compile):
        module, x = nn.Module(), rushlight.randn(5, 2)
        module.register_buffer("a", sample(rushlight, layout))
        product = compile(lambda x: module.a @ x)
        changes = [
            lambda: module.a.mul_(2),
            lambda: module.a.copy_(sample(rushlight, layout)),
            lambda: setattr(module, "a", sample(rushlight, layout).t()),
            lambda: module.a.zero_(),
        ]
        for change in changes:
            yield [product(x) for _ in range(4)]
            change()
            yield product(x)

    assert twins(program).native_calls >= 8


def test_each_sparse_argument_gives_its_own_result():
    def program(compile):
        product, x = compile(lambda a, x: a @ x), rushlight.randn(5, 2)
        matrices = [sample(rushlight, "coo") for _ in range(2)]
        for _ in range(4):
            yield [product(a, x) for a in matrices]

    assert twins(program).native_calls


def test_a_sparse_result_is_replayed():
    def program(compile):
        a = sample(rushlight, "csr")
        masked = compile(lambda x: (a * x).t())
        results = [masked(rushlight.randn(5, 5)) for _ in range(5)]
        yield [(str(each.layout), each.to_dense()) for each in results]

    assert twins(program).native_calls


def test_a_compiled_forward_pass_keeps_the_history_of_the_values():
    def program(compile):
        indices, values = rushlight.tensor(INDICES), rushlight.randn(6, requires_grad=True)
        forward = compile(lambda x: rushlight.sparse_coo_tensor(indices, values, (5, 5)) @ x)
        for _ in range(5):
            forward(rushlight.randn(5, 2)).square().sum().backward()
            yield values.grad

    assert twins(program).native_calls


def test_a_sparse_leaf_falls_back():
    def program(compile):
        a = sample(rushlight, "coo").requires_grad_()
        step = compile(lambda x: rushlight.sparse.mm(a, x).square().sum().backward())
        for _ in range(5):
            step(rushlight.randn(5, 2))
            yield a.grad.to_dense()

    twins(program, warns=["sparse tensor"])


def test_changing_entries_from_outside_falls_back():
    def program(compile):
        a = sample(rushlight, "coo")
        step = compile(lambda: a.t_()._nnz())
        for _ in range(5):
            step()
            yield a.to_dense()

    twins(program, warns=["sparse tensor"])
