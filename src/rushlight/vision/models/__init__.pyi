# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from rushlight.vision.models.resnet import ResNet, ResNet101_Weights, ResNet152_Weights, ResNet18_Weights, ResNet34_Weights, ResNet50_Weights, resnet101, resnet152, resnet18, resnet34, resnet50

__all__ = [
    "ResNet", "ResNet101_Weights", "ResNet152_Weights", "ResNet18_Weights", "ResNet34_Weights", "ResNet50_Weights",
    "resnet101", "resnet152", "resnet18", "resnet34", "resnet50",
]
