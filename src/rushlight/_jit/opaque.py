"""Objects that are written in C, whose state a guard can compare only by value or not at all."""

from __future__ import annotations

import array
import functools
import io
from collections.abc import Callable, Set
from types import BuiltinFunctionType, GetSetDescriptorType, MethodDescriptorType
from typing import Any

import numpy as np

from rushlight._jit.code_watcher import IMPURE_TYPES, is_impure
from rushlight._jit.places import Path

MOST_ARRAY_BYTES = 16 << 20
IMMUTABLE_TYPE = 1 << 8  # of `type.__flags__`

# The objects of these packages never change, are seen into, or have no state that outlasts a call.
_HARMLESS_PACKAGES = frozenset(
    [
        *("builtins", "numpy", "ml_dtypes", "collections", "array", "types", "typing", "functools", "operator"),
        *("re", "datetime", "zoneinfo", "decimal", "_struct", "weakref", "_thread", "_contextvars"),
    ]
)
_FOREIGN_METHODS = ("instancemethod", "nb_method", "cython_function_or_method")  # pybind11's, nanobind's, Cython's


def obstacle(value: Any, path: Path, names: Set[str]) -> str | None:
    """Why code that reaches the object, and mentions these attributes, cannot be replayed."""
    kind: Any = type(value)
    if issubclass(kind, np.ndarray) and value.nbytes > MOST_ARRAY_BYTES:
        return f"the array {path} is too large to compare on every call; make it a tensor beforehand"
    if issubclass(kind, functools.partial) and type(value.func) is BuiltinFunctionType and is_impure(value.func):
        return f"it can call {value.func.__qualname__}() through {path}, which a replay would not do"
    if kind.__flags__ & IMMUTABLE_TYPE and hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
        return f"it uses the iterator {path}, which a replay would not advance; pass its items as arguments"
    for name in _native_members(kind):
        if name in names:
            return f"it uses {path}.{name}, which is written in C and may read or change state that no guard can see"
    return None


@functools.lru_cache(maxsize=1024)
def _native_members(kind: type) -> tuple[str, ...]:
    """Calls on streams and random generators are left out, since the code watcher sees those as they happen."""
    if issubclass(kind, IMPURE_TYPES):
        return ()
    return tuple(
        name
        for base in kind.__mro__
        if str(base.__module__).partition(".")[0] not in _HARMLESS_PACKAGES
        for name, member in vars(base).items()
        if not name.startswith("__") and _is_native(member, base)
    )


def _is_native(member: Any, owner: type) -> bool:
    if type(member) in (MethodDescriptorType, GetSetDescriptorType):
        return member.__objclass__ is owner
    return type(member).__name__ in _FOREIGN_METHODS


def state_reader(value: Any) -> Callable[[], Any] | None:
    """What gives a comparable copy of the state of an array or of one of NumPy's random generators."""
    kind = type(value)
    if issubclass(kind, np.ndarray):
        return lambda: (value.shape, value.strides, value.dtype, value.tobytes())
    if issubclass(kind, (bytearray, array.array, memoryview)):
        return functools.partial(bytes, value)
    if kind is np.void:  # a record, which is a view of its array
        return lambda: value.tobytes()
    if not str(kind.__module__).startswith("numpy.random"):
        return None
    if isinstance(value, np.random.RandomState):
        return lambda: _comparable(value.get_state(legacy=False))
    source = value.bit_generator if isinstance(value, np.random.Generator) else value
    if isinstance(source, np.random.BitGenerator):
        return lambda: _comparable(source.state)
    return None


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return [_comparable(each) for each in state.values()]
    return state.tobytes() if isinstance(state, np.ndarray) else state
