"""Opening plain pickles of format version 1, which name the private module that defined a class or a function.

`pickle` imports that module, so each gets a stand-in that finds the name where it is now.
"""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import rushlight

_OPS = (
    *("arranging", "construction", "conversions", "copies", "counting", "dtype_rules", "einsum", "extrema"),
    *("float_parts", "index_lists", "indexing", "joining", "order_statistics", "reductions", "running_extrema"),
    *("shapes", "sorting", "strided", "tensor_queries", "tensor_types", "views"),
)
_HOMES = {
    **{f"_ops.{name}": "" for name in _OPS},
    **{f"vision.transforms._{name}": "vision.transforms" for name in ("chance", "fixed")},
    **{f"vision.transforms._random_{name}": "vision.transforms" for name in ("colours", "geometry")},
    **{f"vision.transforms._{name}": "vision.transforms.functional" for name in ("colours", "framing")},
    "_core.absent_devices": "compat._absent_devices",
    "_core.settings": "",
    "_jit.modules": "_jit.module_wrapper",
    **{f"autograd.{name}": "autograd.function" for name in ("_context", "_function_node")},
    "distributions._joined_transforms": "distributions",
    "graph._unsized": "graph",
    "nn._classifiers": "nn",
}
"""For each former module, the one that has its names now. "" is the top level."""


def install() -> None:
    sys.meta_path.append(_Finder())


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package, _, former = name.partition(".")
        return ModuleSpec(name, self) if package == "rushlight" and former in _HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a blank module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_find, _HOMES[module.__name__.partition(".")[2]])


def _find(home: str, name: str) -> Any:
    if home:
        return getattr(importlib.import_module(f"rushlight.{home}"), name)
    if name[0].isupper() and hasattr(rushlight.return_types, name.lower()):
        return getattr(rushlight.return_types, name.lower())
    return getattr(rushlight if name in rushlight.__all__ else rushlight.Tensor, name)
