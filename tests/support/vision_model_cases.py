"""Models whose structure, initial weights and results tools/record_torchvision.py has recorded from torchvision."""

import hashlib

import numpy as np

FAMILIES = ["alexnet", "efficientnet*", "mobilenet*", "res*", "squeezenet*", "vgg*", "vit*", "wide*"]


def description(name, vision, torch):
    """A digest of the printed model and its state's names and shapes, then what each of its weights says."""
    with torch.device("meta"):
        model = vision.models.get_model(name)
    shapes = [(key, tuple(value.shape)) for key, value in model.state_dict().items()]
    lines = [digest(model), digest(shapes)]
    for member, weights in vision.models.get_model_weights(name).__members__.items():
        made = weights.transforms()
        settings = made.resize_size, made.crop_size, made.interpolation.value, made.mean, made.std
        lines.append(f"{member} {weights!r} {weights.url} {settings} {digest(weights.meta['categories'])}")
    return np.array(lines)


def digest(value):
    return hashlib.sha256(str(value).encode()).hexdigest()[:16]


def transformer(models, **options):
    return models.VisionTransformer(32, 8, 2, 2, 16, 24, 0.1, num_classes=5, **options)


def stem(models):
    return [models.vision_transformer.ConvStemConfig(width, 3, 2) for width in (4, 6, 8)]


def fused(models):
    kinds = models.efficientnet.FusedMBConvConfig, models.efficientnet.MBConvConfig
    stages = [kinds[0](1, 3, 1, 8, 8, 2), kinds[0](4, 3, 2, 8, 16, 2), kinds[1](6, 5, 2, 16, 16, 2, 1.0, 1.4)]
    return models.EfficientNet(stages, 0.3, 0.8, 5, last_channel=20)


MODEL_CASES = {
    "mobilenet_v2": lambda models: models.MobileNetV2(5, 0.35, [[1, 16, 1, 1], [6, 24, 2, 2], [2.5, 64, 3, 2]]),
    "mobilenet_v3": lambda models: models.mobilenet_v3_small(num_classes=5),
    "mobilenet_v3-tail": lambda models: models.mobilenet_v3_large(width_mult=0.4, reduced_tail=True, dilated=True),
    "efficientnet": fused,
    "squeezenet": lambda models: models.squeezenet1_1(num_classes=5),
    "vgg-features": lambda models: models.vgg.make_layers([4, "M", 6, 6, "M"], batch_norm=True),
    "vit": transformer,
    "vit-stem": lambda models: transformer(models, representation_size=6, conv_stem_configs=stem(models)),
}


def node_names(vision, torch):
    with torch.device("meta"):
        networks = vision.models.resnet18(), fused(vision.models), MODEL_CASES["mobilenet_v2"](vision.models)
    return np.array([digest(vision.models.feature_extraction.get_graph_node_names(each)) for each in networks])


def model_outcome(make, vision, torch, size=32):
    """The initial weights' norms; then in float64, and with no weight left at zero, outputs and gradients' norms."""
    torch.manual_seed(0)
    model = make(vision.models).double()
    results = [each.detach().norm() for each in model.parameters()]
    with torch.no_grad():
        for each in model.parameters():
            each += torch.rand(each.shape) / 20 if not each.any() else 0
    images = torch.rand(3, 3, size, size, dtype=torch.float64)
    output = model(images)
    output.sin().mean().backward()
    results += [each.grad.norm() for each in model.parameters()]
    outputs = [each.detach().flatten()[:15] for each in (output, model.eval()(images))]
    return torch.cat([torch.stack(results), *outputs]).numpy()
