"""Optimizers that train a graph's variables, and steps that are captured as graphs."""

import itertools
import pickle

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import evaluators, nn, optim
from rushlight.errors import ArgumentError, CaptureError, ShapeError, UnsupportedError
from rushlight.graph import Graph, Session, VariableStore

START = {"w": [[0.5, -1.0], [2.0, 0.25]], "b": 0.5, "unused": [1.0]}
BATCHES = [np.random.default_rng(size).normal(size=(size, 2)).astype(np.float32) for size in (3, 4, 5, 3, 6, 4, 5)]
OPTIMIZERS = [
    *[(name, {}) for name in ("ASGD", "Adadelta", "Adagrad", "Adamax", "AdamW", "NAdam", "RAdam", "Rprop")],
    ("SGD", {"momentum": 0.9, "dampening": 0.5, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "maximize": True}),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
]


def loss_of(x, w, b):
    return ((x @ w).tanh() + b - 1).square().mean()


def optimizer_of(library, name, options, w, b, unused):
    optimizer = getattr(library.optim, name)([{"params": [w, unused]}, {"params": [b], "lr": 0.2}], lr=0.1, **options)
    return optimizer, library.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)


def trained_by_pytorch(name, options):
    weights = [torch.tensor(each, requires_grad=True) for each in START.values()]
    (optimizer, scheduler), losses = optimizer_of(torch, name, options, *weights), []
    for x in BATCHES:
        optimizer.zero_grad()
        losses.append(loss_of(torch.tensor(x), *weights[:2]))
        losses[-1].backward()
        optimizer.step()
        scheduler.step()
    return losses, weights


def built(g, name="Adam", options=None):
    weights = [g.variable(*pair) for pair in START.items()]
    optimizer, scheduler = optimizer_of(rushlight, name, options or {}, *weights)
    return g.minimize(loss_of(g.argument("x", ["batch", 2]), *weights[:2]), optimizer), optimizer, scheduler


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_a_run_is_a_step_of_pytorchs_optimizer(g, name, options):
    (step, _, scheduler), session, losses = built(g, name, options), Session(g, evaluator="reference"), []
    for x in BATCHES:
        losses.append(session.run(step, {"x": x}))
        scheduler.step()
    assert_same([losses, [g.store[each] for each in START]], trained_by_pytorch(name, options))
    assert session.compiles == 1


@pytest.mark.parametrize("is_replayed", [False, True])
def test_a_compiled_graph_takes_steps_too(g, is_replayed):
    step, _, scheduler = built(g)
    run = rushlight.compile(g.compile(step), fullgraph=True, dynamic=True, disable=not is_replayed)
    for x in BATCHES:
        run(rushlight.tensor(x))
        scheduler.step()
    assert_same([g.store[each] for each in START], trained_by_pytorch("Adam", {})[1])
    assert not is_replayed or run.stats.native_calls >= 4


def test_the_state_is_in_the_store_so_training_resumes(g, tmp_path):
    (step, _, _), feed = built(g), {"x": BATCHES[0]}
    session = Session(g)
    session.run(step, feed)
    g.store.save(tmp_path / "store")
    assert g.store["w/step"] == 1 and "unused/step" not in g.store
    resumed, pickled = Session(g, VariableStore.load(tmp_path / "store")), pickle.loads(pickle.dumps(g.compile(step)))
    for _ in range(2):
        assert_same([resumed.run(step, feed), pickled(**feed)[0][0]], [session.run(step, feed)] * 2)


@pytest.mark.parametrize(("name", "options"), [("Adam", {}), ("SGD", {"momentum": 0.9, "dampening": 0.5})])
@pytest.mark.parametrize("loads_first", [False, True])
@pytest.mark.parametrize("done", [0, 3])
def test_training_resumes_from_the_optimizers_state_dict(name, options, loads_first, done):
    def trainer(values, state=None):
        g = Graph()
        weights = [g.variable(key, values[key]) for key in START]
        optimizer, _ = optimizer_of(rushlight, name, options, *weights)
        if state and loads_first:
            optimizer.load_state_dict(state)
        step = g.minimize(loss_of(g.argument("x", ["batch", 2]), *weights[:2]), optimizer)
        if state and not loads_first:
            g.store.update({key: g.store[key] + True for key in g.store if key not in START})
            optimizer.load_state_dict(state)
        return g.store, optimizer, lambda x: Session(g, evaluator="reference").run(step, {"x": x})

    store, optimizer, step = trainer(START)
    for x in BATCHES[:done]:
        step(x)
    other_store, _, other_step = trainer(store, optimizer.state_dict())
    for x in BATCHES[:2]:
        step(x), other_step(x)
    assert_same(other_store["w"], store["w"])


