"""Names that exist only to be imported, which `import_only.txt` lists.

Libraries name PyTorch's sharding and tracing at the top of their files, and use them only when asked to. A
placeholder can be imported, subclassed, put in an annotation and given to `isinstance`. Using it raises an error.
"""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import GenericAlias, ModuleType
from typing import Any, NoReturn

from rushlight._core import observers
from rushlight._core.errors import UnsupportedError
from rushlight._torch_names import ALIASES, PLACEHOLDER_MARK, alias_of, make_public

observers.STATELESS_FILES.add(__file__)  # `hasattr` of a module runs this code

TABLE = os.path.join(os.path.dirname(__file__), "import_only.txt")


@functools.cache
def kinds() -> dict[str, str]:
    """What each dotted name is. Whatever holds a listed name, and is not listed itself, is a module."""
    with open(TABLE, encoding="utf-8") as lines:
        listed = dict(line.split() for line in lines if line.strip() and not line.startswith("#"))
    owners = {name[:end] for name in listed for end, letter in enumerate(name) if letter == "."}
    return dict.fromkeys(owners - {"torch.ops"}, "module") | listed  # which is an object that asks for its own


@functools.cache
def _members(owner: str) -> dict[str, str]:
    return {name.rpartition(".")[2]: kind for name, kind in kinds().items() if name.rpartition(".")[0] == owner}


def module_name(alias: str) -> str | None:
    """Rushlight's name for a module of the table, which may be private."""
    package, dot, rest = alias.partition(".")
    return ALIASES[package] + dot + rest if kinds().get(alias) == "module" else None


def find_member(module: str, name: str) -> Any:
    """The placeholder that a module has under this name, or None."""
    owner = alias_of(module)
    if name == "__path__":  # Python looks for submodules only where there is one
        return [] if "module" in _members(owner).values() else None
    kind = _members(owner).get(name)
    if kind == "module":
        return importlib.import_module(f"{module}.{name}")
    return kind and _placeholder(f"{owner}.{name}", module)


@functools.cache
def _placeholder(dotted: str, module: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(f"Rushlight lacks {dotted}; the name exists only so that libraries can import it")

    name = dotted.rpartition(".")[2]
    labels = {"__module__": module, "__doc__": f"A placeholder for `{dotted}`, which Rushlight lacks."}
    kind = kinds()[dotted]
    if kind == "function":
        for key, label in (labels | {"__name__": name, "__qualname__": name, PLACEHOLDER_MARK: True}).items():
            setattr(refuse, key, label)
        return refuse
    if kind == "constant":
        uses = {"__repr__": lambda self: dotted, "__bool__": refuse, "__call__": refuse}
        constant = type(name, (), labels | uses)()
        setattr(constant, PLACEHOLDER_MARK, True)
        return constant
    members = {each: _placeholder(f"{dotted}.{each}", module) for each in _members(dotted)}
    hooks = {"__new__": refuse, "__class_getitem__": classmethod(GenericAlias)}
    base = {"class": object, "exception": RuntimeError}[kind]
    return type(name, (base,), labels | hooks | members | {PLACEHOLDER_MARK: True})


class Finder:
    """Makes the modules of the table. It is asked last, so a real module of the same name wins."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        is_listed = name.partition(".")[0] == "rushlight" and module_name(alias_of(name)) is not None
        return ModuleSpec(name, self, is_package=True) if is_listed else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a blank module."""

    def exec_module(self, module: ModuleType) -> None:
        make_public(module)
        setattr(module, PLACEHOLDER_MARK, True)
