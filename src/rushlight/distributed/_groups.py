"""Joining and leaving groups of processes."""

from __future__ import annotations

import faulthandler
import importlib.util
import itertools
import operator
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from rushlight._core import observers
from rushlight._core.errors import ArgumentError, DeviceError, UnsupportedError, ValueRangeError
from rushlight.distributed import _launchers
from rushlight.distributed._errors import DistError

if TYPE_CHECKING:
    from rushlight.distributed._mpi import Channel, Job

_DEFAULT_TIMEOUT = timedelta(minutes=30)
_LEAST_SECONDS_TO_START = 60
_STANDARD_ERROR = 2
_HOW_TO_LAUNCH = "start the processes with `mpiexec -n N python ...` or `srun`, and not with torchrun or spawn"


class Backend:
    """The names of backends. Both of those for CPUs stand for MPI."""

    GLOO, MPI, NCCL = "gloo", "mpi", "nccl"
    default_device_backend_map: ClassVar[dict[str, str]] = {"cpu": GLOO}


@dataclass(frozen=True)
class ProcessGroup:
    """Some of the job's processes. It never changes, so a compiled function may depend on it."""

    _number: int
    _ranks: tuple[int, ...]
    _position: int
    _backend: str

    def rank(self) -> int:
        """This process's position in the group, or -1 if it is not a member."""
        return self._position

    def size(self) -> int:
        """The number of processes, or -1 if this one is not among them."""
        return len(self._ranks) if self._position >= 0 else -1

    def __deepcopy__(self, memo: dict[int, Any]) -> ProcessGroup:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """The world of whichever job loads the pickle, which may be of another size."""
        if self != _world():
            raise DistError("only the default process group can be pickled, and only until it is destroyed")
        return resolve, (None,)


class Link(NamedTuple):
    """How to reach a group. A group of one has no channel."""

    channel: Channel | None
    timeout: float


class _Membership(NamedTuple):
    world: ProcessGroup
    job: Job | None
    exported: list[str]  # the environment variables that joining set


_membership: _Membership | None = None
_links: dict[int, Link] = {}  # by a group's number, which is how graphs name it
_numbers = itertools.count()


def _world() -> ProcessGroup | None:
    return None if _membership is None else _membership.world


class _NamedGroups:
    @property
    def WORLD(self) -> ProcessGroup | None:
        """The group of all processes, once there is one."""
        return observers.choice(_world)


group = _NamedGroups()


def is_available() -> bool:
    """Whether process groups can be made. One of a single process always can."""
    return True


def is_mpi_available() -> bool:
    """Whether mpi4py is installed, which a group of several processes needs."""
    return importlib.util.find_spec("mpi4py") is not None


def is_gloo_available() -> bool:
    """Whether `backend="gloo"` is accepted, which it is, as another name for MPI."""
    return True


def is_nccl_available() -> bool:
    """Whether `backend="nccl"` is accepted, which it is not."""
    return False


def is_initialized() -> bool:
    """Whether this process has joined a group."""
    return group.WORLD is not None


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    store: Any = None,
    group_name: str = "",
    pg_options: Any = None,
    device_id: Any = None,
) -> None:
    """Join the processes that `mpiexec` or `srun` started. One that was started alone is a world of one.

    MPI finds the others, so `init_method` and `store` are not used, and `rank` and `world_size` are only checked.
    A collective raises after waiting `timeout` for another rank. Ranks on one host divide its cores.
    """
    global _membership
    if _membership is not None:
        raise ValueRangeError("trying to initialize the default process group twice; destroy_process_group() first")
    backend, seconds = _checked_backend(backend), _seconds(timeout)
    job = _joined(seconds) if _launchers.may_have_peers() else None
    rank_info = _launchers.ALONE if job is None else job.rank_info
    assert rank_info.rank is not None and rank_info.world_size is not None
    if (announced := _launchers.launcher_rank_info()) is not None and announced.world_size != rank_info.world_size:
        raise DistError(
            f"the launcher started {announced.world_size} processes, and MPI sees {rank_info.world_size}; "
            "use the mpiexec of the MPI library that mpi4py loads, or give srun its --mpi option"
        )
    for name, given, actual in (("world_size", world_size, rank_info.world_size), ("rank", rank, rank_info.rank)):
        if given == -1:
            name, given = name.upper(), _launchers.number_in(name.upper())  # type: ignore[assignment]
        if given is not None and given != actual:
            raise ValueRangeError(f"{name} is {given}, and for MPI it is {actual}; {_HOW_TO_LAUNCH}")
    _launchers.check_binding()
    world = _register(range(rank_info.world_size), rank_info.rank, backend, job.everyone if job else None, seconds)
    _membership = _Membership(world, job, _launchers.export(rank_info))


