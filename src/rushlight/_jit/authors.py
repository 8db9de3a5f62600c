"""Whose a file, a class or a Python module is, which decides how closely its state is watched."""

from __future__ import annotations

import contextlib
import enum
import functools
import os
import sys
import weakref
from typing import Any

import numpy as np

from rushlight._core.location import PACKAGE_FOLDER

ENGINE_PACKAGES = ("_core", "_ir", "_ops", "autograd", "_tracing", "evaluators", "_native", "_jit")
PLUMBING = (contextlib.__file__, weakref.__file__)
_ENGINE = (*(PACKAGE_FOLDER + name + os.sep for name in ENGINE_PACKAGES), "<rushlight")
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_NUMPY_FOLDER = os.path.dirname(np.__file__) + os.sep


class Author(enum.Enum):
    ENGINE = enum.auto()  # reports what it depends on
    LAYERS = enum.auto()  # modules, optimizers and the like, which read their own attributes
    STANDARD = enum.auto()  # Python's library and NumPy, whose globals are taken to be constant
    USER = enum.auto()


@functools.lru_cache(maxsize=1024)
def author_of(file: str) -> Author:
    if file.startswith(_ENGINE) or file in PLUMBING:
        return Author.ENGINE
    if file.startswith(PACKAGE_FOLDER):
        return Author.LAYERS
    if file.startswith(("<frozen", _NUMPY_FOLDER)) or (file.startswith(_STANDARD_FOLDER) and not _is_installed(file)):
        return Author.STANDARD
    return Author.USER


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_the_users_own(file: str) -> bool:
    """Whether the file is part of the user's program, and not of a library."""
    return author_of(file) is Author.USER and not _is_installed(file)


def is_the_users_module(namespace: dict[str, Any]) -> bool:
    """One with no file goes by its package. If that has none either, it is built in or, with no spec, made by hand."""
    package = sys.modules.get(str(namespace.get("__name__")).partition(".")[0])
    if "__file__" not in namespace:
        namespace = getattr(package, "__dict__", namespace)
    file = namespace.get("__file__")
    return is_the_users_own(file) if type(file) is str else namespace.get("__spec__") is None


def is_ours(kind: type) -> bool:
    return _package_of(kind) == "rushlight"


def is_standard(kind: type) -> bool:
    return _package_of(kind) in sys.stdlib_module_names


def _package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]
