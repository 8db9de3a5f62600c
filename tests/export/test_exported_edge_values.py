"""Both kinds of exported model refuse the values that eager mode refuses, and keep NaN and infinities."""

import math
import sys

import numpy as np
import onnxruntime
import pytest
from support.export import arrays_of, native_function
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn, tensor
from rushlight.errors import RushlightError

F = nn.functional
TABLE = rushlight.arange(12.0).view(4, 3).sin()


class Refused(Exception):
    pass


def in_onnx(function, example, folder=None, **options):
    """Run as a runtime would that drops each node which the outputs do not need."""
    names = [f"x{at}" for at in range(len(example))]
    model = rushlight.onnx.export(function, example, input_names=names, **options).model_proto
    needed = {each.name for each in model.graph.output}
    for node in reversed(model.graph.node):
        assert needed.intersection(node.output), node.name
        needed.update(names_read_by(node))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)

    def call(*tensors):
        try:
            return session.run(None, dict(zip(names, arrays_of(tensors), strict=True)))
        except Exception as error:
            raise Refused(str(error)) from error

    return call


def names_read_by(node):
    inner = [each for attribute in node.attribute for each in attribute.g.node]
    return {*node.input, *(name for each in inner for name in names_read_by(each))}


def in_c(function, example, folder):
    if sys.platform != "linux":
        pytest.skip("the program is built as on Linux")
    native = native_function(folder, function, example)

    def call(*tensors):
        status, outputs = native(*tensors)
        if status:
            raise Refused(status)
        return outputs

    return call


def in_loop(at):
    return rushlight.while_loop(
        lambda n, y: n < 2, lambda n, y: (n + 1, y + F.embedding(at, TABLE)), (at[0], TABLE[:2])
    )


def unused(at):
    F.one_hot(at, 3)
    return at > 0, at.byte(), at.half()


