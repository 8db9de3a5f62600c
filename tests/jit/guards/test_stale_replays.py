"""A replay is never stale: guards notice a change, or the call is not replayed."""

import abc
import collections
import contextvars
import copy
import ctypes
import decimal
import functools
import importlib
import inspect
import io
import math
import multiprocessing
import operator
import os
import sys
import types
import typing
import warnings
from unittest import mock

import numpy as np
import pytest
from support.compiled import twins

import rushlight as rl
from rushlight import nn

VARIABLE = "RUSHLIGHT_GUARD_TEST"
SCALE = 1.0


class Plain:
    pass


@pytest.fixture(autouse=True)
def restored_globals():
    threads = rl.get_num_threads()
    with mock.patch.dict(os.environ), mock.patch.dict(globals()):
        yield
    sys.modules.pop("guard_test_settings", None)
    rl.set_num_threads(threads)


def set_variable(value):
    os.environ[VARIABLE] = str(value)


def set_global(value):
    globals()["SCALE"] = value


def installed_module():
    module = sys.modules["guard_test_settings"] = types.ModuleType("guard_test_settings")
    return module, functools.partial(setattr, module, "scale")


def getenv():
    return lambda: float(os.getenv(VARIABLE)), set_variable


def expanded_path():
    return lambda: float(os.path.expandvars(f"${VARIABLE}")), set_variable


def a_cleared_cache():
    cached = functools.lru_cache(lambda: float(os.environ[VARIABLE]))
    return cached, lambda value: (set_variable(value), cached.cache_clear())


def a_cache_that_was_filled_again():
    state = Plain()
    cached = functools.cache(lambda: state.scale)
    return cached, lambda value: (setattr(state, "scale", value), cached.cache_clear(), cached())


def a_list_in_a_cache():
    cached = functools.lru_cache(lambda: [0.0])
    return lambda: cached()[0], lambda value: cached().__setitem__(0, value)


def the_number_of_threads():
    return rl.get_num_threads, lambda value: rl.set_num_threads(int(value))


def a_switch():
    return lambda: 1 + rl.backends.cudnn.benchmark, lambda value: setattr(rl.backends.cudnn, "benchmark", value == 3)


def a_constant_of_a_library():
    return lambda: math.guard_test, functools.partial(setattr, math, "guard_test")


def an_import_inside():
    def read():
        from guard_test_settings import scale

        return scale

    return read, installed_module()[1]


def a_module_imported_inside():
    def read():
        import guard_test_settings as settings

        return (lambda: settings.scale)()

    return read, installed_module()[1]


def a_builtin():
    namespace = {"__builtins__": {}}
    return eval("lambda: scale", namespace), lambda value: namespace["__builtins__"].update(scale=value)


def a_new_attribute_of_a_module():
    module = nn.Identity()
    return lambda: getattr(module, "scale", 1.0), lambda value: value == 1 or vars(module).update(scale=value)


def another_dict_of_an_instance():
    holder = Plain()
    return lambda: holder.scale, lambda value: setattr(holder, "__dict__", {"scale": value})


def another_class():
    holder = Plain()
    return lambda: holder.scale, lambda value: setattr(holder, "__class__", type("Other", (), {"scale": value}))


def other_bases():
    holder = type("Derived", (Plain,), {})()
    return lambda: holder.scale, lambda value: setattr(type(holder), "__bases__", (type("B", (), {"scale": value}),))


def a_hook_put_in_its_table():
    module = nn.Identity()
    return lambda: module(1.0), lambda value: value == 1 or module._forward_hooks.update({9: lambda *_: value})


def a_global_hook():
    module, handle = nn.Identity(), nn.modules.module.register_module_forward_hook(lambda *_: 5.0)
    return lambda: module(1.0), lambda value: value > 1 and handle.remove()


def reordered_children():
    model = nn.Sequential(nn.ReLU(), nn.Sigmoid())
    return lambda: model(-rl.ones(2)), lambda value: model._modules.update(
        {"0": model._modules.pop("0")} if value > 1 else {}
    )


def a_reordered_ordered_dict():
    table = collections.OrderedDict(a=2.0, b=5.0)
    return lambda: next(iter(table.values())), lambda value: table.move_to_end("a", last=value > 1)


