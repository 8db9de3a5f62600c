"""Python state that a compiled function reads is guarded, and what it changes is repeated."""

import collections
import dataclasses
import enum
import functools
import operator
import os
import threading
import types
import weakref
from unittest import mock

import numpy as np
import pytest
from support.compiled import outcome, twins

import rushlight as rl
from rushlight import nn

SCALE = 1.0


class Plain:
    shared = 1.0

    @property
    def doubled(self):
        return self.hidden * 2


class Slotted:
    __slots__ = ("scale",)


@dataclasses.dataclass
class Config:
    scale: float = 1.0


def a_global():
    return lambda: SCALE, lambda value: globals().update(SCALE=value)


def a_cell():
    scale = None

    def assign(value):
        nonlocal scale
        scale = value

    return lambda: scale, assign


def a_default():
    def read(scale=None):
        return scale

    return read, lambda value: setattr(read, "__defaults__", (value,))


def an_attribute_chain():
    config = types.SimpleNamespace(inner=Config())
    return lambda: config.inner.scale, lambda value: setattr(config.inner, "scale", value)


def a_slot():
    holder = Slotted()
    return lambda: holder.scale, lambda value: setattr(holder, "scale", value)


def a_class_attribute():
    class Derived(Plain):
        pass

    holder = Derived()
    return lambda: holder.shared, lambda value: setattr(Derived if value < 2 else holder, "shared", value)


def a_property():
    holder = Plain()
    return lambda: holder.doubled, lambda value: setattr(holder, "hidden", value)


def an_attribute_that_appears():
    return appearing_on(Plain())


def appearing_on(holder):
    return lambda: getattr(holder, "extra", 1.0), lambda value: value == 1 or setattr(holder, "extra", value)


def one_that_appears_on_a_python_module():
    return appearing_on(types.ModuleType("settings"))


def one_that_appears_on_a_thread():
    return appearing_on(threading.local())


def one_that_appears_on_a_function():
    def read():
        return getattr(read, "extra", 1.0)

    return read, appearing_on(read)[1]


def a_metaclass_attribute():
    metaclass = type("Meta", (type,), {})
    kind = metaclass("Kind", (), {})
    return lambda: kind.scale, lambda value: setattr(metaclass, "scale", value)


def a_weak_table():
    key, table = Plain(), weakref.WeakKeyDictionary()
    return lambda: table[key], lambda value: table.update({key: value})


def a_record():
    array = np.zeros(2, [("scale", "f4")])
    record = array[0]
    return lambda: float(record["scale"]), array["scale"].fill


def a_computed_name():
    holder, number = Plain(), 7
    return lambda: getattr(holder, f"field{number}"), lambda value: setattr(holder, "field7", value)


def an_attribute_getter():
    holder, getter = Plain(), operator.attrgetter("unnamed")
    return lambda: getter(holder), lambda value: setattr(holder, "unnamed", value)


def an_attribute_getter_made_inside():
    holder, number = Plain(), 7
    return lambda: operator.attrgetter(f"field{number}")(holder), lambda value: setattr(holder, "field7", value)


def a_partial_of_getattr():
    holder = Plain()
    read = functools.partial(getattr, holder, "unnamed")
    return lambda: read(), lambda value: setattr(holder, "unnamed", value)


def a_class_pattern():
    config = Config()

    def read():
        match config:
            case Config(first):
                return first

    return read, lambda value: setattr(config, "scale", value)


def an_enums_member():
    member = enum.Enum("Stage", "WARM").WARM
    return lambda: member.scale, lambda value: setattr(member, "scale", value)


def a_view_of_a_dict():
    table = {}
    values = table.values()
    return lambda: sum(values), lambda value: table.update(only=value)


def the_keys_of_a_proxy():
    table = {}
    proxy = types.MappingProxyType(table)
    return lambda: sum(proxy), lambda value: (table.clear(), table.update({value: None}))


def a_dataclass_read_as_a_whole():
    config = Config()
    return lambda: dataclasses.astuple(config)[0], lambda value: setattr(config, "scale", value)


def a_nested_item():
    table = {"rows": [(0, {"scale": None})]}
    return lambda: table["rows"][0][1]["scale"], lambda value: table["rows"][0][1].update(scale=value)


def a_growing_deque():
    values = collections.deque()
    return lambda: sum(values), values.append


def a_set():
    values = set()
    return lambda: len(values), values.add


