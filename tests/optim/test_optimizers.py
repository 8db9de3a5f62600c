"""Optimizers against PyTorch's."""

import copy
import pickle

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight

SHAPES = [(3, 4), (5,), ()]
ROWS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "weight_decay": 0.2}),
    ("SGD", {"lr": 0.1, "momentum": 0.9}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "weight_decay": 0.1, "foreach": True}),
    ("SGD", {"lr": 0.1, "momentum": 0.5, "maximize": True, "weight_decay": 0.1}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.5, 0.6), "eps": 0.1, "fused": True}),
    ("Adam", {"lr": 0.1, "betas": (0.0, 0.0)}),
    ("Adam", {"lr": 0.1, "betas": (0.9, 0.5), "amsgrad": True, "weight_decay": 0.3}),
    ("Adam", {"lr": 0.1, "maximize": True, "weight_decay": 0.3, "foreach": True}),
    ("Adam", {"lr": 0.1, "weight_decay": 0.3, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "betas": (0.9, 0.5), "weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    *((name, {}) for name in ["RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "ASGD", "Rprop"]),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.7, "centered": True, "weight_decay": 0.1, "maximize": True}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.2, "initial_accumulator_value": 0.5, "weight_decay": 0.1, "eps": 0.1}),
    ("Adadelta", {"lr": 0.5, "rho": 0.6, "eps": 0.01, "weight_decay": 0.1, "maximize": True}),
    ("Adamax", {"lr": 0.1, "betas": (0.5, 0.6), "eps": 0.1, "weight_decay": 0.1}),
    ("NAdam", {"lr": 0.1, "momentum_decay": 0.5, "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("RAdam", {"lr": 0.1, "betas": (0.5, 0.9), "eps": 0.1, "weight_decay": 0.2}),
    ("RAdam", {"lr": 0.1, "betas": (0.5, 0.3), "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("ASGD", {"lr": 0.1, "lambd": 0.3, "t0": 2, "weight_decay": 0.1}),
    ("Rprop", {"lr": 0.1, "etas": (0.3, 1.5), "step_sizes": (0.02, 0.2), "maximize": True}),
]
each_row = pytest.mark.parametrize(("name", "settings"), ROWS, ids=str)
each_library = pytest.mark.parametrize("library", [rushlight, torch], ids=["rushlight", "torch"])


def normals(library, seed, dtype="float64"):
    random = np.random.default_rng(seed)
    return [library.from_numpy(np.array(random.standard_normal(shape), dtype)) for shape in SHAPES]


def leaves(library, dtype="float64"):
    return [tensor.requires_grad_() for tensor in normals(library, 0, dtype)]


def build(library, name, settings, dtype="float64"):
    first, second, third = leaves(library, dtype)
    return getattr(library.optim, name)([{"params": [first, second]}, {"params": third, "lr": 0.05}], **settings)


def parameters_of(optimizer):
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def train(library, optimizer, steps, dtype="float64"):
    """The second parameter has a gradient on even steps only, so that its state lags behind."""
    parameters = parameters_of(optimizer)
    for step in steps:
        for parameter, grad in zip(parameters, normals(library, step, dtype), strict=True):
            parameter.grad = None if parameter is parameters[1] and step % 2 else grad
        optimizer.step()
    return optimizer


def assert_same_optimizer(got, expected):
    assert_same(parameters_of(got), parameters_of(expected))
    got, expected = got.state_dict(), expected.state_dict()
    assert got["param_groups"] == expected["param_groups"]
    assert got["state"].keys() == expected["state"].keys()
    for position, state in expected["state"].items():
        assert list(got["state"][position]) == list(state)
        assert_same(list(got["state"][position].values()), list(state.values()))


@each_row
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_steps_match_pytorch(name, settings, dtype):
    got, expected = (train(lib, build(lib, name, settings, dtype), range(1, 9), dtype) for lib in (rushlight, torch))
    assert_same_optimizer(got, expected)
    assert repr(got) == repr(expected)
    assert_same([parameter.grad for parameter in parameters_of(got)], normals(torch, 8, dtype))


@pytest.mark.parametrize("name", sorted({name for name, _ in ROWS}))
def test_a_key_that_the_optimizer_has_no_setting_for_changes_nothing(name):
    def stepped(library):
        group = {"params": leaves(library), "lr": 0.1, "weight_decay": 0.3, "decoupled_weight_decay": True}
        return parameters_of(train(library, getattr(library.optim, name)([group]), range(1, 4)))

    assert_same(stepped(rushlight), stepped(torch))


def test_every_optimizer_has_a_row():
    offered = {name for name in rushlight.optim.__all__ if name[0].isupper()}
    assert offered - {"Optimizer", "LBFGS", "SparseAdam"} == {name for name, _ in ROWS}  # those have their own
    files = {name: "sparse_adam" if name == "SparseAdam" else name.lower() for name in offered}
    assert all(getattr(rushlight.optim, name).__module__ == f"rushlight.optim.{file}" for name, file in files.items())


@each_row
def test_complex_parameters_are_stepped_as_pairs(name, settings):
    def stepped(library):
        library.manual_seed(0)
        parameter = library.view_as_complex(library.randn(3, 2)).requires_grad_()
        optimizer = getattr(library.optim, name)(
            [parameter], **{key: settings[key] for key in settings.keys() - {"fused"}}
        )
        for _ in range(3):
            parameter.grad = library.view_as_complex(library.randn(3, 2))
            optimizer.step()
        return library.view_as_real(parameter.detach())

    assert_same(stepped(rushlight), stepped(torch))


@each_row
def test_pytorch_resumes_a_checkpoint(name, settings):
    got = train(rushlight, build(rushlight, name, settings), range(1, 4))
    saved = got.state_dict()
    saved["state"] = {
        position: {key: torch.from_numpy(value.numpy().copy()) for key, value in state.items()}
        for position, state in saved["state"].items()
    }
    expected = build(torch, name, {"lr": 9.0})
    for ours, theirs in zip(parameters_of(got), parameters_of(expected), strict=True):
        theirs.data.copy_(torch.from_numpy(ours.detach().numpy()))
    expected.load_state_dict(saved)
    got.load_state_dict(got.state_dict())  # loading widens scalars such as NAdam's product
    assert_same_optimizer(train(rushlight, got, range(4, 8)), train(torch, expected, range(4, 8)))


@each_row
def test_a_checkpoint_from_pytorch_resumes(name, settings):
    expected = train(torch, build(torch, name, settings), range(1, 4))
    saved = expected.state_dict()
    saved["state"] = {
        position: {key: rushlight.from_numpy(value.numpy().copy()) for key, value in state.items()}
        for position, state in saved["state"].items()
    }
    got = build(rushlight, name, {"lr": 9.0})
    for ours, theirs in zip(parameters_of(got), parameters_of(expected), strict=True):
        ours.data.copy_(rushlight.from_numpy(theirs.detach().numpy()))
    got.load_state_dict(saved)
    expected.load_state_dict(expected.state_dict())  # loading widens scalars such as NAdam's product
    assert_same_optimizer(train(rushlight, got, range(4, 8)), train(torch, expected, range(4, 8)))


def test_loading_casts_state_but_not_the_step_count():
    def load(library):
        optimizer = build(library, "Adam", {}, "float64")
        optimizer.load_state_dict(train(library, build(library, "AdamW", {}, "float32"), [2], "float32").state_dict())
        return [str(value.dtype) for value in optimizer.state_dict()["state"][0].values()]

    assert load(rushlight) == load(torch)


def test_an_older_checkpoint_loads():
    def resume(library):
        optimizer = train(library, build(library, "AdamW", {"lr": 0.1}), [2, 4])
        saved = copy.deepcopy(optimizer.state_dict())
        for state in saved["state"].values():
            state["step"] = 2
        for group in saved["param_groups"]:
            del group["maximize"], group["decoupled_weight_decay"]
        optimizer.load_state_dict(saved)
        return train(library, optimizer, [5])

    assert_same_optimizer(resume(rushlight), resume(torch))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda optimizer: pickle.loads(pickle.dumps(optimizer))])
def test_a_copy_carries_on_by_itself(duplicate):
    original = train(rushlight, build(rushlight, "Adam", {"lr": 0.1}), range(1, 4))
    duplicated = train(rushlight, duplicate(original), range(4, 7))
    assert_same_optimizer(duplicated, train(torch, build(torch, "Adam", {"lr": 0.1}), range(1, 7)))
    assert_same_optimizer(original, train(torch, build(torch, "Adam", {"lr": 0.1}), range(1, 4)))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW"])
def test_the_rate_may_be_a_tensor(name):
    def run(library):
        rate = library.tensor(0.125, dtype=library.float64)
        optimizer = train(library, build(library, name, {"lr": rate}), range(1, 3))
        rate.mul_(4)
        return parameters_of(train(library, optimizer, range(3, 5)))

    assert_same(run(rushlight), run(torch))


def test_named_parameters_and_a_group_added_later():
    def run(library):
        first, second, third = leaves(library)
        optimizer = library.optim.Adam([("first", first), ("second", second)], lr=0.1)
        optimizer.add_param_group({"params": [("third", third)], "betas": (0.1, 0.2), "note": "kept"})
        return train(library, optimizer, range(1, 4))

    assert_same_optimizer(run(rushlight), run(torch))


def test_a_closure_runs_with_gradients_and_gives_the_loss():
    weight = rushlight.tensor([3.0], requires_grad=True)
    optimizer = rushlight.optim.SGD([weight], lr=0.25)

    def closure():
        loss = (weight * weight).sum()
        loss.backward()
        return loss

    with rushlight.no_grad():
        assert optimizer.step(closure).item() == 9
    assert weight.item() == 1.5


def test_zero_grad_drops_gradients_or_fills_them():
    optimizer = train(rushlight, build(rushlight, "SGD", {}), [1])
    first, second, _ = parameters_of(optimizer)
    grad = first.grad
    optimizer.zero_grad(set_to_none=False)
    assert first.grad is grad and not grad.numpy().any() and second.grad is None
    optimizer.zero_grad()
    assert first.grad is None


def test_a_subclass_works_as_in_pytorch():
    def run(library):
        class Averaged(library.optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.1})

            @library.no_grad()
            def step(self):
                for parameter in self.param_groups[0]["params"]:
                    if parameter.grad is not None:
                        state = self.state[parameter]
                        state["count"] = state.get("count", 0) + 1
                        parameter.sub_(parameter.grad * self.param_groups[0]["lr"] / state["count"])

        return train(library, Averaged(leaves(library)), range(1, 5))

    assert_same_optimizer(run(rushlight), run(torch))


