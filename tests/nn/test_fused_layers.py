"""Layers are few ops, and one trace of each serves every batch size and length."""

import functools

import pytest
import torch
from support.comparison import assert_same
from support.varying import Varying

import rushlight
from rushlight import nn
from rushlight._core.interpreters import using
from rushlight._tracing.tracer import Tracer
from rushlight.nn import functional as F
from rushlight.nn.utils.rnn import pack_padded_sequence

TOKENS, FLAGS = (("n", "t"), rushlight.int64), (("n", "t"), rushlight.bool)
ATTEND = F.scaled_dot_product_attention
LABELS, WEIGHTS = (("n",), rushlight.int64), rushlight.tensor([1.0, 2.0, 0.5, 3.0])
SEQUENCE, HEADS = ("n", "t", 4), ("n", 2, "t", 3)


def batch_norm(x, weight, bias, training=True):
    mean, variance = rushlight.zeros(4), rushlight.ones(4)
    return F.batch_norm(x, mean, variance, weight, bias, training), mean, variance


def output_and_state(module, x):
    output, state = module(x)
    return output, *(state if isinstance(state, tuple) else [state])


def layer(kind, *args, call=lambda module, *inputs: module(*inputs), **options):
    return lambda: functools.partial(call, kind(*args, **options))


def function(body):
    return lambda: body


# What makes the function, the most ops that its forward pass may record, and its inputs.
LAYERS = {
    "layer_norm": (function(lambda x, w, b: F.layer_norm(x, (4,), w, b)), 1, SEQUENCE, (4,), (4,)),
    "rms_norm": (function(lambda x, w: F.rms_norm(x, (4,), w)), 1, SEQUENCE, (4,)),
    "group_norm": (function(lambda x, w, b: F.group_norm(x, 2, w, b)), 1, ("n", 4, "t"), (4,), (4,)),
    "instance_norm": (function(F.instance_norm), 2, ("n", 4, "t")),
    "batch_norm": (function(batch_norm), 6, ("n", 4, "t"), (4,), (4,)),
    "batch_norm-eval": (function(lambda *args: batch_norm(*args, False)), 5, ("n", 4, "t"), (4,), (4,)),
    "linear": (function(F.linear), 1, SEQUENCE, (3, 4), (3,)),
    "softmax": (function(lambda x: (x.softmax(1), F.log_softmax(x, -1))), 2, SEQUENCE),
    "spread": (function(lambda x: (x.std(), x.var(1, correction=0), x.mean(0))), 6, SEQUENCE),
    "activations": (function(lambda x: [each(x) for each in (F.gelu, F.silu, F.elu, F.softplus)]), 4, SEQUENCE),
    "attention": (function(ATTEND), 1, ("n", 2, 1, 3), HEADS, HEADS),
    "attention-causal": (function(lambda x: ATTEND(x, x, x, is_causal=True)), 1, HEADS),
    "attention-grouped": (function(lambda x, y: ATTEND(x, y, y, enable_gqa=True)), 3, ("n", 6, 1, 3), HEADS),
    "attention-biased": (function(ATTEND), 1, HEADS, HEADS, HEADS, ("t", "t")),
    "cross_entropy": (function(F.cross_entropy), 2, ("n", "t"), LABELS),
    "cross_entropy-smoothed": (
        function(lambda x, y: F.cross_entropy(x, y, WEIGHTS, ignore_index=1, label_smoothing=0.1)),
        3,
        ("n", 4, "t"),
        TOKENS,
    ),
    "nll_loss": (function(F.nll_loss), 2, ("n", "t"), LABELS),
    "mse_loss": (function(F.mse_loss), 1, SEQUENCE, SEQUENCE),
    "robust": (function(lambda *pair: [F.huber_loss(*pair), F.smooth_l1_loss(*pair)]), 2, SEQUENCE, SEQUENCE),
    "binary": (function(lambda x, y: F.binary_cross_entropy(x.sigmoid(), y.sigmoid())), 5, SEQUENCE, SEQUENCE),
    "logits": (function(F.binary_cross_entropy_with_logits), 1, SEQUENCE, SEQUENCE),
    "embedding": (function(lambda tokens, table: F.embedding(tokens, table, 0)), 2, TOKENS, (3, 4)),
    "embedding_bag": (
        function(lambda tags, table: F.embedding_bag(tags, table, rushlight.tensor([0, 1, 1, 2]))),
        6,
        LABELS,
        (3, 4),
    ),
    "lstm": (layer(nn.LSTM, 4, 3, batch_first=True, bidirectional=True, call=output_and_state), 19, SEQUENCE),
    "gru": (layer(nn.GRU, 4, 3, 2, call=output_and_state), 10, SEQUENCE),
    "lstm_cell": (layer(nn.LSTMCell, 4, 3, call=lambda cell, x, *state: cell(x, state)), 3, ("n", 4), *[("n", 3)] * 2),
    "gru_cell": (layer(nn.GRUCell, 4, 3), 3, ("n", 4), ("n", 3)),
    "encoder": (
        layer(
            nn.TransformerEncoderLayer,
            *(4, 2, 8, 0.0),
            batch_first=True,
            call=lambda module, x, padding: module(x, src_key_padding_mask=padding),
        ),
        16,
        SEQUENCE,
        FLAGS,
    ),
    "decoder": (layer(nn.TransformerDecoderLayer, 4, 2, 8, 0.0), 25, ("t", "n", 4), ("t + 1", "n", 4)),
}


