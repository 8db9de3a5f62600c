"""Attention as one routine each way, against PyTorch, with guard pages round its memory."""

import functools
import math
import tracemalloc

import numpy as np
import pytest
import torch
from support.export import native_function
from support.tracing import assert_arrays_close, capture
from support.varying import Varying

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.loops.attention import ops
from rushlight._backends.loops.attention.routines import Attend
from rushlight._core.layout import layout
from rushlight._core.sizes import SizeScope
from rushlight._ir.graph import Graph, result_types
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import with_sizes
from rushlight._ir.verifier import verify
from rushlight._ops.nn import attention
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("fenced_plans")


@pytest.fixture
def at_any_size(monkeypatch):
    for name in ("FEW_QUERIES", "FEW_KEYS", "LONE_SCORES"):
        monkeypatch.setattr(ops, name, 0)


def routines(plan):
    return sum(isinstance(task.routine, Attend) for task in plan.program.tasks)


def normals(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape).astype(dtype) for shape in shapes]


def bools(*shape):
    """With one row that allows nothing, if there are several."""
    allowed = np.random.default_rng(1).random(shape) < 0.7
    allowed[..., 1:2, :] = False
    return allowed


def check(function, arrays, fused=2, needs=(0, 1, 2)):
    """The function takes a framework and tensors. So many routines must give its result and gradients."""

    def step(t, *tensors):
        result = function(t, *tensors)
        weights = (t.arange(result.numel()) % 7 - 2).to(result.dtype).reshape(result.shape)
        return [result, *(t.autograd.grad(result, [tensors[at] for at in needs], weights) if needs else ())]

    def tensors_of(t):
        t.manual_seed(0)
        return [t.from_numpy(each).requires_grad_(at in needs) for at, each in enumerate(arrays)]

    expected = [each.detach().numpy() for each in step(torch, *tensors_of(torch))]
    graph, inputs = capture(lambda *tensors: step(rushlight, *tensors), *tensors_of(rushlight))
    plan = Plan(graph)
    verify(plan.planned_graph)
    assert routines(plan) == fused and not plan.fallback_ops
    assert_arrays_close(plan(inputs), expected)
    return plan, inputs, expected


def attend(**options):
    return lambda t, *tensors: t.nn.functional.scaled_dot_product_attention(*tensors, **options)


def heads(queries=70, keys=100, width=8, value_width=8, batch=(2, 2), dtype=np.float32):
    return normals((*batch, queries, width), (*batch, keys, width), (*batch, keys, value_width), dtype=dtype)


@pytest.mark.usefixtures("machine", "at_any_size")
@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (17, 15, 3, 17), (65, 97, 65, 15)], ids=str)
def test_awkward_sizes(sizes):
    check(attend(), [*heads(*sizes), bools(*sizes[:2])])


@pytest.mark.parametrize(("queries", "keys"), [(70, 100), (200, 70)])
def test_causal_attention_skips_only_later_keys(queries, keys):
    check(attend(is_causal=True, scale=0.3), heads(queries, keys))


@pytest.mark.parametrize("shape", [(70, 100), (2, 1, 1, 100), (2, 70, 1)], ids=str)
@pytest.mark.parametrize("is_bool", [False, True])
def test_masks_are_broadcast(shape, is_bool):
    allowed = bools(*shape)
    check(attend(), [*heads(), allowed if is_bool else np.where(allowed, *normals(shape), -np.inf)])


def test_a_mask_may_have_any_strides():
    check(lambda t, *each: attend()(t, *each[:3], each[3].t().flip(0)), [*heads(), bools(100, 70)])


def test_a_masks_gradient_is_left_to_the_decomposition():
    check(attend(), [*heads(), *normals((2, 70, 100))], fused=1, needs=(0, 1, 2, 3))


@pytest.mark.parametrize("needs", [(0,), (1,), (2,)], ids=str)
def test_only_some_gradients(needs):
    check(attend(), heads(), needs=needs)


def test_dropout_draws_as_pytorch_does():
    check(attend(dropout_p=0.3, is_causal=True), heads(dtype=np.float64))


@pytest.mark.parametrize("mask", [None, (2, 6, 70, 100), (2, 1, 1, 100)], ids=str)
def test_grouped_heads(mask):
    arrays = [*normals((2, 70, 6, 8), (2, 100, 2, 8), (2, 100, 2, 8)), *([bools(*mask)] if mask else [])]

    def grouped(t, *tensors):
        split = [each.transpose(1, 2) for each in tensors[:3]]
        return attend(enable_gqa=True)(t, *split, *tensors[3:])

    check(grouped, arrays)
    assert check(grouped, arrays, fused=1, needs=())[0].kernel_count <= 2  # and a copy of the result, at most


def repeated(x):
    return x[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2)


