"""Large copies that transpose run as `Pack`, and move every bit as it is."""

import numpy as np
import pytest
from support.tracing import capture
from support.varying import Varying

import rushlight
from rushlight._backends.cpu.plan import Plan
from rushlight._backends.loops.matmul.routines import Pack

pytestmark = pytest.mark.usefixtures("machine", "fenced_plans")

COPIES = {
    "matrix": ((259, 67), lambda x: x.t().contiguous()),
    "far_rows": ((515, 18), lambda x: x.t().contiguous()),
    "tall": ((9, 1040), lambda x: x.t().contiguous()),
    "images": ((9, 19, 7, 11), lambda x: x.permute(0, 2, 3, 1).contiguous()),
    "reversed_axes": ((17, 3, 5, 33), lambda x: x.permute(3, 2, 1, 0).contiguous()),
    "window": ((3, 140, 70), lambda x: x[1:, 3::2, 2:-1].mT.contiguous()),
    "repeated": ((65, 43), lambda x: x.t().expand(3, -1, -1).contiguous()),
    "joined": ((100, 100), lambda x: rushlight.cat([x, x.t(), x[:, :3]], 1)),
}


def packs(plan):
    return sum(isinstance(task.routine, Pack) for task in plan.program.tasks)


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
@pytest.mark.parametrize("name", COPIES)
def test_any_bits_are_moved(name, dtype):
    shape, copy = COPIES[name]
    bits = np.random.default_rng(0).bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    x = rushlight.from_numpy(np.frombuffer(bits, dtype).reshape(shape).copy())
    graph, inputs = capture(lambda x: [copy(x)], x)
    plan = Plan(graph)
    assert plan(inputs)[0].tobytes() == copy(x).numpy().tobytes()
    assert packs(plan) == 1


def test_a_matrix_can_be_replaced_by_its_transpose():
    x = rushlight.arange(10_000.0).reshape(100, 100)
    graph, inputs = capture(lambda x: [x.t().contiguous()], x)
    np.testing.assert_array_equal(Plan(graph, {0: 0})(inputs)[0], x.numpy().T)


def test_the_sizes_may_vary():
    varying = Varying(lambda x: x.mT.contiguous(), ("b", "m", "n"), b=(3, 2, 16), m=(70, 2, 300), n=(80, 2, 300))
    assert packs(varying.executable) == 1
    for b, m, n in [(2, 2, 2), (3, 3, 257), (9, 15, 17), (2, 16, 4), (16, 65, 63), (2, 300, 300), (5, 259, 3)]:
        varying.check(b=b, m=m, n=n)
