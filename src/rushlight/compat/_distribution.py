"""What `importlib.metadata` learns about an alias."""

from __future__ import annotations

import os
from importlib.metadata import Distribution
from pathlib import Path

from rushlight._core.location import PACKAGE_FOLDER
from rushlight.compat._version import VERSIONS


class AliasDistribution(Distribution):
    """A name and a version, with no files."""

    def __init__(self, alias: str) -> None:
        self._alias = alias

    def read_text(self, filename: str) -> str | None:
        if filename != "METADATA":
            return None
        return f"Metadata-Version: 2.1\nName: {self._alias}\nVersion: {VERSIONS[self._alias]}\n"

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(PACKAGE_FOLDER).parent / path
