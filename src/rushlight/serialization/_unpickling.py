"""Reading one pickle of a checkpoint."""

from __future__ import annotations

import pickle
import struct
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from rushlight.serialization._class_paths import counterpart, is_pytorchs
from rushlight.serialization._restricted import RestrictedUnpickler
from rushlight.serialization._sources import Refusal, Source

_MALFORMED = (pickle.UnpicklingError, struct.error)
# What instructions raise when they make no sense. If a pickle may run any code, these are more likely that code's own.
_NONSENSE = (
    *_MALFORMED,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Options(NamedTuple):
    pickle_module: ModuleType | None  # None to read only weights
    arguments: dict[str, Any]  # for the unpickler


class _Bounded:
    """A stream that refuses to read more than is there, rather than allocate what a damaged length asks for."""

    def __init__(self, source: Source) -> None:
        self._stream, self._remaining = source.stream, source.remaining()

    def read(self, count: int) -> bytes:
        if count > self._remaining:
            raise EOFError
        self._remaining -= count
        return self._stream.read(count)

    def readline(self) -> bytes:
        line = self._stream.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        self._remaining -= len(line)
        return line


def unpickle(source: Source, options: Options, resolve: Callable[[Any], Any] | None = None) -> Any:
    """The next object in the source. `resolve` gives what it refers to outside itself.

    A pickle that has no such references is part of the format, and is always plain data.
    """
    is_restricted = options.pickle_module is None or resolve is None
    stream: Any = _Bounded(source) if is_restricted else source.stream
    cls = RestrictedUnpickler if is_restricted else _translating(options.pickle_module)
    unpickler: Any = cls(stream, **{"encoding": "utf-8", **options.arguments})
    if resolve is not None:
        unpickler.persistent_load = resolve
    signs_of_damage = _NONSENSE if is_restricted else _MALFORMED
    try:
        return unpickler.load()
    except EOFError as error:
        raise Refusal("it is truncated: its pickle ends too soon") from error
    except signs_of_damage as error:
        cause = f"{type(error).__name__}: {error}"
        raise Refusal(f"it is damaged, or something in it cannot be rebuilt ({cause})") from error


def _translating(pickle_module: Any) -> type:
    class Translating(pickle_module.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return counterpart(module, name) if is_pytorchs(module) else super().find_class(module, name)

    return Translating
