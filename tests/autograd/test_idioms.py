"""What training scripts do in the wild, each compared with PyTorch."""

import copy
import pickle

import pytest
import torch
from support.compiled import outcome, twins
from support.scenarios import Scenarios, assert_agrees, maker

import rushlight

scenario = Scenarios()


def grads(model):
    return [each.grad for each in model.parameters()]


@scenario
def updates_through_data(library, make):
    model, target = library.nn.Linear(3, 2).double(), library.nn.Linear(3, 2).double()
    model.weight.data.normal_(0, 0.5)
    model.bias.data.fill_(0.1)
    for _ in range(3):
        loss = model(make(4, 3)).square().mean()
        loss.backward()
        for parameter, slow in zip(model.parameters(), target.parameters(), strict=True):
            parameter.grad.data.clamp_(-1, 1)
            parameter.data -= 0.1 * parameter.grad.data
            parameter.data.add_(parameter.grad.data, alpha=-0.01).mul_(0.99)
            slow.data.copy_(0.1 * parameter.data + 0.9 * slow.data)
            parameter.grad.data.zero_()
        model.weight.data[0] = 0
        model.weight.data[model.weight.data < -0.2] = -0.2
    return list(model.parameters()), list(target.parameters()), loss.data, model.weight._version


@scenario
def rebinding_through_data(library, make):
    weight, flat = library.nn.Parameter(make(2, 3)), make(10)
    optimizer = library.optim.SGD([weight], lr=0.1, momentum=0.9)
    for new in (make(2, 3), flat[2:8].view(2, 3), make(3, 2).t()):
        weight.data = new
        optimizer.zero_grad()
        weight.sin().sum().backward()
        optimizer.step()
    stepped, weight.grad, weight.data = weight.detach().clone(), None, make(5).float()
    weight.square().sum().backward()
    weight.grad.data = weight.grad.data * 2
    return stepped, flat, weight, weight.grad, weight.is_leaf


@scenario
def a_straight_through_estimator(library, make):
    x = make(4).requires_grad_()
    y = x * 3
    y.data = y.data.round()
    z = x.exp()
    z.data.clamp_(max=1)  # unnoticed, so the gradient uses the clamped values
    return y, library.autograd.grad((y * y + z).sum(), x)


@scenario
def a_function_that_writes_through_data(library, make):
    class Assign(library.autograd.Function):
        @staticmethod
        def forward(ctx, target, value, index):
            ctx.index = index
            target.data[index] = value
            return target

        @staticmethod
        def backward(ctx, grad):
            return grad, grad[ctx.index], None

    y = make(3).requires_grad_()
    stages = library.zeros(3, 3, dtype=y.dtype)
    stages = Assign.apply(stages, y.sin(), (..., 0))
    for at in (1, 2):
        stages = Assign.apply(stages, (y + stages[..., :at].matmul(make(at))).sin(), (..., at))
    return stages, library.autograd.grad(stages.matmul(make(3)).sum(), y)


@scenario
def an_adjoint_that_differentiates_within_its_backward(library, make):
    class Solve(library.autograd.Function):
        @staticmethod
        def forward(ctx, field, y, *parameters):
            for _ in range(3):
                y = y + 0.1 * field(y)
            ctx.field = field
            ctx.save_for_backward(y, *parameters)
            return y

        @staticmethod
        def backward(ctx, adjoint):
            y, *parameters = ctx.saved_tensors
            totals = [library.zeros_like(each) for each in parameters]
            for _ in range(3):
                with library.enable_grad():
                    y = y.detach().requires_grad_(True)
                    slope = ctx.field(y)
                    found = library.autograd.grad(slope, (y, *parameters), -adjoint, True, allow_unused=True)
                y, adjoint = y - 0.1 * slope, adjoint - 0.1 * found[0]
                totals = [
                    total if new is None else total - 0.1 * new for total, new in zip(totals, found[1:], strict=True)
                ]
            return None, adjoint, *totals

    field = library.nn.Sequential(library.nn.Linear(2, 4), library.nn.Tanh(), library.nn.Linear(4, 2)).double()
    field.unused, start = library.nn.Parameter(make(1)), make(5, 2).requires_grad_()
    Solve.apply(field, start, *field.parameters()).square().sum().backward()
    return grads(field), start.grad


