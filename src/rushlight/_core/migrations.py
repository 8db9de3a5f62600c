"""Opening plain pickles of format version 1, which name the private module that defined a class or a function.

`pickle` imports that module, so each gets a stand-in that finds the name in the public API.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_OPS = (
    *("arranging", "construction", "conversions", "copies", "counting", "dtype_rules", "einsum", "extrema"),
    *("float_parts", "index_lists", "indexing", "joining", "order_statistics", "reductions", "running_extrema"),
    *("shapes", "sorting", "strided", "tensor_queries", "tensor_types", "views"),
)
_TRANSFORMS = "rushlight.vision.transforms"
_FORMER_MODULES = {
    **{f"rushlight._ops.{name}": () for name in _OPS},
    **{
        f"{_TRANSFORMS}._{name}": ("vision", "transforms")
        for name in ("chance", "fixed", "random_colours", "random_geometry")
    },
    **{f"{_TRANSFORMS}._{name}": ("vision", "transforms", "functional") for name in ("colours", "framing")},
    "rushlight.nn._classifiers": ("nn",),
}
"""For each, the attributes that lead from the package to the public module that has its names."""


class _Finder:
    def __init__(self, package: ModuleType) -> None:
        self._package = package

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _FORMER_MODULES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a blank module."""

    def exec_module(self, module: ModuleType) -> None:
        home = functools.reduce(getattr, _FORMER_MODULES[module.__name__], self._package)
        vars(module)["__getattr__"] = self._public if home is self._package else functools.partial(getattr, home)

    def _public(self, name: str) -> Any:
        """A class of results, a function, or a method of Tensor."""
        package = self._package
        if results := getattr(package.return_types, name.lower(), None) if name[0].isupper() else None:
            return results
        return getattr(package if name in package.__all__ else package.Tensor, name)


def install(package: ModuleType) -> None:
    sys.meta_path.append(_Finder(package))
