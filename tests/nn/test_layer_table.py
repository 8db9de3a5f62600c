"""Every layer, against PyTorch's: its signature, attributes, repr, seeded state, outputs and gradients."""

import inspect

import pytest
import torch
from support.comparison import assert_same
from support.module_transfer import carried

import rushlight
from rushlight import nn

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")

SIGNALS, IMAGES, VOLUMES = (2, 4, 9), (2, 4, 7, 6), (2, 4, 5, 6, 4)
BY_RANK = {1: SIGNALS, 2: IMAGES, 3: VOLUMES}


def normal(*shapes):
    return lambda t: [t.randn(shape) for shape in shapes]


def indices(t):
    return [t.randint(5, (3, 4))]


def bags(t):
    return [t.randint(5, (9,)), t.tensor([0, 2, 2, 7, 9])]


def pair(t):
    return [t.rand(4, 3), t.rand(4, 3)]


def classified(t):
    return [t.randn(9, 3), t.randint(3, (9,))]


def signed(*shapes):
    return lambda t: [*map(t.randn, shapes[:-1]), t.randint(2, shapes[-1]) * 2 - 1]


def pooled(rank):
    return lambda t: getattr(t.nn.functional, f"max_pool{rank}d")(t.randn(BY_RANK[rank]), 2, return_indices=True)


def transcribed(t):
    return [t.randn(8, 3, 4).log_softmax(2), t.randint(1, 4, (3, 4)), t.tensor([8, 7, 2]), t.tensor([4, 0, 3])]


def row(name, inputs, *args, **kwargs):
    return pytest.param(name, normal(inputs) if isinstance(inputs, tuple) else inputs, args, kwargs, id=name)


def of_rank(rank):
    shape, end = BY_RANK[rank], f"{rank}d"
    return [
        row(f"Conv{end}", shape, 4, 3, 3),
        row(f"Conv{end}", shape, 4, 6, 2, 2, 1, 2, 2, False, "reflect"),
        row(f"Conv{end}", shape[1:], 4, 2, 2, padding="same"),
        row(f"ConvTranspose{end}", shape, 4, 6, 3, 2, 1, 1, 2, dilation=2),
        row(f"LazyConv{end}", shape, 6, 3, padding=1, groups=2),
        row(f"LazyConvTranspose{end}", shape[1:], 3, 2, 2, bias=False),
        row(f"BatchNorm{end}", shape, 4),
        row(f"LazyBatchNorm{end}", shape, momentum=0.3),
        row(f"InstanceNorm{end}", shape[1:], 4),
        row(f"InstanceNorm{end}", shape, 4, affine=True, track_running_stats=True),
        row(f"LazyInstanceNorm{end}", shape),
        row(f"MaxPool{end}", shape, 3, 2, 1, 2, True, True),
        row(f"AvgPool{end}", shape, 3, 2, 1, True, False),
        row(f"AdaptiveAvgPool{end}", shape, 4),
        row(f"AdaptiveMaxPool{end}", shape, 3, return_indices=True),
        row(f"LPPool{end}", shape, 2, 3, 2, True),
        row(f"MaxUnpool{end}", pooled(rank), 2),
        row(f"Dropout{end}", shape, 0.4),
        row(f"ConstantPad{end}", shape, (1, -1, 2, 0, 0, 3)[: 2 * rank], 1.5),
        *(row(f"{kind}Pad{end}", shape, 2) for kind in ("Zero", "Reflection", "Replication", "Circular")),
    ]


