import dataclasses

import pytest

from rushlight._native import plan
from rushlight._native.codegen.target import host
from rushlight._native.loops.machine import Machine


@pytest.fixture(params=[Machine(16, 16), Machine(32, 16), Machine(64, 32)], ids=lambda each: f"{each.vector_bytes}B")
def machine(request, monkeypatch):
    """Runs a test once for each vector width, whatever this processor's own: plans are made for that width."""
    target = dataclasses.replace(host(), machine=request.param)
    monkeypatch.setattr(plan, "host", lambda: target)
    return request.param
