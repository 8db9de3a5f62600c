"""The code that belongs to no graph, compiled for this process and callable from Python."""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import CFUNCTYPE, c_int64, c_void_p
from typing import Any

import llvmlite.binding as llvm

from rushlight._backends.cpu.codegen.driver_records import SystemFunction
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.loader import Library

_OBJECT_FUNCTIONS = (
    *("PyDict_Next", "PyDict_GetItem", "PyObject_Size", "PyObject_GetIter", "PyIter_Next"),
    *("PyObject_GenericGetAttr", "PyObject_GenericGetDict", "PyErr_Clear", "Py_DecRef"),
)


class Driver:
    """The driver's entry points. Each releases the GIL while it runs, and is valid while this object lives."""

    def __init__(self) -> None:
        _bind_system_functions()
        self._library = library = Library(disk_cache.object_code(host(), "the driver", _driver_code), host())
        self.drive = CFUNCTYPE(c_int64, c_void_p, c_int64)(library.address("drive"))
        self.serve = CFUNCTYPE(None, c_void_p, c_int64)(library.address("serve"))
        self.dismiss = CFUNCTYPE(None, c_void_p)(library.address("dismiss"))
        self.spin = CFUNCTYPE(c_int64, c_void_p, c_int64, c_int64)(library.address("spin"))


@functools.cache
def load_driver() -> Driver:
    return Driver()


def load_comparison() -> Library:
    """The routine that `cpu.identities` calls."""
    for name in _OBJECT_FUNCTIONS:
        llvm.add_symbol(name, c_void_p.from_buffer(getattr(ctypes.pythonapi, name)).value)
    return Library(disk_cache.object_code(host(), "the comparison", _comparison_code), host())


def _driver_code() -> bytes:
    from rushlight._backends.cpu.codegen.driver import driver_module

    return host().emit_object(str(driver_module(host().triple)))


def _comparison_code() -> bytes:
    from rushlight._backends.cpu.codegen.comparison import comparison_module

    return host().emit_object(str(comparison_module()), optimize=True)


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
