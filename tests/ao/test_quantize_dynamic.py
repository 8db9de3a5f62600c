import copy
import io
import math
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.export import native_function, onnx_function

import rushlight
from rushlight import func, nn
from rushlight.ao.nn.quantized.dynamic import Linear
from rushlight.ao.quantization import float16_dynamic_qconfig, quantize_dynamic
from rushlight.export import Dim

pytestmark = pytest.mark.filterwarnings("ignore:torch.(ao.)?quantiz")
DTYPES = pytest.mark.parametrize("dtype", [rushlight.qint8, rushlight.float16], ids=str)


def mlp(seed=0, library=rushlight):
    library.manual_seed(seed)
    return library.nn.Sequential(library.nn.Linear(30, 70), library.nn.ReLU(), library.nn.Linear(70, 9, bias=False))


def error(actual, expected):
    return float((actual - expected).detach().norm() / expected.detach().norm())


def test_the_error_is_no_larger_than_pytorchs():
    errors = []
    for library in (rushlight, torch):
        model, x = mlp(library=library), library.randn(50, 30)
        choice = {library.nn.Linear: library.quantization.per_channel_dynamic_qconfig}
        errors.append(error(library.quantization.quantize_dynamic(model, choice)(x), model(x)))
    assert 0 < errors[0] < min(errors[1], 0.015)


