"""Common calls dispatch few ops, and the shortcuts that small operands take give what the general code does."""

import math
from unittest import mock

import numpy as np
import pytest
import torch
from support.comparison import assert_same
from support.deferred import agrees_with_eager, fresh_deferred

import rushlight
from rushlight._jit.deferred.recording import Recorder
from rushlight.distributions import Categorical
from rushlight.nn import functional

CALLS = {
    "embedding": (lambda x, index: functional.embedding(index, x), 2),
    "rows": (lambda x, index: x[index], 2),
    "columns": (lambda x, index: x[:, [-1]], 2),
    "index_select": (lambda x, index: x.index_select(1, index), 2),
    "index_add": (lambda x, index: x.index_add(1, index, x), 2),
    "elements": (lambda x, index: x[index, index], 3),
    "stack": (lambda x, index: rushlight.stack([x, x], 1), 1),
    "argmax": (lambda x, index: x.argmax(1), 1),
    "logsumexp": (lambda x, index: x.logsumexp(1), 1),
    "arange": (lambda x, index: rushlight.arange(3, 7), 0),
    "rand": (lambda x, index: rushlight.rand(4), 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_common_call_dispatches_few_ops(name):
    call, count = CALLS[name]
    x, index = rushlight.ones(3, 3), rushlight.tensor([2, 0, 2])
    with fresh_deferred(), mock.patch.object(Recorder, "record", autospec=True, side_effect=Recorder.record) as record:
        call(x, index)
    assert record.call_count == count


def test_negative_indices_count_from_the_end_in_machine_code_at_any_size():
    def program():
        for rows in (4, 7, 5, 9, 6, 11):
            x = rushlight.arange(rows * 3.0).view(rows, 3).requires_grad_()
            picked = x[rushlight.tensor([-1, 0, -rows, -1])] + x[:, [-1, 0, -3]][:4]
            (picked * picked).sum().backward()
            yield picked, x.grad

    assert agrees_with_eager(program).native_flushes


def test_an_index_that_numpy_changes_after_the_lookup_does_not_move_the_gradient():
    places, x = np.array([0, 1]), rushlight.ones(3, requires_grad=True)
    picked = x[rushlight.from_numpy(places)]
    places[:] = 99
    picked.sum().backward()
    assert x.grad.tolist() == [1, 1, 0]


def test_a_sparse_gradient_keeps_its_rows_when_the_indices_are_reused():
    index, weight = rushlight.tensor([2]), rushlight.ones(3, 1, requires_grad=True)
    (grad,) = rushlight.autograd.grad(functional.embedding(index, weight, sparse=True).sum(), weight)
    index.zero_()
    assert grad.to_dense().tolist() == [[0], [0], [1]]


def test_small_draws_keep_their_place_among_pending_large_ones():
    def program(library=rushlight):
        for _ in range(5):
            yield library.rand(3), library.randn(3), library.rand(5000), library.randn(1), library.randint(9, (2,))

    agrees_with_eager(program)
    torch.manual_seed(1), rushlight.manual_seed(1)
    with fresh_deferred():
        got = list(program())
    assert_same(got, list(program(torch)))


@pytest.mark.parametrize(
    "row", [[1, 2, 4], [5, 5, 5], [1e4, 1e4 + 1, 1e4], [1e30, -1e30, 0], [1, math.inf, 2], [1, math.nan, 2]]
)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: functional.layer_norm(x, (3,)),
        lambda x: x.softmax(-1),
        lambda x: x.log_softmax(-1),
        lambda x: x.std(-1),
        lambda x: x.topk(2).indices,
    ],
)
def test_a_lone_row_gives_what_it_does_in_a_batch(function, row):
    batch = rushlight.tensor([row, row], dtype=rushlight.float32)
    np.testing.assert_allclose(function(batch[:1]).numpy(), function(batch)[:1].numpy(), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("action", [0, 2, [0, 2]])
def test_a_log_probability_is_the_same_before_and_after_the_logits_are_computed(action):
    def results(has_logits):
        weights = rushlight.tensor([0.0, 1, 3]).repeat(*np.shape(action), 1).requires_grad_()
        distribution = Categorical(weights)
        if has_logits:
            assert distribution.logits.shape == weights.shape
        found = distribution.log_prob(rushlight.tensor(action))
        return found, *rushlight.autograd.grad(found.sum(), weights)

    assert_same(results(False), results(True))
