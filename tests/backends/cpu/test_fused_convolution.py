"""Convolutions that pack their weight as they go, and what is fused with the layers after them."""

import numpy as np
import pytest
from support.tracing import assert_arrays_close, capture, checked_plan, normal
from support.varying import Varying

import rushlight
from rushlight import nn
from rushlight._backends.cpu.codegen.routines import emit_routines
from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_program
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("fenced_plans")


def contractions(plan):
    return [task.routine for task in plan.program.tasks if type(task.routine).__name__ == "Contract"]


def channels_last(step):
    """A graph's outputs are row-major, so these need no stage that transposes."""
    return lambda *tensors: [each.movedim(1, -1) if each.ndim > 1 else each for each in step(*tensors)]


# The input's shape, the weight's, and the options.
STREAMED = {
    "uneven_blocks": ((1, 661, 5, 3), (67, 661, 1, 1), {}),
    "borders": ((1, 83, 7, 7), (131, 83, 3, 3), {"padding": 1}),
    "several_areas": ((1, 40, 45, 41), (64, 40, 3, 3), {"padding": 2, "stride": 2, "dilation": 2}),
    "several_images": ((7, 37, 8, 7), (80, 37, 2, 3), {"padding": (0, 4)}),
    "groups": ((2, 51, 6, 6), (3 * 66, 17, 5, 5), {"padding": 2, "groups": 3}),
    "one_pixel": ((1, 400, 1, 1), (65, 400, 1, 1), {}),
}


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize("name", STREAMED)
def test_a_large_weight_is_packed_block_by_block(name):
    x, weight, options = STREAMED[name]
    dtype = np.float64 if name == "borders" else np.float32
    tensors = (normal(*shape, dtype=dtype) for shape in (x, weight, weight[:1]))
    step = channels_last(lambda *each: [F.conv2d(*each, **options).relu() + 1])
    (routine,) = contractions(checked_plan(step, *tensors))
    assert routine.streams and routine.epilogue


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16, rushlight.int32], ids=str)
def test_a_weight_of_another_dtype_is_streamed(dtype):
    x, weight = (normal(*shape).round().to(dtype) for shape in [(1, 75, 5, 4), (70, 75, 2, 2)])
    (routine,) = contractions(checked_plan(lambda *each: [F.conv2d(*each)], x, weight))
    assert routine.streams and bool(routine.halves) == dtype.is_floating_point


def test_a_weight_that_autocast_casts_is_rounded_as_it_is_streamed():
    x, weight = normal(1, 75, 5, 4).round(), normal(70, 75, 2, 2).sign() * 1.003
    graph, inputs = capture(rushlight.autocast("cpu")(lambda *each: [F.conv2d(*each).float()]), x, weight)
    plan = Plan(graph)
    assert contractions(plan)[0].halves.is_cast
    np.testing.assert_array_equal(plan(inputs)[0], F.conv2d(x, weight.sign()).numpy())


def test_a_weight_that_numpy_writes_is_seen_by_the_next_call():
    layer, x = nn.Conv2d(64, 64, 3).requires_grad_(False), normal(1, 64, 7, 7)
    compiled, weight = rushlight.compile(layer, fullgraph=True), layer.weight.numpy()
    for step in range(5):
        weight[step] += 1
        assert_arrays_close([compiled(x).numpy()], [layer(x).numpy()])


def block(x, weight, other, mean, var):
    return (F.batch_norm(F.conv2d(x, weight, padding=1), mean, var.exp(), var, mean) + other).relu()


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize(("images", "filters"), [(1, 2), (9, 7), (2, 70)])
def test_a_batch_norm_a_residual_and_an_activation_are_one_epilogue(images, filters):
    @channels_last
    def step(x, weight, *statistics):
        return [block(x, weight, F.conv2d(x, weight.flip(2), padding=1), *statistics)]

    x = normal(images, 16, 9, 5)
    x[0, 3, 4, 2], x[0, 5, 0, 0] = np.nan, np.inf
    plan = checked_plan(step, x, normal(filters, 16, 3, 3), normal(filters), normal(filters, seed=1))
    assert sorted(bool(each.epilogue) for each in contractions(plan)) == [False, True]


