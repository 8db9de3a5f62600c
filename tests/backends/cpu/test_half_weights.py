"""Products whose right operand stays 16-bit in memory, or is rounded as it is read."""

import contextlib
import dataclasses

import numpy as np
import pytest
from support.export import native_function

import rushlight
from rushlight._backends.cpu import plan
from rushlight._backends.cpu.codegen.target import host
from rushlight.nn import functional as F

HALVES = [rushlight.bfloat16, rushlight.float16]
# The shape of A, the columns of B, and whether B is column-major: one for each way of reading B.
CASES = [
    ((1, 67), 131, True),
    ((1, 67), 131, False),
    ((7, 67), 131, True),
    ((7, 67), 131, False),
    ((50, 19), 21, True),
    ((50, 19), 70, False),
    ((20, 67), 3, False),
    ((9, 13, 19), 21, True),
    ((1, 1031), 520, False),
    ((7, 171), 333, False),
]


def replayed(function, *args):
    compiled = rushlight.compile(function, fullgraph=True)
    results = [compiled(*args) for _ in range(3)]
    assert compiled.stats.native_calls
    return results[-1]


@pytest.mark.parametrize(("dtype", "is_cast"), [(HALVES[0], False), (HALVES[1], False), (HALVES[0], True)], ids=str)
def test_every_way_of_reading_gives_the_exact_sums(machine, fenced_plans, dtype, is_cast):
    """Whole numbers near 256 lose bits to bfloat16, and their sums lose none to float32."""
    rushlight.manual_seed(0)
    lefts, rights = [], []
    for (*batch, m, k), n, by_columns in CASES:
        lefts.append(rushlight.randint(-3, 4, (*batch, m, k)).float())
        right = rushlight.randint(-600, 600, (*batch, n, k) if by_columns else (*batch, k, n))
        rights.append(right.to(rushlight.float32 if is_cast else dtype))

    def products(lefts, rights):
        pairs = zip(lefts, rights, CASES, strict=True)
        return [a @ (b.mT if by_columns else b).to(dtype).float() for a, b, (*_, by_columns) in pairs]

    for result, expected in zip(replayed(products, lefts, rights), products(lefts, rights), strict=True):
        assert rushlight.equal(result, expected)


@pytest.mark.parametrize("has_instructions", {False, host().machine.converts_float16})
@pytest.mark.parametrize("dtype", HALVES, ids=str)
def test_weights_are_rounded_and_widened_as_casts_do(dtype, has_instructions, monkeypatch):
    machine = dataclasses.replace(host().machine, converts_float16=has_instructions)
    monkeypatch.setattr(plan, "host", lambda: dataclasses.replace(host(), machine=machine))
    monkeypatch.setattr(plan, "digest", lambda graph: None)
    tops, lows = np.arange(1 << 16, dtype=np.uint32) << 16, np.array([0, 0x1000, 0x7FFF, 0x8000, 0xFFFF], np.uint32)
    wide = rushlight.from_numpy((tops[:, None] | lows).view(np.float32).reshape(-1, 1)) * rushlight.ones(2)
    wide[:, 1] = 0
    x = rushlight.ones(2, 2)
    for weight in (wide, wide.to(dtype)):
        result = replayed(lambda x, weight: F.linear(x, weight.to(dtype).float()), x, weight)
        np.testing.assert_array_equal(result[1].numpy(), wide[:, 0].to(dtype).float().numpy())


@pytest.mark.parametrize("autocast", [False, True])
def test_no_copy_of_a_weight_is_made(autocast):
    layer = rushlight.nn.Linear(512, 512, dtype=rushlight.float32 if autocast else rushlight.bfloat16)

    @rushlight.compile
    def forward(x):
        with rushlight.no_grad(), rushlight.autocast("cpu", enabled=autocast):
            return layer(x)

    report = rushlight.explain(forward, rushlight.ones(5, 512, dtype=layer.weight.dtype))
    assert 0 < report.arena_bytes + report.scratch_bytes < layer.weight.numel() // 2


@pytest.mark.parametrize("is_cast", [False, True])
def test_a_bfloat16_layer_is_exact_at_every_edge(fenced_plans, is_cast):
    """On this processor's own vectors, which may multiply pairs of bfloat16."""
    rushlight.manual_seed(0)

    def layer(x, weight, bias):
        return F.linear(x, weight.bfloat16(), bias)

    for m, n, k in [(2, 131, 67), (5, 64, 160), (13, 70, 129), (31, 65, 1571), (9, 2051, 5), (700, 72, 200)]:
        x, bias = rushlight.randint(-3, 4, (m, k)).bfloat16(), rushlight.randint(-9, 9, (n,)).bfloat16()
        weight = rushlight.randint(-600, 600, (n, k)).to(rushlight.float32 if is_cast else rushlight.bfloat16)
        weight[-1, -1], x[0, 0] = np.inf, np.nan
        expected = (x.double()[:, None] * weight.bfloat16().double()).sum(2) + bias.double()
        np.testing.assert_array_equal(replayed(layer, x, weight, bias).float(), expected.bfloat16().float())


@pytest.mark.parametrize("target", ["x86-64", "aarch64"])
def test_weights_that_are_read_in_place_export_to_c(tmp_path, target):
    def layers(x, weight):
        return [F.linear(each, weight.to(dtype).float()) for each in (x, x[:1]) for dtype in (x.dtype, *HALVES)]

    if target == "x86-64" and not host().triple.startswith("x86"):
        pytest.skip("needs an x86 processor")
    rushlight.manual_seed(0)
    x, weight = rushlight.randint(-3, 4, (29, 131)).float(), rushlight.randint(-3000, 3000, (67, 131)).float()
    shapes = {0: rushlight.export.Dim("rows", min=1, max=64)}, None
    run = native_function(tmp_path, layers, (x[:5], weight), target, dynamic_shapes=shapes)
    for rows in (1, 4, 29):
        expected = [each.numpy() for each in layers(x[:rows], weight)]
        status, got = run(x[:rows], weight, like=expected, rows=rows)
        assert status == 0
        np.testing.assert_equal(got, expected)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, rushlight.deferred])
@pytest.mark.parametrize("dtype", HALVES, ids=str)
@pytest.mark.parametrize("shape", [(1, 130), (2, 9, 130), (520,)], ids=str)
def test_autocast_rounds_a_weight_as_it_now_is(shape, dtype, mode):
    rushlight.manual_seed(0)
    layer, x = rushlight.nn.Linear(shape[-1], 256, bias=len(shape) != 2), rushlight.randint(-1, 2, shape).float()
    with mode(), rushlight.no_grad(), rushlight.autocast("cpu", dtype):
        for _ in range(2):
            for each in layer.parameters():
                each.data.numpy()[...] = rushlight.randint(-3000, 3000, each.shape).numpy() / 64
            result = layer(x)
            expected = F.linear(x.double(), *(each.to(dtype).double() for each in layer.parameters()))
            assert result.dtype is dtype and rushlight.equal(result, expected.to(dtype))
