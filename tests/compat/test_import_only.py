"""Names that exist only to be imported."""

import abc
import importlib
import subprocess
import sys
import typing
import warnings
from pathlib import Path

import pytest

import rushlight
from rushlight._torch_names import PLACEHOLDER_MARK, look_up, own_module_name
from rushlight.cli._check import check
from rushlight.compat import _import_only

LINES = [line for line in Path(_import_only.TABLE).read_text().splitlines() if not line.startswith("#")]
LISTED = dict(map(str.split, LINES))


def placeholder(dotted):
    if dotted == "torch.ops":
        return rushlight.ops
    if _import_only.kinds()[dotted] == "module":
        return importlib.import_module(_import_only.module_name(dotted))
    owner, _, name = dotted.rpartition(".")
    return getattr(placeholder(owner), name)


def test_the_table_is_sorted_and_has_each_name_once():
    assert [line.split()[0] for line in LINES] == sorted(LISTED)


@pytest.mark.parametrize("dotted", LISTED)
def test_each_counts_as_lacking_and_using_it_names_it(dotted):
    found = placeholder(dotted)
    assert PLACEHOLDER_MARK in vars(found), "Rushlight has this now, so take it out of the table"
    with pytest.raises(AttributeError):
        look_up(dotted)
    if LISTED[dotted] != "module":
        with pytest.raises(NotImplementedError, match=f"Rushlight lacks {dotted};"):
            found(1, key=2)


def test_no_private_module_of_the_table_is_one_of_rushlights_own():
    for dotted, kind in _import_only.kinds().items():
        if kind == "module" and own_module_name(dotted) is None:
            assert PLACEHOLDER_MARK in vars(placeholder(dotted)), dotted


def test_pytorch_has_each():
    def theirs(dotted):
        try:
            return importlib.import_module(dotted)
        except ImportError:
            owner, _, name = dotted.rpartition(".")
            return getattr(theirs(owner), name)

    with warnings.catch_warnings(action="ignore"):
        for dotted, kind in LISTED.items():
            if dotted.startswith("torch."):
                found = theirs(dotted)
                assert kind != "exception" or issubclass(found, Exception), dotted


def test_each_can_be_imported_under_pytorchs_name():
    modules = [name for name, kind in _import_only.kinds().items() if kind == "module"]
    lines = [f"import {name}" for name in modules]
    lines += ["from {} import {}".format(*name.rsplit(".", 1)) for name in LISTED if name.rpartition(".")[0] in modules]
    program = "\n".join(["import rushlight; rushlight.compat.install()", *lines])
    done = subprocess.run([sys.executable, "-W", "error", "-"], input=program, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_class_serves_as_a_base_in_annotations_and_in_isinstance():
    cls = rushlight.distributed.tensor.DTensor

    class Mixed(rushlight.nn.Module, cls, abc.ABC):
        pass

    def function(x: "cls | None", y: cls[int]):
        pass

    assert cls is placeholder("torch.distributed.tensor.DTensor") and issubclass(Mixed, cls)
    assert not isinstance(rushlight.ones(1), cls)
    assert typing.get_type_hints(function, localns={"cls": cls})["x"] == cls | None
    with pytest.raises(NotImplementedError, match="DTensor"):
        Mixed()


def test_a_constant_has_no_truth():
    with pytest.raises(NotImplementedError, match="FULL_SHARD"):
        bool(rushlight.distributed.fsdp.ShardingStrategy.FULL_SHARD)


def test_names_that_are_not_listed_stay_missing():
    assert not hasattr(rushlight.distributed.tensor, "unheard_of")
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("rushlight.distributed.tensor.unheard_of")


def test_check_reports_them(tmp_path, capsys):
    (tmp_path / "script.py").write_text("from torch.distributed.tensor import DTensor\n")
    assert check([tmp_path / "script.py"]) == 1
    assert "torch.distributed.tensor.DTensor" in capsys.readouterr().out
