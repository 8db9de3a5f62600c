import itertools
import random

import numpy as np
import pytest
from support.export import arrays_of
from support.tracing import assert_arrays_close, normal

import rushlight
from rushlight import nn
from rushlight._export.constants import with_weights_inside
from rushlight._export.recording import Example, evaluating
from rushlight._ir.interpreter import interpret
from rushlight.errors import CaptureError

EXPORTERS = {"native": rushlight.export_native, "onnx": lambda *args: rushlight.onnx.export(*args)}


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.step, self.memory, self.count = step, None, itertools.count()
        self.register_buffer("total", rushlight.zeros(3))
        self.weight = nn.Parameter(rushlight.ones(3))

    def forward(self, x):
        return self.step(self, x)


def remembers(self, x):
    before, self.memory = self.memory, x
    return x if before is None else x - before


def remembers_a_result(self, x):
    before, self.memory = self.memory, x * 2
    return x if before is None else x - before


def counts(self, x):
    self.total = self.total + 1
    return x * self.total


def swallows(self, x):
    try:
        return x * x.sum().item()
    except RuntimeError:
        return x


def draws_in_a_loop(self, x):
    return rushlight.scan(lambda total, each: (total + rushlight.rand(()), total), x[0], x)[0]


REFUSED = {
    "item": (lambda self, x: x * x.sum().item(), r"(?s)reads a tensor's values.*\.item\(\)"),
    "branch": (lambda self, x: x if x.sum() > 0 else -x, "reads a tensor's values"),
    "swallowed": (swallows, "reads a tensor's values"),
    "mask": (lambda self, x: x[x > 0], "depends on values"),
    "random": (lambda self, x: nn.functional.dropout(x), "draws random numbers"),
    "random_in_a_loop": (draws_in_a_loop, "draws random numbers"),
    "python_random": (lambda self, x: x * random.Random(next(self.count)).random(), "each call does something else"),
    "write": (lambda self, x: self.total.add_(x), "writes to its own state"),
    "write_to_a_view": (lambda self, x: self.total[:1].copy_(x[:1]), "writes to its own state"),
    "keeps_its_input": (remembers, "keeps a tensor from one call"),
    "keeps_a_result": (remembers_a_result, "keeps a tensor from one call"),
    "rebinds": (counts, "each call does something else"),
    "backward": (lambda self, x: (x * self.weight).sum().backward(), r"\.grad of a weight"),
    "number": (lambda self, x: (x, 3), "type int"),
    "nothing": (lambda self, x: None, "returns no tensor"),
}


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("case", REFUSED)
def test_what_would_be_frozen_is_refused_and_nothing_is_changed(case, exporter, tmp_path):
    step, message = REFUSED[case]
    model, stream = Stateful(step), rushlight.get_rng_state()
    total = model.total
    with pytest.raises(CaptureError, match=message):
        EXPORTERS[exporter](model, normal(3), tmp_path / "net")
    assert not total.any() and model.weight.grad is None and model.training
    assert stream.equal(rushlight.get_rng_state())
    assert not list(tmp_path.iterdir())


def exported_result(model, example, x):
    with evaluating(model):
        return interpret(with_weights_inside(Example(model, example).settled_trace()), arrays_of(x))


def test_a_module_is_exported_for_evaluation_and_keeps_its_modes():
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Dropout().eval())
    model(normal(8, 3))
    got = exported_result(model, normal(2, 3), normal(2, 3, seed=1))
    assert [module.training for module in model.modules()] == [True] * 4 + [False]
    assert_arrays_close(got, arrays_of(model.eval()(normal(2, 3, seed=1))))


def test_a_cache_and_a_result_that_is_only_kept_are_allowed():
    def step(self, x):
        if self.memory is None:
            self.memory = rushlight.arange(3.0)
        self.last = x * self.memory
        return self.last

    model = Stateful(step)
    assert exported_result(model, rushlight.ones(3), rushlight.full((3,), 2.0))[0].tolist() == [0, 2, 4]
    assert model.last.tolist() == [0, 1, 2]


def test_a_write_to_an_input_changes_only_a_copy():
    example = rushlight.ones(2, 3).t()
    (got,) = exported_result(lambda x: x.mul_(2)[0], example, rushlight.arange(6.0).view(3, 2))
    assert got.tolist() == [0, 2] and example.eq(1).all()


def test_a_compiled_module_is_traced_through():
    compiled, x = rushlight.compile(nn.Linear(3, 2)), normal(4, 3)
    with rushlight.no_grad():
        for _ in range(5):
            expected = compiled(x)
    assert_arrays_close(exported_result(compiled, normal(4, 3, seed=1), x), arrays_of(expected))


def test_a_lazy_module_must_have_been_called():
    with pytest.raises(CaptureError, match="LazyLinear has no weights yet"):
        Example(nn.Sequential(nn.LazyLinear(2)), normal(3))


def test_an_array_is_no_input():
    with pytest.raises(TypeError, match="pass a tensor"):
        Example(rushlight.tensor, (np.ones(3),))
