import warnings

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight

LAYERS = {
    "tanh": ("RNN", {}),
    "relu-deep": ("RNN", {"nonlinearity": "relu", "num_layers": 2, "bias": False}),
    "gru": ("GRU", {"batch_first": True}),
    "gru-both-ways-dropout": ("GRU", {"num_layers": 2, "bidirectional": True, "dropout": 0.3}),
    "gru-no-bias": ("GRU", {"bias": False}),
    "lstm": ("LSTM", {"batch_first": True}),
    "lstm-dropout": ("LSTM", {"num_layers": 3, "dropout": 0.5}),
    "lstm-projected": ("LSTM", {"proj_size": 2, "bidirectional": True}),
}
CELLS = {
    "tanh-cell": ("RNNCell", {}),
    "relu-cell": ("RNNCell", {"nonlinearity": "relu", "bias": False}),
    "gru-cell": ("GRUCell", {}),
    "lstm-cell": ("LSTMCell", {}),
}
MODULES = LAYERS | CELLS


@pytest.fixture(autouse=True)
def _without_pytorchs_notice():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "LSTM with projections is not supported")
        yield


def build(t, name, dtype="float64"):
    kind, settings = MODULES[name]
    t.manual_seed(0)
    return getattr(t.nn, kind)(3, 5, dtype=getattr(t, dtype), **settings)


def flattened(result):
    return [leaf for each in result for leaf in flattened(each)] if isinstance(result, tuple) else [result]


def inputs(t, module, batched=True, with_state=True, steps=4):
    random, dtype = np.random.default_rng(0), next(module.parameters()).dtype
    batch, sizes = (2,) if batched else (), [5, 5] if "LSTM" in type(module).__name__ else [5]
    shape = leading = batch
    if hasattr(module, "num_layers"):
        shape = (*batch, steps) if module.batch_first else (steps, *batch)
        leading, sizes[0] = (module.num_layers * (1 + module.bidirectional), *batch), module.proj_size or 5
    shapes = [(*shape, 3), *((*leading, size) for size in sizes if with_state)]
    return [t.from_numpy(random.standard_normal(each)).to(dtype).requires_grad_() for each in shapes]


def results_and_gradients(t, module, order, x, *state):
    results = flattened(module(x, *(state if len(state) < 2 else [state])))
    leaves, found = [x, *state, *module.parameters()], results
    for remaining in reversed(range(order)):
        loss = sum((each + at).sin().mean() for at, each in enumerate(found))
        found = t.autograd.grad(loss, leaves, create_graph=remaining > 0, materialize_grads=True)
        results = [*results, *found]
    return [each.detach() for each in results]


def eagerly(t, name, order, dtype="float64", **options):
    module = build(t, name, dtype)
    return results_and_gradients(t, module, order, *inputs(t, module, **options))


def compiled(name, order, dtype="float64", **options):
    module = build(rushlight, name, dtype)
    start = rushlight.get_rng_state()
    step = rushlight.compile(lambda *given: results_and_gradients(rushlight, module, order, *given), fullgraph=True)
    for _ in range(4):
        rushlight.set_rng_state(start)
        results = step(*inputs(rushlight, module, **options))
    assert step.stats.native_calls
    assert not step.stats.fallback_ops
    return results, step.stats


@pytest.mark.parametrize("name", MODULES)
def test_starts_and_prints_as_in_pytorch(name):
    ours, theirs = (build(t, name, "float32") for t in (rushlight, torch))
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_same(list(ours.parameters()), list(theirs.parameters()))
    if name in LAYERS:
        ours.flatten_parameters()
        assert list(map(len, ours.all_weights)) == list(map(len, theirs.all_weights))


@pytest.mark.parametrize(
    "options", [{}, {"with_state": False, "dtype": "float32"}, {"batched": False}, {"steps": 1}], ids=str
)
@pytest.mark.parametrize("name", MODULES)
def test_values_and_gradients_agree_with_pytorch(name, options):
    assert_same(*(eagerly(t, name, 1, **options) for t in (rushlight, torch)))


@pytest.mark.parametrize("name", MODULES)
def test_third_derivatives_agree_with_pytorch(name):
    assert_same(*(eagerly(t, name, 3, steps=3) for t in (rushlight, torch)))


@pytest.mark.parametrize("name", ["relu-deep", "gru-both-ways-dropout", "lstm", "lstm-projected", "lstm-cell"])
def test_compiled_gradients_agree_with_pytorch(name):
    assert_same(compiled(name, 1)[0], eagerly(torch, name, 1))


@pytest.mark.parametrize("name", ["tanh", "gru", "lstm"])
def test_compiled_second_derivatives_agree_with_pytorch(name):
    assert_same(compiled(name, 2)[0], eagerly(torch, name, 2))


