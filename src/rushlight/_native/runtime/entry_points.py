"""The driver, compiled for this process and callable from Python."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import CFUNCTYPE, c_int64, c_void_p
from typing import Any

import llvmlite.binding as llvm

from rushlight._native.codegen.driver_records import SystemFunction
from rushlight._native.codegen.target import host
from rushlight._native.runtime import cache
from rushlight._native.runtime.loader import Library


class Driver:
    """The driver's entry points. Each releases the GIL while it runs, and is valid while this object lives."""

    def __init__(self) -> None:
        _bind_system_functions()
        self._library = library = Library(_object_code(), host())
        self.drive = CFUNCTYPE(c_int64, c_void_p, c_int64)(library.address("drive"))
        self.serve = CFUNCTYPE(None, c_void_p, c_int64)(library.address("serve"))
        self.dismiss = CFUNCTYPE(None, c_void_p)(library.address("dismiss"))
        self.spin = CFUNCTYPE(c_int64, c_void_p, c_int64, c_int64)(library.address("spin"))


@functools.cache
def load_driver() -> Driver:
    return Driver()


def _object_code() -> bytes:
    key = cache.key_for(host(), "the driver")
    code = cache.load(key)
    if code is None:
        from rushlight._native.codegen.driver import driver_module

        code = host().emit_object(str(driver_module(host().triple)))
        cache.store(key, code)
    return code


def _bind_system_functions() -> None:
    if sys.platform == "win32":
        yield_processor = ctypes.windll.kernel32.SwitchToThread
    else:
        yield_processor = ctypes.CDLL(None).sched_yield
    # CPython's locks are the one way to sleep that every system has, and they work without the GIL.
    functions: dict[SystemFunction, Any] = {
        SystemFunction.COPY: ctypes.memmove,
        SystemFunction.ACQUIRE_LOCK: ctypes.pythonapi.PyThread_acquire_lock,
        SystemFunction.RELEASE_LOCK: ctypes.pythonapi.PyThread_release_lock,
        SystemFunction.YIELD_PROCESSOR: yield_processor,
    }
    for name, function in functions.items():
        llvm.add_symbol(name, c_void_p.from_buffer(function).value)
