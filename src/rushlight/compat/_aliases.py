"""Making `torch` and `torchvision` other names for Rushlight."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from rushlight._torch_names import ALIASES, WORKER_SETUP, own_module_name
from rushlight.compat import _import_only
from rushlight.compat._version import VERSIONS

# It holds a `torch` and a `torchvision` that call `stand_in`, so a child process pays only if it imports one.
SEARCH_PATH = os.path.join(os.path.dirname(__file__), "_search_path")
_EAGER_VARIABLE = "RUSHLIGHT_EAGER"


class _BothNames(str):
    """The package's `__name__`, which also equals "torch" for code that checks what it has imported."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in (str(self), "torch") if type(other) is str else super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)


def install() -> None:
    """Make `import torch`, `import torchvision` and imports of their submodules give Rushlight's modules from now on.

    Call it before anything imports PyTorch. Calling it again does nothing, and nothing on disk changes. From then on
    `__version__` starts with the PyTorch release that Rushlight follows, since that is what scripts compare it with.
    """
    if sys.modules.get("torch") not in (None, sys.modules["rushlight"]):
        raise RuntimeError("PyTorch is already imported; call rushlight.compat.install() before any `import torch`")
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)  # ahead of any PyTorch on the path
        WORKER_SETUP.append(install)
    vars(sys.modules["rushlight"]).update(__version__=VERSIONS["torch"], __name__=_BothNames("rushlight"))


def install_for_children(eager: bool) -> None:
    """Extend the aliases, and deferred mode unless `eager`, to the Python processes that this one starts."""
    if eager:
        os.environ[_EAGER_VARIABLE] = "1"
    inherited = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = SEARCH_PATH + os.pathsep + inherited if inherited else SEARCH_PATH
    sys.path.insert(0, SEARCH_PATH)  # multiprocessing replaces a child's path with its parent's


def _take_over(alias: str) -> None:
    """Replace the placeholder that is being imported under this name."""
    placeholder = sys.modules.pop(alias)
    install()
    module = sys.modules[alias] = _aliased(alias)
    # Another thread that imported it meanwhile is given the placeholder.
    vars(placeholder)["__getattr__"] = functools.partial(getattr, module)


def stand_in(alias: str) -> None:
    """Take over, and defer as `rushlight run` does. Stand-ins that earlier releases wrote call this, by this name."""
    if alias != "torch":
        importlib.import_module("torch")
        if _FINDER not in sys.meta_path:
            message = f"{alias} is Rushlight's stand-in, but torch is not; run `rushlight stand-in --remove`"
            raise ImportError(message, name=alias)
    _take_over(alias)
    if alias == "torch" and not is_eager_requested():
        from rushlight._jit.deferred.process import defer_until_exit

        defer_until_exit()


def is_eager_requested() -> bool:
    return os.environ.get(_EAGER_VARIABLE, "") not in ("", "0")


def _own_name(alias: str) -> str | None:
    return own_module_name(alias) or _import_only.module_name(alias)


def _aliased(alias: str) -> ModuleType:
    own = _own_name(alias)
    assert own is not None
    module = importlib.import_module(own)
    if alias in VERSIONS:
        vars(module)["__version__"] = VERSIONS[alias]
    return module


class _Finder:
    """Finds and loads the aliases and their submodules."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package not in ALIASES:
            return None
        own_name = _own_name(name)
        own = None if own_name is None else importlib.util.find_spec(own_name)
        if own is None:
            message = f"No module named {name!r}: {package} is Rushlight here, which lacks it"
            raise ModuleNotFoundError(message, name=name)
        is_package = own.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=own.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a blank module. It would overwrite the `__spec__` of a real one."""

    def exec_module(self, blank: ModuleType) -> None:
        """An import gives whatever its loader leaves in `sys.modules`."""
        module = sys.modules[blank.__name__] = _aliased(blank.__name__)
        # Importing a submodule afresh would replace the function of the same name, as `nn.utils.weight_norm` is.
        for name, value in list(vars(module).items()):
            if not isinstance(value, ModuleType) and (hidden := sys.modules.get(f"{module.__name__}.{name}")):
                sys.modules[f"{blank.__name__}.{name}"] = hidden

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Answer `importlib.metadata.version("torch")`, by which libraries tell whether PyTorch is there."""
        name = getattr(context, "name", None)
        if name in VERSIONS:
            from rushlight.compat._distribution import AliasDistribution  # importlib.metadata is slow to import

            yield AliasDistribution(name)


_FINDER = _Finder()
