import textwrap

import pytest

from rushlight.cli import main


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    def check(source, **others):
        for name, text in {"train": source, **others}.items():
            path = tmp_path / f"{name.replace('_in_', '/')}.py"
            path.parent.mkdir(exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip())
        status = main(["check", "train.py"])
        return status, capsys.readouterr().out.splitlines()[:-1]

    monkeypatch.chdir(tmp_path)
    return check


def test_a_script_that_needs_nothing_more_is_not_run(check):
    source = """
        import numpy as np, torch.nn.functional as F
        import torch.backends.cudnn
        from torch import *
        from torch.nn.modules.loss import _Loss
        torch.backends.cudnn.benchmark = torch.__version__.startswith("2")
        raise SystemExit(F.relu(zeros(1)).anything, np.no_such_name, len(unknown.name))
        def convolve(F): return F.shape
    """
    assert check(source) == (0, [])


def test_names_are_followed_through_aliases(check):
    source = """
        import torch as th, torch.package.passes
        from torch.nn import functional as F, NoSuchLayer
        import torchvision
        layers = th.nn
        def build(x):
            return layers.Unheard(F.unheard(x).sum()), torchvision.no_such.name
        th.zeros(1).to_mkldnn()
        th._ops.anything
    """
    assert check(source) == (
        1,
        [
            "train.py:1: torch.package",
            "train.py:2: torch.nn.NoSuchLayer",
            "train.py:6: torch.nn.Unheard",
            "train.py:6: torch.nn.functional.unheard",
            "train.py:6: torchvision.no_such",
            "train.py:7: torch.Tensor.to_mkldnn",
            "train.py:8: torch._ops",
        ],
    )


def test_local_imports_are_followed(check):
    modules = {
        "models_in_net": "from . import parts\nfrom .parts import nn\nnn.Unheard",
        "models_in_parts": "import train\nfrom torch import nn\nimport torch\ntorch.unheard()",
        "shared": "from models.parts import *",
        "unused": "import torch.package",
    }
    assert check("from models import net\nfrom shared import *\nnn.Other", **modules) == (
        1,
        ["models/net.py:3: torch.nn.Unheard", "models/parts.py:4: torch.unheard", "train.py:3: torch.nn.Other"],
    )


def test_a_guarded_use_is_listed_and_is_no_failure(check):
    source = """
        import torch
        try:
            import torch.package
        except ImportError:
            pass
        if hasattr(torch, "unheard"):
            torch.unheard()
    """
    assert check(source) == (0, ["train.py:3: torch.package (guarded)", "train.py:7: torch.unheard (guarded)"])


@pytest.mark.parametrize(("name", "cause"), [("none.py", "cannot read"), ("bad.py", "not valid Python")])
def test_a_file_that_cannot_be_checked(tmp_path, capsys, name, cause):
    (tmp_path / "bad.py").write_text("def (")
    assert main(["check", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err
