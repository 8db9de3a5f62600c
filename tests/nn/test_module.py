import copy
import pickle
from collections import OrderedDict

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import nn
from rushlight._core import observers


def tree(t):
    """A model with tied weights, a shared child, both kinds of buffer and empty slots."""
    t.manual_seed(0)
    model, shared = t.nn.Module(), t.nn.Linear(3, 3)
    model.scale = t.nn.Parameter(t.ones(2))
    model.register_parameter("absent", None)
    model.register_buffer("count", t.tensor(3))
    model.register_buffer("cache", t.ones(2), persistent=False)
    model.body = t.nn.Sequential(t.nn.Embedding(4, 3), shared, t.nn.BatchNorm1d(3), shared)
    model.head = t.nn.Linear(3, 4, bias=False)
    model.head.weight = model.body[0].weight
    model.again = shared
    model.add_module("nothing", None)
    return model


def names(pairs):
    return [name for name, _ in pairs]


def both(function):
    return function(rushlight), function(torch)


@pytest.mark.parametrize(
    "listing",
    [
        lambda model: model.named_parameters(),
        lambda model: model.named_parameters("net", remove_duplicate=False),
        lambda model: model.named_parameters(recurse=False),
        lambda model: model.named_buffers(),
        lambda model: model.named_children(),
        lambda model: model.body.named_children(),
        lambda model: model.named_modules(),
        lambda model: model.named_modules(prefix="net", remove_duplicate=False),
        lambda model: model.state_dict().items(),
        lambda model: model.state_dict(prefix="net.").items(),
    ],
)
def test_lists_what_pytorch_lists(listing):
    ours, theirs = both(lambda t: names(listing(tree(t))))
    assert ours == theirs


def test_prints_as_pytorch_does():
    ours, theirs = both(lambda t: repr(tree(t)))
    assert ours == theirs


def test_an_attribute_moves_between_kinds():
    module = nn.Module()
    module.thing = 3
    module.thing = nn.Tanh()
    assert names(module.named_children()) == ["thing"]
    module.thing = parameter = nn.Parameter(rushlight.ones(1))
    assert module.thing is parameter and not list(module.children()) and "thing" in dir(module)
    module.thing = None
    assert module.thing is None and not list(module.parameters())
    del module.thing
    assert not hasattr(module, "thing")


def test_a_replaced_buffer_keeps_its_persistence():
    model = tree(rushlight)
    model.cache, model.count = rushlight.zeros(2), rushlight.tensor(5)
    assert "cache" not in model.state_dict() and model.state_dict()["count"] == 5
    model.register_buffer("cache", model.cache)
    assert "cache" in model.state_dict()


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda t, model: setattr(model, "scale", t.ones(2)), TypeError),
        (lambda t, model: setattr(model, "count", 3), TypeError),
        (lambda t, model: setattr(model, "head", t.ones(2)), TypeError),
        (lambda t, model: model.register_buffer("a.b", None), KeyError),
        (lambda t, model: model.register_buffer("scale", None), KeyError),
        (lambda t, model: model.register_parameter("", None), KeyError),
        (lambda t, model: model.add_module("train", None), KeyError),
        (lambda t, model: model.add_module(3, None), TypeError),
        (lambda t, model: model.missing, AttributeError),
        (lambda t, model: model.get_parameter("body.1.missing"), AttributeError),
        (lambda t, model: model(1), NotImplementedError),
        (lambda t, model: model.train("yes"), ValueError),
        (lambda t, model: model.to(t.int64), TypeError),
        (lambda t, model: model.load_state_dict([]), TypeError),
        (lambda t, model: model.body[4], IndexError),
        (lambda t, model: t.nn.Sequential([model]), TypeError),
        (lambda t, model: t.nn.ModuleList([len]), TypeError),
    ],
)
def test_misuse_raises_what_pytorch_raises(misuse, error):
    for t in (rushlight, torch):
        with pytest.raises(error):
            misuse(t, tree(t))


def test_a_forgotten_super_init_is_named():
    class Forgetful(nn.Module):
        def __init__(self):
            self.layer = nn.Tanh()

    with pytest.raises(AttributeError, match=r"super\(\).__init__"):
        Forgetful()


def test_dotted_paths():
    model = tree(rushlight)
    assert model.get_submodule("body.1") is model.again and model.get_submodule("") is model
    assert model.get_parameter("body.0.weight") is model.head.weight
    assert model.get_buffer("count") is model.count


def test_loading_copies_into_the_same_tensors():
    model = tree(rushlight)
    weight, state = model.head.weight, {key: value.double() + 1 for key, value in model.state_dict().items()}
    assert repr(model.load_state_dict(state)) == "<All keys matched successfully>"
    assert model.head.weight is weight is model.body[0].weight and weight.is_leaf
    assert_same([weight, model.count], [state["head.weight"].float(), rushlight.tensor(4)])


