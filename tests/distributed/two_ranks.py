"""The checks that need two ranks. One launch runs them all, and each rank writes down how each one went."""

import contextlib
import copy
import json
import os
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest

import rushlight as torch
from rushlight import distributed as dist
from rushlight import nn
from rushlight._core.threads import usable_processors
from rushlight.utils.checkpoint import checkpoint
from rushlight.utils.data import DistributedSampler

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_allclose(ours.detach().numpy(), theirs.detach().numpy(), atol=1e-5, rtol=0)


def gathered(value):
    values = [None, None]
    dist.all_gather_object(values, value)
    return values


@check
def ranks_know_their_places(rank):
    assert gathered(rank) == [0, 1]
    assert (dist.get_world_size(), dist.get_backend(), dist.group.WORLD.rank()) == (2, "gloo", rank)
    assert [os.environ[name] for name in ("LOCAL_RANK", "LOCAL_WORLD_SIZE")] == [str(rank), "2"]
    assert torch.get_num_threads() == max(1, usable_processors() // 2)
    assert list(DistributedSampler(range(5), shuffle=False)) == [[0, 2, 4], [1, 3, 0]][rank]


@check
def every_reduction(rank):
    expected = {"SUM": [9, 17], "PRODUCT": [18, 60], "MIN": [3, 5], "MAX": [6, 12]}
    by_kind = {True: {"AVG": [4.5, 8.5]}, False: {"BAND": [2, 4], "BOR": [7, 13], "BXOR": [5, 9]}}
    for dtype in (torch.float32, torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.uint8):
        for name, values in (expected | by_kind[dtype.is_floating_point]).items():
            x = torch.tensor([[3, 12], [6, 5]][rank], dtype=dtype)
            assert dist.all_reduce(x, op=getattr(dist.ReduceOp, name)) is None
            assert x.tolist() == values, (dtype, name)
    flags, waves, loss = torch.tensor([True, rank == 0, False]), torch.tensor([1 + rank * 2j]), torch.ones(())
    columns, empty = torch.ones(2, 3), torch.ones(0, 2)
    for x in (flags, waves, loss.requires_grad_(), columns[:, 1], empty):
        assert dist.all_reduce(x, async_op=True).wait()
    assert (flags.tolist(), waves.tolist(), loss.item()) == ([True, True, False], [2 + 2j], 2)
    assert columns.tolist() == [[1, 2, 1]] * 2


@check
def every_rank_gets_the_same_bits(rank):
    nan = float("nan")
    own = [[1.0, nan, 0.0, -0.0, nan], [nan, 1.0, -0.0, 0.0, -nan]][rank]
    for name in ("SUM", "AVG", "PRODUCT", "MIN", "MAX"):
        for x in (torch.tensor(own), torch.tensor(own * 9000).double(), torch.tensor(own[:1]).half()):
            dist.all_reduce(x, getattr(dist.ReduceOp, name))
            assert len(set(gathered(x.numpy().tobytes()))) == 1, name
            assert x.isnan().tolist() == ([True, True, False, False, True] * 9000)[: len(x)], name


@check
def tensors_larger_than_a_message(rank):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rushlight.distributed._mpi._MOST_BYTES", 16)
        rows = torch.arange(22.0).view(2, 11)
        total, sent, stacked = rows[rank].clone(), rows[rank].clone(), torch.zeros(2, 11)
        dist.all_reduce(total)
        dist.broadcast(sent, src=1)
        dist.all_gather_into_tensor(stacked, rows[rank])
    assert total.equal(rows.sum(0)) and sent.equal(rows[1]) and stacked.equal(rows)


@check
def destroyed_groups_free_their_communicators(rank):
    for ranks in ([0, 1], [1]):
        for _ in range(2100):  # MPICH has 2,048
            dist.destroy_process_group(dist.new_group(ranks))
    assert gathered(rank) == [0, 1]


@check
def roots_and_gathering(rank):
    total, sent = torch.tensor(rank + 1.0), torch.arange(6).view(2, 3).t().bfloat16() * rank
    dist.reduce(total, dst=1)
    dist.broadcast(sent, src=1)
    assert (total.item(), sent.tolist()) == ([1, 3][rank], [[0, 3], [1, 4], [2, 5]])
    own, both = torch.tensor([rank, 7]), [[0, 7], [1, 7]]
    rows, stacked, joined = [own * 0, own * 0], own.new_zeros(2, 2), own.new_zeros(4)
    dist.all_gather(rows, own)
    dist.all_gather_into_tensor(stacked, own)
    dist.all_gather_into_tensor(joined, own)
    assert [row.tolist() for row in rows] == stacked.tolist() == joined.view(2, 2).tolist() == both
    dist.all_gather_into_tensor(flat := own.new_zeros(4), own[None])
    assert flat.equal(joined)
    rows = [own * 0, own * 0] if rank == 0 else None
    dist.gather(own, rows)
    assert rank or [row.tolist() for row in rows] == both


@check
def objects(rank):
    assert gathered({"text": "x" * 1000 * rank}) == [{"text": ""}, {"text": "x" * 1000}]
    items, names = ["seed", torch.ones(2)] if rank else [None, None], [None, None] if rank else None
    dist.broadcast_object_list(items, src=1)
    dist.gather_object(f"rank {rank}", names, dst=1)
    assert (items[0], items[1].tolist(), names) == ("seed", [1, 1], [None, ["rank 0", "rank 1"]][rank])


@check
def smaller_groups(rank):
    second, both, x = dist.new_group([1]), dist.new_group([1, 0]), torch.tensor(rank + 1)
    assert (dist.get_rank(second), dist.get_world_size(second)) == [(-1, -1), (0, 1)][rank]
    dist.all_reduce(x, group=second)
    dist.all_reduce(x, group=both)
    assert x.item() == 3


@check
def ranks_that_disagree_all_raise(rank):
    x = torch.ones([(2, 3), (3, 2)][rank])
    with pytest.raises(dist.DistBackendError, match=r"(?s)rank 0: .* float32\[2, 3\].*rank 1: .* float32\[3, 2\]"):
        dist.all_reduce(x)
    with pytest.raises(dist.DistBackendError, match=r"(?s)rank 0: barrier.*rank 1: broadcast from rank 0"):
        dist.broadcast(x, 0) if rank else dist.barrier()
    with pytest.raises(dist.DistBackendError, match="DistributedDataParallel of 1 tensors"):
        nn.parallel.DistributedDataParallel(nn.Linear(*x.shape, bias=False))
    assert x.sum().item() == 6 and gathered(rank) == [0, 1]


def replicas(rank, make, **options):
    """The wrapped model, which starts from other weights in each rank, and a plain one with the first rank's."""
    torch.manual_seed(rank)
    model = make()
    torch.manual_seed(0)
    return nn.parallel.DistributedDataParallel(model, **options), make()


@check
def sparse_gradients_are_averaged(rank):
    model, whole = replicas(rank, lambda: nn.Embedding(9, 2, sparse=True))
    batches = [torch.tensor([1, 4, 1]), torch.tensor([4])]
    model(batches[rank]).square().sum().backward()
    (whole(torch.cat(batches)).square().sum() / 2).backward()
    torch.testing.assert_close(model.module.weight.grad, whole.weight.grad)


def perceptron():
    return nn.Sequential(nn.Embedding(9, 6), nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 3))


