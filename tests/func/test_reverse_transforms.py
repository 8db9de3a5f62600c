import copy
import itertools

import pytest
from support.comparison import assert_same
from support.compiled import twins
from support.scenarios import Scenarios, assert_agrees, maker

import rushlight
from rushlight import func
from rushlight.errors import AutogradError, TransformError, UnsupportedError

scenario = Scenarios()


def network(library, *sizes):
    nn = library.nn
    layers = [part for pair in itertools.pairwise(sizes) for part in (nn.Linear(*pair), nn.Tanh())]
    return nn.Sequential(*layers[:-1]).double()


def detached(model):
    return {name: each.detach() for name, each in model.named_parameters()}


@scenario
def argnums_containers_and_aux(library, make):
    def function(named, unused, x, *, scale):
        hidden = (named["w"] @ x + named["b"][0]).tanh()
        return hidden.sum() * scale, {"hidden": hidden}

    args = {"w": make(2, 3), "b": [make(2), make(1)]}, make(2), make(3)
    return [
        transform(function, argnums, has_aux=True)(*args, scale=3)
        for transform in (library.func.grad, library.func.grad_and_value)
        for argnums in (0, -1, (2, 1), (0,))
    ]


@scenario
def nested_gradients_are_not_confused(library, make):
    grad = library.func.grad
    return grad(lambda x: x * grad(lambda y: (x + y).sin() * y)(x * x))(make()), grad(grad(grad(library.tanh)))(make())


@scenario
def products_with_the_jacobian(library, make):
    function = lambda x, y: {"sum": (x + y).softmax(0), "both": (x @ x, library.ones(2))}  # noqa: E731
    x, y = make(3), make(1)
    output, pull = library.func.vjp(function, x, y)
    cotangents = {"sum": make(3), "both": (make(), library.ones(2))}
    return output, pull(cotangents), pull(cotangents)


@scenario
def jacobians_both_ways(library, make):
    def function(x, named):
        return ((named["w"] @ x).sin(), x.sum() * named["scale"]), x * 2

    args = make(3), {"w": make(2, 3), "scale": make()}
    transforms = library.func.jacrev, library.func.jacfwd
    whole = [each(function, argnums, has_aux=True)(*args) for each in transforms for argnums in (0, (0, 1))]
    return whole, library.func.jacrev(lambda x: x.cumsum(1).exp(), chunk_size=4)(make(2, 3))


@scenario
def second_derivatives_in_every_order(library, make):
    x, y, w = make(3), make(2), make(2, 3)
    function = lambda x, y: ((w @ x).log_softmax(0) * y.exp()).sum() + x.cumprod(0).sum() + x.norm()  # noqa: E731
    transforms = library.func.jacrev, library.func.jacfwd
    pairs = [outer(inner(function))(x, y) for outer in transforms for inner in transforms]
    return pairs, library.func.hessian(function, (0, 1))(x, y)


@scenario
def per_sample_gradients(library, make):
    nn = library.nn
    layers = nn.Conv2d(1, 2, 3), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(8), nn.Linear(8, 3)
    model = nn.Sequential(*layers).double()

    def loss(parameters, x, y):
        return nn.functional.cross_entropy(library.func.functional_call(model, parameters, x[None]), y[None])

    mapped = library.vmap(library.func.grad(loss), (None, 0, 0))
    return mapped(detached(model), make(4, 1, 6, 6), library.tensor([0, 2, 1, 1]))


@scenario
def per_sample_gradients_of_attention_and_embeddings(library, make):
    def loss(table, tokens):
        x = library.nn.functional.embedding(tokens, table)[None]
        return library.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).square().mean()

    return library.vmap(library.func.grad(loss), (None, 0))(make(5, 4), library.tensor([[0, 1, 1], [4, 2, 0]]))


@scenario
def meta_learning_under_the_tape(library, make):
    model = network(library, 2, 4, 1)

    def loss(parameters, x):
        return (library.func.functional_call(model, parameters, (x,)) - x[:, :1].sin()).square().mean()

    def adapted_loss(parameters, support, query):
        slopes = library.func.grad(loss)(parameters, support)
        return loss({name: each - 0.1 * slopes[name] for name, each in parameters.items()}, query)

    tasks = make(3, 5, 2), make(3, 4, 2)
    outer = lambda parameters: library.vmap(adapted_loss, (None, 0, 0))(parameters, *tasks).mean()  # noqa: E731
    outer(dict(model.named_parameters())).backward()
    return [each.grad for each in model.parameters()], library.func.grad(outer)(detached(model))


