"""Making `torch` another name for Rushlight, in this process only."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def install() -> None:
    """Make `import torch`, and any import from its submodules, give Rushlight's own modules from now on.

    Call it before anything imports PyTorch. Calling it again does nothing, and nothing on disk changes.
    """
    if sys.modules.get("torch") not in (None, sys.modules["rushlight"]):
        raise RuntimeError("PyTorch is already imported; call rushlight.compat.install() before any `import torch`")
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)  # ahead of any PyTorch on the path


def _own_name(alias: str) -> str:
    return "rushlight" + alias.removeprefix("torch")


class _Aliases:
    """Finds and loads `torch` and its submodules."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "torch":
            return None
        # A private module may share its name with one of PyTorch's, but not its contents.
        own = None if "._" in name else importlib.util.find_spec(_own_name(name))
        if own is None:
            raise ModuleNotFoundError(f"No module named {name!r}: torch is Rushlight here, which lacks it", name=name)
        is_package = own.submodule_search_locations is not None
        return ModuleSpec(name, self, origin=own.origin, is_package=is_package)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Let Python make a blank module. It would overwrite the `__spec__` of a real one."""

    def exec_module(self, blank: ModuleType) -> None:
        """An import gives whatever its loader leaves in `sys.modules`."""
        sys.modules[blank.__name__] = importlib.import_module(_own_name(blank.__name__))


_ALIASES = _Aliases()
