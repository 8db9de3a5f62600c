"""`.data` assigned between a forward pass and its backward pass: some of PyTorch's ops see it, and others do not."""

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight


def functional(name, *args):
    return lambda library, x, weight: getattr(library.nn.functional, name)(x, *args, weight)


def product(library, x, weight):
    return x @ weight


CALLS = {
    "linear": (functional("linear"), (2, 3), (4, 3)),
    "linear of a batch": (functional("linear"), (2, 2, 3), (4, 3)),
    "linear of a vector": (functional("linear"), (3,), (4, 3)),
    "mm": (product, (2, 3), (3, 4)),
    "mv": (product, (2, 3), (3,)),
    "dot": (product, (3,), (3,)),
    "batch @ matrix": (product, (2, 2, 3), (3, 4)),
    "batch @ batch": (product, (2, 2, 3), (2, 3, 4)),
    "matrix @ batch": (product, (2, 3), (2, 3, 4)),
    "bmm": (lambda library, x, weight: x.bmm(weight), (2, 2, 3), (2, 3, 4)),
    "a user's view": (lambda library, x, weight: x @ weight.t(), (2, 3), (4, 3)),
    "einsum": (lambda library, x, weight: library.einsum("ij,jk->ik", x, weight), (2, 3), (3, 4)),
    "mul": (lambda library, x, weight: x * weight, (2, 3), (3,)),
    "det": (lambda library, x, weight: x * library.linalg.det(weight), (2,), (3, 3)),
    "svdvals": (lambda library, x, weight: x * library.linalg.svdvals(weight), (3,), (3, 3)),
    "conv2d": (functional("conv2d"), (2, 2, 4, 4), (3, 2, 2, 2)),
    "conv1d": (functional("conv1d"), (2, 2, 4), (3, 2, 2)),
    "conv3d": (functional("conv3d"), (2, 2, 3, 3, 3), (3, 2, 2, 2, 2)),
    "conv_transpose1d": (functional("conv_transpose1d"), (2, 3, 4), (3, 2, 2)),
    "layer_norm": (functional("layer_norm", (3,)), (2, 3), (3,)),
    "group_norm": (functional("group_norm", 1), (2, 3, 4), (3,)),
    "instance_norm": (functional("instance_norm", None, None), (2, 3, 4), (3,)),
    "batch_norm": (
        lambda library, x, w: library.nn.functional.batch_norm(x, None, None, w, None, True),
        (2, 3, 4),
        (3,),
    ),
    "prelu": (functional("prelu"), (2, 3, 4), (3,)),
}


def gradients(library, name, mode):
    (call, *shapes), random = CALLS[name], np.random.default_rng(0)

    def make(shape):
        return library.from_numpy(random.normal(size=shape)).clone()

    x, weight = (make(shape).requires_grad_() for shape in shapes)

    def forward(x):
        return call(library, x, weight).sin().sum()

    def step(new, forward=forward):
        old, loss = weight.detach().clone(), forward(x)
        weight.data = new.clone()
        found = library.autograd.grad(loss, [x, weight])
        weight.data = old
        return found

    if library is rushlight and mode == "compiled step":
        compiled = run = rushlight.compile(step, fullgraph=True)
    elif library is rushlight and mode == "compiled forward":
        compiled = rushlight.compile(forward, fullgraph=True)

        def run(new):
            return step(new, compiled)
    else:
        compiled, run = None, step
    with rushlight.deferred(library is rushlight and mode == "deferred"):
        found = [grad for _ in range(7) for grad in run(make(shapes[1]))]
    assert compiled is None or compiled.stats.native_calls
    return found


@pytest.mark.parametrize("name", CALLS)
def test_a_weights_new_data_counts_where_it_does_in_pytorch(name):
    assert_same(gradients(rushlight, name, "eager"), gradients(torch, name, "eager"), precision="float64")


@pytest.mark.parametrize("mode", ["deferred", "compiled step", "compiled forward"])
@pytest.mark.parametrize("name", ["linear", "mm", "mv", "conv1d", "batch_norm"])
def test_every_mode_agrees(name, mode):
    assert_same(gradients(rushlight, name, mode), gradients(torch, name, mode), precision="float64")


def test_a_second_derivative_reaches_a_weight_whose_data_was_assigned():
    def penalty(library):
        x, weight = library.ones(2, 3, requires_grad=True), library.ones(4, 3, requires_grad=True)
        loss = library.nn.functional.linear(x, weight).square().sum()
        weight.data = weight.data * 5
        return library.autograd.grad(library.autograd.grad(loss, x, create_graph=True)[0].square().sum(), [x, weight])

    assert_same(penalty(rushlight), penalty(torch), precision="float32")


@pytest.mark.parametrize("name", ["LSTM", "GRU", "RNN", "GRUCell", "MultiheadAttention"])
def test_layers_agree(name):
    def found(library):
        library.manual_seed(0)
        layer = getattr(library.nn, name)(4, 2).double()
        x = library.randn(3, 4, dtype=library.float64, requires_grad=True)
        result = layer(x, x, x) if name == "MultiheadAttention" else layer(x)
        for parameter in layer.parameters():
            parameter.data = parameter.data * 2
        return library.autograd.grad((result[0] if type(result) is tuple else result).sum(), [x, *layer.parameters()])

    assert_same(found(rushlight), found(torch), precision="float64")
