"""An exported model is right at every declared size, refuses those that the model refuses, or is not exported."""

import math
import re

import pytest
from support.export import arrays_of, onnx_function
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn
from rushlight.errors import CaptureError, ShapeError
from rushlight.export import Dim, dims

F = nn.functional
TABLE = normal(32, 2)


def exported(function, example, size="n", **options):
    return onnx_function(function, (normal(example, 2),), dynamic_shapes=({0: size},), **options)


def assert_serves(run, function, *sizes):
    for size in sizes:
        assert_arrays_close(run(normal(size, 2)), arrays_of(function(normal(size, 2))))


def assert_refuses(run, message, *sizes):
    for size in sizes:
        with pytest.raises(Exception, match=message):
            run(normal(size, 2))


def padded_if_need_be(x):
    spare = -x.shape[0] % 64
    return (F.pad(x, (0, 0, 0, spare)) if spare > 0 else x).view(-1, 64, 2).cumsum(1)


def asks_for_nothing(x):
    is_causal = x.shape[0] > 1 and x is None
    return F.scaled_dot_product_attention(x, x, x, is_causal=is_causal)


ANY_SIZE = {
    "truncated": lambda x: x[:64].mean(0),
    "last": lambda x: x[-8:].sum(0),
    "padded": lambda x: F.pad(x, (0, 0, 0, -len(x) % 64)).view(-1, 64, 2).cumsum(1),
    "rounded_up": lambda x: F.pad(x, (0, 0, 0, math.ceil(len(x) / 64) * 64 - len(x))),
    "padded_if_need_be": padded_if_need_be,
    "harmless_test": asks_for_nothing,
    "extremes": lambda x: (x[: min(len(x), 64)], x.new_ones(max(len(x), 64))),
    "floats": lambda x: (x / len(x) ** 0.5, x * (1 / len(x)), rushlight.tensor(len(x))),
    "empty_at_one": lambda x: (x[1:] - x[:-1], x[1:].sum(0), x[1:].t().reshape(-1), x[1:].flip(0)),
    "einsum": lambda x: rushlight.einsum("nd,nd->d", x, x[:1]),
    "linspace": lambda x: rushlight.linspace(-1, 3, len(x)),
    "chunk": lambda x: x.chunk(3)[0],
}


@pytest.mark.parametrize("example", [1, 16, 128])
@pytest.mark.parametrize("name", ANY_SIZE)
def test_every_size_is_served_whatever_the_example(name, example):
    assert_serves(exported(ANY_SIZE[name], example), ANY_SIZE[name], 1, 2, 4, 8, 63, 64, 65, 128, 200)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * 2 if len(x) > 100 else x, "other ops for n = 101 than where n <= 100"),
        (lambda x: x * 2 if len(x) > 10**6 else x, "than where n <= 1000000"),
        (lambda x: x * 2 if len(x) == 1 else x, "other ops for n = 1 than where n != 1"),
        (lambda x: x * 2 if len(x) % 1000 == 0 else x, "other ops for n = 1000"),
        (lambda x: x.squeeze(), "other ops for n = 1"),
        (lambda x: sum(x.unbind()), "than where n == 4; int.., range.. and a loop"),
        (lambda x: x * 2 ** len(x), "than where n == 4"),
        (lambda x: x.view(4, 2), "it needs n == 4, and the declared range has n = 5"),
    ],
)
def test_what_depends_on_a_size_in_python_is_refused_at_its_line(function, message):
    with pytest.raises(CaptureError) as caught:
        exported(function, 4)
    assert caught.value.location == (__file__, function.__code__.co_firstlineno)
    assert re.search(message, caught.value.args[0])  # without the line, which quotes the message


def test_a_range_on_one_side_of_a_test():
    def function(x):
        return x * 2 if len(x) > 8 else x.squeeze()

    run = exported(function, 4, Dim("n", min=2, max=8))
    assert_serves(run, function, 2, 8)
    assert_refuses(run, "n must be at (least 2|most 8)", 1, 9)
    assert_serves(exported(function, 12, Dim("n", min=9)), function, 9, 500)


@pytest.mark.parametrize(
    ("function", "served", "refused", "message"),
    [
        (lambda x: x + TABLE[: len(x)], (1, 32), (33,), "n must be at most 32"),
        (lambda x: x[5] + x.unfold(0, 3, 1).sum(), (6, 99), (1, 5), "n must be at least 6|out of"),
        (lambda x: x.view(-1, 4, 2).transpose(0, 1), (4, 40), (9, 10), "the model needs n == |Reshape"),
        (lambda x: sum(x.chunk(2)), (2, 16), (5,), "the model needs|Add|Reshape"),
    ],
)
def test_sizes_that_the_model_refuses_are_refused_in_the_run(function, served, refused, message):
    run = exported(function, 8)
    assert_serves(run, function, *served)
    assert_refuses(run, message, *refused)


