"""Where the values of variables live."""

from __future__ import annotations

import functools
import os
import threading
import types
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from rushlight._core import dtypes, observers
from rushlight._core.errors import ArgumentError, CheckpointError, StoreError, ValueRangeError
from rushlight._core.files import FilePath, replacing
from rushlight._core.layout import Layout, layout
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, holding
from rushlight.graph._values import as_array, fitted_array
from rushlight.serialization import _safetensors
from rushlight.serialization._sources import opened


class _also_on_class:
    """A method that, called on its class, works on a new instance."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __get__(self, instance: Any, owner: type) -> Callable[..., Any]:
        if instance is not None:
            return types.MethodType(self._function, instance)
        return functools.wraps(self._function)(lambda *args, **kwargs: self._function(owner(), *args, **kwargs))


class VariableStore(MutableMapping[str, Tensor]):
    """The values of variables, by name. Sessions that share a store see each other's assignments.

    Reading gives a copy. Writing keeps the shape and dtype of a variable that is already there.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, values: Mapping[str, Any] | None = None) -> None:
        self._arrays: dict[str, Array] = {}  # one is written to only under the lock, while nothing else holds it
        # A compiled function needs memory that stays in place. Such a tensor has the value, and the array its type.
        self._holders: dict[str, Tensor] = {}
        self._holders_key = object()  # which is another once one of them is dropped
        self._lock = threading.RLock()
        self.update(values or {})

    def __getitem__(self, name: str) -> Tensor:
        with self._lock:
            array = self._read(name)
        return holding(array.copy())

    def __setitem__(self, name: str, value: Any) -> None:
        check_variable_name(name)
        with self._lock:
            old = self._arrays.get(name)
            new = as_array(value) if old is None else fitted_array(value, type_of(old), f"the variable {name!r}")
            self._write(name, np.array(new, order="C"))

    def __delitem__(self, name: str) -> None:
        with self._lock:
            del self._arrays[name]
            if self._holders.pop(name, None) is not None:
                self._holders_key = object()

    def _read(self, name: str) -> Array:
        """An array that does not change while it is held."""
        observers.unreplayable("it reads a graph's store")
        holder = self._holders.get(name)
        return self._arrays[name] if holder is None else holder._array.copy()

    def _write(self, name: str, array: Array) -> None:
        observers.unreplayable("it writes to a graph's store")
        if (holder := self._holders.get(name)) is None:
            self._arrays[name] = array
        else:
            holder._array[...] = array

    def _holder(self, name: str) -> Tensor:
        if name not in self._holders:
            with observers.before_capture():
                self._holders[name] = holding(self._arrays[name].copy())
        return self._holders[name]

    def __reduce__(self) -> tuple[Any, ...]:
        with self._lock:
            return _load_store, (dict(self),)

    def __contains__(self, name: object) -> bool:
        return name in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._arrays))

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"VariableStore({ {name: type_of(array) for name, array in self._arrays.items()} })"

    def save(self, path: FilePath) -> None:
        """Write every variable to a safetensors file. An earlier file is replaced only once the new one is whole."""
        with self._lock:
            arrays = {name: self._read(name) for name in self._arrays}
        for name, array in arrays.items():
            if type_of(array).dtype not in _safetensors.FILE_DTYPES.values():
                raise StoreError(f"safetensors cannot hold the variable {name!r}, which is {type_of(array)}")
        with replacing(path) as file:
            _safetensors.write(file, arrays)

    @_also_on_class
    def load(self, path: FilePath, strict: bool = True) -> VariableStore:
        """Take the values in a safetensors file, and give this store. `VariableStore.load(path)` makes a new one.

        A variable that is here already must have the same shape and dtype in the file and, if `strict`, must be in it.
        Otherwise nothing changes.
        """
        arrays = _read(path)
        with self._lock:
            for name, old in self._arrays.items():
                if name in arrays and type_of(arrays[name]) is not type_of(old):
                    raise StoreError(
                        f"the variable {name!r} is {type_of(old)}, and {os.fspath(path)} has {type_of(arrays[name])}"
                    )
            if strict and (missing := sorted(self._arrays.keys() - arrays.keys())):
                raise StoreError(f"{os.fspath(path)} lacks the variables {missing}; strict=False loads the others")
            for name, array in arrays.items():
                self._write(name, array)
        return self


class HasStore:
    """What a compiled graph finds its variables through."""

    def __init__(self, store: VariableStore) -> None:
        self.store = store


def _load_store(values: Mapping[str, Tensor]) -> VariableStore:
    """Pickles name this function as `rushlight.graph` has it, so its name and parameter must stay as they are."""
    return VariableStore(values)


_load_store.__module__ = "rushlight.graph"


def check_variable_name(name: object) -> None:
    if not isinstance(name, str):
        raise ArgumentError(f"a variable's name must be a string, got {type(name).__name__}")
    if name == "__metadata__":
        raise ValueRangeError("safetensors reserves the name '__metadata__', so no variable can have it")


def type_of(array: Array) -> Layout:
    return layout(array.shape, dtypes.from_numpy(array.dtype))


def _read(path: FilePath) -> dict[str, Array]:
    try:
        with opened(path) as source:
            return {name: tensor._array for name, tensor in _safetensors.read(source).items()}
    except CheckpointError as error:
        raise StoreError(error.args[0]) from None
