import pytest
import torch
from support.comparison import assert_same, both

import rushlight
from rushlight._ops.nn import convolution_kernels

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same' with even kernel")

LAYERS = {
    "plain": ("Conv2d", (3, 4, 3), {}, (2, 3, 6, 5)),
    "every_option": ("Conv2d", (4, 6, (2, 3), 2, 1, 2, 2, False, "reflect"), {}, (2, 4, 7, 8)),
    "same_with_even_kernel": ("Conv2d", (2, 3, (4, 2)), {"padding": "same"}, (2, 5, 5)),
    "circular": ("Conv1d", (2, 3, 4), {"padding": "same", "padding_mode": "circular"}, (2, 2, 7)),
    "replicate": ("Conv1d", (2, 3, 3), {"padding": "valid", "padding_mode": "replicate"}, (2, 7)),
    "transposed": ("ConvTranspose2d", (4, 6, 3, 2, 1, 1, 2), {"dilation": (1, 2)}, (2, 4, 3, 4)),
    "transposed_signal": ("ConvTranspose1d", (3, 2, 4), {"stride": 3, "bias": False}, (3, 5)),
}


def trained_once(library, name):
    kind, args, options, shape = LAYERS[name]
    layer = getattr(library.nn, kind)(*args, **options)
    x = library.rand(shape).requires_grad_()
    result = layer(x)
    result.square().sum().backward()
    return [repr(layer), result, x.grad, *layer.parameters(), *(each.grad for each in layer.parameters())]


@pytest.mark.parametrize("name", LAYERS)
def test_a_seeded_layer_prints_computes_and_learns_as_in_pytorch(name):
    assert_same(*both(lambda library: trained_once(library, name)))


@pytest.mark.parametrize("name", LAYERS)
def test_working_in_small_chunks_changes_nothing(name, monkeypatch):
    monkeypatch.setattr(convolution_kernels, "PATCH_BYTES", 1)
    assert_same(*both(lambda library: trained_once(library, name)))


@pytest.mark.parametrize("size", [(7, 8), (2, 3, 8, 7)])
def test_output_size_chooses_among_the_sizes_that_a_stride_allows(size):
    assert_same(*both(lambda library: library.nn.ConvTranspose2d(2, 3, 3, 2)(library.rand(2, 2, 3, 3), size)))


@pytest.mark.parametrize("function", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("formats", [(False, False), (True, False), (False, True)])
def test_a_result_has_its_channels_last_if_an_operand_has(function, formats):
    def strides(library):
        operands = zip([library.rand(2, 3, 5, 4), library.rand(3, 3, 2, 2)], formats, strict=True)
        x, weight = (each.to(memory_format=library.channels_last) if last else each for each, last in operands)
        return getattr(library, function)(x, weight).stride()

    assert_same(*both(strides))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.conv2d(t.ones(5, 5), t.ones(1, 1, 3, 3)), "3 or 4 dimensions"),
        (lambda t: t.conv2d(t.ones(1, 2, 5, 5), t.ones(1, 3, 3, 3)), "expected 3 input channels"),
        (lambda t: t.conv2d(t.ones(1, 2, 5, 5), t.ones(3, 1, 3, 3), groups=2), "multiple of groups"),
        (lambda t: t.conv2d(t.ones(1, 1, 2, 5), t.ones(1, 1, 3, 3)), "more than the padded input"),
        (lambda t: t.conv2d(t.ones(1, 1, 5, 5), t.ones(1, 1, 3, 3), t.ones(2)), "bias of shape"),
        (lambda t: t.conv2d(t.ones(1, 1, 5, 5), t.ones(1, 1, 3, 3).double()), "same dtype"),
        (lambda t: t.conv1d(t.ones(1, 1, 5), t.ones(1, 1, 3), stride=0), "stride must be at least 1"),
        (lambda t: t.conv1d(t.ones(1, 1, 5), t.ones(1, 1, 3), padding=-1), "padding must be at least 0"),
        (lambda t: t.conv1d(t.ones(1, 1, 5), t.ones(1, 1, 3), stride=2, padding="same"), "needs a stride of 1"),
        (lambda t: t.conv_transpose1d(t.ones(1, 1, 5), t.ones(1, 1, 3), output_padding=1), "less than the stride"),
        (lambda t: t.nn.Conv2d(3, 4, 3, groups=2), "groups must divide"),
        (lambda t: t.nn.Conv2d(3, 4, 3, padding="full"), "'same' or 'valid'"),
        (lambda t: t.nn.ConvTranspose2d(3, 4, 3, padding_mode="reflect"), "padding_mode"),
        (lambda t: t.nn.ConvTranspose1d(1, 1, 3, 2)(t.ones(1, 1, 3), [9]), "output_size"),
    ],
)
def test_bad_arguments_raise_what_pytorch_does_and_name_the_cause(call, message):
    with pytest.raises((RuntimeError, ValueError)) as expected:
        call(torch)
    with pytest.raises(expected.type, match=message):
        call(rushlight)


def test_gradients_for_each_example_and_for_each_model():
    def program(library):
        x, weights = library.rand(3, 2, 4, 5, 5), library.rand(3, 6, 2, 3, 3).requires_grad_()
        results = [
            library.vmap(lambda *pair: library.conv2d(*pair, groups=2), dims)(*operands)
            for dims, operands in [((0, 0), (x, weights)), ((None, 0), (x[0], weights)), ((0, None), (x, weights[0]))]
        ]
        return [*results, *library.autograd.grad(sum(each.square().sum() for each in results), weights)]

    assert_same(*both(program))
