import math

import pytest
import torch
from support.comparison import assert_same, both

import rushlight

F = rushlight.nn.functional


def pair(t):
    return [t.rand(4, 3), t.rand(4, 3)]


def classified(t):
    return [t.randn(9, 3), t.randint(3, (9,))]


def test_weights_of_losses_are_buffers():
    def run(t):
        entropy, binary = t.nn.CrossEntropyLoss(t.rand(3)), t.nn.BCEWithLogitsLoss(t.rand(3), pos_weight=t.rand(3))
        return [entropy(*classified(t)), binary(*pair(t)), " ".join([*entropy.state_dict(), *binary.state_dict()])]

    assert_same(*both(run))


def test_a_pretrained_embedding_is_frozen():
    layer = rushlight.nn.Embedding.from_pretrained(rushlight.eye(2), padding_idx=1)
    assert not layer.weight.requires_grad and layer(rushlight.tensor(1)).tolist() == [0, 1]


def test_an_in_place_activation_may_follow_any_layer():
    def run(t):
        layers = [t.nn.Linear(3, 3), t.nn.LayerNorm(3, elementwise_affine=False), t.nn.BatchNorm1d(4, affine=False)]
        model = t.nn.Sequential(*(each for layer in layers for each in (layer, t.nn.ELU(inplace=True))))
        model(t.randn(5, 4, 3)).backward(t.rand(5, 4, 3))
        return model[0].weight.grad

    assert_same(*both(run))


def test_a_weight_gradient_is_row_major():
    weight = rushlight.ones(3, 4, requires_grad=True)
    (grad,) = rushlight.autograd.grad(F.linear(rushlight.ones(2, 5, 4), weight).sum(), weight)
    assert grad.is_contiguous()


@pytest.mark.parametrize("name", ["relu", "relu6", "hardtanh", "leaky_relu", "elu", "logsigmoid", "softplus", "silu"])
def test_kinks_and_extremes(name):
    def run(t):
        x = t.tensor([-1e30, -1.0, 0.0, 1.0, 6.0, 20.0, 1e30], requires_grad=True)
        output = getattr(t.nn.functional, name)(x)
        return [*output, *t.autograd.grad(output.sum(), x)]

    assert_same(*both(run))


@pytest.mark.parametrize(
    "loss",
    [
        lambda t, F, x: F.cross_entropy(x.masked_fill(x == 0, -math.inf), t.tensor([1, 0])),
        lambda t, F, x: F.cross_entropy(x, t.tensor([-100, -100])),
        lambda t, F, x: F.cross_entropy(x[:0], t.tensor([1])[:0]),
        lambda t, F, x: F.cross_entropy(x, t.tensor([255, 1], dtype=t.uint8), ignore_index=255),
        lambda t, F, x: F.nll_loss(x.masked_fill(x == 0, -math.inf), t.tensor([-100, 0])),
        lambda t, F, x: F.binary_cross_entropy(x, t.ones(2, 2)),
        lambda t, F, x: F.kl_div(x, t.eye(2), reduction="sum"),
        lambda t, F, x: F.layer_norm(x + 1e4, (2,), eps=1.0)[0, 0],
        lambda t, F, x: F.normalize(x * 0).sum(),
        lambda t, F, x: F.linear(x[:, :0], x[:, :0], x[0]).sum(),
    ],
)
def test_edge_cases(loss):
    def run(t):
        x = t.tensor([[0.0, 1.0], [1.0, 0.5]], requires_grad=True)
        output = loss(t, t.nn.functional, x)
        return [output, *t.autograd.grad(output, x)]

    assert_same(*both(run))


