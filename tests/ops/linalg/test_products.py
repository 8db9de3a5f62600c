import math

import pytest
import torch

import rushlight


def test_gradients_come_in_the_memory_order_of_their_operands():
    x, weight = rushlight.ones(2, 3, 4, requires_grad=True), rushlight.ones(5, 4, requires_grad=True)
    gradients = rushlight.autograd.grad((x @ weight.t()).sum(), (x, weight))
    assert [each.stride() for each in gradients] == [x.stride(), weight.stride()]

    columns = rushlight.ones(4, 3).t().requires_grad_()
    (gradient,) = rushlight.autograd.grad((columns @ weight.t()).sum(), columns)
    assert gradient.stride() == columns.stride()


def test_a_beta_of_zero_ignores_nans():
    ones = rushlight.ones(2, 2)
    assert rushlight.addmm(ones * math.nan, ones, ones, beta=0).tolist() == [[2, 2], [2, 2]]


def test_the_error_gives_both_shapes():
    with pytest.raises(RuntimeError, match=r"matmul: inner sizes must match, got \(64, 784\) @ \(256, 10\)"):
        rushlight.ones(64, 784) @ rushlight.ones(256, 10)


@pytest.mark.parametrize(
    "call",
    [
        lambda _, x: x @ x[0, 0],
        lambda _, x: x @ x.double(),
        lambda _, x: x.bool() @ x.bool(),
        lambda _, x: x.expand(2, 3, 3) @ x.expand(4, 3, 3),
        lambda _, x: x.mm(x[0]),
        lambda _, x: x[None].bmm(x.expand(2, 3, 3)),
        lambda _, x: x[0].dot(x[0, :2]),
        lambda _, x: x[None].addmm(x, x),
        lambda library, x: library.einsum("ij,jk", x),
        lambda library, x: library.einsum("i", x),
        lambda library, x: library.einsum("ij->k", x),
        lambda library, x: library.einsum("ij->ii", x),
        lambda library, x: library.einsum("ij,j", x, x[0, :2]),
    ],
)
def test_bad_arguments_raise_what_pytorch_raises(call):
    with pytest.raises(RuntimeError):
        call(torch, torch.ones(3, 3))
    with pytest.raises(RuntimeError):
        call(rushlight, rushlight.ones(3, 3))
