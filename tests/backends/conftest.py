import contextlib
import dataclasses
import re

import pytest
from support import guard_pages

import rushlight
from rushlight import evaluators
from rushlight._backends.cpu import plan
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.runtime import linker
from rushlight._backends.cpu.runtime.entry_points import load_driver
from rushlight._backends.loops.machine import Machine


@pytest.fixture(autouse=True)
def fresh_registry():
    before = [evaluators.get(name) for name in evaluators.available()]
    yield
    for name in evaluators.available():
        evaluators.unregister(name)
    for each in before:
        evaluators.register(each)


@pytest.fixture(params=[Machine(16, 16), Machine(32, 16), Machine(64, 32)], ids=lambda each: f"{each.vector_bytes}B")
def machine(request, monkeypatch):
    """Runs a test once for each vector width, whatever this processor's own: plans are made for that width."""
    target = dataclasses.replace(host(), machine=request.param)
    monkeypatch.setattr(plan, "host", lambda: target)
    return request.param


@pytest.fixture
def fenced_plans():
    with guard_pages.guard_pages() if guard_pages.AVAILABLE else contextlib.nullcontext():
        yield


@pytest.fixture
def generated(monkeypatch):
    """The names of the functions in each module that LLVM compiles, in a process that has loaded no routine."""
    modules, emit = [], Target.emit_object

    def recording(target, source, optimize=False):
        modules.append(re.findall(r"^define (?:i32|void) @([\w.]+)", source, re.MULTILINE))
        return emit(target, source, optimize)

    load_driver()
    monkeypatch.setattr(Target, "emit_object", recording)
    monkeypatch.setattr(linker, "_loaded", type(linker._loaded)())
    return modules


@pytest.fixture
def threads():
    before = rushlight.get_num_threads()
    yield rushlight.set_num_threads
    rushlight.set_num_threads(before)