def test_a_frozen_variable_stays_as_it_is(g, session):
    w, frozen = g.variable("w", 4.0), g.variable("frozen", 3.0).requires_grad_(False)
    session.run(g.minimize(w * frozen, optim.SGD([frozen, w], lr=1)))
    assert (g.store["w"], g.store["frozen"]) == (1, 3)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda g, optimizer: optimizer.add_param_group({"params": g.variable("v", 1.0)}), CaptureError, "added"),
        (lambda g, optimizer: optimizer.param_groups[1]["params"][0].requires_grad_(False), CaptureError, "frozen"),
        (lambda g, optimizer: optimizer.register_step_pre_hook(print), UnsupportedError, "step hooks"),
    ],
)
def test_a_change_that_the_step_would_miss_raises(g, change, error, message):
    step, optimizer, _ = built(g)
    change(g, optimizer)
    with pytest.raises(error, match=message):
        Session(g, evaluator="reference").run(step, {"x": BATCHES[0]})


def test_only_a_run_that_needs_the_step_takes_it(g, session):
    w = g.variable("w", 4.0)
    loss, optimizer = w * w, optim.SGD([w], lr=1, momentum=0.5)
    clipped = g.minimize(loss, optimizer, [each.clamp(-1, 1) for each in g.gradients(loss, [w])])
    shared, other = g.minimize(w, optimizer), g.minimize(w, optim.SGD([w], lr=1, momentum=0.5))
    assert (session.run(loss), g.store["w"]) == (16, 4)
    assert (session.run(clipped), g.store["w"]) == (16, 3)
    assert (session.run(shared), g.store["w"]) == (3, 1.5)
    assert (session.run(other), g.store["w"]) == (1.5, 0.5)


def test_a_setting_that_changes_the_ops_raises(g):
    step, optimizer, _ = built(g)
    optimizer.param_groups[0]["weight_decay"] = 0.1
    with pytest.raises(CaptureError, match=r"built with weight_decay=0, got 0\.1"):
        Session(g).run(step, {"x": BATCHES[0]})
    assert g.store["w/step"] == 0


def test_bad_steps_are_refused(g):
    w, other = g.variable("w", [1.0]), g.variable("other", 1.0)
    for optimizer, gradients, error, message in [
        (optim.LBFGS([w]), None, ArgumentError, "got LBFGS"),
        (optim.SGD(nn.Linear(1, 1).parameters()), None, ArgumentError, r"variable\(\) gave can be trained"),
        (optim.SGD([other]), None, ArgumentError, "none of the optimizer's variables"),
        (optim.SGD([w]), [w, w], ArgumentError, "2 gradients"),
        (optim.SGD([w]), [other], ShapeError, "gradient of 'w'"),
    ]:
        with pytest.raises(error, match=message):
            g.minimize(w.sum(), optimizer, gradients)
    with pytest.raises(CaptureError, match="a loop or a branch"):
        g.cond(other > 0, lambda: g.minimize(w.sum(), optim.SGD([w])), w.sum)


