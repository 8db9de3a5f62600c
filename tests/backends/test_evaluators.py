import numpy as np
import pytest

import rushlight
from rushlight import evaluators
from rushlight.errors import (
    ArgumentError,
    DeviceError,
    DTypeError,
    KernelError,
    ShapeError,
    UnsupportedError,
    ValueRangeError,
)
from rushlight.evaluators import Evaluator
from rushlight.graph import Graph, Session


@pytest.fixture(params=["reference", "native"])
def built_in(request):
    """The evaluator that takes the nodes that no kernel of a test does."""
    if request.param == "reference":
        evaluators.unregister("native")


def registered(name="mine", priority=100, **kernels):
    cls = type(name, (Evaluator,), {"name": name, "priority": priority})
    for op, kernel in kernels.items():
        assert cls.register_op(op)(kernel) is kernel
    return evaluators.register(cls)


def tanh_plus_one(device="cpu"):
    g = Graph("g", device)
    x = g.argument("x", [2], "float32")
    bent = x.tanh()
    return g, x, bent + 1


def test_registering_and_unregistering():
    assert evaluators.available() == ["native", "reference"]
    registered("high"), registered("low", -1), registered("later")
    assert evaluators.available() == ["later", "high", "native", "reference", "low"]
    evaluators.unregister("high")
    replacement = registered("later", -2)
    assert evaluators.available() == ["native", "reference", "low", "later"]
    assert isinstance(evaluators.get("later"), replacement)
    with pytest.raises(ValueRangeError, match="no evaluator named 'high'"):
        evaluators.unregister("high")
    with pytest.raises(ValueRangeError, match="built-in"):
        registered("native")
    with pytest.raises(ArgumentError, match="needs a `name`"):
        evaluators.register(type("Nameless", (Evaluator,), {}))
    with pytest.raises(ArgumentError, match="a subclass of Evaluator"):
        evaluators.register(dict)


def test_an_evaluator_lists_and_invokes_its_own_ops():
    parent, sibling = registered(tanh=np.tanh), registered("sibling")
    child = type("Child", (parent,), {})
    child.register_op("add")(np.add)
    assert (parent.ops(), child().ops(), sibling.ops()) == (["tanh"], ["add", "tanh"], [])
    assert child().invoke("add", np.ones(2), np.ones(2)).tolist() == [2, 2]
    assert parent().supported_devices() == [evaluators.default_device()] == [rushlight.device("cpu")]
    with pytest.raises(UnsupportedError, match="'mine' has no op 'add'"):
        parent.invoke("add", 1, 2)


@pytest.mark.parametrize("name", ["reference", "native"])
def test_the_built_in_evaluators_list_and_invoke_ops(name):
    evaluator, data = evaluators.get(name), np.arange(4.0).reshape(2, 2)
    assert {"tanh", "matmul", "softmax", "while"} <= set(evaluator.ops())
    assert ("nonzero" in evaluator.ops()) == (name == "reference")
    np.testing.assert_allclose(evaluator.invoke("tanh", data), np.tanh(data))
    np.testing.assert_array_equal(evaluator.invoke("sum", data, dim=0), data.sum(0), strict=True)
    with pytest.raises(UnsupportedError, match="has no op 'tanhh'"):
        evaluator.invoke("tanhh", data)


@pytest.mark.parametrize("name", ["cpu", "cpu:0", "/cpu:0", "/device:CPU:0", rushlight.device("cpu")])
def test_the_spellings_of_a_device(name):
    assert evaluators.query_device(name) == rushlight.device("cpu")


@pytest.mark.parametrize("name", ["cpu:1", "/device:GPU:0", "", "cpu:", "/job:0/cpu", None])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(DeviceError):
        evaluators.query_device(name)


def test_each_node_goes_to_the_highest_priority(built_in):
    g, x, y = tanh_plus_one()
    session = Session(g)
    assert session.run(y, {x: [0, 0]}).tolist() == [1, 1]
    registered("lowest", -1, tanh=lambda x: x - 5)
    assert session.run(y, {x: [0, 0]}).tolist() == [1, 1]
    high = registered("high", 100, tanh=lambda x: x + 20)
    registered("middle", 50, tanh=lambda x: x + 10, add=lambda x, y: x - y)
    assert session.run(y, {x: [0, 0]}).tolist() == [19, 19]
    high.register_op("add")(np.multiply)
    assert session.run(y, {x: [0, 0]}).tolist() == [20, 20]
    evaluators.unregister("high")
    assert g.compile(y)([0, 0])[0][0].tolist() == [9, 9]


