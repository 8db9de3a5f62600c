import copy
import itertools
import math
import pickle

import pytest
import torch
from support.comparison import assert_same, both

import rushlight
from rushlight import nn


def with_gradients(t, output, *inputs):
    return [output, *t.autograd.grad(output, inputs, t.rand(output.shape, dtype=output.dtype))]


@pytest.mark.parametrize("name", ["selu", "celu", "hardsigmoid", "hardswish", "hardshrink", "softshrink", "softsign"])
def test_kinks_and_extremes_of_the_rarer_activations(name):
    def run(t):
        x = t.tensor([-1e10, -3, -0.5, 0, 0.5, 3, 1e10], requires_grad=True)
        output = getattr(t.nn.functional, name)(x)
        return [*output, *t.autograd.grad(output.sum(), x)]

    assert_same(*both(run))


@pytest.mark.parametrize("target", [{"size": (1, 30)}, {"size": (7, 4)}, {"scale_factor": (0.37, 2.6)}])
@pytest.mark.parametrize(
    "method",
    [
        *({"mode": mode} for mode in ("nearest", "nearest-exact", "area")),
        *(
            {"mode": mode, "align_corners": aligned, "antialias": antialias}
            for mode in ("bilinear", "bicubic")
            for aligned in (False, True)
            for antialias in (False, True)
        ),
    ],
    ids=lambda method: "-".join(map(str, method.values())),
)
def test_every_way_to_resize_an_image(method, target):
    def run(t):
        x = t.rand(2, 2, 7, 9, requires_grad=True)
        return with_gradients(t, t.nn.functional.interpolate(x, **target, **method), x)

    assert_same(*both(run))


@pytest.mark.parametrize("target", [{"size": (4, 130)}, {"size": (9, 2)}, {"scale_factor": (1.05, 0.37)}])
@pytest.mark.parametrize(
    ("mode", "antialias", "aligned"),
    [*itertools.product(["bilinear", "bicubic"], [False, True], [False, True]), ("lanczos", True, False)],
)
def test_resized_bytes_are_exactly_pytorchs(mode, antialias, aligned, target):
    def run(t):
        image = t.randint(256, (2, 3, 9, 80), dtype=t.uint8)
        return t.nn.functional.interpolate(image, **target, mode=mode, antialias=antialias, align_corners=aligned)

    got, expected = both(run)
    assert got.dtype is rushlight.uint8 and got.tolist() == expected.tolist()


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "axes"), [("bilinear", 2), ("bicubic", 2), ("nearest", 3), ("bilinear", 3)])
def test_every_way_to_sample_a_grid(mode, axes, padding, aligned):
    def run(t):
        F, size = t.nn.functional, (2, 3, 4, 5, 2)[: axes + 2]
        x, theta = (t.randn(shape).double().requires_grad_() for shape in (size, (2, axes, axes + 1)))
        return with_gradients(
            t, F.grid_sample(x, F.affine_grid(theta, size, aligned), mode, padding, aligned), x, theta
        )

    assert_same(*both(run), precision="float32")


def test_what_is_not_finite_stays_in_its_own_patches():
    def run(t):
        x = t.arange(16.0).view(1, 4, 4).masked_fill(t.eye(4) == 1, math.inf)
        return t.nn.functional.fold(t.nn.functional.unfold(x, 2, padding=1, stride=3), 4, 2, padding=1, stride=3)

    assert_same(*both(run))


