"""Laying this folder over the package, so that `compat/X` is imported as `rushlight.X`, at any depth.

Each public package gets its counterpart here as a second entry of `__path__`, after its own folder. Import, pickle and
`pkgutil` then need no special case. Modules in this folder import each other by relative names, which a type checker
follows and which lead to the public ones at run time.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from rushlight._torch_names import PLACEHOLDER_FINDERS, alias_of, make_public, own_module_name
from rushlight.compat import _import_only

_FOLDER = os.path.dirname(__file__)


def install() -> None:
    """Do so for the public modules that are already imported, and for each later one as it is."""
    for name, module in list(sys.modules.items()):
        if "._" not in name and _is_public(name):  # the first test is only quicker
            _extend(name, vars(module).get("__path__"))
            make_public(module)
    sys.meta_path.insert(0, _PublicFinder())
    sys.meta_path.append(_import_only.Finder())
    PLACEHOLDER_FINDERS.append(_import_only.find_member)


def _is_public(name: str) -> bool:
    return name.partition(".")[0] == "rushlight" and own_module_name(alias_of(name)) is not None


def _extend(name: str, path: list[str] | None) -> None:
    folder = os.path.join(_FOLDER, *name.split(".")[1:])
    if path is not None and folder not in path and os.path.isdir(folder):
        path.append(folder)


class _PublicLoader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        if spec.submodule_search_locations is not None:  # before `__getattr__` could answer for it
            module.__path__ = spec.submodule_search_locations
        make_public(module)
        return module


class _PublicFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _is_public(name) else None
        if spec is not None:
            _extend(name, spec.submodule_search_locations)
            if type(spec.loader) is SourceFileLoader:
                spec.loader = _PublicLoader(name, spec.loader.path)
        return spec
