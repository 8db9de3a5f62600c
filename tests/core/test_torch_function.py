"""Subclasses of Tensor, `__torch_function__` and its modes, compared with PyTorch's."""

import contextlib
import copy
import functools
import io
import pickle
import threading
from importlib import import_module

import op_table
import pytest
import torch
from support.comparison import assert_same
from support.compiled import outcome, twins
from support.deferred import agrees_with_eager, fresh_deferred
from support.scenarios import Scenarios, assert_agrees, maker

import rushlight

scenario = Scenarios()


class Ours(rushlight.Tensor):
    pass


class Theirs(torch.Tensor):
    pass


def plain_subclass(library):
    return Ours if library is rushlight else Theirs


def kinds(*values):
    return ["Sub" if type(each) in (Ours, Theirs) else type(each).__name__ for each in values]


def logging_subclass(library, log):
    class Logged(library.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            log.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    return Logged


def logging_mode(library, log, label=None):
    class Logging(library.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func.__name__ != "__get__":
                log.append(func.__name__ if label is None else label)
            return func(*args, **(kwargs or {}))

    return Logging()


def doubling_mode(library):
    class Doubling(library.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return result * 2 if func in (library.sin, library.nn.functional.linear) else result

    return Doubling()


def packed_subclass(library, scale):
    class Packed(library.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is library.nn.functional.linear:
                return func(args[0], args[1].as_subclass(library.Tensor) / scale[0], *args[2:])
            return super().__torch_function__(func, types, args, kwargs)

    return Packed


@pytest.mark.parametrize("row", [pytest.param(row, id=row.name) for row in op_table.rows() if row.inputs])
def test_every_op_keeps_the_class_and_the_values(row):
    def results(library, subclass):
        library.manual_seed(0)
        tensors = [each.as_subclass(subclass) for each in row.tensors(library, row.dtypes[0])]
        result = row.call(library, *tensors)
        return list(result) if isinstance(result, (tuple, list)) else [result]

    got = results(rushlight, Ours)
    assert [type(each) is Ours for each in got] == [type(each) is Theirs for each in results(torch, Theirs)]
    assert_same(got, results(rushlight, rushlight.Tensor))


@scenario
def the_class_survives_methods_operators_and_copies(library, make):
    x, y = make(2, 2).as_subclass(plain_subclass(library)), make(2, 2)
    x.unit = "m"
    file = io.BytesIO()
    library.save(x, file)
    file.seek(0)
    copies = copy.copy(x), pickle.loads(pickle.dumps(x)), library.load(file, weights_only=False)
    results = [y + x, 1 - x, -x, x[0], y[x > 0], x.T, x.data, x.detach(), *x, x.max(0).values, x.new_zeros(1), x.real]
    results += [library.stack([y, x]), library.add(y, other=x), library.zeros_like(x), library.as_tensor(x), *copies]
    results += [y.clone().add_(x), library.einsum("ij,jk", y, x), x.new_tensor([1.0]), x.type(library.float32)]
    return kinds(*results), results, [each.unit for each in copies], x.shape, x.tolist(), x.numpy().tolist()


@scenario
def handlers_get_the_public_function(library, make):
    log, tensor, functional = [], library.Tensor, library.nn.functional
    x = make(2, 2).as_subclass(logging_subclass(library, log))
    calls = {
        library.add: lambda: library.add(x, 1),
        tensor.add: lambda: x + 1,
        tensor.mul: lambda: 2 * x,
        tensor.add_: lambda: x.__iadd__(1),
        tensor.__rsub__: lambda: 1 - x,
        tensor.__eq__: lambda: x == 1,
        tensor.__getitem__: lambda: x[0],
        tensor.__setitem__: lambda: x.__setitem__(0, 1),
        tensor.__repr__: lambda: repr(x),
        tensor.__len__: lambda: len(x),
        tensor.size: lambda: x.size(0),
        tensor.shape.__get__: lambda: x.shape,
        tensor.T.__get__: lambda: x.T,
        tensor.grad.__get__: lambda: x.grad,
        tensor.to: lambda: x.to(library.float32),
        tensor.tolist: lambda: x.tolist(),
        functional.softmax: lambda: functional.softmax(x, 0),
        functional.layer_norm: lambda: library.nn.LayerNorm(2).double()(x),
        functional.linear: lambda: library.nn.Linear(2, 2).double()(x),
        functional.relu: lambda: library.nn.ReLU()(x),
        library.linalg.norm: lambda: library.linalg.norm(x),
        library.einsum: lambda: library.einsum("ii", x),
        library.cat: lambda: library.cat([x, x]),
    }
    seen = {}
    for index, (expected, call) in enumerate(calls.items()):
        log.clear()
        call()
        seen[index] = log == [expected]
    assert all(seen.values()), seen
    return seen


@scenario
def a_child_is_asked_before_its_parent_and_strangers_refuse(library, make):
    class Parent(library.Tensor):
        pass

    class Child(Parent):
        pass

    parent, child, stranger = (make(2).as_subclass(each) for each in (Parent, Child, plain_subclass(library)))
    with pytest.raises(TypeError, match="NotImplemented"):
        library.add(parent, stranger)
    with pytest.raises(TypeError):
        parent + stranger
    return kinds(parent + child, child * parent, library.nn.Parameter(make(2)) + parent)


@scenario
def an_object_that_is_no_tensor(library, make):
    class Boxed:
        def __init__(self, value):
            self.value = value

        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            tree_map_only = import_module(f"{library.__name__}.utils._pytree").tree_map_only
            args, kwargs = tree_map_only(cls, lambda each: each.value, (args, kwargs or {}))
            return cls(func(*args, **kwargs))

    box, x = Boxed(make(2, 2)), make(2, 2)
    results = [library.sin(box), x + box, x.mul(box), library.cat([x, box]), library.sub(x, other=box)]
    results += [library.nn.functional.linear(x, box), library.einsum("ij,jk", x, box), x[Boxed(x > 0)]]
    return [each.value for each in results], library.overrides.is_tensor_like(box)


@scenario
def gradients_pass_through_a_subclass(library, make):
    log = []
    x = make(3).as_subclass(logging_subclass(library, log)).requires_grad_()
    loss = (x.sin() * x).logsumexp(0)
    (first,) = library.autograd.grad(loss, x, create_graph=True)
    log.clear()
    first.sum().backward()
    names = [each.__name__ for each in log]
    return names, first, x.grad, kinds(first, x.grad), x.grad is x.grad, x.is_leaf


@scenario
def a_parameter_of_a_subclass_trains(library, make):
    model = library.nn.Linear(2, 2).double()
    model.weight = library.nn.Parameter(make(2, 2).as_subclass(packed_subclass(library, [8])))
    optimizer = library.optim.AdamW(model.parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        model(make(4, 2)).square().sum().backward()
        library.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    model.load_state_dict(model.state_dict())
    weights = [model.float().weight, model.state_dict()["weight"]]
    return weights, kinds(*weights), [isinstance(each, library.nn.Parameter) for each in weights]


@scenario
def a_subclass_of_parameter_with_a_handler(library, make):
    class Halved(library.nn.Parameter):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            with library._C.DisableTorchFunctionSubclass():
                result = func(*args, **(kwargs or {}))
                return result / 2 if func is library.nn.functional.linear else result

    model = library.nn.Linear(2, 2).double()
    model.weight = Halved(make(2, 2))
    output = model(make(1, 2))
    output.sum().backward()
    return output, model.weight.grad, kinds(output, *model.parameters())


@scenario
def an_optimizers_writes_reach_the_handler(library, make):
    class Floored(library.nn.Parameter):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            with library._C.DisableTorchFunctionSubclass():
                result = func(*args, **(kwargs or {}))
                if func in (library.Tensor.add_, library.Tensor.sub_):
                    result.clamp_(min=0.5)
                return result

    weight = Floored(library.ones(300))
    optimizer = library.optim.SGD([weight], 0.1)
    for _ in range(12):
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()
    return weight


@scenario
def subclasses_with_slots(library, make):
    class Slotted(library.Tensor):
        __slots__ = ("unit",)

    class Tagged(library.nn.Parameter):
        __slots__ = ("tag",)

    weight = Tagged(make(2))
    x = weight.as_subclass(Slotted)
    x.unit = "m"
    (x * x).sum().backward()
    return kinds(weight, x, x + 1), weight.grad


@scenario
def a_subclass_that_opts_out(library, make):
    class Inert(library.Tensor):
        __torch_function__ = library._C._disabled_torch_function_impl

    x = make(2).as_subclass(Inert)
    return kinds(x, x + 1), library.overrides.has_torch_function([x])


@scenario
def a_subclass_passes_through_layers(library, make):
    nn, x = library.nn, make(2, 3, 4).float().as_subclass(plain_subclass(library))
    layers = [nn.LSTM(4, 2), nn.GRU(4, 2), nn.Conv1d(3, 2, 2), nn.BatchNorm1d(3), nn.MaxPool1d(2), nn.Flatten()]
    layers += [nn.TransformerEncoderLayer(4, 2, 8, 0.0), lambda x: nn.RNNCell(4, 2)(x[0]), nn.InstanceNorm1d(3)]
    layers += [lambda x: nn.MultiheadAttention(4, 2)(x, x, x), lambda x: library.distributions.Normal(x, 1).log_prob(x)]
    results = [result[0] if type(result := layer(x)) is tuple else result for layer in layers]
    return results, kinds(*results)


@scenario
def a_subclass_under_transforms_and_custom_functions(library, make):
    class Twice(library.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    linear, weight = library.nn.functional.linear, make(2, 2).as_subclass(packed_subclass(library, [8]))
    x = make(3, 2).as_subclass(plain_subclass(library)).requires_grad_()
    checkpoint = import_module(f"{library.__name__}.utils.checkpoint").checkpoint
    doubled, kept = Twice.apply(x), checkpoint(library.sin, x, use_reentrant=False)
    (doubled * kept).sum().backward()
    mapped = library.vmap(lambda row: linear(row, weight))(make(3, 2))
    gradient = library.func.grad(lambda row: linear(row, weight).square().sum())(make(2))
    slope = library.func.jvp(lambda packed: linear(make(2), packed), (weight,), (make(2, 2),))
    return kinds(doubled, kept), x.grad, slope, mapped, gradient, library.vmap(library.sin)(x)


@scenario
def printing_names_the_class(library, make):
    class Meters(library.Tensor):
        pass

    x = make(2, 2).as_subclass(Meters)
    return repr(x), str(x[0].float()), repr(library.nn.Parameter(x[0])), repr(library.nn.Parameter(make(2)))


@scenario
def modes_see_each_call_once_from_the_inside_out(library, make):
    log, x, layer = [], make(2, 2).requires_grad_(), library.nn.LayerNorm(2).double()
    with logging_mode(library, log):
        y = library.nn.functional.gelu(layer(x) @ library.ones(2, 2, dtype=library.float64))[0] + library.tensor(1)
        y.sum().backward()
        with logging_mode(library, log, "inner"):
            x.cos()
        with library._C.DisableTorchFunction():
            x.tan()
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
    x.log()
    return log, x.grad


@scenario
def a_mode_comes_before_a_subclass_and_autocast_last(library, make):
    x, weight = make(2, 2).float(), make(2, 2).float().as_subclass(packed_subclass(library, [8]))
    with library.autocast("cpu", library.bfloat16), doubling_mode(library):
        return library.nn.functional.linear(x, weight), library.sin(weight), library.mm(x, mat2=x)


@scenario
def a_mode_changes_keywords(library, make):
    class Doubles(library.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func in (library.zeros, library.empty, library.tensor):
                kwargs = {**(kwargs or {}), "dtype": library.float64}
            return func(*args, **(kwargs or {}))

    with Doubles():
        return library.zeros(2), library.tensor([1]), library.ones(1), library.nn.Linear(2, 2).weight


@scenario
def a_mode_skips_initialization(library, make):
    class Sevens(library.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if getattr(func, "__module__", "").endswith("nn.init"):
                return (kwargs["tensor"] if "tensor" in kwargs else args[0]).detach().fill_(7)
            return func(*args, **(kwargs or {}))

    with Sevens():
        return list(library.nn.Linear(2, 2).parameters())


@scenario
def a_handler_that_raises_leaves_the_state_as_it_was(library, make):
    log, x = [], make(2).as_subclass(plain_subclass(library))
    with logging_mode(library, log):
        failed = outcome(library.dot, x, x[:1]) is not None
        return failed, kinds(x.sin()), log


@scenario
def a_function_of_ones_own(library, make):
    overrides, log = library.overrides, []

    def cube(x):
        if overrides.has_torch_function_unary(x):
            return overrides.handle_torch_function(cube, (x,), x)
        return x * x * x

    @overrides.wrap_torch_function(lambda x: (x,))
    def square(x):
        return x * x

    x = make(2).as_subclass(logging_subclass(library, log))
    results = cube(x), square(x), cube(make(2))
    functions = library.sin, library.Tensor.sin, library.nn.functional.gelu, library.Tensor.shape.__get__, cube
    asked = [(overrides.resolve_name(each), overrides.is_tensor_method_or_property(each)) for each in functions]
    listed = overrides.get_overridable_functions()
    return (
        log == [cube, square],
        results,
        asked,
        library.sin in listed[library],
        library.Tensor.sin in listed[library.Tensor],
    )


@scenario
def a_custom_op(library, make):
    @library.library.custom_op("hooked::triple", mutates_args=(), schema="(Tensor x) -> Tensor")
    def triple(x):
        return x * 3

    log, packet = [], library.ops.hooked.triple
    x = make(2).as_subclass(logging_subclass(library, log))
    results = triple(x), packet(x)
    return log == [packet.default, packet], [each.__name__ for each in log], kinds(*results), results


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch(function):
    assert_agrees(function)


@pytest.mark.parametrize("function", scenario)
def test_agrees_with_pytorch_when_deferred(function):
    with fresh_deferred():
        assert_agrees(function)


def training(compile, subclass, scale):
    make, model = maker(), rushlight.nn.Linear(2, 2).double()
    model.weight = rushlight.nn.Parameter(make(2, 2).as_subclass(subclass))
    optimizer = rushlight.optim.Adam(model.parameters(), 0.1)

    @compile
    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().sum()
        loss.backward()
        optimizer.step()
        return loss

    for index in range(8):
        scale[0] = 1 + index // 6
        loss = step(make(3, 2))
        yield loss, kinds(loss), model.weight


def test_a_handler_runs_on_every_compiled_call():
    scale = [1]
    program = functools.partial(training, subclass=packed_subclass(rushlight, scale), scale=scale)
    assert twins(program, warns=["__torch_function__", "Packed"]).native_calls == 0
    assert agrees_with_eager(lambda: program(lambda step: step)).native_flushes


def test_a_subclass_with_no_handler_of_its_own_is_replayed():
    assert twins(lambda compile: training(functools.partial(compile, fullgraph=True), Ours, [1])).native_calls


@pytest.mark.parametrize("requires_grad", [False, True])
def test_replayed_results_keep_their_classes(requires_grad):
    def parts(x, index):
        y = x.sin()
        return y, y[0], x[1], x[index] * 1, x.as_subclass(rushlight.Tensor), y.as_subclass(rushlight.Tensor) * 2

    def program(compile):
        function, make = compile(parts, fullgraph=True), maker()
        for index in range(10):
            leaf = make(3, 2).requires_grad_(requires_grad)
            x = leaf.as_subclass(Ours)
            with rushlight._C.DisableTorchFunctionSubclass() if index > 5 else contextlib.nullcontext():
                results = function(x, rushlight.tensor(index % 3))
            if requires_grad:
                sum(each.sum() for each in results).backward()
            yield results, kinds(*results), leaf.grad

    assert twins(program).native_calls


def test_a_compiled_function_notices_a_subclass_and_a_mode():
    def program(compile):
        function, make, packed = compile(rushlight.nn.functional.linear), maker(), packed_subclass(rushlight, [8])
        for _ in range(4):
            yield function(make(2, 2), make(2, 2))
        with doubling_mode(rushlight):
            yield function(make(2, 2), make(2, 2))
        for _ in range(4):
            yield function(make(2, 2), make(2, 2).as_subclass(packed))

    assert twins(program, warns=["__torch_function__"]).native_calls


def test_a_loop_refuses_to_drop_a_handler():
    weight = rushlight.ones(2, 2).as_subclass(packed_subclass(rushlight, [8]))
    with pytest.raises(NotImplementedError, match="Packed"):
        rushlight.while_loop(lambda state: state.sum() < 9, lambda state: (state * 2,), (weight,))


def test_a_deep_copy_keeps_the_class():
    weight = rushlight.nn.Parameter(rushlight.ones(2).as_subclass(Ours))
    twin = copy.deepcopy(weight)
    assert (type(twin), isinstance(twin, rushlight.nn.Parameter), twin.tolist()) == (Ours, True, [1, 1])
    assert twin.data_ptr() != weight.data_ptr()


def test_torch_dispatch_is_refused():
    class Dispatching(rushlight.Tensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return NotImplemented

    with pytest.raises(NotImplementedError, match="__torch_dispatch__"):
        rushlight.ones(1).as_subclass(Dispatching)


@pytest.mark.parametrize("function", [torch.sin, torch.nn.functional.relu, torch.ones(2).add])
@pytest.mark.parametrize("kind", [rushlight.Tensor, Ours])
def test_a_function_of_pytorch_refuses_a_tensor(function, kind):
    with pytest.raises(TypeError, match="another library's function"):
        function(rushlight.ones(2).as_subclass(kind))
