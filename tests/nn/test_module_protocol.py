"""Hooks, paths and pickles of modules, against PyTorch's."""

import copy
import importlib
import pickle
import subprocess
import sys

import pytest
import torch
from support.comparison import assert_same
from support.compiled import twins
from support.module_transfer import carried

import rushlight
from rushlight import nn


def same_in_both(program):
    def run(t):
        t.manual_seed(0)
        return program(t)

    assert_same(run(rushlight), run(torch))


@pytest.mark.filterwarnings("ignore:Full backward hook is firing")
@pytest.mark.parametrize("input_learns", [True, False])
def test_full_backward_hooks(input_learns):
    def program(t):
        class Pair(t.nn.Linear):
            def forward(self, x, scale, y):
                return super().forward(x * y) * scale, "text", x + self.bias[0]

        module, x, seen = Pair(3, 2), t.randn(4, 3, requires_grad=input_learns), []
        module.register_full_backward_hook(lambda _, into, out: seen.append([into, out]))
        module.register_full_backward_pre_hook(lambda _, out: (out[0] * 2, *out[1:]))
        if input_learns:
            module.register_full_backward_hook(lambda _, into, out: (-into[0], None, None), prepend=True)
        first, _, second = module(x, 3, t.randn(3))
        (first.square().sum() + second.sum()).backward()
        return [seen, x.grad, module.weight.grad]

    same_in_both(program)


@pytest.mark.filterwarnings("ignore:Using a non-full backward hook")
def test_the_older_backward_hook_allows_work_in_place():
    def program(t):
        model, seen = t.nn.Sequential(t.nn.Conv2d(1, 2, 2), t.nn.ReLU(inplace=True)), []
        model[0].register_backward_hook(lambda _, into, out: seen.append(out))
        model[1].register_backward_hook(lambda _, into, out: (into[0].clamp(min=0),))
        x = t.randn(1, 1, 3, 3, requires_grad=True)
        (model(x) * t.randn(2, 2)).sum().backward()
        with pytest.raises(RuntimeError, match="both"):
            model[0].register_full_backward_hook(print)
        return [seen, x.grad]

    same_in_both(program)


def test_global_hooks_and_those_that_are_always_called():
    def program(t):
        hooks, module, seen = t.nn.modules.module, t.nn.Linear(2, 2), []
        module.register_forward_hook(lambda *_: seen.append("own"))
        module.register_forward_hook(lambda _, args, output: seen.append(output), always_call=True)
        with (
            hooks.register_module_forward_pre_hook(lambda _, args: args[0] * 2),
            hooks.register_module_forward_hook(lambda *_: seen.append("global"), with_kwargs=True),
            hooks.register_module_full_backward_pre_hook(lambda _, out: seen.append(out)),
            hooks.register_module_full_backward_hook(lambda _, into, out: seen.append(into)),
        ):
            module(t.ones(2, requires_grad=True)).sum().backward()
        with pytest.raises(RuntimeError):
            module(t.ones(3))
        return seen

    same_in_both(program)


def test_state_dict_hooks_and_metadata():
    def program(t):
        model, seen = t.nn.Sequential(t.nn.Linear(2, 2), t.nn.BatchNorm1d(2)), []
        model[0].register_state_dict_pre_hook(lambda _, prefix, keep_vars: seen.append([prefix, keep_vars]))
        model[0].register_state_dict_post_hook(lambda _, state, prefix, meta: state.update({prefix + "more": 1}))
        model[1].register_load_state_dict_pre_hook(lambda own, _, prefix, meta, *rest: seen.append([repr(own), meta]))
        model.register_load_state_dict_post_hook(lambda _, keys: seen.append(keys.unexpected_keys.pop()))
        state = t.nn.DataParallel(model).state_dict()
        seen.append(list(state))
        t.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, "module.")
        return [repr(copy.deepcopy(model).load_state_dict(state)), seen, list(state._metadata.items())]

    same_in_both(program)


