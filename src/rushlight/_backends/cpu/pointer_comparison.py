"""Checking in native code that Python objects still hold the same objects, which Python would do ten times slower."""

from __future__ import annotations

import array
import ctypes
import enum
import functools
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

from rushlight._backends.compiling import compiling

ANY = object()
"""Stands for a value that is not compared."""
MISSING = object()
"""The value of an item or attribute that is absent."""
END = -1
"""The word after the last row."""


class Accessor(enum.IntEnum):
    """How the values of a row are read from its holder."""

    DICT = 0  # all of its keys and values, in order
    SEQUENCE = 1  # all that iterating over it gives
    ITEMS = 2  # some items of a dict
    ATTRIBUTES = 3  # some attributes that are implemented in C, such as slots
    INSTANCE = 4  # `__class__`, and `__dict__` if there is a second name


class Expectation(Protocol):
    access: Accessor
    holder: Any
    names: Sequence[Any]
    values: Sequence[Any]


class Identities:
    """The addresses in some rows, as words: an access, a holder, a count, and that many pairs of a name and a value.

    The rows must keep their objects alive.
    """

    def __init__(self, rows: Sequence[Expectation]) -> None:
        self._library, self._compare = _routine()
        self._words = array.array("q")
        self._rows: dict[int, Any] = {}  # by their first word
        # In an order in which branches are predicted, and then in that of memory.
        for row in sorted(rows, key=lambda row: (row.access, len(row.names), id(row.holder))):
            self._rows[len(self._words)] = row
            self._words += _encoded(row)
        self._words.append(END)
        self._address = self._words.buffer_info()[0]
        self.differ = functools.partial(self._compare, ctypes.pointer(ctypes.c_char.from_buffer(self._words)))
        """Whether any row does, as quickly as Python can ask."""

    def differences(self) -> Iterator[Any]:
        """The rows that differ. The caller may give each other names and values, as many as before, or else stop."""
        address = self._address
        while address := self._compare(ctypes.c_void_p(address)):
            start = (address - self._address) // self._words.itemsize
            row = self._rows[start]
            replaced = row.names, row.values  # alive for as long as another thread may see their addresses
            yield row
            words = _encoded(row)
            self._words[start : start + len(words)] = words
            address += len(words) * words.itemsize
            del replaced


def _encoded(row: Expectation) -> array.array[int]:
    words = array.array("q", [row.access, id(row.holder), len(row.names)])
    for name, value in zip(row.names, row.values, strict=True):
        words.extend([id(name), 0 if value is ANY or value is MISSING else id(value)])
    return words


@functools.cache
@compiling()
def _routine() -> tuple[Any, Any]:
    from rushlight._backends.cpu.codegen.comparison import comparison_module
    from rushlight._backends.cpu.runtime.entry_points import cached_library  # which loads LLVM

    library = cached_library("the comparison", comparison_module)
    function = ctypes.PYFUNCTYPE(ctypes.c_void_p)(library.address("first_difference"))  # which keeps the GIL
    function.argtypes = None  # type: ignore[assignment]  # since converting an argument would double a call's cost
    return library, function
