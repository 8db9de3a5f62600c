import itertools

import pytest
import torch
from support.comparison import assert_same

import rushlight

SOURCES = {
    "contiguous": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1),
    "sliced": lambda x: x[:, 1:],
    "stepped": lambda x: x[..., ::2],
    "expanded": lambda x: x[:, :1].expand(2, 3, 4),
    "thin": lambda x: x[:, 1, None, :, None],
    "empty": lambda x: x[:, :0],
    "scalar": lambda x: x[1, 1, 1],
}

VIEWS = [
    lambda x: x.unsqueeze(0),
    lambda x: x.unsqueeze(-1).squeeze(),
    lambda x: x[None, ..., None],
    lambda x: x.expand(1, 2, 1, *x.shape),
    lambda x: x.transpose(0, -1),
    lambda x: x.movedim(0, -1),
    lambda x: x.unfold(0, 1, 2),
    lambda x: x.unsqueeze(0).chunk(2, -1)[-1],
    lambda x: x[None, None].diagonal(0, 0, -1),
    lambda x: x.flatten(),
]


def block(library):
    return library.arange(24.0).reshape(2, 3, 4)


def placement(x):
    return tuple(x.shape), x.stride(), x.storage_offset()


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_views_have_the_strides_of_pytorch(source):
    for view in VIEWS:
        assert placement(view(source(block(rushlight)))) == placement(view(source(block(torch))))


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_view_succeeds_for_the_shapes_that_it_does_in_pytorch(source):
    ours, theirs = source(block(rushlight)), source(block(torch))

    def outcome(x, shape):
        try:
            return placement(x.view(shape))
        except RuntimeError:
            return None

    for ndim in range(4):
        for shape in itertools.product((-1, 0, 1, 2, 3, 4, 8), repeat=ndim):
            assert outcome(ours, shape) == outcome(theirs, shape), shape


@pytest.mark.parametrize(
    "call",
    [
        lambda _, x: x.view(5, -1),
        lambda _, x: x.reshape(-1, -1),
        lambda _, x: x.flatten(2, 1),
        lambda _, x: x.unflatten(1, (2, 2)),
        lambda _, x: x.permute(0, 0, 1),
        lambda _, x: x.permute(0, 1),
        lambda _, x: x.transpose(0, 3),
        lambda _, x: x.t(),
        lambda _, x: x.expand(3, 3, 4),
        lambda _, x: x.expand(-1, 2, 3, 4),
        lambda _, x: x.select(0, 2),
        lambda _, x: x.narrow(1, 2, 2),
        lambda _, x: x.narrow(1, 4, 0),
        lambda _, x: x.diagonal(0, 1, 1),
        lambda _, x: x.unfold(0, 3, 1),
        lambda _, x: x.split([1, 2]),
        lambda _, x: x.split([3, -1]),
        lambda _, x: x.chunk(0),
        lambda _, x: iter(x[0, 0, 0]),
        lambda _, x: x.repeat(2, 2),
        lambda _, x: x.roll((1, 2), 0),
        lambda _, x: x.flip(0, 0),
        lambda _, x: x.requires_grad_().unsqueeze_(0),
        lambda library, x: library.cat([]),
        lambda library, x: library.cat([x, x[0]]),
        lambda library, x: library.cat([x, x[:, 1:]], 2),
        lambda library, x: library.stack([x, x[:1]]),
        lambda library, x: library.nn.functional.pad(x, (4, 0), "reflect"),
        lambda library, x: library.nn.functional.pad(x, (-3, -2)),
    ],
)
def test_bad_arguments_raise_what_pytorch_raises(call):
    with pytest.raises((RuntimeError, IndexError, TypeError, ValueError)) as expected:
        call(torch, block(torch))
    with pytest.raises(expected.type):
        call(rushlight, block(rushlight))


def test_a_view_that_is_reshaped_in_place_still_writes_to_its_base():
    def run(library):
        x = block(library).requires_grad_()
        base = x * 2
        base[1].t_().unsqueeze_(0)[0, 2].mul_(3)
        return base, *library.autograd.grad(base, x, block(library))

    assert_same(run(rushlight), run(torch))


def test_a_view_whose_base_was_reshaped_in_place_gives_no_wrong_gradient():
    base = rushlight.ones(2, 2, requires_grad=True) * 2
    row = base[0]
    base.t_()
    with pytest.raises(RuntimeError, match="reshaped in place"):
        row.sum()
