"""The image processors of transformers, which call torchvision."""

import numpy as np
import pytest

transformers = pytest.importorskip("transformers")

import PIL.Image
import torch

SMALL = {"height": 20, "width": 24}
PROCESSORS = {
    "ViT": {"size": SMALL},
    "CLIP": {"size": {"shortest_edge": 22}, "crop_size": SMALL},
    "Siglip": {"size": SMALL, "resample": PIL.Image.LANCZOS},
    "Detr": {"size": {"shortest_edge": 20, "longest_edge": 30}},
    "Swin2SR": {},
    "Qwen2VL": {},
}


def picture(*shape):
    return PIL.Image.fromarray(np.random.RandomState(0).randint(0, 256, shape, np.uint8))


@pytest.mark.parametrize("name", PROCESSORS)
def test_pixels(name, mode, recorded):
    processor = getattr(transformers, f"{name}ImageProcessor")(**PROCESSORS[name])
    assert processor.backend == "torchvision"
    pixels = processor([picture(41, 57, 3), picture(45, 60, 3)], return_tensors="pt")["pixel_values"]
    weights = torch.arange(pixels.numel(), dtype=torch.float64).cos()  # so that a level more in one pixel shows
    recorded([pixels.shape, pixels.flatten().double() @ weights], rtol=0, atol=1e-4)
