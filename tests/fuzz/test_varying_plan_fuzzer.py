"""Random chains of ops on sizes that vary, planned for any estimates and cut into blocks however small they are."""

import contextlib
import dataclasses
import random

import pytest
from support import guard_pages
from support.varying import Varying

import rushlight as torch
import rushlight.nn.functional as F
from rushlight._backends.cpu import plan
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.loops import grouping
from rushlight._backends.loops.machine import Machine
from rushlight._backends.placement import Placement
from rushlight._core.sizes import upper_bound


def along(axis, index):
    return (slice(None),) * axis + (index,)


def doubled_in_part(x, axis, at, choose):
    x = x.clone()
    x[along(axis, choose.choice([0, -1, slice(None, None, 2)]))] *= 2
    return x


def product(x, *_):
    return (x @ x.mT @ x * 0.01).tanh() if x.ndim > 1 and upper_bound(x.shape[-2]) < 500 else x * 2


STEPS = (
    lambda x, axis, at, choose: x.permute(choose.sample(range(x.ndim), x.ndim)),
    lambda x, axis, at, choose: choose.choice([x.flatten(axis), x.flatten(0, axis)]),
    lambda x, axis, at, choose: x[along(axis, choose.choice([slice(None, None, 2), slice(1), slice(-1, None)]))],
    lambda x, axis, at, choose: x - x.mean(sorted({axis, choose.randrange(x.ndim)}), True),
    lambda x, axis, at, _: x.index_select(axis, at % x.shape[axis]),
    lambda x, axis, at, _: x.index_add(axis, at % x.shape[axis], x.index_select(axis, at * 3 % x.shape[axis])),
    lambda x, axis, *_: x.sum(axis, x.ndim == 1) * 0.1,
    lambda x, axis, *_: x.softmax(axis),
    lambda x, axis, *_: torch.cat([x, x.sin()], axis),
    lambda x, axis, *_: x.cumsum(axis) / x.shape[axis],
    lambda x, axis, *_: x.flip(axis) * x.roll(1, axis),
    lambda x, axis, *_: x / (1 + x.abs().logsumexp(axis, True)),
    lambda x, *_: F.pad(x, (1, 2)) * x.mean(),
    doubled_in_part,
    product,
)


def chain(seed):
    def function(*inputs):
        choose, (*values, at) = random.Random(seed), inputs
        for _ in range(choose.randint(3, 9)):
            x = values[-1] if choose.random() < 0.6 else choose.choice(values)
            values.append(choose.choice(STEPS)(x, choose.randrange(x.ndim), at, choose))
        updated = values[0].detach().clone()
        updated[choose.choice([0, ...])] += values[-1].detach().mean()
        return updated, values[-1], choose.choice(values[3:])

    return function


@pytest.mark.parametrize("seed", range(30))
def test_a_random_plan_agrees_with_eager_mode_at_other_sizes(seed, monkeypatch):
    choose = random.Random(seed)
    target = dataclasses.replace(host(), machine=choose.choice([Machine(16, 16), Machine(32, 16), Machine(64, 32)]))
    monkeypatch.setattr(plan, "host", lambda: target)
    monkeypatch.setattr(plan.Plan, "_keys", lambda *_: ())
    monkeypatch.setattr(grouping, "WORTH_THREADS", choose.choice([1, 200, 8000]))
    monkeypatch.setattr(grouping, "BLOCK_COST", choose.choice([10, 150_000]))
    symbols = {name: (choose.randint(3, 9), 2, 70, choose.choice([2, 8, 32, 70])) for name in "nmk"}
    shapes = ("n", "m"), ("n", choose.choice([5, 16, 64]), "m"), ("m", choose.choice([3, 32, 300]))
    inputs = *[(shape, torch.float64) for shape in shapes], (("k",), torch.int64)
    traced = Varying(chain(seed), *inputs, below=50, grad=seed % 3 > 0, evaluator="reference", **symbols)
    sizes = [{name: choose.choice([3, 4, 7, 8, 9, 15, 16, 17, 33]) for name in symbols} for _ in range(4)]
    with guard_pages.guard_pages() if guard_pages.AVAILABLE else contextlib.nullcontext():
        traced.executable = Placement().compile(traced.graph, {0: 0})
        holds = traced.scope.checker()
        served = [each for each in sizes if holds(*each.values())]
        assert served
        for each in served:
            traced.check(**each)
