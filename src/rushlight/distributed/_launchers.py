"""What a launcher tells the processes that it starts, and the same in the variables that `torchrun` would set."""

from __future__ import annotations

import atexit
import os
import signal
import sys
from typing import NamedTuple

from rushlight._core.location import warn
from rushlight._core.threads import get_num_threads, is_bound_to_one_core, is_count_requested


class RankInfo(NamedTuple):
    """A process's place in a job. The fields are `torchrun`'s variables."""

    rank: int | None
    world_size: int | None
    local_rank: int | None
    local_world_size: int | None

    def variables(self) -> dict[str, str]:
        return {name.upper(): str(value) for name, value in self._asdict().items() if value is not None}


ALONE = RankInfo(0, 1, 0, 1)

# Slurm is last, since an `mpiexec` inside its allocation starts its own daemons as a step.
_RANK_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""),
)
_OTHER_SIGNS = ("PMI_FD", "PMI_PORT", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "MV2_COMM_WORLD_RANK")


def launcher_rank_info() -> RankInfo | None:
    """What the launcher says, which is known before MPI starts."""
    candidates = (RankInfo(*map(number_in, names)) for names in _RANK_VARIABLES)
    rank_info = next((each for each in candidates if each.rank is not None and each.world_size is not None), None)
    if rank_info is not None and rank_info.local_rank is None:
        return rank_info._replace(local_rank=number_in("SLURM_LOCALID"))
    return rank_info


def is_torchelastic_launched() -> bool:
    """Whether `torchrun` started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def may_have_peers() -> bool:
    """False for a process that was started on its own, which then needs no MPI."""
    if (rank_info := launcher_rank_info()) is not None:
        return rank_info.world_size != 1
    return "mpi4py.MPI" in sys.modules or any(name in os.environ for name in _OTHER_SIGNS)


def adopt_launch() -> None:
    if (rank_info := launcher_rank_info()) is not None and rank_info.world_size != 1:
        export(rank_info)
        atexit.register(_end_job_after_early_failure, os.getpid())


def check_binding() -> None:
    """Open MPI binds each rank of a small job to one core unless it is told otherwise."""
    wants_one_thread = is_count_requested() and get_num_threads() == 1
    if "OMPI_COMM_WORLD_SIZE" in os.environ and is_bound_to_one_core() and not wants_one_thread:
        warn(
            "Open MPI has bound this rank to one core; pass `--bind-to none` to mpiexec to let it use more, "
            "or set OMP_NUM_THREADS=1 if one is enough"
        )


def is_failing() -> bool:
    """Whether the process is exiting because of an exception that nothing caught."""
    return hasattr(sys, "last_value")


def _end_job_after_early_failure(process: int) -> None:
    """The others would wait for this rank to start MPI. Until it has, MPICH's launcher responds only to a signal."""
    if is_failing() and "mpi4py.MPI" not in sys.modules and os.getpid() == process:
        sys.stdout.flush()
        sys.stderr.flush()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)


def export(rank_info: RankInfo) -> list[str]:
    """Set the variables that are not set, and give their names."""
    missing = {name: value for name, value in rank_info.variables().items() if name not in os.environ}
    os.environ.update(missing)
    return list(missing)


def number_in(variable: str) -> int | None:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else None
