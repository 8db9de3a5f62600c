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
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from rushlight._core.tensor import Tensor

_MISSING = object()
_CALLED = ("__call__", "__wrapped__", "forward", "_modules")  # that a call of an object reaches with no mention of them
_LARGEST_ENTERED = 1000  # items of a container; a larger one is taken for data


class PythonState:
    """The variables that a function names, and the containers and named attributes that those lead to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._names = set(_CALLED)
        known = 0
        while known < len(self._names):  # a method that is found late may name an attribute of an earlier object
            known = len(self._names)
            self._items: list[tuple[dict[str, Any], str, Any]] = []
            self._cells: list[tuple[CellType, Any]] = []
            self._containers: list[tuple[Any, list[Any]]] = []
            seen, pending = set(), list[Any]([function])
            while pending:
                if id(value := pending.pop()) not in seen:
                    seen.add(id(value))
                    pending += self._entered(value)

    def _entered(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind is FunctionType:
            return self._variables_of(value)
        if kind is MethodType:
            return value.__func__, value.__self__
        if kind is functools.partial:
            return value.func, *value.args, *value.keywords.values()
        if issubclass(kind, (list, dict, set, collections.deque, tuple)):
            contents = _contents(value)
            self._containers.append((value, contents))
            return contents if len(value) <= _LARGEST_ENTERED else ()
        if issubclass(kind, (Tensor, ModuleType, type)) or not kind.__dictoffset__:
            return ()
        members = (vars(base)[name] for base in kind.__mro__ for name in self._names.intersection(vars(base)))
        return [*members, *self._noted(vars(value), self._names)]

    def _variables_of(self, function: FunctionType) -> list[Any]:
        held = [(cell, _read(cell)) for cell in function.__closure__ or ()]
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        if package == "rushlight" or package in sys.stdlib_module_names:  # whose wrappers hold the user's functions
            return [value for _, value in held if type(value) is FunctionType]
        names = set(_names_in(function.__code__))
        self._names |= names
        self._cells += held
        return [
            *(value for _, value in held),
            *(function.__defaults__ or ()),
            *self._noted(function.__globals__, names),
        ]

    def _noted(self, namespace: dict[str, Any], names: Iterable[str]) -> list[Any]:
        items = [(namespace, name, namespace.get(name, _MISSING)) for name in names]
        self._items += items
        return [value for _, _, value in items]

    def restore(self) -> bool:
        """Put everything back as it was, and tell whether anything had changed."""
        items = [each for each in self._items if each[0].get(each[1], _MISSING) is not each[2]]
        cells = [(cell, value) for cell, value in self._cells if _read(cell) is not value]
        containers = [(each, old) for each, old in self._containers if not _are_same(_contents(each), old)]
        for namespace, name, value in items:
            if value is _MISSING:
                namespace.pop(name, None)
            else:
                namespace[name] = value
        for cell, value in cells:
            if value is _MISSING:
                del cell.cell_contents
            else:
                cell.cell_contents = value
        for container, old in containers:
            container.clear()
            if isinstance(container, dict):
                for key, value in zip(old[::2], old[1::2], strict=True):
                    container[key] = value
            else:
                (container.update if isinstance(container, set) else container.extend)(old)
        return bool(items or cells or containers)


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _read(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _contents(container: Any) -> list[Any]:
    """A dict's keys and values alternate. A subclass's own iteration, which may make new objects, is bypassed."""
    if isinstance(container, dict):
        return [each for item in list(dict.items(container)) for each in item]
    base: Any = next(each for each in (list, set, collections.deque, tuple) if isinstance(container, each))
    return list(base.__iter__(container))


def _are_same(one: Sequence[Any], other: Sequence[Any]) -> bool:
    return len(one) == len(other) and all(map(operator.is_, one, other))
