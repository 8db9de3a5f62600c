"""Installing and removing the stand-in: distributions named `torch` and `torchvision` that lead to Rushlight."""

from __future__ import annotations

import base64
import contextlib
import csv
import hashlib
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from rushlight._torch_names import ALIASES, alias_of
from rushlight.compat._aliases import SEARCH_PATH
from rushlight.compat._distribution import metadata_of
from rushlight.compat._forwarding import forwarding_files, public_modules
from rushlight.compat._version import VERSIONS

_INSTALLER = "rushlight\n"
_WHEEL = "Wheel-Version: 1.0\nGenerator: rushlight\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_INIT = '''\
"""Written by `rushlight stand-in`: this is Rushlight. The other files here are only for type checkers."""

from rushlight.compat._aliases import stand_in

stand_in(__name__)
'''
_ENTRY = re.compile(rf"({'|'.join(ALIASES)})(\.py|(-\d.*)?\.(dist-info|egg-info|egg-link|egg))?", re.IGNORECASE)
"""The names in a folder of packages that belong to a distribution of PyTorch or torchvision."""


class StandInError(Exception):
    """The environment cannot be changed. The message is one line."""


def environment_folder(may_be_managed: bool) -> Path:
    """Where this Python's packages are installed."""
    is_managed = sys.prefix == sys.base_prefix and Path(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED").exists()
    if is_managed and not may_be_managed:
        raise StandInError(
            f"{sys.prefix} is externally managed; use a virtual environment, or pass --break-system-packages"
        )
    return Path(sysconfig.get_path("purelib"))


def install(folder: Path) -> None:
    """Write the stand-in, in place of any earlier one. After an error the folder is as it was."""
    with _reporting_failure(folder):
        _refuse_others(folder)
        scratch = folder / f".rushlight-stand-in-{os.getpid()}"  # on the same file system, so that moves are atomic
        try:
            new, old = scratch / "new", scratch / "old"
            old.mkdir(parents=True)
            for name, content in _files().items():
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_bytes(content)
            # A package is there only while its record is, so that what a killed process leaves is known as ours.
            leaving = [(path, old / path.name) for path in _entries(folder)]
            arriving = [(path, folder / path.name) for path in reversed(_entries(new))]
            _move_all(leaving + arriving)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def remove(folder: Path) -> bool:
    """Delete the stand-in, but no file that something else has written over it. False if there was none."""
    with _reporting_failure(folder):
        records = _own_records(folder)
        for record in records:
            listed = _listed_files(record)
            for path, is_intact in listed.items():
                if is_intact:
                    path.unlink()
            for parent in {path.parent for path in listed}:
                if parent.is_dir() and not any(_contents(parent)):
                    shutil.rmtree(parent)
            shutil.rmtree(record)
        return bool(records)


def _files() -> dict[str, bytes]:
    texts = forwarding_files({alias_of(name): name for name in public_modules()}, ".py")
    files: dict[str, bytes] = {}
    for alias, version in VERSIONS.items():
        record = f"{alias}-{version}.dist-info"
        own = {name: text for name, text in texts.items() if name.startswith(f"{alias}/")} | {
            f"{alias}/__init__.py": _INIT,
            f"{alias}/__init__.pyi": texts[f"{alias}/__init__.py"] + "\n__version__: str\n",
            f"{alias}/py.typed": "",
            f"{record}/METADATA": metadata_of(alias),
            f"{record}/WHEEL": _WHEEL,
            f"{record}/INSTALLER": _INSTALLER,
            f"{record}/REQUESTED": "",
        }
        contents = {name: text.encode() for name, text in own.items()}
        rows = "".join(f"{name},{_digest(content)},{len(content)}\n" for name, content in contents.items())
        files |= contents | {f"{record}/RECORD": f"{rows}{record}/RECORD,,\n".encode()}
    return files


def _digest(content: bytes) -> str:
    return "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()


def _entries(folder: Path) -> list[Path]:
    """Sorted, so that each package comes before its record."""
    return sorted(path for path in folder.glob("*") if _ENTRY.fullmatch(path.name))


def _contents(path: Path) -> Iterator[Path]:
    """The files at or below a path, apart from cached bytecode."""
    if not path.is_dir():
        yield path
    elif path.name != "__pycache__":
        for child in sorted(path.iterdir()):
            yield from _contents(child)


def _own_records(folder: Path) -> list[Path]:
    installers = (path / "INSTALLER" for path in _entries(folder))
    return [path.parent for path in installers if path.is_file() and path.read_text("utf-8") == _INSTALLER]


def _listed_files(record: Path) -> dict[Path, bool]:
    """The files of a record's package, and whether each is as it was written."""
    listing, package = record / "RECORD", record.name.partition("-")[0]
    rows = csv.reader(listing.read_text("utf-8").splitlines() if listing.is_file() else [])
    digests = {record.parent / row[0]: row[1] for row in rows if len(row) == 3 and row[0].startswith(f"{package}/")}
    return {path: path.is_file() and _digest(path.read_bytes()) == digest for path, digest in digests.items()}


def _refuse_others(folder: Path) -> None:
    """Also those elsewhere on the path, which would hide the stand-in or be hidden by it."""
    searched = sys.path if sys.flags.safe_path else sys.path[1:]  # the first is the launcher's folder
    for place in dict.fromkeys([folder, *(Path(each) for each in searched if each != SEARCH_PATH)]):
        records = _own_records(place)
        own = {path for record in records for path, is_intact in _listed_files(record).items() if is_intact}
        for entry in reversed(_entries(place)):
            if entry in records:
                continue
            if entry.name not in ALIASES:
                raise StandInError(
                    f"found {entry}, which is not the stand-in; run `pip uninstall torch torchvision` first, use a"
                    " new environment, or keep PyTorch and use `rushlight run`"
                )
            if other := next((path for path in _contents(entry) if path not in own), None):
                raise StandInError(
                    f"found {other}, which is not the stand-in's; if PyTorch was only partly removed, delete {entry}"
                )


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """All or none."""
    with contextlib.ExitStack() as undo:
        for source, target in moves:
            shutil.move(source, target)  # Docker's file system cannot rename a folder of an earlier layer
            undo.callback(shutil.move, target, source)
        undo.pop_all()


@contextlib.contextmanager
def _reporting_failure(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "; use a virtual environment of your own" * (not os.access(folder, os.W_OK))
        raise StandInError(f"cannot change {folder}: {error.strerror or error}{advice}") from None
