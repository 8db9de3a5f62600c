"""Native convolutions against the reference evaluator, on each way that their work is cut up."""

import numpy as np
import pytest
from support.tracing import assert_arrays_close, capture, checked_plan, normal

import rushlight
from rushlight._backends.cpu.codegen.routines import emit_routines
from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_program
from rushlight._backends.loops.program import Kernel
from rushlight._ir.interpreter import interpret
from rushlight.nn import functional as F

# The input's shape, the weight's, and the options.
LAYERS = {
    "odd": ((9, 19, 7, 11), (67, 19, 3, 4), {"padding": 1}),
    "strided": ((3, 5, 13, 10), (17, 5, 4, 3), {"stride": (3, 2), "padding": (2, 4), "dilation": (2, 1)}),
    "depthwise": ((10, 21, 6, 5), (21, 1, 3, 3), {"padding": 1, "groups": 21}),
    "groups": ((2, 9, 9, 9), (33, 3, 1, 1), {"stride": 2, "groups": 3}),
    "one_large_image": ((1, 3, 83, 71), (8, 3, 5, 5), {"padding": 2}),
    "one_deep_image": ((1, 53, 3, 3), (7, 53, 2, 2), {"padding": "same"}),
    "shared_by_filters": ((2, 67, 5, 4), (523, 67, 3, 3), {"padding": 1}),
    "shared_by_groups": ((1, 40, 19, 18), (640, 5, 5, 5), {"padding": 2, "groups": 8}),
    "long_rows": ((2, 1, 1, 9001), (16, 1, 1, 5), {"padding": (0, 3)}),
    "few_filters": ((3, 32, 7, 9), (6, 16, 3, 2), {"padding": 1, "groups": 2}),
    "one_filter": ((3, 17, 7, 9), (1, 17, 3, 2), {"padding": (1, 2), "dilation": (2, 3)}),
    "two_filters_past_the_edge": ((3, 5, 4, 4), (2, 5, 2, 3), {"padding": 3}),
    "few_channels": ((9, 2, 8, 7), (16, 2, 4, 4), {"padding": 1, "stride": 2}),
    "three_by_three": ((10, 19, 9, 12), (67, 19, 3, 3), {"padding": (1, 0)}),
    "three_by_three_one_image": ((1, 32, 21, 26), (16, 32, 3, 3), {"padding": (3, 1)}),
    "three_by_three_uneven_chunks": ((37, 16, 10, 10), (17, 16, 3, 3), {}),
    "every_position_a_border": ((3, 4, 12, 11), (5, 4, 13, 13), {"padding": 12}),
    "stride_past_the_image": ((3, 4, 6, 5), (5, 4, 2, 3), {"stride": 100_000}),
    "interleaved_and_paired": ((3, 24, 17, 16), (16, 24, 3, 2), {"padding": 1}),
    "narrow_groups": ((2, 30, 13, 14), (12, 10, 2, 3), {"padding": 1, "groups": 3}),
    "uneven_chunks": ((37, 4, 9, 9), (4, 4, 3, 3), {}),
}


def with_gradients(function, **options):
    def step(*tensors):
        result = function(*tensors, **options)
        return [result, *rushlight.autograd.grad(result, tensors, result.detach())]

    return step


def leaves(*shapes, dtype=np.float32):
    return [normal(*shape, dtype=dtype).requires_grad_() for shape in shapes]


@pytest.mark.usefixtures("machine", "fenced_plans")
@pytest.mark.parametrize("name", LAYERS)
def test_all_three_passes(name):
    x, weight, options = LAYERS[name]
    graph, inputs = capture(with_gradients(F.conv2d, **options), *leaves(x, weight, weight[:1]))
    plan = Plan(graph)
    plan([np.full_like(each, np.nan) for each in inputs])  # whatever is read before it is written now shows
    assert_arrays_close(plan(inputs), interpret(graph, inputs))
    kinds = [type(task.routine).__name__ for kernel in plan.program.steps for task in kernel.tasks]
    assert kinds.count("Contract") == 3


@pytest.mark.usefixtures("machine", "fenced_plans")
@pytest.mark.parametrize("seed", range(16))
def test_random_geometries(seed):
    random = np.random.default_rng(seed)
    images, groups, channels, filters = random.integers(1, (12, 4, 5, 7)).tolist()
    kernel, stride, dilation, padding = random.integers([[1], [1], [1], [0]], [[5], [4], [3], [4]], (4, 2)).tolist()
    options = {"stride": stride, "dilation": dilation, "padding": padding, "groups": groups}
    x = images, groups * channels, *random.integers(7, 14, 2).tolist()
    if seed % 2:
        step, weight = with_gradients(F.conv2d, **options), (groups * filters, channels, *kernel)
    else:
        step = with_gradients(F.conv_transpose2d, output_padding=[each - 1 for each in stride], **options)
        weight = groups * channels, filters, *kernel
    checked_plan(step, *leaves(x, weight, (groups * filters,), dtype=np.float64))


