"""`reshape` and `contiguous` copy at some sizes and not at others, which a write in place can tell apart."""

import pytest
from support.export import arrays_of, onnx_function
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight.errors import CaptureError, ShapeError
from rushlight.export import Dim
from rushlight.graph import Graph

COPIES = {
    "contiguous": lambda x: x.t().contiguous(),
    "reshape": lambda x: x.t().reshape(-1),
    "ravel": lambda x: x.t().ravel(),
    "columns": lambda x: x[:, :2].flatten(),
    "twice": lambda x: x.t().contiguous().t().contiguous(),
    "channels_last": lambda x: x.t()[None, :, :, None].contiguous().contiguous(memory_format=rushlight.channels_last),
}


def writes_the_copy(x, copied):
    copied(x := x + 1).mul_(2)
    return x


def writes_the_source(x, copied):
    copy = copied(x := x + 1)
    x[:, 0] = 7
    return copy


def writes_another_copy(x, copied):
    one, other = copied(x := x + 1), copied(x)
    one.zero_()
    return other


def never_reads_the_source(x):
    return (x + 1).t().contiguous().relu_()


def reads_the_source_first(x):
    total = (x := x + 1).sum()
    return x.t().reshape(-1).mul_(total)


def reads_other_columns(x):
    gate, value = (x + 1).chunk(2, 1)
    return gate.contiguous().sigmoid_() * value.contiguous().mul_(2)


def reads_other_steps(x):
    steps = (x + 1).view(-1, 2, 2)
    return rushlight.stack([steps[:, step].contiguous().relu_() for step in range(2)])


def copies_after_the_write(x):
    (x := x + 1).mul_(2)
    return x.t().contiguous()


def copies_at_every_size(x):
    (x := x + 1).view(-1, 2, 2).transpose(1, 2).contiguous().zero_()
    return x


def exported(function, size):
    return onnx_function(function, (normal(5, 4),), dynamic_shapes=({0: size},))


def built(function):
    g = Graph()
    run = g.compile([function(g.argument("x", ["n", 4], "float32"))])
    return lambda x: arrays_of(run(x)[0])


def assert_serves(run, function, *sizes):
    for size in sizes:
        assert_arrays_close(run(normal(size, 4)), arrays_of(function(normal(size, 4))))


@pytest.mark.parametrize("name", COPIES)
@pytest.mark.parametrize("program", [writes_the_copy, writes_the_source, writes_another_copy])
def test_a_write_that_is_shared_only_at_one_size_is_refused_there(program, name):
    def function(x):
        return program(x, COPIES[name])

    with pytest.raises(CaptureError, match="copies a tensor at some sizes and not at others"):
        exported(function, "n")
    assert_serves(exported(function, Dim("n", min=2)), function, 2, 7)
    assert_serves(run := built(function), function, 2, 7)
    with pytest.raises(ShapeError, match="built for n != 1"):
        run(normal(1, 4))


@pytest.mark.parametrize(
    "function",
    [
        *(never_reads_the_source, reads_the_source_first, reads_other_columns, reads_other_steps),
        *(copies_after_the_write, copies_at_every_size, lambda x: x.t().contiguous().relu_()),
    ],
)
def test_a_write_that_no_size_shows_is_served_at_all_of_them(function):
    assert_serves(exported(function, "n"), function, 1, 2, 7)
    assert_serves(built(function), function, 1, 2, 7)


@pytest.mark.parametrize(
    "transformed",
    [
        lambda function, x: rushlight.func.vmap(function)(rushlight.stack([x, -x])),
        lambda function, x: rushlight.func.grad(lambda x: function(x).square().sum())(x),
    ],
    ids=["vmap", "grad"],
)
def test_under_a_transform(transformed):
    def function(x):
        return transformed(lambda x: writes_the_copy(x, COPIES["contiguous"]), x)

    with pytest.raises(CaptureError, match="copies a tensor at some sizes and not at others"):
        exported(function, "n")
    assert_serves(exported(function, Dim("n", min=2)), function, 2, 7)