@pytest.mark.parametrize(
    "call",
    [
        lambda t, x, v: t.layer_norm(x, (4,), v, v, 0.1, False),
        lambda t, x, v: t.group_norm(x, 2, v, -v),
        lambda t, x, v: t.batch_norm(x, v, None, -v, v + 1, False, 0.1, 0.1, False),
        lambda t, x, v: t.instance_norm(x, v, -v, None, None, True, 0.1, 0.1, False),
        lambda t, x, v: t.native_group_norm(x, v, v, 2, 4, 4, 2, 0.1),
        lambda t, x, v: t.native_batch_norm(x, v, v, None, None, True, 0.1, 0.1),
        lambda t, x, v: [t.dropout(x, 0.5, train=True), t.feature_dropout(x, 0.5, True), t.dropout_(x, 0.2, True)],
        lambda t, x, v: [t.alpha_dropout(x, 0.5, True), t.rrelu(x, training=True), t.rand(1)],
        lambda t, x, v: [t.selu(x), t.celu(x, 2), t.threshold(x, 0, 2), x.prelu(v), x.hardshrink(), t.relu_(x)],
        lambda t, x, v: [t.cosine_similarity(x, v), t.pairwise_distance(x, v), t.pdist(x[0])],
        lambda t, x, v: [t.max_pool1d(x, 2), t.max_pool1d_with_indices(x, 2), t.adaptive_max_pool1d(x, 3)],
        lambda t, x, v: t.nn.functional.conv_tbc(x, -x, v, 1),
        lambda t, x, v: t.embedding(x[0], t.tensor([3, 0])),
        lambda t, x, v: t.grid_sampler(x[None], x[None, ..., :2], 2, 1, True),
        lambda t, x, v: [t.kl_div(x, x.abs(), 2), t.hinge_embedding_loss(x, x.sign()), t.triplet_margin_loss(x, -x, x)],
        lambda t, x, v: [
            t.kl_div(x, x.abs()),
            t.binary_cross_entropy_with_logits(x, x),
            t.margin_ranking_loss(x, -x, x),
        ],
        lambda t, x, v: [t.cosine_embedding_loss(x[0], x[1], v**0), t.poisson_nll_loss(x, v, True, False, 0.1, 1)],
        lambda t, x, v: t.ctc_loss(x, t.ones(4, 1).long(), [2] * 4, [1] * 4),
        lambda t, x, v: t.binary_cross_entropy_with_logits(x, x.sigmoid(), None, v, 0),
    ],
)
def test_top_level_forms_take_pytorchs_arguments(call):
    assert_same(*both(lambda t: call(t, t.randn(2, 4, 4), t.rand(4))))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda t, F, x: F.interpolate(x), "exactly one of"),
        (lambda t, F, x: F.interpolate(x, (2, 2, 2)), "one value for each axis"),
        (lambda t, F, x: F.interpolate(x, 2.5), "must be integers"),
        (lambda t, F, x: F.interpolate(x, 0), "only the batch may be empty"),
        (lambda t, F, x: F.interpolate(x, 2, mode="linear"), "3 dimensions"),
        (lambda t, F, x: F.interpolate(x, 2, align_corners=False), "align_corners applies only"),
        (lambda t, F, x: F.interpolate(x, 2, antialias=True), "antialias needs"),
        (lambda t, F, x: F.grid_sample(x, x, align_corners=True), r"grid \(N, h, w, 2\)"),
        (lambda t, F, x: F.unfold(x, 5), "does not fit"),
        (lambda t, F, x: F.fold(x[0], 4, 2), r"C \* 4, 9"),
        (lambda t, F, x: F.pixel_shuffle(x, 2), "C r²"),
        (lambda t, F, x: F.glu(x, 1), "even size"),
        (lambda t, F, x: F.prelu(x, t.ones(2)), "each of 3 channels"),
        (lambda t, F, x: F.dropout1d(x), r"\(N, C, L\)"),
        (lambda t, F, x: F.max_unpool2d(x, x.long() * 64, 2), "index 64 is out of bounds"),
        (lambda t, F, x: F.multi_margin_loss(x[0, 0, 0], t.tensor(4)), "target 4 is out of bounds"),
        (lambda t, F, x: F.embedding_bag(t.tensor([0, 1]), x[0, 0], t.tensor([1])), "first offset must be 0"),
        (lambda t, F, x: F.embedding_bag(t.tensor([0, 1]), x[0, 0], t.tensor([0, 3])), "rise to at most 2"),
        (lambda t, F, x: F.ctc_loss(x[0], t.ones(4, 1).long(), [4] * 4, [1] * 4), "between 0 and 3"),
        (lambda t, F, x: F.ctc_loss(x[0], t.ones(4, 1).long(), [3] * 4, [2] * 4), "do not fit targets"),
        (lambda t, F, x: F.gaussian_nll_loss(x, x, -1.0), "must not be negative"),
        (lambda t, F, x: t.nn.init.normal_(t.nn.LazyLinear(2).weight), "first call"),
    ],
)
def test_bad_input_raises_what_pytorch_does_and_names_the_cause(misuse, message):
    with pytest.raises((RuntimeError, ValueError, TypeError)) as expected:
        misuse(torch, torch.nn.functional, torch.ones(2, 3, 4, 4))
    with pytest.raises(expected.type, match=message):
        misuse(rushlight, nn.functional, rushlight.ones(2, 3, 4, 4))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_the_gradients_of_a_convolution_as_functions(axes):
    def run(t):
        x, weight, grad = t.randn(2, 4, *[6] * axes), t.randn(2, 2, *[3] * axes), t.randn(2, 2, *[3] * axes)
        of_input, of_weight = (getattr(t.nn.functional.grad, f"conv{axes}d_{each}") for each in ("input", "weight"))
        return [of_input(x.shape, weight, grad, 2, 1, groups=2), of_weight(x, weight.shape, grad, 2, 1, groups=2)]

    assert_same(*both(run))


