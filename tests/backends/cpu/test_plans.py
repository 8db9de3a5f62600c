"""Native plans against the reference evaluator, on what each step of the planner could get wrong."""

import numpy as np
import pytest
from support.tracing import assert_arrays_close, capture, checked_plan, normal

import rushlight
from rushlight._backends.cpu.codegen.routines import emit_routines
from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.planner import plan_program
from rushlight._backends.loops.program import SCRATCH, Kernel
from rushlight._ir.interpreter import interpret
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("machine")


def every_reduction(x):
    dims = [*range(x.ndim), tuple(range(x.ndim)), (0, x.ndim - 1)]
    return [result for dim in dims for result in (x.sum(dim), x.amax(dim), (x * 5).to(rushlight.int8).amin(dim))]


@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (9, 17), (3, 33, 5), (4099, 2), (2, 4099), (131, 67)], ids=str)
def test_maps_and_reductions(shape):
    def step(x):
        return [x.tanh() * x[:1], x.transpose(0, -1).exp().contiguous(), (x > 0).any(-1), *every_reduction(x)]

    checked_plan(step, normal(*shape))


def transformer_step(x, weight, tokens):
    hidden = F.layer_norm(x + weight[tokens], x.shape[-1:])
    q = F.gelu(F.linear(hidden, weight)).unflatten(-1, (2, -1)).transpose(1, 2)
    mixed = F.scaled_dot_product_attention(q, q, q, is_causal=True).transpose(1, 2).flatten(-2)
    loss = F.cross_entropy(mixed.flatten(0, 1), tokens.flatten())
    return [loss, *rushlight.autograd.grad(loss, [x, weight])]


def transformer_inputs(batch):
    tokens = rushlight.from_numpy(np.random.default_rng(0).integers(0, 48, (batch, 32)))
    return normal(batch, 32, 48).requires_grad_(), (normal(48, 48) / 7).requires_grad_(), tokens


@pytest.mark.parametrize("batch", [8, 13])
def test_results_are_bit_equal_for_any_thread_count(batch, threads):
    graph, inputs = capture(transformer_step, *transformer_inputs(batch))
    results = []
    for planned_for, run_on in [(1, 1), (2, 2), (5, 3)]:
        threads(planned_for)
        plan = Plan(graph)
        threads(run_on)
        results.append(plan(inputs))
    assert_arrays_close(results[0], interpret(graph, inputs))
    assert all([each.tobytes() for each in result] == [each.tobytes() for each in results[0]] for result in results)


def test_generates_code_for_aarch64():
    target = Target("aarch64-unknown-linux-gnu", "generic", "+neon", Machine(16, 32))
    graph = checked_plan(transformer_step, *transformer_inputs(2)).planned_graph
    steps = plan_program(graph, {}, target.machine, threads=2).program.steps
    (unit,) = emit_routines([task.routine for step in steps for task in step.tasks])
    assert target.emit_object(unit.source)[18:20] == (183).to_bytes(2, "little")  # the ELF header's number for AArch64


def test_a_row_wise_chain_is_one_parallel_kernel_with_its_intermediates_in_scratch(threads):
    threads(2)
    weights = [normal(64, 64, seed=seed) / 8 for seed in range(2)]
    plan = checked_plan(lambda x: [((x @ weights[0]).tanh() @ weights[1]).softmax(-1)], normal(256, 64))
    (kernel,) = [step for step in plan.program.steps if isinstance(step, Kernel) and step.blocks > 1]
    assert len(kernel.tasks) == plan.kernel_count
    assert any(operand.slot == SCRATCH for task in kernel.tasks for operand in task.operands)
    assert plan.program.arena_bytes == 0


@pytest.mark.parametrize("rows", [512, 1000, 1009])
def test_a_small_product_over_many_rows(rows):
    checked_plan(lambda grad, x: [grad.t() @ x, x.t().contiguous() @ grad], normal(rows, 5), normal(rows, 19))


