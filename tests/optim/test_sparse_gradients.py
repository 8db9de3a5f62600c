"""Embeddings with `sparse=True`, and the optimizers that take their gradients."""

import contextlib
import functools
import time

import pytest
import torch
from support.comparison import assert_same, both
from support.compiled import twins
from support.deferred import agrees_with_eager, fresh_deferred
from support.sparse import QUIET, seen

import rushlight

pytestmark = pytest.mark.filterwarnings(QUIET)

OPTIMIZERS = {
    "sgd": lambda t, parameters: t.optim.SGD(parameters, 0.1),
    "momentum": lambda t, parameters: t.optim.SGD(parameters, 0.1, 0.9, dampening=0.1),
    "nesterov": lambda t, parameters: t.optim.SGD(parameters, 0.01, 0.9, nesterov=True, maximize=True),
    "adagrad": lambda t, parameters: t.optim.Adagrad(parameters, 0.1, lr_decay=0.1, initial_accumulator_value=0.1),
    "adam": lambda t, parameters: t.optim.SparseAdam(parameters, 0.1, eps=1e-3),
    "adam maximizing": lambda t, parameters: t.optim.SparseAdam(parameters, 0.1, (0.5, 0.9), maximize=True),
}


def training(t, name, compile=lambda step: step, rows=12, style="whole"):
    """Two lookups in each table, with repeats and padding."""
    table = t.nn.Embedding.from_pretrained(t.randn(rows, 4), freeze=False, padding_idx=0, sparse=True)
    bags = t.nn.EmbeddingBag.from_pretrained(t.randn(rows, 4), freeze=False, sparse=True)
    optimizer = OPTIMIZERS[name](t, [table.weight, bags.weight])

    def loss_of(indices):
        return (table(indices).sum(1) * bags(indices) + table(indices[:, 0]) * bags(indices[:, 1:])).tanh().mean()

    def whole(indices):
        optimizer.zero_grad(set_to_none=style != "zeroing")
        loss_of(indices).backward()
        optimizer.step()

    step = compile(
        {"forward": loss_of, "backward": lambda x: loss_of(x).backward(), "update": optimizer.step}.get(style, whole)
    )
    for _ in range(8):
        indices = t.randint(12, (4, 3))
        if style in ("whole", "zeroing"):
            step(indices)
        else:
            optimizer.zero_grad()
            for half in (indices, indices.flip(0) // 2):
                step(half) if style == "backward" else (step if style == "forward" else loss_of)(half).backward()
            step() if style == "update" else optimizer.step()
        yield [table.weight[:12].clone(), bags.weight[:12].clone(), table.weight.grad.to_dense()[:12]]


@pytest.mark.parametrize("style", ["whole", "zeroing", "backward"])
@pytest.mark.parametrize("rows", [12, 30_000])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_is_pytorchs(name, rows, style):
    assert_same(*both(lambda t: list(training(t, name, rows=rows, style=style))))


@pytest.mark.parametrize(
    ("name", "style"),
    [(name, "whole") for name in ("sgd", "momentum", "adagrad")]
    + [("adam", each) for each in ("whole", "zeroing", "forward", "backward", "update")],
)
def test_compiled(name, style):
    stats = twins(lambda compile: training(rushlight, name, compile, style=style))
    assert stats.native_calls >= 3
    assert not stats.fallback_ops


def test_a_sparse_velocity_falls_back():
    twins(lambda compile: training(rushlight, "momentum", compile, rows=30_000), warns=["coalesce"])


@pytest.mark.parametrize(
    ("name", "rows"), [("sgd", 12), ("momentum", 12), ("momentum", 30_000), ("adagrad", 12), ("adam", 12)]
)
def test_deferred(name, rows):
    stats = agrees_with_eager(lambda: training(rushlight, name, rows=rows))
    assert stats.native_flushes
    assert not stats.fallback_ops


@pytest.mark.parametrize("mode", ["eager", "deferred", "compiled"])
@pytest.mark.parametrize("name", ["sgd", "adagrad", "adam"])
def test_a_step_costs_the_batch_and_not_the_table(name, mode):
    def cost(rows):
        table = rushlight.nn.Embedding.from_pretrained(rushlight.ones(rows, 32), freeze=False, sparse=True, max_norm=9)
        optimizer, times = OPTIMIZERS[name](rushlight, table.parameters()), []

        def step(indices):
            optimizer.zero_grad()
            table(indices).square().sum().backward()
            optimizer.step()

        run = rushlight.compile(step) if mode == "compiled" else step
        for _ in range(16):
            indices, start = rushlight.randint(1000, (256,)), time.thread_time()
            run(indices)
            times.append(time.thread_time() - start)
        return min(times[-5:])

    with fresh_deferred() if mode == "deferred" else contextlib.nullcontext():
        assert cost(500_000) < 4 * cost(1000)


def test_hooks_accumulation_and_mixing_with_dense_gradients():
    def program(t):
        table, log = t.nn.Embedding(6, 2, sparse=True), []
        table.weight.register_hook(lambda grad: log.append(seen(grad)) or grad * 2)
        lookup = functools.partial(table, t.tensor([1, 4, 1]))
        for loss in (lookup, lookup, lambda: table.weight[0], lookup, None, lambda: lookup()[0] + table.weight[2]):
            table.zero_grad() if loss is None else loss().square().sum().backward()
            log.append(
                table.weight.grad is not None
                and [each.clone() if t.is_tensor(each) else each for each in seen(table.weight.grad)]
            )
        return log

    assert_same(*both(program))


def test_the_gradient_of_a_computed_table_and_of_the_gradient():
    def program(t):
        weight, scales = t.randn(6, 2, requires_grad=True), t.randn(4, requires_grad=True)
        bags = t.nn.functional.embedding_bag(
            t.tensor([1, 4, 1, 2]), weight * 2, t.tensor([0, 1]), mode="sum", sparse=True, per_sample_weights=scales
        )
        return [seen(each) for each in t.autograd.grad(bags.square().sum(), (weight, scales))]

    assert_same(*both(program))
    weight = rushlight.randn(6, 2, requires_grad=True)
    rows = rushlight.nn.functional.embedding(rushlight.tensor([1, 1]), weight, sparse=True)
    (grad,) = rushlight.autograd.grad(rows.square().sum(), weight, create_graph=True)
    assert rushlight.autograd.grad(grad.sum(), weight)[0].to_dense()[:2].tolist() == [[0, 0], [4, 4]]


@pytest.mark.parametrize(
    "action",
    [
        *(f"t.optim.{name}(p).step()" for name in "Adam AdamW Adamax NAdam RAdam RMSprop Rprop ASGD Adadelta".split()),  # noqa: SIM905
        "t.optim.SGD(p, weight_decay=0.1).step()",
        "t.optim.Adagrad(p, weight_decay=0.1).step()",
        "t.nn.utils.clip_grad_norm_(p, 1)",
        "t.nn.utils.clip_grad_value_(p, 1)",
        "p[0].sum().backward(), t.optim.SparseAdam(p).step()",
        "t.nn.functional.embedding(t.tensor([1]), p[0], scale_grad_by_freq=True, sparse=True).sum().backward()",
    ],
)
def test_what_pytorch_refuses_is_refused(action):
    for t in (torch, rushlight):
        table = t.nn.Embedding(6, 2, sparse=True)
        table(t.tensor([1, 4])).sum().backward()
        with pytest.raises(RuntimeError, match=r"(?i)sparse"):
            eval(action, {"t": t, "p": [table.weight]})


@pytest.mark.parametrize("name", ["momentum", "adagrad", "adam"])
@pytest.mark.parametrize("libraries", [(torch, rushlight), (rushlight, torch)])
def test_training_resumes_in_the_other_library(name, libraries, tmp_path):
    def steps(t, table, optimizer):
        for rows in ([1, 2], [2, 3, 3]):
            optimizer.zero_grad()
            table(t.tensor(rows)).sin().sum().backward()
            optimizer.step()
        return table.weight

    (first, second), tables = libraries, [t.nn.Embedding(30_000, 4, sparse=True) for t in libraries]
    optimizers = [OPTIMIZERS[name](t, table.parameters()) for t, table in zip(libraries, tables, strict=True)]
    steps(first, tables[0], optimizers[0])
    first.save([tables[0].state_dict(), optimizers[0].state_dict()], tmp_path / "state")
    for owner, state in zip((tables[1], optimizers[1]), second.load(tmp_path / "state"), strict=True):
        owner.load_state_dict(state)
    assert_same(*map(steps, libraries, tables, optimizers))


def test_a_scaler_unscales_sparse_gradients():
    def program(t):
        table, scaler = t.nn.Embedding(6, 2, sparse=True), t.amp.GradScaler("cpu")
        scaler.scale(table(t.tensor([1, 4, 1])).sum()).backward()
        scaler.step(t.optim.SGD(table.parameters(), 0.1))
        return table.weight

    assert_same(*both(program))


def test_lookups_that_only_some_branches_use():
    def program(compile):
        table = rushlight.nn.Embedding(6, 2, sparse=True)

        @compile
        def step(indices):
            table.zero_grad()
            first, second = table(indices), table(indices // 2)
            rushlight.cond(indices.sum() > 2, first.sum, lambda: second.square().sum(), ()).backward()

        for index in range(12):
            step(rushlight.tensor([index % 6]))
            yield table.weight.grad.to_dense()

    assert twins(program).native_calls


def test_anomaly_detection_sees_a_sparse_gradient():
    table = rushlight.nn.Embedding(6, 2, sparse=True)
    with rushlight.autograd.set_detect_anomaly(True), pytest.raises(RuntimeError, match="nan values"):
        table(rushlight.tensor([1])).backward(rushlight.full((1, 2), rushlight.nan))