@scenario
def a_laplacian_is_trained(library, make):
    model = network(library, 2, 5, 5, 1)
    laplacians = library.vmap(lambda x: library.func.hessian(lambda x: model(x)[0])(x).diagonal().sum())(make(4, 2))
    return laplacians, library.autograd.grad(laplacians.square().mean(), list(model.parameters())[:-1])


@scenario
def an_ensemble(library, make):
    models = [network(library, 2, 3, 1) for _ in range(3)]
    parameters, buffers = library.func.stack_module_state(models)
    base, x = copy.deepcopy(models[0]), make(4, 2)
    outputs = library.vmap(lambda *state: library.func.functional_call(base, state, (x,)))(parameters, buffers)
    outputs.square().sum().backward()
    return outputs, {name: each.grad for name, each in parameters.items()}


@scenario
def tied_weights_and_buffers(library, make):
    model = library.nn.Sequential(library.nn.Linear(2, 2), library.nn.BatchNorm1d(2), library.nn.Linear(2, 2)).double()
    model[2].weight, x = model[0].weight, make(4, 2)
    state = {"0.weight": make(2, 2), "1.running_mean": make(2)}
    outputs = [library.func.functional_call(model, state, x, tie_weights=ties) for ties in (True, False)]
    return outputs, state, dict(model.state_dict()), model[2].weight is model[0].weight


@scenario
def a_recurrent_layer(library, make):
    model, x = library.nn.LSTM(2, 3).double(), make(4, 1, 2)
    loss = lambda state: library.func.functional_call(model, state, x)[0].square().sum()  # noqa: E731
    return library.func.grad(loss)(detached(model))


@scenario
def writes_reach_every_alias(library, make):
    def function(x):
        buffer, copy = x.repeat(2, 1), x * 2
        row, tail = buffer[1], copy[1:]
        buffer[:, 1:] = x[:2].sin()
        row.mul_(x)
        copy[1] = 5
        copy.sin_()
        copy.masked_fill_(copy > 0.5, 0)
        return (buffer.sum(0) * row).sum() + (tail * x[:2]).sum()

    x = make(4, 3)
    return library.func.grad(function)(x[0]), library.vmap(library.func.hessian(function))(x)


@scenario
def grad_modes_inside_and_outside(library, make):
    w, x = make(3).requires_grad_(), make(3)

    def function(x):
        with library.no_grad():
            constant = x * x
        return (x * constant * w + x.detach()).sum()

    with library.no_grad():
        quiet = library.func.grad(function)(x)
    loud, plain = library.func.grad(function)(x), library.func.grad(library.sum)(x)
    return quiet, quiet.requires_grad, library.autograd.grad(loud.sum(), w), plain.requires_grad


@scenario
def autograd_grad_within(library, make):
    model = network(library, 2, 4, 1)

    def loss(x):
        hidden = library.cat([x.exp(), x.sort(0).values]).softmax(0)
        hidden = hidden * library.var_mean(x)[0]
        hidden[0].mul_(x[0])
        y = model(hidden).sum()
        (constant,) = library.autograd.grad(y, x, retain_graph=True)
        slopes = library.autograd.grad(y, (x, hidden), create_graph=True)
        (curvature,) = library.autograd.grad(slopes[0].square().sum(), x, create_graph=True)
        return (constant * x + curvature).sum() + slopes[1].square().sum()

    x = make(3, 2)
    gradient = library.func.grad(loss)(x)
    for_weights = library.autograd.grad(gradient.square().sum(), model[0].weight)
    return gradient, for_weights, library.vmap(library.func.grad(loss))(make(2, 3, 2)), library.func.hessian(loss)(x)


def test_autograd_grad_within_refuses_what_it_would_get_wrong():
    class Square(rushlight.autograd.Function):
        forward = staticmethod(lambda x: x * x)
        setup_context = staticmethod(lambda ctx, inputs, output: ctx.save_for_backward(*inputs))
        backward = staticmethod(lambda ctx, grad: 2 * grad * ctx.saved_tensors[0])

    x, outside = rushlight.tensor(3.0), rushlight.tensor(2.0, requires_grad=True)
    with pytest.raises(UnsupportedError, match="custom Function"):
        func.grad(lambda x: rushlight.autograd.grad(Square.apply(x), x, create_graph=True)[0])(x)
    with pytest.raises(TransformError, match="running the tape"):
        func.grad(lambda x: rushlight.autograd.grad(x * outside, outside, allow_unused=True)[0])(x)


@scenario
def hooks_within(library, make):
    def function(x):
        y = x.sin()
        y.register_hook(lambda grad: grad * 3)
        x.register_hook(lambda grad: grad.clamp(max=1))
        return (y * x).sum()

    return library.vmap(library.func.grad(function))(make(2, 3))


