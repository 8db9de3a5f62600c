"""Files that lead a type checker from a module's name to its source. It follows neither aliases nor the overlay."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from pathlib import Path

from rushlight._core.location import PACKAGE_FOLDER
from rushlight._torch_names import alias_of, own_module_name

_FOLDERS = (Path(PACKAGE_FOLDER), Path(__file__).parent)


def public_modules(package: str = "rushlight") -> Iterator[str]:
    """The package and all below it that stand for one of PyTorch's modules. None is imported."""
    yield package
    path = [str(folder.joinpath(*package.split(".")[1:])) for folder in _FOLDERS]
    for name in sorted(each.name for each in pkgutil.iter_modules(path, f"{package}.")):
        if own_module_name(alias_of(name)) and name != __package__:
            yield from public_modules(name)


def forwarding_files(targets: dict[str, str], suffix: str) -> dict[str, str]:
    """The text at each path, for modules that offer the names of their targets."""
    packages = {name.rpartition(".")[0] for name in targets}
    return {
        name.replace(".", "/") + "/__init__" * (name in packages) + suffix: f"from {target} import *\n"
        for name, target in targets.items()
    }
