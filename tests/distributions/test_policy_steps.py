"""What a policy does at each step, which takes ops of its own."""

import contextlib
import math

import pytest
import torch
from support.comparison import assert_same

import rushlight

MODES = pytest.mark.parametrize("mode", [contextlib.nullcontext, rushlight.deferred])


@MODES
@pytest.mark.parametrize("batch", [(), (5,), (2, 3)])
@pytest.mark.parametrize("given", ["probs", "logits"])
def test_draws_and_their_gradients_are_pytorchs(mode, batch, given):
    def run(t):
        t.manual_seed(0)
        weights = (t.rand(*batch, 4) * t.tensor([1.0, 0.0, 1.0, 2.0])).requires_grad_()
        actions, total = [], 0
        for _ in range(12):
            policy = t.distributions.Categorical(**{given: weights * 2})
            actions.append(policy.sample())
            total = total + policy.log_prob(actions[-1]) + policy.log_prob(t.tensor(1))
        total.sum().backward()
        return t.stack(actions, -1), total, weights.grad

    with mode():
        assert_same(run(rushlight), run(torch))


@MODES
@pytest.mark.parametrize("dtype", [rushlight.float32, rushlight.float64, rushlight.bfloat16])
@pytest.mark.parametrize("row", [[0.5, math.nan], [2.0, -1.0], [math.inf, 1.0], [0.0, 0.0]])
def test_bad_probabilities_are_refused_at_their_line(mode, dtype, row):
    with mode():
        probs = rushlight.tensor([[0.5, 0.5], row], dtype=dtype) * 1
        with pytest.raises(ValueError, match=r"Simplex.*at index \[1\]"):
            rushlight.distributions.Categorical(probs)
        unchecked = rushlight.distributions.Categorical(probs, validate_args=False)
        with pytest.raises(RuntimeError, match="weight"):
            unchecked.sample()
        with pytest.raises(RuntimeError, match="index 2 is out of bounds"):
            unchecked.log_prob(rushlight.tensor([0, 2]))


@MODES
@pytest.mark.parametrize(("action", "words"), [([0, 3], "found 3"), ([-1, 0], "found -1"), ([0, 1, 2], "broadcast")])
def test_a_bad_action_fails_validation(mode, action, words):
    with mode(), pytest.raises(ValueError, match=words):
        rushlight.distributions.Categorical(logits=rushlight.ones(2, 3)).log_prob(rushlight.tensor(action) * 1)


@MODES
@pytest.mark.parametrize("bad", [-1.0, math.nan])
def test_a_bad_deviation_is_refused_wherever_it_is(mode, bad):
    with mode():
        scale = rushlight.tensor([[1.0, bad], [2.0, 3.0]], requires_grad=True).t() * 1
        with pytest.raises(ValueError, match=f"scale .* found {bad}"):
            rushlight.distributions.Normal(0.0, scale)
        with pytest.raises(RuntimeError, match=f"std must not be negative, got {bad}"):
            rushlight.normal(0.0, scale)