def training_step():
    rushlight.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.3), nn.Tanh(), nn.Linear(3, 1))
    optimizer = optim.Adam(model.parameters(), lr=0.01, eps=0.01)

    def step(x, scale=1):
        optimizer.zero_grad()
        (loss := model(x).square().mean() * scale).backward()
        optimizer.step()
        return {"loss": loss.detach(), "scale": scale}

    return step, model


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_captured_step_goes_on_training_its_own_variables(is_compiled, evaluator):
    x = rushlight.tensor(BATCHES[2])
    step, expected = training_step()
    losses = [step(x + turn, scale=2)["loss"] for turn in (0, 0, 1, 2, 3)]
    step, model = training_step()
    g = Graph.capture(rushlight.compile(step, disable=not is_compiled), x, scale=2)
    weight, session = model[0].weight.clone(), Session(g, evaluator=evaluator)
    found = [session.run(g.outputs, {"x": x + turn}) for turn in range(1, 4)]
    assert_same([each["loss"] for each in found], losses[2:])
    assert_same(g.store["model.1.running_var"], expected[1].running_var)
    assert found[0]["scale"] == 2 and model[0].weight.equal(weight)
    assert "def step(x: float32[5, 2]" in repr(g) and "model.0.weight" in g.to_dot()


def test_a_captured_module_runs_on_a_users_evaluator():
    class Straight(evaluators.Evaluator):
        name = "straight"

    Straight.register_op("tanh")(lambda x: x)
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), rushlight.randn(2, 3).T
    g = Graph.capture(model, x)
    assert_same(g.compile(g.outputs, evaluator=Straight)(input=x)[0][0], model[0](x))
    assert sorted(g.store) == ["0.bias", "0.weight"]
    with pytest.raises(UnsupportedError, match="no gradients"):
        g.compile(g.outputs)(x.requires_grad_())[0][0].sum().backward()


def test_a_captured_step_that_returns_nothing_has_a_node_to_fetch():
    total = rushlight.zeros(2, 3).T

    def add(x):
        total[0] += x

    g = Graph.capture(add, rushlight.ones(2))
    Session(g).run(g.outputs, {"x": [1, 2]})
    assert g.store["total"].tolist() == [[3, 4], [0, 0], [0, 0]] and total.sum() == 4


def test_a_captured_weight_keeps_its_shape_and_name_in_any_memory_order():
    model, x = nn.Conv2d(2, 3, 2).to(memory_format=rushlight.channels_last), rushlight.randn(1, 2, 3, 3)
    g = Graph.capture(lambda layer, x: layer(x), model, x)
    assert g.store["layer.weight"].equal(model.weight)
    g.store["layer.weight"] = nn.init.normal_(model.weight)
    assert_same(Session(g, evaluator="reference").run(g.outputs, {"x": x}), model(x).detach())


@pytest.mark.parametrize(("options", "zeroes"), [({"momentum": 0.9, "dampening": 0.5}, True), ({}, False)])
def test_a_first_call_that_differs_from_later_ones_is_not_the_one_captured(options, zeroes):
    model, x = nn.Linear(2, 1), rushlight.tensor(BATCHES[0])
    optimizer = optim.SGD(model.parameters(), lr=0.05, **options)

    def step(x):
        if zeroes:
            optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    g = Graph.capture(step, x)
    for turn in range(3):
        Session(g, evaluator="reference").run(g.outputs, {"x": x + turn})
        step(x + turn)
    assert_same(g.store["model.weight"], model.weight.detach())


def test_a_call_that_does_not_repeat_itself_is_refused():
    state, counts = {"h": rushlight.zeros(1), "other": rushlight.zeros(1)}, itertools.count(2)
    optimizer = optim.SGD([weight := rushlight.ones(1, requires_grad=True)])

    def rebinds(x):
        state["h"] = state["h"] + x

    def moves(x):
        state["h"].data = state["h"] + x

    def swaps(x):
        state["h"], state["other"] = state["other"].add_(x), state["h"]

    def decays(x):
        optimizer.param_groups[0]["lr"] /= 2
        weight.grad = x
        optimizer.step()

    for function in (rebinds, moves, swaps):
        with pytest.raises(CaptureError, match="another tensor on each call"):
            Graph.capture(function, rushlight.ones(1))
    for function in (decays, lambda x: x * next(counts)):
        with pytest.raises(CaptureError, match="constants differ"):
            Graph.capture(function, rushlight.ones(1))


@pytest.mark.parametrize(
    ("function", "message"), [(lambda x: x * x.item(), "item"), (lambda x: x.add_(1), "writes to an argument")]
)
def test_what_no_graph_can_hold_is_refused(function, message):
    with pytest.raises(CaptureError, match=message):
        Graph.capture(function, rushlight.ones(1))
