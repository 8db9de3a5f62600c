"""The code that belongs to no graph, compiled for this process and callable from Python."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_int64, c_void_p
from typing import Any

import llvmlite.binding as llvm

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.driver_records import YIELD_PROCESSOR
from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.runtime import disk_cache
from rushlight._backends.cpu.runtime.loader import Library

_PYTHON_FUNCTIONS = (
    # CPython's locks are the one way to sleep that every system has, and they work without the GIL.
    *("PyThread_acquire_lock", "PyThread_release_lock"),
    *("PyDict_Next", "PyDict_GetItem", "PyObject_Size", "PyObject_GetIter", "PyIter_Next"),
    *("PyObject_GenericGetAttr", "PyObject_GenericGetDict", "PyErr_Clear", "Py_DecRef"),
)


@compiling()
def cached_library(description: str, module: Callable[[], Module]) -> Library:
    """The code that is on disk for `description`, or else the module's, which is then stored."""
    key = disk_cache.key_for(host(), description)
    if (code := disk_cache.load(key)) is None:
        disk_cache.store([key], code := host().emit_object(str(module())))
    _bind_functions()
    return Library([code], host())


class Driver:
    """The driver's entry points, valid while this object lives. Each but `begin` releases the GIL while it runs."""

    def __init__(self) -> None:
        self._library = library = cached_library("the driver", _driver_module)
        self.begin = PYFUNCTYPE(c_int64, c_void_p, c_void_p)(library.address("drive"))
        self.resume = CFUNCTYPE(c_int64, c_void_p, c_void_p)(library.address("drive"))
        self.serve = CFUNCTYPE(None, c_void_p, c_int64)(library.address("serve"))
        self.dismiss = CFUNCTYPE(None, c_void_p)(library.address("dismiss"))
        self.spin = CFUNCTYPE(c_int64, c_void_p, c_int64, c_int64)(library.address("spin"))


@functools.cache
@compiling()
def load_driver() -> Driver:
    return Driver()


def _driver_module() -> Module:
    from rushlight._backends.cpu.codegen.driver import driver_module

    return driver_module(host().triple)


@functools.cache
def _bind_functions() -> None:
    """Give the loader the C functions that this code calls by name, so that the code holds no address."""
    functions: dict[str, Any] = {name: getattr(ctypes.pythonapi, name) for name in _PYTHON_FUNCTIONS}
    functions["memmove"] = ctypes.memmove
    if sys.platform == "win32":
        functions[YIELD_PROCESSOR] = ctypes.windll.kernel32.SwitchToThread
    else:
        functions[YIELD_PROCESSOR] = ctypes.CDLL(None).sched_yield
    for name, function in functions.items():
        llvm.add_symbol(name, c_void_p.from_buffer(function).value)
