"""A folder of byte strings that outlive the process.

They hold machine code, so one is believed only if nobody but this user can have written it and its checksum is right.
Files are replaced whole and never changed, so processes need no lock. Whatever goes wrong only makes a miss. A string
that has several keys is one file with a link for each.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import re
import stat
import sys
import time
from collections.abc import Sequence

import llvmlite
import numpy as np

from rushlight._backends.cpu.codegen.target import Target
from rushlight._core.files import replacing
from rushlight._core.location import IMPORTED_AT, PACKAGE_FOLDER, warn

MOST_BYTES = 256 << 20
LEAST_CHARGE = 16 << 10
"""Each key counts as at least this many bytes, which bounds their number too."""

_MAGIC = b"rushlight cache "
_OWN_FILE = re.compile(r"[0-9a-f]{64}")
_TALLY = "tally"
"""A file that has a byte for each `LEAST_CHARGE` stored since the folder was last measured, which is slow."""


def key_for(target: Target, description: str) -> str | None:
    """The name of the code that this Rushlight makes for `description`. None if its own source cannot be identified."""
    if (own := source_digest()) is None:
        return None
    return hashlib.sha256(f"{_circumstances(own, target)} {description}".encode()).hexdigest()


@functools.cache
def _circumstances(source: str, target: Target) -> str:
    return hashlib.sha256(
        ascii((source, llvmlite.__version__, np.__version__, sys.version_info[:2], target)).encode()
    ).hexdigest()


@functools.cache
def source_digest() -> str | None:
    """A digest of the package's source files. None if there are none, or they may not be the ones that are running.

    The version number does not change between releases, so it cannot tell one state of the code from another.
    """
    digest = hashlib.sha256()
    try:
        paths = _source_files()
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                text = file.read()
            digest.update(f"{path.removeprefix(PACKAGE_FOLDER)!a} {len(text)} ".encode() + text)
    except OSError:
        return None
    return digest.hexdigest() if paths and not _edited_since_import(paths) else None


def _edited_since_import(paths: Sequence[str]) -> bool:
    """If so, this process may be running a mixture of old and new modules."""
    try:
        times = [os.stat(path).st_mtime_ns for path in paths]
    except OSError:
        return True
    now = time.time_ns()  # a date in the future comes from a wrong clock, not from an edit
    return any(IMPORTED_AT < each <= now for each in times)


def _source_files() -> list[str]:
    found = []
    for folder, subfolders, names in os.walk(PACKAGE_FOLDER):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        found += [os.path.join(folder, name) for name in names if name.endswith(".py")]
    return sorted(found)


def load(key: str | None) -> bytes | None:
    return None if key is None else _current_folder().load(key)


def store(keys: Sequence[str | None], payload: bytes) -> None:
    """Keep the payload under each of the keys."""
    if (known := [key for key in keys if key is not None]) and not _may_mix_versions():
        _current_folder().store(known, payload)


@functools.cache
def _may_mix_versions() -> bool:
    """Asked again at the first store, since the compiler's modules are imported only after the first miss."""
    return _edited_since_import(_source_files())


def _current_folder() -> _Folder:
    root = os.environ.get("RUSHLIGHT_CACHE_DIR")
    if not root:
        import platformdirs

        root = platformdirs.user_cache_dir("rushlight", appauthor=False)
    return _folder_at(os.path.abspath(os.path.join(os.path.expanduser(root), "code")))


@functools.cache
def _folder_at(path: str) -> _Folder:
    return _Folder(path)


class _Folder:
    def __init__(self, path: str) -> None:
        self._path = path
        self._has_warned = False

    def load(self, key: str) -> bytes | None:
        path = os.path.join(self._path, key)
        try:
            if not _is_private(os.stat(self._path)):
                return None
            with open(path, "rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                checksum, keys, payload = file.readline(), file.readline(), file.read()
        except OSError:
            return None
        if checksum != _checksum(keys + payload) or key.encode() not in keys.split():
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # the time of the last use
        return payload

    def store(self, keys: Sequence[str], payload: bytes) -> None:
        if len(payload) > MOST_BYTES // 4:
            return
        contents = f"{' '.join(keys)}\n".encode() + payload
        contents = _checksum(contents) + contents
        first, *others = (os.path.join(self._path, key) for key in keys)
        try:
            os.makedirs(self._path, mode=0o700, exist_ok=True)
            if not _is_private(os.stat(self._path)):
                raise OSError("other users can write to it")
            self._make_room(len(keys) * _charge(len(contents), len(keys)))
            _write(first, contents)
            for path in others:
                _link(first, path, contents)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                cause = error.strerror or error
                warn(f"compiled code cannot be cached in {self._path} ({cause}); RUSHLIGHT_CACHE_DIR sets the folder")

    def _make_room(self, size: int) -> None:
        """Remove the files that were used longest ago, until there is room for more than this."""
        room, path = MOST_BYTES // 16, os.path.join(self._path, _TALLY)
        with open(path, "ab", buffering=0, opener=functools.partial(os.open, mode=0o600)) as tally:
            if not 0 < tally.tell() * LEAST_CHARGE <= room - size:
                tally.truncate(0)
                files = self._files()
                excess = sum(charge for _, charge, _ in files) + max(room, size) - MOST_BYTES
                for _, charge, file in sorted(files):
                    if excess <= 0:
                        break
                    with contextlib.suppress(FileNotFoundError):
                        os.remove(file)
                    excess -= charge
            tally.write(bytes(-(-size // LEAST_CHARGE)))

    def _files(self) -> list[tuple[int, int, str]]:
        """The time of last use, the charge and the path of each."""
        found = []
        for name in filter(_OWN_FILE.fullmatch, os.listdir(self._path)):
            path = os.path.join(self._path, name)
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(path)
                found.append((status.st_mtime_ns, _charge(status.st_size, status.st_nlink), path))
        return found


def _charge(size: int, links: int) -> int:
    return max(size // max(links, 1), LEAST_CHARGE)


def _checksum(contents: bytes) -> bytes:
    """A file's first line. The second lists its keys, so a file under another's name is refused too."""
    return _MAGIC + hashlib.sha256(contents).hexdigest().encode() + b"\n"


def _write(path: str, contents: bytes) -> None:
    with replacing(path, is_cache=True) as file:
        file.write(contents)


def _link(original: str, path: str, contents: bytes) -> None:
    try:
        os.link(original, path)
    except OSError:  # the name is taken by a file that was of no use, or the file system has no links
        _write(path, contents)


def _is_private(status: os.stat_result) -> bool:
    if sys.platform == "win32":  # where the folder's access list decides, and these fields say nothing
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
