"""Every row of the op table has eager's gradients when it is replayed and `backward` comes from outside."""

import op_table
import pytest
from support.comparison import assert_same

import rushlight as rl
from rushlight._backends.cpu.evaluator import NativeEvaluator
from rushlight._backends.reference import ReferenceEvaluator
from rushlight._core.interpreters import thread
from rushlight._jit.replay.compiled_backward import Segment

ROWS = [pytest.param(row, id=row.name) for row in op_table.rows() if "float64" in row.dtypes and row.inputs]
SAVE_CONJUGATED_VIEWS = ("complex.products",)  # which have no memory that a plan could read


def gradients(row, function):
    rl.manual_seed(0)
    inputs = [each.requires_grad_(each.is_floating_point()) for each in row.tensors(rl, "float64", transposed=True)]
    result = function(*inputs)
    results = result if isinstance(result, (list, tuple)) else [result]
    outputs = [each for each in results if isinstance(each, rl.Tensor) and each.requires_grad]
    leaves = [each for each in inputs if each.requires_grad]
    seeds = [(rl.arange(each.numel()) % 7 - 2.5).to(each.dtype).reshape(each.shape) for each in outputs]
    return rl.autograd.grad(outputs, leaves, seeds, materialize_grads=True) if outputs and leaves else ()


@pytest.mark.filterwarnings("ignore::rushlight.errors.CompileWarning")
@pytest.mark.parametrize("row", ROWS)
def test_the_compiled_backward_pass_is_eagers(row, monkeypatch):
    tracers, walk = [], Segment._walk
    monkeypatch.setattr(Segment, "_walk", lambda *args: tracers.append(thread.tracer) or walk(*args))
    monkeypatch.setattr(NativeEvaluator, "compile", ReferenceEvaluator.compile)  # the ops' own tests cover native code

    def function(*inputs):
        return row.call(rl, *inputs)

    compiled, expected = rl.compile(function), gradients(row, function)
    for _ in range(3):
        assert_same(gradients(row, compiled), expected)
    assert None not in tracers or row.name in SAVE_CONJUGATED_VIEWS