class Counting(Tracer):
    count = 0

    def apply(self, op, args):
        self.count += 1
        return super().apply(op, args)


def count_ops(body, *inputs):
    tracer = Counting("counted", eager=True)
    with using(tracer=tracer):
        body(*inputs)
    return tracer.count


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_few_ops(name):
    make, most, *inputs = LAYERS[name]

    def tensor(shape, dtype=rushlight.float32):
        sizes = [eval(str(size), {"n": 3, "t": 5}) for size in shape]
        return rushlight.zeros(sizes, dtype=dtype, requires_grad=dtype.is_floating_point)

    tensors = [tensor(*each) if each and isinstance(each[0], tuple) else tensor(each) for each in inputs]
    assert count_ops(make(), *tensors) <= most


@pytest.mark.parametrize("name", LAYERS)
def test_one_trace_serves_other_sizes(name):
    make, _, *inputs = LAYERS[name]
    rushlight.manual_seed(0)
    varying = Varying(make(), *inputs, grad=True, n=(5, 2, 64), t=(7, 2, 64))
    varying.check(n=9, t=6)
    varying.check(n=7, t=11)


def test_dropout_is_four_ops_at_any_size():
    assert count_ops(F.dropout, rushlight.ones(3, 4).t()) == 4
    varying = Varying(F.dropout, SEQUENCE, grad=True, evaluator="reference", n=(5, 2, 64), t=(7, 2, 64))
    assert varying.serves(n=9, t=6)


def test_machine_code_drops_what_eager_mode_drops():
    def step(x):
        return F.dropout(x, 0.3), F.dropout(x.mT, 0.5)

    compiled = rushlight.compile(step, fullgraph=True)
    for shape in [(3, 37)] * 4 + [(2, 64)] * 4:
        rushlight.manual_seed(0)
        expected = step(x := rushlight.ones(shape))
        rushlight.manual_seed(0)
        assert all(map(rushlight.equal, compiled(x), expected))
    assert compiled.stats.native_calls


def test_a_probability_that_follows_a_schedule_needs_no_new_graph():
    def run():
        rushlight.manual_seed(0)
        x = rushlight.ones(256, 256)
        return [(F.dropout(x, 0.1 + step / 1000) > 0).sum().item() for step in range(300)]

    expected = run()
    with rushlight.deferred() as stats:
        assert run() == expected
    assert stats.compiles <= 2 and stats.native_flushes > 100


