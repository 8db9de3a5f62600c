"""`nn.init` and `nn.utils`, each run under both libraries."""

import copy
import pickle

import pytest
import torch
from support.comparison import assert_same
from support.compiled import twins

import rushlight
from rushlight import nn

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated:FutureWarning")
each_library = pytest.mark.parametrize("library", [rushlight, torch], ids=["rushlight", "torch"])


def same_in_both(program):
    def run(t):
        t.manual_seed(0)
        return program(t)

    assert_same(run(rushlight), run(torch))


@pytest.mark.parametrize(
    ("name", "shape", "args"),
    [
        ("dirac_", (4, 3, 3), ()),
        ("dirac_", (6, 2, 3, 2), (2,)),
        ("sparse_", (7, 3), (0.4,)),
        ("xavier_uniform", (3, 4), ()),
        ("constant", (2,), (3,)),
    ],
)
def test_initializers(name, shape, args):
    same_in_both(lambda t: getattr(t.nn.init, name)(t.nn.Parameter(t.ones(shape)), *args))


def test_no_initializer_is_missing():
    assert [name for name in torch.nn.init.__all__ if not hasattr(nn.init, name)] == []


def test_vectors_norms_and_skipped_draws():
    def program(t):
        utils, model = t.nn.utils, t.nn.Linear(3, 2)
        vector = utils.parameters_to_vector(model.parameters())
        vector.square().sum().backward()
        norm = utils.get_total_norm([each.grad for each in model.parameters()], 3)
        utils.clip_grads_with_norm_(model.parameters(), 0.1, norm)
        utils.vector_to_parameters(vector.flip(0), model.parameters())
        return [norm, model.weight, model.bias.grad, utils.skip_init(t.nn.Linear, 3, 2).weight.shape, t.rand(1)]

    same_in_both(program)


def symmetric(t, module):
    class Symmetric(t.nn.Module):
        def forward(self, x):
            return x.triu() + x.triu(1).transpose(-1, -2)

        def right_inverse(self, x):
            return x.triu()

    for function in (Symmetric(), t.nn.Tanh()):
        t.nn.utils.parametrize.register_parametrization(module, "weight", function)
    return t.nn.utils.parametrize.register_parametrization(module, "bias", t.nn.Softplus())


def unparametrize(t, module):
    return t.nn.utils.parametrize.remove_parametrizations(module, "weight")


REPARAMETRIZATIONS = {
    "weight hook": (lambda t, m: t.nn.utils.weight_norm(m), lambda t, m: t.nn.utils.remove_weight_norm(m)),
    "whole weight hook": (lambda t, m: t.nn.utils.weight_norm(m, dim=None), lambda t, m: m),
    "spectral hook": (lambda t, m: t.nn.utils.spectral_norm(m), lambda t, m: t.nn.utils.remove_spectral_norm(m)),
    "weight": (lambda t, m: t.nn.utils.parametrizations.weight_norm(m, dim=1), unparametrize),
    "spectral": (lambda t, m: t.nn.utils.parametrizations.spectral_norm(m, n_power_iterations=2), unparametrize),
    "symmetric": (symmetric, unparametrize),
}


@pytest.mark.parametrize("layer", ["Conv2d", "ConvTranspose2d"])
@pytest.mark.parametrize("name", REPARAMETRIZATIONS)
def test_reparametrizations(name, layer):
    add, remove = REPARAMETRIZATIONS[name]

    def program(t):
        module, x = add(t, getattr(t.nn, layer)(3, 4, 2)), t.randn(2, 3, 3, 3)
        optimizer = t.optim.SGD(module.parameters(), 0.1)
        for _ in range(2):
            (module(x) - module(x * 2)).square().mean().backward()
            optimizer.step()
        results = [repr(module), copy.deepcopy(list(module.state_dict().items())), module.eval()(x)]
        return [*results, repr(remove(t, module)), list(module.state_dict().items()), module(x)]

    same_in_both(program)


@pytest.mark.parametrize("name", ["weight hook", "spectral hook", "weight", "spectral"])
def test_a_compiled_step_follows_a_reparametrization(name):
    add, remove = REPARAMETRIZATIONS[name]

    def program(compile):
        module = nn.Linear(3, 2)

        def step(x):
            module.zero_grad()
            module(x).square().sum().backward()
            for parameter in module.parameters():
                parameter.data.sub_(parameter.grad * 0.05)

        step = compile(step, fullgraph=True)
        for change, calls in ((lambda t, m: m, 3), (add, 6), (remove, 1)):
            change(rushlight, module)
            for _ in range(calls):
                step(rushlight.randn(4, 3))
                yield [*module.state_dict().values()]

    stats = twins(program)
    assert stats.native_calls >= 3 and not stats.fallback_ops


