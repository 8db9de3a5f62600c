"""`rushlight run` takes over its process, so each program here runs in one of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

import rushlight

LAUNCHER = ["-m", "rushlight", "run"]


@pytest.fixture
def start(tmp_path):
    def start(arguments, files=None):
        for name, source in (files or {}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(source))
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, timeout=120)
        return done.returncode, done.stdout, done.stderr

    return start


INTROSPECTION = """
    import atexit, sys

    def report():
        main = sys.modules["__main__"]
        print(sys.argv, sys.path[0], vars(main) is globals(), sorted(globals()))
        print(__name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__))

    def typed(x: int): ...
    print(typed.__annotations__)
    atexit.register(report)
    sys.exit(3)
"""


@pytest.mark.parametrize("program", [["app/__main__.py"], ["-m", "app"], ["app"]], ids=" ".join)
def test_a_program_sees_what_it_would_under_python(start, program):
    arguments = [*program, "--", "--help", "-m", "--ver", "a b", ""]
    expected = start(arguments, {"app/__init__.py": "", "app/__main__.py": INTROSPECTION})
    assert expected[0] == 3
    assert start([*LAUNCHER, *arguments]) == expected


@pytest.mark.parametrize(
    "source",
    [
        "def fail():\n    raise ValueError('no') from KeyError()\nfail()",
        "def broken(:",
        "import signal\nsignal.raise_signal(signal.SIGINT)",
    ],
    ids=["exception", "syntax", "interrupt"],
)
def test_a_program_ends_as_it_would_under_python(start, source):
    expected = start(["train.py"], {"train.py": source})
    assert expected[0] != 0
    assert start([*LAUNCHER, "train.py"]) == expected


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [(["none.py"], 2, "can't open file"), (["-m", "no.such"], 1, "No module named no.such"), ([], 2, "a script")],
)
def test_a_missing_program(start, arguments, status, message):
    returned, _, errors = start([*LAUNCHER, *arguments])
    assert (returned, errors.count("\n")) == (status, 1)
    assert message in errors


@pytest.mark.skipif(os.name != "posix", reason="forks")
def test_children_get_rushlight_and_shared_tensors(start):
    source = """
        import subprocess, sys
        import torch.multiprocessing as mp
        import torch

        def work(index, total):
            total += torch.__name__ == "rushlight"
            assert total < 4, "one too many"

        if __name__ == "__main__":
            total = torch.zeros(()).share_memory_()
            for method in ("fork", "spawn", "forkserver"):
                mp.spawn(work, (total,), start_method=method)
            print(total, flush=True)
            try:
                mp.spawn(work, (total,), start_method="fork")
            except mp.ProcessRaisedException as error:
                print("AssertionError: one too many" in str(error), flush=True)
            try:
                mp.spawn(sys.exit, nprocs=2, start_method="fork")
            except mp.ProcessExitedException as error:
                print(error, flush=True)
            child = "import torchvision.io, torch.nn; print(torchvision.__name__, torch.nn.__name__)"
            subprocess.run([sys.executable, "-c", child], check=True)
    """
    expected = "tensor(3.)\nTrue\nprocess 1 terminated with exit code 1\nrushlight.vision rushlight.nn\n"
    assert start([*LAUNCHER, "train.py"], {"train.py": source}) == (0, expected, "")


def test_what_libraries_ask_of_torch(start):
    source = """
        import importlib.metadata, importlib.util, io
        print(importlib.util.find_spec("torch") is not None)
        import torch
        from packaging.version import Version
        from safetensors import safe_open
        from safetensors.torch import load_file, save_file

        version = torch.__version__
        print(version, importlib.metadata.version("torch") == version)
        print(version > "2.9", version >= (2, 13), version < Version("3"), version > "2.13.0rc1", version > "2.13")
        file = io.BytesIO()
        torch.save(version, file)
        print(torch.load(io.BytesIO(file.getvalue())) == version)
        save_file({"a": torch.tensor([[1.5, 2]]).bfloat16(), "b": torch.tensor(3)}, "a.safetensors")
        print(sorted(load_file("a.safetensors").items()))
        with safe_open("a.safetensors", "pt") as file:
            print(file.get_slice("a")[:, 1:].tolist())
    """
    status, output, errors = start([*LAUNCHER, "train.py"], {"train.py": source})
    assert (status, errors) == (0, "")
    assert output.splitlines() == [
        "True",
        f"2.13.0+rushlight.{rushlight.__version__} True",
        "True True True True False",
        "True",
        "[('a', tensor([[1.5000, 2.0000]], dtype=torch.bfloat16)), ('b', tensor(3))]",
        "[[2.0]]",
    ]
