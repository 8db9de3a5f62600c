"""Writing a file so that a failure, or being killed, leaves the old one whole."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

FilePath = str | os.PathLike[str]


def sync(file: BinaryIO) -> None:
    """Wait until what was written is on the disk, if the file is on one."""
    file.flush()
    if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        os.fsync(file.fileno())


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A new file, which takes the path and the permissions of any old one if the context ends without an error."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device, which must stay one
        with open(path, "wb") as special:
            yield special
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{os.urandom(16).hex()}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                if not os.access(target, os.W_OK):
                    raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
                with contextlib.suppress(OSError):  # some file systems have no permissions to set
                    partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
            sync(file)
        partial.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, os.fspath(partial)):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