def test_float16_gives_pytorchs_results():
    ours, theirs = (
        each.ao.quantization.quantize_dynamic(mlp(library=each), dtype=each.float16)(each.randn(5, 30)).detach().numpy()
        for each in (rushlight, torch)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


CHOICES = {
    "default": lambda nn, q: None,
    "names": lambda nn, q: {"0", "2.linear2"},
    "a container": lambda nn, q: {"1"},
    "a container's type": lambda nn, q: {nn.TransformerEncoderLayer},
    "exceptions": lambda nn, q: {"": q.default_dynamic_qconfig, "1": None, "2.linear1": q.float16_dynamic_qconfig},
    "name before type": lambda nn, q: {nn.Linear: q.per_channel_dynamic_qconfig, "0": None, "1": None},
    "nothing": lambda nn, q: set(),
}


@pytest.mark.parametrize("choice", CHOICES.values(), ids=CHOICES)
@pytest.mark.parametrize("inplace", [False, True])
def test_it_chooses_the_layers_that_pytorch_does(choice, inplace):
    def chosen(library):
        nn, quantization = library.nn, library.ao.quantization
        subclass = type("Special", (nn.Linear,), {})
        model = nn.Sequential(
            nn.Linear(4, 4), mlp(library=library), nn.TransformerEncoderLayer(4, 2, 8), subclass(4, 4)
        )
        before = repr(model)
        result = quantization.quantize_dynamic(model, choice(nn, quantization), inplace=inplace)
        assert result is model if inplace else repr(model) == before and model.training
        assert not result.training and not result[1].training
        layers = [(name, each) for name, each in result.named_modules() if each._get_name() == "DynamicQuantizedLinear"]
        # PyTorch also replaces attention's projection, and then cannot run it.
        return [(name, "qint8" in repr(each)) for name, each in layers if library is rushlight or "attn" not in name]

    assert chosen(rushlight) == chosen(torch)


@pytest.mark.parametrize("inplace", [False, True])
def test_a_shared_layer_stays_shared_and_keeps_its_hooks(inplace):
    layer = nn.Linear(3, 3)
    layer.register_forward_hook(lambda module, args, result: result * 0 + 7)
    model = quantize_dynamic(nn.Sequential(layer, layer), inplace=inplace)
    assert model[0] is model[1] and type(model[0]) is Linear and not hasattr(layer, "qconfig")
    assert model(rushlight.ones(3)).tolist() == [7, 7, 7]


def test_a_copy_shares_nothing_with_a_tied_weight():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
    model[1].weight = model[0].weight
    result, tokens = quantize_dynamic(model), rushlight.arange(5)
    before = result(tokens)
    for each in model.parameters():
        each.data.zero_()
    assert result(tokens).equal(before)


def test_a_mapping_chooses_the_replacement():
    class Own(nn.Identity):
        @classmethod
        def from_float(cls, module):
            assert module.qconfig is float16_dynamic_qconfig
            return cls()

    model = quantize_dynamic(mlp(), {"": float16_dynamic_qconfig}, mapping={nn.ReLU: Own})
    assert list(map(type, model)) == [nn.Linear, Own, nn.Linear]


def test_recurrent_layers_stay_as_they_are():
    with pytest.warns(UserWarning, match="LSTM layers keep their weights"):
        model = quantize_dynamic(nn.Sequential(nn.LSTM(2, 2), nn.Linear(2, 2)), {nn.LSTM, nn.Linear})
    assert list(map(type, model)) == [nn.LSTM, Linear]


def test_bad_arguments():
    layer, pruned = quantize_dynamic(mlp())[0], mlp()
    nn.utils.prune.l1_unstructured(pruned[0], "weight", 0.5)
    for kind, message, call in [
        (ValueError, "qint8 or torch.float16", lambda: quantize_dynamic(mlp(), dtype=rushlight.int8)),
        (NotImplementedError, "prune.remove", lambda: quantize_dynamic(pruned)),
        (TypeError, "set or a dict", lambda: quantize_dynamic(mlp(), [nn.Linear])),
        (TypeError, "expected a qconfig", lambda: quantize_dynamic(mlp(), {nn.Linear: rushlight.qint8})),
        (RuntimeError, r"expected an input \(\*, 30\)", lambda: layer(rushlight.ones(2, 31))),
        (RuntimeError, "floating-point input", lambda: layer(rushlight.ones(30, dtype=rushlight.int64))),
        (RuntimeError, "expected a weight", lambda: layer.set_weight_bias(rushlight.ones(70, 1), None)),
        (RuntimeError, "Missing key", lambda: layer.load_state_dict(mlp()[0].state_dict())),
        (NotImplementedError, "no quantized tensors", lambda: rushlight.zeros(2, dtype=rushlight.qint8)),
        (NotImplementedError, "no quantized tensors", lambda: rushlight.ones(2).to(rushlight.qint8)),
    ]:
        with pytest.raises(kind, match=message):
            call()
    layer.packed_weight = layer.packed_weight[:, :4]
    with pytest.raises(RuntimeError, match="buffers of a quantized layer"):
        layer(rushlight.ones(30))


def test_each_output_has_its_own_scale():
    layer = nn.Linear(40, 6)
    layer.weight.data *= 10.0 ** rushlight.arange(-15, 15, 5)[:, None]
    rounded = Linear.from_float(layer).weight()
    assert ((rounded - layer.weight).abs().amax(1) <= layer.weight.abs().amax(1) / 253.9).all()


@DTYPES
def test_nan_and_infinity_stay_visible_and_in_their_places(dtype):
    model, x = nn.Sequential(nn.Linear(5, 4)), rushlight.randn(5, 5)
    x[0, 1], x[1, 2], x[2, 0], x[3] = math.nan, math.inf, -math.inf, 0
    model[0].weight.data[0, 3], model[0].weight.data[1, 4] = math.nan, math.inf
    assert quantize_dynamic(model, dtype=dtype)(x).isfinite().equal(model(x).isfinite())


@DTYPES
@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize(("shape", "outputs"), [((0, 5), 3), ((2, 0), 3), ((2, 5), 0), ((5,), 1), ((2, 3, 1, 5), 65)])
def test_any_shape(shape, outputs, dtype):
    model, x = nn.Sequential(nn.Linear(shape[-1], outputs)), rushlight.randn(shape)
    result = quantize_dynamic(model, dtype=dtype)(x)
    rushlight.testing.assert_close(result, model(x).detach(), atol=0.03, rtol=0)
    assert result.is_contiguous()


@DTYPES
def test_the_result_has_the_inputs_dtype_and_the_buffers_keep_theirs(dtype):
    model, x = quantize_dynamic(mlp(), dtype=dtype)[0], rushlight.randn(3, 30).bfloat16()
    expected = model(x.float())
    assert model.bfloat16()(x).equal(expected.bfloat16()) and model.double()(x.double()).equal(expected.double())
    assert model.to("meta")(x.to("meta")).shape == (3, 70)


@DTYPES
def test_the_gradient_reaches_the_input(dtype):
    layer, x = quantize_dynamic(mlp(), dtype=dtype)[0], rushlight.randn(3, 30, requires_grad=True)
    layer(x).sum().backward()
    rushlight.testing.assert_close(x.grad, layer.weight().sum(0).expand(3, 30))


@DTYPES
def test_a_tangent_passes_as_the_gradient_does(dtype):
    layers, x = [quantize_dynamic(mlp(seed), dtype=dtype)[0] for seed in (0, 1)], rushlight.randn(30)
    weights = rushlight.stack([each.weight() for each in layers])
    ensemble = func.vmap(lambda buffers, x: func.functional_call(layers[0], buffers, x), (0, None))
    buffers = func.stack_module_state(layers)[1]
    rushlight.testing.assert_close(func.jacfwd(layers[0])(x), weights[0])
    rushlight.testing.assert_close(func.jacfwd(lambda x: func.vmap(layers[0])(x[None]))(x), weights[:1])
    rushlight.testing.assert_close(func.jacfwd(lambda x: ensemble(buffers, x))(x), weights)


def test_a_parametrized_weight_is_read_as_in_evaluation_and_left_as_it_was():
    model = mlp()
    nn.utils.parametrize.register_parametrization(model[0], "weight", nn.Dropout())
    nn.utils.parametrizations.spectral_norm(model[2])
    before = copy.deepcopy(model.state_dict())
    result = quantize_dynamic(model)
    assert all(each.training for each in model.modules())
    assert all(each.equal(before[name]) for name, each in model.state_dict().items())
    assert error(result[0].weight(), model.eval()[0].weight) < 0.01


def test_pytorchs_ways_to_find_a_layer_and_read_its_weight():
    def read(library):
        layer = library.quantization.quantize_dynamic(mlp(library=library))[0]
        assert isinstance(layer, library.nn.quantized.dynamic.Linear)
        weight, bias = layer._weight_bias()
        return [each.detach().numpy() for each in (layer.weight().dequantize(), library.dequantize(weight), bias)]

    for ours, theirs in zip(read(rushlight), read(torch), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=0.002)


@DTYPES
def test_a_compiled_model_follows_new_weights(dtype):
    model, x = quantize_dynamic(mlp(), dtype=dtype), rushlight.randn(3, 30)
    compiled = rushlight.compile(model)
    for seed, assign in [(0, False), (1, False), (2, True)]:
        other = quantize_dynamic(mlp(seed), dtype=dtype)
        model.load_state_dict(other.state_dict(), assign=assign)
        for _ in range(4):
            rushlight.testing.assert_close(compiled(x), other(x))
    assert compiled.stats.native_calls


@DTYPES
def test_saving_and_loading(dtype, tmp_path):
    model, x = quantize_dynamic(mlp(), dtype=dtype), rushlight.randn(3, 30)

    def saved(value, **options):
        rushlight.save(value, file := io.BytesIO())
        return rushlight.load(io.BytesIO(file.getvalue()), **options)

    def given(state, **options):
        other = quantize_dynamic(mlp(1), dtype=dtype)
        other.load_state_dict(state, **options)
        return other

    from safetensors.numpy import save_file

    save_file({name: each.numpy() for name, each in model.state_dict().items()}, tmp_path / "model.safetensors")
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model)), saved(model, weights_only=False)]
    copies += [given(saved(model.state_dict())), given(rushlight.load(tmp_path / "model.safetensors"), assign=True)]
    assert all(each(x).equal(model(x)) and repr(each) == repr(model) for each in copies)


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("inputs", [5, 7, 8])
def test_a_state_dict_for_other_inputs_is_refused_though_it_is_padded_alike(inputs, assign):
    with pytest.raises(RuntimeError, match="input_shape"):
        Linear(inputs, 3).load_state_dict(Linear(6, 3).state_dict(), assign=assign)