@scenario
def layers_that_work_in_place(library, make):
    nn, x, results = library.nn, make(4, 3), []
    for kind in (nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SiLU, nn.ReLU6, nn.Hardtanh):
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3)).double()
        out = model(x)
        out += x
        activated = kind(inplace=True)(out)
        (activated * x).sum().backward()
        results.append((activated is out, out, grads(model)))
    return results


def adversarial_step(library):
    nn = library.nn
    forger = nn.Sequential(nn.ConvTranspose2d(2, 2, 2), nn.BatchNorm2d(2), nn.ReLU(True), nn.Conv2d(2, 1, 1), nn.Tanh())
    critic = nn.Sequential(nn.Conv2d(1, 2, 1), nn.LeakyReLU(0.2, inplace=True), nn.Conv2d(2, 1, 2), nn.Sigmoid())
    for_forger, for_critic = (library.optim.SGD(each.double().parameters(), 0.1, 0.5) for each in (forger, critic))
    criterion = nn.BCELoss()

    def step(real):
        critic.zero_grad()
        label = library.full((4,), 1.0, dtype=real.dtype)
        on_real = criterion(critic(real).view(-1), label)
        on_real.backward()
        fake = forger(library.randn(4, 2, 1, 1, dtype=real.dtype))
        on_fake = criterion(critic(fake.detach()).view(-1), label.fill_(0))
        on_fake.backward()
        for_critic.step()
        forger.zero_grad()
        fooled = criterion(critic(fake).view(-1), label.fill_(1))
        fooled.backward()
        for_forger.step()
        return on_real + on_fake, fooled

    return step


@scenario
def two_optimizers_and_three_backward_calls(library, make):
    step = adversarial_step(library)
    return [step(make(4, 1, 2, 2)) for _ in range(3)]


@scenario
def a_gradient_penalty(library, make):
    critic = library.nn.Sequential(library.nn.Linear(3, 4), library.nn.LeakyReLU(0.2, True), library.nn.Linear(4, 1))
    mixed = library.autograd.Variable(make(5, 3), requires_grad=True)
    scores = critic.double()(mixed)
    slopes = library.autograd.grad(scores, mixed, library.ones_like(scores), create_graph=True, only_inputs=True)[0]
    ((slopes.norm(2, dim=1) - 1) ** 2 + scores[:, 0]).mean().backward(library.tensor(-1.0, dtype=scores.dtype))
    return grads(critic)


@scenario
def assignment_to_masks_and_slices(library, make):
    x, live = make(4, 3).requires_grad_(), library.tensor([True, False, True, True])
    values = library.zeros(4, dtype=x.dtype)
    values[live] = x[live].max(1)[0]
    y = x.clone()
    y[y < 0] = 0
    y[y > 0.5] *= 2
    y[~live] = x[0].exp()
    y[:, 0::2] = x[:, 1:].sin()
    y[1:, 1] += values[:-1]
    y[range(3), [2, 0, 1]] -= 1
    y[live, 0] = -float("1e3")
    y[[0, 1]] = y[[1, 0]]
    return y, library.autograd.grad((y * make(4, 3)).sum(), x)


@scenario
def scalar_tensors_as_python_numbers(library, make):
    x, start, loss = make(6), library.tensor([1, 2]).max(), make().requires_grad_() * 2
    x[start : start + 2] = 0
    correct = (x > 0).sum()
    return (
        *(
            x[start : start + 3],
            x[:-start],
            x[::start],
            x.view(start, -1),
            library.zeros(start, 3),
            x.narrow(0, start, 1),
        ),
        *(list(range(start)), list(range(start, 5 * start, start)), "abcd"[start], [1, 2, 3][:start], [0] * int(start)),
        "%d/%5d %.3f %s %x" % (correct, start, loss.detach(), start, start),  # noqa: UP031
        f"{loss:.4f} {correct} {correct:03d} {100.0 * correct / 6:.0f}% {start:>4}",
        *(float(loss.detach()), round(loss.item(), 2), max(start, 1), start in [1, 2], sum([start, correct])),
    )


