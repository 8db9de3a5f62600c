"""The programs of benchmarks/cases.py, each after a fault that users reported in some framework."""

import json
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"

# The cases import Rushlight as `torch`, so they need a process of their own. One serves them all.
SCRIPT = """
import argparse, pathlib, sys
import regressions

mode, *names = sys.argv[1:]
options = {"library": "rushlight", "deferred": mode == "deferred", "cases": pathlib.Path("cases.py")}
for name in names:
    regressions.run_case(argparse.Namespace(one=name, **options))
"""


@pytest.mark.parametrize("mode", ["compiled", "deferred"])
def test_every_case_gives_pytorchs_result(mode):
    expected = json.loads((BENCHMARKS / "cases.json").read_text())
    same = runpy.run_path(str(BENCHMARKS / "regressions.py"))["same"]
    command = [sys.executable, "-B", "-c", SCRIPT, mode, *expected]
    done = subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    results = dict(zip(expected, map(json.loads, done.stdout.splitlines()), strict=True))
    assert {name: got for name, got in results.items() if not same(got, expected[name])} == {}
