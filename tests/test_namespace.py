import pytest
import torch

import rushlight
from rushlight import errors
from rushlight._core import errors as declared

OWN_NAMES = {"compat", "errors", "evaluators", "deferred", "explain", "export_native", "graph", "cli", "scan", "vision"}


def test_every_public_name_is_pytorchs_or_a_known_addition():
    assert {name for name in dir(rushlight) if not name.startswith("_") and not hasattr(torch, name)} <= OWN_NAMES


def test_a_missing_name_says_so():
    with pytest.raises(AttributeError, match="Rushlight has no 'quantize_per_tensor'"):
        rushlight.quantize_per_tensor  # noqa: B018


def test_every_error_class_is_public():
    assert set(errors.__all__) >= {name for name in vars(declared) if name.endswith("Error")}


@pytest.mark.parametrize(
    "name", ["short", "int", "long", "half", "float", "double", "bool", "strided", "channels_last"]
)
def test_symbols_print_as_pytorchs(name):
    assert repr(getattr(rushlight, name)) == repr(getattr(torch, name))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64", "uint8", "int8", "int32", "int64"])
def test_limits(name):
    describe = "finfo" if "float" in name else "iinfo"
    got, expected = (getattr(each, describe)(getattr(each, name)) for each in (rushlight, torch))
    assert repr(got) == repr(expected)
    assert vars(got) == {field: getattr(expected, field) for field in vars(got)}


def test_limits_refuse_the_other_kind():
    with pytest.raises(TypeError, match="iinfo describes"):
        rushlight.finfo(rushlight.int32)
    with pytest.raises(TypeError, match="finfo describes"):
        rushlight.iinfo(rushlight.float32)


def test_questions_about_dtypes():
    assert rushlight.promote_types(rushlight.uint8, rushlight.int8) is rushlight.int16
    assert rushlight.result_type(rushlight.ones(2).int(), 1.5) is rushlight.float32
    assert rushlight.can_cast(rushlight.double, rushlight.half)
    assert not rushlight.can_cast(rushlight.float, rushlight.long)
    assert rushlight.is_tensor(rushlight.ones(1)) and not rushlight.is_tensor([1])


def test_the_default_dtype_reaches_ops_that_already_ran():
    def dtypes():
        n = rushlight.arange(3)
        made = [
            n / 2,
            n * 0.5,
            n.exp(),
            rushlight.tensor(1.0),
            rushlight.zeros(1),
            rushlight.rand(1),
            rushlight.Tensor(1),
        ]
        return {each.dtype for each in made}

    assert dtypes() == {rushlight.float32}
    rushlight.set_default_dtype(rushlight.float64)
    try:
        assert dtypes() == {rushlight.get_default_dtype()} == {rushlight.float64}
    finally:
        rushlight.set_default_dtype(rushlight.float32)
    assert dtypes() == {rushlight.float32}
    with pytest.raises(TypeError, match="floating-point"):
        rushlight.set_default_dtype(rushlight.int64)


def starred(module):
    names = {}
    exec(f"from rushlight.{module} import *", names)
    return set(names) - {"__builtins__"}


def test_a_module_exports_what_it_defines_and_not_what_it_imports():
    assert starred("nn.modules.flatten") == {"Flatten", "Unflatten"}
    assert starred("distributions.normal") == {"Normal"}
    assert {"real", "interval", "Constraint"} <= starred("distributions.constraints")
    assert {"Linear", "functional", "Parameter"} <= starred("nn")
    assert not {"Tensor", "annotations", "linear", "parameter"} & starred("nn")


def test_a_package_exports_only_the_submodules_that_it_names():
    assert {"Adam", "lr_scheduler"} <= starred("optim")
    assert "adam" not in starred("optim")
    assert not {"normal", "gamma", "beta"} & starred("distributions")