def test_loading_can_take_the_tensors_themselves():
    layer, weight = nn.Linear(2, 2, bias=False), rushlight.ones(2, 2, dtype=rushlight.float64)
    layer.load_state_dict({"weight": weight}, assign=True)
    weight.mul_(3)
    assert isinstance(layer.weight, nn.Parameter) and layer.weight.requires_grad
    assert_same(layer.weight, weight)


def test_mismatched_keys_are_those_of_pytorch():
    def load(t):
        model = tree(t)
        state = {key: value for key, value in model.state_dict().items() if not key.endswith(("bias", "tracked"))}
        state |= dict.fromkeys(["cache", "body.1.extra", "body.9.weight", "scale.more", "head", "absent"], t.ones(2))
        with pytest.raises(RuntimeError, match=r'(?s)Missing key.*"again.bias".*Unexpected key.*"cache"'):
            model.load_state_dict(state)
        return repr(model.load_state_dict(state, strict=False))

    ours, theirs = both(load)
    assert ours == theirs


def test_a_wrong_shape_is_refused_even_when_not_strict():
    with pytest.raises(RuntimeError, match=r"size mismatch for bias: expected \(2,\), got \(1,\)"):
        nn.Linear(2, 2).load_state_dict({"bias": rushlight.ones(1)}, strict=False)


def test_extra_state_round_trips():
    class Labelled(nn.Module):
        label = "old"

        def get_extra_state(self):
            return self.label

        def set_extra_state(self, state):
            self.label = state

    source, target = nn.Sequential(Labelled()), nn.Sequential(Labelled())
    source[0].label = "new"
    target.load_state_dict(source.state_dict())
    assert target[0].label == "new"


def test_conversion_keeps_parameters_and_spares_integers():
    model = tree(rushlight)
    weight = model.head.weight
    weight.sum().backward()
    assert model.double() is model and model.to("cpu") is model
    assert model.head.weight is weight and weight.requires_grad
    assert [each.dtype for each in (weight, weight.grad, model.cache)] == [rushlight.float64] * 3
    assert model.count.dtype is rushlight.int64
    assert model.to(device="cpu", dtype=rushlight.bfloat16).scale.dtype is rushlight.bfloat16
    with pytest.raises(RuntimeError, match="is not available"):
        model.cuda()


def test_modes_gradients_and_visits():
    model, visited = tree(rushlight), []
    assert not any(module.training for module in model.eval().modules())
    assert all(module.training for module in model.train().modules())
    model.body.apply(lambda module: visited.append(type(module).__name__))
    assert visited == ["Embedding", "Linear", "BatchNorm1d", "Sequential"]
    model.scale.sum().backward()
    model.zero_grad(set_to_none=False)
    assert model.scale.grad.tolist() == [0, 0]
    model.zero_grad()
    assert model.scale.grad is None
    assert not any(parameter.requires_grad for parameter in model.requires_grad_(False).parameters())


def test_hooks_run_as_in_pytorch():
    def run(t):
        module, x = t.nn.Identity(), t.ones(1)
        module.register_forward_pre_hook(lambda _, args: args[0] + 1)
        module.register_forward_pre_hook(lambda _, args, kwargs: ((args[0] * 3,), {}), prepend=True, with_kwargs=True)
        module.register_forward_hook(lambda _, args, kwargs, output: output * args[0], with_kwargs=True)
        once = module.register_forward_hook(lambda *_: once.remove())
        with module.register_forward_hook(lambda _, args, output: output - 5, prepend=True):
            within = module(x)
        return [within, module(x), len(module._forward_hooks)]

    assert_same(*both(run))


def test_a_copied_handle_removes_the_hook_of_the_copy():
    module = nn.Identity()
    module.handle = module.register_forward_hook(lambda _, args, output: output + 1)
    twin = copy.deepcopy(module)
    twin.handle.remove()
    assert (module(1), twin(1)) == (2, 1)


class Tagged(nn.Parameter):
    def __new__(cls, tag, data):
        parameter = super().__new__(cls, data)
        parameter.tag = tag
        return parameter


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent_and_stay_tied(duplicate):
    model = tree(rushlight)
    model.tagged = Tagged("mine", rushlight.ones(2))
    model.scale.requires_grad_(False)
    twin = duplicate(model)
    assert_same(list(twin.state_dict().values()), list(model.state_dict().values()))
    assert twin.head.weight is twin.body[0].weight and twin.again is twin.body[1]
    assert type(twin.tagged) is Tagged and twin.tagged.tag == "mine" and twin.tagged.requires_grad
    twin.scale.zero_()
    assert model.scale.tolist() == [1, 1]


