import pytest
from support.comparison import assert_same
from support.compiled import twins
from support.scenarios import Scenarios, assert_agrees, maker

import rushlight
from rushlight._core import pytree
from rushlight.autograd import forward_ad, functional

scenario = Scenarios()


def two_outputs(x, y, unused):
    return (x @ y).sin(), x.square().sum(1), x.detach()[0]


def one_output(x, y, unused):
    return (x @ y).sin().sum() * y.norm()


def further(library, results, inputs):
    """The results, whether they are on the tape, and if so a gradient through them."""
    live = [each for each in pytree.flatten(results)[0] if each.requires_grad]
    total = sum(each.square().sum() for each in live)
    return results, bool(live), live and library.autograd.grad(total, inputs, materialize_grads=True)


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("name", "function", "options"),
    [
        *[(name, two_outputs, {}) for name in ("vjp", "jvp", "jacobian")],
        *[(name, one_output, {}) for name in ("vhp", "hvp", "hessian")],
        ("jacobian", two_outputs, {"vectorize": True}),
        ("hessian", one_output, {"vectorize": True}),
    ],
)
def test_each_derivative_agrees_with_pytorch(name, function, options, create_graph):
    def program(library, make):
        inputs = tuple(each.requires_grad_() for each in (make(2, 3), make(3), make()))
        likes = function(*inputs) if name == "vjp" else inputs
        vectors = [tuple(make(*each.shape) for each in likes)] if len(name) == 3 else []
        derivative = getattr(library.autograd.functional, name)
        return further(library, derivative(function, inputs, *vectors, create_graph=create_graph, **options), inputs)

    assert_agrees(program)


@scenario
def lone_tensors_under_no_grad(library, make):
    functional, x = library.autograd.functional, make(3)
    cubes = lambda x: (x**3).sum()  # noqa: E731
    with library.no_grad():
        return (
            *(functional.jacobian(library.exp, x), functional.hessian(cubes, x), functional.vjp(cubes, x)),
            *(functional.jvp(library.exp, x[:1]), functional.hvp(cubes, x, x), functional.vhp(cubes, x, x)),
            functional.jacobian(library.mul, (x, x)),
            functional.hessian(library.sum, x),
        )


@scenario
def the_forward_strategy(library, make):
    functional, inputs = library.autograd.functional, (make(2, 3), make(3), make())
    jacobian = functional.jacobian(two_outputs, inputs, vectorize=True, strategy="forward-mode")
    hessian = functional.hessian(one_output, inputs, vectorize=True, outer_jacobian_strategy="forward-mode")
    return [list(row) for row in (*jacobian, *hessian)]


@scenario
def batched_gradients(library, make):
    x, unused = make(4).requires_grad_(), make(2).requires_grad_()
    y = x[1:].sin() * x[:-1]
    options = {"is_grads_batched": True, "create_graph": True}
    rows = library.autograd.grad((y, y.sum()), (x, unused), (make(5, 3), make(5)), allow_unused=True, **options)
    filled = library.autograd.grad(y, unused, make(5, 3), materialize_grads=True, **options)
    return rows, filled, library.autograd.grad(rows[0].square().sum(), {"x": x})


@scenario
def dual_tensors(library, make):
    forward_ad, layer = library.autograd.forward_ad, library.nn.Linear(3, 2).double()
    with forward_ad.dual_level():
        y = layer(forward_ad.make_dual(make(3), make(3))).tanh()
        unpacked, plain = forward_ad.unpack_dual(y), forward_ad.unpack_dual(make(2) + 1)
        tangent = unpacked.tangent
    after = forward_ad.unpack_dual(y).tangent
    return unpacked.primal, tangent, plain.tangent, after, library.autograd.grad((y * tangent).sum(), layer.weight)


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: functional.jacobian(lambda x, y: x * 2, (x, x), strict=True), RuntimeError, "on input 1"),
        (lambda x: functional.vjp(rushlight.ones_like, x, x, strict=True), RuntimeError, "strict"),
        (lambda x: functional.hessian(rushlight.sum, x, strict=True), RuntimeError, "strict"),
        (lambda x: functional.jacobian(rushlight.exp, x, strict=True, vectorize=True), RuntimeError, "combined"),
        (lambda x: functional.jacobian(rushlight.exp, x, strategy="forward-mode"), NotImplementedError, "vectorize"),
        (lambda x: functional.jacobian(rushlight.exp, [x]), TypeError, "got list"),
        (lambda x: functional.hessian(rushlight.exp, x), RuntimeError, "one element"),
        (lambda x: functional.vjp(rushlight.exp, x), RuntimeError, "left out"),
        (lambda x: functional.jvp(rushlight.exp, x, x[:1]), RuntimeError, "shapes"),
        (lambda x: rushlight.autograd.grad(x.requires_grad_().sum(), x, is_grads_batched=True), RuntimeError, "each"),
        (lambda x: forward_ad.make_dual(x, x), RuntimeError, "within dual_level"),
    ],
)
def test_bad_uses_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(rushlight.ones(2))


def test_an_output_with_no_elements_has_an_empty_jacobian():
    assert_same(functional.jacobian(lambda x: x[:0], rushlight.ones(2)), rushlight.zeros(0, 2))


def test_a_hessian_is_replayed():
    def program(compile):
        make = maker()
        hessian = compile(lambda *inputs: functional.hessian(one_output, inputs, vectorize=True), fullgraph=True)
        for _ in range(4):
            yield hessian(make(2, 3), make(3), make())

    assert twins(program).native_calls == 2
