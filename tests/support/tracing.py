"""Tracing a function straight to a graph, without `compile`'s guards."""

import numpy as np

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight._core.interpreters import using
from rushlight._ir.interpreter import interpret
from rushlight._ir.verifier import verify
from rushlight._tracing.tracer import Tracer
from support.comparison import TOLERANCES


def capture(function, *tensors):
    """The verified graph of a function that gives a list of tensors, and the arrays to run it on."""
    tracer = Tracer("captured")
    arguments = [tracer.argument(each.contiguous()._layout).requires_grad_(each.requires_grad) for each in tensors]
    with using(tracer=tracer):
        tracer.graph.outputs = [tracer.read(result) for result in function(*arguments)]
    inputs = [*tensors, *(each.whole for each in tracer.captures)]
    return verify(tracer.graph), [np.array(each._array, order="C") for each in inputs]


def assert_arrays_close(got, expected):
    assert [(each.shape, each.dtype) for each in got] == [(each.shape, each.dtype) for each in expected]
    for one, other in zip(got, expected, strict=True):
        if one.dtype.kind in "biu":
            np.testing.assert_array_equal(one, other)
            continue
        relative, absolute = TOLERANCES[one.dtype.name]
        one, other = one.astype(np.float64), other.astype(np.float64)
        scale = np.abs(other[np.isfinite(other)]).max(initial=1.0)
        np.testing.assert_allclose(one, other, rtol=relative, atol=absolute * scale)


def checked_plan(function, *tensors):
    """The function's native plan, once it has been seen to agree with the reference evaluator."""
    graph, inputs = capture(function, *tensors)
    plan = Plan(graph)
    verify(plan.planned_graph)
    assert_arrays_close(plan(inputs), interpret(graph, inputs))
    return plan


def normal(*shape, seed=0, dtype=np.float32):
    return rushlight.from_numpy(np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape), dtype))
