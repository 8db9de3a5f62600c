import pytest
from support.compiled import twins
from support.scenarios import Scenarios, assert_agrees

import rushlight
from rushlight import autograd
from rushlight.errors import AutogradError, UnsupportedError

scenario = Scenarios()


@scenario
def tensor_hooks_in_order(library, make):
    x, seen = make(3).requires_grad_(), []
    y = x.sin()
    y.retain_grad()
    y.register_hook(lambda grad: grad * 2)
    y.register_hook(seen.append)
    x.register_hook(lambda grad: grad.clamp(-1, 1))
    x.register_hook(seen.append).remove()
    x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.clone()))
    (y * y).sum().backward()
    return seen, x.grad, y.grad


@scenario
def node_hooks(library, make):
    x, w, seen = make(2, 3).requires_grad_(), make(3).requires_grad_(), []
    y = make(3) * x * w
    constant_first = y.grad_fn.next_functions[0][0]
    y.grad_fn.register_prehook(lambda grads: (grads[0] + 1,))
    y.grad_fn.register_hook(lambda given, grads: (given[0] * 3, None))
    handle = constant_first.register_hook(lambda *both: seen.append(both))
    y.sum().backward(retain_graph=True)
    handle.remove()
    y.sum().backward()
    return seen, x.grad, w.grad


@scenario
def saved_tensors_are_packed(library, make):
    x = make(3).requires_grad_()
    with library.autograd.graph.saved_tensors_hooks(lambda each: each.detach().half().numpy(), library.from_numpy):
        rounded = x.float().sin().exp().sum()
    with library.autograd.graph.saved_tensors_hooks(lambda each: [each.clone()], lambda packed: packed[0]):
        exact = (x.sin() * x).exp().sum()
    x.data.zero_()
    (slope,) = library.autograd.grad(exact, x, create_graph=True)
    return library.autograd.grad(rounded, x)[0].half(), slope, library.autograd.grad(slope.square().sum(), x)


@scenario
def variables(library, make):
    Variable, data = library.autograd.Variable, make(3)
    x = Variable(data, requires_grad=True)
    with library.autograd.profiler.record_function("block"):
        (x * Variable(x * 2)).sum().backward()
    x.data.add_(1)
    return x.grad, data, data.requires_grad, isinstance(data, Variable), isinstance(1, Variable)


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


def test_a_bad_node_hook_is_named():
    x = rushlight.ones(2, requires_grad=True)
    y = x.exp()
    y.grad_fn.register_hook(lambda given, grads: (given[0][:1],))
    with pytest.raises(AutogradError, match="hook of ExpBackward0 changed"):
        y.sum().backward()
    with pytest.raises(UnsupportedError, match="on the leaf"):
        y.grad_fn.next_functions[0][0].register_hook(print)


def root_of_zero(x):
    roots = (x * 0).sqrt()
    return (roots * 0).sum()


def test_an_anomaly_names_the_forward_line():
    x = rushlight.ones(2, requires_grad=True)
    with pytest.warns(UserWarning, match="Anomaly Detection"):
        mode = autograd.detect_anomaly()
    with mode, pytest.raises(RuntimeError, match=r"'SqrtBackward0' returned nan.*\n.*roots = \(x \* 0\).sqrt\(\)"):
        root_of_zero(x).backward()
    assert not rushlight.is_anomaly_enabled()
    with autograd.set_detect_anomaly(True, check_nan=False):
        root_of_zero(x).backward()
    assert x.grad.isnan().all()


def test_an_error_under_anomaly_detection_names_the_forward_line():
    with autograd.set_detect_anomaly(True), pytest.raises(AutogradError, match="inplace") as caught:
        y = rushlight.ones(2, requires_grad=True).exp()
        y.add_(1).sum().backward()
    assert "y = rushlight.ones(2, requires_grad=True).exp()" in caught.value.__notes__[0]


def test_a_compiled_function_is_watched_too():
    def program(compile):
        function, x = compile(root_of_zero), rushlight.ones(2, requires_grad=True)
        for _ in range(4):
            yield function(x)
        with autograd.set_detect_anomaly(True), pytest.raises(AutogradError, match="SqrtBackward0"):
            function(x).backward()
        packed = []
        with autograd.graph.saved_tensors_hooks(packed.append, print):
            function(x)
        yield packed

    assert twins(program).native_calls == 2


def test_history_that_was_packed_within_a_compiled_function_is_not_replayed():
    def function(x):
        with autograd.graph.saved_tensors_hooks(lambda each: each * 2, lambda each: each):
            return x.sin().sum()

    def program(compile):
        compiled, x = compile(function), rushlight.ones(2, requires_grad=True)
        for _ in range(4):
            yield autograd.grad(compiled(x), x)

    twins(program, warns=["saved_tensors_hooks"])