def a_default_factory():
    table = collections.defaultdict()
    return lambda: table.default_factory(), lambda value: setattr(table, "default_factory", lambda: value)


def a_method_of_tensor():
    def assign(value):
        rl.Tensor.guard_test = lambda self: self * value

    return lambda: rl.ones(2).guard_test(), assign


def a_private_method_of_ours():
    module = nn.Conv1d(1, 1, 1)
    derived = module.__class__ = type("Derived", (nn.Conv1d,), {})
    return lambda: module(rl.ones(1, 2))[0], lambda value: setattr(derived, "_conv_forward", lambda *_: [value])


def a_format_field():
    holder, template = Plain(), "{0.%s}" % "hidden"  # noqa: UP031
    return lambda: float(template.format(holder)), lambda value: setattr(holder, "hidden", value)


def a_printed_namespace():
    holder = types.SimpleNamespace()
    return lambda: float(repr(holder)[-4:-1]), lambda value: setattr(holder, "hidden", value)


def a_copy():
    holder = Plain()
    return lambda: sum(vars(copy.copy(holder)).values()), lambda value: setattr(holder, "hidden", value)


def getattr_under_another_name():
    holder, tools = Plain(), {"get": getattr}
    return lambda: tools["get"](holder, "neddih"[::-1]), lambda value: setattr(holder, "hidden", value)


def a_registered_class():
    base, holder = abc.ABCMeta("Base", (), {}), Plain()
    return lambda: 1 + isinstance(holder, base), lambda value: value > 1 and base.register(Plain)


def a_context_variable():
    variable = contextvars.ContextVar("scale")
    return variable.get, variable.set


def a_bytearray():
    data = bytearray(1)
    return lambda: data[0], lambda value: data.__setitem__(0, int(value))


def a_wrapped_module():
    module = nn.LeakyReLU()
    wrapped = rl.no_grad()(module)
    return lambda: wrapped(-rl.ones(2)), functools.partial(setattr, module, "negative_slope")


def a_default_of_a_function_in_a_registry():
    class Scale(rl.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale=[0.0]):  # noqa: B006
            return x * scale[0]

    return lambda: Scale.apply(rl.ones(2)), lambda value: Scale.forward.__defaults__[0].__setitem__(0, value)


def an_attribute_of_a_generator():
    generator = rl.Generator()
    return lambda: generator.scale, functools.partial(setattr, generator, "scale")


def an_instance_that_is_its_own_dict():
    class Options(dict):
        def __init__(self):
            self.__dict__ = self

    options = Options()
    return lambda: sum(options.values()), functools.partial(setattr, options, "unnamed")


def a_printed_layer():
    layer = nn.LeakyReLU()
    return lambda: len(repr(layer)), lambda value: setattr(layer, "negative_slope", 10**value)


def the_name_of_a_class():
    kind = type("Kind", (), {})
    return lambda: len(kind.__name__), lambda value: setattr(kind, "__name__", "a" * int(value))


def the_name_of_a_function():
    def function():
        pass

    return lambda: len(function.__name__), lambda value: setattr(function, "__name__", "a" * int(value))


def the_annotations_of_a_class():
    kind = type("Kind", (), {"__annotations__": {}})
    return lambda: len(kind.__annotations__), lambda value: kind.__annotations__.update({str(value): int})


def the_default_of_a_context_variable():
    variable = contextvars.ContextVar("scales", default=(scales := [0.0]))
    return lambda: variable.get()[0], functools.partial(scales.__setitem__, 0)


def another_context():
    variable, context = contextvars.ContextVar("scale"), contextvars.Context()
    return lambda: context.run(variable.get), lambda value: context.run(variable.set, value)


def the_arguments_of_an_error():
    error = ValueError()
    return lambda: error.args[0], lambda value: setattr(error, "args", (value,))


def an_object_in_a_structured_array():
    records = np.zeros(1, [("scales", object)])
    records["scales"][0] = scales = [0.0]
    return lambda: records["scales"][0][0], functools.partial(scales.__setitem__, 0)


def the_getattr_of_a_python_module():
    module = types.ModuleType("lazy")
    return lambda: module.scale, lambda value: setattr(module, "__getattr__", lambda name: value)


