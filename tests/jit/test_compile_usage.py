"""The ways to call `compile`, and compiled functions inside other things."""

import copy
import pickle
import subprocess
import sys

import pytest
from support.compiled import twins

import rushlight as rl
from rushlight import nn
from rushlight._jit.function import CompiledFunction


@rl.compile
def doubled(x):
    """Twice x."""
    return x * 2


def test_decorators():
    @rl.compile(fullgraph=True, mode="max-autotune", dynamic=False)
    def tripled(x):
        return x * 3

    assert [tripled(rl.ones(1)).item() for _ in range(3)] == [3, 3, 3]
    assert tripled.stats.native_calls == 1
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert rl.compile(abs, disable=True) is abs


@pytest.mark.parametrize(("model", "options"), [(3, {}), (abs, {"backend": print}), (abs, {"unknown": 1})])
def test_bad_arguments(model, options):
    with pytest.raises(TypeError):
        rl.compile(model, **options)


def test_a_method_serves_each_instance():
    class Scaler:
        def __init__(self, scale):
            self.scale = rl.tensor(scale)

        @rl.compile
        def apply(self, x):
            return x * self.scale

    scalers = [Scaler(2.0), Scaler(3.0)]
    assert [each.apply(rl.ones(1)).item() for each in scalers * 4] == [2, 3] * 4
    assert (scalers[0].apply.stats.native_calls, Scaler.apply.stats.compiles) == (4, 1)


def test_a_compiled_module_stands_for_the_module():
    module = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    compiled = rl.compile(module)
    assert isinstance(compiled, nn.Sequential)
    assert compiled.eval() is compiled and not module.training
    assert (len(compiled), compiled[0], list(compiled)) == (2, module[0], list(module))
    assert list(map(id, compiled.parameters())) == list(map(id, module.parameters()))
    assert list(compiled.state_dict()) == ["0.weight", "0.bias"]
    compiled.label = "set through the wrapper"
    assert module.label == "set through the wrapper"
    for twin in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
        assert twin[0].weight is not module[0].weight
        assert rl.equal(twin(rl.ones(2)), module(rl.ones(2)))
        assert twin.stats.calls == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda forward: lambda x: forward(x) * 2,
        lambda forward: rl.compile(lambda x: forward(x) * 2),
        rl.autocast("cpu", dtype=rl.bfloat16),
        rl.compile,
    ],
)
@pytest.mark.parametrize("again", [lambda module: module, rl.compile])
def test_the_forward_of_a_compiled_module_can_be_replaced(wrap, again):
    module, x = nn.Linear(2, 2), rl.ones(1, 2)
    compiled, expected = rl.compile(module), wrap(module)(x)
    compiled.forward = wrap(compiled.forward)
    outer = again(compiled)
    for _ in range(4):
        rl.testing.assert_close(outer(x), expected)
    assert outer.stats.native_calls == 2 and outer._orig_mod is module and "forward" not in vars(module)
    del compiled.forward
    rl.testing.assert_close(compiled(x), module(x))


def test_the_module_in_the_wrapper_can_be_replaced():
    compiled, other, x = rl.compile(nn.Tanh()), nn.Linear(2, 2), rl.ones(2)
    caller = rl.compile(lambda x: compiled(x))
    for _ in range(3):
        compiled(x), caller(x)
    compiled._orig_mod = compiled._orig_mod
    assert not list(compiled.children())
    compiled._orig_mod = other
    rl.testing.assert_close([compiled(x), caller(x)], [other(x)] * 2)
    assert list(compiled.state_dict()) == ["weight", "bias"]
    with pytest.raises(TypeError, match="_orig_mod"):
        compiled._orig_mod = None


@pytest.mark.parametrize("prefix", ["", "_orig_mod."])
def test_state_dicts_load_with_or_without_the_prefix_of_the_wrapper(prefix):
    def network():
        return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))

    source, alone, child = network().state_dict(), rl.compile(network()), rl.compile(network())
    saved = {prefix + key: value for key, value in source.items()}
    assert alone.load_state_dict(saved) == ([], [])
    nn.Sequential(child).load_state_dict({f"0.{key}": value for key, value in saved.items()})
    rl.testing.assert_close([alone.state_dict(), child.state_dict()], [source] * 2)
    assert list(saved) == [prefix + key for key in source]
    with pytest.raises(RuntimeError, match=r"Unexpected.*_orig_mod\.0\.bias"):
        alone.load_state_dict(source | {"_orig_mod.0.bias": rl.zeros(2)})