def make_step(model, parts=1):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=0.01)

    def step(x, y):
        optimizer.zero_grad()
        for part, (inputs, labels) in enumerate(zip(x.chunk(parts), y.chunk(parts), strict=True), 1):
            with model.no_sync() if part < parts else contextlib.nullcontext():
                (nn.functional.cross_entropy(model(inputs), labels) / parts).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()

    return step


def assert_trains_as_one(rank, model, whole, step, steps=8, mode=contextlib.nullcontext):
    batches, reference = [(torch.randint(9, (8,)), torch.randint(3, (8,))) for _ in range(steps)], make_step(whole)
    with mode() as stats:
        for x, y in batches:
            step(x.chunk(2)[rank], y.chunk(2)[rank])
    for x, y in batches:
        reference(x, y)
    assert_close(model.parameters(), whole.parameters())
    return stats


@check
def eager_training_in_small_buckets(rank):
    model, whole = replicas(rank, perceptron, bucket_cap_mb=200 / 2**20)
    model = copy.deepcopy(model)
    assert_trains_as_one(rank, model, whole, make_step(model))
    assert list(model.state_dict()) == [f"module.{name}" for name in whole.state_dict()]


@check
def compiled_training_with_accumulation(rank):
    model, whole = replicas(rank, perceptron)
    step = torch.compile(make_step(model, parts=2), fullgraph=True)
    assert_trains_as_one(rank, model, whole, step)
    assert step.stats.native_calls >= 4, step.stats
    assert (step.stats.compiles, step.stats.fallback_ops) == (1, ("group_reduce",)), step.stats
    if rank == 0:
        assert "group_reduce" in str(torch.explain(step))  # which must not wait for the other rank


@check
def training_a_compiled_model(rank):
    model, whole = replicas(rank, perceptron)
    model = torch.compile(model, fullgraph=True)
    assert_trains_as_one(rank, model, whole, make_step(model))
    assert model.stats.native_calls >= 5


@check
def deferred_training(rank):
    model, whole = replicas(rank, perceptron)
    assert assert_trains_as_one(rank, model, whole, make_step(model), 250, torch.deferred).native_flushes > 0


@check
def no_sync_keeps_gradients_local(rank):
    model, _ = replicas(rank, lambda: nn.Linear(1, 1, bias=False))
    with model.no_sync():
        model(torch.tensor([rank + 1.0])).backward()
    assert model.module.weight.grad.item() == rank + 1
    checkpoint(model, torch.tensor([10.0], requires_grad=True), use_reentrant=True).backward()
    assert model.module.weight.grad.item() == 11.5


