"""The plain PyTorch scripts print the same under PyTorch and under `rushlight run`. One process runs them all."""

import gzip
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = {
    "fashion_mnist.py": ["--epochs", "2", "--data", "."],
    "pytorch/language_model.py": ["--steps", "3", "--characters", "12"],
    "pytorch/neural_ode.py": ["--steps", "30", "--solver-steps", "1"],
    "pytorch/pinn.py": ["--steps", "20", "--lbfgs-steps", "1"],
    "pytorch/ppo.py": ["--updates", "3", "--horizon", "16"],
    "pytorch/vae.py": ["--epochs", "3", "--pictures", "24"],
}
DRIVER = """
import contextlib, io, json, runpy, sys, torch

printed = {}
for name, command in json.loads(sys.argv[1]).items():
    sys.argv = command
    torch.set_default_dtype(torch.float32)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(command[0], run_name="__main__")
    printed[name] = output.getvalue()
print(json.dumps(printed))
"""
NUMBER = r"-?\d+\.\d+(?:e[-+]\d+)?"


def write_idx(path, array):
    path.write_bytes(gzip.compress(bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">i4").tobytes() + array.data))


def run_all(folder, launcher):
    commands = json.dumps({name: [str(EXAMPLES / name), *arguments] for name, arguments in TINY.items()})
    command = [sys.executable, *launcher, "driver.py", commands]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_every_script_is_listed():
    assert {f"pytorch/{path.name}" for path in EXAMPLES.glob("pytorch/*.py")} <= set(TINY)


def test_they_print_what_they_do_under_pytorch(tmp_path, subtests):
    (tmp_path / "driver.py").write_text(DRIVER)
    random = np.random.default_rng(0)
    for split, count in ("train", 140), ("t10k", 20):
        write_idx(tmp_path / f"{split}-images-idx3-ubyte.gz", random.integers(256, size=(count, 28, 28), dtype="u1"))
        write_idx(tmp_path / f"{split}-labels-idx1-ubyte.gz", random.integers(10, size=count, dtype="u1"))

    expected = run_all(tmp_path, [])
    for options in ["--eager"], []:
        for name, printed in run_all(tmp_path, ["-m", "rushlight", "run", *options]).items():
            with subtests.test(name, options=options):
                ours, theirs = (list(map(float, re.findall(NUMBER, text))) for text in (printed, expected[name]))
                assert printed.count(" loss ") >= 2
                assert ours == pytest.approx(theirs, rel=2e-3)
                assert re.sub(NUMBER, "", printed) == re.sub(NUMBER, "", expected[name])