# Each takes [0, 1], and is given one pair that eager mode accepts and several that it refuses.
CHECKED = {
    "embedding": (lambda at: F.embedding(at, TABLE), [3, 0], [0, -1], [4, 0]),
    "two_axes": (lambda at: TABLE[at, at.flip(0)], [-3, 2], [3, 0], [0, -4]),
    "gather": (lambda at: TABLE.gather(1, at[None]), [2, 2], [3, 0], [0, -1]),
    "scatter": (lambda at: TABLE.scatter_add(1, at[None], TABLE), [2, 2], [3, 0], [0, -1]),
    "labels": (lambda at: F.cross_entropy(TABLE[:2], at), [2, -100], [3, 0], [0, -1]),
    "unused": (unused, [2, 0], [3, 0], [-1, 0]),
    "divisor": (lambda at: (7 // (at - 2), 7 % (at - 3).int()), [-5, 9], [2, 0], [0, 3]),
    "distribution": (lambda at: rushlight.distributions.Normal(0.0, at + 1.0).entropy(), [5, 2], [-1, 0]),
    "loop": (in_loop, [2, 9], [0, 4], [1, -1]),
    "branch": (
        lambda at: rushlight.cond(at[0] < 2, lambda: F.embedding(at, TABLE), lambda: TABLE[:2]),
        [2, 9],
        [0, -1],
    ),
}


@pytest.mark.parametrize("exported", [in_onnx, in_c])
@pytest.mark.parametrize("name", CHECKED)
def test_values_that_eager_mode_refuses_fail(name, exported, tmp_path):
    function, good, *bad = CHECKED[name]
    call = exported(function, (tensor([0, 1]),), tmp_path)
    assert_arrays_close(call(tensor(good)), arrays_of(function(tensor(good))))
    for values in map(tensor, bad):
        with pytest.raises(RushlightError):
            function(values)
        with pytest.raises(Refused):
            call(values)


@pytest.mark.parametrize("opset", [11, 20])
def test_the_runtime_names_the_check_that_failed(opset):
    call = in_onnx(lambda at: F.cross_entropy(TABLE[:2], at), (tensor([0, 1]),), opset_version=opset)
    with pytest.raises(Refused, match=r"target \? is out of bounds for 3 classes"):
        call(tensor([0, 3]))


def test_a_check_follows_a_dynamic_axis():
    call = in_onnx(lambda x, at: x.gather(1, at), (normal(1, 6), tensor([[0]])), dynamic_axes={"x0": {1: "width"}})
    assert call(rushlight.arange(9.0)[None], tensor([[8]]))[0] == 8
    with pytest.raises(Refused, match="out of bounds for dimension 1 with size width"):
        call(normal(1, 4), tensor([[4]]))


def spiked(*shape, dtype=rushlight.float32):
    """Numbers without ties, and here and there a NaN or an infinity. The first plane is all -inf but for a corner."""
    random = np.random.default_rng(0)
    values = random.standard_normal(shape)
    values.flat[random.choice(values.size, values.size // 25)] = np.resize(
        [math.nan, math.inf, -math.inf], values.size // 25
    )
    values[0, 0] = -math.inf
    values[0, 0, :2, :2] = np.finfo(np.float32).min
    return tensor(values, dtype=dtype)


def maxima(x):
    rows = rushlight.arange(16).view(1, 16, 1, 1).expand(x.shape) % 3
    return [
        *(x.amax(-1), x.amin((1, 2)), x.max(), *x.max(1), *x.min(-1), x.argmax(), x.argmin(2)),
        *(x.maximum(x.flip(1)), x.minimum(x.flip(1)), x.clamp(-1, 1), x.relu(), x.norm(math.inf, -1)),
        *(F.max_pool2d(x, 2), F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, 2, dilation=2), F.max_pool1d(x[0], 3)),
        *(*F.max_pool2d(x, 2, return_indices=True), F.adaptive_max_pool2d(x, 1), F.max_pool3d(x, 2)),
        *(x[:, :3].scatter_reduce(1, rows, x, how) for how in ("amax", "amin")),
    ]


@pytest.mark.parametrize("exported", [in_onnx, in_c])
def test_maxima_keep_nan_and_infinities(exported, tmp_path):
    x = spiked(1, 16, 6, 8)
    got = exported(maxima, (normal(*x.shape),), tmp_path)(x)
    for one, expected in zip(got, arrays_of(maxima(x)), strict=True):
        np.testing.assert_array_equal(one, expected)


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.float64])
def test_pooling_in_other_dtypes(dtype):
    x = spiked(1, 16, 6, 8, dtype=dtype)
    x[0, 1] = rushlight.finfo(dtype).min
    (got,) = in_onnx(nn.MaxPool2d(2), (x,))(x)
    np.testing.assert_array_equal(got, F.max_pool2d(x, 2).numpy(), strict=True)


@pytest.mark.parametrize("opset", [11, 20])
def test_a_fused_layer_keeps_nan(opset):
    model = nn.Sequential(nn.Conv2d(16, 16, 1), nn.ReLU(), nn.Conv2d(16, 16, 1), nn.ReLU6(), nn.MaxPool2d(2, 1, 0, 2))
    x = normal(1, 16, 6, 6)
    call = in_onnx(model, (x,), opset_version=opset)
    x[0, 3, 2, 2] = math.nan
    assert_arrays_close(call(x), arrays_of(model(x)))


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.float32, rushlight.float64])
def test_nan_ranks_above_infinity(dtype):
    def ranks(x):
        return [*x.sort(), *x.sort(descending=True), *x.topk(2), *x.topk(5, largest=False)]

    x = tensor([math.inf, 1, math.nan, -math.inf, rushlight.finfo(dtype).max, 0], dtype=dtype)
    call = in_onnx(ranks, (x,))
    for values in (x, x.flip(0)):
        for one, expected in zip(call(values), arrays_of(ranks(values)), strict=True):
            np.testing.assert_array_equal(one, expected)


def test_a_nan_score_among_masked_ones_is_kept():
    def attend(x, mask):
        return F.scaled_dot_product_attention(x, x, x, mask)

    mask = tensor([[-math.inf, math.nan], [-math.inf, -math.inf]])
    (got,) = in_onnx(attend, (normal(2, 3), normal(2, 2)))(normal(2, 3), mask)
    assert np.isnan(got[0]).all() and not got[1].any()
