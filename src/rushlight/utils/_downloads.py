"""Fetching files. Each appears under its name only when it is whole and has the right checksum."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from rushlight._core.files import FilePath, replacing

_SILENCE_SECONDS = 30


class Checksum(NamedTuple):
    algorithm: str
    start: str  # of the digest in hexadecimal, or all of it

    def fits(self, path: FilePath) -> bool:
        with open(path, "rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.new(self.algorithm, usedforsecurity=False))
        return digest.hexdigest().startswith(self.start.lower())


def download(
    urls: Sequence[str], path: Path, checksum: Checksum | None, progress: bool = True, overwrite: bool = False
) -> None:
    """Fetch from the first address that works, unless the file is already there and is to be kept."""
    from http.client import HTTPException

    if not overwrite and path.is_file() and (checksum is None or checksum.fits(path)):
        return None
    failures = []
    for url in urls:
        try:
            return _fetch(url, path, checksum, progress)
        except (OSError, HTTPException) as error:
            failures.append(f"\n  {url}: {error}")
    raise RuntimeError(f"could not download {path.name}; you can fetch it yourself to {path}{''.join(failures)}")


def _fetch(url: str, path: Path, checksum: Checksum | None, progress: bool) -> None:
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    from tqdm import tqdm

    try:
        response = urlopen(Request(url, headers={"User-Agent": "rushlight"}), timeout=_SILENCE_SECONDS)
    except HTTPError as error:
        error.close()
        raise
    size = int(response.headers.get("Content-Length") or 0) or None
    path.parent.mkdir(parents=True, exist_ok=True)
    with response, replacing(path) as file:
        # The bar shows only on a terminal.
        with tqdm.wrapattr(response, "read", size, desc=path.name, disable=None if progress else True) as source:
            shutil.copyfileobj(source, file)
        if size is not None and file.tell() != size:
            raise OSError(f"the connection closed after {file.tell()} of {size} bytes")
        file.flush()
        if checksum is not None and not checksum.fits(file.name):
            raise OSError(f"what was sent does not have the {checksum.algorithm} checksum {checksum.start}")
