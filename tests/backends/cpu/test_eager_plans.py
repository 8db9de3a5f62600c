"""Large eager calls, which run as plans of one op."""

import concurrent.futures
import itertools
import math
import subprocess
import sys
import textwrap
import tracemalloc

import numpy as np
import pytest
from support.native_eager import natively, watching

import rushlight
from rushlight import nn
from rushlight._backends.cpu.eager import policy
from rushlight._backends.cpu.evaluator import NativeEvaluator
from rushlight._backends.cpu.runtime import arenas
from rushlight._core import threads
from rushlight._core.elementwise import PointwiseOp
from rushlight._core.registry import OPS
from rushlight.nn import functional as F

SPECIAL = [0.0, -0.0, 1.0, -1.0, 1e-40, 3e38, math.inf, -math.inf, math.nan]
EXACT = [op for op in OPS.values() if isinstance(op, PointwiseOp) and op.is_exact]


def assert_same_bits(found, expected):
    """But for those that tell one NaN from another."""
    assert found._layout is expected._layout
    found, expected = (np.nan_to_num(each.double().numpy(), nan=7.0, posinf=8, neginf=9) for each in (found, expected))
    assert np.array_equal(found, expected) and np.array_equal(np.signbit(found), np.signbit(expected))


def both_ways(function):
    with natively() as launched:
        found = function()
        assert launched
    with natively(False):
        return found, function()


@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.bfloat16])
@pytest.mark.parametrize("op", EXACT, ids=lambda op: op.name)
def test_an_op_that_is_declared_exact_gives_the_bits_of_its_kernel(op, dtype):
    rushlight.manual_seed(0)
    count, conditions = len(op.schema.args), op.promotion.conditions
    special = rushlight.tensor(list(itertools.product(SPECIAL, repeat=count))).t()
    operands = list(rushlight.cat([special, rushlight.randn(count, 1000) * 3], 1).to(dtype))
    operands[:conditions] = [each > 0 for each in operands[:conditions]]
    args = tuple(1.7 if arg.type == "Scalar" else each for arg, each in zip(op.schema.args, operands, strict=True))
    assert_same_bits(*both_ways(lambda: op.apply(args)))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.t() * x[:, 0] + 0.1,
        lambda x: x[::2, 1::3].bfloat16() * 0.3 > 0.3,
        lambda x: x.half() * x[0, 0].double(),
        lambda x: x[0, 0] * x[1, 1].double(),
        lambda x: (x * 100).to(rushlight.int8) * 300 + 2**40,
        lambda x: (x * 100).long() * (2**55 + 1) / 3,
        lambda x: rushlight.where(x > 0, 1e300, x[0].expand(40, -1)),
        lambda x: x.view(2, 20, 5, 10).permute(0, 3, 1, 2).relu().contiguous(),
        lambda x: rushlight.cat([x.t(), x.t()[:, 3:]], 1)[rushlight.arange(30) * 7 % 50],
        lambda x: F.max_pool2d(x.view(2, 2, 20, 25), 3, 2, 1),
        lambda x: x.argmax(0) + x.sort(0).indices,
        lambda x: F.pad((x > 0).flip(1)[None], (3, 17, 0, 2), "reflect") * x.flip(0, 1).sum(dtype=rushlight.int8),
        lambda x: F.interpolate(x.view(2, 2, 20, 25), (33, 17), mode="bicubic"),
        lambda x: F.interpolate(x.view(1, 40, 25, 2).permute(0, 3, 1, 2).half(), scale_factor=1.7, mode="bilinear"),
        lambda x: x.scatter_add(1, (x.abs() * 9).long(), x).gather(0, (x[:, :1].abs() * 9).long().expand(40, 50)),
        lambda x: F.dropout(x, 0.3) + rushlight.rand(50) + rushlight.randperm(50),
    ],
)
def test_layouts_promotion_and_numbers(function):
    x = rushlight.from_numpy(np.random.default_rng(0).standard_normal((41, 50), np.float32))[1:]
    assert_same_bits(*both_ways(lambda: rushlight.manual_seed(0) and function(x)))


@pytest.mark.parametrize(
    "write",
    [
        lambda x, y: x.add_(y, alpha=0.3).sub_(y[0], alpha=2).relu_(),
        lambda x, y: x.t().addcmul_(y, y.t(), value=3).addcdiv_(y, y[:, :1] + 9),
        lambda x, y: x[1:].mul_(x[1:]).mul_(y[1:].double()).lerp_(y[0], 1),
        lambda x, y: x[:, ::2].add_(y[:, 1::2], alpha=2),
        lambda x, y: x.copy_(y.t())[2:].copy_(y[0].long())[3:].fill_(0.1),
        lambda x, y: x.copy_(x.t().clone()).view(-1)[::2].copy_(x.view(-1)[1::2]),
    ],
)
def test_writes(write):
    def written():
        x, y = rushlight.from_numpy(np.random.default_rng(0).standard_normal((2, 40, 40), np.float32))
        write(x, y)
        return x

    found, expected = both_ways(written)
    assert_same_bits(found, expected)
    assert found._version == expected._version > 0


