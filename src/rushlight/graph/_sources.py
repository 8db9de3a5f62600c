"""What fills the parameters of a graph on each run: arguments, variables, settings, and tensors from outside."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from rushlight._core import dtypes, generator, observers
from rushlight._core.errors import ArgumentError, ShapeError
from rushlight._core.interpreters import thread
from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Value
from rushlight._ir.primitives import full
from rushlight._tracing.subgraph import Reading
from rushlight.graph._store import VariableStore, type_of


def _references_to_an_item() -> int:
    """While it is also in a local variable. The count of an argument differs between versions of Python."""
    items = [object()]
    item = items[0]
    return sys.getrefcount(item)


_HELD_BY_A_STORE = _references_to_an_item()


@dataclass(frozen=True, eq=False)
class Argument:
    name: str
    index: int
    value: Value
    node: Tensor

    def read(self, store: VariableStore) -> Array:
        raise ArgumentError(f"the argument {self.name!r} ({self.value.type}) is needed, and no value was fed for it")


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    initial: Array
    value: Value

    def __repr__(self) -> str:
        return repr(self.name)

    def check(self, store: VariableStore) -> None:
        """Make sure that the store has it, and of its type."""
        array = store._arrays.setdefault(self.name, self.initial)
        if type_of(array) is not self.value.type:
            raise ShapeError(f"the variable {self.name!r} is {self.value.type}, and the store has {type_of(array)}")

    def read(self, store: VariableStore) -> Array:
        self.check(store)
        return store._read(self.name)

    def writable(self, store: VariableStore, may_change: bool) -> Array:
        """The store's own array if that `may_change` and nothing else holds it, as another run may. Else a copy."""
        array = self.read(store)
        is_own = array.flags.owndata and array.flags.writeable and sys.getrefcount(array) == _HELD_BY_A_STORE
        return array if may_change and is_own else array.copy()

    def write(self, store: VariableStore, array: Array) -> None:
        store._write(self.name, array)

    def holder(self, store: VariableStore) -> Tensor:
        """The tensor through which ops read and write it."""
        self.check(store)
        return store._holder(self.name)


@dataclass(frozen=True, eq=False)
class Setting:
    """A number in an optimizer's group, such as a learning rate. `group()` raises if the graph no longer fits."""

    name: str
    group: Callable[[], dict[str, Any]]
    key: str
    item: int | None
    value: Value

    def __getitem__(self, key: str) -> Any:
        return self.group()[key]

    def read(self, store: VariableStore) -> Array:
        return np.array(float(self[self.key] if self.item is None else self[self.key][self.item]))

    def holder(self, store: VariableStore) -> Tensor:
        if thread.observer is None:
            return full((), self.read(store).item(), dtypes.float64)
        return thread.observer.scalar(cast(Any, self), self.key, self.item)


observers.ENGINE_CLASSES.add(Setting)


@dataclass(frozen=True, eq=False)
class Outside:
    """The storage under an ordinary tensor. Only one that holds a generator's state is ever written."""

    whole: Tensor
    value: Value
    readings: Mapping[int, Reading]

    def __repr__(self) -> str:
        return "generator" if self.is_state else "tensor"

    @property
    def is_state(self) -> bool:
        return self.whole._storage in generator.STATES

    def holder(self, store: VariableStore) -> Tensor:
        return self.whole

    def read(self, store: VariableStore) -> Array:
        """A tensor whose `.data` has been assigned counts with its new values."""
        array = original = self.whole._array
        for each in self.readings.values():
            tensor = each.tensor()
            if tensor is None or (
                tensor._storage is self.whole._storage
                and tensor._layout is each.layout
                and tensor._offset == each.offset
            ):
                continue
            if tensor.shape != each.layout.shape or tensor.dtype is not each.layout.dtype:
                raise ShapeError(f"a tensor that the graph reads was {each.layout}, and has become {tensor._layout}")
            array = original.copy() if array is original else array
            np.copyto(cast(Array, Storage(array).window(each.layout, each.offset)), tensor._array)
        return array


Source = Argument | Variable | Setting | Outside
State = Variable | Outside


def described(source: Source | None, value: Value) -> str:
    """What messages call a value that is fed."""
    if isinstance(source, (Argument, Variable)):
        return f"the {type(source).__name__.lower()} {source.name!r}"
    return f"the feed for a node of {value.type}"