@pytest.mark.parametrize("rows", [4096, 4099])
def test_a_weights_gradient_over_many_rows_copies_neither_operand(rows):
    plan = checked_plan(lambda grad, x: [grad.t() @ x], normal(rows, 70), normal(rows, 160))
    assert plan.program.arena_bytes < rows * 160 * 4 // 2


def test_a_row_times_a_large_matrix_is_summed_in_chunks():
    def step(x, weight, bias):
        return [x @ weight + bias, x.exp() @ weight]

    plan = checked_plan(step, normal(1, 520) / 20, normal(520, 1021), normal(1021))
    assert [task.sizes[2] for task in plan.program.tasks if type(task.routine).__name__ == "Multiply"] == [65, 65]


def test_the_arena_reuses_the_memory_of_dead_values():
    def chain(x):
        for _ in range(20):
            x = x.tanh() @ x.t()
        return [x]

    size = 192  # whole tiles at every vector width, so that a packed operand is no larger than the others
    assert checked_plan(chain, normal(size, size) / 50).program.arena_bytes <= 4 * size * size * 4


def test_an_op_with_no_native_code_runs_within_the_plan():
    plan = checked_plan(lambda x: [each * 2 for each in x.exp().t().kthvalue(2)], normal(5, 7))
    assert plan.fallback_ops == ("place_of_rank",)


@pytest.mark.parametrize("dtype", [rushlight.bfloat16, rushlight.float16], ids=str)
def test_a_scatter_is_kept_when_a_later_stage_joins_the_one_that_made_its_base(dtype):
    def step(x, index, new):
        scattered = x.index_add(0, index, new)
        return [x.float().sum() + 1, scattered * 2]

    checked_plan(step, normal(35).to(dtype), rushlight.tensor([3, 3, 9]), rushlight.full((3,), 50.0, dtype=dtype))


def run_with_updates(function, *tensors):
    """Run a plan whose outputs replace its first parameters, and give whether it succeeded and their contents."""
    graph, inputs = capture(function, *tensors)
    plan = Plan(graph, {index: index for index in range(len(graph.outputs))})
    binding = plan.bind()
    binding.inputs[:] = [array.ctypes.data for array in inputs]
    return binding.run(), inputs[: len(graph.outputs)]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: [y, x],
        lambda x, y: [x + y, x - y],
        lambda x, y: [x.t() + 1, y.flip(0) * x],
        lambda x, y: [x - x.mean(0), y / x[0]],
        lambda x, y: [x @ x, x * 2],
        lambda x, y: [x, x],
        lambda x, y: [rushlight.cat([x[1:], y[:1]]), y.index_add(0, rushlight.tensor([1, 1]), y[:2])],
    ],
)
def test_updates_in_place_never_read_what_they_have_overwritten(function):
    tensors = normal(37, 37), normal(37, 37, seed=1)
    succeeded, updated = run_with_updates(function, *tensors)
    assert succeeded
    assert_arrays_close(updated, [each.numpy() for each in function(*tensors)])


@pytest.mark.parametrize("fails", [lambda x, index: x[index], lambda x, index: index // (index - 10**9)])
def test_a_failed_check_leaves_the_parameters_untouched(fails):
    def step(x, y, index):
        return [x + 1, y * fails(x + 1, index).sum()]

    tensors = normal(40_000), normal(3), rushlight.tensor([0, 10**9])
    succeeded, updated = run_with_updates(step, *tensors)
    assert not succeeded
    assert [each.tobytes() for each in updated] == [each.numpy().tobytes() for each in tensors[:2]]


def test_a_failed_check_is_raised_with_its_value_and_line():
    graph, inputs = capture(lambda x, index: [x[index]], normal(3), rushlight.tensor([0, 7]))
    with pytest.raises(IndexError, match=r"index 7 is out of bounds(.|\n)*test_plans.py"):
        Plan(graph)(inputs)


def test_a_long_sum_stays_accurate_along_either_axis():
    graph, inputs = capture(lambda x: [x.sum(0), x.t().contiguous().sum(1)], rushlight.full((1_000_003, 3), 0.7))
    np.testing.assert_allclose(Plan(graph)(inputs), 1_000_003 * 0.7, rtol=5e-6)
