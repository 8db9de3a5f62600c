"""The code that a compiled function runs, gathered over its traces."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from rushlight._core.location import Location
from rushlight._jit.authors import Author, is_the_users_module
from rushlight._jit.code_watcher import Ran
from rushlight._jit.mentions import words
from rushlight._jit.places import Path, Snapshot

OPTIMIZERS = "rushlight.optim."
_COPIES_ANY_ATTRIBUTE = ("copy", "dataclasses")


class Vocabulary:
    """All the code that a function has been seen to run, and the names in it."""

    def __init__(self) -> None:
        self.user_code: list[Ran] = []
        self.layer_code: list[Ran] = []
        self.attributes: set[str] = set()
        self.values: set[str] = set()  # those that are used other than by being called
        # These matter only on instances of Rushlight's own classes; the second only on optimizers and schedules.
        self.layer_attributes: set[str] = set()
        self.optimizer_attributes: set[str] = set()
        self.strings: set[str] = set()
        self.computes_names = False
        self.tests_presence = False
        self.variables: set[str] = set()  # of `globals()` and of the user's modules, whose names could be computed
        self.strays: list[FunctionType] = []  # closures that ran, though no name leads to them
        self.searched: set[CodeType] = set()
        self._known: dict[Hashable, Ran] = {}

    def __len__(self) -> int:
        return len(self._known)

    def learn(self, ran: Iterable[Ran]) -> None:
        for each in ran:
            if self._known.setdefault((each.code, id(each.globals)), each) is not each:
                continue
            mentions = each.mentions
            if each.author is Author.LAYERS:
                self.layer_code.append(each)
                constants = [each.globals.get(name) for name in mentions.globals]
                is_optimizer = each.globals.get("__name__", "").startswith(OPTIMIZERS)
                names = self.optimizer_attributes if is_optimizer else self.layer_attributes
                names.update(mentions.attributes, words(constants))
                continue
            self.attributes |= mentions.attributes
            self.values |= mentions.values
            if each.author is Author.USER:
                self.user_code.append(each)
                self.strings |= mentions.strings
                self.computes_names |= mentions.computes_names
                self.tests_presence |= not mentions.globals.isdisjoint(["hasattr", "getattr"])
            else:
                self.computes_names |= each.globals.get("__name__") in _COPIES_ANY_ATTRIBUTE

    def learn_from_state(self, snapshot: Snapshot) -> bool:
        """Add the names that are held as data, and so need appear in no code. True if any is new."""
        held: list[Any] = []
        namespaces = [each.globals for each in self.user_code if "globals" in each.mentions.globals]
        for each in snapshot.objects.values():
            kind = type(each)
            if kind is operator.attrgetter:
                held.append(each.__reduce__()[1])
            elif kind is functools.partial and each.func is getattr:
                held += [arg for arg in each.args if type(arg) is str]
            elif issubclass(kind, type) and "__match_args__" in self.attributes:
                held.append(vars(each).get("__match_args__"))
            elif issubclass(kind, ModuleType) and self.computes_names and is_the_users_module(vars(each)):
                namespaces.append(vars(each))
        attributes = set(words(held)) - self.values
        self.attributes |= attributes
        self.values |= attributes
        pieces = self.strings | snapshot.strings() if namespaces else set()
        variables = {name for each in namespaces for name in each if _is_made_of(name, pieces)} - self.variables
        self.variables |= variables
        return bool(attributes or variables)

    def line_naming(self, path: Path) -> Location | None:
        """The line that most likely changed the place."""
        name, all_mentions = path.last_name(), [each.mentions for each in self.user_code]
        names = [path.name, name] if isinstance(path.name, str) else [name]
        tables = [each.writes for each in all_mentions] + [each.reads for each in all_mentions]
        return next((table[name] for table in tables for name in names if name in table), None)


def _is_made_of(name: str, pieces: set[str]) -> bool:
    """Whether joining some of the pieces and numbers gives the name."""
    ends = [0]
    for end in range(1, len(name) + 1):
        if any(name[start:end] in pieces or name[start:end].isdigit() for start in ends):
            ends.append(end)
    return ends[-1] == len(name)
