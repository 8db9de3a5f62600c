"""Machine code by the names of its functions, from this process or else from the disk cache.

LLVM has a fixed cost for each module, so new functions are compiled several at a time, into a unit. Each function is
found by its own name afterwards, whatever graph asks for it.
"""

from __future__ import annotations

import collections
import pickle
import weakref
from collections.abc import Iterable
from typing import NamedTuple

from rushlight._backends.cpu.codegen.target import Target
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.loader import Library

MOST_IDLE_LIBRARIES = 64
"""So many of the latest stay loaded after their last plan has gone."""

_loaded: weakref.WeakValueDictionary[tuple[Target, str], Library] = weakref.WeakValueDictionary()
_latest: collections.deque[Library] = collections.deque(maxlen=MOST_IDLE_LIBRARIES)


class Unit(NamedTuple):
    """An object file, the functions in it, and the shared functions of other units that they call."""

    code: bytes
    defines: tuple[str, ...]
    calls: tuple[str, ...]


class Linker:
    """Gathers the functions that one program needs, and loads at once all that the process lacks."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._libraries: dict[str, Library] = {}
        self._units: dict[str, Unit] = {}  # not yet loaded, by each name that they define
        self._not_stored: set[str] = set()

    def finds(self, name: str) -> bool:
        if name in self._libraries or name in self._units:
            return True
        if (library := _loaded.get((self.target, name))) is not None:
            self._libraries[name] = library
            return True
        if name in self._not_stored:
            return False
        self._not_stored.add(name)  # which also ends a cycle of units, as racing processes could leave
        if (stored := disk_cache.load(self._key(name))) is None:
            return False
        unit = Unit(*pickle.loads(stored))  # trusted, as the machine code in it must be
        if not all(map(self.finds, unit.calls)):
            return False
        self._units |= dict.fromkeys(unit.defines, unit)
        return True

    def add(self, unit: Unit) -> None:
        """Take and store what has just been compiled. All that it calls has been found or added."""
        self._units |= dict.fromkeys(unit.defines, unit)
        disk_cache.store([self._key(name) for name in unit.defines], pickle.dumps(tuple(unit)))

    def load(self, names: Iterable[str]) -> dict[str, Library]:
        """The library of each name, all of which have been found or added."""
        if units := dict.fromkeys(self._units.values()):
            called = {name: self._libraries[name] for unit in units for name in unit.calls if name not in self._units}
            library = Library([unit.code for unit in units], self.target, self._units, called)
            for name in self._units:
                self._libraries[name] = _loaded.setdefault((self.target, name), library)
            self._units = {}
            _latest.append(library)
        return {name: self._libraries[name] for name in names}

    def _key(self, name: str) -> str | None:
        return disk_cache.key_for(self.target, f"the function {name}")
