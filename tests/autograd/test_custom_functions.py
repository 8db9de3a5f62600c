import gc
import weakref

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.autograd import GraphNode, gradcheck, gradgradcheck


def leaf(library=rushlight):
    return library.tensor([0.5, -1.0, 2.0], dtype=library.float64, requires_grad=True)


def define(library, forward, backward=None, **others):
    methods = {"forward": forward, "backward": backward, **others}
    return type("Custom", (library.autograd.Function,), {k: staticmethod(v) for k, v in methods.items() if v})


def exp_and_square(library, calls):
    def forward(ctx, x):
        result = x.exp()
        ctx.save_for_backward(x, None, result)
        return result, x * x

    def backward(ctx, first, second):
        calls.append((first, second))
        x, _, result = ctx.saved_tensors
        return first * result + second * 2 * x

    return define(library, forward, backward)


def doubling_in_place(library):
    def forward(ctx, x):
        x.detach().numpy()[...] *= 2
        ctx.mark_dirty(x)
        ctx.save_for_backward(x)
        return x

    return define(library, forward, lambda ctx, grad: grad * ctx.saved_tensors[0])


def reversal(library):
    return define(library, lambda ctx, x: x, lambda ctx, grad: -grad)


def runs_once_with_zeros_for_unused_outputs(library, x):
    calls = []
    first, second = exp_and_square(library, calls).apply(x)
    (first + first * 2).sum().backward()
    return calls, x.grad, first.grad_fn is second.grad_fn, first.grad_fn.name()


def outputs_of_every_kind(library, x):
    seen = []

    def forward(ctx, x, scale, constant, materialize):
        seen.append((ctx.needs_input_grad, library.is_grad_enabled()))
        ctx.set_materialize_grads(materialize)
        ctx.scale, sign = scale, x.sign()
        ctx.mark_non_differentiable(sign)
        return x * scale, "text", x.long(), sign, x + constant

    def backward(ctx, *grads):
        seen.append(grads)
        return grads[0] * ctx.scale, None, None, None, None

    for materialize in (True, False):
        outputs = define(library, forward, backward).apply(x, 3, constant=x.detach(), materialize=materialize)
        seen.append([getattr(output, "requires_grad", output) for output in outputs])
        outputs[0].sum().backward()
    return seen, x.grad, outputs[0].grad_fn.scale


def setup_context_sees_defaults(library, x):
    def setup_context(ctx, inputs, output):
        ctx.power = inputs[1]
        ctx.save_for_backward(inputs[0], output)

    def backward(ctx, grad):
        x, result = ctx.saved_tensors
        return grad * ctx.power * result / x, None

    power = define(library, lambda x, power=3: x**power, vjp=backward, setup_context=setup_context)
    (first,) = library.autograd.grad((power.apply(x) + power.apply(x, power=2)).sum(), x, create_graph=True)
    return first, library.autograd.grad(first.sum(), x)


def an_input_is_returned_as_it_is(library, x):
    y = reversal(library).apply(x)
    (y[1:].sum() + 3 * x.sum()).backward()
    return y is x, x.is_leaf, y.data_ptr() == x.data_ptr(), x.grad


def a_dirty_input_gets_the_new_history(library, x):
    y, z = x * 1, x * 1
    assert doubling_in_place(library).apply(y) is y
    doubling_in_place(library).apply(z[1:])
    return y, z, library.autograd.grad(y.sum(), x), library.autograd.grad(z.sum(), x)


def a_fresh_output_can_be_written(library, x):
    y = define(library, lambda ctx, x: x.sum(0, keepdim=True), lambda ctx, grad: 7 * grad.expand(3)).apply(x)
    y.mul_(2)
    return library.autograd.grad(y, x)


def none_is_no_gradient_and_others_are_fitted(library, x):
    other = leaf(library)
    backward = lambda ctx, grad: (None, library.ones(2, 3))  # noqa: E731
    define(library, lambda ctx, a, b: a + b, backward).apply(x, other).sum().backward()
    return x.grad, other.grad


def backward_may_run_another_pass(library, x):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    def backward(ctx, grad):
        with library.enable_grad():
            again = ctx.saved_tensors[0].detach().requires_grad_()
            again.sin().backward(grad)
        return again.grad

    return library.autograd.grad(define(library, forward, backward).apply(x * 2).sum(), x)


