import collections
import math

import numpy as np
import onnx
import onnxruntime
import op_table
import pytest
from support.export import WORKLOADS, arrays_of, workload
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn
from rushlight.errors import CaptureError, UnsupportedError
from rushlight.vision.models import resnet18

F = nn.functional


@pytest.fixture(autouse=True)
def seeded():
    rushlight.manual_seed(0)


def check(function, example, *calls, axes=None, **options):
    """Export with the same dynamic axes for each input, compare in ONNX Runtime, and count the ops."""
    names = [f"x{at}" for at in range(len(example))]
    dynamic = dict.fromkeys(names, axes) if axes else None
    model = rushlight.onnx.export(function, example, input_names=names, dynamic_axes=dynamic, **options).model_proto
    onnx.checker.check_model(model, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    for tensors in calls or (example,):
        got = session.run(None, dict(zip(names, arrays_of(tensors), strict=True)))
        assert_arrays_close(got, arrays_of(function(*tensors)))
    return collections.Counter(node.op_type for node in model.graph.node)


BATCH = {0: "batch"}
LAYERS = {
    "mlp": {"Gemm": 3, "Relu": 2},
    "lstm": {"LSTM": 1},
    "cnn": {"Conv": 2, "MaxPool": 2},
    "resnet": {"Conv": 9, "BatchNormalization": 9},
    "gpt": {"LayerNormalization": 9, "Softmax": 4, "Gelu": 4},
}


@pytest.mark.parametrize("name", WORKLOADS)
def test_the_race_models_at_other_batch_sizes(name):
    forward, batch = workload(name)
    sizes = (2, 5, 12) if name == "ppo" else (1, 5, 12)  # one advantage has no deviation
    example, *calls = (tuple(each[-size:] for each in batch) for size in (2, *sizes))
    assert check(forward, example, *calls, axes=BATCH).items() >= LAYERS.get(name, {}).items()


def test_resnet18_is_only_its_layers():
    model = resnet18()
    model(normal(4, 3, 40, 40) + 1)  # for running statistics that matter
    ops = check(model.eval(), (normal(1, 3, 40, 40),), (normal(2, 3, 40, 40),), axes=BATCH)
    layers = {"Conv": 20, "BatchNormalization": 20, "Relu": 17, "Add": 8, "MaxPool": 1, "ReduceMean": 1, "Gemm": 1}
    pooled_nans = {"Div": 1, "Abs": 1, "AveragePool": 1, "Greater": 1, "Add": 2, "Where": 1}
    assert ops == collections.Counter({**layers, "Reshape": 1, "Cast": 2}) + collections.Counter(pooled_nans)


@pytest.mark.parametrize("opset", [11, 17, None])
def test_a_transformer_with_any_batch_and_length(opset):
    encoder = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(16, 4, 32, activation="gelu", batch_first=True), 1
    ).eval()
    places = normal(12, 16)

    def model(x, padding):
        causal = nn.Transformer.generate_square_subsequent_mask(x.shape[1]) < 0
        return encoder(x + places[: x.shape[1]], causal, padding)[:, -1]

    def batch(size, length):
        return normal(size, length, 16), rushlight.arange(length) > rushlight.arange(size)[:, None]

    calls = batch(1, 1), batch(4, 4), batch(16, 12)
    check(model, batch(1, 12), *calls, axes={0: "batch", 1: "length"}, opset_version=opset)


def test_images_of_any_size():
    model = nn.Sequential(nn.Conv2d(2, 4, 3, 2, 1), nn.AvgPool2d(2), nn.GroupNorm(2, 4), nn.ConvTranspose2d(4, 1, 3, 2))
    calls = (normal(1, 2, 9, 30),), (normal(3, 2, 21, 8),)
    check(model.eval(), (normal(1, 2, 16, 16),), *calls, axes={0: "batch", 2: "height", 3: "width"})


@pytest.mark.parametrize(
    ("kind", "options", "op"),
    [
        (nn.LSTM, {"bidirectional": True, "num_layers": 2}, "LSTM"),
        (nn.GRU, {"bidirectional": True}, "GRU"),
        (nn.RNN, {"nonlinearity": "relu", "bias": False}, "RNN"),
        (nn.LSTM, {"proj_size": 2, "bidirectional": True}, "Loop"),
    ],
)
def test_recurrent_layers_with_any_batch_and_length(kind, options, op):
    layer = kind(3, 5, **options)

    def model(x):
        outputs, state = layer(x)
        return outputs, *(state if kind is nn.LSTM else [state])

    assert check(model, (normal(4, 2, 3),), (normal(1, 1, 3),), (normal(9, 5, 3),), axes={0: "length", 1: "batch"})[op]


def test_loops_and_branches():
    def model(x):
        _, y = rushlight.while_loop(lambda at, y: y.abs().mean() < 50, lambda at, y: (at + 1, y * 2 + at), (x[0, 0], x))
        return rushlight.cond(x.sum() > 0, lambda: y.flatten(), lambda: x.t().flatten())

    calls = [(normal(size, 3).abs() * sign,) for size, sign in ((1, 1), (6, -1), (20, 100))]
    assert check(model, (normal(2, 3).abs(),), *calls, axes=BATCH).keys() >= {"Loop", "If"}