@pytest.mark.parametrize("sizes", [(3, 3), (2, 4), (4, 2)])
@pytest.mark.parametrize(("kind", "rotated"), [(None, True), ("cayley", True), ("matrix_exp", False)])
def test_orthogonal_matrices(sizes, kind, rotated):
    def program(t):
        module = t.nn.Linear(*sizes, dtype=t.float64)
        t.nn.utils.parametrizations.orthogonal(module, orthogonal_map=kind, use_trivialization=rotated)
        module(t.randn(5, sizes[0], dtype=t.float64)).exp().sum().backward()
        t.optim.SGD(module.parameters(), 0.01).step()
        return [module.weight, list(module.state_dict().items())]

    same_in_both(program)


def test_parametrized_tensors_are_set_cached_and_copied():
    def program(t):
        parametrize = t.nn.utils.parametrize
        module = t.nn.utils.parametrizations.weight_norm(t.nn.Linear(3, 2))
        module.load_state_dict(t.nn.utils.weight_norm(t.nn.Linear(3, 2)).state_dict())
        clone = copy.deepcopy(module)
        module.weight = t.randn(2, 3)
        with parametrize.cached():
            assert module.weight is module.weight
        assert module.weight is not module.weight and parametrize.type_before_parametrizations(module) is t.nn.Linear
        with pytest.raises(RuntimeError, match="state_dict"):
            pickle.dumps(module)
        with pytest.raises(ValueError, match="unsafe"):
            parametrize.register_parametrization(t.nn.Linear(3, 2), "weight", t.nn.Flatten(0))
        return [module.weight, clone.weight, parametrize.is_parametrized(module, "bias")]

    same_in_both(program)


def test_a_cache_from_outside_keeps_a_compiled_call_eager():
    def program(compile):
        module = nn.utils.parametrizations.weight_norm(nn.Linear(3, 2)).requires_grad_(False)
        call = compile(module)
        yield from (call(rushlight.ones(3)) for _ in range(4))
        with nn.utils.parametrize.cached():
            yield module.weight
            module.parametrizations.weight.original0.mul_(2)
            yield call(rushlight.ones(3))

    assert twins(program, warns=["cached"]).native_calls > 0


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("lengths", [[4, 2, 2, 1], [2, 4, 1, 2]])
@pytest.mark.parametrize(
    ("name", "options"), [("RNN", {}), ("GRU", {"dropout": 0.4}), ("LSTM", {"bidirectional": True})]
)
def test_packed_sequences(name, options, lengths, batch_first):
    def program(t):
        rnn, layer = t.nn.utils.rnn, getattr(t.nn, name)(3, 2, 2, **options)
        sequences = [t.randn(length, 3, requires_grad=True) for length in lengths]
        padded = rnn.pad_sequence(sequences, batch_first, 7.0)
        packed = rnn.pack_padded_sequence(padded, t.tensor(lengths), batch_first, enforce_sorted=lengths[0] == 4)
        first = (t.randn(4, 4, 2), t.randn(4, 4, 2)) if name == "LSTM" else None
        output, last = layer(packed, first)
        result, sizes = rnn.pad_packed_sequence(output, batch_first, -1.0, total_length=5)
        (t.nn.functional.dropout(result).sum() + last[0].square().sum()).backward()
        grads = [each.grad for each in (*sequences, *layer.parameters())]
        return [padded, packed, output, last, result, sizes, grads]

    same_in_both(program)


def test_lists_of_sequences():
    def program(t):
        rnn, sequences = t.nn.utils.rnn, [t.randint(9, (length,)) for length in (2, 3, 1)]
        packed = rnn.pack_sequence(sequences, enforce_sorted=False)
        rebuilt = rnn.PackedSequence(packed.data, packed.batch_sizes, packed.sorted_indices).to("cpu").float()
        return [rebuilt, rnn.unpack_sequence(packed), rnn.pad_sequence(sequences, padding_side="left")]

    same_in_both(program)


@each_library
@pytest.mark.parametrize("lengths", [[1, 2], [2, 0], [2]])
def test_bad_lengths_raise(library, lengths):
    with pytest.raises(RuntimeError):
        library.nn.utils.rnn.pack_padded_sequence(library.ones(3, 2), lengths)
