import importlib.resources

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight._core.binding import TYPES, Binder, default_of
from rushlight.errors import ArgumentError
from rushlight.library import Library, load_schemas


def evaluated(call, framework):
    return eval(call, {"t": framework, "np": np, "x": framework.arange(6.0).view(2, 3)})


@pytest.mark.parametrize(
    "call",
    [
        *("x.sum(np.int64(1))", "x.sum(t.tensor(1))", "x.sum([0, 1])", "x.sum(axis=0, keepdims=True)"),
        *("x.view(3, 2)", "x.view((3, 2))", "x.view(size=[6])", "x.view(t.tensor([3]), t.tensor(2))"),
        *("t.add(input=x, other=2)", "t.add(x1=x, x2=x)", "t.sum(a=x)", "t.neg(x=x)", "x.add(x, alpha=t.tensor(2.))"),
        *("x.max()", "x.max(1)", "x.max(x - 1)", "x.max(dim=0, keepdim=True)", "t.add(x, x, out=None)"),
        *("t.arange(4)", "t.arange(1, 4)", "t.arange(1, 4, 0.5)", "t.zeros(2, dtype=float)", "t.zeros(np.array(2))"),
        *("x.split(2, 1)", "x.split([1, 2], 1)", "x.clamp(min=1)", "x.clamp(max=x - 1)", "x.to(t.int32)"),
    ],
)
def test_calls_that_pytorch_accepts(call):
    assert_same(evaluated(call, rushlight), evaluated(call, torch))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x.transpose(0)", "transpose: is missing the argument 'dim1'"),
        ("x.transpose()", "is missing the arguments 'dim0', 'dim1'"),
        ("x.view()", "is missing the argument 'size'"),
        ("t.neg(x, x)", "neg: takes at most 1 positional argument, got 2"),
        ("x.sum(dims=0)", "sum: got an unknown argument 'dims'"),
        ("x.max(0, keep=True)", "max: got an unknown argument 'keep'"),
        ("x.add(x, requires_grad=True)", "got an unknown argument 'requires_grad'"),
        ("x.sum(0, dim=1)", "got two values for argument 'dim'"),
        ("x.sum(0, 1)", "argument 'keepdim' must be bool, got int"),
        ("x.max(0, 1)", "argument 'keepdim' must be bool, got int"),
        ("x.transpose(True, 0)", "argument 'dim0' must be int, got bool"),
        ("x.transpose(t.tensor(1.), 0)", "argument 'dim0' must be int, got Tensor"),
        ("x.view(2., 3)", "argument 'size' must be SymInt[], got tuple of float, int"),
        ("t.cat([x, 1])", "argument 'tensors' must be Tensor[], got list of Tensor, int"),
        ("t.zeros(2, device=1.5)", "argument 'device' must be Device?, got float"),
        ("t.zeros(2, dtype=np.float32)", "argument 'dtype' must be ScalarType?, got the class float32"),
    ],
)
def test_each_mistake_has_its_own_message_and_the_candidates(call, message):
    with pytest.raises(TypeError):
        evaluated(call, torch)
    with pytest.raises(ArgumentError) as caught:
        evaluated(call, rushlight)
    first, candidate, *_ = str(caught.value).splitlines()
    assert f"{message}; expected" in first
    assert candidate.strip().startswith(caught.value.op) and " -> " in candidate


@pytest.mark.parametrize("call", ["t.add(x, x, out=3)", "t.max(x, 0, out=x)", "t.max(x, 0, out=(x,))"])
def test_out_is_checked(call):
    with pytest.raises(ArgumentError, match="argument 'out' must be"):
        evaluated(call, rushlight)


def test_a_users_overloads_are_tried_in_order_and_all_listed():
    library = Library("mine", "DEF")
    for signature in ["count(Tensor x, int n)", "weight(Tensor x, float w)", "other(Tensor x, Tensor y, *, bool b)"]:
        name = library.define(f"pick.{signature} -> str")
        library.impl(name, lambda *_, name=name, **__: name)
    x, pick = rushlight.ones(2), rushlight.ops.mine.pick
    assert [pick(x, 1), pick(x, 1.0), pick(x, w=1), pick(x, x, b=True)] == [
        f"pick.{name}" for name in ("count", "weight", "weight", "other")
    ]
    assert pick.weight(x, 1) == "pick.weight"
    with pytest.raises(RuntimeError, match="mine::pick: is missing the argument 'b'; expected one of") as caught:
        pick(x, x)
    assert isinstance(caught.value, TypeError) and str(caught.value).count("  mine::pick.") == 3


def test_every_aten_schema_of_known_types_binds_its_own_defaults():
    schemas = load_schemas(importlib.resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml")
    bindable = [schema for schema in schemas if all(arg.base_type in TYPES for arg in schema.args)]
    assert len(bindable) > 2500
    for schema in bindable:
        binder = Binder(schema, accepts_numbers=False)
        assert callable(binder.bind)
        refused = [arg for arg in schema.args if arg.has_default and not binder.accepts(arg, default_of(arg))]
        assert not refused, schema