def test_buffers_submodules_and_conversions():
    def program(t):
        model = t.nn.DataParallel(2 * t.nn.Sequential(t.nn.Linear(2, 2)))
        model.kept, model.dropped = t.nn.Buffer(t.arange(2)), t.nn.Buffer(t.ones(1), persistent=False)
        model.set_submodule("module.1", t.nn.Tanh())
        with pytest.raises(AttributeError):
            model.set_submodule("module.2", t.nn.Tanh(), strict=True)
        state = list(model.share_memory().type(t.float64).state_dict().items())
        return [repr(model), state, list(model.buffers()), model(t.ones(2).double())]

    same_in_both(program)


def test_subclasses_of_module_and_parameter():
    def program(t):
        class Tagged(t.nn.Parameter):
            def __new__(cls, data, requires_grad=True):
                return super().__new__(cls, data, requires_grad)

        class Mixin:
            def __init__(self, size):
                self.size = size

        class Mixed(t.nn.Module, Mixin):
            call_super_init = True

            def _get_name(self):
                return "Renamed"

        module = Mixed(3)
        module.weight = Tagged(t.ones(module.size))
        with pytest.raises(TypeError):
            t.nn.Module(3)
        clone = copy.deepcopy(module).double()
        return [repr(clone), type(clone.weight).__name__, list(clone.parameters())]

    same_in_both(program)


def test_a_compiled_step_follows_backward_and_global_hooks():
    def program(compile):
        module = nn.Linear(2, 2)

        def step(x):
            x = x.detach().requires_grad_()
            return rushlight.autograd.grad(module(x).square().sum(), x)

        step = compile(step)
        yield from (step(rushlight.randn(2)) for _ in range(3))
        with module.register_full_backward_hook(lambda _, into, out: (into[0] * 2,)):
            yield from (step(rushlight.randn(2)) for _ in range(4))
        yield from (step(rushlight.randn(2)) for _ in range(3))
        with nn.modules.module.register_module_forward_hook(lambda _, args, output: output + 1):
            yield step(rushlight.randn(2))

    assert twins(program).native_calls >= 4


def test_a_module_compiles_in_place():
    module, x = nn.Linear(2, 2), rushlight.ones(2)
    expected = module(x)
    module.compile(fullgraph=True)
    for _ in range(4):
        assert_same(module(x), expected)
    assert module._compiled_call_impl.stats.native_calls > 0
    assert_same(pickle.loads(pickle.dumps(module))(x), expected)
    module.register_forward_hook(lambda _, args, output: -output)
    assert_same(module(x), -expected)


def test_every_class_has_pytorchs_path():
    for name in nn.__all__:
        if isinstance(ours := getattr(nn, name), type) and issubclass(ours, nn.Module):
            assert ours.__module__ == getattr(torch.nn, name).__module__.replace("torch", "rushlight")
            assert getattr(importlib.import_module(ours.__module__), name) is ours


