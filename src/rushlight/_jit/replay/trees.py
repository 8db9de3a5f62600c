"""Making again the nested values that a traced call returned or stored."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.tensor import Tensor
from rushlight._jit.guards.snapshot import Snapshot
from rushlight._jit.replay.results import Blueprint
from rushlight._jit.signatures import Route, containers

_Finder = Callable[[Sequence[Any], Any], Any]
"""Gives a container from the registers and the call's arguments."""


class Tree:
    """A tree of values whose tensors are in registers, as are the containers whose ids are in `shared`."""

    def __init__(self, tree: Any, blueprint: Blueprint, shared: Mapping[int, int]) -> None:
        self._leaves, self._spec = pytree.flatten(tree, lambda value: id(value) in shared)
        self._registers = [
            (position, blueprint.register_of(leaf) if isinstance(leaf, Tensor) else shared[id(leaf)])
            for position, leaf in enumerate(self._leaves)
            if isinstance(leaf, Tensor) or id(leaf) in shared
        ]
        for position, _ in self._registers:
            self._leaves[position] = None
        self._only = self._registers[0][1] if isinstance(tree, Tensor) else None

    def build(self, made: Sequence[Any], arguments: Any = None) -> Any:
        if self._only is not None:
            return made[self._only]
        leaves = self._leaves.copy()
        for position, register in self._registers:
            leaves[position] = made[register]
        return leaves[0] if self._spec is None else pytree.unflatten(self._spec, leaves)


class Forest:
    """The `trees` of some values, in which a list, dict or dataclass keeps its identity, since it may be changed later.

    One from before the call is not copied, and one that stands in two places is made once.
    """

    def __init__(self, values: Sequence[Any], blueprint: Blueprint, snapshot: Snapshot) -> None:
        def is_older(value: Any) -> bool:
            return not isinstance(value, tuple) and (id(value) in snapshot.passed or id(value) in snapshot.objects)

        mutable = [each for each, _ in containers(tuple(values), is_older) if not isinstance(each, tuple)]
        uses = collections.Counter(map(id, mutable))
        shared: dict[int, int] = {}  # their registers count from the end
        self._finders: list[_Finder] = []
        for container in reversed(mutable):
            if (key := id(container)) in shared:
                continue
            if key in snapshot.passed:
                self._finders.append(functools.partial(_passed, *snapshot.passed[key]))
            elif key in snapshot.objects:
                self._finders.append(functools.partial(_itself, container))
            elif uses[key] > 1:
                self._finders.append(Tree(container, blueprint, shared).build)
            else:
                continue
            shared[key] = -len(self._finders)
        self.trees = [Tree(value, blueprint, shared) for value in values]
        self.has_shared = bool(shared)

    def add_shared(self, made: list[Any], arguments: Any) -> None:
        """Fill the registers of the shared containers, before anything is assigned."""
        made += [None] * len(self._finders)
        for count, find in enumerate(self._finders, 1):
            made[-count] = find(made, arguments)


def _passed(read: Callable[[], Any] | None, route: Route, made: Sequence[Any], arguments: Any) -> Any:
    value = arguments if read is None else read()
    for enter, key in route:
        value = enter(value, key)
    return value


def _itself(container: Any, made: Sequence[Any], arguments: Any) -> Any:
    return container
