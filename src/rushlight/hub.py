"""Downloading checkpoints, to the folder that PyTorch keeps them in."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from rushlight._core.files import FilePath
from rushlight.serialization._checkpoints import load_published
from rushlight.utils._downloads import Checksum, download

HASH_REGEX = re.compile(r"-([0-9a-f]+)\.")
"""Finds the start of a file's SHA-256 in its name."""

_chosen_folder: str | None = None


def get_dir() -> str:
    """The folder given to `set_dir`, or else "hub" in $TORCH_HOME, which is ~/.cache/torch by default."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"), "torch")
    return _chosen_folder or str(Path(os.environ.get("TORCH_HOME", cache), "hub").expanduser())


def set_dir(d: FilePath) -> None:
    """Keep downloads in this folder."""
    global _chosen_folder
    _chosen_folder = os.path.expanduser(d)


def download_url_to_file(url: str, dst: FilePath, hash_prefix: str | None = None, progress: bool = True) -> None:
    """Fetch a file, whose SHA-256 must start with `hash_prefix`. A failure leaves what was at `dst`."""
    checksum = None if hash_prefix is None else Checksum("sha256", hash_prefix)
    download([url], Path(dst).expanduser(), checksum, progress, overwrite=True)


def load_state_dict_from_url(
    url: str,
    model_dir: FilePath | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool | None = None,
) -> Any:
    """Load a checkpoint, fetching it only once. With `check_hash`, a name such as "net-5c106cde.pth" gives its hash.

    The file may be a zip archive of one checkpoint. As in `load`, it can run code only if `weights_only` is false.
    """
    folder = Path(get_dir(), "checkpoints") if model_dir is None else Path(model_dir)
    path = folder / (file_name or Path(urlparse(url).path).name)
    if not path.is_file():
        named = HASH_REGEX.search(path.name) if check_hash else None
        download_url_to_file(url, path, named[1] if named else None, progress)
    return load_published(path, map_location, weights_only)