def test_a_mask_may_change_before_the_backward_pass():
    def gradient(library):
        library.manual_seed(0)
        attention, x = library.nn.MultiheadAttention(4, 2, batch_first=True), library.randn(2, 3, 4, requires_grad=True)
        visited, total = library.zeros(2, 3, dtype=library.bool), 0
        for step in range(2):
            total = total + attention(x, x, x, key_padding_mask=visited, need_weights=False)[0].square().sum()
            total = total + library.nn.functional.scaled_dot_product_attention(x, x, x, visited[:, None]).sum()
            visited[:, step] = True
        return library.autograd.grad(total, x)

    assert_same(gradient(rushlight), gradient(torch))


def test_running_statistics_may_move_before_the_backward_pass():
    norm, x = nn.BatchNorm1d(2, eps=1e-12), rushlight.tensor([[1.0, 2.0], [3.0, 8.0]], requires_grad=True)
    frozen = norm.eval()(x)
    norm.train()(x)
    frozen.sum().backward()
    assert x.grad.tolist() == [[1, 1], [1, 1]] and norm.weight.grad.tolist() == [4, 10]


@pytest.mark.parametrize("lengths", [[5, 3, 4, 1, 2, 5, 2, 1], [40, 1, 1, 12, 1, 1, 1, 1]], ids=["even", "skewed"])
@pytest.mark.parametrize(("kind", "options"), [("LSTM", {"proj_size": 2}), ("GRU", {}), ("RNN", {})])
@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_packed_sequences_of_any_lengths_agree_with_pytorch(kind, options, lengths):
    def results(library):
        library.manual_seed(0)
        model = getattr(library.nn, kind)(4, 3, 2, dropout=0.2, bidirectional=True, **options).double()
        x = library.randn(40, 8, 4, dtype=library.float64, requires_grad=True)
        packed, *state = output_and_state(model, library.nn.utils.rnn.pack_padded_sequence(x, lengths, False, False))
        total = sum(each.square().sum() for each in (packed.data, *state))
        return [packed.data, *state, *library.autograd.grad(total, [x, *model.parameters()])]

    assert_same(results(rushlight), results(torch))


def test_packed_sequences_take_as_many_ops_whatever_their_lengths():
    model, x = nn.LSTM(4, 3), rushlight.zeros(6, 4, 4)
    counts = [count_ops(model, pack_padded_sequence(x, lengths)) for lengths in ([6, 5, 3, 1], [4, 2, 2, 2])]
    assert counts[0] == counts[1] <= 20


@pytest.mark.parametrize("kind", ["RNNCell", "GRUCell"])
def test_a_cell_takes_complex_numbers(kind):
    def results(library):
        library.manual_seed(0)
        cell, x = getattr(library.nn, kind)(4, 3, dtype=library.complex128), library.randn(2, 4, dtype=library.cdouble)
        hidden = cell(x, cell(x))
        return [hidden, *library.autograd.grad(hidden.abs().sum(), list(cell.parameters()))]

    assert_same(results(rushlight), results(torch))


@pytest.mark.parametrize("mask", [None, (2, 1, 1, 5), (6, 1, 5), (5,)])
def test_decoding_with_grouped_heads_agrees_with_pytorch(mask):
    def results(library):
        library.manual_seed(0)
        inputs = [library.randn(shape, requires_grad=True) for shape in [(2, 6, 1, 4), (2, 2, 5, 4), (2, 2, 5, 3)]]
        attend = library.nn.functional.scaled_dot_product_attention
        result = attend(*inputs, mask and library.randn(mask), 0.3, enable_gqa=True)
        return [result, *library.autograd.grad(result.square().sum(), inputs)]

    assert_same(results(rushlight), results(torch))
