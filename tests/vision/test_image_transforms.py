import io
import pickle

import numpy as np
import PIL.Image
import pytest
from support.vision_cases import CASES, OTHER_CASES, image_of, outcome
from support.vision_recordings import RECORDED, assert_recorded

import rushlight
from rushlight import vision
from rushlight.vision import transforms
from rushlight.vision.transforms import _random, functional

DRAWS = dict(RECORDED["draws"].tolist())


@pytest.mark.parametrize(("name", "kind"), [(name, kind) for name, (_, kinds) in CASES.items() for kind in kinds])
def test_pixels_and_draws_are_torchvisions(name, kind):
    pixels, next_draw = outcome(name, kind, transforms, rushlight)
    assert_recorded(pixels, f"{name}-{kind}")
    assert next_draw == DRAWS[f"{name}-{kind}"]


@pytest.mark.parametrize("name", OTHER_CASES)
def test_grids_fake_data_and_networks_are_torchvisions(name):
    assert_recorded(OTHER_CASES[name](vision, rushlight), name)


@pytest.mark.parametrize("name", ["resize", "pad_reflect", "affine", "jitter", "hue", "blur", "sharpness", "erasing"])
def test_a_batch_is_transformed_as_each_of_its_images(name):
    transform, image = CASES[name][0](transforms, rushlight), image_of("float32", rushlight)
    results = []
    for each in (rushlight.stack([image, 1 - image]), image, 1 - image):
        rushlight.manual_seed(0)
        results.append(transform(each))
    np.testing.assert_allclose(results[0], rushlight.stack(results[1:]), atol=1e-6)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-0.3, 1e-3), (0.08, 1), (1, 1 + 3e-7), (5, 5)])
def test_single_draws_are_the_operators(low, high):
    rushlight.manual_seed(0)
    got = [(_random.uniform(low, high), _random.integer(-2, 6)) for _ in range(20)]
    rushlight.manual_seed(0)
    assert got == [(rushlight.empty(1).uniform_(low, high).item(), rushlight.randint(-2, 7, ()).item()) for _ in got]


def test_tensor_transforms_compile():
    steps = rushlight.nn.Sequential(transforms.CenterCrop(6), transforms.Normalize([0.5] * 3, [0.1, 0.2, 0.3]))
    compiled = rushlight.compile(steps, fullgraph=True)
    for scale in (1, 2, 3, 4):
        image = image_of("float32", rushlight) * scale
        np.testing.assert_allclose(compiled(image), steps(image), rtol=1e-6)


def test_padding_keeps_a_palette():
    image = image_of("RGB", rushlight).quantize(8)
    for mode in ("edge", "reflect"):
        padded, expected = (functional.pad(each, 2, padding_mode=mode) for each in (image, image.convert("RGB")))
        np.testing.assert_array_equal(padded.convert("RGB"), expected)


def test_a_pipeline_prints_and_pickles():
    pipeline = transforms.Compose([transforms.Resize(3), transforms.ToTensor(), transforms.Normalize((0.5,), (0.2,))])
    assert repr(pickle.loads(pickle.dumps(pipeline))).split("\n    ") == [
        "Compose(",
        "Resize(size=3, interpolation=bilinear, max_size=None, antialias=True)",
        "ToTensor()",
        "Normalize(mean=(0.5,), std=(0.2,))\n)",
    ]


def test_saving_rounds_and_clamps():
    file = io.BytesIO()
    vision.utils.save_image(rushlight.tensor([[-1, 0.499, 0.5, 2]], requires_grad=True), file, "png")
    assert np.asarray(PIL.Image.open(file)).tolist() == [[[level] * 3 for level in (0, 127, 128, 255)]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: transforms.ToTensor()(x), TypeError, "PIL Image or an ndarray"),
        (lambda x: transforms.Resize(3)(x.numpy()), TypeError, "ToTensor converts an array"),
        (lambda x: transforms.Normalize(0, 1)(functional.to_pil_image(x)), TypeError, "put ToTensor"),
        (lambda x: transforms.Normalize(0, 1)(x.byte()), TypeError, "needs floats"),
        (lambda x: transforms.Normalize([0] * 3, [1] * 3)(x[:1]), RuntimeError, "3 values for the 1 channels"),
        (lambda x: transforms.Normalize([0], [0])(x), ValueError, "std must not be zero"),
        (lambda x: transforms.RandomCrop(11)(x), ValueError, r"larger than the image \(10, 13\)"),
        (lambda x: transforms.Resize(28, 28), TypeError, "interpolation must be"),
        (lambda x: transforms.Pad(1, padding_mode="wrap"), ValueError, "padding_mode must be"),
        (lambda x: transforms.ColorJitter(hue=0.6), ValueError, "hue must be"),
        (lambda x: transforms.RandomRotation(-5), ValueError, "degrees must be"),
        (lambda x: functional.to_pil_image(x.permute(1, 2, 0)), ValueError, "at most 4 channels"),
        (lambda x: vision.models.resnet18(weights="BEST"), ValueError, "one of IMAGENET1K_V1, DEFAULT"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(image_of("float32", rushlight))
