"""Downloading a dataset's files."""

from __future__ import annotations

import os
from pathlib import Path

from rushlight._core.files import FilePath
from rushlight.utils._downloads import Checksum, download


def check_integrity(fpath: FilePath, md5: str | None = None) -> bool:
    """Whether the file is there, and has this checksum if one is given."""
    return os.path.isfile(fpath) and (md5 is None or Checksum("md5", md5).fits(fpath))


def download_url(url: str, root: FilePath, filename: FilePath | None = None, md5: str | None = None) -> None:
    """Save a file in the folder `root`, unless it is already there with this checksum."""
    path = Path(root, filename or os.path.basename(url)).expanduser()
    download([url], path, Checksum("md5", md5) if md5 else None)
