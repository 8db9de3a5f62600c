"""How PyTorch's names map to Rushlight's, and what a public module does when asked for a name that it lacks."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from rushlight._core import observers

observers.STATELESS_FILES.add(__file__)  # `hasattr` of a module runs this code

ALIASES = {"torchvision": "rushlight.vision", "torch": "rushlight"}
_PRIVATE_MODULES = (
    "torch._C",
    "torch.__config__",
    "torch._dynamo",
    "torch._inductor",
    "torch.fx._symbolic_trace",
    "torch._tensor_str",
    "torch.utils._python_dispatch",
    "torch.utils._pytree",
    "torch.utils.data._utils",
)
"""Those of PyTorch's that scripts use. Any other private module may share a name with PyTorch's, but not contents."""
WORKER_SETUP: list[Callable[[], None]] = []
"""What a spawned worker calls first, so that `torch` means there what it does here. `compat.install` adds itself."""
PLACEHOLDER_FINDERS: list[Callable[[str, str], Any]] = []
"""Given a module's name and one that it lacks, each gives what exists only to be imported, or None."""
PLACEHOLDER_MARK = "_is_placeholder"
"""An attribute that those have, and by which they count as lacking."""


def own_module_name(alias: str) -> str | None:
    """The module that would stand for one of PyTorch's."""
    package, dot, rest = alias.partition(".")
    is_hidden = "._" in alias and not any(f"{alias}.".startswith(f"{each}.") for each in _PRIVATE_MODULES)
    return ALIASES[package] + dot + rest if package in ALIASES and not is_hidden else None


def alias_of(own: str) -> str:
    """PyTorch's name for one of Rushlight's modules."""
    alias, package = next(pair for pair in ALIASES.items() if f"{own}.".startswith(f"{pair[1]}."))
    return alias + own.removeprefix(package)


def look_up(dotted: str) -> Any:
    """What stands for a name such as `torch.nn.Linear`. The AttributeError's `name` is the prefix that is lacking."""
    path, *parts = dotted.split(".")
    found: Any = importlib.import_module(ALIASES[path])
    for part in parts:
        path += f".{part}"
        is_there = hasattr(found, part)
        found = getattr(found, part, None)
        is_hidden = isinstance(found, ModuleType) and not own_module_name(path)
        if not is_there or is_hidden or PLACEHOLDER_MARK in getattr(found, "__dict__", ()):
            raise AttributeError(f"Rushlight lacks {path}", name=path)
    return found


def lacks(owner: str, name: str) -> AttributeError:
    """The error for a name that a public module or class does not have."""
    missing = f"{owner}.{name}".removeprefix("rushlight.")
    library = "torchvision" if missing.startswith("vision.") else "PyTorch"
    message = f"Rushlight has no {missing!r}; it lacks that part of {library}'s API"
    return AttributeError(message, name=name, obj=sys.modules.get(owner))


def import_submodule(module: str, name: str) -> Any:
    """Every public module falls back on this, which is why a script need not import `utils.data` to use it."""
    if (name == "__config__" or not name.startswith("__")) and name in submodules(module):
        return importlib.import_module(f"{module}.{name}")
    for find in PLACEHOLDER_FINDERS:
        if (placeholder := find(module, name)) is not None:
            return placeholder
    raise lacks(module, name)


@functools.cache
def submodules(module: str) -> frozenset[str]:
    """The names of those that stand for one of PyTorch's, or are public, whether or not they have been imported."""
    from pkgutil import iter_modules  # which `import rushlight` should not wait for

    found = iter_modules(vars(sys.modules[module]).get("__path__", []))
    return frozenset(each.name for each in found if own_module_name(alias_of(f"{module}.{each.name}")))


def exports(module: ModuleType) -> list[str]:
    """The `__all__` of a public module that lists none: what it defines or, if that is nothing, what it imports."""
    public = {name: value for name, value in vars(module).items() if name[0] != "_" and type(value) is not TypeVar}
    if defined := [name for name, value in public.items() if getattr(value, "__module__", None) == module.__name__]:
        return sorted(defined)
    # Python also binds a submodule in its package when anyone else imports it.
    named = module.__loader__.get_code(module.__name__).co_names  # type: ignore[union-attr]
    return sorted(name for name, value in public.items() if name in named or not isinstance(value, ModuleType))


def _missing_attribute(module: ModuleType, name: str) -> Any:
    return exports(module) if name == "__all__" else import_submodule(module.__name__, name)


def make_public(module: ModuleType) -> None:
    """Give a module `exports`, `import_submodule`, and a `dir` that agrees. Its own code may replace each."""
    name, namespace = module.__name__, vars(module)
    namespace.setdefault("__getattr__", functools.partial(_missing_attribute, module))
    namespace.setdefault("__dir__", lambda: sorted({*namespace, "__all__", *submodules(name)}))
