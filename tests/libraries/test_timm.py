import copy
import random

import numpy as np
import pytest

pytest.importorskip("timm")

import PIL.Image
import timm.data
import timm.loss
import timm.optim
import timm.scheduler
import timm.utils
import torch

SIZED = {"img_size": 32}
MODELS = {
    "test_resnet": {},
    "test_efficientnet": {},
    "test_convnext": {},
    "test_nfnet": {},
    "test_byobnet": {},
    "test_vit": SIZED,
    "test_maxvit": {"img_size": 64},
    "eva02_tiny_patch14_224": {"img_size": 28, "depth": 1},
    "swin_tiny_patch4_window7_224": {**SIZED, "embed_dim": 12, "depths": (2, 2), "num_heads": (2, 2), "window_size": 4},
    "densenet121": {"block_config": (1, 2), "growth_rate": 4},
}


@pytest.fixture(autouse=True)
def seeded():
    timm.utils.random_seed(0)


def summary(tensor):
    """The shape, and sums that notice a change to any element."""
    values = tensor.detach().double().flatten()
    return [tensor.shape, values.mean(), (values * torch.arange(len(values)).cos()).mean()]


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_gradients(name, mode, recorded):
    model, size = timm.create_model(name, num_classes=4, **MODELS[name]).eval(), MODELS[name].get("img_size", 32)
    with torch.no_grad():
        for each in model.parameters():  # many branches start switched off
            each += torch.rand(each.shape) / 5 if each.abs().max() < 1e-3 else 0
    logits = model(torch.rand(2, 3, size, size))
    timm.loss.LabelSmoothingCrossEntropy()(logits, torch.tensor([0, 3])).backward()
    recorded([logits, [each.grad.norm() for each in model.parameters()][::5]])


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_features_only(name, mode, recorded):
    model = timm.create_model(name, features_only=True, **MODELS[name]).eval()
    recorded([summary(each) for each in model(torch.rand(1, 3, 32, 32))])


def test_features_by_tracing(recorded):
    model = timm.create_model("test_vit", features_only=True, feature_cls="fx", **SIZED).eval()
    recorded([summary(each) for each in model(torch.rand(1, 3, 32, 32))])


def test_freezing_and_fusing(recorded):
    images, model = torch.rand(2, 3, 32, 32), timm.create_model("test_efficientnet", num_classes=4)
    model(images)
    timm.utils.freeze(model)
    fused = timm.utils.reparameterize_model(timm.create_model("efficientvim_m1", num_classes=4).eval())
    recorded([model(images), fused(torch.rand(1, 3, 64, 64))])


TRANSFORMS = {
    "evaluation": {},
    "border": {"crop_mode": "border"},
    "training": {"is_training": True, "interpolation": "random", "gaussian_blur_prob": 0.5},
    "randaugment": {"is_training": True, "auto_augment": "rand-m9-mstd0.5", "re_prob": 0.8, "re_mode": "pixel"},
}


@pytest.mark.parametrize("kind", TRANSFORMS)
def test_transforms_and_mixup(kind, recorded):
    image = PIL.Image.fromarray(np.random.randint(0, 256, (40, 50, 3), np.uint8))
    transform = timm.data.create_transform(24, **TRANSFORMS[kind])
    batch, targets = timm.data.Mixup(num_classes=4)(torch.stack([transform(image) for _ in range(4)]), torch.arange(4))
    recorded([summary(batch), targets, random.random()])


@pytest.mark.parametrize("name", ["adamw", "lamb", "lion", "adafactor", "adopt-foreach", "lookahead_sgdw", "madgrad"])
def test_optimizers_on_a_schedule(name, mode, recorded):
    model = torch.nn.Sequential(torch.nn.Linear(5, 6), torch.nn.GELU(), torch.nn.Linear(6, 2))
    options = {"foreach": True} if name.endswith("foreach") else {}
    optimizer = timm.optim.create_optimizer_v2(model, name.partition("-")[0], lr=0.05, weight_decay=0.1, **options)
    scheduler, epochs = timm.scheduler.create_scheduler_v2(optimizer, "cosine", num_epochs=7, warmup_epochs=2)
    average, inputs = timm.utils.ModelEmaV3(model, 0.5), torch.randn(8, 5)
    for epoch in range(epochs):
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
        average.update(model)
        scheduler.step(epoch + 1)
        optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    recorded([model(inputs[:2]), average(inputs[:2])])
