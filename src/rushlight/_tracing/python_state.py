"""Undoing what a loop's body or a branch did to Python's state when it ran on stand-ins.

It then runs once, whatever the number of iterations and whichever branch is taken. So if it changes anything, the
change is undone and the loop runs as Python.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor

_MISSING = object()
_CALLED = ("__call__", "__wrapped__", "forward", "_modules")  # that a call of an object reaches with no mention of them
_LARGEST_ENTERED = 1000  # items of a container; a larger one is taken for data
_LARGEST_ARRAY = 16 << 20  # bytes
_WRAPPED: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
}


class PythonState:
    """The variables that a function names, and the containers, arrays and named attributes that those lead to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._names = set(_CALLED)
        known = 0
        while known < len(self._names):  # a method that is found late may name an attribute of an earlier object
            known = len(self._names)
            self._places: list[tuple[Any, str, Any]] = []  # a holder, a name and the value there
            self._containers: list[tuple[Any, list[Any]]] = []
            self._arrays: list[tuple[Array, Array]] = []
            seen, pending = set(), list[Any]([function])
            while pending:
                if id(value := pending.pop()) not in seen:
                    seen.add(id(value))
                    pending += self._entered(value)

    def _entered(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind is FunctionType:
            return self._variables_of(value)
        if kind in _WRAPPED:
            return [getattr(value, name) for name in _WRAPPED[kind]]
        if kind is functools.partial:
            return value.func, *value.args, *value.keywords.values()
        if issubclass(kind, (list, dict, set, collections.deque, tuple, bytearray)):
            contents = _contents(value)
            self._containers.append((value, contents))
            return contents if len(value) <= _LARGEST_ENTERED else ()
        if kind is np.ndarray and value.flags.writeable and value.nbytes <= _LARGEST_ARRAY:
            self._arrays.append((value, value.copy()))
        if issubclass(kind, ModuleType):  # which gains attributes when its parts are first imported
            return (
                ()
                if _is_library(vars(value).get("__name__"))
                else self._noted(vars(value), self._names & vars(value).keys())
            )
        if issubclass(kind, type):
            if _is_library(value.__module__):
                return [*value.__bases__, *map(vars(value).get, self._names)]
            return [*value.__bases__, *self._noted(value, self._names)]
        if issubclass(kind, Tensor):
            return ()
        members = [(name, vars(base)[name]) for base in kind.__mro__ for name in self._names & vars(base).keys()]
        slots = [
            name for name, member in members if type(member) is MemberDescriptorType and hasattr(kind, "__slots__")
        ]
        return [kind, *self._noted(value, slots), *self._noted(vars(value) if kind.__dictoffset__ else {}, self._names)]

    def _variables_of(self, function: FunctionType) -> list[Any]:
        cells = function.__closure__ or ()
        if _is_library(function.__globals__.get("__name__")):  # whose wrappers hold the user's functions
            return [value for cell in cells if type(value := _read(cell, "cell_contents")) is FunctionType]
        names = set(_names_in(function.__code__))
        self._names |= names
        held = [value for cell in cells for value in self._noted(cell, ["cell_contents"])]
        attributes = self._noted(vars(function), self._names)
        return [*held, *attributes, *(function.__defaults__ or ()), *self._noted(function.__globals__, names)]

    def _noted(self, holder: Any, names: Iterable[str]) -> list[Any]:
        places = [(holder, name, _read(holder, name)) for name in names]
        self._places += places
        return [value for _, _, value in places]

    def restore(self) -> bool:
        """Put everything back as it was, and tell whether anything had changed."""
        places = [(holder, name, value) for holder, name, value in self._places if _read(holder, name) is not value]
        containers = [(each, old) for each, old in self._containers if not _are_same(_contents(each), old)]
        arrays = [(each, old) for each, old in self._arrays if each.tobytes() != old.tobytes()]
        for place in places:
            _write(*place)
        for array, elements in arrays:
            array[...] = elements
        for container, old in containers:
            container.clear()
            if isinstance(container, dict):
                for key, value in zip(old[::2], old[1::2], strict=True):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(old)
        return bool(places or containers or arrays)


def _is_library(module: Any) -> bool:
    package = str(module).partition(".")[0]
    return package in ("rushlight", "numpy") or package in sys.stdlib_module_names


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _read(holder: Any, name: str) -> Any:
    """The holder is a namespace, a class, a closure's cell or an object with slots. None of the user's code runs."""
    if type(holder) is dict or issubclass(type(holder), type):
        return (holder if type(holder) is dict else vars(holder)).get(name, _MISSING)
    try:
        return object.__getattribute__(holder, name)
    except (AttributeError, ValueError):  # the last is for an empty cell
        return _MISSING


def _write(holder: Any, name: str, value: Any) -> None:
    base: Any = type if issubclass(type(holder), type) else object
    if value is not _MISSING:
        (dict.__setitem__ if type(holder) is dict else base.__setattr__)(holder, name, value)
    elif _read(holder, name) is not _MISSING:
        (dict.__delitem__ if type(holder) is dict else base.__delattr__)(holder, name)


def _contents(container: Any) -> list[Any]:
    """A dict's keys and values alternate. A subclass's own iteration, which may make new objects, is bypassed."""
    if isinstance(container, dict):
        return [each for item in list(dict.items(container)) for each in item]
    base: Any = next(each for each in (list, set, collections.deque, tuple, bytearray) if isinstance(container, each))
    return list(base.__iter__(container))


def _are_same(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))