MISUSES = {
    "one tensor": (TypeError, lambda optim, p, q: optim.SGD(p)),
    "no parameters": (ValueError, lambda optim, p, q: optim.SGD([])),
    "not a tensor": (TypeError, lambda optim, p, q: optim.SGD([1.0])),
    "not a leaf": (ValueError, lambda optim, p, q: optim.SGD([p * 2])),
    "a set": (TypeError, lambda optim, p, q: optim.SGD([{"params": {p, q}}])),
    "in two groups": (ValueError, lambda optim, p, q: optim.SGD([{"params": p}, {"params": [q, p]}])),
    "some named": (ValueError, lambda optim, p, q: optim.SGD([("p", p), q])),
    "some groups named": (ValueError, lambda optim, p, q: optim.SGD([{"params": [("p", p)]}, {"params": q}])),
    "group not a dict": (TypeError, lambda optim, p, q: optim.SGD([p]).add_param_group([q])),
    "negative rate": (ValueError, lambda optim, p, q: optim.SGD([p], lr=-1)),
    "NaN rate": (ValueError, lambda optim, p, q: optim.Adam([p], lr=float("nan"))),
    "many rates": (ValueError, lambda optim, p, q: optim.Adam([p], lr=q.detach())),
    "nesterov alone": (ValueError, lambda optim, p, q: optim.SGD([p], nesterov=True)),
    "beta of one": (ValueError, lambda optim, p, q: optim.AdamW([p], betas=(0.9, 1.0))),
    "other sizes": (ValueError, lambda optim, p, q: optim.SGD([p]).load_state_dict(optim.SGD([p, q]).state_dict())),
}


@each_library
@pytest.mark.parametrize("misuse", MISUSES)
def test_misuse_raises_what_pytorch_raises(library, misuse):
    error, act = MISUSES[misuse]
    with pytest.raises(error):
        act(library.optim, *leaves(library)[:2])


@each_library
def test_a_parameter_given_twice_warns(library):
    with pytest.warns(UserWarning):
        library.optim.SGD(leaves(library)[:1] * 2)


def test_a_required_setting_must_be_given():
    with pytest.raises(ValueError, match="required setting 'lr'"):
        rushlight.optim.Optimizer(leaves(rushlight), {"lr": rushlight.optim.optimizer.required})


def test_a_differentiable_step_is_refused():
    with pytest.raises(NotImplementedError, match="differentiable"):
        build(rushlight, "SGD", {"differentiable": True}).step()