@pytest.mark.parametrize("dtype", [rushlight.int64, rushlight.int32, rushlight.int8])
def test_integer_powers_wrap_around_and_round_to_zero(dtype):
    limits = rushlight.iinfo(dtype)
    numbers = rushlight.tensor([0, 1, -1, 2, -3, 7, 39, -2, limits.max, limits.min], dtype=dtype)
    check(lambda x, y: (x[:, None] ** y, x**39, x**5, 3**y), (numbers, numbers.clone()))


@pytest.mark.parametrize("causal", [False, True])
def test_attention_to_nothing_gives_zeros(causal):
    query = rushlight.ones(1, 3, 2)
    query[0, 1, 0] = -math.inf
    check(lambda q, k: F.scaled_dot_product_attention(q, k, k, is_causal=causal), (query, rushlight.ones(1, 3, 2)))


def test_batch_norm_with_an_infinite_weight():
    ones, weight = rushlight.ones(2), rushlight.tensor([1, math.inf])
    check(lambda x, w: [F.batch_norm(x, ones, ones, each, ones) for each in (w, weight)], (normal(9, 2), weight + 0))


@pytest.mark.parametrize(("groups", "stride"), [(1, 1), (2, 1), (2, 2)])
def test_an_infinite_tap_of_a_transposed_convolution_reaches_only_its_own_results(groups, stride):
    weight = normal(4, 2, 2, 2)
    weight[0, 0, 0, 1] = math.inf
    check(lambda x, w: F.conv_transpose2d(x, w, stride=stride, groups=groups), (normal(2, 4, 3, 3), weight))


def test_long_sums_of_equal_terms_do_not_drift():
    check(lambda x: (x.sum(), x.mean(), x.sum(0), x.mean(0)), (rushlight.full((100_000, 3), 36.6),))


def written(x):
    y = x.new_zeros(len(x) + 1, 6)
    y[1:, ::2] = x[:, :3]
    return y


SIZED = {
    "views": lambda x: (x[-1], x[1:], x[:, 1::2].t(), x.flip(0), x.view(-1, 2, 2).permute(2, 0, 1), x.flatten()[1:-1]),
    "overlaps": lambda x: (x.unfold(1, 2, 1), x.unfold(0, 2, 1), (x @ x.t()).diagonal()),
    "halves": lambda x: (x[: len(x) // 2], x[::2]),
    "counts": lambda x: (x.var(0), x / len(x) ** 0.5, x * len(x), x.sum() / x.numel(), rushlight.arange(len(x))),
    "joins": lambda x: (rushlight.cat([x, x.new_ones(1, 4), x]), x.repeat(2, 1), F.pad(x, (1, 0, 2, 1)), x.roll(1, 0)),
    "indices": lambda x: (x[rushlight.arange(len(x)), x.argmax(1)], x.sort(0).values, x.cumsum(0), (x @ x.t()).tril()),
    "writes": written,
}


@pytest.mark.parametrize("name", SIZED)
def test_sizes_that_follow_a_dynamic_axis(name):
    check(SIZED[name], (normal(4, 4),), *[(normal(size, 4),) for size in (2, 3, 8, 31)], axes=BATCH)


def test_a_slice_of_the_last_rows_takes_all_of_fewer():
    check(lambda x: x[-8:], (normal(20, 2),), (normal(5, 2),), (normal(70, 2),), axes=BATCH)


def test_any_strided_window():
    random, x = np.random.default_rng(0), normal(4, 6, 10)
    windows = []
    for _ in range(60):
        rank = random.integers(1, 4)
        strides = random.choice([0, 1, 2, 5, 10, 20, 30, 60], rank).tolist()
        windows.append((random.integers(1, 3, rank).tolist(), strides, int(random.integers(60))))
    check(lambda x: [x.flatten()[start:].as_strided(*window) for *window, start in windows], (x,))
    check(lambda x: [x.as_strided(*window) for *window, _ in windows], (x,))


@pytest.mark.parametrize(("opset", "dtype", "start"), [(20, "float32", 0), (11, "float32", 1), (18, "int64", 2)])
def test_a_spread_of_the_op_table_agrees_or_is_refused(opset, dtype, start):
    beyond_the_runtime = ("erfinv", "digamma")  # float64 kernels
    rows = [row for row in op_table.rows() if dtype in row.dtypes and row.name not in beyond_the_runtime][start::5]
    refused = []
    for row in rows:

        def function(*tensors, row=row):
            results = row.call(rushlight, *tensors)
            return [
                each
                for each in (results if isinstance(results, tuple | list) else [results])
                if rushlight.is_tensor(each)
            ]

        try:
            example, other = (tuple(row.tensors(rushlight, dtype, seed=seed)) for seed in (0, 1))
            check(function, example, other, opset_version=opset)
        except (UnsupportedError, CaptureError):
            refused.append(row.name)
    assert len(refused) < len(rows) / 3, refused
