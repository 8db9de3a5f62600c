"""Calls of `vision.ops` whose results tools/record_torchvision.py has recorded from torchvision."""

import itertools

import numpy as np

FORMATS = ("xyxy", "xywh", "cxcywh")


def boxes(torch, *shape, seed=0, dtype="float32"):
    low, sides = np.random.RandomState(seed).uniform(1, 60, (2, *shape, 2))
    return torch.tensor(np.concatenate([low, low + sides], -1).astype(dtype))


def with_gradients(torch, function, *inputs):
    """The result, followed by the gradients of a weighted sum of it."""
    result = function(*(each.requires_grad_() for each in inputs))
    gradients = torch.autograd.grad(result, inputs, torch.arange(1.0, result.numel() + 1).view(result.shape) / 9)
    return torch.cat([each.detach().flatten() for each in (result, *gradients)])


def of_two(name, *counts, **options):
    def case(ops, torch):
        first, second = (boxes(torch, count, seed=seed) for seed, count in enumerate(counts))
        return with_gradients(torch, lambda a, b: getattr(ops, name)(a, b, **options), first, second)

    return case


def typed(name, dtype):
    return lambda ops, torch: getattr(ops, name)(*(boxes(torch, 2, 3, seed=seed, dtype=dtype) for seed in (0, 1)))


def converted(*formats, dtype="float32"):
    return lambda ops, torch: ops.box_convert(boxes(torch, 2, 3, dtype=dtype), *formats)


def focal(**options):
    def case(ops, torch):
        inputs, targets = torch.randn(3, 4) * 3, torch.rand(3, 4).round(decimals=1)
        return with_gradients(torch, lambda x: ops.sigmoid_focal_loss(x, targets, **options), inputs)

    return case


def layer(make, *shape):
    return lambda ops, torch: make(ops, torch.nn)(torch.randn(shape)).detach()


def frozen_norm(ops, torch):
    norm, frozen = torch.nn.BatchNorm2d(3), ops.misc.FrozenBatchNorm2d(3, eps=0.1)
    torch.nn.init.normal_(norm.weight), torch.nn.init.normal_(norm.bias), norm(torch.randn(2, 3, 2, 2) + 4)
    frozen.load_state_dict(norm.state_dict())
    return frozen(torch.randn(2, 3, 1, 2))


def masks(ops, torch):
    return ops.masks_to_boxes(torch.rand(6, 5, 7) > torch.tensor([0, 0.8, 0.9, 0.95, 0.97, 1]).view(-1, 1, 1))


SCORES = ("box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou")
LOSSES = [f"{name}_loss" for name in SCORES[1:]]
OP_CASES = {
    **{name: of_two(name, 4, 3) for name in SCORES},
    **{f"{name}-{dtype}": typed(name, dtype) for name in SCORES for dtype in ("int16", "float64")},
    "distance_box_iou-float16": typed("distance_box_iou", "float16"),
    **{f"box_iou-{each}": of_two("box_iou", 4, 3, fmt=each) for each in FORMATS[1:]},
    **{f"{name}-{how}": of_two(name, 6, 6, reduction=how) for name in LOSSES for how in ("none", "mean", "sum")},
    **{f"{name}-of-none": of_two(name, 0, 0, reduction="mean") for name in LOSSES},
    **{f"{name}-int64": typed(name, "int64") for name in LOSSES},
    **{"-".join(pair): converted(*pair) for pair in itertools.product(FORMATS, FORMATS)},
    **{"-".join([*pair, "int64"]): converted(*pair, dtype="int64") for pair in itertools.permutations(FORMATS, 2)},
    "area": lambda ops, torch: ops.box_area(boxes(torch, 5, dtype="uint8")),
    "area-xywh": lambda ops, torch: ops.box_area(boxes(torch, 5), "xywh"),
    "clip": lambda ops, torch: ops.clip_boxes_to_image(boxes(torch, 3, 2).flatten(1) - 20, (30, 50)),
    "remove_small": lambda ops, torch: ops.remove_small_boxes(boxes(torch, 12, dtype="int64"), 20),
    "masks": masks,
    "no_masks": lambda ops, torch: ops.masks_to_boxes(torch.zeros(0, 3, 3)),
    "focal": focal(),
    "focal-unweighted": focal(alpha=-1, gamma=1.5, reduction="mean"),
    "frozen_norm": frozen_norm,
    "depth-row": layer(lambda ops, nn: ops.StochasticDepth(0.4, "row"), 9, 2, 1),
    "depth-batch": layer(lambda ops, nn: nn.Sequential(ops.StochasticDepth(0.1, "batch"), nn.Dropout()), 4, 2),
    "depth-always": layer(lambda ops, nn: ops.StochasticDepth(1, "row"), 3),
    "depth-eval": layer(lambda ops, nn: ops.StochasticDepth(0.9, "row").eval(), 3),
    "conv2d": layer(lambda ops, nn: ops.Conv2dNormActivation(2, 3, (3, 5), dilation=2, norm_layer=None), 1, 2, 3, 3),
    "conv3d": layer(lambda ops, nn: ops.Conv3dNormActivation(2, 2, stride=2, groups=2), 2, 2, 3, 3, 3),
    "squeeze": layer(lambda ops, nn: ops.SqueezeExcitation(4, 2), 2, 4, 2, 2),
    "mlp": layer(lambda ops, nn: ops.MLP(2, [5, 4, 3], nn.LayerNorm, nn.GELU, dropout=0.2), 4, 2),
    "permute": layer(lambda ops, nn: ops.Permute([2, 0, 1]), 1, 2, 3),
}


def op_outcome(name, vision, torch):
    torch.manual_seed(0)
    return OP_CASES[name](vision.ops, torch).numpy()
