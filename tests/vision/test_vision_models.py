import hashlib
import pickle

import numpy as np
import pytest
from support.vision_model_cases import MODEL_CASES, description, model_outcome, transformer
from support.vision_recordings import RECORDED

import rushlight
from rushlight import vision
from rushlight.vision import models
from rushlight.vision.models._weights import Published


@pytest.mark.parametrize("name", [key.removeprefix("described-") for key in RECORDED if key.startswith("described-")])
def test_layers_state_and_weights_are_torchvisions(name):
    assert description(name, vision, rushlight).tolist() == RECORDED[f"described-{name}"].tolist()


@pytest.mark.parametrize("name", MODEL_CASES)
def test_initial_weights_outputs_and_gradients_are_torchvisions(name):
    got = model_outcome(MODEL_CASES[name], vision, rushlight)
    np.testing.assert_allclose(got, RECORDED[f"model-{name}"], rtol=1e-4, atol=1e-5)


def test_finding_models_and_weights_by_name():
    assert models.list_models(models, "vgg1[13]*", exclude=["*3_bn", "x"]) == ["vgg11", "vgg11_bn", "vgg13"]
    assert models.list_models(vision.ops) == []
    assert all(models.get_model_builder(name.upper()) is getattr(models, name) for name in models.list_models())
    assert models.get_model_weights(models.vit_b_16) is models.ViT_B_16_Weights
    weights = models.get_weight("MobileNet_V2_Weights.DEFAULT")
    assert pickle.loads(pickle.dumps([weights, models.vgg16])) == [weights.IMAGENET1K_V2, models.vgg16]
    assert weights.meta["categories"][1] == "goldfish"
    assert weights.transforms(crop_size=9, antialias=False)(rushlight.rand(3, 20, 30)).shape == (3, 9, 9)


def test_trained_weights_load_from_the_cache_and_set_the_size_of_a_transformer(tmp_path, monkeypatch):
    """The file has the older names for the MLP's layers, as the published ones do."""
    trained, sizes = models.VisionTransformer(48, 16, 1, 2, 8, 12), {"num_layers": 1, "num_heads": 2}
    state = trained.state_dict()
    old = {key.replace("mlp.0", "mlp.linear_1").replace("mlp.3", "mlp.linear_2"): state[key] for key in state}
    folder = tmp_path / "hub" / "checkpoints"
    folder.mkdir(parents=True)
    rushlight.save(old, folder / "saved")
    name = f"tiny-{hashlib.sha256((folder / 'saved').read_bytes()).hexdigest()[:8]}.pth"
    (folder / "saved").rename(folder / name)
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(models._registry, "_MODELS", {})

    class Tiny_Weights(models.vision_transformer._Weights):
        DEFAULT = Published((tmp_path / "absent" / name).as_uri(), crop_size=48)

    build = models._registry.builder(Tiny_Weights, models.VisionTransformer, patch_size=16, hidden_dim=8, **sizes)
    rushlight.testing.assert_close(build(weights="DEFAULT", mlp_dim=12).state_dict(), state)


@pytest.mark.parametrize("name", ["efficientnet", "vit"])
def test_models_compile(name):
    model, images = MODEL_CASES[name](models).eval(), rushlight.rand(4, 2, 3, 32, 32)
    rushlight.nn.init.normal_(list(model.parameters())[-2])
    compiled = rushlight.compile(model, fullgraph=True)
    with rushlight.no_grad():
        for batch in images:
            rushlight.testing.assert_close(compiled(batch), model(batch), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: models.get_model("resnet19"), ValueError, "no model 'resnet19'"),
        (lambda: models.get_weight("VGG11_Weights.BEST"), ValueError, "no weights 'VGG11_Weights.BEST'"),
        (lambda: models.vgg11(weights="DEFAULT", num_classes=3), ValueError, "has 1000 classes"),
        (lambda: models.vgg11(weights=models.VGG13_Weights.DEFAULT), TypeError, "a VGG11_Weights"),
        (lambda: models.MobileNetV2(inverted_residual_setting=[[1, 8, 1, 3]]), ValueError, "stride must be 1 or 2"),
        (lambda: transformer(models)(rushlight.rand(1, 3, 16, 64)), RuntimeError, r"\(N, C, 32, 32\)"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
