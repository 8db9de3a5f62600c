"""Each kernel is a pass over memory, so a count that rises is a lost fusion."""

import pytest
from support.tracing import checked_plan, normal

import rushlight
from rushlight.nn import functional as F

pytestmark = pytest.mark.usefixtures("machine")

X, WEIGHT, BIAS, CLASSES = normal(64, 48), normal(48, 48), normal(48), rushlight.arange(64) % 48

# The function, its arguments, its kernels, and those together with its gradients.
CASES = {
    "pointwise chain": (lambda x: ((x * 2 + 1).tanh() * x.exp()).sigmoid(), [X], 1, 1),
    "gelu": (F.gelu, [X], 1, 1),
    "views": (lambda x: (x.t()[::2] + 1).flip(0).exp().contiguous(), [X], 1, 4),
    "softmax": (lambda x: x.softmax(-1), [X], 4, 5),
    "layer norm": (lambda x, bias: F.layer_norm(x, (48,), bias, bias), [X, BIAS], 5, 13),
    "linear and relu": (lambda *operands: F.linear(*operands).relu(), [X, WEIGHT, BIAS], 3, 6),
    "batched linear": (lambda x, *rest: F.linear(x.view(4, 16, 48), *rest).relu(), [X, WEIGHT, BIAS], 3, 6),
    "cross entropy": (F.cross_entropy, [X, CLASSES], 6, 10),  # the count of labels stands apart from the loss
    "embedding": (lambda weight, rows: F.embedding(rows, weight) * 2 + 1, [WEIGHT, CLASSES], 2, 4),
    "dropout": (F.dropout, [X], 2, 2),
}


@pytest.mark.parametrize(("function", "arguments", "forward", "both"), CASES.values(), ids=CASES)
def test_kernels_of_a_layer(function, arguments, forward, both):
    def with_gradients(*tensors):
        y = function(*tensors)
        return [
            y,
            *rushlight.autograd.grad(y, [each for each in tensors if each.requires_grad], y.new_full(y.shape, 2)),
        ]

    assert checked_plan(lambda *tensors: [function(*tensors)], *arguments).kernel_count <= forward
    tracked = [each.clone().requires_grad_(each.is_floating_point()) for each in arguments]
    assert checked_plan(with_gradients, *tracked).kernel_count <= both


def test_a_weight_that_is_used_many_times_is_packed_once():
    def unrolled(x, weight):
        for _ in range(10):
            x = F.linear(x, weight).tanh()
        return [x]

    assert checked_plan(unrolled, X, WEIGHT / 7).kernel_count == 1 + 10 * 2


@pytest.mark.parametrize(
    ("kind", "options", "each"),
    [(rushlight.optim.SGD, {"momentum": 0.9}, 1), (rushlight.optim.Adam, {}, 2), (rushlight.optim.AdamW, {}, 2)],
)
def test_an_optimizer_passes_over_each_parameter_once(kind, options, each):
    """Adam's second kernel works on one number, the step count."""

    def kernels(count):
        parameters = [rushlight.nn.Parameter(X.clone()) for _ in range(count)]
        for parameter in parameters:
            parameter.grad = X.clone()
        step = rushlight.compile(kind(parameters, lr=0.1, **options).step, fullgraph=True)
        for _ in range(4):
            step()
        return step.stats.kernels

    assert kernels(5) - kernels(2) == 3 * each