def test_the_wrapper_hides_no_attribute_or_item_of_the_module():
    module = nn.ModuleDict({"first": nn.Tanh()})
    module.register_buffer("stats", rl.ones(2))
    compiled = rl.compile(module)
    compiled["second"] = nn.ReLU()
    del compiled["first"]
    assert list(module) == ["second"] and "second" in compiled
    assert compiled.stats is module.stats and compiled.forward.stats.calls == 0


def test_a_compiled_module_can_be_parametrized():
    def program(compile):
        module = compile(nn.Linear(2, 2))
        nn.utils.parametrize.register_parametrization(module, "weight", nn.Tanh())
        yield [module(rl.ones(2)) for _ in range(4)]
        nn.utils.parametrize.remove_parametrizations(module, "weight", leave_parametrized=False)
        yield module(rl.ones(2))

    assert twins(program).native_calls > 0


def test_a_compiled_module_as_a_child():
    def program(compile):
        parent = nn.Sequential(compile(nn.Sequential(nn.Linear(2, 8), nn.Dropout())), nn.Linear(8, 1))
        yield list(parent.state_dict())
        for function in (parent, compile(parent)):
            for training in (True, False):
                parent.train(training)
                for _ in range(3):
                    yield function(rl.randn(3, 2))

    assert twins(program).native_calls >= 2


def test_batch_norm_follows_train_and_eval():
    def program(compile):
        norm = nn.BatchNorm1d(2, momentum=0.5)
        function = compile(norm)
        for training in (True, True, True, False, False, False, True):
            norm.train(training)
            yield function(rl.randn(4, 2)), norm.running_mean, norm.running_var, norm.num_batches_tracked

    assert twins(program).native_calls >= 3


def test_under_a_transform_it_runs_inline():
    function = rl.compile(lambda x: x.sin().sum())
    for _ in range(3):
        function(rl.zeros(2))
    assert rl.func.jvp(function, (rl.zeros(2),), (rl.ones(2),))[1].item() == 2
    assert rl.vmap(function)(rl.zeros(3, 2)).shape == (3,)
    assert function.stats.native_calls == 1


def test_transforms_inside():
    def program(compile):
        weight = rl.randn(3, 3)
        function = compile(rl.vmap(lambda x: rl.func.jvp(lambda y: (weight @ y).tanh(), (x,), (x,))), fullgraph=True)
        for _ in range(4):
            yield function(rl.randn(2, 3))

    assert twins(program).native_calls == 2


def test_control_flow_inside():
    def program(compile):
        weight = rl.randn(3, 3)

        @compile
        def function(x, shift):
            return rl.cond(x.sum() > 0, lambda y: y @ weight.t() + shift, lambda y: -y, (x,))

        for _ in range(8):
            yield function(rl.randn(3), rl.randn(3))

    assert twins(program).native_calls == 6


def test_a_parameter_made_inside():
    def program(compile):
        function = compile(lambda x: rl.autograd.grad((weight := nn.Parameter(x)).exp().sum(), weight))
        for _ in range(4):
            yield function(rl.randn(3))

    assert twins(program).native_calls == 2


def test_importing_loads_no_compiler():
    script = "import sys, rushlight; rushlight.compile(abs)(rushlight.ones(1)); assert 'llvmlite' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_unreplayable_code_is_rarely_traced_though_every_call_has_a_new_signature(monkeypatch):
    traces, trace = [], CompiledFunction._trace
    monkeypatch.setattr(CompiledFunction, "_trace", lambda *args: traces.append(1) or trace(*args))
    step = rl.compile(lambda x, index: x * (2 if index is None else x.sum().item()))

    with pytest.warns(rl.errors.CompileWarning):
        for index in range(200):
            assert step(rl.ones(2), index % 50 / 2).tolist() == [2, 2]
    assert len(traces) <= 6
    for _ in range(300):
        step(rl.ones(2), None)
    assert step.stats.native_calls > 0


def test_a_layer_that_looks_its_op_up_by_name_costs_no_more_guards():
    def guarded_objects(layer):
        compiled = rl.compile(layer)
        for _ in range(3):
            compiled(rl.ones(2))
        return len(compiled.forward._cache.latest.guard.watched.objects)

    assert guarded_objects(nn.Tanh()) < 2 * guarded_objects(nn.Identity())