@pytest.mark.parametrize("channels", [3, 32])
def test_a_value_that_is_not_finite_reaches_only_the_outputs_that_see_it(channels):
    x, weight, grad = normal(9, channels, 11, 10), normal(35, channels, 3, 3), normal(9, 35, 11, 10)
    x[1, 2, 4, 5], x[2, 0, 0, 9], x[8, 1, 10, 9], grad[3, 34, 5, 4] = np.inf, np.nan, -np.inf, np.inf

    def step(x, weight, bias, grad):
        result = F.conv2d(x, weight, bias, padding=1)
        return [result, *rushlight.autograd.grad(result, [x, weight], grad)]

    checked_plan(step, x.requires_grad_(), weight.requires_grad_(), normal(35), grad)


def test_an_infinite_weight_gives_infinite_results():
    weight = normal(35, 32, 3, 3)
    weight[33, 7, 1, 1] = np.inf
    checked_plan(lambda *tensors: [F.conv2d(*tensors, padding=1)], normal(9, 32, 11, 10), weight)


def three_passes(x, weight, grad):
    """Native results for a 3 x 3 layer, the size for which methods that mix the terms of a sum are most tempting."""

    def step(x, weight, grad):
        result = F.conv2d(x, weight, padding=1)
        return [result, *rushlight.autograd.grad(result, [x, weight], grad)]

    graph, inputs = capture(step, x.detach().requires_grad_(), weight.detach().requires_grad_(), grad)
    return Plan(graph)(inputs), interpret(graph, inputs)


def test_a_pixel_under_a_weight_of_zero_changes_no_bit():
    weight = normal(32, 32, 3, 3) * rushlight.tensor([[1, 1, 1], [1, 0, 0], [0, 0, 0]])
    x, grad = normal(2, 32, 16, 16), normal(2, 32, 16, 16, seed=1)
    before, _ = three_passes(x, weight, grad)
    x.flatten(2)[..., 137:], grad.flatten(2)[..., :138] = 1e9, 1e9
    after, _ = three_passes(x, weight, grad)
    for index, unseen in enumerate([slice(138), slice(137, None)]):
        np.testing.assert_array_equal(*(each[index].reshape(64, -1)[:, unseen] for each in (before, after)))


def test_sums_of_terms_that_are_not_negative_are_each_accurate():
    """So they are never negative, and are zero exactly where all their terms are."""
    weight = normal(16, 16, 3, 3).abs() * rushlight.tensor([[0, 1, 0], [1, 1, 1], [0, 1, 0]])
    x, grad = ((normal(2, 16, 20, 20, seed=seed) - 1.5).relu() for seed in range(2))
    for got, expected in zip(*three_passes(x * (x > 0.5), weight, grad * (grad > 0.5)), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5)


def two_layers(x, first, second):
    return F.conv2d(F.conv2d(x, first, stride=2).relu(), second, padding=1)


def two_layer_leaves(images, taps=3):
    return leaves((images, 3, 33, 33), (16, 3, 3, 3), (20, 16, taps, taps))


@pytest.mark.parametrize("images", [1, 13, 16])
def test_convolutions_are_bit_equal_for_any_thread_count(images):
    graph, inputs = capture(with_gradients(two_layers), *two_layer_leaves(images))
    before, results = rushlight.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            rushlight.set_num_threads(threads)
            results.append(Plan(graph)(inputs))
    finally:
        rushlight.set_num_threads(before)
    assert_arrays_close(results[0], interpret(graph, inputs))
    assert all([each.tobytes() for each in result] == [each.tobytes() for each in results[0]] for result in results)


def planned_kernels(machine, taps):
    graph, _ = capture(lambda *tensors: [two_layers(*tensors)], *two_layer_leaves(16, taps))
    return [
        step
        for step in plan_program(Plan(graph).planned_graph, {}, machine, 2).program.steps
        if isinstance(step, Kernel)
    ]


def test_a_chain_of_convolutions_has_no_barrier_inside(machine):
    names = [[type(task.routine).__name__ for task in kernel.tasks] for kernel in planned_kernels(machine, 2)]
    assert max(each.count("Contract") for each in names) == 2


def test_generates_convolutions_for_aarch64():
    target = Target("aarch64-unknown-linux-gnu", "generic", "+neon", Machine(16, 32))
    routines = [task.routine for kernel in planned_kernels(target.machine, 3) for task in kernel.tasks]
    assert all(target.emit_object(unit.source).startswith(b"\x7fELF") for unit in emit_routines(routines))