@pytest.mark.parametrize("name", ["Embedding", "EmbeddingBag"])
def test_a_sparse_table_learns_as_pytorchs(name):
    def run(t):
        layer = getattr(t.nn, name)(6, 3, sparse=True)
        layer(t.randint(6, (2, 3))).square().sum().backward()
        t.optim.SGD(layer.parameters(), lr=0.1).step()
        return [repr(layer), layer.weight]

    assert_same(*both(run))


def lazy_model(t):
    return t.nn.Sequential(t.nn.LazyConv1d(3, 2), t.nn.LazyBatchNorm1d(), t.nn.Flatten(), t.nn.LazyLinear(2))


def test_lazy_layers_may_be_converted_copied_and_given_to_an_optimizer_before_their_first_call():
    def run(t):
        model = lazy_model(t).to("cpu").double()
        if t is rushlight:  # PyTorch cannot copy an uninitialized buffer
            model = pickle.loads(pickle.dumps(copy.deepcopy(model)))
        optimizer = t.optim.SGD(model.parameters(), lr=0.1)
        model(t.randn(4, 2, 5).double()).square().sum().backward()
        optimizer.step()
        return [repr(model), *model.state_dict().values()]

    assert_same(*both(run), precision="float32")


def test_lazy_layers_take_their_shapes_from_a_state_dict():
    x, trained, fresh = rushlight.randn(4, 2, 5), lazy_model(rushlight), lazy_model(rushlight)
    trained(x)
    fresh.load_state_dict(trained.state_dict())
    assert_same(fresh.eval()(x), trained.eval()(x))
    assert repr(fresh) == repr(trained) and type(fresh[3].weight) is nn.Parameter


def test_lazy_layers_compile():
    def run(wrap):
        rushlight.manual_seed(0)
        model = wrap(lazy_model(rushlight))
        return [model(rushlight.randn(4, 2, 5)) for _ in range(6)]

    assert_same(run(rushlight.compile), run(lambda model: model))


def test_converting_to_sync_batch_norm_keeps_the_tensors():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).eval()
    before = model[1]
    after = nn.SyncBatchNorm.convert_sync_batchnorm(model)[1]
    assert type(after) is nn.SyncBatchNorm and not after.training
    assert after.weight is before.weight and after.running_var is before.running_var


def test_adaptive_softmax_gives_every_class_its_probability():
    def run(t):
        layer, x = t.nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], 2.0), t.randn(6, 8)
        return [layer.log_prob(x), layer.predict(x), layer(x[0], t.tensor(7))]

    assert_same(*both(run))


def test_a_pretrained_bag_is_frozen():
    layer = nn.EmbeddingBag.from_pretrained(rushlight.eye(2), mode="sum")
    assert not layer.weight.requires_grad and layer(rushlight.tensor([[1, 1, 0]])).tolist() == [[1, 2]]
