"""Writing files so that a failure, or being killed, leaves the old ones whole."""

from __future__ import annotations

import collections
import contextlib
import errno
import functools
import os
import platform
import re
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

FilePath = str | os.PathLike[str]

_PARTIAL = re.compile(r"\.([0-9a-f]{32})(?:\.\d+)?\.partial")
_SILENCE_SECONDS = 3600  # after which a save counts as killed, where no lock can tell
_ENTRIES_PER_SAVE = 256  # that are listed on average, so that filling a folder takes linear time
_saves_until_listing: dict[Path, int] = {}  # for large folders


def sync(file: BinaryIO) -> None:
    """Wait until what was written is on the disk, if the file is on one."""
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Wait until the folder's names are on the disk, on a system that can be asked to."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as closing:
        closing.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        os.fsync(descriptor)


@contextlib.contextmanager
def replacing(path: FilePath, is_cache: bool = False) -> Iterator[BinaryIO]:
    """A new file, which takes the path and the permissions of any old one if the context ends without an error.

    A cache's file is private to the user instead, and is not waited for, since its reader checks that it is whole.
    """
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device, which must stay one
        with open(path, "wb") as special:
            yield special
        return
    target = Path(os.path.realpath(path))
    with staging(target.parent, path) as stage:
        with stage.successor(target, is_cache) as file:
            yield file
        os.replace(file.name, target)


class Stage:
    """The partial files of one save, `.<owner>.<number>.partial`. The save holds a lock on `.<owner>.partial`."""

    def __init__(self, folder: Path) -> None:
        self.owner = _host() + os.urandom(12).hex()
        self.paths: list[Path] = []
        self._folder = folder

    @contextlib.contextmanager
    def successor(self, target: Path, is_cache: bool = False) -> Iterator[BinaryIO]:
        """A partial file that is to replace `target`, with the permissions and durability that `replacing` gives."""
        self.paths.append(partial := self._folder / f".{self.owner}.{len(self.paths)}.partial")
        if is_cache:
            with open(partial, "xb", opener=functools.partial(os.open, mode=0o600)) as private:
                yield private
            return
        with partial.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                mode = stat.S_IMODE(target.stat().st_mode)
                if not os.access(target, os.W_OK) and target.exists():
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(target))
                with contextlib.suppress(OSError):  # some file systems have no permissions to set
                    partial.chmod(mode)
            yield file
            sync(file)


@contextlib.contextmanager
def staging(folder: Path, purpose: FilePath) -> Iterator[Stage]:
    """Clear what killed saves left in a folder, and start a save there. Errors about its files name `purpose`."""
    _clear_abandoned(folder)
    stage = Stage(folder)
    try:
        with locked(folder / f".{stage.owner}.partial"):
            try:
                yield stage
            finally:
                remove(*stage.paths)
    except OSError as error:
        if error.errno is None or (error.filename is not None and stage.owner not in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(purpose)) from None


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for the lock that an empty file stands for. The system frees it if this process is killed."""
    while True:
        with path.open("ab") as file:
            _lock(file, probing=False)
            if not names(path, file):  # whoever held it has removed it
                continue
            try:
                yield
            finally:
                if sys.platform == "win32":  # which cannot remove an open file
                    file.close()
                remove(path)
            return


def names(path: Path, file: BinaryIO) -> bool:
    """Whether the path still leads to this open file."""
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False


def remove(*paths: Path) -> None:
    """Delete leftovers. One that cannot be deleted stops nothing."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.unlink()


def _lock(file: BinaryIO, probing: bool) -> bool:
    """False where files have no locks. A probe raises `BlockingIOError` in place of waiting."""
    if sys.platform == "win32":
        return False
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB if probing else fcntl.LOCK_EX)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _host() -> str:
    return f"{zlib.crc32(os.fsencode(platform.node())):08x}"


def _clear_abandoned(folder: Path) -> None:
    if waiting := _saves_until_listing.pop(folder, 0):
        _saves_until_listing[folder] = waiting - 1
        return
    try:
        entries = os.listdir(folder)
    except OSError:
        return
    if len(entries) >= _ENTRIES_PER_SAVE:
        _saves_until_listing[folder] = len(entries) // _ENTRIES_PER_SAVE
    by_owner = collections.defaultdict(list)
    for match in filter(None, map(_PARTIAL.fullmatch, entries)):
        by_owner[match[1]].append(folder / match[0])
    for owner, paths in by_owner.items():
        with contextlib.suppress(OSError):  # the save is alive, or the files are another user's
            _clear_if_killed(folder / f".{owner}.partial", owner, paths)


def _clear_if_killed(lock: Path, owner: str, paths: list[Path]) -> None:
    """Some shared file systems keep each host's locks apart, so a free lock proves only a local save dead."""
    if not lock.exists():
        remove(*paths)
        return
    with lock.open("rb") as file:
        is_dead = _lock(file, probing=True) and owner.startswith(_host())
        if is_dead or time.time() - max(path.stat().st_mtime for path in paths) > _SILENCE_SECONDS:
            remove(*paths)