def a_protocol_with_data():
    @typing.runtime_checkable
    class Scaled(typing.Protocol):
        scale: float

    state = Plain()
    return lambda: isinstance(state, Scaled), lambda value: value > 1 and setattr(state, "scale", value)


def the_check_for_nan():
    return rl.is_anomaly_check_nan_enabled, lambda value: rl.set_anomaly_enabled(False, value > 1)


NOTICED = [
    *(the_name_of_a_class, the_name_of_a_function, the_annotations_of_a_class, the_default_of_a_context_variable),
    *(another_context, the_arguments_of_an_error, an_object_in_a_structured_array, the_getattr_of_a_python_module),
    *(a_protocol_with_data, the_check_for_nan),
    *(getenv, expanded_path, a_cleared_cache, a_cache_that_was_filled_again, a_list_in_a_cache, the_number_of_threads),
    *(a_switch, a_constant_of_a_library, an_import_inside, a_module_imported_inside, a_builtin, another_class),
    *(a_new_attribute_of_a_module, another_dict_of_an_instance, other_bases, a_hook_put_in_its_table, a_global_hook),
    *(reordered_children, a_reordered_ordered_dict, a_default_factory, a_method_of_tensor, a_private_method_of_ours),
    *(a_format_field, a_printed_namespace, a_copy, getattr_under_another_name, a_registered_class, a_context_variable),
    *(a_bytearray, a_wrapped_module, a_default_of_a_function_in_a_registry, an_attribute_of_a_generator),
]


def changing(place, values=(1.0, 3.0)):
    def program(compile):
        read, assign = place()
        function = compile(lambda x: x * read())
        for value in values:
            assign(value)
            yield [function(rl.ones(2)) for _ in range(6)]

    return program


@pytest.fixture
def tidied():
    yield
    vars(math).pop("guard_test", None)
    rl.backends.cudnn.benchmark = False
    if hasattr(rl.Tensor, "guard_test"):
        del rl.Tensor.guard_test


def test_whether_a_python_module_is_imported_is_guarded(monkeypatch):
    def assign(value):
        if value > 1:
            monkeypatch.setitem(sys.modules, "guard_test_present", math)
        else:
            monkeypatch.delitem(sys.modules, "guard_test_present", raising=False)

    def place():
        return lambda: 2.0 if "guard_test_present" in sys.modules else 1.0, assign

    assert twins(changing(place, (1.0, 3.0, 1.0, 3.0))).native_calls >= 5


@pytest.mark.parametrize("place", NOTICED)
def test_a_change_is_noticed(place, tidied):
    assert twins(changing(place)).native_calls >= 5


@pytest.mark.parametrize(
    "place",
    [
        a_format_field,
        a_printed_namespace,
        a_copy,
        getattr_under_another_name,
        an_instance_that_is_its_own_dict,
        a_printed_layer,
    ],
)
def test_an_attribute_that_no_code_names_is_still_guarded_after_many_changes(place):
    twins(changing(place, (1.0, 2.0, 3.0, 4.0, 5.0)))


def computed_global():
    return lambda: globals()["SCALE".upper()], set_global, "globals()"


def the_globals_of_a_function():
    return lambda: set_global.__globals__["SCALE"], set_global, "__globals__"


def a_frame():
    return lambda: inspect.currentframe().f_globals["SCALE"], set_global, "_getframe()"


def evaluated_text():
    return lambda: eval("SCALE"), set_global, "eval()"


def sys_modules():
    return lambda: sys.modules[__name__].SCALE, set_global, "sys.modules"


def import_module():
    return lambda: importlib.import_module(__name__).SCALE, set_global, "imports a module"


def a_computed_name_in_a_python_module():
    module, assign = installed_module()
    return lambda: getattr(module, "elacs"[::-1]), assign, "by a computed name"


def shared_memory():
    array = multiprocessing.RawArray("d", 1)
    return lambda: array[0], functools.partial(array.__setitem__, 0), "written in C"


def a_c_function():
    state = Plain()
    callback = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: state.scale)
    return lambda: callback(), functools.partial(setattr, state, "scale"), "written in C"


def the_context_of_decimals():
    def assign(value):
        decimal.getcontext().prec = 29 - int(value)

    return lambda: len(str(decimal.Decimal(1) / 3)), assign, "written in C"