@pytest.mark.parametrize(("queries", "mask"), [(70, (70, 100)), (70, (6, 70, 100)), (1, (2, 1, 1, 100))], ids=str)
def test_heads_that_were_repeated_by_hand_are_not_copied(queries, mask):
    def function(t, query, key, value, mask):
        return attend(dropout_p=0.2)(t, query, repeated(key), repeated(value), mask)

    arrays = [*normals((2, 6, queries, 8), (2, 2, 100, 8), (2, 2, 100, 8)), bools(*mask)]
    check(function, arrays, fused=2 * (queries > 1))
    plan, _, _ = check(function, arrays, fused=queries > 1, needs=())
    assert all(value.shape != (2, 6, 100, 8) for node in plan.planned_graph.nodes for value in node.results)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_are_computed_in_float32(dtype):
    arrays = [torch.from_numpy(each).to(getattr(torch, dtype)).float() for each in heads()]
    tensors = [rushlight.from_numpy(each.numpy()).to(getattr(rushlight, dtype)) for each in arrays]
    graph, inputs = capture(lambda *each: [F.scaled_dot_product_attention(*each)], *tensors)
    plan = Plan(graph)
    assert routines(plan) == 1
    rounding = torch.finfo(getattr(torch, dtype)).eps / 2
    np.testing.assert_allclose(plan(inputs)[0].astype(np.float32), attend()(torch, *arrays), rounding, 2e-6)


@pytest.mark.parametrize("number", [math.nan, math.inf, -math.inf, 1e30])
def test_special_values_stay_in_their_rows(number):
    query, key, value = heads()
    query[0, 0, 3, 1] = key[0, 1, 98, 2] = value[1, 0, 5, 3] = number
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        check(attend(), [query, key, value, bools(70, 100)], fused=1, needs=())


def split_and_attended(query, key, value, mask):
    query, key, value = (each.transpose(1, 2) for each in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value, mask, is_causal=True)


@pytest.mark.usefixtures("machine")
def test_one_plan_serves_all_lengths():
    shapes = [("batch", length, 2, 5) for length in ("queries", "keys", "keys")]
    sizes = {"batch": (3, 2, 9), "queries": (40, 2, 256), "keys": (50, 2, 256)}
    varying = Varying(split_and_attended, *shapes, (("queries", "keys"), rushlight.bool), grad=True, **sizes)
    assert routines(varying.executable) == 2
    random, edges = np.random.default_rng(0), [2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 64, 65, 95, 96, 97, 256]
    for queries, keys in zip(edges, random.permutation(edges).tolist(), strict=True):
        varying.check(batch=int(random.integers(2, 4)), queries=queries, keys=keys)


def test_sizes_that_vary_may_be_empty():
    scope = SizeScope(any_layout=True)
    batch, queries, keys, width = (scope.symbol(40, least, 256) for least in (0, 0, 0, 1))
    graph = Graph("empty", tuple(scope.symbols))
    lengths = queries, queries, keys, keys
    grad, *operands = (graph.parameter(layout((batch, each, width), rushlight.float32)) for each in lengths)
    args = *operands, None, None, False, False, 0.2, 1.0, None
    backward = attention._attention_backward, (grad, *args, (True, True, True, False))
    graph.outputs = [graph.add(attention._attention, *args), *graph.append(*backward, result_types(*backward), None)]
    plan = Plan(graph)
    assert routines(plan) == 2
    for sizes in [(0, 5, 5, 4), (2, 0, 5, 4), (2, 5, 0, 4), (1, 1, 1, 1), (2, 33, 20, 80)]:
        arrays = normals(*[(sizes[0], sizes[at], sizes[3]) for at in (1, 1, 2, 2)])
        fixed = with_sizes(graph, dict(zip(graph.sizes, sizes, strict=True)))
        assert_arrays_close(plan(arrays, sizes), interpret(fixed, arrays))


def test_a_plans_memory_is_linear_in_the_length():
    def memory(length):
        query = rushlight.empty(2, length, 8, requires_grad=True)
        graph, _ = capture(lambda x: rushlight.autograd.grad(F.scaled_dot_product_attention(x, x, x).sum(), x), query)
        program = Plan(graph).program
        return program.arena_bytes + program.scratch_bytes

    assert memory(4096) <= 2 * memory(2048)


