"""`rushlight stand-in` changes its environment, so each test has a virtual environment of its own."""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import sysconfig
import textwrap
import venv
import zipfile
from pathlib import Path

import pytest

import rushlight
from rushlight.cli import main
from rushlight.compat import _stand_in

PYTORCH = ("torch", "torchvision")
OWN_PACKAGES = Path(sysconfig.get_path("purelib"))


class Environment:
    """It has Rushlight and, through links, all the packages of the tests' own environment except PyTorch."""

    def __init__(self, root):
        self.root = root
        venv.create(root / "env", symlinks=True)
        self.python = root / "env" / "bin" / "python"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": root / "env"}))
        (root / "others").mkdir()
        for path in OWN_PACKAGES.iterdir():
            if path.name.partition("-")[0] not in (*PYTORCH, "rushlight"):
                (root / "others" / path.name).symlink_to(path)
        (root / "others" / "rushlight").symlink_to(Path(rushlight.__file__).parent)
        (self.packages / "others.pth").write_text(str(root / "others"))

    def start(self, *arguments, **variables):
        inherited = {key: value for key, value in os.environ.items() if key not in ("PYTHONPATH", "RUSHLIGHT_EAGER")}
        command = [self.python, *arguments]
        return subprocess.run(command, cwd=self.root, env=inherited | variables, capture_output=True, text=True)

    def output(self, *arguments, **variables):
        done = self.start(*arguments, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def program(self, source, *options, **variables):
        (self.root / "app.py").write_text(textwrap.dedent(source))
        return self.output(*options, "app.py", **variables).split()

    def pip(self, *arguments):
        return self.output("-m", "pip", "--isolated", "--disable-pip-version-check", *arguments)

    def wheel(self, name, version, files=(), requires=()):
        record = f"{name}-{version}.dist-info"
        metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *requires]
        contents = dict(files) | {
            f"{record}/METADATA": "\nRequires-Dist: ".join(metadata) + "\n",
            f"{record}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            f"{record}/RECORD": "",
        }
        path = self.root / f"{name}-{version}-py3-none-any.whl"
        with zipfile.ZipFile(path, "w") as archive:
            for file, text in contents.items():
                archive.writestr(file, text)
        return path


@pytest.fixture
def environment(tmp_path):
    if os.name != "posix":
        pytest.skip("makes symbolic links")
    made = Environment(tmp_path)
    assert str(made.packages) in made.output("-m", "rushlight", "stand-in")
    return made


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A folder of packages that this process takes for its only one."""
    paths = {"purelib": tmp_path / "packages", "stdlib": tmp_path}
    paths["purelib"].mkdir()
    monkeypatch.setattr(sysconfig, "get_path", paths.get)
    monkeypatch.setattr(sys, "path", [each for each in sys.path if "site-packages" not in each])
    return paths["purelib"]


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    "first", ["import torch", "import torch.nn", "from torch.utils.data import Dataset", "import torchvision.models"]
)
def test_any_first_import_gives_rushlight_in_deferred_mode(environment, first):
    source = f"""
        import importlib.metadata, importlib.util, sys
        print(importlib.util.find_spec("torch") is not None, "rushlight" in sys.modules)
        installed = importlib.metadata.version("torch")
        {first}
        import torch.nn.functional, torchvision
        from rushlight._core.storage import unflushed
        with torch.deferred():
            pass  # which ends the eager start
        x = torch.ones(2) * 2
        print(torch.__name__, torchvision.__name__, torch.__version__ == installed, bool(unflushed), x.sum().item())
    """
    assert environment.program(source, "-I") == [
        "True",
        "False",
        "rushlight",
        "rushlight.vision",
        "True",
        "True",
        "4.0",
    ]


TIMED = """
    import atexit
    from time import perf_counter
    atexit.register(lambda: print(bool(unflushed), (x + 1).sum().item()))
    import torch
    from rushlight._core.storage import unflushed
    with torch.deferred():
        pass
    x = torch.ones(2) * 2
    print(bool(unflushed))
    perf_counter()
    print(bool(unflushed))
    x = x * 2
