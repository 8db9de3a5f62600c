"""Pickles of compiled graphs, which every later release must open."""

import copy
import pickle
import pickletools
from pathlib import Path

import pytest
from support.comparison import assert_same

import rushlight
from rushlight import evaluators, func, library, nn
from rushlight._backends.protocol import import_every_op
from rushlight._core.registry import OPS
from rushlight.errors import DomainError, ShapeError, UnsupportedError
from rushlight.graph import Graph

FIXTURE = Path(__file__).parent / "fixtures" / "graph_version_1.pickle"


def reloaded(value):
    return pickle.loads(pickle.dumps(value))


def varied():
    """The graph in the fixture: layers, a loop, a branch, a check, a variable, a draw, and a size with a range."""
    rushlight.manual_seed(0)
    layers = nn.Sequential(nn.Conv2d(1, 2, 2), nn.GELU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 3))
    layers.append(nn.LayerNorm(3))
    g = Graph("varied")
    images = g.argument("images", [rushlight.export.Dim("batch", min=1, max=9), 1, 3, 3])
    a = g.check_numerics(layers(images).softmax(1) + g.argument("shift", []), "shifted")
    roots = g.while_loop(lambda x: ((x * x - a).abs() > 1e-5).any(), lambda x: (x + a / x) / 2, a + 1)
    chosen = g.cond(roots.sum() > 100, lambda x: -x, lambda x: x * x.detach() + g.constant([1.0, 2.0, 3.0]), roots)
    calls = g.assign_add(g.variable("calls", 10), 1)
    return g.compile([chosen, calls], traced=g.random_normal([images.shape[0] // 2 + 1]))


def observed(run):
    rushlight.manual_seed(1)
    images = rushlight.randn(4, 1, 3, 3, requires_grad=True)
    (chosen, calls), (noise,) = run(images, shift=2)
    return [chosen, calls, noise, *rushlight.autograd.grad(chosen[:, 0].sum(), images)]


@pytest.mark.parametrize(
    "load",
    [lambda: pickle.loads(FIXTURE.read_bytes()), lambda: reloaded(reloaded(varied())), lambda: copy.deepcopy(varied())],
    ids=["version 1", "twice", "deepcopy"],
)
def test_a_loaded_graph_does_what_the_original_does(load):
    run = load()
    assert_same(observed(run), observed(varied()))
    assert run.store["calls"] == 11 and repr(run) == "<compiled graph 'varied'(images, shift)>"
    with pytest.raises(ShapeError, match="batch must be from 1 to 9"):
        run(rushlight.ones(10, 1, 3, 3), 2)
    with pytest.raises(DomainError, match="shifted: found NaN"):
        run(rushlight.ones(1, 1, 3, 3), float("nan"))
    assert run.store["calls"] == 11


def test_every_op_that_a_pickle_can_name_keeps_its_arguments():
    """A change to one needs a new version of the format. Add each release's new ops to the list."""
    import_every_op()
    saved = {name: set(args) for name, *args in map(str.split, FIXTURE.with_suffix(".ops").read_text().splitlines())}
    assert {name: {each.name for each in OPS[name].schema.args} for name in saved if name in OPS} == saved


def test_a_pickle_names_nothing_of_the_graphs_insides():
    words = {arg for _, arg, _ in pickletools.genops(pickle.dumps(varied())) if isinstance(arg, str)}
    of_tensors = {arg for _, arg, _ in pickletools.genops(pickle.dumps(nn.Parameter(rushlight.ones(1))))}
    assert {word for word in words - of_tensors if word.startswith("rushlight")} <= {"rushlight", "rushlight.graph"}


class Solver(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, g = nn.Linear(2, 2), Graph()
        self.run = g.compile(self.layer(g.argument("x", [None, 2])).tanh())

    def forward(self, x):
        return self.run(x)[0][0]


def through_a_file(model, folder):
    rushlight.save(model, folder / "model.pt")
    return rushlight.load(folder / "model.pt", weights_only=False)


@pytest.mark.parametrize("duplicate", [lambda m, _: reloaded(m), lambda m, _: copy.deepcopy(m), through_a_file])
def test_a_copy_of_a_module_trains_its_own_weights(duplicate, tmp_path):
    original, x = Solver(), rushlight.randn(3, 2)
    before, model = original(x), duplicate(original, tmp_path)
    optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1)

    @rushlight.compile(fullgraph=True)
    def step():
        optimizer.zero_grad()
        model(x).square().sum().backward()
        optimizer.step()

    for _ in range(5):
        step()
    assert_same([model(x), func.vmap(model)(x[None])[0]], [model.layer(x).tanh()] * 2)
    assert step.stats.native_calls and model(x).square().sum() < before.square().sum()
    assert original(x).equal(before)


def test_a_result_with_no_gradient_adds_nothing(g):
    x, y = g.argument("x", []), g.argument("y", [])
    given = [rushlight.zeros((), requires_grad=True), rushlight.zeros((), requires_grad=True)]
    reloaded(g.compile([x * 2, x.sqrt() * y]))(*given)[0][0].backward()
    assert given[0].grad == 2 and given[1].grad is None


def test_a_second_derivative_raises(g):
    run = reloaded(g.compile(g.argument("x", []) ** 3))
    assert func.grad(lambda x: run(x)[0][0])(rushlight.tensor(2.0)) == 12
    with pytest.raises(UnsupportedError, match="only first derivatives"):
        func.grad(func.grad(lambda x: run(x)[0][0]))(rushlight.tensor(2.0))


def test_sizes_that_depend_on_values_and_guards(g):
    x = g.argument("x", ["n"])
    run, given = reloaded(g.compile(x[x > 0] * x[2])), rushlight.tensor([1.0, -1.0, 2.0], requires_grad=True)
    run(given)[0][0].sum().backward()
    assert given.grad.tolist() == [2, 0, 5]
    with pytest.raises(ShapeError, match="built for"):
        run([1.0])


def test_graphs_that_shared_a_store_still_do_and_a_generator_is_copied(g):
    stream, total = rushlight.Generator().manual_seed(1), g.variable("total", 0.0)
    step = g.assign_add(total, g.random_uniform([], generator=stream))
    original = g.compile(step)
    add, read = reloaded([original, g.compile(total)])
    assert [add()[0][0] for _ in range(2)] == [original()[0][0] for _ in range(2)]
    assert read()[0][0] == g.store["total"]


def test_a_users_op_and_evaluator_go_by_name(g):
    @library.custom_op("pickled::twice", mutates_args=())
    def twice(x: rushlight.Tensor) -> rushlight.Tensor:
        return x * 2

    class Flat(evaluators.Evaluator):
        name = "flat"

    twice.register_fake(rushlight.empty_like)
    Flat.register_op("tanh")(lambda x: x)
    data = pickle.dumps(g.compile(twice(g.argument("x", []).tanh()), evaluator=Flat))
    with pytest.raises(Exception, match="flat"):
        pickle.loads(data)
    evaluators.register(Flat)
    try:
        run = pickle.loads(data)
        with pytest.raises(pickle.UnpicklingError, match="pickled::three, which is not defined"):
            pickle.loads(data.replace(b"pickled::twice", b"pickled::three"))
    finally:
        evaluators.unregister("flat")
    assert run(3)[0][0] == 6


def test_constants_keep_their_bits(g):
    run = g.compile([g.constant([-0.0, 1.5], "bfloat16").float().bfloat16(), g.constant(2.0) * 1j, g.constant([True])])
    assert repr(reloaded(run)()) == repr(run())
    with pytest.raises(TypeError, match=r"use what its compile\(\) gives"):
        pickle.dumps(g)


def test_a_newer_version_is_refused(g):
    load, (description,) = g.compile(g.constant(1)).__reduce__()
    with pytest.raises(pickle.UnpicklingError, match=r"version 2 .* newer Rushlight"):
        load(description | {"version": 2})


def test_a_copy_raises_for_a_weight_that_was_frozen_when_the_graph_was_built(g):
    weight, x = rushlight.ones(2), rushlight.ones(2, requires_grad=True)
    weight, run = copy.deepcopy(copy.deepcopy((weight, g.compile(g.argument("x", [2]) * weight))))
    run(x)[0][0].sum().backward()
    assert x.grad.tolist() == [1, 1]
    weight.requires_grad_()
    with pytest.raises(rushlight.errors.AutogradError, match="its uses were not recorded"):
        run(x)[0][0].sum().backward()