def an_array():
    array = np.zeros(3)
    return lambda: float(array[1]), array.fill


def an_array_made_a_tensor():
    array = np.zeros(2, np.float32)
    return lambda: rl.from_numpy(array), array.fill


def a_replaced_function():
    holder = Plain()
    return lambda: holder.function(), lambda value: setattr(holder, "function", functools.partial(abs, value))


def a_python_module():
    module = types.ModuleType("settings")
    return lambda: module.scale, lambda value: setattr(module, "scale", value)


def an_environment_variable():
    return lambda: float(os.environ["COMPILE_TEST"]), lambda value: os.environ.update(COMPILE_TEST=str(value))


def a_list_held_by_a_module():
    module = nn.Module()
    module.scales = [None]
    return lambda: module.scales[0], lambda value: module.scales.__setitem__(0, value)


def a_modules_dict():
    module = nn.LeakyReLU()
    return lambda: module(-rl.ones(2)), lambda value: vars(module).update(negative_slope=value)


def the_class_of_a_parametrized_module():
    class Scaled(nn.Linear):
        def forward(self, x):
            return x * self.shared

    module = nn.utils.parametrizations.weight_norm(Scaled(1, 1))
    return lambda: module(1.0), lambda value: setattr(Scaled, "shared", value)


def a_rebound_buffer():
    module = nn.Module()
    module.register_buffer("total", None)
    return lambda: module.total, lambda value: setattr(module, "total", rl.tensor(value))


def a_table_of_a_module():
    module = nn.Linear(1, 1)
    return lambda: module.bias.detach(), lambda value: module._parameters.update(bias=rl.tensor([value]))


def a_tensors_attribute():
    tensor = rl.ones(1)
    return lambda: tensor.scale, lambda value: setattr(tensor, "scale", value)


def a_tensors_data():
    tensor = rl.ones(1)
    return lambda: tensor, lambda value: setattr(tensor, "data", rl.tensor([value]))


def only_a_tensors_shape():
    tensor = rl.ones(1)
    return lambda: len(tensor), lambda value: setattr(tensor, "data", rl.ones(int(value)))


def a_closure_under_a_transform():
    read, assign = a_cell()
    scaled = rl.vmap(lambda x: x * read())
    return lambda: scaled(rl.ones(2)), assign


PLACES = [
    *(a_global, a_cell, a_default, an_attribute_chain, a_slot, a_class_attribute, a_property),
    *(an_attribute_that_appears, a_computed_name, a_dataclass_read_as_a_whole, a_nested_item, a_growing_deque),
    *(a_set, an_array, an_array_made_a_tensor, a_replaced_function, a_python_module, an_environment_variable),
    *(a_list_held_by_a_module, a_rebound_buffer, a_table_of_a_module, a_tensors_attribute, a_tensors_data),
    *(only_a_tensors_shape, a_closure_under_a_transform),
    *(an_attribute_getter, an_attribute_getter_made_inside, a_partial_of_getattr, a_class_pattern, an_enums_member),
    *(a_view_of_a_dict, the_keys_of_a_proxy, a_modules_dict, the_class_of_a_parametrized_module),
    *(one_that_appears_on_a_python_module, one_that_appears_on_a_thread, one_that_appears_on_a_function),
    *(a_metaclass_attribute, a_weak_table, a_record),
]


@pytest.mark.parametrize("place", PLACES)
def test_a_change_is_noticed(place, monkeypatch):
    monkeypatch.setenv("COMPILE_TEST", "")

    def program(compile):
        read, assign = place()
        function = compile(lambda x: x * read())
        for value in (1.0, 3.0):
            assign(value)
            for _ in range(4):
                yield function(rl.ones(2))

    assert twins(program).native_calls >= 4


@pytest.mark.parametrize(("kind", "name"), [(nn.Tanh, "forward"), (nn.Tanh, "__call__"), (nn.Module, "__call__")])
def test_a_method_that_is_replaced_on_one_of_our_classes(kind, name):
    def program(compile):
        function = compile(nn.Sequential(nn.Tanh()))
        yield [function(rl.ones(2)) for _ in range(4)]
        with mock.patch.object(kind, name, lambda self, x: x * 3):
            yield [function(rl.ones(2)) for _ in range(4)]
        yield function(rl.ones(2))

    assert twins(program).native_calls >= 4