"""


def test_pending_ops_run_before_a_clock_is_read_and_at_exit(environment):
    assert environment.program(TIMED) == ["True", "False", "False", "10.0"]
    assert environment.program(TIMED, "-m", "rushlight", "run") == ["True", "False", "False", "10.0"]


@pytest.mark.parametrize(
    ("options", "variable"), [([], "1"), (["-m", "rushlight", "run"], "1"), (["-m", "rushlight", "run", "--eager"], "")]
)
def test_deferred_mode_can_be_turned_off(environment, options, variable):
    assert environment.program(TIMED, *options, RUSHLIGHT_EAGER=variable) == ["False", "False", "False", "10.0"]


def test_a_mode_that_the_program_set_first_is_kept(environment):
    source = """
        import rushlight
        from rushlight._core.storage import unflushed
        with rushlight.deferred(False):
            import torch
            x = torch.ones(2) * 2
            print(bool(unflushed))
    """
    assert environment.program(source) == ["False"]


def test_threads_may_race_to_import_it(environment):
    source = """
        from concurrent.futures import ThreadPoolExecutor

        def work(size):
            import torch
            with torch.deferred():
                pass
            total = torch.ones(size).sum()
            return total._storage.pending is not None and total.item()

        print(*ThreadPoolExecutor(3).map(work, [1, 2, 3]))
    """
    assert environment.program(source) == ["1.0", "2.0", "3.0"]


def test_children_and_workers_get_it(environment):
    source = """
        import multiprocessing, torch

        def work(total):
            total += torch.ones(()) * (torch.__name__ == "rushlight")

        if __name__ == "__main__":
            total = torch.zeros(()).share_memory_()
            for method in ("fork", "spawn", "forkserver"):
                child = multiprocessing.get_context(method).Process(target=work, args=(total,))
                child.start()
                child.join()
            loader = torch.utils.data.DataLoader(torch.arange(3) * 2, num_workers=1, multiprocessing_context="spawn")
            print(total.item(), sum(loader).item())
    """
    assert environment.program(source) == ["3.0", "6"]


def test_pip_counts_requirements_as_met_and_uninstalls_it(environment):
    requires = ["torch==2.13.0", "torch[opt-einsum]>=2.8,<3", "torchvision>=0.20"]
    environment.pip("install", "--no-index", environment.wheel("library", "1.0", requires=requires))
    assert "torch" not in environment.start("-m", "pip", "check").stdout
    environment.output("-c", "import torchvision", PYTHONDONTWRITEBYTECODE="")
    environment.pip("uninstall", "--yes", "library", *PYTORCH)
    assert list(snapshot(environment.packages)) == ["others.pth"]


REAL = {"torch/__init__.py": "real = True\n", "torch/nn/__init__.py": "real = True\n"}


def test_pip_replaces_it_with_a_real_pytorch(environment):
    environment.pip("install", "--no-index", environment.wheel("torch", "2.14.0", REAL))
    assert {path.name for path in (environment.packages / "torch").rglob("*.py*") if path.suffix != ".pyc"} == {
        "__init__.py"
    }
    assert "run `rushlight stand-in --remove`" in environment.start("-c", "import torchvision").stderr
    assert "is not the stand-in" in environment.start("-m", "rushlight", "stand-in").stderr
    environment.output("-m", "rushlight", "stand-in", "--remove")
    assert environment.program("import torch.nn; print(torch.real)") == ["True"]
    assert not list(environment.packages.glob("*rushlight*"))


def test_removing_it_spares_a_pytorch_that_was_written_over_it(environment):
    environment.pip("install", "--no-index", "--ignore-installed", environment.wheel("torch", "2.14.0", REAL))
    environment.output("-m", "rushlight", "stand-in", "--remove")
    left = {
        name for name, content in snapshot(environment.packages).items() if content and name.endswith(("py", "pyi"))
    }
    assert left == set(REAL)
    assert environment.program("import torch.nn; print(torch.real, torch.nn.real)") == ["True", "True"]


def test_no_folder_of_it_would_hide_a_module_of_pytorch(folder):
    assert main(["stand-in"]) == 0
    packages = [path.parent.relative_to(folder) for path in folder.rglob("__init__.py")]
    assert [each for each in packages if (OWN_PACKAGES / each).with_suffix(".py").exists()] == []


TYPED = """
    from typing import assert_type

    import torch
    import torch.backends.cudnn
    import torch.nn.functional as F
    from torch.utils.data import DataLoader, TensorDataset
    from torchvision import transforms

    assert_type(F.relu(torch.nn.Linear(2, 2).weight), torch.Tensor)
    assert_type(DataLoader(TensorDataset(torch.ones(2))).drop_last, bool)
    assert_type(torch.backends.cudnn.benchmark, bool)
    assert_type(torch.__version__, str)
    assert_type(transforms.ToTensor(), transforms.ToTensor)
    torch.zeroes(3)  # type: ignore[attr-defined]
