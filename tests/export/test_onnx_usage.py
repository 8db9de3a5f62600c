import collections
import importlib.util
import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support.export import arrays_of
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn
from rushlight.errors import CaptureError, UnsupportedError
from rushlight.onnx import TrainingMode, export

BATCH = {"x": {0: "batch"}}


def described(values):
    return {each.name: [dim.dim_param or dim.dim_value for dim in each.type.tensor_type.shape.dim] for each in values}


def line():
    layer = nn.Linear(2, 1)
    layer.load_state_dict({"weight": rushlight.tensor([[2.0, 3.0]]), "bias": rushlight.tensor([1.0])})
    return layer


def test_the_usual_call(tmp_path):
    names = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {**BATCH, "y": {0: "batch"}}}
    export(line(), normal(1, 2), tmp_path / "a.onnx", export_params=True, opset_version=17, verbose=False, **names)
    export(line(), (normal(1, 2),), path=str(tmp_path / "b.onnx"), opset_version=17, do_constant_folding=True, **names)
    export(line(), (normal(1, 2),), f=(buffer := io.BytesIO()), opset_version=17, **names)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes() == buffer.getvalue()
    model, committed = onnx.load(tmp_path / "a.onnx"), Path(__file__).with_name("line.onnx")
    assert model.opset_import[0].version == 17 and model.graph == onnx.load(committed).graph
    assert described([*model.graph.input, *model.graph.output]) == {"x": ["batch", 2], "y": ["batch", 1]}
    assert [each.name for each in model.graph.initializer] == ["weight", "bias"]
    (y,) = onnxruntime.InferenceSession(committed).run(None, {"x": np.eye(2, dtype=np.float32)})
    assert y.tolist() == [[3], [4]]


def test_names_come_from_the_signature_and_other_arguments_are_fixed():
    def model(x, power, *, extra):
        assert rushlight.onnx.is_in_onnx_export()
        return {"sum": x**power + extra["shift"], "same": x, "again": x, "none": None, "flat": x.flatten()}

    extra = {"extra": {"shift": normal(3)}}
    program = export(model, (normal(2, 3), 2), kwargs=extra, dynamic_shapes=({0: "n"}, None, None))
    assert not rushlight.onnx.is_in_onnx_export()
    assert described(program.model_proto.graph.input) == {"x": ["n", 3], "extra_shift": [3]}
    assert list(described(program.model_proto.graph.output).values()) == [["n", 3]] * 3 + [["output_flat_size_0"]]
    x = normal(5, 3)
    assert_arrays_close(arrays_of(program(x, 2, **extra)), arrays_of([x**2 + normal(3), x, x, x.flatten()]))
    assert export(model, (x, 2, extra), dynamo=False).model_proto == export(model, (x, 2), kwargs=extra).model_proto


def test_axes_without_names_that_must_be_equal():
    program = export(rushlight.add, tuple(normal(2, 2, 3)), input_names=["a", "b"], dynamic_axes={"a": [0], "b": [0]})
    assert program(rushlight.ones(5, 3), rushlight.ones(5, 3))[0].equal(rushlight.full((5, 3), 2.0))


def test_weights_as_inputs():
    bare = export(line(), normal(1, 2), export_params=False, verify=True)
    assert not bare.model_proto.graph.initializer
    assert bare(rushlight.ones(1, 2), rushlight.ones(1, 2), rushlight.ones(1))[0].item() == 3
    both = export(line(), normal(1, 2), keep_initializers_as_inputs=True)
    assert list(described(both.model_proto.graph.input))[1:] == ["weight", "bias"]
    assert both(rushlight.ones(1, 2))[0].item() == 6


def test_training_mode():
    usual = {"training": TrainingMode.EVAL, "operator_export_type": rushlight.onnx.OperatorExportTypes.ONNX}
    assert export(nn.Dropout(), normal(9), **usual)(rushlight.ones(9))[0].eq(1).all()
    with pytest.raises(CaptureError, match="draws random numbers"):
        export(nn.Dropout(), normal(9), training=TrainingMode.PRESERVE)


def test_an_op_with_no_form_is_named_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "old.onnx").write_text("old")
    with pytest.raises(UnsupportedError, match=r"(?s)lgamma has no ONNX form.*x\.lgamma\(\)"):
        export(lambda x: x.lgamma(), normal(3), path)
    with pytest.raises(UnsupportedError, match="opset 13 has no BitwiseAnd"):
        export(lambda x: x & 1, rushlight.arange(3), path, opset_version=13)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"old.onnx": "old"}


