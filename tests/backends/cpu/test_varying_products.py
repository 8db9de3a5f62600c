"""Products and convolutions whose sizes vary: one plan against eager mode, with guard pages round its memory."""

import numpy as np
import pytest
from support.varying import Varying

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight._core.sizes import substituted
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("fenced_plans")

EDGES = [2, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 47, 48, 49, 63, 64, 65, 127, 128]


def check(varying, values, count=12):
    """At the bounds, and at random choices of the values for each symbol."""
    assert isinstance(varying.executable, Plan) and not varying.executable.fallback_ops
    random, symbols = np.random.default_rng(0), varying.symbols.items()
    varying.check(**{name: symbol.lower for name, symbol in symbols})
    varying.check(**{name: symbol.upper for name, symbol in symbols})
    choices = {name: [each for each in values if symbol.lower <= each <= symbol.upper] for name, symbol in symbols}
    for _ in range(count):
        varying.check(**{name: int(random.choice(each)) for name, each in choices.items()})


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize(("fan_in", "fan_out"), [(64, 32), (32, 1), (7, 10), (130, 67)])
def test_a_linear_layer_takes_any_number_of_rows(fan_in, fan_out):
    shapes = ("rows", fan_in), (fan_out, fan_in), (fan_out,)
    check(Varying(F.linear, *shapes, grad=True, rows=(600, 2, 2048)), [*EDGES, 255, 256, 257, 511, 513, 1009])


@pytest.mark.usefixtures("machine")
def test_attention_takes_any_batch_and_lengths():
    def attend(query, key, value):
        query, key, value = (each.transpose(1, 2) for each in (query, key, value))
        return query @ key.mT @ value

    shapes = [("batch", length, 3, 16) for length in ("queries", "keys", "keys")]
    check(Varying(attend, *shapes, grad=True, batch=(5, 2, 16), queries=(20, 2, 128), keys=(30, 2, 128)), EDGES)


@pytest.mark.usefixtures("machine")
def test_one_query_reads_a_cache_of_any_length():
    shapes = (4, 1, 32), (4, "length", 32), (4, "length", 32)
    check(Varying(lambda query, keys, values: query @ keys.mT @ values, *shapes, length=(20, 2, 512)), EDGES, 22)


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize("dtype", [rushlight.float64, rushlight.int64], ids=str)
def test_every_size_of_a_product_varies(dtype):
    shapes = (("m", "k"), dtype), (("k", "n"), dtype)
    check(Varying(rushlight.matmul, *shapes, grad=True, m=(9, 2, 128), n=(10, 2, 128), k=(11, 2, 128)), EDGES)


# The weight's shape and the options.
CONVOLUTIONS = {
    "same": ((19, 5, 3, 3), {"padding": 1}),
    "strided": ((17, 5, 4, 3), {"stride": (3, 2), "padding": (2, 4), "dilation": (2, 1)}),
    "depthwise": ((21, 1, 3, 3), {"padding": 2, "dilation": 2, "groups": 21}),
    "few_channels": ((16, 2, 3, 3), {"padding": 1, "stride": 2}),
    "few_filters": ((2, 16, 3, 2), {"padding": 1}),
    "deep": ((130, 33, 1, 1), {}),
    "streamed": ((70, 41, 3, 3), {"padding": 1}),
}


def convolution(name, most_images):
    weight, options = CONVOLUTIONS[name]
    shapes = ("images", weight[1] * options.get("groups", 1), "height", "width"), weight, weight[:1]
    sizes = {"images": (3, 2, most_images), "height": (12, 6, 33), "width": (13, 3, 33)}
    return Varying(lambda *tensors: F.conv2d(*tensors, **options), *shapes, grad=True, **sizes)


@pytest.mark.parametrize("most_images", [4, 17])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_takes_any_number_of_images_of_any_size(name, most_images):
    check(convolution(name, most_images), EDGES, 6)


def test_a_transposed_convolution_takes_any_size():
    def upsample(x, weight):
        return F.conv_transpose2d(x, weight, stride=2, padding=1)

    sizes = {"images": (3, 2, 4), "height": (5, 2, 17), "width": (6, 2, 17)}
    check(Varying(upsample, ("images", 6, "height", "width"), (6, 9, 4, 4), grad=True, **sizes), EDGES, 6)


@pytest.mark.usefixtures("machine")
def test_a_convolution_takes_text_of_any_length():
    shapes = ("batch", 24, "length"), (40, 24, 5), (40,)
    sizes = {"batch": (8, 2, 16), "length": (20, 2, 300)}
    check(Varying(lambda *tensors: F.conv1d(*tensors, padding=2), *shapes, grad=True, **sizes), EDGES)


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (lambda: Varying(F.linear, ("rows", 48), (40, 48), grad=True, rows=(600, 2, 4096)), [3001]),
        (lambda: convolution("same", 4), [3, 31, 29]),
        (lambda: convolution("strided", 17), [13, 31, 29]),
    ],
)
def test_no_bit_depends_on_the_number_of_threads(make, sizes, threads):
    results = []
    for count in (1, 2, 5):
        threads(count)
        varying, random = make(), np.random.default_rng(0)
        values = dict(zip(varying.graph.sizes, sizes, strict=True))
        inputs = [
            random.standard_normal(substituted(each.shape, values), np.float32) for each in varying.graph.parameters
        ]
        results.append([each.tobytes() for each in varying.executable(inputs, sizes)])
    assert results[0] == results[1] == results[2]
