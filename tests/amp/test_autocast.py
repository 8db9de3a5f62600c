import threading

import pytest
import torch
from support.comparison import assert_same

import rushlight

BOTH = (rushlight, torch)

CALLS = {
    "products": lambda t, x, low: [x @ x, low.mm(x), t.addmm(x, low, x), t.matmul(input=x, other=low), x.mv(x[0])],
    "contractions": lambda t, x, low: [t.einsum("ij,kj", x, low), t.einsum("ij,ij->ij", x, x), t.tensordot(x, x, 1)],
    "convolution": lambda t, x, low: t.nn.Conv1d(4, 2, 3)(low),
    "attention": lambda t, x, low: t.nn.functional.scaled_dot_product_attention(x[None], low[None], x[None], x),
    "multihead": lambda t, x, low: t.nn.MultiheadAttention(4, 2, add_bias_kv=True)(x, low, low, attn_mask=x),
    "transformer": lambda t, x, low: t.nn.TransformerEncoderLayer(4, 2, 8, 0.0)(x),
    "recurrent": lambda t, x, low: [t.nn.GRU(4, 3)(x), t.nn.RNN(4, 3)(x), t.nn.LSTM(4, 3)(low), t.nn.GRUCell(4, 3)(x)],
    "states_of_another_dtype": lambda t, x, low: [
        [t.nn.GRU(4, 4)(low, x[:1]), t.nn.RNN(4, 4)(x, low[:1]), t.nn.LSTM(4, 4)(low, (x[:1], x[:1]))],
        [t.nn.GRUCell(4, 4)(low, x), t.nn.RNNCell(4, 4)(x, low), t.nn.LSTMCell(4, 4)(low, (x, x))],
    ],
    "packed": lambda t, x, low: [
        (output.data, state)
        for kind in (t.nn.LSTM, t.nn.GRU, t.nn.RNN)
        for rows in ([x, x[:2]], [x, x], [low, low[:1]])
        for output, state in [kind(4, 3, 2)(t.nn.utils.rnn.pack_sequence(rows))]
    ],
    "losses": lambda t, x, low: [t.nn.MSELoss()(low, x), t.nn.CrossEntropyLoss()(low, t.arange(4))],
    "raised": lambda t, x, low: [low.prod(), t.linalg.solve(low, x), t.nn.functional.pad(low, (1, 1), "reflect")],
    "volumes": lambda t, x, low: [
        layer(low.expand(1, 2, 4, 4, 4))
        for layer in (
            *(t.nn.MaxPool3d(2), t.nn.MaxPool3d(2, return_indices=True), t.nn.LPPool3d(2, 2)),
            *(t.nn.ReflectionPad3d(1), t.nn.ReplicationPad3d(1), t.nn.ConstantPad3d(1, 0.0)),
        )
    ],
    "local_response": lambda t, x, low: [t.nn.LocalResponseNorm(2)(each) for each in (low[None], low[None, None])],
    "adaptive_softmax": lambda t, x, low: [
        tuple((layer := t.nn.AdaptiveLogSoftmaxWithLoss(4, 4, [2], 2.0))(low, t.arange(4))),
        layer.log_prob(low),
        layer.log_prob(x).double().bfloat16(),
        str(layer.log_prob(x).dtype),
    ],
    "norms": lambda t, x, low: [t.nn.LayerNorm(4)(low), t.nn.BatchNorm1d(4)(low), t.nn.GroupNorm(1, 4)(low)],
    "untouched": lambda t, x, low: [x.double() @ x.double(), x.long() @ x.long(), x + low, low.softmax(0)],
    "written": lambda t, x, low: [t.mm(x, x, out=t.empty(4, 4)), x.clone().addmm_(x, x)],
    "inside_an_op": lambda t, x, low: [x.matrix_exp(), t.nn.functional.interpolate(x[None], 7, mode="linear")],
}


@pytest.mark.parametrize("name", CALLS)
def test_casts_as_pytorch_does(name):
    def results(library):
        library.manual_seed(0)
        x = library.randn(4, 4)
        with library.autocast("cpu"):
            return CALLS[name](library, x, x.bfloat16())

    assert_same(*map(results, BOTH), precision="bfloat16")


def test_the_inside_of_an_op_and_a_backward_pass_keep_full_precision():
    def results(enabled):
        rushlight.manual_seed(0)
        x = rushlight.randn(4, 4, requires_grad=True)
        y = (x.inverse() @ x.matrix_exp()).square().sum()
        with rushlight.autocast("cpu", enabled=enabled):
            return [x.matrix_exp(), x.cov(), *rushlight.autograd.grad(y, x)]

    assert all(map(rushlight.equal, results(True), results(False)))