IN_PLACE = ["ReLU", "ReLU6", "SiLU", "Mish", "LeakyReLU", "ELU", "Hardtanh", "SELU", "CELU", "RReLU", "Hardswish"]
IN_PLACE += ["Hardsigmoid", "Dropout", "Dropout2d", "AlphaDropout", "FeatureAlphaDropout"]
PLAIN = ["Tanh", "Sigmoid", "LogSigmoid", "GELU", "Softplus", "Identity", "Flatten", "Softsign", "Tanhshrink", "GLU"]
PLAIN += ["Hardshrink", "Softshrink", "Softmax2d", "PReLU"]
LOSSES = ["MSELoss", "L1Loss", "SmoothL1Loss", "HuberLoss", "KLDivLoss", "BCELoss", "BCEWithLogitsLoss"]
LOSSES += ["PoissonNLLLoss", "MultiLabelSoftMarginLoss"]
LAYERS = [
    *(row(name, IMAGES) for name in IN_PLACE + PLAIN),
    *(row(name, IMAGES, inplace=True) for name in IN_PLACE),
    *(row(name, pair, reduction="sum") for name in LOSSES),
    *of_rank(1),
    *of_rank(2),
    *of_rank(3),
    row("Linear", (2, 3, 4), 4, 30),
    row("Linear", (4,), 4, 3, False),
    row("LazyLinear", (2, 3, 4), 5),
    row("Bilinear", normal((2, 3, 4), (2, 3, 5)), 4, 5, 6),
    row("Embedding", indices, 5, 4),
    row("Embedding", indices, 5, 2, -1, 1.0, 1.0, True),
    row("EmbeddingBag", indices, 5, 4),
    row("EmbeddingBag", bags, 5, 4, 1.0, mode="sum", include_last_offset=True),
    row("EmbeddingBag", bags, 5, 4, mode="max", padding_idx=-1),
    row("LayerNorm", (2, 3, 4), 4),
    row("LayerNorm", (2, 3, 4), [3, 4], 0.1, bias=False),
    row("LayerNorm", (2, 4), 4, elementwise_affine=False),
    row("RMSNorm", (2, 3, 4), 4),
    row("BatchNorm1d", (8, 3), 3),
    row("BatchNorm1d", SIGNALS, 4, momentum=None, bias=False),
    row("BatchNorm2d", IMAGES, 4, affine=False, momentum=0.5),
    row("BatchNorm2d", IMAGES, 4, track_running_stats=False),
    row("SyncBatchNorm", IMAGES, 4),
    row("GroupNorm", IMAGES, 2, 4),
    row("GroupNorm", SIGNALS, 4, 4, affine=False),
    row("LocalResponseNorm", IMAGES, 2, 0.5),
    row("MaxPool2d", IMAGES, (2, 3), ceil_mode=True),
    row("AvgPool2d", IMAGES, 3, (1, 2), 1, True, divisor_override=2),
    row("AdaptiveAvgPool2d", IMAGES, (None, 2)),
    row("FractionalMaxPool2d", IMAGES, 2, (4, 3), return_indices=True),
    row("FractionalMaxPool3d", VOLUMES[1:], 2, output_ratio=0.7),
    row("Unflatten", (2, 6), 1, (2, -1)),
    row("Upsample", IMAGES, scale_factor=2),
    row("Upsample", SIGNALS, 13, mode="linear"),
    row("Upsample", IMAGES, scale_factor=(1.7, 0.6), mode="bicubic", recompute_scale_factor=True),
    row("Upsample", VOLUMES, scale_factor=2, mode="trilinear", align_corners=True),
    row("UpsamplingNearest2d", IMAGES, (9, 4)),
    row("UpsamplingBilinear2d", IMAGES, scale_factor=2),
    row("PixelShuffle", IMAGES, 2),
    row("PixelUnshuffle", (2, 6, 9), 3),
    row("ChannelShuffle", IMAGES, 2),
    row("Unfold", IMAGES, (2, 3), 2, 1, (2, 1)),
    row("Fold", (2, 12, 9), (4, 6), 2, stride=(1, 2)),
    row("LeakyReLU", (9,), 0.2),
    row("ELU", (9,), 0.2),
    row("CELU", (9,), 0.2),
    row("Threshold", (9,), 0.2, 3),
    row("PReLU", IMAGES, 4, -0.5),
    row("Hardtanh", (9,), -0.2, 0.5),
    row("Softplus", (9,), 2, 1),
    row("GELU", (9,), "tanh"),
    row("Softmax", (3, 4), 0),
    row("Softmin", (3, 4), 1),
    row("LogSoftmax", (3, 4), -1),
    row("CosineSimilarity", normal((3, 1, 5), (4, 5)), -1),
    row("PairwiseDistance", pair, 1.5, keepdim=True),
    row("SmoothL1Loss", pair, beta=0.2),
    row("HuberLoss", pair, "none", 0.2),
    row("KLDivLoss", pair, reduction="batchmean", log_target=True),
    row("NLLLoss", classified, ignore_index=1),
    row("CrossEntropyLoss", classified, ignore_index=1, label_smoothing=0.1),
    row("LinearCrossEntropyLoss", classified, 3, 5, bias=True, label_smoothing=0.1),
    row("LinearCrossEntropyLoss", lambda t: [t.randn(4, 3), t.randint(5, (4, 2))], 3, 5, out_features=(2,)),
    row("AdaptiveLogSoftmaxWithLoss", lambda t: [t.randn(20, 8), t.randint(9, (20,))], 8, 9, [3, 5], 2.0, True),
    row("GaussianNLLLoss", lambda t: [*pair(t), t.rand(4)], full=True, eps=0.3),
    row("CTCLoss", transcribed, zero_infinity=True),
    row("SoftMarginLoss", lambda t: [t.randn(4, 3), t.randn(4, 3).sign()]),
    row("HingeEmbeddingLoss", signed((9,), (9,)), 0.5),
    row("MarginRankingLoss", signed((9,), (9,), (9,)), 0.5),
    row("CosineEmbeddingLoss", signed((9, 3), (9, 3), (9,)), -0.2, reduction="none"),
    row("MultiMarginLoss", classified, 2, 0.5),
    row("MultiLabelMarginLoss", lambda t: [t.randn(6, 4), t.randint(-1, 4, (6, 4))]),
    row("TripletMarginLoss", normal(*[(9, 3)] * 3), 0.5, 1, swap=True),
    row("TripletMarginWithDistanceLoss", normal(*[(9, 3)] * 3)),
]


