"""What installers and `importlib.metadata` learn about an alias."""

from __future__ import annotations

import os
from importlib.metadata import Distribution
from pathlib import Path

from rushlight._core.location import PACKAGE_FOLDER
from rushlight.compat._version import VERSIONS

# PyTorch's own, so that asking for one is no error. They bring nothing.
_EXTRAS = {"torch": ("opt-einsum", "optree", "pyyaml"), "torchvision": ("gdown", "scipy")}


def metadata_of(alias: str) -> str:
    """It does not require Rushlight, since an installer would then look for that name in a registry."""
    lines = ["Metadata-Version: 2.1", f"Name: {alias}", f"Version: {VERSIONS[alias]}"]
    lines += [f"Summary: Rushlight, standing in for {alias}", *(f"Provides-Extra: {each}" for each in _EXTRAS[alias])]
    if alias != "torch":  # so that an installer which replaces one knows that the other must go too
        lines.append(f"Requires-Dist: torch=={VERSIONS['torch']}")
    return "\n".join(lines) + "\n"


class AliasDistribution(Distribution):
    """A name and a version, with no files."""

    def __init__(self, alias: str) -> None:
        self._alias = alias

    def read_text(self, filename: str) -> str | None:
        return metadata_of(self._alias) if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(PACKAGE_FOLDER).parent / path