@pytest.mark.parametrize(
    "scenario",
    [
        runs_once_with_zeros_for_unused_outputs,
        outputs_of_every_kind,
        setup_context_sees_defaults,
        an_input_is_returned_as_it_is,
        a_dirty_input_gets_the_new_history,
        a_fresh_output_can_be_written,
        none_is_no_gradient_and_others_are_fitted,
        backward_may_run_another_pass,
    ],
)
def test_agrees_with_pytorch(scenario):
    assert_same(scenario(rushlight, leaf()), scenario(torch, leaf(torch)))


def test_saved_inputs_and_outputs_carry_second_derivatives():
    function = exp_and_square(rushlight, []).apply
    assert gradcheck(function, leaf())
    assert gradgradcheck(function, leaf())


def test_the_node_describes_the_call_and_can_be_run():
    function, x = exp_and_square(rushlight, []), leaf()
    first, second = function.apply(x)
    node = first.grad_fn
    assert isinstance(node, GraphNode) and node.function is function
    assert node.context.saved_tensors[0] is x and node.inputs[0] is x
    assert node.outputs[0] is first and node.outputs[1] is second
    assert node.next_functions[0][0].variable is x
    assert_same(node.backward(None, rushlight.ones_like(x)), (2 * x,))
    with pytest.raises(RuntimeError, match="CustomBackward has 2 outputs, got 1"):
        node.backward(first)


def test_the_node_keeps_nothing_alive_once_released():
    gc.disable()
    try:
        middle = leaf() + 1
        first, second = exp_and_square(rushlight, []).apply(middle)
        node, saved = first.grad_fn, [weakref.ref(middle), weakref.ref(first._storage)]
        del middle, first, second
        assert node.outputs == (None, None) and all(reference() is not None for reference in saved)
        node.release()
        assert node.inputs == (None,) and all(reference() is None for reference in saved)
        reference = weakref.ref(node)
        del node
        assert reference() is None
    finally:
        gc.enable()


def test_a_second_pass_needs_retain_graph():
    y = reversal(rushlight).apply(leaf()).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match=r"CustomBackward.*retain_graph"):
        y.backward()


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, grad: grad, RuntimeError, "Custom.backward returned 1 gradients for 2"),
        (lambda ctx, grad: (grad, None, grad), RuntimeError, "Custom.backward returned 3"),
        (lambda ctx, grad: (grad[1:], None), RuntimeError, r"CustomBackward gave a gradient of shape \(2,\)"),
        (lambda ctx, grad: (grad, grad), RuntimeError, "Custom.* input 1, which is not a tensor"),
        (lambda ctx, grad: (1.0, None), TypeError, "Custom.* got float"),
        (None, NotImplementedError, "must define backward"),
    ],
)
def test_a_bad_backward_is_named(backward, error, message):
    with pytest.raises(error, match=message):
        define(rushlight, lambda ctx, x, scale: x * scale, backward).apply(leaf(), 2).sum().backward()


def test_writes_that_would_spoil_a_gradient_raise():
    first, _ = exp_and_square(rushlight, []).apply(leaf())
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        first.add_(1).sum().backward()
    with pytest.raises(RuntimeError, match="a leaf"):
        doubling_in_place(rushlight).apply(leaf())
    with pytest.raises(RuntimeError, match="custom Function"):
        reversal(rushlight).apply(leaf() * 1).add_(1)
    source = leaf() * 1
    alias = reversal(rushlight).apply(source)
    source.mul_(2)
    with pytest.raises(RuntimeError, match="custom Function"):
        alias.sum()


def test_the_context_checks_what_it_is_given():
    with pytest.raises(TypeError, match="argument 1 is int"):
        define(rushlight, lambda ctx, x: ctx.save_for_backward(x, 2)).apply(leaf())
    with pytest.raises(RuntimeError, match="dirty"):
        define(rushlight, lambda ctx, x: ctx.mark_dirty(x) or x * 2).apply(leaf() * 1)


def test_once_differentiable_refuses_a_second_derivative():
    x = leaf()
    backward = rushlight.autograd.function.once_differentiable(lambda ctx, grad: grad * 2 * x)
    (first,) = rushlight.autograd.grad(
        define(rushlight, lambda ctx, x: x * x, backward).apply(x).sum(), x, create_graph=True
    )
    assert_same(first, 2 * x)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        rushlight.autograd.grad((first + x).sum(), x)
