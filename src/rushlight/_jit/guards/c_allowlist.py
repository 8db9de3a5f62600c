"""The functions and types written in C that hide no state from guards, and have no effect that a replay would miss.

Whatever is not listed here keeps a call from being replayed.
"""

from __future__ import annotations

import _thread
import builtins
import functools
import io
import operator
import random
import re
import sys
import types
from types import BuiltinFunctionType, ClassMethodDescriptorType, MethodDescriptorType, ModuleType
from typing import Any

_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # of `type.__flags__`
_DESCRIPTORS = (MethodDescriptorType, ClassMethodDescriptorType, types.WrapperDescriptorType)
CALLABLES = (BuiltinFunctionType, types.MethodWrapperType, *_DESCRIPTORS)

# All that these packages define, apart from `_EXCEPTIONS`. A leading underscore is left out.
_PACKAGES = frozenset(
    [
        *("math", "cmath", "statistics", "operator", "functools", "itertools", "bisect", "heapq", "collections"),
        *("array", "struct", "binascii", "codecs", "unicodedata", "string", "re", "sre", "datetime", "zoneinfo"),
        *("types", "typing", "weakref", "contextvars", "warnings", "numpy", "ml_dtypes"),
    ]
)
_EXCEPTIONS = frozenset(
    [
        *("now", "utcnow", "today", "cache_info", "cache_clear", "__subclasses__", "getweakrefs", "getweakrefcount"),
        *("spawn", "fromfile", "tofile", "dump", "_load_from_filelike", "_get_extobj_dict", "copy_context"),
    ]
)
_FUNCTIONS = {
    "builtins": frozenset(
        [
            *("abs", "all", "any", "ascii", "bin", "callable", "chr", "divmod", "format", "hex", "isinstance"),
            *("issubclass", "iter", "len", "locals", "max", "min", "next", "oct", "ord", "pow", "repr", "round"),
            *("sorted", "sum", "getattr", "hasattr", "setattr", "delattr", "vars", "dir", "__build_class__"),
        ]
    ),
    "sys": frozenset(["intern", "getdefaultencoding", "getfilesystemencoding", "getrecursionlimit"]),
    **dict.fromkeys(["posix", "nt"], frozenset(["fspath", "_path_normpath", "_path_splitroot_ex", "cpu_count"])),
}
_LRU_CACHE = type(functools.cache(abs))
_CLASSES = frozenset([_thread._local])
_FRAMES = frozenset([types.FrameType, types.TracebackType])

LIBRARY_ONLY = (id, hash, _thread.get_ident, sys.exc_info, sys.exception)
"""Their results differ from call to call, but libraries use them only to tell objects apart or to pass errors on."""
REFLECTORS = (getattr, setattr, delattr, vars, dir, operator.attrgetter, operator.methodcaller)
"""They reach attributes under names that no code needs to mention."""
LOCKS = (_thread.LockType, _thread.RLock)
HANDLES: tuple[type, ...] = (io.IOBase, *random.Random.__bases__, *LOCKS)
"""Their state matters only to their methods, and the watcher sees a call of those."""

_OUTSIDE_MODULES = frozenset(["time", "posix", "nt", "io", "_io", "_socket", "select", "_posixsubprocess"])
_OUTSIDE_FUNCTIONS = frozenset(["print", "input", "breakpoint", "start_new_thread", "start_joinable_thread", "now"])
_ATTRIBUTE_FIELD = re.compile(r"\{[^{}:!]*\.")


def is_pure(function: Any) -> bool:
    """Whether one of `CALLABLES` depends on and changes nothing but its arguments."""
    name, owner = function.__name__, _owner_of(function)
    if isinstance(owner, type):
        return name not in _EXCEPTIONS and all(map(is_transparent, c_bases(owner)))
    if owner.startswith("numpy.random"):  # the others use a generator of the module's own
        return name == "default_rng"
    return (_is_listed(owner) and name not in _EXCEPTIONS) or name in _FUNCTIONS.get(owner, ())


def reaches_outside(function: Any) -> bool:
    """Whether an impure function is known to deal with files, clocks and the like, and not merely unknown."""
    owner = _owner_of(function)
    is_handle = isinstance(owner, type) and issubclass(owner, HANDLES)
    return is_handle or owner in _OUTSIDE_MODULES or function.__name__ in _OUTSIDE_FUNCTIONS


def reflects(function: Any) -> bool:
    """Whether it is one of `REFLECTORS`, or formats a string such as "{0.name}"."""
    if type(function) in CALLABLES and function.__name__ in ("format", "format_map"):
        template = getattr(function, "__self__", "{.}")
        return isinstance(template, str) and _ATTRIBUTE_FIELD.search(template) is not None
    return any(function is each for each in REFLECTORS)


def _owner_of(function: Any) -> type | str:
    """The class whose method it is, or the name of its module."""
    if type(function) in _DESCRIPTORS:
        return function.__objclass__
    owner = function.__self__
    if owner is None or type(owner) is ModuleType:
        return str if function.__name__ == "maketrans" else str(getattr(function, "__module__", ""))
    return owner if issubclass(type(owner), type) else type(owner)


def _is_listed(module: str) -> bool:
    return module.partition(".")[0].lstrip("_") in _PACKAGES


def is_transparent(kind: type) -> bool:
    """Whether guards can see all that an instance of this C type holds."""
    if kind.__module__ == "builtins":  # which is also where a type that names no module seems to come from
        return kind not in _FRAMES and (not kind.__flags__ & _HEAP_TYPE or kind in vars(builtins).values())
    return _is_listed(str(kind.__module__)) or issubclass(kind, (tuple, BaseException)) or kind in _CLASSES


def is_cache_of_types(value: Any) -> bool:
    """Whether it is how `typing` remembers aliases such as `Optional[int]`, which leads to classes of all libraries."""
    return type(value) is _LRU_CACHE and vars(value).get("__module__") == "typing"


def is_numpy_draw(value: Any) -> bool:
    """Whether it is a function of NumPy's that draws only from the generator that it is bound to, or makes one."""
    is_compiled = type(value).__name__ == "cython_function_or_method" and value.__module__.startswith("numpy.random")
    return is_compiled and ("." in value.__qualname__ or value.__name__ == "default_rng") and value.__name__ != "spawn"


def impure_methods(kind: type) -> frozenset[str]:
    """Those of a transparent type or of a handle."""
    names = frozenset(name for name, member in vars(kind).items() if type(member) in _DESCRIPTORS)
    return names & _EXCEPTIONS if is_transparent(kind) else frozenset(name for name in names if name[0] != "_")


def c_bases(kind: type) -> list[type]:
    """The classes written in C among a class and its bases."""
    return [base for base in kind.__mro__ if is_immutable(base) or _defines_c_methods(base)]


def is_immutable(kind: type) -> bool:
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def _defines_c_methods(kind: type) -> bool:
    return any(type(member) in CALLABLES and _owner_of(member) is kind for member in vars(kind).values())
