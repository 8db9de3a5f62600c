import importlib
import re
import subprocess
import sys
import threading

import numpy as np
import pytest

import rushlight as torch
from rushlight._backends.cpu.runtime.entry_points import load_driver
from rushlight._core.location import PACKAGE_FOLDER, Location
from rushlight.cli._activities import MARKS, Activity, Part, Setting, activity_of
from rushlight.cli._report import Report
from rushlight.cli._sampling import _stacks

SCRIPT = """
import os, sys, threading, time
import torch
import slow_import


class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        time.sleep(0.3)
        return index


def prepare():
    time.sleep(0.9)  # \x1b[2J


prepare()
for batch in torch.utils.data.DataLoader(Slow()):
    pass
if hasattr(os, "fork"):
    if not os.fork():
        sys.exit(print(round(sys.getswitchinterval(), 4)))
    os.wait()
else:
    print(0.005)
print(threading.active_count())
sys.exit(3)
"""


def test_the_parts_add_up_and_the_changes_have_their_lines(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "slow_import.py").write_text("import time\ntime.sleep(0.5)")
    command = [sys.executable, "-m", "rushlight", "run", "--eager", "--report", "train.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (3, ["0.005", "1"])
    (wall,) = map(float, re.findall(r"where (\S+) s went", done.stderr))
    accounts, changes = done.stderr.split("The changes that would save most")
    parts = {name: float(seconds) for seconds, name in re.findall(r"(\S+) s +\d+%  (.*)", accounts)}
    assert sum(parts.values()) == pytest.approx(wall, rel=0.05) and parts["native code"] == 0
    assert min(parts[each.value] for each in (Part.IMPORTS, Part.DATA, Part.PYTHON)) > 0.3
    assert len(changes.splitlines()) == 7 and "\x1b" not in changes
    assert re.search(r"train.py:17  time.sleep\(0.9\).*\n +This is plain Python", changes)
    assert re.search(r"train.py:12  time.sleep\(0.3\)\n +Give the DataLoader workers", changes)


@pytest.mark.parametrize("mark", MARKS)
def test_each_marked_function_exists(mark):
    file, function = mark.split(":")
    name = f"rushlight.{file.removesuffix('.py').replace('/', '.')}"
    codes, found = [importlib.util.find_spec(name).loader.get_code(name)], set()
    for code in codes:
        found.add(code.co_qualname)
        codes += [each for each in code.co_consts if hasattr(each, "co_consts")]
    assert function in found and codes[0].co_filename.startswith(PACKAGE_FOLDER)


@pytest.fixture
def seen_in(monkeypatch):
    """Gives the set of what a sample would show of this thread, at each call of a function."""

    def watch(owner, name):
        seen, original = set(), getattr(owner, name)

        def look(*args, **kwargs):
            seen.add(activity_of(dict(_stacks())[threading.get_ident()][1:], False)[:2])
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, look)
        return seen

    return watch


def test_a_kernel_is_told_apart_by_what_led_to_it(seen_in):
    x, seen = torch.ones(100_019), seen_in(np, "asarray")
    x[:3] * 2.0
    assert seen == {(Part.NUMPY, Setting.OP_BY_OP)}
    with torch.deferred():
        (x * 2.5).cummax(0).values[0].item()
        assert (Part.NUMPY, Setting.READ) in seen and (Part.NUMPY, Setting.CUT) not in seen
        x = (x * 3.5).cummin(0)
    assert (Part.NUMPY, Setting.CUT) in seen


def test_a_replay_is_native_code(seen_in):
    function, seen = torch.compile(torch.sin), seen_in(load_driver(), "begin")
    for _ in range(4):
        function(torch.ones(3))
    assert seen == {(Part.NATIVE, Setting.REPLAY)}


def test_time_is_divided_among_the_threads_that_the_main_one_waits_for():
    def stack(*files):
        return [(compile("pass", file, "exec"), 2, 1) for file in files]

    report, main = Report(), threading.get_ident()
    ops, idle = stack(f"{PACKAGE_FOLDER}_core/op.py", "a.py"), stack(threading.__file__)
    report.note({main: stack(threading.__file__, "main.py"), 1: ops, 2: stack("b.py"), 3: idle}, 1.0)
    report.note({main: stack("main.py"), 2: stack("b.py"), 3: idle}, 2.0)
    found = {(each.part, each.line.file): seconds for each, seconds in report.seconds.items()}
    assert found == {(Part.RECORDING, "a.py"): 0.5, (Part.PYTHON, "b.py"): 0.5, (Part.PYTHON, "main.py"): 2}


def test_a_functions_ops_are_one_change_and_native_code_is_the_last_resort():
    report, function = Report(), Location("a.py", 1)
    for part, line, seconds in (Part.NATIVE, 2, 9), (Part.NUMPY, 3, 2), (Part.RECORDING, 4, 3), (Part.DATA, 5, 4):
        report.seconds[Activity(part, Setting.OP_BY_OP, Location("a.py", line), function)] = seconds
    assert [(seconds, line.line) for seconds, _, line in report._changes()] == [(5, 4), (4, 5), (9, 2)]
