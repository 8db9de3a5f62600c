"""A node that is run often has its rules written out as calls of kernels. That must change no bit."""

import math

import op_table
import pytest

import rushlight
from rushlight._core import calls, kernel_scripts
from rushlight.autograd import _op_node

ROWS = [pytest.param(row, id=row.name) for row in op_table.rows() if "float32" in row.dtypes and row.inputs]


@pytest.fixture
def scripts(monkeypatch):
    """Those that are written, which each node does at its second call."""
    written = []

    def noting(*args):
        written.append(kernel_scripts.script_of(*args))
        return written[-1]

    calls.forget_calls()
    monkeypatch.setattr(_op_node, "script_of", noting)
    monkeypatch.setattr(_op_node, "CALLS_BEFORE_SCRIPT", 2)
    return written


def gradients(row, transposed, seed):
    rushlight.manual_seed(0)
    tensors = row.tensors(rushlight, "float32", transposed, seed)
    leaves = [each.requires_grad_() for each in tensors if each.is_floating_point()]
    result = row.call(rushlight, *tensors)
    outputs = result if isinstance(result, (list, tuple)) else [result]
    live = [each for each in outputs if getattr(each, "requires_grad", False)]
    if not live or not leaves:
        return []
    weights = [(rushlight.arange(each.numel() + 1) % 7 - 2).to(each.dtype)[1:].reshape(each.shape) for each in live]
    found = rushlight.autograd.grad(live, leaves, weights, materialize_grads=True)
    return [(each.stride(), each.double().numpy().tobytes()) for each in found]


@pytest.mark.usefixtures("scripts")
@pytest.mark.parametrize("row", ROWS)
def test_a_script_gives_the_bits_of_the_rules(row):
    for transposed in (False, True):
        calls.forget_calls()
        expected = gradients(row, transposed, 0)
        gradients(row, transposed, 1)
        assert gradients(row, transposed, 0) == expected


def test_common_nodes_get_scripts(scripts):
    layer, x = rushlight.nn.Linear(3, 4), rushlight.ones(5, 3, requires_grad=True)
    for _ in range(2):
        (layer(x).tanh()[:, 0].clamp(-1, 1) * 0.5).maximum(x.std()).mean().backward()
    assert len(scripts) >= 8 and all(scripts)


def test_each_number_has_its_own_script_and_zero_keeps_its_sign(scripts):
    x = rushlight.ones(2, requires_grad=True)
    for number in [2.0, 3.0, 0.0, -0.0, 2] * 3:
        (grad,) = rushlight.autograd.grad(x * number, x, rushlight.ones(2))
        assert grad[0] == number and math.copysign(1, grad[0]) == math.copysign(1, number)
    assert len(scripts) == 3


def test_a_gradient_that_is_passed_on_shares_its_version(scripts):
    x, seed = rushlight.ones(2, 3, requires_grad=True), rushlight.ones(4, 2)[1:]
    for _ in range(3):
        (grad,) = rushlight.autograd.grad(x.t(), x, seed)
    grad.add_(1)
    assert scripts and seed._version == 1 and seed.eq(2).all()


@pytest.mark.usefixtures("scripts")
def test_a_saved_tensor_that_comes_back_in_another_layout_or_was_overwritten():
    x, y = rushlight.ones(2, 3, requires_grad=True), rushlight.arange(6.0).view(2, 3)
    for _ in range(3):
        (x * y).backward(y)
    with rushlight.autograd.graph.saved_tensors_hooks(lambda each: each.t().contiguous(), rushlight.t):
        assert rushlight.autograd.grad(x * y, x, y)[0].equal(y * y)
    product = x * y
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward(y)


@pytest.mark.usefixtures("scripts")
def test_sparse_gradients_stay_sparse():
    table = rushlight.nn.Embedding(4, 2, sparse=True)
    for _ in range(3):
        (grad,) = rushlight.autograd.grad((table(rushlight.tensor([1, 1])) * 2).sum(), table.weight)
        assert grad.is_sparse and grad.to_dense()[1].tolist() == [4, 4]
