"""Calls whose results tools/record_torchvision.py has recorded from torchvision."""

import random

import numpy as np
import PIL.Image

KINDS = ("RGB", "L", "uint8", "float32")
PILLOW, TENSORS, BYTES = KINDS[:2], KINDS[2:], KINDS[:3]


def each(make, kinds=KINDS):
    return make, kinds


def v2_call(function, kinds=KINDS):
    return (lambda t, torch: lambda image: function(t.v2.functional, torch, image)), kinds


def flips(t):
    return [t.RandomHorizontalFlip(), t.RandomVerticalFlip(), t.RandomInvert(1)]


CASES = {
    "to_tensor": each(lambda t, torch: t.ToTensor(), PILLOW),
    "pil_to_tensor": each(lambda t, torch: t.PILToTensor(), PILLOW),
    "to_pil_image": each(lambda t, torch: t.ToPILImage(), TENSORS),
    "to_float": each(lambda t, torch: t.ConvertImageDtype(torch.float64), TENSORS),
    "to_short": each(lambda t, torch: t.ConvertImageDtype(torch.int16), TENSORS),
    "normalize": each(lambda t, torch: t.Normalize((0.4, 0.5, 0.6), [0.3]), ["float32"]),
    "resize": each(lambda t, torch: t.Resize(7)),
    "resize_limited": each(lambda t, torch: t.Resize([9], t.InterpolationMode.NEAREST, max_size=10)),
    "resize_bicubic": each(lambda t, torch: t.Resize((13, 6), PIL.Image.BICUBIC)),
    "resize_aliased": each(lambda t, torch: t.Resize((4, 5), antialias=False)),
    "center_crop": each(lambda t, torch: t.CenterCrop((5, 8))),
    "center_crop_larger": each(lambda t, torch: t.CenterCrop((13, 6))),
    "ten_crop": each(lambda t, torch: t.TenCrop(3)),
    "pad": each(lambda t, torch: t.Pad((1, 2), fill=1)),
    "pad_colour": each(lambda t, torch: t.Pad(1, fill=(9, 8, 7)), ["RGB"]),
    "pad_negative": each(lambda t, torch: t.Pad((-1, 2, 1, -3))),
    "pad_edge": each(lambda t, torch: t.Pad((1, 2, 0, 3), padding_mode="edge")),
    "pad_reflect": each(lambda t, torch: t.Pad(2, padding_mode="reflect")),
    "pad_symmetric": each(lambda t, torch: t.Pad((2, -1), padding_mode="symmetric")),
    "grayscale": each(lambda t, torch: t.Grayscale()),
    "grayscale_3": each(lambda t, torch: t.Grayscale(3)),
    "random_crop": each(lambda t, torch: t.RandomCrop(8, padding=2)),
    "random_crop_one_way": each(lambda t, torch: t.RandomCrop((10, 5))),
    "random_crop_padded": each(lambda t, torch: t.RandomCrop((12, 6), pad_if_needed=True)),
    "random_resized_crop": each(lambda t, torch: t.RandomResizedCrop(6)),
    "random_resized_crop_unfit": each(lambda t, torch: t.RandomResizedCrop(6, (0.9, 1), (4, 5))),
    "flips": each(lambda t, torch: t.Compose(flips(t))),
    "random_apply": each(lambda t, torch: t.RandomApply(flips(t), 0.7)),
    "random_choice": each(lambda t, torch: t.RandomChoice(flips(t), [1, 2, 3])),
    "random_order": each(lambda t, torch: t.RandomOrder(flips(t))),
    "rotation": each(lambda t, torch: t.RandomRotation(40)),
    "rotation_expanded": each(lambda t, torch: t.RandomRotation((20, 70), t.InterpolationMode.BILINEAR, True, fill=1)),
    "rotation_off_centre": each(lambda t, torch: t.RandomRotation(30, center=(2, 3))),
    "affine": each(lambda t, torch: t.RandomAffine(20, (0.2, 0.3), (0.8, 1.2), (-9, 9, -5, 20), fill=1)),
    "affine_bilinear": each(lambda t, torch: t.RandomAffine(9, shear=9, interpolation=2, center=(4, 1))),
    "perspective": each(lambda t, torch: t.RandomPerspective(p=0.9)),
    "erasing": each(lambda t, torch: t.RandomErasing(0.9, value=(1, 0, 1)), TENSORS),
    "erasing_with_noise": each(lambda t, torch: t.RandomErasing(0.9, value="random"), ["float32"]),
    "jitter": each(lambda t, torch: t.ColorJitter(0.4, 0.4, (0.5, 2))),
    "hue": each(lambda t, torch: t.ColorJitter(hue=0.4)),
    "blur": each(lambda t, torch: t.GaussianBlur((3, 5))),
    "random_grayscale": each(lambda t, torch: t.RandomGrayscale(0.9)),
    "posterize": each(lambda t, torch: t.RandomPosterize(3, 1), BYTES),
    "solarize": each(lambda t, torch: t.RandomSolarize(100, 1), BYTES),
    "sharpness": each(lambda t, torch: t.RandomAdjustSharpness(1.7, 1)),
    "autocontrast": each(lambda t, torch: t.RandomAutocontrast(1)),
    "equalize": each(lambda t, torch: t.Compose([t.Pad(7, padding_mode="edge"), t.RandomEqualize(1)]), BYTES),
    "gamma": each(lambda t, torch: lambda image: t.functional.adjust_gamma(image, 0.7, 0.9)),
    "v2_to_float": each(lambda t, torch: t.v2.Compose([t.v2.ToImage(), t.v2.ToDtype(torch.float32, scale=True)])),
    "v2_crop_one_way": each(lambda t, torch: t.v2.RandomCrop((10, 5))),
    "v2_choice": each(lambda t, torch: t.v2.RandomChoice(flips(t.v2), [1, 2, 3])),
    "v2_order": each(lambda t, torch: t.v2.RandomOrder(flips(t.v2))),
    "v2_blur": each(lambda t, torch: t.v2.GaussianBlur(3), ["float32"]),
    "v2_perspective": each(lambda t, torch: t.v2.RandomPerspective(p=0.9), PILLOW),
    "v2_resize": each(lambda t, torch: t.v2.Resize(7)),
    "v2_resize_bicubic": each(lambda t, torch: t.v2.Resize((13, 6), PIL.Image.BICUBIC)),
    "v2_resize_lanczos": each(lambda t, torch: t.v2.Resize((4, 17), t.InterpolationMode.LANCZOS)),
    "v2_resize_long_side": each(lambda t, torch: t.v2.Resize(None, max_size=9, antialias=False)),
    "v2_resized_crop": each(lambda t, torch: t.v2.RandomResizedCrop(6)),
    "v2_rgb": each(lambda t, torch: t.v2.Compose([t.v2.Grayscale(), t.v2.RGB()])),
    "v2_posterize": each(lambda t, torch: t.v2.RandomPosterize(3, 1)),
    "v2_equalize": each(lambda t, torch: t.v2.Compose([t.v2.Pad(7, padding_mode="edge"), t.v2.RandomEqualize(1)])),
    "v2_video": v2_call(lambda f, torch, x: f.resize_video(torch.stack([x, x.flip(0)])[None], [3, 4]), TENSORS),
    "v2_mask": v2_call(lambda f, torch, x: f.resize(x > x.flip(0), [12, 9]), TENSORS),
    "v2_resize_function": v2_call(lambda f, torch, x: f.resized_crop(x, 1, 2, 7, 9, [4, 5])),
    "v2_pad_by_tensors": v2_call(lambda f, torch, x: f.pad(x, (torch.tensor(1), np.int64(2)), fill=None)),
    "v2_to_bytes": v2_call(lambda f, torch, x: f.to_dtype_image(x, torch.uint8, scale=True), TENSORS),
    "v2_to_double": v2_call(lambda f, torch, x: f.to_dtype(x, torch.float64), ["uint8"]),
    "v2_sizes": v2_call(lambda f, torch, x: np.array([f.get_num_channels(x), *f.get_size(x)])),
    "v2_permute": v2_call(lambda f, torch, x: f.permute_channels(x, [2, 0, 1]), ["RGB", *TENSORS]),
}