def the_lines_of_a_file():
    stream = io.StringIO()

    def assign(value):
        stream.seek(0), stream.write("\n" * 2 * int(value)), stream.seek(0)

    return lambda: len(list(stream)), assign, "read the file"


def a_file_that_appears():
    return lambda: 1 + os.path.exists(os.environ[VARIABLE]), lambda value: set_variable(os.sep * (value > 1)), "stat()"


def the_size_of_a_cache():
    cached = functools.cache(abs)
    return lambda: cached.cache_info().currsize, cached, "cache_info()"


def the_subclasses_of_a_class():
    base, kept = type("Base", (), {}), []
    return lambda: len(base.__subclasses__()), lambda value: kept.append(type("New", (base,), {})), "__subclasses__"


def an_import_that_fails():
    def read():
        try:
            import a_package_that_is_not_installed
        except ImportError:
            return 2.0
        return a_package_that_is_not_installed.scale

    return read, float, "searches for the Python module"


def the_error_being_handled():
    return lambda: sys.exception() is None, float, "exception()"


def the_clock_of_numpy():
    return lambda: bool(np.datetime64("today") > np.datetime64("2020")), float, "clock"


def a_retained_gradient():
    result = rl.ones(1, requires_grad=True) * 2
    return lambda: result.retains_grad, lambda value: value > 1 and result.retain_grad(), "grad_fn"


DEFERRED = [
    *(an_import_that_fails, the_error_being_handled, the_clock_of_numpy, a_retained_gradient),
    *(computed_global, the_globals_of_a_function, a_frame, evaluated_text, sys_modules, import_module, shared_memory),
    *(a_computed_name_in_a_python_module, a_c_function, the_context_of_decimals, the_lines_of_a_file),
    *(a_file_that_appears, the_size_of_a_cache, the_subclasses_of_a_class),
]


@pytest.mark.parametrize("place", DEFERRED)
def test_what_no_guard_can_check_is_not_replayed(place):
    with decimal.localcontext():
        assert twins(changing(lambda: place()[:2]), warns=[place()[2]]).native_calls == 0


@pytest.mark.parametrize(
    "effect",
    [
        lambda stream: list(map(stream.write, "ab")),
        lambda stream: list(map(functools.partial(print, file=stream), "ab")),
        lambda stream: operator.methodcaller("write", "ab")(stream),
        lambda stream: operator.call(stream.write, "ab"),
    ],
)
def test_an_effect_that_only_c_code_calls_still_happens(effect, tmp_path):
    with open(tmp_path / "log", "w") as stream, pytest.warns(rl.errors.CompileWarning):
        function = rl.compile(lambda x: (effect(stream), x + 1)[1])
        for _ in range(6):
            function(rl.ones(2))
    assert (tmp_path / "log").read_text().count("b") == 6


@pytest.mark.parametrize("draw", [lambda: np.random.default_rng().random(), lambda: np.random.ranf()])
def test_a_draw_from_numpy_is_not_frozen(draw):
    function = rl.compile(lambda x: x * (draw() < 2))
    with pytest.warns(rl.errors.CompileWarning):
        for _ in range(6):
            function(rl.ones(2))
    assert function.stats.native_calls == 0


@pytest.mark.parametrize(
    ("assign", "read", "reason"),
    [
        (rl.set_anomaly_enabled, rl.is_anomaly_enabled, "anomaly detection"),
        (lambda on: rl.set_printoptions(precision=2 if on else 4), lambda: str(rl.tensor(0.125)), "print options"),
    ],
)
def test_a_setting_that_the_step_changes(assign, read, reason):
    def program(compile):
        function = compile(lambda x: (assign(True), x + 1))
        for _ in range(5):
            yield function(rl.ones(2)), read()
            assign(False)

    twins(program, warns=[reason])


def test_a_cache_by_id_is_not_replayed():
    def program(compile):
        tensors = [rl.ones(2) for _ in range(7)]
        scales = {id(each): 1.0 + (position > 4) for position, each in enumerate(tensors)}
        yield list(map(compile(lambda x: x * scales[id(x)]), tensors))

    assert twins(program, warns=["id()"]).native_calls == 0


