"""How many threads computing may use."""

from __future__ import annotations

import ctypes
import math
import numbers
import os
from collections.abc import Iterator
from pathlib import Path

from rushlight._core.location import warn

COUNT_VARIABLES = ("MKL_NUM_THREADS", "OMP_NUM_THREADS")  # the first that is set wins, as in PyTorch
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")

_count: int | None = None


def get_num_threads() -> int:
    """The number of threads that share the work of one operation.

    Until `set_num_threads` is called it is `MKL_NUM_THREADS` or `OMP_NUM_THREADS`, or else the number of processors
    that this process may use.
    """
    global _count
    if _count is None:
        _count = _requested_by_environment() or usable_processors()
    return _count


def set_num_threads(count: int, /) -> None:
    """Use `count` threads in native code, and at most that many in NumPy's linear algebra."""
    global _count
    if isinstance(count, bool) or not isinstance(count, numbers.Integral):
        raise RuntimeError(f"set_num_threads expects an int, but got {type(count).__name__}")
    if count <= 0:
        raise RuntimeError("set_num_threads expects a positive integer")
    _count = int(count)

    import threadpoolctl

    # BLAS threads wait for each other by spinning, so they crawl when there are more of them than processors.
    threadpoolctl.threadpool_limits(min(_count, usable_processors(), len(_own_processors())), user_api="blas")


def is_count_requested() -> bool:
    """Whether the environment chooses the number of threads."""
    return any(map(os.environ.get, COUNT_VARIABLES))


def is_bound_to_one_core(root: Path = Path("/")) -> bool:
    """Whether this process may run on only one of several cores, which may have more than one hardware thread."""
    allowed, topology = allowed_processors(), "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {_read(root / topology.format(processor)) or processor for processor in allowed}
    return len(cores) == 1 and len(allowed) < (os.cpu_count() or 1)


def usable_processors(root: Path = Path("/")) -> int:
    """The processors that this process may run on, or fewer if its container has a quota of processor time."""
    return min([len(allowed_processors()), *map(math.ceil, _quotas(root))])


def allowed_processors() -> set[int]:
    """Those that the calling thread may run on, before OpenMP bound it to one of its places."""
    own = _own_processors()
    places = _openmp_places() if any(name in os.environ for name in _BINDING_VARIABLES) else []
    return own.union(*places) if own in places else own


def _own_processors() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def _openmp_places() -> list[set[int]]:
    """The sets of processors that the OpenMP libraries in this process bind threads to."""
    import threadpoolctl

    places = []
    for library in threadpoolctl.ThreadpoolController().select(user_api="openmp").info():
        openmp = ctypes.CDLL(library["filepath"])
        for place in range(openmp.omp_get_num_places() if hasattr(openmp, "omp_get_num_places") else 0):  # from 4.5
            processors = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, processors)
            places.append(set(processors))
    return places


def _requested_by_environment() -> int | None:
    for name in COUNT_VARIABLES:
        setting = os.environ.get(name, "")
        outermost = setting.partition(",")[0].strip()  # OpenMP takes one count for each level of nesting
        if outermost.isdecimal() and int(outermost) > 0:
            return int(outermost)
        if setting:
            warn(f"ignoring {name}={setting!r}, which is not a positive integer")
    return None


def _quotas(root: Path) -> Iterator[float]:
    """The limit, in processors, of each Linux control group that holds this process."""
    for membership in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = membership.split(":", 2)
        if not controllers:  # version 2
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # Every ancestor's limit applies, and a container may see its own group mounted as the topmost one.
        group = Path(name.lstrip("/"))
        for ancestor in (group, *group.parents):
            match " ".join(_read(mount / ancestor / file) for file in files).split():
                case [quota, period] if quota.isdecimal():  # no limit is spelled "max" or "-1"
                    yield int(quota) / int(period)


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""