def image_of(kind, torch):
    pixels = np.random.RandomState(0).randint(20, 230, (10, 13, 3)).astype(np.uint8)
    if kind in PILLOW:
        return PIL.Image.fromarray(pixels).convert(kind)
    planes = torch.tensor(pixels).permute(2, 0, 1).contiguous()
    return planes if kind == "uint8" else planes / 255


def outcome(name, kind, transforms, torch, seed=0):
    """The transformed pixels, and the next random number, which shows how many were drawn."""
    torch.manual_seed(seed)
    random.seed(seed)
    result = CASES[name][0](transforms, torch)(image_of(kind, torch))
    pixels = np.array([np.asarray(crop) for crop in result]) if isinstance(result, tuple) else np.asarray(result)
    return pixels, torch.rand(1).item()


def grid(shape, **options):
    pixels = np.random.RandomState(0).randn(*shape).astype(np.float32)
    return lambda vision, torch: vision.utils.make_grid(torch.tensor(pixels), **options).numpy()


def fake_sample(vision, torch):
    image, target = vision.datasets.FakeData(9, (3, 6, 5), random_offset=2)[5]
    return np.append(image, target)


def network(vision, torch, block, **options):
    torch.manual_seed(0)
    return vision.models.ResNet(getattr(vision.models.resnet, block), [2, 1, 1, 1], num_classes=5, **options).eval()


def logits(block, **options):
    return lambda vision, torch: network(vision, torch, block, **options)(torch.randn(1, 3, 16, 16)).detach().numpy()


def evaluation_pixels(vision, torch):
    return vision.models.ResNet50_Weights.DEFAULT.transforms()(image_of("RGB", torch))[:, ::40, ::40].numpy()


OTHER_CASES = {
    "grid": grid((5, 1, 4, 3), nrow=3, padding=1, pad_value=0.5, normalize=True),
    "grid_each_scaled": grid((3, 3, 2, 2), normalize=True, scale_each=True, padding=0),
    "grid_in_range": grid((9, 3, 2, 2), normalize=True, value_range=(-1, 1)),
    "grid_of_one": grid((4, 3)),
    "fake_sample": fake_sample,
    "basic_logits": logits("BasicBlock"),
    "bottleneck_logits": logits(
        "Bottleneck", groups=2, width_per_group=4, zero_init_residual=True, replace_stride_with_dilation=[0, 1, 1]
    ),
    "evaluation_pixels": evaluation_pixels,
}
