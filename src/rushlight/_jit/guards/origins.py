"""Whether a file or a class is the engine's, the rest of Rushlight's, Python's or the user's."""

from __future__ import annotations

import enum
import functools
import os
import sys
from types import FrameType

import numpy as np

from rushlight._core.location import PACKAGE_FOLDER
from rushlight._core.observers import ENGINE_CLASSES, STATELESS_FILES

_ENGINE_PACKAGES = ("_core", "_ir", "_ops", "autograd", "_tracing", "_backends", "_jit")
_ENGINE_FILES = (*(PACKAGE_FOLDER + name + os.sep for name in _ENGINE_PACKAGES), "<rushlight")
# It keeps a setting in its globals, which matters when code outside the engine asks for it.
_THREADS = os.path.join(PACKAGE_FOLDER, "_core", "threads.py")
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep
_NUMPY_FOLDER = os.path.dirname(np.__file__) + os.sep


class Origin(enum.Enum):
    """The engine reports what it depends on, through `_core.observers`. What all other code reads is guarded."""

    ENGINE = enum.auto()
    LAYERS = enum.auto()  # the rest of Rushlight: modules, optimizers and the like
    STANDARD = enum.auto()  # Python's library and NumPy, which the engine calls too
    USER = enum.auto()


@functools.lru_cache(maxsize=1024)
def origin_of(file: str) -> Origin:
    if file == _THREADS:
        return Origin.STANDARD
    if file.startswith(_ENGINE_FILES) or file in STATELESS_FILES:
        return Origin.ENGINE
    if file.startswith(PACKAGE_FOLDER):
        return Origin.LAYERS
    if file.startswith(("<frozen", _NUMPY_FOLDER)) or (file.startswith(_STANDARD_FOLDER) and not _is_installed(file)):
        return Origin.STANDARD
    return Origin.USER


def origin_of_frame(frame: FrameType) -> Origin:
    """The methods that are generated for a dataclass count as its module's. A named tuple's depend on nothing."""
    file, module = frame.f_code.co_filename, frame.f_globals
    if file == "<string>":
        if str(module.get("__name__")).startswith("namedtuple_"):
            return Origin.ENGINE
        file = str(module.get("__file__"))
    return origin_of(file)


def origin_of_class(kind: type) -> Origin:
    package, _, rest = str(kind.__module__).partition(".")
    if package == "rushlight":
        return Origin.ENGINE if rest.partition(".")[0] in _ENGINE_PACKAGES or kind in ENGINE_CLASSES else Origin.LAYERS
    return Origin.STANDARD if package in sys.stdlib_module_names or package == "numpy" else Origin.USER


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


def is_user_program(file: str) -> bool:
    """Whether the file is part of the user's program, and not of a library."""
    return origin_of(file) is Origin.USER and not _is_installed(file)
