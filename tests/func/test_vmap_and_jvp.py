import threading

import numpy as np
import pytest
from support.comparison import assert_same
from support.scenarios import Scenarios, assert_agrees, maker

import rushlight
from rushlight.errors import TransformError, UnsupportedError
from rushlight.func import jvp, vmap

scenario = Scenarios()
WEIGHT = rushlight.ones(3, requires_grad=True)


@scenario
def dimensions_in_and_out(library, make):
    function = library.vmap(lambda x, y, z: ((x * y + z).reshape(-1), z.sum()), (1, -1, None), (-1, 0))
    return function(make(2, 5, 3), make(3, 5), make(4, 1, 3))


@scenario
def containers_and_keywords(library, make):
    def function(pair, named, scale):
        return {"sum": pair[0] + pair[1] * scale, "rest": [named["a"] * named["b"], named["b"]]}

    mapped = library.vmap(function, (0, {"a": 1, "b": None}), {"sum": 1, "rest": [0, None]})
    result = mapped((make(4, 2), make(4)), {"a": make(3, 4), "b": make(3)}, scale=2)
    return result["sum"], result["rest"]


@scenario
def matmul_of_every_rank(library, make):
    shapes = [((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 2)), ((2, 3), (3, 4)), ((4, 2, 3), (3, 2)), ((2, 3), (4, 3, 2))]
    return [
        library.vmap(library.matmul, dims)(
            *[make(*[5] * (dim == 0), *shape) for dim, shape in zip(dims, pair, strict=True)]
        )
        for pair in shapes
        for dims in [(0, 0), (0, None), (None, 0)]
    ]


@scenario
def nested_maps(library, make):
    inner = library.vmap(lambda x, y: (x @ y).tanh() + x[1:].sum(), (None, 0))
    closed_over = library.vmap(lambda x: library.vmap(lambda y: x * y)(x))
    return library.vmap(inner, (0, None))(make(4, 3), make(5, 3)), closed_over(make(2, 3))


@scenario
def chunks(library, make):
    return library.vmap(lambda x: (x.exp(), x.sum()), 1, (1, 0), chunk_size=2)(make(3, 5))


@scenario
def tangents_of_containers_with_aux(library, make):
    def function(x, named):
        return [(x @ named["w"]).sin() * x.sum(), library.ones(2), x.detach() * x], x * 2

    return library.func.jvp(function, (make(2, 3), {"w": make(3, 4)}), (make(2, 3), {"w": make(3, 4)}), has_aux=True)


@scenario
def nested_tangents_are_not_confused(library, make):
    def derivative(function, x):
        return library.func.jvp(function, (x,), (library.ones_like(x),))[1]

    return derivative(lambda x: x * derivative(lambda y: (x + y).sin() * y, x * x), make(3))


@scenario
def jacobian_by_mapping_tangents(library, make):
    x, w = make(3), make(4, 3)
    function = lambda x: (w @ x)[1:].log_softmax(0)  # noqa: E731
    return library.vmap(lambda v: library.func.jvp(function, (x,), (v,))[1])(library.eye(3, dtype=x.dtype))


@scenario
def tangent_of_a_map(library, make):
    w = make(3, 3)
    return library.func.jvp(library.vmap(lambda x: (w @ x).softmax(0)[1:] * x.sum()), (make(4, 3),), (make(4, 3),))


@scenario
def tape_outside_both(library, make):
    x, w = make(4, 3).requires_grad_(), make(3, 3).requires_grad_()

    def function(x):
        return (w @ x).exp_().log1p().split(2)[0].expand(2, 2)

    value, tangent = library.vmap(lambda row: library.func.jvp(function, (row,), (row.cos(),)))(x)
    first = library.autograd.grad((value * tangent).sum(), (x, w), create_graph=True)
    return first, library.autograd.grad(sum(each.square().sum() for each in first), (x, w))


@scenario
def backward_pass_inside_a_map(library, make):
    x = make(4).requires_grad_()
    y = x[1:].sin() * x[:-1]
    return library.vmap(lambda v: library.autograd.grad(y, x, v, retain_graph=True))(library.eye(3, dtype=x.dtype))


@scenario
def writes_reach_every_alias(library, make):
    def function(x):
        buffer, copy = x.new_zeros(2, 3), x + 1
        row = buffer[1]
        buffer[:, 1:] = x[:2].sin()
        row.mul_(x)
        copy[0] = 5
        return buffer, row, copy, x * 1

    return library.vmap(function)(make(4, 3)), library.func.jvp(function, (make(3),), (make(3),))


@scenario
def an_input_is_written(library, make):
    x = make(3, 4)
    library.vmap(lambda column, y: column.add_(y), (1, 0))(x, make(4))
    return x


@scenario
def shared_randomness(library, make):
    library.manual_seed(0)
    return library.vmap(lambda x: x + library.rand(3), randomness="same")(make(2, 3))


def cube(library, **extras):
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    methods = {
        "forward": lambda x: x**3,
        "setup_context": setup_context,
        "backward": lambda ctx, grad: 10 * grad * ctx.saved_tensors[0],
        "jvp": lambda ctx, tangent: 20 * tangent * ctx.saved_tensors[0],
    }
    members = {name: staticmethod(method) for name, method in (methods | extras).items() if method}
    return type("Cube", (library.autograd.Function,), members | {"generate_vmap_rule": not extras}).apply


