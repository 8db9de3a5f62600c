import dataclasses
import math

import numpy as np
import pytest
from support.native_eager import natively

import rushlight
from rushlight import nn
from rushlight._backends.cpu import plan
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.loops.machine import Machine
from rushlight._ops.nn.quantized import _quantize_rows
from rushlight.ao.nn.quantized.dynamic import Linear
from rushlight.ao.quantization import quantize_dynamic

MACHINES = [Machine(16, 32), Machine(32, 16), Machine(64, 32)]
MACHINES += [dataclasses.replace(each, dots_bytes=True) for each in MACHINES[1:]]


@pytest.fixture(params=MACHINES, ids=lambda each: f"{each.vector_bytes}B{' VNNI' * each.dots_bytes}")
def every_kernel(request, monkeypatch):
    machine, own = request.param, host().machine
    if machine.dots_bytes and not (own.dots_bytes and own.vector_bytes >= machine.vector_bytes):
        pytest.skip("this processor lacks these instructions")
    monkeypatch.setattr(plan, "host", lambda: dataclasses.replace(host(), machine=machine))


def both_ways(layer, x):
    with natively(False):
        expected = layer(x).numpy()
    with natively() as launched:
        np.testing.assert_array_equal(layer(x).numpy(), expected)
    assert len(launched) == 1
    return expected


@pytest.mark.usefixtures("every_kernel", "fenced_plans")
def test_every_kernel_gives_numpys_bits():
    rushlight.manual_seed(0)
    for rows, inputs, outputs in [(1, 64, 192), (4, 3, 1), (8, 33, 130), (9, 33, 130), (107, 9000, 70)]:
        x = rushlight.randn(rows, inputs)
        x[1:2, 0], x[2:3, -1], x[3:4] = math.nan, math.inf, 0
        both_ways(Linear.from_float(nn.Linear(inputs, outputs, bias=rows != 4)), x)


@pytest.mark.usefixtures("every_kernel")
def test_the_largest_sums_neither_saturate_nor_overflow():
    inputs, signs = 2 * 65536, rushlight.tensor([[1.0], [-1.0]])
    layer = Linear(inputs, 2)
    layer.set_weight_bias(signs.expand(2, inputs), None)
    np.testing.assert_allclose(both_ways(layer, signs.repeat(1, inputs)), inputs * signs @ signs.T, rtol=1e-4)


def test_rows_of_any_magnitude_are_within_half_a_step():
    rushlight.manual_seed(0)
    x = (rushlight.rand(20_000, 3) - rushlight.rand(20_000, 1)) * 2.0 ** rushlight.randint(-140, 128, (20_000, 1))
    x[0] = rushlight.tensor([3.4e38, -3.4e38, 0])
    integers, step, zero = (each.double() for each in _quantize_rows(x))
    assert (((integers - zero) * step - x).abs() <= 0.5001 * step).all()


@pytest.mark.parametrize("dtype", [rushlight.qint8, rushlight.float16], ids=str)
def test_compiled_and_deferred_models_take_any_batch_and_new_weights(dtype, threads):
    rushlight.manual_seed(0)
    model = quantize_dynamic(nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 10)), dtype=dtype)
    compiled, exact = (
        rushlight.compile(model, fullgraph=True),
        {"rtol": 0, "atol": 0} if dtype is rushlight.qint8 else {},
    )
    for step, batch in enumerate([5, 5, 5, 7, 9, 11, 300, 2, 31]):
        threads(1 + step % 3)
        model[0].set_weight_bias(rushlight.randn(256, 64) / 8, rushlight.randn(256)) if step == 7 else None
        expected = model(x := rushlight.randn(batch, 3, 64))
        rushlight.testing.assert_close(compiled(x), expected, **exact)
        with rushlight.deferred():
            rushlight.testing.assert_close(model(x), expected, **exact)
    assert compiled.stats.native_calls >= 3 and not compiled.stats.fallback_ops
