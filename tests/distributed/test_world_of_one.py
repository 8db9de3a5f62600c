import os
import pickle
import subprocess
import sys

import pytest

import rushlight as torch
from rushlight import distributed as dist
from rushlight import errors, nn
from rushlight._core import effect_log


@pytest.fixture
def world():
    dist.init_process_group("gloo", init_method="env://", rank=0, world_size=1)
    yield
    dist.destroy_process_group()


def test_a_plain_run_is_a_world_of_one_without_mpi():
    is_initialized = torch.compile(lambda x: x + dist.is_initialized(), fullgraph=True)
    assert [is_initialized(torch.zeros(())).item() for _ in range(3)] == [0] * 3
    dist.init_process_group()
    try:
        assert (dist.get_rank(), dist.get_world_size(), os.environ["LOCAL_RANK"]) == (0, 1, "0")
        assert is_initialized(torch.zeros(())).item() == 1
    finally:
        dist.destroy_process_group()
    assert "mpi4py.MPI" not in sys.modules and "WORLD_SIZE" not in os.environ
    with pytest.raises(ValueError, match="has not been initialized"):
        dist.get_rank()


def test_collectives_and_the_wrapper_change_nothing(world):
    x, rows, objects = torch.tensor([1.0, 2.0]), [torch.zeros(2)], [None]
    dist.all_reduce(x, dist.ReduceOp.AVG)
    dist.broadcast(x, 0)
    dist.barrier()
    dist.all_gather(rows, x)
    dist.all_gather_object(objects, "only")
    model = nn.parallel.DistributedDataParallel(nn.Linear(2, 1))
    model(x).backward()
    assert (rows[0].tolist(), objects, model.module.weight.grad.tolist()) == ([1, 2], ["only"], [[1, 2]])


def test_a_pickled_wrapper_joins_the_world_that_loads_it(world):
    saved = pickle.dumps(nn.parallel.DistributedDataParallel(nn.Linear(2, 1)))
    dist.destroy_process_group()
    dist.init_process_group()
    assert pickle.loads(saved).process_group is dist.group.WORLD


@pytest.mark.parametrize(
    ("options", "variables", "error", "message"),
    [
        ({"world_size": 2, "rank": 0}, {}, ValueError, "world_size is 2, and for MPI it is 1; start .* `mpiexec"),
        ({"rank": 1}, {}, ValueError, "rank is 1"),
        ({}, {"WORLD_SIZE": "4"}, ValueError, "WORLD_SIZE is 4.* not with torchrun"),
        ({"backend": "nccl"}, {}, RuntimeError, "needs GPUs"),
        ({"backend": "pigeon"}, {}, NotImplementedError, "pigeon"),
        ({"timeout": 5}, {}, TypeError, "timedelta"),
    ],
)
def test_joining_refuses(options, variables, error, message, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(error, match=message):
        dist.init_process_group(**options)
    assert not dist.is_initialized()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: dist.init_process_group(), ValueError, "twice"),
        (lambda x: dist.all_reduce([x]), TypeError, "expected a tensor"),
        (lambda x: dist.all_reduce(x, "sum"), TypeError, "ReduceOp"),
        (lambda x: dist.all_reduce(x, dist.ReduceOp.BOR), RuntimeError, "cannot combine"),
        (lambda x: dist.all_reduce(x.long(), dist.ReduceOp.AVG), RuntimeError, "cannot combine"),
        (lambda x: dist.broadcast(x, 1), ValueError, r"src must be one of \[0\]"),
        (lambda x: dist.reduce(x), ValueError, "either dst or group_dst"),
        (lambda x: dist.all_gather([x, x], x), ValueError, "each of the 1 ranks"),
        (lambda x: dist.all_gather([x[:1]], x), RuntimeError, r"must be float32\[2\]"),
        (lambda x: dist.all_gather_into_tensor(x.long(), x), RuntimeError, r"got int64\[2\]"),
        (lambda x: pickle.dumps(dist.new_group()), RuntimeError, "only the default"),
        (lambda x: dist.new_group([0, 1]), ValueError, "from 0 to 0"),
        (lambda x: nn.parallel.DistributedDataParallel(nn.Linear(1, 1), [0]), RuntimeError, "for GPUs"),
        (lambda x: nn.parallel.DistributedDataParallel(nn.ReLU()), RuntimeError, "no parameter"),
    ],
)
def test_bad_calls(call, error, message, world):
    with pytest.raises(error, match=message):
        call(torch.ones(2))


def test_a_repeat_that_falls_short_of_its_plan_raises():
    assert not effect_log.attempt(lambda: effect_log.once("barrier", bool))
    with pytest.raises(errors.CaptureError, match="failed after barrier"):
        effect_log.repeat(tuple, (), {})
    assert effect_log.once("barrier", lambda: "afresh") == "afresh"


@pytest.mark.parametrize(
    ("processors", "variables", "is_told"),
    [({0}, {}, True), ({0}, {"OMP_NUM_THREADS": "1"}, False), (set(range(64)), {}, False)],
)
def test_a_rank_that_open_mpi_bound_to_one_core_is_told(processors, variables, is_told):
    script = (
        f"import os; os.sched_getaffinity, os.cpu_count = lambda _: {processors}, lambda: 128\n"
        "import rushlight.distributed as dist; dist.init_process_group()"
    )
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment |= {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"} | variables
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert ("--bind-to none" in done.stderr) == is_told