def test_an_op_with_no_form_may_act_on_weights():
    weight, x = normal(3, 3), normal(2, 3)
    assert_arrays_close(arrays_of(export(lambda x: x @ weight.inverse(), x)(x)), arrays_of(x @ weight.inverse()))


def test_only_onnx_itself_is_needed(monkeypatch):
    find, absent = importlib.util.find_spec, {"onnxruntime"}
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name in absent else find(name))
    program = export(line(), normal(1, 2), input_names=["x"], dynamic_axes=BATCH, verify=True)
    assert program(rushlight.eye(2))[0].tolist() == [[3], [4]]
    absent.add("onnx")
    with pytest.raises(ImportError, match=r"rushlight\[onnx\]"):
        export(line(), normal(1, 2))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"input_names": ["a", "b"]}, ValueError, "2 input_names for 1"),
        ({"input_names": "x"}, ValueError, "list of strings"),
        ({"input_names": ["a"], "output_names": ["a"]}, ValueError, "distinct"),
        ({"dynamic_axes": {"y": [0]}}, ValueError, "dynamic_axes has 'y'"),
        ({"dynamic_axes": {"x": [2]}}, ValueError, "axis 2 cannot be dynamic"),
        ({"dynamic_axes": {"x": {0: "n", 1: "n"}}}, RuntimeError, "two sizes"),
        ({"opset_version": 9}, ValueError, "opset_version must be from 11"),
        ({"training": TrainingMode.TRAINING}, NotImplementedError, "training must be"),
        ({"custom_opsets": {"mine": 1}}, NotImplementedError, "custom_opsets"),
        ({"dynamic_axis": {}}, TypeError, "no argument 'dynamic_axis'"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        export(lambda x: -x, normal(2, 3), **options)


def test_weights_beyond_the_limit_go_to_a_second_file(monkeypatch, tmp_path):
    monkeypatch.setattr("rushlight.onnx._files.MOST_BYTES", 10_000)
    model, x = nn.Sequential(nn.Linear(3, 301), nn.Linear(301, 99)), normal(5, 3)
    program = export(model, x[:2], tmp_path / "net.onnx", dynamic_axes={"input": [0]}, verify=True)
    sizes = {each.name: each.stat().st_size for each in tmp_path.iterdir()}
    assert sizes.keys() == {"net.onnx", "net.onnx.data"} and sizes["net.onnx"] < 2000
    got = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {"input": x.numpy()})
    assert_arrays_close([*got, *arrays_of(program(x))], arrays_of([model(x)] * 2))
    stored = onnx.load(tmp_path / "net.onnx").graph.initializer
    assert [each.raw_data for each in stored] == [each.raw_data for each in program.model_proto.graph.initializer]
    for target, options in ((io.BytesIO(), {}), (tmp_path / "other.onnx", {"external_data": False})):
        with pytest.raises(UnsupportedError, match="need a path and external_data=True"):
            export(model, x, target, **options)
    assert len(list(tmp_path.iterdir())) == 2


def with_autocast(x):
    with rushlight.autocast("cpu"):
        return nn.functional.linear(x, x).float()


@pytest.mark.parametrize(
    ("model", "opset"),
    [
        (with_autocast, None),
        (lambda x: nn.functional.gelu(x.double()), None),
        (rushlight.neg, onnx.defs.onnx_opset_version()),
    ],
)
def test_a_file_that_onnx_runtime_cannot_load(model, opset, tmp_path):
    with warnings.catch_warnings(record=True, action="always") as caught:
        export(model, normal(2, 2), tmp_path / "net.onnx", opset_version=opset)
    try:
        onnxruntime.InferenceSession(tmp_path / "net.onnx")
    except Exception:
        assert [(each.filename, "cannot load" in str(each.message)) for each in caught] == [(__file__, True)]
        with pytest.raises(CaptureError, match="cannot load"):
            export(model, normal(2, 2), opset_version=opset, verify=True)
    else:
        assert not caught
        pytest.skip("this version loads it")


def test_any_mapping_may_be_returned():
    class Output(collections.OrderedDict):
        pass

    program = export(lambda x: Output(first=x + 1, others=(x * 2, None)), normal(2))
    assert list(described(program.model_proto.graph.output)) == ["output_first", "output_others_0"]
