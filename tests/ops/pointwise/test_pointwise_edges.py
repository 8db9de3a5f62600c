"""Pointwise ops at zeros, ties, poles, infinities and NaN, which random samples never hit."""

import itertools
import math

import numpy as np
import pytest
import torch
from support.comparison import assert_same, values

import rushlight
from rushlight import errors
from rushlight._core.interpreters import using
from rushlight._ir.passes import prune
from rushlight._tracing.decompose import decompose
from rushlight._tracing.tracer import Tracer

EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 2.5, 30.0, -30.0, math.inf, -math.inf, math.nan]
UNARY = "abs sign neg relu sqrt rsqrt reciprocal square exp exp2 expm1 log log2 log10 log1p sigmoid logit sin cos tan "
UNARY += "asin acos atan sinh cosh tanh asinh acosh atanh erf erfc erfinv floor ceil round trunc frac nan_to_num "
UNARY += "signbit isnan isinf isfinite isposinf isneginf logical_not"
BINARY = "add sub mul div pow maximum minimum fmax fmin clamp_min clamp_max copysign atan2 hypot xlogy logaddexp "
BINARY += "remainder fmod eq ne lt le gt ge isclose logical_and"


def grid(library, arity, edges=EDGES, dtype="float64"):
    columns = np.array(list(itertools.product(edges, repeat=arity)), dtype).T
    return [library.tensor(column.copy(), requires_grad="float" in dtype) for column in columns]


def check(call, arity, gradients=True, **options):
    found = []
    for library in (rushlight, torch):
        operands = grid(library, arity, **options)
        result = call(library, *operands)
        differentiates = gradients and result.requires_grad
        found.append([result, *(library.autograd.grad(result.sum(), operands) if differentiates else ())])
    for got, expected in zip(*found, strict=True):
        assert str(got.dtype) == str(expected.dtype)
        np.testing.assert_allclose(values(got), values(expected), rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("name", [name for name in UNARY.split() if name != "logit"])
def test_unary(name):
    check(lambda library, x: getattr(library, name)(x), 1)


def test_logit():
    """Against its formula, since the sign of one of PyTorch's infinities depends on the CPU."""
    (x,) = grid(rushlight, 1)
    points = np.array(EDGES)
    with np.errstate(all="ignore"):
        expected = np.log(points / (1 - points))
        slopes = np.where((points >= 0) & (points <= 1), 1 / (points * (1 - points)), math.nan)
    np.testing.assert_allclose(values(x.logit()), expected, rtol=1e-10)
    np.testing.assert_allclose(values(*rushlight.autograd.grad(x.logit().sum(), x)), slopes, rtol=1e-10)


@pytest.mark.parametrize("name", BINARY.split())
def test_binary(name):
    check(lambda library, x, y: getattr(library, name)(x, y), 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_compiled_ops_give_eager_answers(dtype):
    def everything(x, y):
        unary = [getattr(rushlight, name)(x) for name in [*UNARY.split(), "lgamma", "digamma"]]
        binary = [getattr(rushlight, name)(x, y) for name in BINARY.split()]
        return [*unary, *binary, x.lerp(y, 0.25), *(x**exponent for exponent in (3, 0.5, -0.5, -1.5, -2))]

    operands = [each.detach() for each in grid(rushlight, 2, dtype=dtype)]
    compiled = rushlight.compile(everything, fullgraph=True)
    results = [compiled(*operands) for _ in range(4)]
    assert compiled.stats.native_calls > 0
    for index, (got, expected) in enumerate(zip(results[-1], everything(*operands), strict=True)):
        np.testing.assert_allclose(values(got), values(expected), rtol=1e-5, atol=1e-12, err_msg=f"result {index}")


@pytest.mark.parametrize("name", ["lgamma", "digamma", "sinc"])
def test_values_at_poles(name):
    check(lambda library, x: getattr(library, name)(x), 1, gradients=False)


def test_lgamma_overflows_without_a_warning():
    assert rushlight.tensor([3e38]).lgamma().isinf().item()


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 4, 5, 0.5, -0.5, -1, -2, -3, 1.5, 2.0])
def test_power_of_a_number(exponent):
    check(lambda _, x: x**exponent, 1)


@pytest.mark.parametrize("base", [0, 1, 2, -2, 0.5])
def test_number_to_a_power(base):
    check(lambda _, x: base**x, 1)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, None), (None, 0), (1, 1), (2, -2)])
def test_clamp_to_numbers(low, high):
    check(lambda _, x: x.clamp(low, high), 1)


def test_clamp_to_tensors():
    check(lambda library, x, low, high: library.clamp(x, low, high), 3)


@pytest.mark.parametrize("mode", ["floor", "trunc"])
def test_rounded_division(mode):
    check(lambda library, x, y: library.div(x, y, rounding_mode=mode), 2)


@pytest.mark.parametrize("name", ["pow", "bitwise_left_shift", "bitwise_right_shift", "floor_divide", "remainder"])
def test_integers(name):
    check(lambda library, x, y: getattr(library, name)(x, y), 2, edges=[-70, -3, -1, 1, 2, 7, 8, 64], dtype="int8")


