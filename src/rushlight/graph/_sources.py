"""What fills the parameters of a graph on each run: arguments, variables, and tensors from outside."""

from __future__ import annotations

from dataclasses import dataclass

from rushlight._core import generator
from rushlight._core.errors import ArgumentError, ShapeError
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Value
from rushlight.graph._store import VariableStore, type_of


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

    def read(self, store: VariableStore) -> Array:
        array = store._arrays.setdefault(self.name, self.initial)
        if type_of(array) is not self.value.type:
            raise ShapeError(f"the variable {self.name!r} is {self.value.type}, and the store has {type_of(array)}")
        return array

    def write(self, store: VariableStore, array: Array) -> None:
        store._arrays[self.name] = array


@dataclass(frozen=True, eq=False)
class Outside:
    """The storage under an ordinary tensor. Only one that holds a generator's state is ever written."""

    whole: Tensor
    value: Value

    def __repr__(self) -> str:
        return "generator" if self.whole._storage in generator.STATES else "tensor"

    def read(self, store: VariableStore) -> Array:
        return self.whole._array


Source = Argument | Variable | Outside
State = Variable | Outside