def test_files_without_the_input_shape_open():
    saved = rushlight.load(Path(__file__).with_name("without_input_shape.pt"), weights_only=False)
    assert "0.input_shape" not in saved["state"]
    for state in (saved["state"], saved["model"].state_dict()):
        model = quantize_dynamic(nn.Sequential(nn.Linear(6, 3)))
        model.load_state_dict(state)
        saved["model"].load_state_dict(model.state_dict())
        assert model(saved["input"]).equal(saved["output"]) and saved["model"](saved["input"]).equal(saved["output"])


def test_the_saved_layout():
    layer, weight = Linear(6, 18), rushlight.arange(108.0).view(18, 6)
    weight[:, 0] = 127
    layer.set_weight_bias(weight, None)
    state = layer.state_dict()
    assert list(state) == ["packed_weight", "weight_scale", "weight_sums", "input_shape"]
    assert state["packed_weight"].shape == (1, 4, 2, 16, 4)
    assert state["packed_weight"][0, 1, 1, :3].tolist() == [[100, 101, 0, 0], [106, 107, 0, 0], [0, 0, 0, 0]]
    assert state["weight_scale"].eq(1).all() and state["weight_sums"].equal(weight.sum(1)[None].int())


@pytest.mark.skipif(sys.platform != "linux", reason="the program is built as on Linux")
@pytest.mark.parametrize("target", [None, "x86-64", "aarch64"])
def test_export_to_c_gives_the_same_bits(target, tmp_path):
    model = quantize_dynamic(mlp())
    call = native_function(tmp_path, model, (rushlight.randn(5, 30),), target, dynamic_shapes=[{0: Dim("n")}])
    for rows in (1, 8, 53):
        expected = model(x := rushlight.randn(rows, 30)).numpy()
        status, (result,) = call(x, like=[expected], n=rows)
        assert status == 0 and np.array_equal(result, expected)


@DTYPES
def test_export_to_onnx(dtype):
    model, x = quantize_dynamic(mlp(), dtype=dtype), rushlight.randn(9, 30)
    call = onnx_function(model, (x[:5],), dynamic_shapes=[{0: Dim("n")}])
    x[0, 3] = math.nan
    np.testing.assert_allclose(call(x)[0], model(x).numpy(), atol=1e-6)
    assert call.ops["MatMulInteger"] == (2 if dtype is rushlight.qint8 else 0)
