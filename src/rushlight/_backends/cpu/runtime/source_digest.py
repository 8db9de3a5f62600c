"""Telling one state of Rushlight's own code from another, which its version number does not do between releases."""

from __future__ import annotations

import functools
import hashlib
import os
import time

from rushlight._core.location import IMPORTED_AT, PACKAGE_FOLDER


@functools.cache
def source_digest() -> str | None:
    """A digest of the package's source files. None if there are none, or they may not be the ones that are running."""
    digest = hashlib.sha256()
    try:
        paths = _source_files()
        for path in paths:
            with open(path, "rb", buffering=0) as file:
                text = file.read()
            digest.update(f"{path.removeprefix(PACKAGE_FOLDER)!a} {len(text)} ".encode() + text)
    except OSError:
        return None
    return digest.hexdigest() if paths and not edited_since_import() else None


def edited_since_import() -> bool:
    """If so, this process may be running a mixture of old and new modules."""
    try:
        times = [os.stat(path).st_mtime_ns for path in _source_files()]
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