def test_a_parameter_is_a_leaf_over_the_same_memory():
    data = rushlight.ones(2, requires_grad=True) * 2
    parameter = nn.Parameter(data)
    data.detach().add_(1)
    assert parameter.is_leaf and parameter.tolist() == [3, 3] and type(parameter * 2) is rushlight.Tensor
    ours, theirs = both(lambda t: repr([t.nn.Parameter(), t.nn.Parameter(t.ones(2, 2).double(), False)]))
    assert ours == theirs


def test_sequences_are_edited_as_in_pytorch():
    def edit(t):
        named = t.nn.Sequential(OrderedDict(first=t.nn.Tanh(), second=t.nn.ReLU(), third=t.nn.ELU()))
        shown = [repr(named[1:]), repr(named + named)]
        for sequence in (t.nn.Sequential(*named), t.nn.ModuleList(named)):
            sequence.append(t.nn.GELU()).extend([t.nn.SiLU(), t.nn.SiLU()]).insert(1, t.nn.Mish())
            sequence[-4] = t.nn.Sigmoid()
            del sequence[:1]
            shown += [repr(sequence.pop(1)), repr(sequence[::2]), repr(sequence), len(sequence)]
        return shown

    ours, theirs = both(edit)
    assert ours == theirs


def test_dicts_and_parameter_containers_are_edited_as_in_pytorch():
    def edit(t):
        modules = t.nn.ModuleDict({"b": t.nn.Tanh(), "a": t.nn.Linear(1, 1), "c": t.nn.ReLU()})
        modules.update([("d", modules.pop("b"))])
        del modules["c"]
        listed = t.nn.ParameterList([t.ones(2, 3), "note"]).append(t.nn.Parameter(t.ones(1)))
        listed[0] = t.ones(4, 2)
        keyed = t.nn.ParameterDict({"z": t.ones(1), "y": t.ones(2), "x": 5})
        keyed["w"] = keyed.pop("y")
        model = t.nn.ModuleList([modules, listed, keyed])
        found = ["a" in modules, "y" in keyed, keyed.get("y", 1), len(listed[1:]), listed[-2], repr(listed)]
        return [list(modules), list(keyed), names(model.named_parameters()), found]

    ours, theirs = both(edit)
    assert ours == theirs


def guarded_model():
    model = tree(rushlight)
    model.table = nn.ModuleDict({"a": nn.Tanh()})
    model.listed, model.keyed = nn.ParameterList([1]), nn.ParameterDict({"a": 1})
    model.handle = model.register_forward_hook(lambda *_: None)
    return model


def structure(model):
    tables = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
    entries = [[type(each).__name__ for each in getattr(model, table).values()] for table in tables]
    state = model.state_dict(keep_vars=True).items()
    tensors = [(name, each.dtype, each is model.cache, each is model.scale) for name, each in state]
    others = getattr(model, "plain", None), hasattr(model, "handle"), [*model.keyed], len(model.listed)
    return repr(model), model.training, entries, tensors, others


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "plain", 2),
        lambda model: setattr(model, "scale", None),
        lambda model: setattr(model, "count", model.cache),
        lambda model: setattr(model, "head", model.again),
        lambda model: setattr(model, "count", model.scale),
        lambda model: delattr(model, "count"),
        lambda model: delattr(model, "handle"),
        lambda model: model.register_buffer("count", model.count, persistent=False),
        lambda model: model.register_parameter("more", None),
        lambda model: model.register_forward_pre_hook(lambda *_: None),
        lambda model: model.handle.remove(),
        lambda model: model.eval(),
        lambda model: model.double(),
        lambda model: model.body.append(model.head),
        lambda model: model.body.insert(0, model.head),
        lambda model: model.body.pop(0),
        lambda model: model.body.__setitem__(0, model.head),
        lambda model: model.table.pop("a"),
        lambda model: model.table.clear(),
        lambda model: model.listed.append(2),
        lambda model: model.keyed.pop("a"),
        lambda model: model.keyed.update({"b": 2}),
    ],
)
def test_a_compiled_function_notices_every_change(change):
    model = guarded_model()
    compiled = rushlight.compile(lambda: structure(model), fullgraph=True)
    before = [compiled() for _ in range(3)][-1]
    change(model)
    assert compiled.stats.native_calls == 1
    assert compiled() == structure(model) != before


def test_a_training_step_reports_no_change():
    model = guarded_model()
    version = observers.structure_version
    model.train().to("cpu").float().requires_grad_()
    model.body(rushlight.tensor([0, 1, 2])).sum().backward()
    model.count += 1
    model.zero_grad()
    model.load_state_dict(model.state_dict())
    assert observers.structure_version == version


def test_assigning_a_parameter_goes_through_register_parameter():
    class Empty(nn.Linear):
        def register_parameter(self, name, param):
            super().register_parameter(name, nn.Parameter(param.to("meta")))

    assert Empty(2, 3).weight.is_meta
