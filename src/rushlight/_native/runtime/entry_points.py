"""The driver, compiled for this process and callable from Python."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import CFUNCTYPE, c_int64, c_void_p
from typing import Any

from rushlight._native.codegen.driver import driver_module
from rushlight._native.codegen.driver_records import SystemFunctions
from rushlight._native.codegen.target import host
from rushlight._native.runtime.loader import Library


class Driver:
    """The driver's entry points. Each releases the GIL while it runs, and is valid while this object lives."""

    def __init__(self) -> None:
        self._library = library = Library(str(driver_module(host().triple, system_functions())), host())
        self.drive = CFUNCTYPE(c_int64, c_void_p, c_int64)(library.address("drive"))
        self.serve = CFUNCTYPE(None, c_void_p, c_int64)(library.address("serve"))
        self.dismiss = CFUNCTYPE(None, c_void_p)(library.address("dismiss"))
        self.spin = CFUNCTYPE(c_int64, c_void_p, c_int64, c_int64)(library.address("spin"))


@functools.cache
def load_driver() -> Driver:
    return Driver()


def system_functions() -> SystemFunctions:
    if sys.platform == "win32":
        yield_processor = ctypes.windll.kernel32.SwitchToThread
    else:
        yield_processor = ctypes.CDLL(None).sched_yield
    # CPython's locks are the one way to sleep that every system has, and they work without the GIL.
    return SystemFunctions(
        copy=_address(ctypes.memmove),
        acquire_lock=_address(ctypes.pythonapi.PyThread_acquire_lock),
        release_lock=_address(ctypes.pythonapi.PyThread_release_lock),
        yield_processor=_address(yield_processor),
    )


def _address(function: Any) -> int:
    return c_void_p.from_buffer(function).value or 0