def test_attention_heads_merge_by_a_view():
    def run(t):
        x = t.randn(2, 5, 3, 4).transpose(1, 2)
        return t.nn.functional.scaled_dot_product_attention(x, x, x).transpose(1, 2).view(2, 5, 12)

    assert_same(*both(run))


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda t, F, x: F.linear(x, t.ones(4, 2)), RuntimeError, r"\(2, 3\) and \(4, 2\)"),
        (lambda t, F, x: F.linear(x, x.double()), RuntimeError, "same dtype"),
        (lambda t, F, x: F.linear(x, x, t.ones(3)), RuntimeError, "cannot be expanded"),
        (lambda t, F, x: F.embedding(t.tensor([-1]), x), IndexError, "index -1 is out of bounds"),
        (lambda t, F, x: F.embedding(x, x), RuntimeError, "indices must be"),
        (lambda t, F, x: F.dropout(x, 1.5), ValueError, "between 0 and 1"),
        (lambda t, F, x: F.softmax(x, 2), IndexError, "dimension"),
        (lambda t, F, x: F.softmax(x.long(), 0), RuntimeError, "floating-point"),
        (lambda t, F, x: F.gelu(x, approximate="fast"), RuntimeError, "'none' or 'tanh'"),
        (lambda t, F, x: F.hardtanh(x, 1, 0), ValueError, "min_val"),
        (lambda t, F, x: F.silu(x.requires_grad_(), True), RuntimeError, "leaf"),
        (lambda t, F, x: F.layer_norm(x, (2,)), RuntimeError, "normalized_shape"),
        (lambda t, F, x: F.layer_norm(x, (3,), t.ones(1)), RuntimeError, "weight must have shape"),
        (lambda t, F, x: F.batch_norm(x[:1], None, None, training=True), ValueError, "more than one value"),
        (lambda t, F, x: F.batch_norm(x, None, None), RuntimeError, "running_mean"),
        (lambda t, F, x: t.nn.BatchNorm2d(3)(x), ValueError, "takes 4 dimensions"),
        (lambda t, F, x: t.nn.BatchNorm1d(1)(x), RuntimeError, "must have shape"),
        (lambda t, F, x: F.cross_entropy(x, t.tensor([0, 3])), IndexError, "target 3 is out of bounds"),
        (lambda t, F, x: F.nll_loss(x, t.tensor([-1, 0])), IndexError, "target -1 is out of bounds"),
        (lambda t, F, x: F.cross_entropy(x, t.tensor([0])), ValueError, r"target of shape \(2,\)"),
        (lambda t, F, x: F.cross_entropy(x, t.tensor([[0], [1]])), RuntimeError, r"target of shape \(2,\)"),
        (lambda t, F, x: F.cross_entropy(x, t.ones(2)), RuntimeError, "int64"),
        (lambda t, F, x: F.cross_entropy(x, x.long()), RuntimeError, "probabilities"),
        (lambda t, F, x: F.cross_entropy(x, x, t.ones(2)), RuntimeError, "3 classes"),
        (lambda t, F, x: F.cross_entropy(x, x, label_smoothing=2), RuntimeError, "label_smoothing"),
        (lambda t, F, x: F.mse_loss(x, x, reduction="average"), ValueError, "reduction"),
        (lambda t, F, x: F.binary_cross_entropy(x * 2, x), RuntimeError, "input must be between 0 and 1, got 2"),
        (lambda t, F, x: F.binary_cross_entropy_with_logits(x, x[0]), ValueError, "shapes must be equal"),
        (lambda t, F, x: F.scaled_dot_product_attention(x, x.t(), x), RuntimeError, "expected shapes"),
        (lambda t, F, x: F.scaled_dot_product_attention(x, x, x, t.ones(2, 2).long()), RuntimeError, "attn_mask"),
    ],
)
def test_bad_input_raises_what_pytorch_raises(misuse, error, message):
    with pytest.raises(error):
        misuse(torch, torch.nn.functional, torch.ones(2, 3))
    with pytest.raises(error, match=message):
        misuse(rushlight, F, rushlight.ones(2, 3))


@pytest.mark.parametrize(
    "doubtful",
    [
        lambda t, x: t.nn.MSELoss()(x[:, :1], x[:, 0]),
        lambda t, x: t.nn.Softmax()(x),
        lambda t, x: t.nn.L1Loss(size_average=False)(x, -x),
        lambda t, x: t.nn.functional.mse_loss(x, -x, reduce=False),
        lambda t, x: t.nn.functional.kl_div(x, x),
    ],
)
def test_a_doubtful_call_warns_at_the_users_line(doubtful):
    with pytest.warns(UserWarning) as caught:
        results = both(lambda t: doubtful(t, t.rand(3, 2)))
    assert_same(*results)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shape", [(3, 40), (8, 2, 3)])
@pytest.mark.parametrize(
    ("name", "args"),
    [
        *((name, ()) for name in ("zeros_", "ones_", "kaiming_uniform_", "kaiming_normal_", "xavier_normal_")),
        ("constant_", (0.5,)),
        ("uniform_", (-1, 3)),
        ("normal_", (1, 0.02)),
        ("trunc_normal_", (0.5, 1, -1, 1)),
        ("trunc_normal_", (0, 1, 1, 2)),
        ("xavier_uniform_", (2.0,)),
        ("kaiming_uniform_", (0.3, "fan_out")),
        ("kaiming_normal_", (0, "fan_in", "tanh")),
        ("orthogonal_", (2**0.5,)),
    ],
)
def test_seeded_initialisation_is_pytorchs(name, args, shape):
    def run(t):
        parameter = t.nn.Parameter(t.empty(shape))
        assert getattr(t.nn.init, name)(parameter, *args) is parameter and parameter.is_leaf
        return [parameter, t.rand(1), t.nn.init.eye_(t.empty(2, 3))]

    assert_same(*both(run))


def with_gradients(t):
    parameters = [t.zeros(shape, requires_grad=True) for shape in [(3, 4), (5,), (), (2,)]]
    for parameter in parameters[:-1]:
        parameter.grad = t.randn(parameter.shape)
    return parameters


@pytest.mark.parametrize("limit", [0.5, 100])
@pytest.mark.parametrize("order", [2, 1, 3.5, 0, "inf"])
def test_clipping_by_norm(limit, order):
    def run(t):
        parameters = with_gradients(t)
        return [t.nn.utils.clip_grad_norm_(iter(parameters), limit, order), *(each.grad for each in parameters)]

    assert_same(*both(run))


def test_clipping_by_value():
    def run(t):
        parameters = with_gradients(t)
        t.nn.utils.clip_grad_value_(parameters[0], 0.5)
        return [each.grad for each in parameters]

    assert_same(*both(run))


def test_clipping_reports_what_it_cannot_do():
    parameters = with_gradients(rushlight)
    parameters[1].grad[0] = math.inf
    with pytest.raises(RuntimeError, match="norm of the gradients is inf"):
        rushlight.nn.utils.clip_grad_norm_(parameters, 1, error_if_nonfinite=True)
    with pytest.warns(UserWarning, match="used up"):
        assert rushlight.nn.utils.clip_grad_norm_(iter([]), 1) == 0