def test_a_compiled_module_has_gradients_when_backward_is_called_outside():
    def run(t, wrap):
        module = build(t, "lstm")
        forward, found = wrap(module), []
        for _ in range(5):
            found += t.autograd.grad(forward(*inputs(t, module, with_state=False))[0].sum(), list(module.parameters()))
            with t.no_grad():
                module.weight_hh_l0.mul_(0.9)
        return found

    assert_same(run(rushlight, lambda module: rushlight.compile(module, fullgraph=True)), run(torch, lambda same: same))


def test_jvp_agrees_with_the_gradient():
    module = build(rushlight, "gru")
    (x,) = inputs(rushlight, module, with_state=False)
    tangent = rushlight.func.jvp(lambda x: module(x)[0].sum(), (x.detach(),), (rushlight.ones_like(x),))[1]
    assert rushlight.allclose(tangent, rushlight.autograd.grad(module(x)[0].sum(), x)[0].sum())


def test_compiled_code_does_not_grow_with_the_sequence():
    short, long = (compiled("lstm", 1, "float32", steps=steps)[1] for steps in (10, 30))
    assert short.kernels == long.kernels


def test_rows_shared_among_threads_agree_with_pytorch():
    def run(t, wrap):
        t.manual_seed(0)
        module, x = t.nn.LSTM(7, 67, dtype=t.float64), t.randn(5, 24, 7, dtype=t.float64, requires_grad=True)
        step = wrap(lambda x: results_and_gradients(t, module, 1, x))
        return [step(x) for _ in range(4)][-1]

    assert_same(run(rushlight, rushlight.compile), run(torch, lambda step: step))


def test_evaluation_has_no_dropout_and_needs_no_tape():
    def run(t):
        module = build(t, "lstm-dropout").eval()
        with t.no_grad():
            return flattened(module(*inputs(t, module, with_state=False)))

    assert_same(run(rushlight), run(torch))


def test_the_output_may_be_overwritten_and_weights_may_be_frozen():
    def run(t):
        module = build(t, "gru")
        module.weight_hh_l0.requires_grad_(False)
        module(*inputs(t, module))[0].relu_().sum().backward()
        assert module.weight_hh_l0.grad is None
        return module.weight_ih_l0.grad, module.bias_hh_l0.grad

    assert_same(run(rushlight), run(torch))


def test_vmap_over_sequences_equals_a_batch():
    module = build(rushlight, "lstm")
    (x,) = inputs(rushlight, module, with_state=False)
    assert rushlight.allclose(rushlight.func.vmap(lambda each: module(each)[0])(x), module(x)[0])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda t: t.nn.GRU(3, 0), ValueError),
        (lambda t: t.nn.GRU(3, 5.0), TypeError),
        (lambda t: t.nn.GRU(3, 5, proj_size=2), ValueError),
        (lambda t: t.nn.LSTM(3, 5, proj_size=5), ValueError),
        (lambda t: t.nn.LSTM(3, 5, 2, dropout=1.5), ValueError),
        (lambda t: t.nn.RNN(3, 5, nonlinearity="gelu"), ValueError),
        (lambda t: t.nn.RNN(3, 5)(t.zeros(3)), ValueError),
        (lambda t: t.nn.RNN(3, 5)(t.zeros(4, 2, 6)), RuntimeError),
        (lambda t: t.nn.RNN(3, 5)(t.zeros(0, 2, 3)), RuntimeError),
        (lambda t: t.nn.RNN(3, 5)(t.zeros(4, 2, 3).double()), ValueError),
        (lambda t: t.nn.GRU(3, 5)(t.zeros(4, 2, 3), t.zeros(1, 1, 5)), RuntimeError),
        (lambda t: t.nn.GRU(3, 5)(t.zeros(4, 3), t.zeros(1, 1, 5)), RuntimeError),
        (lambda t: t.nn.LSTM(3, 5)(t.zeros(4, 2, 3), (t.zeros(1, 2, 5), t.zeros(1, 2, 4))), RuntimeError),
        (lambda t: t.nn.GRUCell(3, 5)(t.zeros(2, 3), t.zeros(1, 5)), RuntimeError),
        (lambda t: t.nn.LSTMCell(3, 5)(t.zeros(4, 2, 3)), ValueError),
    ],
)
def test_refuses_what_pytorch_refuses(call, error):
    for t in (torch, rushlight):
        with pytest.raises(error):
            call(t)


def test_refuses_a_plain_tuple():
    with pytest.raises(TypeError, match="PackedSequence"):
        rushlight.nn.GRU(3, 5)((rushlight.zeros(4, 3), rushlight.tensor([2, 2])))


def test_warns_of_dropout_with_one_layer():
    with pytest.warns(UserWarning, match="between layers"):
        rushlight.nn.LSTM(3, 5, dropout=0.5)
