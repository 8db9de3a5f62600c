"""Maps that are merged across concatenations, copies and the backward pass."""

import pytest
from support.tracing import checked_plan, normal

import rushlight
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("machine")


def test_the_pieces_of_a_concatenation_go_straight_to_where_a_copy_would_move_them():
    def packed(*heads):
        return [rushlight.stack([each * 2 for each in heads]).permute(1, 3, 0, 2, 4).reshape(5, 7, -1)]

    assert checked_plan(packed, *(normal(5, 2, 7, 16, seed=seed) for seed in range(3))).kernel_count == 1


def test_gates_that_are_split_and_joined_are_one_loop():
    def cell(x, y):
        first, second = (x + y).chunk(2, 1)
        return [rushlight.cat([first.sigmoid() * second, second.tanh()], 1)]

    assert checked_plan(cell, normal(6, 80), normal(6, 80, seed=1)).kernel_count == 1


@pytest.mark.parametrize("shift", [0, 1, 15, 16, 17, 32])
def test_writes_that_may_overlap_keep_their_order(shift):
    def overlapping(x, y):
        z = x.clone()
        z[:, :16] = y.exp()
        z[:, shift : shift + 16] = z[:, 1:17] + y
        z[:, 16:32] = y * 3
        return [z.view(2, 3, 48).transpose(0, 1).contiguous() + 0, z]

    checked_plan(overlapping, normal(6, 48), normal(6, 16))


@pytest.mark.parametrize("activation", [F.gelu, F.silu, lambda x: F.gelu(x, approximate="tanh")])
def test_an_activation_keeps_only_its_slope_for_the_backward_pass(activation):
    def step(x, first, second):
        y = activation(x @ first) @ second
        return list(rushlight.autograd.grad(y, x, y - y.mean(0)))

    plan = checked_plan(step, normal(64, 8).requires_grad_(), normal(8, 512) / 3, normal(512, 8) / 20)
    assert plan.program.arena_bytes < 1.5 * 64 * 512 * 4


@pytest.mark.parametrize("classes", [1500, 5003])
def test_a_wide_cross_entropy_passes_over_its_logits_three_times_and_stores_no_more(classes):
    labels = rushlight.arange(40) * 37
    labels[3] = -100

    def step(x):
        loss = F.cross_entropy(x, labels)
        return [loss, *rushlight.autograd.grad(loss * 40, x)]

    x = normal(40, classes) * 20
    x[:, 5] = -1e4
    program = checked_plan(step, x.requires_grad_()).program
    assert program.arena_bytes + program.scratch_bytes < classes * 4
    assert sum(classes in getattr(task.routine, "shape", ()) for task in program.tasks) == 3
