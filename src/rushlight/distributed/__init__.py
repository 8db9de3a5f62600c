"""Training in several processes, on one machine or many, which `mpiexec` or `srun` starts."""

# ruff: noqa: F401
from rushlight.distributed._collectives import (
    ReduceOp,
    Work,
    all_gather,
    all_gather_into_tensor,
    all_gather_object,
    all_reduce,
    barrier,
    broadcast,
    broadcast_object_list,
    gather,
    gather_object,
    reduce,
)
from rushlight.distributed._errors import DistBackendError, DistError
from rushlight.distributed._groups import (
    Backend,
    ProcessGroup,
    destroy_process_group,
    get_backend,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_available,
    is_gloo_available,
    is_initialized,
    is_mpi_available,
    is_nccl_available,
    new_group,
)
from rushlight.distributed._launchers import adopt_launch as _adopt_launch
from rushlight.distributed._launchers import is_torchelastic_launched

_adopt_launch()  # now, since scripts read RANK to decide whether to call init_process_group