@check
def gradients_are_averaged_once_for_a_forward_pass(rank):
    model, _ = replicas(rank, lambda: nn.Linear(1, 1, bias=False))
    x, weight = torch.tensor([rank + 1.0]), model.module.weight

    def gradient_of(loss):
        model.zero_grad()
        loss.backward(retain_graph=True)
        return weight.grad.item()

    loss = model(x)
    assert [gradient_of(loss), gradient_of(loss)] == [1.5, rank + 1]
    if rank == 0:
        assert gradient_of(model.module(x)) == 1
    loss = model(x)
    with model.no_sync():
        loss = loss + model(x)
    assert gradient_of(loss) == 3


class Checkpointed(nn.Sequential):
    def forward(self, x):
        return checkpoint(self[1], self[0](x), use_reentrant=True)


@check
def a_nested_backward_pass_does_not_end_the_averaging(rank):
    model, whole = replicas(rank, lambda: Checkpointed(nn.Linear(1, 1), nn.Linear(1, 1)))
    model(torch.tensor([rank + 1.0])).backward()
    whole(torch.tensor([1.5])).backward()
    assert_close([each.grad for each in model.parameters()], [each.grad for each in whole.parameters()])


@check
def buffers_follow_the_first_rank(rank):
    model, whole = replicas(rank, lambda: nn.BatchNorm1d(2))
    forward, x = torch.compile(lambda x: (model(x) + model(x)).sum().backward(), fullgraph=True), torch.randn(2, 4, 2)
    for _ in range(6):
        forward(x[rank])
        whole(x[0]), whole(x[0])
    with torch.no_grad():
        assert_close([model.eval()(x[0])], [whole.eval()(x[0])])
    assert forward.stats.native_calls >= 3


class Heads(nn.ModuleList):
    def __init__(self):
        super().__init__(nn.Linear(1, 1, bias=False) for _ in range(3))

    def forward(self, head):
        return self[head](torch.ones(1))


@check
def unused_parameters(rank):
    def gradients(model, head):
        model.zero_grad()
        model(head).backward()
        return [parameter.grad for parameter in model.parameters()]

    def listed(tensors):
        return [None if each is None else each.item() for each in tensors]

    model, _ = replicas(rank, Heads)
    assert listed(gradients(model, 1)) == [None, 1, None]
    with pytest.raises(dist.DistBackendError, match="find_unused_parameters=True"):
        gradients(model, rank)
    model, _ = replicas(rank, Heads, find_unused_parameters=True)
    compiled = torch.compile(gradients, fullgraph=True)
    for _ in range(5):
        assert listed(compiled(model, rank)) == [0.5, 0.5, None]
    assert compiled.stats.native_calls >= 2
    assert listed(compiled(model, 2 * rank)) == [0.5, None, 0.5]  # the first rank's own call is the same as before


@check
def a_collective_runs_once_when_a_later_check_fails(rank):
    table = torch.arange(4)

    @torch.compile(fullgraph=True)
    def lookup(x, index):
        total = x.clone()
        dist.all_reduce(total)
        dist.barrier()
        return total + table[index]

    for call in range(8):
        x, is_wrong = torch.tensor([call]), call == 5 and rank == 1
        with pytest.raises(IndexError) if is_wrong else contextlib.nullcontext():
            assert lookup(x, torch.tensor([9 if is_wrong else 1])).item() == 2 * call + 1
    assert lookup.stats.native_calls == 6 - rank
    with pytest.raises(dist.DistBackendError, match="rank 1: barrier"):
        dist.barrier() if rank else lookup(x, torch.tensor([1]))
    assert gathered(rank) == [0, 1]


@check
def a_gathered_tensor_has_the_sum_of_the_ranks_gradients(rank):
    x = torch.tensor([rank + 1.0], requires_grad=True)
    everyones = torch.stack(dist.nn.functional.all_gather(x))
    (everyones.square() * (rank + 1)).sum().backward()
    assert (everyones.tolist(), x.grad.tolist()) == ([[1], [2]], [6 * (rank + 1)])


@check
def a_trainer_can_copy_the_state_and_announce_backward_passes_itself(rank):
    torch.manual_seed(rank)
    layer = nn.Linear(1, 1)
    dist.utils._sync_module_states(layer, dist.distributed_c10d._get_default_group(), 2**20, 0, {"bias"})
    assert [len(set(gathered(each.item()))) for each in (layer.weight, layer.bias)] == [1, 2]
    wrapper = nn.parallel.DistributedDataParallel(layer)
    wrapper.reducer.prepare_for_backward([])
    layer(torch.tensor([float(rank)])).backward()
    assert layer.weight.grad.item() == 0.5


@check
def a_rank_that_has_exited_is_not_waited_for(rank):
    """This must come last, as the second rank goes on to exit."""
    if rank == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1 has exited without calling barrier"):
            dist.barrier()


def main(folder):
    warnings.simplefilter("error")
    dist.init_process_group("gloo", rank=int(os.environ["RANK"]), world_size=int(os.environ["WORLD_SIZE"]))
    rank, failures = dist.get_rank(), {}
    for name, function in CHECKS.items():
        try:
            failures[name] = function(rank)
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    Path(folder, f"{rank}.json").write_text(json.dumps(failures))


if __name__ == "__main__":
    main(sys.argv[1])
