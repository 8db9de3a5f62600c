"""A compiled function keeps alive no model that the program has dropped, and forgets none that it has not."""

import gc
import weakref

import pytest

import rushlight as rl
from rushlight import nn


class Trainer:
    def __init__(self):
        self.model = nn.Linear(2, 2)
        self.optimizer = rl.optim.Adam(self.model.parameters())
        self.state = rl.zeros(2)
        self.model.register_forward_hook(self.hook)  # which makes a cycle

    def hook(self, module, args, output):
        return output

    @rl.compile
    def step(self, x):
        self.optimizer.zero_grad()
        self.model(x).sum().backward()
        self.optimizer.step()
        self.state = self.state + x

    @rl.compile
    def predict(self, x):
        return self.model(x)


def trained():
    trainer = Trainer()
    for _ in range(6):
        trainer.step(rl.ones(2)), trainer.predict(rl.ones(2))
    return trainer


def test_methods_let_go_of_their_instances():
    kept, weights = trained(), [weakref.ref(trained().model.weight) for _ in range(3)]
    gc.collect()
    assert [each() for each in weights] == [None] * 3
    replays = Trainer.step.stats.native_calls
    kept.step(rl.ones(2))
    assert Trainer.step.stats.native_calls == replays + 1


@pytest.fixture
def without_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("is_argument", [True, False])
def test_the_next_model_frees_the_last_without_a_collection(is_argument, without_collection):
    model, weights = None, []
    function = rl.compile((lambda x, model: model(x)) if is_argument else lambda x, _: model(x))
    for _ in range(4):
        model = nn.Linear(2, 2)
        weights.append(weakref.ref(model.weight))
        for _ in range(4):
            function(rl.ones(2), model if is_argument else None)
    assert [each() is None for each in weights] == [True, True, True, False]


def test_collections_between_calls_cost_no_replays():
    batch = None
    function = rl.compile(lambda: batch * 2)
    for number in range(6):
        batch = rl.full((2,), number)
        gc.collect()
        assert function().tolist() == [2 * number] * 2
    assert function.stats.native_calls >= 3
