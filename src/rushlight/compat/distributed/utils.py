"""What trainers call to make the ranks' models equal, when they evaluate without `DistributedDataParallel`."""

from collections.abc import Container

from rushlight._core.errors import UnsupportedError
from rushlight.distributed import ProcessGroup, _replicas
from rushlight.nn import Module


def _sync_module_states(
    module: Module,
    process_group: ProcessGroup,
    broadcast_bucket_size: int,
    src: int,
    params_and_buffers_to_ignore: Container[str],
    broadcast_buffers: bool = True,
) -> None:
    if src:
        raise UnsupportedError(f"a module's state can be copied only from the first rank, got src={src}")
    named = [*module.named_parameters(), *(module.named_buffers() if broadcast_buffers else ())]
    state = [tensor for name, tensor in named if name not in params_and_buffers_to_ignore]
    _replicas.copy_first_rank(state, process_group, broadcast_bucket_size)
