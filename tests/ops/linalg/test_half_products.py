"""A product of 16-bit floats is scaled, summed and given its bias before it is rounded."""

import numpy as np
import pytest
from support.tracing import capture

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight.nn import functional as F


def convolution(function, axes):
    return (lambda x, w, b: function(x, w, b), [(2, 64, *[1] * axes), (64, 64, *[1] * axes), (64,)])


# Each sums 64 products of about 1,600, which is beyond float16, and the last operand brings the result back.
PRODUCTS = {
    "addmm": (lambda a, b, x: x.addmm(a, b), [(3, 64), (64, 5), (5,)]),
    "addmm scaled": (lambda a, b, x: x.addmm(a, b, beta=0.125, alpha=0.125), [(3, 64), (64, 5), (3, 5)]),
    "addmm_": (lambda a, b, x: x.clone().addmm_(a, b, beta=2), [(3, 64), (64, 5), (3, 5)]),
    "addmv": (lambda a, b, x: x.addmv(a, b, beta=2), [(3, 64), (64,), (3,)]),
    "baddbmm": (lambda a, b, x: x.baddbmm(a, b, beta=0, alpha=0.125), [(2, 3, 64), (2, 64, 5), (1,)]),
    "addbmm": (lambda a, b, x: x.addbmm(a, b), [(4, 3, 16), (4, 16, 5), (3, 5)]),
    "addr": (lambda a, b, x: x.addr(a * 8, b * 8), [(3,), (5,), (3, 5)]),
    "addcmul": (lambda a, b, x: x.addcmul(a * 8, b * 8), [(5,), (5,), (5,)]),
    "linear": (F.linear, [(3, 64), (5, 64), (5,)]),
    "batched linear": (F.linear, [(2, 3, 64), (5, 64), (5,)]),
    "bilinear": (lambda a, b, w, x: F.bilinear(a, b / 32, w, x), [(3, 8), (3, 8), (5, 8, 8), (5,)]),
    "conv1d": convolution(F.conv1d, 1),
    "conv2d": convolution(F.conv2d, 2),
    "conv3d": convolution(F.conv3d, 3),
    "conv_transpose2d": convolution(F.conv_transpose2d, 2),
    "conv_transpose3d": convolution(F.conv_transpose3d, 3),
    "attention": (lambda q, k, v: F.scaled_dot_product_attention(q, k, v), [(2, 3, 64), (2, 4, 64), (2, 4, 5)]),
}


@pytest.mark.parametrize("dtype", [rushlight.float16, rushlight.bfloat16], ids=str)
@pytest.mark.parametrize(("function", "shapes"), PRODUCTS.values(), ids=PRODUCTS)
def test_the_result_is_rounded_once(function, shapes, dtype):
    random = np.random.default_rng(0)
    operands = [rushlight.tensor(random.integers(36, 44, shape)).to(dtype) for shape in shapes[:-1]]
    operands.append(rushlight.full(shapes[-1], -65280.0, dtype=dtype))
    expected = function(*(each.double() for each in operands)).to(dtype)
    assert expected.isfinite().all()
    assert function(*operands).tolist() == expected.tolist()
    graph, inputs = capture(lambda *each: [function(*each).float()], *operands)
    assert Plan(graph)(inputs)[0].tolist() == expected.tolist()


def test_gradients_are_scaled_before_they_are_rounded():
    a, b = (rushlight.full((1, 64, 64), 40.0, dtype=rushlight.float16, requires_grad=True) for _ in range(2))
    scores = rushlight.baddbmm(a.new_zeros(1), a, b, beta=0, alpha=0.125)
    for gradient in rushlight.autograd.grad(scores, (a, b), a.detach()):
        assert gradient.unique().tolist() == [64 * 40 * 40 / 8]
