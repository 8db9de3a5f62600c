# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.compat.distributed import constants as constants, distributed_c10d as distributed_c10d, nn as nn, rpc as rpc, tensor as tensor, utils as utils
from rushlight.distributed._collectives import ReduceOp, Work, all_gather, all_gather_into_tensor, all_gather_object, all_reduce, barrier, broadcast, broadcast_object_list, gather, gather_object, reduce
from rushlight.distributed._errors import DistBackendError, DistError
from rushlight.distributed._groups import Backend, ProcessGroup, destroy_process_group, get_backend, get_rank, get_world_size, group, init_process_group, is_available, is_gloo_available, is_initialized, is_mpi_available, is_nccl_available, new_group
from rushlight.distributed._launchers import is_torchelastic_launched

__all__ = [
    "Backend", "DistBackendError", "DistError", "ProcessGroup", "ReduceOp", "Work", "all_gather",
    "all_gather_into_tensor", "all_gather_object", "all_reduce", "barrier", "broadcast", "broadcast_object_list",
    "destroy_process_group", "gather", "gather_object", "get_backend", "get_rank", "get_world_size", "group",
    "init_process_group", "is_available", "is_gloo_available", "is_initialized", "is_mpi_available",
    "is_nccl_available", "is_torchelastic_launched", "new_group", "reduce",
]