def test_scripts_import_from_those_paths():
    script = """
import rushlight.compat; rushlight.compat.install()
import torch.nn.parallel
from torch.nn.common_types import _size_2_t
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.loss import _Loss
from torch.nn.modules.utils import _pair
from torch.nn.utils.weight_norm import WeightNorm
from torch.optim.rmsprop import RMSprop
from torch.utils.hooks import RemovableHandle
from torch import nn
assert isinstance(nn.Tanh().register_forward_hook(print), RemovableHandle) and _size_2_t == int | tuple[int, int]
assert issubclass(nn.BatchNorm2d, _BatchNorm) and not issubclass(nn.InstanceNorm2d, _BatchNorm) and _pair(3) == (3, 3)
assert isinstance(nn.utils.weight_norm(nn.Conv1d(1, 1, 1)), _ConvNd) and issubclass(nn.NLLLoss, _Loss)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


PICKLED = [
    lambda nn: nn.Sequential(
        nn.Linear(4, 4), nn.ReLU6(), nn.BatchNorm1d(4), nn.Dropout(), nn.LayerNorm(4), nn.Flatten()
    ),
    lambda nn: nn.Sequential(nn.Conv1d(4, 2, 2, padding=1, padding_mode="reflect"), nn.MaxPool1d(2), nn.GELU()),
    lambda nn: nn.Sequential(nn.ConvTranspose1d(4, 2, 2), nn.AvgPool1d(2), nn.InstanceNorm1d(2), nn.Softmax(1)),
    lambda nn: nn.LSTM(4, 3, 2, bidirectional=True),
    lambda nn: nn.RNN(4, 3, bias=False),
    lambda nn: nn.DataParallel(nn.TransformerEncoderLayer(4, 2, 4, activation="gelu")),
    lambda nn: nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 1),
]


@pytest.mark.parametrize(("source", "target"), [(rushlight, torch), (torch, rushlight)], ids=["to", "from"])
@pytest.mark.parametrize("make", PICKLED)
def test_a_pickled_module_runs_in_the_other_library(make, source, target):
    source.manual_seed(0)
    module, x = make(source.nn).eval(), source.randn(2, 4, 4)
    module.register_parameter("tied", next(module.parameters()))
    arrived = carried(module, source, target)
    assert repr(arrived) == repr(module) and len(list(arrived.parameters())) == len(list(module.parameters()))
    assert_same(arrived(target.from_numpy(x.numpy())), module(x))


def test_a_convolution_built_on_the_private_base():
    def program(t):
        return repr(t.nn.modules.conv._ConvNd(2, 4, (3, 3), (1, 1), (0, 0), (2, 2), False, (0, 0), 1, True, "zeros"))

    assert program(rushlight) == program(torch)


def test_a_compiled_call_follows_attributes_whose_names_are_computed():
    def program(compile):
        rnn, listed = nn.GRU(2, 2).requires_grad_(False), nn.ParameterList([1.0])
        del rnn.weight_hh_l0  # as weight dropping does
        call = compile(lambda x: rnn(x)[0] * listed[0])
        for change in range(3):
            if change == 2:
                listed[0] = 3.0
            else:
                rnn.weight_hh_l0 = rushlight.randn(6, 2)
            yield from (call(rushlight.randn(3, 2)) for _ in range(4))

    assert twins(program).native_calls > 0


def test_an_older_pickle_gains_the_newer_tables():
    old = {"_parameters": {}, "_buffers": {}, "_modules": {}, "training": True, "_non_persistent_buffers_set": set()}
    hooks = {"_forward_pre_hooks": {}, "_forward_hooks": {0: lambda *args: len(args)}, "_hooks_with_kwargs": {0: True}}
    module = object.__new__(nn.Identity)
    module.__setstate__(old | hooks)
    assert module(0) == 4 and module.state_dict() == {}


def test_a_handle_can_be_made_for_any_dict_of_hooks():
    hooks, options = {}, {}
    with rushlight.utils.hooks.RemovableHandle(hooks, extra_dict=[options]) as handle:
        hooks[handle.id], options[handle.id] = print, True
        copied_hooks, copied = copy.deepcopy((hooks, handle))
        copied.remove()
        assert hooks and not copied_hooks
    assert not hooks and not options


def test_a_layers_weight_is_whatever_its_table_an_attribute_or_getattr_says():
    class Doubled(nn.Linear):
        def __getattr__(self, name):
            found = super().__getattr__(name)
            return found * 2 if name == "weight" else found

    layer, other = nn.Linear(2, 2), nn.Parameter(rushlight.ones(2, 2))
    layer._parameters["weight"] = other
    assert layer.weight is other
    vars(layer)["weight"] = shadow = rushlight.zeros(2, 2)
    assert layer.weight is shadow
    del vars(layer)["weight"], layer.weight
    assert not hasattr(layer, "weight")
    assert "weight" not in dir(layer)
    layer.register_buffer("weight", shadow)
    assert layer.weight is shadow
    assert dir(layer).count("weight") == 1
    doubled = Doubled(2, 2)
    assert rushlight.equal(doubled.weight, doubled._parameters["weight"] * 2)
