"""Attention and transformers against PyTorch's: seeded weights, dropout draws, outputs and gradients."""

import pytest
import torch
from support.comparison import assert_same
from support.compiled import twins

import rushlight
from rushlight import nn

B, L, S, E = 2, 3, 5, 8


def padding(t, length=S):
    return t.arange(length) >= t.tensor([[length], [length - 1]])


def causal(t, length=L):
    return t.nn.Transformer.generate_square_subsequent_mask(length)


def attention(**options):
    return lambda t, first: t.nn.MultiheadAttention(E, 2, 0.3, batch_first=first, **options)


def encoder_layer(**options):
    return lambda t, first: t.nn.TransformerEncoderLayer(E, 2, 6, 0.3, batch_first=first, **options)


def decoder_layer(**options):
    return lambda t, first: t.nn.TransformerDecoderLayer(E, 2, 6, 0.3, batch_first=first, **options)


def encoder(t, first):
    return t.nn.TransformerEncoder(encoder_layer()(t, first), 2, t.nn.LayerNorm(E))


# Each builds a layer, and calls it on x of length L and y of length S.
ROWS = {
    "self-attention": (attention(), lambda t, m, x, y: m(x, x, x)),
    "no weights": (attention(bias=False), lambda t, m, x, y: m(x, y, y, padding(t), False)),
    "each head": (attention(), lambda t, m, x, y: m(x, y, y * 2, None, True, t.randn(4, L, S), False)),
    "both masks": (attention(), lambda t, m, x, y: m(x, y, y, padding(t), attn_mask=t.eye(L, S) > 0)),
    "causal": (attention(), lambda t, m, x, y: m(x, x, x, None, False, causal(t), is_causal=True)),
    "unbatched": (attention(), lambda t, m, x, y: m(x[0], x[1], x[1], t.arange(len(x[0])) == 1)),
    "other widths": (attention(kdim=3, vdim=4), lambda t, m, x, y: m(x, y[..., :3], y[..., :4])),
    "extra positions": (attention(add_bias_kv=True, add_zero_attn=True), lambda t, m, x, y: m(x, y, y, padding(t))),
    "encoder layer": (encoder_layer(), lambda t, m, x, y: m(x, causal(t), is_causal=True)),
    "norm first": (encoder_layer(norm_first=True, activation="gelu", bias=False), lambda t, m, x, y: m(x)),
    "decoder layer": (decoder_layer(), lambda t, m, x, y: m(x, y, causal(t), memory_key_padding_mask=padding(t))),
    "decoder norm first": (decoder_layer(norm_first=True, layer_norm_eps=0.1), lambda t, m, x, y: m(x, y)),
    "encoder": (encoder, lambda t, m, x, y: m(y, src_key_padding_mask=padding(t))),
    "encoder with holes": (encoder, lambda t, m, x, y: m(y, src_key_padding_mask=padding(t).flip(1))),
    "decoder": (lambda t, first: t.nn.TransformerDecoder(decoder_layer()(t, first), 2), lambda t, m, x, y: m(x, y)),
    "transformer": (
        lambda t, first: t.nn.Transformer(E, 2, 2, 1, 6, 0.3, batch_first=first),
        lambda t, m, x, y: m(y, x, tgt_mask=causal(t), src_key_padding_mask=padding(t)),
    ),
}


def inputs(t, batch_first):
    return [t.randn((B, length, E) if batch_first else (length, B, E)).requires_grad_() for length in (L, S)]


@pytest.mark.filterwarnings("ignore:.*nested.tensor")
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("name", ROWS)
def test_matches_pytorch(name, batch_first):
    make, call = ROWS[name]

    def run(t):
        t.manual_seed(0)
        layer, (x, y) = make(t, batch_first), inputs(t, batch_first)
        results = [repr(layer), list(layer.state_dict().items()), trained := call(t, layer, x, y)]
        output = t.nn.functional.dropout(trained[0] if isinstance(trained, tuple) else trained)
        (output * t.randn(output.shape)).sum().backward()
        with t.no_grad():
            return [*results, x.grad, y.grad, [each.grad for each in layer.parameters()], call(t, layer.eval(), x, y)]

    assert_same(run(rushlight), run(torch))


def test_every_layer_has_a_row():
    covered = {type(make(rushlight, True)).__name__ for make, _ in ROWS.values()}
    assert covered == {name for name in dir(torch.nn) if "Transformer" in name or "Attention" in name}


@pytest.mark.parametrize("library", [rushlight, torch], ids=["rushlight", "torch"])
@pytest.mark.parametrize(
    ("error", "misuse"),
    [
        (AssertionError, lambda t, m, x: t.nn.MultiheadAttention(5, 2)),
        (AssertionError, lambda t, m, x: m(x[..., :4], x, x)),
        (AssertionError, lambda t, m, x: m(x, x[0], x[0])),
        (AssertionError, lambda t, m, x: m(x, x, x, t.zeros(L, B) > 0)),
        (AssertionError, lambda t, m, x: m(x, x, x, attn_mask=t.zeros(L, L).long())),
        (RuntimeError, lambda t, m, x: m(x, x, x, attn_mask=t.zeros(1, L))),
        (RuntimeError, lambda t, m, x: m(x, x, x, is_causal=True)),
        (RuntimeError, lambda t, m, x: t.nn.TransformerEncoderLayer(E, 2, 4, activation="tanh")),
    ],
)
def test_misuse_raises_what_pytorch_raises(library, error, misuse):
    with pytest.raises(error):
        misuse(library, attention()(library, False), library.ones(L, B, E))


def test_a_training_step_compiles_whole():
    def program(compile):
        model = nn.Transformer(E, 2, 1, 1, 6, 0.2, batch_first=True)
        optimizer = rushlight.optim.SGD(model.parameters(), 0.1)

        def step(x, y):
            optimizer.zero_grad()
            output = model(y, x, tgt_mask=causal(rushlight), src_key_padding_mask=padding(rushlight))
            loss = (output - x).square().mean()
            loss.backward()
            optimizer.step()
            return loss

        step = compile(step, fullgraph=True)
        for _ in range(5):
            yield step(*(each.detach() for each in inputs(rushlight, True)))

    stats = twins(program)
    assert stats.native_calls > 0 and not stats.fallback_ops