def test_the_default_for_validating_distributions(monkeypatch):
    def program(compile):
        function = compile(lambda scale: rl.distributions.Normal(0.0, scale).variance)
        for validates in (False, True):
            monkeypatch.setattr(rl.distributions.Distribution, "_validate_args", validates)
            yield [outcome(function, -rl.ones(2)) for _ in range(4)]

    assert twins(program).native_calls == 2


@pytest.mark.parametrize(
    "read",
    [
        lambda optimizer, key="lr": optimizer.param_groups[0][key] * 2,
        lambda optimizer: [str(v) for k, v in optimizer.param_groups[0].items() if k != "params"],
        lambda optimizer: dict(optimizer.param_groups[0], params=None),
        lambda optimizer: str(optimizer.state_dict()),
        lambda optimizer: repr(optimizer),
    ],
)
def test_an_optimizers_setting_under_a_computed_key(read):
    def program(compile):
        weight = rl.ones(2, requires_grad=True)
        optimizer = rl.optim.SGD([weight], lr=1.0)

        @compile
        def step():
            optimizer.zero_grad()
            weight.sum().backward()
            optimizer.step()
            return read(optimizer)

        for rate in (2.0, 3.0):
            optimizer.param_groups[0]["lr"] = rate
            yield [step() for _ in range(4)], weight

    assert twins(program).native_calls >= 4


def test_computed_names_and_listed_dicts_leave_the_learning_rate_free():
    def program(compile):
        helpers, weight = Plain(), rl.ones(2, requires_grad=True)
        helpers.loss_of = rl.square
        optimizer = rl.optim.SGD([weight], lr=0.1)

        @compile
        def step(name):
            optimizer.zero_grad()
            losses = {name: getattr(helpers, name)(weight).sum()}
            sum(losses.values()).backward()
            nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 5.0)
            optimizer.step()

        for call in range(12):
            helpers.loss_of = rl.square if call < 8 else rl.exp
            optimizer.param_groups[0]["lr"] *= 0.9
            yield step("loss_of"), weight

    assert twins(program).native_calls == 8


def test_what_the_code_does_not_name_may_change():
    class Trainer(nn.Module):
        def forward(self, x):
            return x * self.scale

    def program(compile):
        trainer = Trainer()
        trainer.history = []
        function = compile(trainer)
        for step in range(6):
            trainer.scale, trainer.iteration = float("2.5"), step
            trainer.history.append(step)
            yield function(rl.ones(2))

    assert twins(program).native_calls == 4


def test_a_tensor_that_varies_becomes_an_argument():
    def program(compile):
        batch = None
        function = compile(lambda: batch["x"] * batch["y"])
        for _ in range(7):
            batch = {"x": rl.randn(3), "y": rl.randn(3)}
            yield function()

    stats = twins(program)
    assert (stats.native_calls >= 4, stats.compiles) == (True, 1)


def test_a_variable_that_is_also_the_argument_for_a_while():
    def program(compile):
        latest = None
        function = compile(lambda x: x - 2 * latest)
        for _ in range(5):
            latest = rl.randn(3)
            yield function(latest)
        yield function(rl.randn(3))

    twins(program)


def test_rebound_tensors_are_replayed():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", rl.zeros(3))
            self.state, self.log = None, {}

        def forward(self, x):
            first, second = self.state or (x, x)
            self.state = (second + x).tanh(), first
            self.mean = 0.9 * self.mean + 0.1 * x
            self.log["last"] = x.sum()
            return first * self.mean

    def program(compile):
        module = Recurrent()
        function, reader = compile(module), compile(lambda: module.mean * 1)
        for _ in range(10):
            yield function(rl.randn(3)), module.state, module.mean, module.log, reader()

    assert twins(program).native_calls >= 6


def test_a_mode_that_each_function_sets():
    def program(compile):
        dropout = nn.Dropout(0.5)
        train, evaluate = compile(lambda x: dropout.train()(x)), compile(lambda x: dropout.eval()(x))
        for _ in range(6):
            yield train(rl.ones(20)), dropout.training, evaluate(rl.ones(20)), dropout.training

    assert twins(program).native_calls >= 3


def test_a_cache_that_is_filled_once_for_each_shape():
    def program(compile):
        ramp = functools.lru_cache(lambda size: rl.arange(size) * 2)
        function = compile(lambda x: x + ramp(len(x)))
        for size in (2, 3):
            for _ in range(5):
                yield function(rl.ones(size))

    assert twins(program).native_calls >= 4