def new_group(
    ranks: Iterable[int] | None = None, timeout: timedelta | None = None, backend: str | None = None
) -> ProcessGroup:
    """A group of these ranks, by default all. Every process must make the same call, member or not."""
    world = resolve(None)
    members = sorted(map(operator.index, world._ranks if ranks is None else ranks))
    if not members or len(set(members)) < len(members) or not set(members) <= set(world._ranks):
        raise ValueRangeError(f"ranks must be distinct and from 0 to {world.size() - 1}, got {members}")
    observers.unreplayable("it makes a process group")
    backend, seconds, link = _checked_backend(backend or world._backend), _seconds(timeout), link_to(world._number)
    channel = None
    if link.channel is not None:
        assert _membership is not None and _membership.job is not None
        link.channel.meet(f"new_group({members})", link.timeout)
        channel = _membership.job.channel(members)
    return _register(members, world.rank(), backend, channel, seconds)


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Leave a group, by default all of them. `init_process_group` may then be called again."""
    global _membership
    group = resolve(group)
    if _membership is None or group != _membership.world:
        _unlink(group._number)
        return
    for name in _membership.exported:
        os.environ.pop(name, None)
    _membership = None
    for number in list(_links):
        _unlink(number)


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's position in the group, or -1 if it is not a member."""
    return resolve(group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of processes in the group, or -1 if this one is not among them."""
    return resolve(group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name that the group was made with."""
    return resolve(group)._backend


def resolve(given: ProcessGroup | None) -> ProcessGroup:
    if given is None and (given := group.WORLD) is None:
        raise ValueRangeError("the default process group has not been initialized; call init_process_group() first")
    if not isinstance(given, ProcessGroup):
        raise ArgumentError(f"a group must be a ProcessGroup or None, got {type(given).__name__}")
    return given


def link_to(number: int) -> Link:
    if number not in _links:
        raise ValueRangeError("the process group has been destroyed")
    return _links[number]


def _unlink(number: int) -> None:
    link = _links.pop(number, None)
    if link is not None and link.channel is not None:
        link.channel.close()


def _joined(timeout: float) -> Job:
    """Starting MPI waits for every rank and cannot be interrupted, so a watchdog ends this process in time."""
    faulthandler.dump_traceback_later(max(timeout, _LEAST_SECONDS_TO_START), exit=True, file=_STANDARD_ERROR)
    try:
        from rushlight.distributed import _mpi

        return _mpi.job()
    finally:
        faulthandler.cancel_dump_traceback_later()


def _register(ranks: Iterable[int], own: int, backend: str, channel: Channel | None, timeout: float) -> ProcessGroup:
    members = tuple(ranks)
    made = ProcessGroup(next(_numbers), members, members.index(own) if own in members else -1, backend)
    _links[made._number] = Link(channel if made.size() > 1 else None, timeout)
    return made


def _checked_backend(backend: str | None) -> str:
    """It may name one for each device, as in "cpu:gloo,cuda:nccl"."""
    names = [each.removeprefix("cpu:") for each in str(backend or Backend.MPI).lower().split(",")]
    if found := [name for name in names if name in (Backend.GLOO, Backend.MPI)]:
        return found[0]
    if Backend.NCCL in names:
        raise DeviceError('the backend "nccl" needs GPUs; use "gloo" or "mpi"')
    raise UnsupportedError(f'the backend must be "gloo" or "mpi", got {backend!r}')


def _seconds(timeout: timedelta | None) -> float:
    if timeout is not None and not isinstance(timeout, timedelta):
        raise ArgumentError(f"timeout must be a datetime.timedelta, got {type(timeout).__name__}")
    return (_DEFAULT_TIMEOUT if timeout is None else timeout).total_seconds()
