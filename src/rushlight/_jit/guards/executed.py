"""The code that a call executed, and the names in all of it."""

from __future__ import annotations

import collections
import inspect
import logging
from collections.abc import Callable, Hashable, Iterable
from types import CodeType, SimpleNamespace
from typing import Any, NamedTuple

from rushlight._core.location import Location
from rushlight._core.observers import BASE_CLASS_MODULES, OPTIMIZER_PACKAGES
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.bytecode import Chain, Mentions, mentions_of, words
from rushlight._jit.guards.origins import Origin, origin_of_class
from rushlight._jit.guards.snapshot import Path

Reader = Callable[[Any, Any], bool]
"""Tells from its name and value whether the code can read an attribute."""

LISTING_ATTRIBUTES = frozenset(["__dict__", "__getstate__", "__reduce__", "__reduce_ex__"])
_REFLECTING_ATTRIBUTES = LISTING_ATTRIBUTES | {"__getattribute__", "__setattr__", "__delattr__", "__match_args__"}
_PRESENCE_TESTS = frozenset(["getattr", "hasattr", "AttributeError", "Exception"])


class ExecutedCode(NamedTuple):
    """A piece of code that ran. It `reflected` if it called `getattr` or the like with a computed name."""

    code: CodeType
    globals: dict[str, Any]
    origin: Origin
    reflected: bool = False

    @property
    def mentions(self) -> Mentions:
        return mentions_of(self.code, self.code.co_filename)

    @property
    def key(self) -> Hashable:
        return id(self.code), id(self.globals), self.reflected


class Names(NamedTuple):
    attributes: set[str]
    values: set[str]  # those that are used other than by being called


class Executed:
    """Code that is not the engine's. Without reflection, it can use only the attributes that it mentions."""

    def __init__(self, ran: Iterable[ExecutedCode] = ()) -> None:
        self.ran = {each.key: each for each in ran}
        self.user_code = [each for each in self.ran.values() if each.origin is Origin.USER]
        self.by_code = {id(each.code): each for each in self.ran.values()}
        self.names = Names(set(), set())
        self.user_names = Names(set(), set())
        # Words such as "step" and "state" are common, and Rushlight's optimizers apply them only to themselves.
        self._optimizer_names = Names(set(), set())
        self.variables: dict[str, set[Chain]] = collections.defaultdict(set)
        self.reflects = self.layers_reflect = False
        self._held: set[str] = set()
        for each in self.ran.values():
            self._add(each)
        # Whether an attribute that is absent can matter, other than by raising.
        named = (name for each in self.user_code for name in each.mentions.globals)
        self.tests_presence = self.reflects or not _PRESENCE_TESTS.isdisjoint(named)

    def _add(self, ran: ExecutedCode) -> None:
        mentions, module = ran.mentions, str(ran.globals.get("__name__"))
        reflects = ran.reflected or not _REFLECTING_ATTRIBUTES.isdisjoint(mentions.attributes)
        tables: set[str] = set()
        if ran.origin is Origin.LAYERS:
            self.layers_reflect |= (reflects and module not in BASE_CLASS_MODULES) or ran.code.co_name == "extra_repr"
            tables.update(words(ran.globals.get(name) for name in mentions.globals))
        else:
            self.reflects |= reflects
        groups = [self._optimizer_names] if _is_optimizers(module) else [self._optimizer_names, self.names]
        for names in groups + [self.user_names] * (ran.origin is Origin.USER):
            names.attributes.update(mentions.attributes, tables)
            names.values.update(mentions.values, tables)
        for name, chains in mentions.variables.items():
            self.variables[name] |= chains

    def reader_of(self, kind: type) -> Reader:
        """For the attributes of a class or of an instance."""
        origins = set(map(origin_of_class, kind.__mro__))
        is_ours = self.layers_reflect and Origin.LAYERS in origins
        # C code and the engine take records apart. Loggers lead to all the streams of the process.
        is_record = issubclass(kind, SimpleNamespace) or inspect.getattr_static(kind, "__dataclass_fields__", None)
        is_listed = self.reflects and logging.Logger not in kind.__mro__
        if is_record or is_listed or (is_ours and Origin.USER not in origins):
            return lambda name, value: True
        is_optimizer = any(_is_optimizers(str(base.__module__)) for base in kind.__mro__)
        names = self._optimizer_names if is_optimizer else self.names

        def is_read(name: Any, value: Any) -> bool:
            if type(name) is not str or name in names.values or name.startswith("__"):
                return True
            # A counter `self.step` only shares its name with the method that is called on an optimizer.
            is_method = name in names.attributes and (callable(value) or hasattr(type(value), "__get__"))
            return is_method or (is_ours and issubclass(type(value), Tensor))

        return is_read

    def extended(self, attributes: set[str], reflects: bool) -> Executed:
        """A copy that also uses these attributes, or any."""
        copy = Executed(self.ran.values())
        copy.reflects = self.reflects or reflects
        for names in (*copy.names, *copy._optimizer_names):
            names.update(attributes, self._held)
        copy._held = self._held | attributes
        return copy

    def covers(self, other: Executed) -> bool:
        return self.ran.keys() >= other.ran.keys()

    def __or__(self, other: Executed) -> Executed:
        return Executed([*self.ran.values(), *other.ran.values()])

    def line_naming(self, path: Path) -> Location | None:
        """The line that most likely used or changed the place."""
        tables = [each.mentions.writes for each in self.user_code] + [each.mentions.reads for each in self.user_code]
        return next((table[name] for name in path.names() for table in tables if name in table), None)


def _is_optimizers(module: str) -> bool:
    return any(map(module.startswith, OPTIMIZER_PACKAGES))
