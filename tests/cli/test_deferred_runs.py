import multiprocessing
import subprocess
import sys

import pytest

SCRIPT = """
import time
from time import perf_counter
import torch
from rushlight._core.storage import unflushed

class Timer:
    clock = time.time

with torch.deferred():
    pass  # which ends the eager start
x = torch.ones(3) * 2
print(bool(unflushed))
perf_counter()
print(bool(unflushed), Timer().clock() > 0)
for _ in range(3):
    x = x.sin()
    if x.sum() > 100:
        break
"""


def run(folder, *options, script=SCRIPT):
    (folder / "train.py").write_text(script)
    command = [sys.executable, "-m", "rushlight", "run", *options, "train.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)


def test_a_script_is_deferred_up_to_its_clocks_and_reported_on(tmp_path):
    done = run(tmp_path, "--report")
    assert done.stdout.split() == ["True", "False", "True"]
    assert "0.00 s   0%  native code" in done.stderr and "graphs compiled: 0" in done.stderr
    assert "3  train.py:18  if x.sum() > 100:" in done.stderr


def test_a_script_runs_eagerly_until_it_has_done_enough_to_gain(tmp_path):
    script = """
import torch
from rushlight._core.storage import unflushed

x, steps = torch.ones(100_000), 0
while not unflushed:
    x, steps = x + 1, steps + 1
print(100 < steps < 10_000, x[0].item() == steps + 1)
"""
    assert run(tmp_path, script=script).stdout.split() == ["True", "True"]


def test_eager_turns_that_off(tmp_path):
    done = run(tmp_path, "--eager")
    assert (done.stdout.split(), done.stderr) == (["False", "False", "True"], "")


CHILDREN = """
import multiprocessing, subprocess, sys
import torch
from rushlight._core.storage import unflushed

def report(*_):
    with torch.deferred():
        pass
    x = torch.ones(3) * 2
    print(bool(unflushed), x.sum().item(), flush=True)

if __name__ == "__main__":
    for method in multiprocessing.get_all_start_methods():
        child = multiprocessing.get_context(method).Process(target=report)
        child.start(), child.join()
    subprocess.run([sys.executable, "-c", "import torchvision, train; train.report()"])
"""


@pytest.mark.parametrize(("options", "expected"), [([], "True 6.0"), (["--eager"], "False 6.0")])
def test_child_processes_run_in_their_parents_mode(options, expected, tmp_path):
    lines = run(tmp_path, *options, script=CHILDREN).stdout.splitlines()
    assert lines == [expected] * (len(multiprocessing.get_all_start_methods()) + 1)


SEEDED = """
import torch
from rushlight._backends import cache

cache.SECONDS_PER_COMPILE, cache.SECONDS_PER_OP = 0.005, 0
count = torch.zeros(())
for _ in range(38_000):  # so that deferring begins during the training
    count += 1
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.Dropout(), torch.nn.Linear(64, 5))
optimizer = torch.optim.Adam(model.parameters())
for step in range(60):
    loss = model(torch.randn(2 + step * 7 % 40, 32)).logsumexp(1).mean()
    optimizer.zero_grad(), loss.backward(), optimizer.step()
    print(loss.item().hex())
"""


def test_a_seeded_run_gives_the_same_bits_cold_and_warm(tmp_path):
    cold, warm = (run(tmp_path, "--report", script=SEEDED) for _ in range(2))
    assert "graphs compiled: 0" not in cold.stderr
    assert cold.stdout == warm.stdout