@pytest.mark.parametrize("activation", [F.silu, F.gelu, F.hardswish, F.relu6, F.leaky_relu, rushlight.tanh])
def test_activations_in_depthwise_and_transposed_convolutions(activation):
    @channels_last
    def step(x, first, second, scale):
        x = activation(F.conv2d(x, first, padding=1, groups=21))
        return [activation(F.conv_transpose2d(x, second, stride=2) * scale)]

    plan = checked_plan(step, normal(3, 21, 6, 5), normal(21, 1, 3, 3), normal(21, 19, 1, 3), normal())
    assert all(each.epilogue for each in contractions(plan))


def test_the_gradient_of_an_activation_is_an_epilogue_too():
    def step(x, first, second):
        result = F.conv2d(F.conv2d(x, first).relu(), second)
        return rushlight.autograd.grad(result, first, result.detach())

    plan = checked_plan(step, normal(4, 5, 9, 9), normal(18, 5, 3, 3).requires_grad_(), normal(7, 18, 3, 3))
    assert sum(bool(each.epilogue) for each in contractions(plan)) == 2


@pytest.mark.parametrize(
    "after",
    [
        lambda y, other: [y.relu(), y.sum()],
        lambda y, other: [y + y.flip(1)],
        lambda y, other: [y + y.transpose(2, 3)],
        lambda y, other: [y * y[:1, :, :1, :1]],
        lambda y, other: [y * y[0, 0, 0, 0]],
        lambda y, other: [y[:, :, 1:].relu()],
        lambda y, other: [y + other],
        lambda y, other: [y + other[:, :, :1, :1]],
        lambda y, other: [y + other[:1, :1, :1]],
        lambda y, other: [y.where(other[:1, :, :1, :1] > 0, -0.0)],
        lambda y, other: [y + rushlight.arange(6)[:, None, None]],
        lambda y, other: [y.double().square().float()],
        lambda y, other: [y > 0],
        lambda y, other: [other.copy_(y.relu())],
    ],
)
def test_whatever_follows_a_convolution_is_right(after):
    checked_plan(
        channels_last(lambda x, weight, other: after(F.conv2d(x, weight), other)),
        *(normal(2, 4, 7, 7), normal(6, 4, 2, 2), normal(2, 6, 6, 6)),
    )


def test_an_epilogue_takes_any_number_of_images_of_any_size():
    def step(x, weight, mean, var):
        return block(x, weight, F.conv2d(x, weight.flip(2), padding=1), mean, var).movedim(1, -1)

    shapes = ("images", 40, "height", "width"), (70, 40, 3, 3), (70,), (70,)
    varying = Varying(step, *shapes, images=(3, 2, 9), height=(7, 2, 40), width=(6, 2, 40))
    assert any(each.epilogue and each.streams for each in contractions(varying.executable))
    for images, height, width in [(2, 2, 2), (9, 7, 8), (3, 40, 39)]:
        varying.check(images=images, height=height, width=width)


@pytest.mark.parametrize("window", [(2,), (3, 2, 1), (2, 1, 1)])
def test_the_gradient_of_a_pooled_relu_needs_only_the_maxima(window):
    def step(x, grad):
        pooled = F.max_pool2d(x.relu(), *window)
        return [pooled, *rushlight.autograd.grad(pooled, x, grad[..., : pooled.shape[-2], : pooled.shape[-1]])]

    x, grad = (normal(2, 3, 7, 8) - 0.8).round(), normal(2, 3, 8, 9)
    x[0, 0, 2, 2], x[1, 1], grad[1, 1] = np.nan, -1, np.inf
    graph = checked_plan(step, x.requires_grad_(), grad).planned_graph
    assert all(node.results[0].shape != x.shape for node in graph.nodes if node.op.name == "ne")


def test_generates_streaming_and_epilogues_for_aarch64():
    def step(x, first, second):
        return [F.conv2d(F.silu(F.conv2d(x, first)), second).relu().movedim(1, -1)]

    graph = checked_plan(step, normal(1, 40, 20, 20), normal(64, 40, 3, 3), normal(4, 64, 1, 1)).planned_graph
    target = Target("aarch64-unknown-linux-gnu", "generic", "+neon", Machine(16, 32))
    routines = [task.routine for task in plan_program(graph, {}, target.machine, 2).program.tasks]
    assert all(target.emit_object(unit.source).startswith(b"\x7fELF") for unit in emit_routines(routines))