def test_regions_nest_and_belong_to_one_thread():
    def states(library):
        def note():
            seen.append(
                (library.is_autocast_enabled("cpu"), str(library.get_autocast_dtype("cpu")), str((x @ x).dtype))
            )

        seen, x = [], library.ones(2, 2)
        with library.autocast("cpu", library.float16):
            note()
            library.autocast("cpu", library.bfloat16)(note)()
            library.autocast("cuda", enabled=False)(note)()
            with library.autocast("cpu"):
                note()
            with library.autocast("cpu", library.bfloat16, enabled=False):
                note()
            (other := threading.Thread(target=note)).start()
            other.join()
            with pytest.raises(RuntimeError):
                x @ library.ones(3)
            note()
        note()
        return seen

    assert states(rushlight) == states(torch)


def losses(library, wrap=lambda step: step, forward=lambda model, x: model(x)):
    library.manual_seed(0)
    nn = library.nn
    model = nn.Sequential(nn.Linear(6, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    optimizer, x, y = library.optim.SGD(model.parameters(), 0.2), library.randn(5, 6), library.randint(3, (5,))

    @wrap
    def step(x):
        optimizer.zero_grad()
        with library.autocast("cpu", dtype=library.bfloat16):
            loss = nn.functional.cross_entropy(forward(model, x), y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return library.stack([step(x.requires_grad_().clone()) for _ in range(6)])


def test_training_follows_pytorchs():
    assert_same(*map(losses, BOTH), precision="float16")


def test_training_is_the_same_when_recorded():
    eager, steps = losses(rushlight), []

    def compiled(step):
        steps.append(rushlight.compile(step, fullgraph=True))
        return lambda x: steps[0](x.detach())

    assert_same(losses(rushlight, compiled), eager, precision="float16")
    assert steps[0].stats.native_calls
    with rushlight.deferred():
        assert_same(losses(rushlight), eager, precision="float16")


@pytest.mark.parametrize("reentrant", [True, False])
def test_a_checkpoint_runs_again_under_the_same_autocast(reentrant):
    def forward(model, x):
        return rushlight.utils.checkpoint.checkpoint(model, x, use_reentrant=reentrant)

    assert losses(rushlight, forward=forward).equal(losses(rushlight))


def test_a_compiled_model_heeds_the_autocast_around_it():
    model, x = rushlight.compile(rushlight.nn.Linear(3, 3)), rushlight.ones(2, 3)
    for enabled in [False] * 4 + [True] * 4 + [False]:
        with rushlight.autocast("cpu", enabled=enabled):
            y = model(x)
        assert y.dtype is (rushlight.bfloat16 if enabled else rushlight.float32)
        model.zero_grad()
        y.sum().backward()
        assert model.weight.grad.equal(rushlight.full((3, 3), 2.0))


def test_transforms_see_the_casts():
    def results(library):
        x = library.linspace(-1, 1, 18).view(2, 3, 3)
        with library.autocast("cpu"):
            return library.vmap(library.func.grad_and_value(lambda each: (each @ each).sum()))(x)

    assert_same(*map(results, BOTH), precision="bfloat16")


@pytest.mark.parametrize("cast_inputs", [None, "float32"])
def test_a_functions_backward_runs_as_its_forward_did(cast_inputs):
    def dtypes_seen(library):
        class Square(library.autograd.Function):
            @staticmethod
            @library.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs and getattr(library, cast_inputs))
            def forward(ctx, x):
                seen.extend([x.dtype, (x @ x).dtype])
                return x @ x

            @staticmethod
            @library.amp.custom_bwd(device_type="cpu")
            def backward(ctx, grad):
                seen.append((grad.float() @ grad.float()).dtype)
                return grad

        seen = []
        with library.autocast("cpu"):
            y = Square.apply(library.ones(2, 2, dtype=library.bfloat16, requires_grad=True))
        y.sum().backward()
        return list(map(str, seen))

    assert dtypes_seen(rushlight) == dtypes_seen(torch)


@pytest.mark.parametrize("is_parametrization", [False, True])
def test_spectral_norm_keeps_its_precision(is_parametrization):
    def weight(library):
        library.manual_seed(0)
        utils = library.nn.utils.parametrizations if is_parametrization else library.nn.utils
        layer = utils.spectral_norm(library.nn.Linear(3, 4))
        with library.autocast("cpu"):
            layer(library.ones(1, 3))
            return layer.weight

    assert_same(weight(rushlight), weight(torch))


def test_it_stays_on_in_the_hooks_of_a_backward_pass_within_it():
    def dtypes_seen(library):
        x, seen = library.ones(2, 2, requires_grad=True), []
        x.register_hook(lambda grad: seen.append(str((grad @ grad).dtype)))
        with library.autocast("cpu"):
            x.sin().sum().backward()
        return seen

    assert dtypes_seen(rushlight) == dtypes_seen(torch)


def test_a_weight_used_without_gradients_first_still_gets_one():
    def program(t):
        t.manual_seed(0)
        layer, x = t.nn.Linear(3, 3), t.ones(2, 3)
        with t.autocast("cpu"):
            with t.no_grad():
                x = layer(x)
            t.clear_autocast_cache()
            x = layer(x)
        x.float().sum().backward()
        return layer.weight.grad

    assert_same(program(rushlight), program(torch))
