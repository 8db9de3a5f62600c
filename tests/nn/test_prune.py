"""`nn.utils.prune` against PyTorch's."""

import copy
import importlib

import numpy as np
import pytest
import torch

import rushlight


def model_and_prune(library):
    library.manual_seed(0)
    nn = library.nn
    model = nn.Sequential(nn.Conv1d(3, 6, 2), nn.Tanh(), nn.Flatten(), nn.Linear(12, 5))
    return model, importlib.import_module(f"{library.__name__}.nn.utils.prune")


def every_other(prune, module):
    class EveryOther(prune.BasePruningMethod):
        PRUNING_TYPE = "unstructured"

        def compute_mask(self, t, default_mask):
            mask = default_mask.clone()
            mask.view(-1)[::2] = 0
            return mask

    EveryOther.apply(module, "weight")


def weights(model):
    return [(model[0], "weight"), (model[3], "weight")]


METHODS = {
    "identity": lambda p, m: p.identity(m[0], "weight"),
    "random": lambda p, m: p.random_unstructured(m[0], "weight", 0.3),
    "l1": lambda p, m: p.l1_unstructured(m[0], "weight", 7),
    "scores": lambda p, m: p.l1_unstructured(m[0], "weight", 0.25, importance_scores=m[0].weight.detach().exp()),
    "random slices": lambda p, m: p.random_structured(m[0], "weight", 2, 0),
    "slices by norm": lambda p, m: p.ln_structured(m[0], "weight", 0.34, n=2, dim=1),
    "mask": lambda p, m: p.custom_from_mask(m[0], "weight", m[0].weight > -0.1),
    "global": lambda p, m: p.global_unstructured(weights(m), p.L1Unstructured, amount=0.2),
    "a user's": lambda p, m: every_other(p, m[0]),
}


def train(library, model, wrap):
    optimizer = library.optim.SGD(model.parameters(), 0.1)

    @wrap
    def step(x):
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()

    for _ in range(5):
        step(library.randn(4, 3, 3))


def assert_same_state(ours, theirs):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for one, other in zip(ours.state_dict().values(), theirs.state_dict().values(), strict=True):
        np.testing.assert_allclose(one.numpy(), other.numpy(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("first", [None, "l1", "random slices"])
@pytest.mark.parametrize("method", METHODS)
def test_masks_are_pytorchs(first, method):
    models = []
    for library in rushlight, torch:
        model, prune = model_and_prune(library)
        assert not prune.is_pruned(model)
        for name in filter(None, (first, method)):
            METHODS[name](prune, model)
        assert prune.is_pruned(model) and len(model[0]._forward_pre_hooks) == 1
        models.append(model)
    assert_same_state(*models)


@pytest.mark.parametrize("wrap", [lambda step: step, rushlight.compile], ids=["eager", "compiled"])
def test_a_model_trains_while_pruned_and_after(wrap):
    models = []
    for library, wrapper in (rushlight, wrap), (torch, lambda step: step):
        model, prune = model_and_prune(library)
        parameter = model[0].weight
        prune.l1_unstructured(model[0], "weight", 0.5)
        train(library, model, wrapper)
        prune.remove(model[0], "weight")
        assert model[0].weight is parameter and int((parameter == 0).sum()) == 18 and not prune.is_pruned(model)
        train(library, model, wrapper)
        models.append(model)
    assert_same_state(*models)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda p, m: p.l1_unstructured(m, "weight", 1.5), ValueError),
        (lambda p, m: p.l1_unstructured(m, "weight", -1), ValueError),
        (lambda p, m: p.l1_unstructured(m, "weight", 37), ValueError),
        (lambda p, m: p.l1_unstructured(m, "weight", "half"), TypeError),
        (lambda p, m: p.l1_unstructured(m, "weight", 1, importance_scores=m.bias), AssertionError),
        (lambda p, m: p.custom_from_mask(m, "weight", m.bias), AssertionError),
        (lambda p, m: p.ln_structured(m, "bias", 1, 1, 0), ValueError),
        (lambda p, m: p.ln_structured(m, "weight", 1, 1, 3), IndexError),
        (lambda p, m: p.global_unstructured([(m, "weight")], p.LnStructured, amount=1, n=1), TypeError),
        (lambda p, m: p.remove(m, "weight"), ValueError),
    ],
)
def test_a_bad_call_changes_nothing(call, error):
    model, prune = model_and_prune(rushlight)
    before = copy.deepcopy(model)
    with pytest.raises(error):
        call(prune, model[0])
    assert_same_state(model, before)
    assert not prune.is_pruned(model)