@scenario
def a_linearized_function(library, make):
    w = make(2, 3)
    output, push = library.func.linearize(lambda x, y: ((w @ x).tanh() * y, x.exp()), make(3), make(2))
    return output, push(make(3), make(2)), push(make(3), make(2))


@scenario
def complex_values_on_the_way(library, make):
    function = lambda x: (library.fft.rfft(x) ** 2 * (1 + 2j)).imag.sum() + library.fft.fft(x).abs().sum()  # noqa: E731
    return library.func.grad(function)(make(4)), library.func.hessian(function)(make(4))


@scenario
def different_randomness(library, make):
    def draws(x):
        return x + library.rand(3), library.randn(7), library.randn(2), library.randint(9, (2,))

    nested = library.vmap(library.vmap(lambda x: library.randn_like(x), randomness="different"), randomness="same")
    return library.vmap(draws, randomness="different")(make(4, 3)), nested(make(2, 3))


def scaled_cube(library, **extras):
    def setup_context(ctx, inputs, output):
        ctx.power = inputs[2]
        ctx.save_for_backward(*inputs[:2], output)
        ctx.save_for_forward(*inputs[:2], output)

    def backward(ctx, grad):
        x, scale, output = ctx.saved_tensors
        return 2 * grad * ctx.power * output / x, grad * output / scale, None

    def jvp(ctx, x_tangent, scale_tangent, _):
        x, _, output = ctx.saved_tensors
        return 5 * x_tangent * output + scale_tangent * x

    methods = {"forward": lambda x, scale, power: scale * x**power, "setup_context": setup_context}
    methods |= {"backward": backward, "jvp": jvp} | extras
    members = {name: staticmethod(method) for name, method in methods.items()} | {"generate_vmap_rule": True}
    return type("Cube", (library.autograd.Function,), members).apply


@scenario
def a_function_keeps_its_rules_in_any_nest(library, make):
    cube, grad, vmap = scaled_cube(library), library.func.grad, library.vmap
    function = lambda x, scale: cube(x, scale, 3).sum()  # noqa: E731
    x, scale = make(2, 3), make(2, 3)
    both = vmap(vmap(function, (0, None)), (None, 0))
    return (
        vmap(grad(function, (0, 1)), (0, None))(x, scale[0]),
        grad(lambda x, scale: both(x, scale).square().sum(), (0, 1))(x, scale),
        library.func.jacrev(grad(function))(x[0], scale[0]),
        library.func.hessian(function)(x[0], scale[0]),
        library.func.jvp(vmap(function, (0, None)), (x, scale[0]), (scale, x[0])),
    )


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


def test_each_example_has_its_own_dropout_mask_in_its_gradient():
    def loss(x):
        kept = rushlight.nn.functional.dropout(x)
        return kept.sum(), kept

    rushlight.manual_seed(0)
    slopes, kept = func.vmap(func.grad(loss, has_aux=True), randomness="different")(rushlight.ones(2, 64))
    assert slopes.equal(kept) and not kept[0].equal(kept[1])


def test_a_generated_rule_calls_forward_once():
    calls = []
    cube = scaled_cube(rushlight, forward=lambda x, scale, power: calls.append(x.shape) or scale * x**power)
    func.vmap(cube, (0, 0, None))(*maker()(2, 5, 3), 3)
    assert calls == [(3,)]


def test_once_differentiable_allows_one_gradient():
    backward = rushlight.autograd.function.once_differentiable(lambda ctx, grad: (grad * 7, None, None))
    cube, x = scaled_cube(rushlight, backward=backward), maker()(3)
    slope = func.grad(lambda x: cube(x, x, 3))
    assert func.vmap(slope)(x).tolist() == [7, 7, 7]
    with pytest.raises(AutogradError, match="differentiated twice"):
        func.grad(slope)(x[0])


def test_a_value_that_was_kept_is_ordinary_afterwards():
    kept = []
    func.grad(func.grad(lambda x: kept.append(x * 2) or x * x))(rushlight.tensor(3.0))
    assert type(kept[0]) is rushlight.Tensor and not kept[0].requires_grad and kept[0] + 1 == 7


def test_a_module_gets_its_own_tensors_back_after_an_error():
    model = rushlight.nn.Linear(2, 2)
    weight = model.weight
    with pytest.raises(RuntimeError):
        func.functional_call(model, {"weight": rushlight.ones(3, 3), "extra": rushlight.ones(1)}, rushlight.ones(2))
    assert model.weight is weight and not hasattr(model, "extra")