def test_which_containers_are_one_object():
    def program(compile):
        known = [1]
        function = compile(lambda x, a, b: x * (1 + (a is b) + 2 * (a is known)))
        for pair in (([1], [1]), ([1],) * 2, (known, [1]), ([1], [1])):
            yield [function(rl.ones(2), *pair) for _ in range(4)]

    assert twins(program).native_calls >= 8


def test_the_history_of_an_argument():
    def program(compile):
        function, leaf = compile(lambda x: x * len(x.grad_fn.name())), rl.ones(2, requires_grad=True)
        yield [function(op(leaf)) for op in [rl.exp] * 5 + [rl.sigmoid]]

    assert twins(program, warns=["grad_fn"]).native_calls == 0


def test_a_list_from_a_cache_keeps_its_identity():
    cached = functools.lru_cache(lambda: [1.0])
    function = rl.compile(lambda x: (x + 1, cached()), fullgraph=True)
    assert all(function(rl.ones(2))[1] is cached() for _ in range(6))
    assert function.stats.native_calls >= 3


def as_keywords(optimizer):
    return (lambda lr, **_: lr)(**optimizer.param_groups[0])


def in_a_loop(optimizer):
    total = 0
    for group in optimizer.param_groups:
        total += sum(value for value in group.values() if type(value) is float)
    return total


@pytest.mark.parametrize(
    "make",
    [
        lambda optimizer: functools.partial(as_keywords, optimizer),
        lambda optimizer: functools.partial(in_a_loop, optimizer),
        lambda optimizer: lambda: [group["lr"] for group in optimizer.param_groups][0],  # noqa: RUF015
        lambda optimizer: lambda: getattr(optimizer, "spuorg_marap"[::-1])[0]["lr"],
        lambda optimizer: lambda: vars(optimizer)["param_groups"][0]["lr"],
        lambda optimizer: functools.partial(operator.getitem, optimizer.param_groups[0], "lr"),
        lambda optimizer: lambda groups=optimizer.param_groups: groups[0]["lr"],
        lambda optimizer: functools.partial(lambda values: list(values)[1], optimizer.param_groups[0].values()),
    ],
)
def test_a_learning_rate_that_other_code_reads(make):
    def program(compile):
        optimizer = rl.optim.SGD([weight := rl.ones(2, requires_grad=True)], lr=1.0)
        read = make(optimizer)
        step = compile(lambda: (optimizer.zero_grad(), (weight * read()).sum().backward(), optimizer.step()))
        for rate in (2.0, 3.0):
            optimizer.param_groups[0]["lr"] = rate
            yield [step() for _ in range(4)], weight

    assert twins(program).native_calls >= 4


def parameters_in_a_loop(optimizer):
    found = []
    for group in optimizer.param_groups:
        found += group["params"]
    return found


@pytest.mark.parametrize(
    "parameters",
    [
        parameters_in_a_loop,
        lambda optimizer: optimizer.param_groups[-1]["params"],
        lambda optimizer: [each for group in optimizer.param_groups for each in group["params"]],
        lambda optimizer: list(each for group in optimizer.param_groups for each in group["params"]),  # noqa: C400
    ],
)
def test_a_schedule_costs_nothing_if_other_code_reads_only_other_keys(parameters):
    def program(compile):
        optimizer = rl.optim.SGD([weight := rl.ones(2, requires_grad=True)], lr=1.0)
        schedule = rl.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)

        @compile
        def step():
            optimizer.zero_grad()
            weight.square().sum().backward()
            nn.utils.clip_grad_norm_(parameters(optimizer), 1.0)
            optimizer.step()

        for _ in range(6):
            yield step(), schedule.step(), weight

    assert twins(program).native_calls == 4


@pytest.mark.parametrize(("action", "count"), [("always", 6), ("default", 1), ("ignore", 0)])
def test_a_replay_warns_as_the_function_does(action, count):
    function = rl.compile(lambda x: warnings.warn("careful", stacklevel=1) or x + 1, fullgraph=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action)
        for _ in range(6):
            function(rl.ones(2))
        assert [(str(each.message), each.filename) for each in caught] == [("careful", __file__)] * count
        assert function.stats.native_calls == 4
        warnings.simplefilter("error")
        with pytest.raises(UserWarning, match="careful"):
            function(rl.ones(2))