"""


def test_a_type_checker_follows_it(environment):
    environment.program(TYPED, "-m", "mypy", "--strict")


def test_it_can_be_run_twice_and_removed_twice(folder, capsys):
    assert main(["stand-in"]) == 0
    first = snapshot(folder)
    write(folder / "torch" / "__pycache__" / "__init__.cpython-311.opt-1.pyc")
    (folder / "torch" / "py.typed").unlink()
    assert (main(["stand-in"]), snapshot(folder)) == (0, first)
    write(folder / "torch" / "__pycache__" / "__init__.cpython-311.opt-1.pyc")
    assert (main(["stand-in", "--remove"]), main(["stand-in", "--remove"]), snapshot(folder)) == (0, 0, {})
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[-2:]] == ["Removed", "There"]


def test_the_records_list_every_file(folder):
    assert main(["stand-in"]) == 0
    listed = [file for each in importlib.metadata.distributions(path=[str(folder)]) for file in each.files]
    assert {str(file) for file in listed} == {
        name for name, content in snapshot(folder).items() if content is not False
    }
    assert all(file.size == len(file.read_binary()) for file in listed if file.name != "RECORD")


def test_that_of_another_release_is_replaced(folder, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setitem(_stand_in.VERSIONS, "torch", "2.1.0+rushlight.0.0.1")
        assert main(["stand-in"]) == 0
    assert main(["stand-in"]) == 0
    assert [path.name for path in folder.glob("torch-*")] == [
        f"torch-2.13.0+rushlight.{rushlight.__version__}.dist-info"
    ]


@pytest.mark.parametrize("is_elsewhere", [False, True])
@pytest.mark.parametrize(
    "file",
    ["torch-2.13.0+cpu.dist-info/METADATA", "torch/lib/libtorch.so", "torch.egg-link", "torchvision/__init__.py"],
)
def test_any_part_of_a_real_pytorch_is_left_alone(folder, capsys, file, is_elsewhere):
    place = folder.with_name("system") if is_elsewhere else folder
    sys.path.append(str(place))
    write(place / file)
    before = snapshot(folder.parent)
    assert (main(["stand-in"]), main(["stand-in", "--remove"]), snapshot(folder.parent)) == (1, 0, before)
    errors = capsys.readouterr().err
    assert errors.count("\n") == 1 and str(place / file.partition("/")[0]) in errors


def test_packages_with_similar_names_are_no_obstacle(folder):
    for name in ("torchmetrics/__init__.py", "torch_geometric-2.8.1.dist-info/METADATA", "torch/__pycache__/hub.pyc"):
        write(folder / name)
    assert main(["stand-in"]) == 0


@pytest.mark.parametrize("failing", [0, 3, 7])
def test_a_failure_leaves_the_folder_as_it_was(folder, monkeypatch, capsys, failing):
    assert main(["stand-in"]) == 0
    (folder / "torch" / "py.typed").unlink()
    before, move, calls = snapshot(folder), shutil.move, iter(range(99))

    def move_or_fail(source, target):
        if next(calls) == failing:
            raise OSError(28, "No space left on device")
        move(source, target)

    monkeypatch.setattr(shutil, "move", move_or_fail)
    assert (main(["stand-in"]), snapshot(folder)) == (1, before)
    assert capsys.readouterr().err == f"rushlight stand-in: cannot change {folder}: No space left on device\n"


def test_a_read_only_environment(folder, monkeypatch, capsys):
    def refuse(*args, **kwargs):
        raise OSError(30, "Read-only file system")

    with monkeypatch.context() as read_only:  # permissions would not stop root
        read_only.setattr(Path, "mkdir", refuse)
        read_only.setattr(os, "access", lambda *args: False)
        assert main(["stand-in"]) == 1
    assert "Read-only file system; use a virtual environment" in capsys.readouterr().err


def test_an_externally_managed_environment(folder, monkeypatch, capsys):
    write(folder.with_name("EXTERNALLY-MANAGED"))
    monkeypatch.setattr(sys, "prefix", sys.base_prefix)
    assert (main(["stand-in"]), snapshot(folder)) == (1, {})
    assert "is externally managed" in capsys.readouterr().err
    assert main(["stand-in", "--break-system-packages"]) == 0