def test_batch_norms_can_give_up_their_statistics():
    model = func.replace_all_batch_norm_modules_(rushlight.nn.Sequential(rushlight.nn.BatchNorm1d(2))).double()
    x = maker()(3, 4, 2)
    assert_same(func.vmap(model)(x), rushlight.stack([model(each) for each in x]))
    assert not list(model.buffers())


class OldStyle(rushlight.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sum()


def overwrites_what_is_saved(x):
    y = x.exp()
    y += 1
    return y.sum()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: func.grad(rushlight.exp)(x), TransformError, "no dimensions"),
        (lambda x: func.grad(rushlight.sum)(x.long()), TransformError, "floating-point tensor, got torch.int64"),
        (lambda x: func.grad(lambda x: x)(2.0), TransformError, "got float"),
        (lambda x: func.grad(rushlight.sum, 1)(x), TransformError, "1 positional"),
        (lambda x: func.grad(rushlight.dot, (0, -2))(x, x), TransformError, "each argument once"),
        (lambda x: func.grad(rushlight.sum, has_aux=True)(x), TransformError, "a pair"),
        (lambda x: func.grad(lambda x: x.add_(1).sum())(x), AutogradError, "an input"),
        (lambda x: func.grad(overwrites_what_is_saved)(x), AutogradError, "inplace operation"),
        (lambda x: func.grad(lambda y: x.add_(y).sum())(x + 1), TransformError, "from outside"),
        (lambda x: func.grad(lambda x: x.sum().backward())(x), TransformError, "the tape"),
        (lambda x: func.grad(OldStyle.apply)(x), UnsupportedError, "setup_context"),
        (lambda x: func.vjp(rushlight.exp, x)[1](x[:1]), TransformError, "its cotangent is"),
        (lambda x: func.jacrev(lambda x: x * 1j)(x), TransformError, "complex"),
        (lambda x: func.jvp(rushlight.ones_like, (x,), (x,), strict=True), TransformError, "strict"),
        (lambda x: func.functional_call(rushlight.nn.Linear(2, 2), {}, x, strict=True), TransformError, "'bias'"),
        (lambda x: func.functional_call(rushlight.nn.Tanh(), [{"a": x}] * 2, x), ValueError, "more than one"),
        (lambda x: func.stack_module_state([rushlight.nn.Tanh(), rushlight.nn.ReLU()]), TransformError, "one class"),
    ],
)
def test_bad_uses_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(rushlight.ones(2))


def per_sample_clipping(model, x):
    loss = lambda state, row: func.functional_call(model, state, row).square().sum()  # noqa: E731
    for name, slopes in func.vmap(func.grad(loss), (None, 0))(detached(model), x).items():
        model.get_parameter(name).grad = slopes.clamp(-0.1, 0.1).mean(0)


def laplacian_residual(model, x):
    func.vmap(func.hessian(model))(x).diagonal(0, -2, -1).sum(-1).square().mean().backward()


def adaptation(model, x):
    loss = lambda state, x: func.functional_call(model, state, x + rushlight.randn_like(x)).square().sum()  # noqa: E731

    def task(x, state):
        slopes = func.grad(loss)(state, x)
        return loss({name: each - 0.1 * slopes[name] for name, each in state.items()}, x)

    func.vmap(task, (0, None), randomness="different")(x, dict(model.named_parameters())).mean().backward()


@pytest.mark.parametrize("differentiate", [per_sample_clipping, laplacian_residual, adaptation])
def test_a_training_step_is_replayed(differentiate):
    def program(compile):
        model = network(rushlight, 2, 3, 1)
        optimizer = rushlight.optim.SGD(model.parameters(), lr=0.1)

        def step(x):
            optimizer.zero_grad()
            differentiate(model, x)
            optimizer.step()

        step, make = compile(step, fullgraph=True), maker()
        for _ in range(6):
            step(make(4, 2))
            yield list(model.parameters())

    assert twins(program).native_calls >= 3


def test_a_compiled_transform_sees_its_functions_closure_change():
    def program(compile):
        scale, make = 1.0, maker()
        slope = compile(func.grad(lambda x: (x * scale).sin().sum()), fullgraph=True)
        for turn in range(10):
            scale = 1.0 + turn // 5
            yield slope(make(3))

    assert twins(program).native_calls >= 4


def test_a_compiled_module_is_called_with_other_tensors():
    def program(compile):
        model, make = network(rushlight, 2, 1), maker()
        compiled = compile(model)
        with rushlight.no_grad():
            for _ in range(4):
                yield compiled(make(2))
            yield func.functional_call(compiled, {"0.weight": make(1, 2)}, make(2)), compiled(make(2))

    assert twins(program).native_calls >= 2