def parameters_of(function):
    return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]


@pytest.mark.parametrize(("name", "inputs", "args", "kwargs"), LAYERS)
def test_a_seeded_layer_is_pytorchs(name, inputs, args, kwargs):
    attributes = [each for each in vars(getattr(torch.nn, name)(*args, **kwargs)) if not each.startswith("_")]

    def run(t):
        t.manual_seed(0)
        layer = getattr(t.nn, name)(*args, **kwargs)
        results = [repr(layer), " ".join(layer.state_dict())]
        for training in (True, True, False):
            x, *others = inputs(t)
            outputs = layer.train(training)(x.requires_grad_(x.dtype.is_floating_point).clone(), *others)
            first = outputs[0] if isinstance(outputs, tuple) else outputs
            first.backward(t.rand(first.shape))
            results += [outputs, x.grad]
        settings = {each: getattr(layer, each) for each in attributes}
        grads = [parameter.grad for parameter in layer.parameters()]
        return [*results, repr(layer), settings, *layer.state_dict().values(), *grads]

    assert_same(run(rushlight), run(torch))


# Containers, recurrent layers and attention are compared with PyTorch in files of their own.
PUBLIC_LAYERS = sorted(
    name
    for name, each in vars(nn).items()
    if isinstance(each, type)
    and issubclass(each, nn.Module)
    and each.__module__.rpartition(".")[2] not in ("module", "container", "rnn", "transformer")
    and not name.startswith("_")
    and name not in ("DataParallel", "MultiheadAttention")
)


def test_no_public_layer_lacks_a_row():
    assert {layer.id for layer in LAYERS} == set(PUBLIC_LAYERS)


def test_layers_take_pytorchs_arguments():
    def signatures(t):
        layers = {name: getattr(t.nn, name) for name in PUBLIC_LAYERS}
        return {name: (parameters_of(each.__init__), parameters_of(each.forward)) for name, each in layers.items()}

    ours, theirs = signatures(rushlight), signatures(torch)
    # PyTorch's Hardtanh keeps two deprecated keywords.
    assert [name for name in ours if ours[name] != theirs[name]] == ["Hardtanh"]


@pytest.mark.parametrize(("source", "target"), [(rushlight, torch), (torch, rushlight)], ids=["to", "from"])
def test_a_pickled_layer_runs_in_the_other_library(source, target):
    for name, inputs, args, kwargs in {row.id: row.values for row in LAYERS if "Lazy" not in row.id}.values():
        layer = getattr(source.nn, name)(*args, **kwargs)
        arrived = carried(layer, source, target)
        source.manual_seed(0), target.manual_seed(0)
        assert_same([repr(arrived), arrived(*inputs(target))], [repr(layer), layer(*inputs(source))])
