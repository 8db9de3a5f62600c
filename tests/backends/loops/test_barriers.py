"""Threads meet at the end of each kernel that they share, so a count that rises is time lost in a small step."""

import pytest
from support.tracing import checked_plan, normal

import rushlight
from rushlight._backends.loops.matmul.routines import Multiply
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("machine")

ACTIONS = rushlight.arange(256) * 7 % 6


def policy_loss(scores):
    advantage = normal(256)
    chosen = scores.log_softmax(-1).gather(1, ACTIONS[:, None])[:, 0]
    return (chosen * (advantage - advantage.mean()) / advantage.std()).mean()


@pytest.mark.parametrize("loss_of", [policy_loss, lambda scores: F.cross_entropy(scores, ACTIONS)])
def test_a_thread_takes_its_rows_forward_through_a_mean_loss_and_back(loss_of, threads):
    def step(x, first, second):
        loss = loss_of((x @ first).tanh() @ second)
        return [loss, *rushlight.autograd.grad(loss, x)]

    threads(2)
    plan = checked_plan(step, normal(256, 64).requires_grad_(), normal(64, 64) / 8, normal(64, 6))
    assert sum(any(type(task.routine) is Multiply for task in each.tasks) for each in plan.program.steps) == 1


@pytest.mark.parametrize("picks", [1, 5])
def test_rows_scatter_side_by_side_with_repeats_and_in_order(picks):
    index = (normal(2048, picks).abs() * 2).long().clamp(max=5)
    checked_plan(
        lambda x, y: [x.scatter_add(1, index, y).tanh().gather(1, index), x.t().scatter_add(0, index.t(), y.t())],
        normal(2048, 6),
        normal(2048, picks, seed=1),
    )


def test_a_tall_chain_of_layers_keeps_its_activations_in_cache(threads):
    def step(x, first, second):
        return [F.linear(F.linear(x, first).relu(), second) + x]

    threads(2)
    plan = checked_plan(step, normal(16384, 16), normal(256, 16) / 4, normal(16, 256) / 16)
    assert plan.program.arena_bytes + plan.program.scratch_bytes < 1 << 20
