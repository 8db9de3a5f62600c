"""The files of `compat/` are imported as modules of the package itself."""

import importlib
import io
import pickle
import subprocess
import sys

import pytest

import rushlight


@pytest.mark.parametrize(
    "path", ["cuda.amp", "backends.cudnn", "_dynamo.config", "autograd.profiler", "nn.utils.stateless", "utils.data"]
)
@pytest.mark.parametrize("first", ["import_module(f'torch.{path}')", "attrgetter(path)(rushlight)"])
def test_every_way_to_a_module_gives_the_same_one_under_its_public_name(path, first):
    program = f"""if True:
        import rushlight
        from importlib import import_module
        from operator import attrgetter
        rushlight.compat.install()
        path = {path!r}
        module = {first}
        assert module is import_module(f"rushlight.{{path}}") is import_module(f"torch.{{path}}")
        assert module is attrgetter(path)(rushlight) and module.__name__ == f"rushlight.{{path}}"
    """
    done = subprocess.run([sys.executable, "-W", "error", "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_pickles_hold_the_public_names():
    backend = rushlight.nn.attention.SDPBackend.MATH
    assert b"rushlight.nn.attention" in pickle.dumps(backend)
    assert pickle.loads(pickle.dumps(backend)) is backend
    file = io.BytesIO()
    rushlight.save(rushlight.jit.ScriptModule(), file)
    assert b"torch.jit" in file.getvalue()
    assert type(rushlight.load(io.BytesIO(file.getvalue()), weights_only=False)) is rushlight.jit.ScriptModule


def test_dir_lists_submodules_from_both_folders():
    assert {"data", "model_zoo"} <= set(dir(rushlight.utils))
    assert {"cuda", "nn"} <= set(rushlight.__all__)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("rushlight.nn.cuda")