def test_the_numpy_kernels_work_in_chunks_of_queries(monkeypatch):
    monkeypatch.setattr(attention, "CHUNK", 1)
    monkeypatch.setattr(attention, "_FEWEST_QUERIES", 16)
    for mask in (normals((70, 100))[0], normals((1, 100))[0]):
        plan, inputs, expected = check(attend(dropout_p=0.2), [*heads(), mask], fused=1, needs=(0, 1, 2, 3))
        assert_arrays_close(interpret(plan.graph, inputs), expected)
    plan, inputs, expected = check(attend(is_causal=True), heads(600, 600))
    tracemalloc.start()
    got = interpret(plan.graph, inputs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_arrays_close(got, expected)
    assert peak < 2 * 2 * 600 * 600 * 4 / 2


@pytest.mark.parametrize("target", [None, "aarch64"])
def test_attention_exports_to_c(tmp_path, target):
    def function(x, mask):
        return F.scaled_dot_product_attention(x, x, x, mask)

    example = [rushlight.from_numpy(each) for each in (*normals((2, 40, 8)), bools(40, 40))]
    length = rushlight.export.Dim("length", min=1, max=512)
    run = native_function(tmp_path, function, example, target, dynamic_shapes=({1: length}, {0: length, 1: length}))
    for length in (1, 17, 130):
        arrays = [*normals((2, length, 8)), bools(length, length)]
        expected = [attend()(torch, *map(torch.from_numpy, (arrays[0], arrays[0], *arrays))).numpy()]
        status, got = run(*map(rushlight.from_numpy, arrays), like=expected, length=length)
        assert status == 0
        assert_arrays_close(got, expected)


def by_hand(adjust=lambda t, scores, mask: scores, after=lambda t, weights: weights):
    return lambda t, query, key, value, mask: after(t, adjust(t, query @ key.mT, mask).softmax(-1)) @ value


def with_einsum(t, query, key, value, mask):
    return t.einsum("bhij,bhjd->bhid", (t.einsum("bhid,bhjd->bhij", query, key) * 0.3).softmax(-1), value)


def with_flat_heads(t, query, key, value, mask):
    scores = t.bmm(query.flatten(0, 1), key.flatten(0, 1).transpose(1, 2)).view(2, 2, 70, 100)
    return t.bmm(scores.masked_fill(~mask, -1e4).softmax(-1).view(4, 70, 100), value.flatten(0, 1))


def in_place(t, scores, mask):
    scores /= 3
    return scores.masked_fill_(~mask, -1e9)


RECOGNISED = {
    "bare": by_hand(),
    "nan_for_an_empty_row": by_hand(lambda t, scores, mask: (scores / 3).masked_fill(mask == 0, -math.inf)),
    "uniform_for_an_empty_row": by_hand(in_place),
    "where": by_hand(lambda t, scores, mask: t.where(mask, 0.5 * scores, t.tensor(-2.0))),
    "bias": by_hand(lambda t, scores, mask: t.where(mask, 0, -math.inf) + scores * 0.2),
    "bias_and_mask": by_hand(lambda t, scores, mask: (scores + t.arange(100) / 50).masked_fill(mask[3:4], -1e9)),
    "dropout": by_hand(after=lambda t, weights: t.nn.functional.dropout(weights, 0.2)),
    "repeated_heads": lambda t, x, y, z, mask: by_hand()(t, repeated(x) + 1, repeated(y), repeated(z), mask),
    "einsum": with_einsum,
    "flat_heads": with_flat_heads,
}


@pytest.mark.parametrize("name", RECOGNISED)
def test_attention_by_hand_is_recognised(name):
    plan, inputs, expected = check(RECOGNISED[name], [*heads(), bools(70, 100)])
    assert_arrays_close(interpret(plan.planned_graph, inputs), expected)  # as export does, to fold constants


@pytest.mark.parametrize("needs", [(), (1,), (2,)], ids=str)
def test_attention_by_hand_with_only_some_gradients(needs):
    check(RECOGNISED["where"], [*heads(), bools(70, 100)], fused=1 + len(needs), needs=needs)


def test_attention_by_hand_takes_any_lengths():
    shapes = [("batch", 2, length, 8) for length in ("queries", "keys", "keys")]
    function = functools.partial(RECOGNISED["nan_for_an_empty_row"], rushlight)
    sizes = {"batch": (3, 2, 9), "queries": (40, 2, 256), "keys": (50, 2, 256)}
    varying = Varying(function, *shapes, (("queries", "keys"), rushlight.bool), grad=True, **sizes)
    assert routines(varying.executable) == 2
    varying.check(batch=2, queries=65, keys=17)
    varying.check(batch=3, queries=5, keys=2)


def with_hook(t, weights):
    weights.register_hook(lambda grad: grad * 2)
    return weights


LOOKALIKES = {
    "other_axis": lambda t, query, key, value, mask: (query @ key.mT).softmax(-2) @ value,
    "weights_used": lambda t, query, key, value, mask: (x := (query @ key.mT).softmax(-1)) @ value + x[..., :8],
    "two_values": lambda t, query, key, value, mask: (x := (query @ key.mT).softmax(-1)) @ value + x @ key,
    "transposed_weights": lambda t, query, key, value, mask: (query @ key.mT).softmax(-1).mT @ (query + value[0, 0, 0]),
    "scale_by_key": by_hand(lambda t, scores, mask: scores * t.arange(100) / 100),
    "reciprocal": by_hand(lambda t, scores, mask: t.tensor(0.1) / (scores.abs() + 1)),
    "changed_gradient": by_hand(after=with_hook),
}


@pytest.mark.parametrize("name", LOOKALIKES)
def test_what_only_resembles_attention_is_left_alone(name):
    check(LOOKALIKES[name], [*heads(), bools(70, 100)], fused=0)


@pytest.mark.parametrize("width", [3, 8, 20])
def test_the_transposed_weights_may_attend_to_values_of_any_width(width):
    def function(t, query, key, value, other):
        weights = (query @ key.mT).softmax(-1)
        return t.cat([(weights @ value).flatten(), (weights.mT @ other).flatten()])

    check(function, [*heads(), *normals((2, 2, 70, width))], fused=2 * (width == 8), needs=())
