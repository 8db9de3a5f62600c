"""How many threads computing may use."""

from __future__ import annotations

import math
import numbers
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

_count: int | None = None


def get_num_threads() -> int:
    """The number of threads that share the work of one operation.

    Until `set_num_threads` is called it is `OMP_NUM_THREADS`, or else the number of processors this process may use.
    """
    global _count
    if _count is None:
        _count = _requested_by_environment() or usable_processors()
    return _count


def set_num_threads(count: int, /) -> None:
    """Use `count` threads in compiled code, and at most that many in NumPy's matrix products."""
    global _count
    if isinstance(count, bool) or not isinstance(count, numbers.Integral):
        raise RuntimeError(f"set_num_threads expects an int, but got {type(count).__name__}")
    if count <= 0:
        raise RuntimeError("set_num_threads expects a positive integer")
    _count = int(count)

    import threadpoolctl

    # BLAS threads wait for each other by spinning, so they crawl when there are more of them than processors.
    threadpoolctl.threadpool_limits(min(_count, usable_processors()), user_api="blas")


def fit_blas_to_quota() -> None:
    """BLAS counts the processors that it may run on, and overlooks a container's quota of their time."""
    if (usable := usable_processors()) < _allowed_processors():
        import threadpoolctl

        for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
            library.set_num_threads(min(library.num_threads, usable))


def usable_processors(root: Path = Path("/")) -> int:
    """The processors that this process may run on, or fewer if its container has a quota of processor time."""
    return min([_allowed_processors(), *map(math.ceil, _quotas(root))])


def _allowed_processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _requested_by_environment() -> int | None:
    setting = os.environ.get("OMP_NUM_THREADS", "")
    outermost = setting.partition(",")[0].strip()  # OpenMP takes one count for each level of nesting
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    if setting:
        warnings.warn(f"ignoring OMP_NUM_THREADS={setting!r}, which is not a positive integer", stacklevel=3)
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
