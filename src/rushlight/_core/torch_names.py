"""How PyTorch's names map to Rushlight's, and what a public module says of a name that it lacks."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn

ALIASES = {"torchvision": "rushlight.vision", "torch": "rushlight"}
PRIVATE_MODULES = {name: f"rushlight.compat.{name}" for name in ("_C", "_dynamo", "_inductor")}
"""What stands for the private modules of PyTorch's that ordinary scripts use."""
_PRIVATE_IN_BOTH = ("torch.utils._pytree", "torch.utils.data._utils")


def own_module_name(alias: str) -> str | None:
    """The module that would stand for one of PyTorch's. A private one may share a name, but never its contents."""
    package, dot, rest = alias.partition(".")
    first = rest.partition(".")[0]
    if package == "torch" and first in PRIVATE_MODULES:
        return PRIVATE_MODULES[first] + rest.removeprefix(first)
    return ALIASES[package] + dot + rest if package in ALIASES and not _is_hidden(alias) else None


def _is_hidden(alias: str) -> bool:
    return "._" in alias and not alias.startswith(_PRIVATE_IN_BOTH)


def alias_of(own: str) -> str:
    """PyTorch's name for one of Rushlight's modules."""
    alias, package = next(pair for pair in ALIASES.items() if f"{own}.".startswith(f"{pair[1]}."))
    return alias + own.removeprefix(package)


def look_up(dotted: str) -> Any:
    """What stands for a name such as `torch.nn.Linear`. The AttributeError's `name` is the prefix that is lacking."""
    path, *parts = dotted.split(".")
    found = importlib.import_module(ALIASES[path])
    for part in parts:
        path += f".{part}"
        is_private = part.startswith("_") and own_module_name(path) is None
        may_be_submodule = isinstance(found, ModuleType) and hasattr(found, "__path__") and not is_private
        if may_be_submodule and not hasattr(found, part) and importlib.util.find_spec(f"{found.__name__}.{part}"):
            importlib.import_module(f"{found.__name__}.{part}")
        if not hasattr(found, part) or (is_private and isinstance(getattr(found, part), ModuleType)):
            raise AttributeError(f"Rushlight lacks {path}", name=path)
        found = getattr(found, part)
    return found


def lacks(module: str, name: str) -> NoReturn:
    """Raise the error for a name that a public module does not have."""
    missing = f"{module}.{name}".removeprefix("rushlight.")
    message = f"Rushlight has no {missing!r}; it lacks that part of PyTorch's API"
    raise AttributeError(message, name=name, obj=sys.modules.get(module))


def explain_missing_names() -> None:
    """Give `lacks` as `__getattr__` to each public module that has none, whenever it is imported."""
    for name, module in list(sys.modules.items()):
        if _is_public(name):
            explain_in(module)
    sys.meta_path.insert(0, _PublicFinder())


def _is_public(name: str) -> bool:
    return name.startswith("rushlight.") and "._" not in name


def explain_in(module: ModuleType) -> None:
    """Give `lacks` to one module, such as one that is made without a file."""
    vars(module).setdefault("__getattr__", functools.partial(lacks, module.__name__))


class _PublicLoader(SourceFileLoader):
    def create_module(self, spec: ModuleSpec) -> ModuleType:
        module = ModuleType(spec.name)
        explain_in(module)
        return module


class _PublicFinder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if _is_public(name) else None
        if spec is None or type(spec.loader) is not SourceFileLoader:
            return None
        spec.loader = _PublicLoader(name, spec.loader.path)
        return spec