def test_an_evaluator_is_chosen_by_name_class_instance_or_list():
    g, _, y = tanh_plus_one()
    mine = registered("mine", -1, tanh=lambda x: x + 7)
    registered("loud", 100, tanh=lambda x: x + 50)
    for choice in ("mine", mine, mine(), ["mine", "reference"]):
        assert g.compile(y, evaluator=choice)([0, 0])[0][0].tolist() == [8, 8]
    for choice in ("native", "reference", evaluators.ReferenceEvaluator):
        assert g.compile(y, evaluator=choice)([0, 0])[0][0].tolist() == [1, 1]
    with pytest.raises(DeviceError, match="the op 'add'"):
        g.compile(y, evaluator=["mine"])
    with pytest.raises(ValueRangeError, match="no evaluator named 'yours'"):
        Session(g, evaluator="yours")


def test_a_kernel_runs_once_for_each_node_and_each_turn(built_in):
    seen = []
    registered(tanh=lambda x: seen.append(x) or x + 1)
    g = Graph("g")
    x = g.argument("x", [], "float32")
    shared, _ = x.tanh(), (x * 9).tanh()
    last = rushlight.while_loop(lambda a: a < 10, lambda a: a.tanh() * 2, shared)
    assert Session(g).run([shared, shared * 2, last], {x: 0}) == [1, 2, 10]
    assert all(type(each) is np.ndarray for each in seen) and seen == [0, 1, 4]


def test_an_op_with_a_decomposition_stays_whole_for_a_kernel(built_in):
    registered(softmax=lambda x, dim: np.full_like(x, dim), matmul=lambda a, b: a @ b + 100, add=np.subtract)
    g = Graph("g")
    x = g.argument("x", [2, 2], "float32")
    results, _ = g.compile([x.softmax(1) * 3, x @ x + x[0]])(np.eye(2))
    assert [each.tolist() for each in results] == [[[3, 3], [3, 3]], [[100, 100], [99, 101]]]


def test_a_kernel_cannot_change_its_inputs(built_in):
    registered(tanh=lambda x: np.add(x, 5, out=x))
    (g, x, y), data = tanh_plus_one(), np.zeros(2, np.float32)
    assert (Session(g).run(y + x, {x: data}).tolist(), data.tolist()) == ([6, 6], [0, 0])


def test_a_node_with_no_evaluator_names_its_op_device_and_line():
    g, x, y = tanh_plus_one("/device:GPU:0")
    with pytest.raises(DeviceError, match=r"the op 'tanh' on the device 'gpu:0'(.|\n)*bent = x.tanh\(\)"):
        g.compile(y)

    @evaluators.register
    class Remote(Evaluator):
        name = "remote"

        def supported_devices(self):
            return ["gpu:0"]

    Remote.register_op("tanh")(lambda x: x + 5)
    with pytest.raises(DeviceError, match=r"the op 'add' on the device 'gpu:0'(.|\n)*bent \+ 1"):
        Session(g).run(y, {x: [0, 0]})
    Remote.register_op("add")(np.add)
    assert evaluators.query_device("/gpu:0") == rushlight.device("gpu:0") == g.platform.devices()[0]
    assert [g.compile(y, device=device)([0, 0])[0][0].tolist() for device in (None, "cpu")] == [[6, 6], [1, 1]]


@pytest.mark.parametrize(
    "raised", [ZeroDivisionError("no luck"), KeyError("no luck"), UnicodeDecodeError("a", b"", 0, 0, "no luck")]
)
def test_an_error_in_a_kernel_names_the_line_that_made_the_node(built_in, raised):
    def fail(x):
        raise raised

    registered(tanh=fail)
    g, x, y = tanh_plus_one()
    with pytest.raises(
        KernelError, match=r"tanh: the kernel of 'mine' raised .*no luck(.|\n)*bent = x.tanh\(\)"
    ) as caught:
        Session(g).run(y, {x: [0, 0]})
    assert caught.value.__cause__ is raised
    assert isinstance(caught.value, type(raised)) or type(raised) is UnicodeDecodeError


@pytest.mark.parametrize(
    ("error", "kernel"), [(ShapeError, lambda x: x[:1]), (ShapeError, lambda x: 0.0), (DTypeError, lambda x: None)]
)
def test_a_wrong_result_is_an_error(built_in, error, kernel):
    registered(tanh=kernel)
    g, _, y = tanh_plus_one()
    with pytest.raises(error, match=r"the kernel of 'mine' must give(.|\n)*bent = x.tanh\(\)"):
        g.compile(y)([0, 0])


def test_register_op_refuses_an_unknown_name_and_quotes_the_nearest():
    cls = type("Mine", (Evaluator,), {"name": "mine"})
    with pytest.raises(ArgumentError, match="no op named 'matmull'; the nearest is 'matmul'"):
        cls.register_op("matmull")
    with pytest.raises(ArgumentError, match="'softsign' makes no node of its own name"):
        cls.register_op("softsign")
    cls.register_op("recurrence")(print)  # which is declared only once something needs it
    assert cls.ops() == ["recurrence"]