def test_a_declared_bound_must_be_served():
    with pytest.raises(CaptureError, match=r"declared range has n = 33") as caught:
        exported(lambda x: x + TABLE[: len(x)], 8, Dim("n", max=40))
    assert isinstance(caught.value.__cause__, ShapeError)


def test_a_range_may_start_at_zero():
    def function(x):
        return rushlight.cat([x, TABLE]).softmax(0), x.sum(0)

    assert_serves(exported(function, 3, Dim("n", min=0)), function, 0, 1, 7)


def test_derived_sizes():
    def function(x, y):
        return x[1:].view(-1, 4, 2).sum(1) + y

    blocks = Dim("blocks", max=50)
    run = onnx_function(
        function, (normal(9, 2), normal(2, 2)), dynamic_shapes={"x": [4 * blocks + 1, 2], "y": {0: blocks}}
    )
    assert [each.type.tensor_type.shape.dim[0].dim_param for each in run.model.graph.input] == [
        "4*blocks + 1",
        "blocks",
    ]
    for count in (1, 50):
        inputs = normal(4 * count + 1, 2), normal(count, 2)
        assert_arrays_close(run(*inputs), arrays_of(function(*inputs)))


def test_axes_of_two_names_that_must_be_equal_are_checked():
    run = onnx_function(rushlight.add, (normal(3), normal(3)), dynamic_shapes=[{0: each} for each in dims("a", "b")])
    assert_arrays_close(run(normal(5), normal(5)), arrays_of(2 * normal(5)))
    with pytest.raises(Exception, match="the model needs b == a"):
        run(normal(5), normal(1))


def test_hints_take_the_range_that_one_graph_serves():
    def function(x):
        return x * 2 if len(x) > 8 else x

    for hint in (Dim.AUTO, Dim.DYNAMIC, Dim.DYNAMIC(min=2)):
        run = exported(function, 4, hint)
        assert_serves(run, function, 2, 8)
        assert_refuses(run, "must be at most 8", 9)
    for hint in (Dim.AUTO, Dim.STATIC):
        (only,) = exported(lambda x: sum(x.unbind()), 4, hint).model.graph.input
        assert [each.dim_value for each in only.type.tensor_type.shape.dim] == [4, 2]
    with pytest.raises(CaptureError, match="fix its size"):
        exported(lambda x: sum(x.unbind()), 4, Dim.DYNAMIC)


def test_shapes_follow_the_containers_of_the_arguments():
    def function(pair, extra):
        return rushlight.cat([*pair, extra["last"]]) * extra["scale"]

    def arguments(first, last):
        return [normal(first), normal(2)], {"scale": 3, "last": normal(last)}

    shapes = [{0: "first"}, None], {"last": [Dim("last")]}
    program = rushlight.onnx.export(function, arguments(2, 2), dynamic_shapes=shapes)
    assert program(*arguments(5, 1))[0].equal(function(*arguments(5, 1)))


def test_the_model_keeps_no_size_or_placeholder():
    class Remembering(nn.Module):
        def forward(self, x):
            setattr(self, "seen".upper(), (len(x), x * 2))
            return x + 1

    model = Remembering()
    exported(model, 4)
    length, doubled = vars(model)["SEEN"]
    assert type(length) is int and doubled.equal(normal(4, 2) * 2)


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        (lambda: ({0: Dim("n", max=3)},), RuntimeError, "'n' cannot be 4"),
        (lambda: ({0: 3 * Dim("n")},), RuntimeError, r"'3\*n' cannot be 4"),
        (lambda: ({0: Dim("n", max=9), 1: 2 * Dim("n", max=8)},), ValueError, "two ranges"),
        (lambda: ({0: Dim("n", min=5, max=5)},), ValueError, "min < max"),
        (lambda: ({0: Dim("n") * Dim("m")},), NotImplementedError, "positive int"),
        (lambda: ({0: Dim("no name")},), ValueError, "identifier"),
        (lambda: ({0: 5},), RuntimeError, "declared as 5"),
        (lambda: ({0: 1.5},), ValueError, "needs an export.Dim or a string"),
        (lambda: (["n"],), ValueError, "a size for each of 2 axes"),
        (lambda: (None, None), ValueError, "an item for each"),
        (lambda: {"y": None}, ValueError, "has 'y'"),
    ],
)
def test_bad_declarations(shapes, error, message):
    with pytest.raises(error) as caught:
        rushlight.onnx.export(lambda x: -x, normal(4, 2), dynamic_shapes=shapes())
    assert re.search(message, caught.value.args[0])
