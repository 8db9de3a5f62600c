"""What users change between two steps. Most draw from a few values, so that an earlier state comes back."""

import copy
import types

import numpy as np
from fuzz import stateful_training
from fuzz.stateful_training import ACTIVATIONS, CRITERIA, WIDTH

import rushlight as rl
from rushlight import nn
from rushlight.nn.utils import parametrizations, parametrize
from rushlight.optim.optimizer import register_optimizer_step_post_hook

CHANGES = []


def change(function):
    CHANGES.append(function)
    return function


def a_group(training, random):
    return random.choice(training.optimizer.param_groups)


def a_parameter(training, random):
    return random.choice(list(training.model.parameters()))


def a_layer(training, random):
    return random.choice([training.model.first, training.model.head])


def another(current, values, random):
    return random.choice([each for each in values if each != current])


def attribute(owner_of, name, values):
    def set_attribute(training, random):
        owner = owner_of(training)
        setattr(owner, name, another(getattr(owner, name), values, random))

    set_attribute.__name__ = name
    change(set_attribute)


attribute(lambda training: training.model, "gain", [1.0, 2.0, 2])
attribute(lambda training: training.model, "remembers", [False, True])
attribute(lambda training: training.model.dropout, "p", [0.0, 0.25, 0.5])
attribute(lambda training: training.config, "criterion", CRITERIA)
attribute(lambda training: training.config, "clip", [None, 0.1, 0.5])
attribute(lambda training: training.config, "penalty", [0.0, 0.1])
attribute(lambda training: training.config, "set_to_none", [False, True])
attribute(lambda training: training.feed, "size", [3, 5])
attribute(lambda training: training.feed, "is_short", [False, True])
attribute(lambda training: training.feed, "strides", ["contiguous", "transposed", "stepped"])
attribute(lambda training: training.feed, "aliasing", ["apart", "same", "overlapping", "neighbouring", "buffer"])
attribute(lambda training: training.feed, "dtype", [np.float32, np.float64])
attribute(lambda training: training.feed, "needs_grad", [False, True])
attribute(lambda training: training.feed, "bad_label", [False, True])
attribute(lambda training: training.feed, "temperature", [1.0, 2.0])
attribute(lambda training: training.feed, "accumulation", [1, 2])
attribute(lambda training: training, "is_logging", [False, True])
attribute(lambda training: stateful_training, "LOSS_SCALE", [1.0, 0.5])


@change
def learning_rate(training, random):
    a_group(training, random)["lr"] = random.choice([random.uniform(0.01, 0.1), 0, np.float64(0.02)])


@change
def optimizer_setting(training, random):
    settings = {
        "betas": (random.uniform(0.5, 0.9), random.uniform(0.8, 0.99)),
        "momentum": random.choice([0, 0.5, 0.8]),
        "weight_decay": random.choice([0, 0.1, 0.2]),
        "maximize": random.random() < 0.5,
        "eps": random.uniform(0.01, 0.1),
        "rho": random.uniform(0.5, 0.9),
        "etas": (random.uniform(0.3, 0.6), 1.1),
    }
    group = a_group(training, random)
    name = random.choice([each for each in settings if each in group])
    group[name] = settings[name]


@change
def new_group(training, random):
    layer = nn.Linear(WIDTH, WIDTH, bias=False).to(training.model.offset.dtype)
    training.model.extras.append(layer)
    training.optimizer.add_param_group({"params": layer.parameters(), "lr": 0.02})
    training.schedule = None


@change
def new_optimizer(training, random):
    training.optimizer = training.make_optimizer(training.model.parameters(), lr=0.03)
    training.schedule = training.make_schedule and training.make_schedule(training.optimizer)


@change
def cleared_optimizer_state(training, random):
    state = training.optimizer.state
    state.clear() if random.random() < 0.5 else state.pop(a_parameter(training, random), None)


@change
def frozen(training, random):
    if random.random() < 0.5:
        a_layer(training, random).requires_grad_(random.random() < 0.3)
    else:
        parameter = a_parameter(training, random)
        parameter.requires_grad = not parameter.requires_grad


@change
def train_or_eval(training, random):
    module = random.choice([training.model, training.model, training.model.norm, training.model.dropout])
    module.train(not module.training)


@change
def replaced_child(training, random):
    training.model.activation = another(type(training.model.activation), ACTIVATIONS, random)()


@change
def attribute_round_setattr(training, random):
    vars(training.model).update(gain=another(training.model.gain, [1.0, 0.5], random))


@change
def replaced_method(training, random):
    kind = type(training.model.activation)
    if (original := kind.forward) is not _sine:
        kind.forward = _sine
        training.handles.append(types.SimpleNamespace(remove=lambda: setattr(kind, "forward", original)))


def _sine(module, x):
    return x.sin()


