"""Every row of the op table, under each transform, gives the right answer or says that it cannot."""

import op_table
import pytest
from support.comparison import assert_same

import rushlight
from rushlight.errors import TransformError, UnsupportedError
from rushlight.func import jvp, vjp, vmap

ROWS = [pytest.param(row, id=row.name) for row in op_table.rows() if "float64" in row.dtypes and row.inputs]
KNOWN_REFUSALS = ("depends on values", "a value for each example", "shape in place")
BENT_GRADIENTS = ("nn.embedding-padded", "nn.embedding-by-frequency")  # on purpose, they are not the derivative
UNDEFINED = ("reduce_nothing",)  # the mean of nothing is NaN, and so is its tangent


def outputs_of(row):
    def function(*tensors):
        rushlight.manual_seed(0)
        result = row.call(rushlight, *tensors)
        listed = result if isinstance(result, (list, tuple)) else [result]
        return [each for each in listed if isinstance(each, rushlight.Tensor)]

    return function


def tracked(tensors):
    return [tensor.requires_grad_(tensor.dtype.is_floating_point) for tensor in tensors]


def weights(tensor):
    return (rushlight.arange(tensor.numel()) % 7 - 2.5).to(tensor.dtype).reshape(tensor.shape)


def gradients(outputs, inputs):
    live = [each for each in outputs if each.requires_grad]
    leaves = [each for each in inputs if each.requires_grad]
    if not live or not leaves:
        return [rushlight.zeros_like(each) for each in leaves]
    return rushlight.autograd.grad(live, leaves, list(map(weights, live)), materialize_grads=True)


def refusable(transformed):
    try:
        return transformed()
    except (TransformError, UnsupportedError) as refusal:
        if not any(cause in refusal.args[0] for cause in KNOWN_REFUSALS):
            raise
        pytest.skip(refusal.args[0])


@pytest.mark.parametrize("row", ROWS)
def test_vmap_equals_a_loop(row):
    function = outputs_of(row)
    examples = [row.tensors(rushlight, "float64", seed=seed) for seed in range(3)]
    batches = tracked([rushlight.stack(column) for column in zip(*examples, strict=True)])
    got = refusable(lambda: vmap(function, randomness="same")(*batches))
    one_by_one = [function(*[batch[index] for batch in batches]) for index in range(3)]
    expected = [rushlight.stack(column) for column in zip(*one_by_one, strict=True)]
    assert_same(got, expected)
    assert_same(gradients(got, batches), gradients(expected, batches))


@pytest.mark.parametrize("row", [row for row in ROWS if row.id not in BENT_GRADIENTS + UNDEFINED])
def test_jvp_is_the_transpose_of_the_gradient(row):
    function, inputs = outputs_of(row), row.tensors(rushlight, "float64")
    places = [at for at, each in enumerate(inputs) if each.dtype.is_floating_point]
    primals = tuple(inputs[at] for at in places)
    directions = tuple(weights(each) / 4 for each in primals)

    def of_floats(*floats):
        return function(*(dict(enumerate(inputs)) | dict(zip(places, floats, strict=True))).values())

    values, tangents = refusable(lambda: jvp(of_floats, primals, directions))
    expected = function(*tracked(inputs))
    assert_same(values, expected)
    forward = sum((each * weights(each)).double().sum().item() for each in tangents if each.dtype.is_floating_point)
    pairs = zip(gradients(expected, inputs), directions, strict=True)
    backward = sum((gradient * direction).sum().item() for gradient, direction in pairs)
    coarsest = max([rushlight.finfo(each.dtype).eps for each in (*values, *primals) if each.dtype.is_floating_point])
    assert forward == pytest.approx(backward, rel=max(1e-9, 16 * coarsest), abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("row", ROWS)
def test_vjp_equals_the_tape(row):
    function, inputs = outputs_of(row), row.tensors(rushlight, "float64")
    places = [at for at, each in enumerate(inputs) if each.dtype.is_floating_point]

    def of_floats(*floats):
        outputs = function(*(dict(enumerate(inputs)) | dict(zip(places, floats, strict=True))).values())
        return [each for each in outputs if each.dtype.is_floating_point] or [floats[0].detach()]

    values, pull = refusable(lambda: vjp(of_floats, *[inputs[at] for at in places]))
    got = pull(list(map(weights, values)))
    assert_same(got, gradients(of_floats(*tracked([inputs[at] for at in places])), inputs))
