"""`compat.install()` changes a whole process, so each program here runs in one of its own."""

import subprocess
import sys
import textwrap

import pytest

import rushlight


def output_of(program):
    source = "import rushlight, sys\nrushlight.compat.install()\n" + textwrap.dedent(program)
    done = subprocess.run([sys.executable, "-W", "error", "-c", source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_every_form_of_import_gives_rushlights_own_modules():
    program = """
        import torch.nn.functional as F
        import torch, torch.cuda
        from torch import nn
        from torch.optim.lr_scheduler import StepLR
        from torch.optim.optimizer import Optimizer
        print(torch is rushlight, nn is rushlight.nn, F is rushlight.nn.functional)
        print(StepLR is rushlight.optim.lr_scheduler.StepLR, Optimizer is rushlight.optim.Optimizer)
        print(torch.__spec__.name, nn.__spec__.name, torch.cuda.is_available())
    """
    assert output_of(program) == ["True True True", "True True", "rushlight rushlight.nn False"]


def test_installing_again_changes_nothing():
    program = """
        import torch
        finders = list(sys.meta_path)
        rushlight.compat.install()
        print(sys.meta_path == finders)
    """
    assert output_of(program) == ["True"]


@pytest.mark.parametrize("name", ["torch.nn.qat", "torch._ops"])
def test_a_missing_submodule_says_that_rushlight_lacks_it(name):
    program = f"""
        try:
            import {name}
        except ModuleNotFoundError as error:
            print(error)
    """
    assert output_of(program) == [f"No module named '{name}': torch is Rushlight here, which lacks it"]


def test_the_switches_of_pytorchs_compiler_are_kept():
    program = """
        import torch
        torch._dynamo.config.suppress_errors = True
        import torch._dynamo.config, torch._inductor.config as config
        from torch._dynamo import reset
        config.triton.cudagraphs = config.coordinate_descent_tuning = True
        print(torch._dynamo.config.suppress_errors, torch._inductor.config is config, hasattr(torch._dynamo, "export"))
    """
    assert output_of(program) == ["True True False"]


def test_the_private_modules_that_scripts_use_can_be_imported():
    program = """
        from torch.utils._pytree import tree_leaves
        from torch.utils.data._utils.collate import default_collate
        print(tree_leaves({"a": (1, 2)}), default_collate is rushlight.utils.data.default_collate)
    """
    assert output_of(program) == ["[1, 2] True"]


def test_installing_after_pytorch_is_imported_is_an_error():
    import torch

    with pytest.raises(RuntimeError, match="PyTorch is already imported"):
        rushlight.compat.install()
    assert sys.modules["torch"] is torch


def test_importing_loads_nothing_heavy():
    assert output_of("print({'torch', 'llvmlite', 'ml_dtypes', 'tqdm'} & set(sys.modules))") == ["set()"]


def test_an_array_may_be_the_first_use_of_bfloat16():
    program = """
        import ml_dtypes, numpy
        print(rushlight.from_numpy(numpy.ones(1, ml_dtypes.bfloat16)) * 1.5)
    """
    assert output_of(program) == ["tensor([1.5000], dtype=torch.bfloat16)"]


def test_the_package_answers_to_both_names():
    program = """
        import pickle, torch
        print("torch" == torch.__name__ == "rushlight", torch.__name__ != "torch", torch.__name__ == "jax")
        print(type(pickle.loads(pickle.dumps(torch.__name__))), "Rushlight" in torch.__config__.show())
    """
    assert output_of(program) == ["True False False", "<class 'str'> True"]