def test_equal_and_allclose():
    def answers(library):
        x, holed = library.tensor([1.0, 2.0]), library.tensor([1.0, math.nan])
        equal = [x.equal(other) for other in (x.clone(), x.long(), x + 1e-6, x[:1], x[None])]
        close = [x.allclose(x + 1e-6), x.allclose(x + 0.1), x.allclose(x + 0.1, atol=0.2)]
        return [*equal, *close, holed.equal(holed), holed.allclose(holed), holed.allclose(holed, equal_nan=True)]

    assert answers(rushlight) == answers(torch)


def test_a_number_is_refused_where_only_a_tensor_will_do():
    with pytest.raises(errors.ArgumentError, match="argument 'self' must be Tensor, got float"):
        rushlight.clamp(0.5, 0, 1)


def test_a_branch_that_is_not_taken_gets_zero_even_from_an_infinite_gradient():
    x = rushlight.tensor([-1.0, 4.0], requires_grad=True)
    x.relu().sqrt().sum().backward()
    assert x.grad.tolist() == [0.0, 0.25]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_functions_across_their_range(dtype):
    near_one = 1 - np.logspace(-7 if dtype == "float32" else -15, 0, 200)
    for name, points in [("erfinv", near_one), ("erfinv", np.logspace(-30, -1, 50)), ("digamma", np.arange(-9.9, 50))]:
        got, expected = (getattr(each, name)(each.tensor(points.astype(dtype))) for each in (rushlight, torch))
        np.testing.assert_allclose(values(got), values(expected), rtol=1e-5 if dtype == "float32" else 1e-12)


def test_lgamma_of_many_floats_is_rounded_correctly():
    edges = [0, -0.0, 1, 2, -3, np.inf, -np.inf, np.nan, 1 + 2**-23, 2 - 2**-23]
    points = np.concatenate([np.logspace(-44, 38, 3000), np.linspace(-5, 15, 3000), edges]).astype(np.float32)
    expected = torch.from_numpy(points).double().lgamma().float()
    np.testing.assert_allclose(values(rushlight.from_numpy(points).lgamma()), values(expected), rtol=2**-23)


@pytest.mark.parametrize("exponent", [2, 3, 4, 0.5, -0.5, -1, -2])
def test_small_powers_and_their_gradients_need_no_general_power(exponent):
    tracer = Tracer("power")
    x = tracer.argument(rushlight.ones(3)._layout).requires_grad_()
    with using(tracer=tracer):
        y = x**exponent
        tracer.graph.outputs = [tracer.read(each) for each in (y, *rushlight.autograd.grad(y.sum(), x))]
    names = {node.op.name for node in prune(decompose(tracer.graph)).nodes}
    assert names <= {"mul", "div", "sqrt", "add", "abs", "_full", "_window"}


@pytest.mark.parametrize("first", ["bool", "uint8", "int32", "float16", "bfloat16", "float64"])
@pytest.mark.parametrize("second", ["bool", "int8", "int64", "bfloat16", "float32"])
def test_promotion(first, second):
    def results(library):
        x, y = library.ones(2, dtype=getattr(library, first)), library.ones(2, dtype=getattr(library, second))
        return [x * y, x / y, x * y[0], x[0] * y[0], x * 2, x * 2.5, x**2, x**0.5, library.where(x > 0, x, y)]

    assert_same(results(rushlight), results(torch))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda n: n // 0, errors.DomainError, "division by zero"),
        (lambda n: n % (n - 1), errors.DomainError, "division by zero"),
        (lambda n: n**-1, errors.DomainError, "negative integer power"),
        (lambda n: n.add(n, alpha=0.5), errors.DTypeError, "alpha must be an integer"),
        (lambda n: n.div_(2), errors.DTypeError, "cannot be stored"),
        (lambda n: n.bool() - n.bool(), errors.DTypeError, "got torch.bool"),
        (lambda n: n.float() & n, errors.DTypeError, "got torch.float32"),
        (lambda n: n.clamp(), errors.DomainError, "at least one"),
        (lambda n: n.byte().clamp(max=300), errors.DomainError, "overflow"),
        (lambda n: n.half().masked_fill(n > 0, -1e9), errors.DomainError, "overflow"),
        (lambda n: n.masked_fill(n, 0), errors.DTypeError, "bool tensor"),
        (lambda n: n.div(2, rounding_mode="up"), errors.DomainError, "rounding_mode"),
        (lambda n: n.isclose(n.float()), errors.DTypeError, "one dtype"),
    ],
)
def test_bad_operands(call, error, message):
    with pytest.raises(RuntimeError):
        call(torch.tensor([1, 2]))
    with pytest.raises(error, match=message):
        call(rushlight.tensor([1, 2]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int16, np.uint8, np.bool_])
def test_a_large_where_moves_bits_unchanged(dtype):
    generator = np.random.default_rng(0)
    special = [np.nan, -np.inf, -0.0, 1.5] if np.dtype(dtype).kind == "f" else [0, 1, 100]
    x, y = generator.choice(special, (64, 1)).astype(dtype), generator.choice(special, 64).astype(dtype)
    condition = generator.random((64, 64)) < 0.5
    found = rushlight.where(*map(rushlight.from_numpy, (condition, x, y)))
    assert found.numpy().tobytes() == np.where(condition, x, y).tobytes()
    assert rushlight.where(rushlight.from_numpy(condition), 2, 3).tolist() == np.where(condition, 2, 3).tolist()