@scenario
def a_function_keeps_its_own_rules(library, make):
    x, function = make(2, 3).requires_grad_(), cube(library)
    doubled = cube(library, vmap=lambda info, in_dims, x: (x.movedim(in_dims[0], 1) * info.batch_size, 1))
    tangents = library.vmap(lambda row: library.func.jvp(function, (row,), (row,)))(x)
    return library.autograd.grad(library.vmap(function)(x).sum(), x), tangents, library.vmap(doubled)(x)


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


def test_a_batch_of_scalars_promotes_as_a_scalar_does():
    assert vmap(lambda scalar: scalar * rushlight.ones(2))(maker()(3)).dtype is rushlight.float32


def test_an_empty_batch():
    assert vmap(lambda x: (x @ x.T).softmax(0)[1].sum(0, keepdim=True))(maker()(0, 2, 3)).shape == (0, 1)


def test_a_buffer_made_within_can_start_to_vary_at_each_level():
    def outer_product(x, y):
        buffer = rushlight.zeros(2, dtype=x.dtype)
        first, detached = buffer[0], buffer.detach()
        buffer[0] = x
        buffer.mul_(y)
        return first + detached[0]

    x, y = maker()(2, 3)
    function = vmap(vmap(outer_product, (None, 0)), (0, None))
    assert_same(function(x, y), 2 * x.outer(y))
    assert_same(jvp(function, (x, y), (y, 0 * y))[1], y.outer(y))


def test_a_cache_filled_within_stays_usable():
    cache = []
    vmap(vmap(lambda x: cache.append(rushlight.arange(3) * 2) or x))(rushlight.ones(2, 2))
    assert type(cache[0]) is rushlight.Tensor and (cache[0] + 1).tolist() == [1, 3, 5]


TRANSFORMS = [vmap, lambda function: lambda x: jvp(function, (x,), (x,))]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_an_escaped_tensor_raises(transform):
    kept, errors = [], []

    def in_thread(x):
        with pytest.raises(TransformError, match="escaped") as caught:
            x + 1
        errors.append(caught)

    def function(x):
        kept.append(x)
        other = threading.Thread(target=in_thread, args=(x,))
        other.start()
        other.join()
        return x

    transform(function)(rushlight.ones(2))
    assert errors
    for use in (rushlight.exp, lambda x: x[None], lambda x: transform(lambda y: x * y)(rushlight.ones(2))):
        with pytest.raises(TransformError, match="escaped"):
            use(kept[0])


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: rushlight.from_numpy(np.zeros(3)).add_(x.sum()), "from outside"),
        (lambda x: x.requires_grad_(), "the tape"),
        (lambda x: rushlight.autograd.grad((x * WEIGHT).sum(), WEIGHT), "the tape"),
        (lambda x: setattr(x, "data", x + 1), "the memory"),
    ],
)
def test_what_would_bypass_a_transform_raises(transform, function, message):
    with pytest.raises(TransformError, match=message):
        transform(function)(rushlight.ones(2, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x * x.sum().item(), r"item\(\).*inside vmap"),
        (lambda x: x if x.sum() > 0 else -x, "inside vmap"),
        (lambda x: rushlight.from_numpy(x.numpy()), "inside vmap"),
        (lambda x: x + rushlight.randn(3), "random"),
        (lambda x: rushlight.nn.functional.dropout(x), "random"),
        (lambda x: x[x > 0], "nonzero"),
    ],
)
def test_what_differs_between_examples_raises(function, message):
    with pytest.raises(RuntimeError, match=message):
        vmap(function)(rushlight.ones(2, 3))


def test_a_missing_forward_rule_is_named():
    x = rushlight.ones(3)
    with pytest.raises(UnsupportedError, match="Cube"):
        jvp(cube(rushlight, jvp=None), (x,), (x,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vmap(rushlight.add)(x, x.T), r"one size, got \[2, 3\]"),
        (lambda x: vmap(rushlight.add, (0,))(x, x), "in_dims"),
        (lambda x: vmap(rushlight.add)(x, 1), "only over tensors"),
        (lambda x: vmap(rushlight.exp, 2)(x), "in_dim of 2"),
        (lambda x: vmap(rushlight.exp, None)(x), "at least one"),
        (lambda x: vmap(rushlight.exp, 0, None)(x), "out_dim of None"),
        (lambda x: vmap(len)(x), "must return tensors"),
        (lambda x: vmap(rushlight.exp, randomness="other"), "randomness must be"),
        (lambda x: jvp(rushlight.exp, x, x), "as a tuple"),
        (lambda x: jvp(rushlight.exp, (x,), (x, x)), "same structure"),
        (lambda x: jvp(rushlight.exp, (x,), (x.T,)), "its tangent is"),
        (lambda x: jvp(rushlight.exp, (x,), (x,), has_aux=True), "a pair"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call(rushlight.ones(2, 3))


def test_transforms_and_functions_are_captured():
    make = maker()
    weight, function = make(3, 3).requires_grad_(), cube(rushlight)

    def step(x):
        value, tangent = vmap(lambda row: jvp(lambda row: function((weight @ row).softmax(0))[1:], (row,), (row,)))(x)
        return value, rushlight.autograd.grad((value * tangent).sum(), weight)

    compiled = rushlight.compile(step, fullgraph=True)
    for x in make(6, 4, 3):
        assert_same(compiled(x.clone()), step(x))
    assert compiled.stats.native_calls > 0
