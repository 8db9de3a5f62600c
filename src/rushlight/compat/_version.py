"""The version that a script sees where it expects PyTorch's."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

from rushlight._version import __version__

_RELEASE = r"v?(\d+(?:\.\d+)*)([._-]?(?:a|b|rc|dev))?"


def _rank(version: object) -> tuple[tuple[int, ...], bool] | None:
    """The release's numbers and whether it is final, or None if the object is no version."""
    match = re.match(_RELEASE, ".".join(map(str, version)) if isinstance(version, tuple) else str(version))
    return match and (tuple(map(int, re.sub(r"(\.0+)+$", "", match[1]).split("."))), match[2] is None)


def _by_rank(compare: Callable[[Any, Any], bool]) -> Callable[[str, object], bool]:
    return lambda self, other: NotImplemented if _rank(other) is None else compare(_rank(self), _rank(other))


class ComparableVersion(str):
    """A string that is ordered as a version, against strings, tuples and `packaging`'s versions: 2.13 is above 2.9."""

    __lt__, __le__, __gt__, __ge__ = map(_by_rank, (operator.lt, operator.le, operator.gt, operator.ge))


# The release whose API is followed, with Rushlight's own as the local part.
VERSIONS = {
    "torch": ComparableVersion(f"2.13.0+rushlight.{__version__}"),
    "torchvision": ComparableVersion(f"0.28.0+rushlight.{__version__}"),
}