@change
def replaced_parameter(training, random):
    model = training.model
    if not any(map(parametrize.is_parametrized, (model.first, model.head))):
        is_tied = random.random() < 0.5
        model.head.weight = model.first.weight if is_tied else nn.Parameter(training.random_tensor(WIDTH, WIDTH))


@change
def replaced_buffer(training, random):
    training.model.offset = training.random_tensor(WIDTH)


@change
def replaced_memory(training, random):
    training.model.memory = random.choice([None, training.random_tensor(WIDTH)])


def _damped(module, inputs, output):
    return output * 0.9 if isinstance(output, rl.Tensor) else output


@change
def module_hook(training, random):
    layer = a_layer(training, random)
    register, hook = random.choice(
        [
            (layer.register_forward_hook, lambda module, inputs, output: output * 0.5),
            (layer.register_forward_pre_hook, lambda module, inputs: inputs[0].sin()),
            (training.model.activation.register_full_backward_pre_hook, lambda module, grads: (grads[0] * 2,)),
            (nn.modules.module.register_module_forward_hook, _damped),
        ]
    )
    training.handles.append(register(hook))


@change
def gradient_hook(training, random):
    def halve(parameter):
        parameter.grad.mul_(0.5)

    parameter = a_parameter(training, random)
    if parameter.requires_grad and random.random() < 0.5:
        training.handles.append(parameter.register_hook(lambda grad: grad.tanh() * 2))
    elif parameter.requires_grad:
        training.handles.append(parameter.register_post_accumulate_grad_hook(halve))


@change
def optimizer_hook(training, random):
    def shrink(optimizer, args, kwargs):
        optimizer.param_groups[0]["params"][0].data.mul_(0.9)

    own = training.optimizer.register_step_pre_hook, training.optimizer.register_step_post_hook
    training.handles.append(random.choice([*own, register_optimizer_step_post_hook])(shrink))


@change
def removed_hook(training, random):
    if training.handles:
        training.handles.pop(random.randrange(len(training.handles))).remove()


class Squashed(nn.Module):
    def forward(self, weight):
        return weight.tanh()


@change
def parametrization(training, random):
    layer = a_layer(training, random)
    if parametrize.is_parametrized(layer):
        parametrize.remove_parametrizations(layer, "weight")
    else:
        squash = lambda layer: parametrize.register_parametrization(layer, "weight", Squashed())  # noqa: E731
        random.choice([squash, parametrizations.weight_norm, parametrizations.spectral_norm])(layer)
    if random.random() < 0.5:
        new_optimizer(training, random)


@change
def loaded_weights(training, random):
    weights = {
        name: each * 0.5 if each.is_floating_point() else each for name, each in training.model.state_dict().items()
    }
    training.model.load_state_dict(weights, assign=random.random() < 0.3)


@change
def loaded_optimizer_state(training, random):
    saved = copy.deepcopy(training.optimizer.state_dict())
    for state in saved["state"].values():
        for name in state.keys() - {"step"}:
            state[name] = state[name] * 0.5
    saved["param_groups"][0]["lr"] = random.uniform(0.01, 0.1)
    training.optimizer.load_state_dict(saved)


@change
def rebound_data(training, random):
    parameter = a_parameter(training, random)
    values = training.random_tensor(*parameter.shape)
    parameter.data = values.t() if random.random() < 0.3 and values.shape == (WIDTH, WIDTH) else values


@change
def written_parameter(training, random):
    parameter = a_parameter(training, random)
    if random.random() < 0.5:
        parameter.data.mul_(0.5)
    else:
        parameter.detach().numpy()[0] = 0.25


@change
def model_dtype(training, random):
    if not training.takes_signs:
        training.model.to(another(training.model.offset.dtype, [rl.float32, rl.float64], random))
        training.is_exact = False
        new_optimizer(training, random)


@change
def touched_gradient(training, random):
    parameter, choice = a_parameter(training, random), random.randrange(4)
    if choice == 0:
        parameter.grad = None
    elif choice == 1:
        parameter.grad = training.random_tensor(*parameter.shape)
    elif parameter.grad is not None:
        training.kept.append(parameter.grad if choice == 2 else parameter.grad.mul_(2)[:1])


@change
def closure_value(training, random):
    training.set_smoothing(random.choice([0.5, 0.25]))


@change
def global_tensor(training, random):
    stateful_training.TARGET_SHIFT = random.choice([None, training.random_tensor(WIDTH), training.model.offset])


@change
def config_item(training, random):
    config = training.config
    holder, key = random.choice([(config.weights, 0), (config.weights[1], "extra"), (config.mask, 1)])
    holder[key] = another(holder[key], [1.0, 0.5], random)


@change
def seed(training, random):
    rl.manual_seed(random.randrange(3))


@change
def evaluation(training, random):
    with rl.no_grad():
        training.kept.append(training.model(training.random_tensor(3, WIDTH)))
