import copy

import pytest

import rushlight
from rushlight import nn, optim
from rushlight.autograd import grad_info, mark_variables


@pytest.fixture(params=["eager", "compiled"])
def prepare(request):
    return (lambda step: step) if request.param == "eager" else rushlight.compile


def variable(request="write"):
    x = rushlight.tensor(3.0)
    x.attach_grad(request)
    return x


@pytest.mark.parametrize(("grad_req", "expected"), [("write", [7] * 6), ("add", [7, 14, 21, 28, 35, 42])])
def test_uses_within_a_pass_sum_and_the_buffer_stays(grad_req, expected, prepare):
    x = variable(grad_req)
    buffer, step, seen = x.grad, prepare(lambda: (x * x + x).backward()), []
    for _ in expected:
        step()
        seen.append(buffer.item())
    assert seen == expected and x.grad is buffer and x.grad_req == grad_req


def test_null_computes_nothing():
    x, other = variable("null"), variable()
    (x * other).backward()
    assert (x.grad, x.fresh_grad, x.requires_grad, other.grad.item()) == (None, False, False, 3)


def test_a_request_can_change_between_steps(prepare):
    x, other = rushlight.tensor(3.0, requires_grad=True), variable()
    step = prepare(lambda: (x * other).backward())
    assert x.grad_req == "add"
    for request, expected in [("add", 15), ("write", 3), ("null", None), ("add", 15)]:
        x.grad_req = request
        for _ in range(5):
            step()
        assert (x.grad_req, x.grad and x.grad.item()) == (request, expected)


def test_mark_variables_fills_the_callers_buffers():
    xs, flat = [rushlight.tensor([1.0, 2.0]) for _ in range(3)], rushlight.ones(6)
    mark_variables(xs, flat.split(2), ["write", "add", "null"])
    (xs[0] * xs[1] * xs[2]).sum().backward()
    assert flat.tolist() == [1, 4, 2, 5, 1, 1]


def test_attach_grad_makes_a_leaf_of_a_result():
    x = variable()
    y = x * 2
    y.attach_grad()
    (y * x).backward()
    assert (y.is_leaf, y.grad.item(), x.grad.item()) == (True, 3, 6)


def test_a_write_buffer_can_be_differentiated():
    x = variable()
    buffer = x.grad
    (x**3).backward(create_graph=True)
    buffer.backward()
    assert (x.grad is buffer, buffer.item(), buffer.requires_grad) == (True, 18, False)


def test_bad_requests_change_nothing():
    first, second = rushlight.ones(2), rushlight.ones(2)
    with pytest.raises(ValueError, match="'overwrite'"):
        first.attach_grad("overwrite")
    with pytest.raises(RuntimeError, match="cannot be float32"):
        mark_variables([first, second], [rushlight.ones(2), rushlight.ones(3)])
    with pytest.raises(ValueError, match="2 variables, 1 buffers"):
        mark_variables([first, second], [rushlight.ones(2)])
    with pytest.raises(RuntimeError, match="floating-point"):
        first.long().attach_grad()
    with pytest.raises(RuntimeError, match="only a leaf"):
        (variable() * 2).grad_req = "write"
    assert (first.grad_req, first.grad) == ("null", None)


@pytest.mark.parametrize("owner", [lambda model: model, lambda model: optim.SGD(model.parameters())])
def test_zero_grad_keeps_a_write_buffer(owner):
    model = nn.Linear(2, 1)
    model.weight.attach_grad()
    buffer = model.weight.grad
    model(rushlight.ones(2)).backward()
    owner(model).zero_grad()
    assert model.weight.grad is buffer and not buffer.any() and model.bias.grad is None


class Descent(optim.Optimizer):
    def __init__(self, params):
        super().__init__(params, {})

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data.sub_(parameter.grad)


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW, Descent])
def test_a_gradient_is_fresh_from_backward_to_step(kind, prepare):
    x = variable()
    backward, step = prepare(lambda: (x * 2).backward()), prepare(kind([x]).step)
    rushlight.autograd.grad(x * 2, x)
    for _ in range(6):
        assert not x.fresh_grad
        backward()
        assert x.fresh_grad
        step()


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.AdamW])
@pytest.mark.parametrize("policy", ["allow", "skip", "raise"])
def test_a_stale_gradient_is_allowed_skipped_or_refused(kind, policy, prepare):
    used, unused, frozen = variable(), variable(), variable("null")
    optimizer = kind([("used", used), ("unused", unused), ("frozen", frozen)], lr=0.1, stale_grad=policy)
    step = prepare(optimizer.step)
    for _ in range(5):
        (used + unused).backward()
        step()
    before = used.item(), unused.item()
    used.sum().backward()
    if policy == "raise":
        with pytest.raises(RuntimeError, match="'unused'"):
            step()
    else:
        step()
    moved = used.item() != before[0], unused.item() != before[1]
    assert moved == (policy != "raise", policy == "allow")
    assert used.fresh_grad == (policy == "raise")


def test_the_stale_policy_is_checked_and_copied():
    with pytest.raises(ValueError, match="'ignore'"):
        optim.SGD([variable()], stale_grad="ignore")
    with pytest.raises(RuntimeError, match="parameter 0 of group 0"):
        copy.deepcopy(optim.SGD([variable()], stale_grad="raise")).step()


def test_hooks_can_change_between_steps(prepare):
    x = variable()

    def run():
        y = x * 2
        y.register_hook(lambda gradient: gradient + 1)
        y.backward()

    def after_some_steps():
        for _ in range(5):
            step()
        return x.grad.item()

    step = prepare(run)
    assert after_some_steps() == 4
    with x.register_hook(lambda gradient: gradient * 10):
        assert after_some_steps() == 40
    assert after_some_steps() == 4


def test_the_record_of_a_variable_is_never_cleared():
    x = variable()
    record = grad_info(x)
    assert (record.is_variable, record.grad_req, record.device, record.state) == (True, "write", x.device, None)
    assert record.outputs[0] is x and record.out_grads[0] is x.grad and not record.fresh_out_grad
    (x * x).backward()
    record.clear()
    assert grad_info(x).fresh_out_grad and grad_info(x).out_grads[0].item() == 6
    assert grad_info(x.detach()) is None


@pytest.mark.parametrize("clear", [lambda y: y.backward(), lambda y: grad_info(y).clear()])
def test_the_record_of_an_intermediate_is_cleared_and_its_grad_fn_stays(clear):
    y = variable().exp()
    y.backward(retain_graph=True)
    record, node = grad_info(y), y.grad_fn
    assert (record.is_variable, record.grad_req, record.state, record.out_grads) == (False, "null", node, ())
    assert record.outputs[0] is y
    clear(y)
    assert (grad_info(y), record.state, record.outputs, y.grad_fn) == (None, None, (), node)
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