def test_a_write_takes_no_temporary_and_refuses_what_does_not_fit():
    x, y = rushlight.ones(1 << 18), rushlight.ones(1 << 18)
    with natively():
        x.add_(y, alpha=2)
        tracemalloc.start()
        x.add_(y, alpha=3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        with pytest.raises(RuntimeError, match="does not fit"):
            x.add_(y.expand(2, -1), alpha=2)
        with pytest.raises(RuntimeError, match="cannot be stored"):
            x.long().addcmul_(y, y)
    assert x.eq(6).all() and peak < 1 << 16


LAYERS = {
    "convolution": (lambda: nn.Conv2d(3, 20, 3, 2, 1), (24, 3, 18, 21)),
    "batch norm": (lambda: nn.Sequential(nn.BatchNorm2d(3), nn.SiLU(), nn.AvgPool2d(2)), (24, 3, 18, 21)),
    "transformer": (lambda: nn.TransformerEncoderLayer(32, 2, 48, 0, "gelu"), (19, 3, 32)),
    "recurrence": (lambda: nn.GRU(7, 18), (19, 3, 7)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_agrees_with_its_kernels_and_a_nearby_size_compiles_nothing(name):
    make, (length, *shape) = LAYERS[name]
    rushlight.manual_seed(0)
    layer, inputs = make().double(), rushlight.randn(length + 1, *shape, dtype=rushlight.float64, requires_grad=True)

    def passes(x):
        out = layer(x)[0] if name == "recurrence" else layer(x)
        return out, *rushlight.autograd.grad(out, [x, *layer.parameters()], out.detach().cos())

    with natively() as launched:
        passes(inputs[:length])
        known = set(launched)
        found = passes(inputs[:])
        assert known == set(launched)
    with natively(False):
        rushlight.testing.assert_close(found, passes(inputs[:]))


def test_a_heavy_call_has_the_same_bits_from_first_to_last_on_any_number_of_threads(monkeypatch):
    x, results = rushlight.from_numpy(np.random.default_rng(0).standard_normal((400, 500), np.float32)), set()
    with watching() as (compiled, launched):
        for count in range(80):
            monkeypatch.setattr(threads, "_count", 1 + count // 30)
            results.add(x.softmax(1).numpy().tobytes())
    assert (len(results), len(compiled), len(launched)) == (1, 1, 80)


def test_a_light_call_never_changes_its_bits_and_an_exact_one_waits_until_it_has_paid(monkeypatch):
    monkeypatch.setattr(policy, "LOADING_WORK", 0)
    x = rushlight.ones(1 << 18)
    with watching() as (compiled, launched):
        for count in range(1, 300):
            assert x.exp() is not None and (x * count)[-1] == count
            assert len(compiled) == (count >= 256)
    assert len(launched) == 44


def test_a_traced_call_compiles_nothing_that_its_graph_will_replace():
    x, step = rushlight.ones(400, 500), rushlight.compile(lambda x: x.softmax(1))
    with watching() as (compiled, _):
        assert all(step(x).eq(1 / 500).all() for _ in range(4)) and not compiled
        with rushlight.deferred():
            assert x.softmax(0)[0, 0] == 1 / 400 and not compiled


def test_attributes_that_keep_changing_stop_compiling(monkeypatch):
    monkeypatch.setattr(policy, "MOST_UNPAID", 3)
    x = rushlight.tensor([-1.0, 1.0]).repeat(300, 200)
    with watching() as (compiled, _):
        for eps in range(1, 9):
            rushlight.testing.assert_close(F.layer_norm(x, [400], eps=eps), x / math.sqrt(1 + eps))
    assert len(compiled) == 3


def test_a_failed_check_raises_the_error_of_the_kernel():
    with natively() as launched, pytest.raises(IndexError, match="77"):
        rushlight.ones(20, 20)[rushlight.tensor([3, 77], dtype=rushlight.int32)]
    assert launched


def test_what_has_no_machine_code_or_no_plain_memory_is_left_to_numpy():
    x = rushlight.tensor([[2.0, 0], [0, 4]])
    imaginary = rushlight.complex(x, x).conj().imag
    with natively() as launched:
        assert rushlight.linalg.svdvals(x).tolist() == [4, 2] and (imaginary * 2).tolist() == [[-4, 0], [0, -8]]
        assert (x[:0] + 1).shape == (0, 2) and not launched


def test_a_compiler_that_fails_leaves_the_op_to_numpy(monkeypatch):
    monkeypatch.setattr(NativeEvaluator, "compile", lambda *_: 1 / 0)
    x = rushlight.ones(400, 500)
    with watching(), pytest.warns(UserWarning, match="left to NumPy.*ZeroDivisionError") as warned:
        assert all(x.softmax(1).eq(1 / 500).all() for _ in range(3)) and len(warned) == 1


def test_threads_share_the_code():
    def are_right(number):
        x = rushlight.full((300 + number, 500), float(number))
        return all(x.softmax(1).eq(1 / 500).all() for _ in range(20))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(are_right, range(8)))


def test_the_working_memory_of_a_huge_call_is_given_back():
    x = rushlight.ones(1, 1, 3000, 4)
    F.scaled_dot_product_attention(x, x, x)
    arenas.IDLE.clear()
    tracemalloc.start()
    assert F.scaled_dot_product_attention(x, x, x).allclose(x)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 1 << 20 and not arenas.IDLE


def test_a_short_script_loads_no_compiler():
    script = """
        import sys, rushlight as torch
        x = torch.rand(1000, 1000)
        for _ in range(20):
            x = (x.t() * 0.5 + 1).relu().contiguous()
        assert "llvmlite" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True, timeout=120)