@scenario
def a_subclass_of_parameter(library, make):
    class Scaled(library.nn.Parameter):
        def __new__(cls, data, scale=1.0):
            parameter = super().__new__(cls, data, True)
            parameter.scale = scale
            return parameter

        def __deepcopy__(self, memo):
            return Scaled(self.data.clone(), self.scale)

    class Tagged(library.nn.Parameter):
        def __new__(cls, data):
            return library.Tensor._make_subclass(cls, data, True)

    class Descent(library.optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        def step(self, closure=None):
            for group in self.param_groups:
                for each in group["params"]:
                    self.state[each]["steps"] = self.state[each].get("steps", 0) + 1
                    each.data.add_(each.grad.data, alpha=-group["lr"] * getattr(each, "scale", 1))

    model = library.nn.Linear(2, 2)
    model.weight, model.bias = Scaled(make(2, 2).float(), 3.0), Tagged(make(2).float())
    optimizer, output = Descent(model.double().parameters(), 0.1), model(make(2))
    output.sum().backward()
    optimizer.step()
    twin = copy.deepcopy(model.weight)
    kinds = [type(each).__name__ for each in (*model.parameters(), output, twin, model.weight.data)]
    return list(model.parameters()), kinds, twin.scale, optimizer.state_dict()["state"]


@scenario
def a_subclass_of_tensor(library, make):
    class Labelled(library.Tensor):
        def __new__(cls, data, label):
            return library.Tensor._make_subclass(cls, data, data.requires_grad)

        def __init__(self, data, label):
            self.label = label

    class Plain(library.Tensor):
        def doubled(self):
            return self * 2

    x, y = Labelled(make(3).requires_grad_(), "cat"), make(3).requires_grad_()
    ((x * y).sum() + y.as_subclass(Plain).doubled().sum().as_subclass(Labelled)).backward()
    return x.label, x.is_leaf, x.grad, y.grad, isinstance(x, library.Tensor), Plain([1.0, 2.0]).doubled()


@scenario
def attributes_on_tensors_survive_a_pickle(library, make):
    weight = library.nn.Parameter(make(2))
    weight.no_decay = True
    twin = pickle.loads(pickle.dumps(weight))
    return twin, twin.no_decay, twin.requires_grad


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


def test_the_adversarial_step_is_replayed():
    def program(compile):
        step, make = compile(adversarial_step(rushlight), fullgraph=True), maker()
        for _ in range(5):
            yield step(make(4, 1, 2, 2))

    assert twins(program).native_calls >= 2


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    ("write", "overlaps"),
    [
        (lambda y: y.add_(y.t()), True),
        (lambda y: y[1:].sub_(y[:-1], alpha=2), True),
        (lambda y: y.div_(y[0, 1]), True),
        (lambda y: y.lerp_(y.t(), 0.5), True),
        (lambda y: y.mul_(y.view(3, 3)), False),
        (lambda y: y[0].add_(y[1]), False),
        (lambda y: y.masked_fill_(y > 4, y[0, 0]), False),
    ],
)
def test_an_operand_that_partly_overlaps_the_target_is_refused(write, overlaps, tracked):
    for library in (torch, rushlight):
        y = library.arange(9.0, requires_grad=tracked).view(3, 3) + 1
        assert isinstance(outcome(write, y), str) == overlaps
        assert not overlaps or y.flatten().tolist() == list(range(1, 10))


@pytest.mark.parametrize("name", ["relu", "relu6", "leaky_relu", "hardtanh"])
@pytest.mark.parametrize("trains", [True, False])
def test_the_curvature_of_a_piecewise_linear_network_is_zero(name, trains):
    def program(library):
        library.manual_seed(0)
        x, weight = library.randn(4, 3, requires_grad=True), library.randn(3, 3, requires_grad=trains)
        (slope,) = library.autograd.grad(getattr(library.nn.functional, name)(x @ weight).sum(), x, create_graph=True)
        (curvature,) = library.autograd.grad(slope.sum(), x, create_graph=True)
        return curvature.tolist(), curvature.requires_grad or name == "relu"

    assert program(rushlight) == program(torch)
