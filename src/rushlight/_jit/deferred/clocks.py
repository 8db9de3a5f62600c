"""Making a script that times itself count deferred work where it belongs."""

from __future__ import annotations

import functools
import sys
import sysconfig
import time
import timeit
from collections.abc import Callable
from types import ModuleType
from typing import Any

from rushlight._core.interpreters import thread
from rushlight._core.location import PACKAGE_FOLDER
from rushlight._jit.deferred import runner

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")


class _FlushingClock:
    """Not a function, so that it stays unbound as an attribute of a class, like the built-in one."""

    def __init__(self, clock: Callable[[], Any], libraries: tuple[str, ...]) -> None:
        functools.update_wrapper(self, clock)
        self._clock, self._libraries = clock, libraries

    def __call__(self) -> Any:
        # A progress bar or a lock reads the clock at moments that vary from run to run, and must not decide graphs.
        if thread.deferral is not None:
            file = sys._getframe(1).f_code.co_filename
            if file == timeit.__file__ or not file.startswith(self._libraries):
                runner.shared.computes_unused = True
                thread.deferral.flush()
        return self._clock()

    def __reduce__(self) -> str:
        return self._clock.__name__


def watch_clocks() -> None:
    """From now on, pending ops run before the program's own code reads a clock of the `time` module."""
    libraries = (PACKAGE_FOLDER, "<frozen", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    names = (*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS))
    watched = {id(getattr(time, name)): _FlushingClock(getattr(time, name), libraries) for name in names}
    # The program may already have run `from time import time`.
    loaded = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
    own = [each for each in loaded if each.get("__name__") == "__main__" or _is_outside(each, libraries)]
    for namespace in (vars(time), vars(timeit), *own):
        namespace.update({name: watched[id(value)] for name, value in list(namespace.items()) if id(value) in watched})


def _is_outside(namespace: dict[str, Any], folders: tuple[str, ...]) -> bool:
    file = namespace.get("__file__")
    return isinstance(file, str) and not file.startswith(folders)
