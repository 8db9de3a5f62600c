import itertools
import math
from functools import partial

import numpy as np
import pytest
import torch
from support.element_kernels import baseline, compile_map, compile_routine, pointers, ulps

from rushlight._backends.cpu.codegen import elements
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.values import I32, I64, Type
from rushlight._backends.loops.expressions import OP_COSTS
from rushlight._core import dtypes
from rushlight._core.dtypes import BY_NAME
from rushlight._ir.primitives import cast

OPS = {op.name.lstrip("_"): op for op in OP_COSTS if op is not cast}
FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "uint8", "int32", "int64"]

PREDICATES = ["eq", "ne", "lt", "le", "gt", "ge", "signbit"]
ROUNDINGS = ["floor", "ceil", "round", "trunc"]
LOGIC = ["bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"]
SHIFTS = ["bitwise_left_shift", "bitwise_right_shift"]
DIVISIONS = ["floor_divide", "trunc_divide", "remainder", "fmod"]
SEMIRING = ["add", "mul", "maximum", "minimum"]
TRANSCENDENTAL = [
    *("sqrt", "exp", "log", "log1p", "expm1", "tanh", "erf", "sin", "cos", "tan", "asin", "acos", "atan"),
    *("sinh", "cosh", "asinh", "acosh", "atanh", "log2", "log10", "exp2", "erfc", "lgamma"),
]
UNARY = {"neg", "abs", "signbit", "bitwise_not", *ROUNDINGS, *TRANSCENDENTAL}

FOR_NUMBERS = [*PREDICATES, *SEMIRING, *ROUNDINGS, *DIVISIONS, "sub", "neg", "abs", "pow"]
FOR_FLOATS = [*FOR_NUMBERS, *TRANSCENDENTAL, "div", "copysign", "atan2"]
FOR_INTEGERS = [*FOR_NUMBERS, *LOGIC, *SHIFTS]
FOR_BOOL = [*PREDICATES, *SEMIRING, *LOGIC]


def examples(name):
    if name == "bool":
        return np.array([False, True])
    if BY_NAME[name].is_floating_point:
        magnitudes = np.array([0, 1e-5, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7.3, 64, 1000.1, 60000, np.inf, np.nan])
        return np.concatenate([magnitudes, -magnitudes]).astype(BY_NAME[name]._numpy)
    info = np.iinfo(name)
    numbers = [0, 1, 2, 3, 7, 100, info.bits - 1, info.bits, info.max, info.min, info.min + 1, -1, -2, -3, -7, -100]
    return np.array([number for number in numbers if number >= info.min], name)


def operands_of(op, name):
    values = examples(name)
    return [values] if op in UNARY else [grid.ravel() for grid in np.meshgrid(values, values)]


def compile_op(op, name, lanes, target=None):
    dtype = BY_NAME[name]
    sources, result = [dtype] * (1 if op in UNARY else 2), dtypes.bool if op in PREDICATES else dtype
    return compile_map(partial(elements.apply, OPS[op], dtype), sources, result, lanes, target)


def pytorch(op, operands):
    function = partial(torch.div, rounding_mode="trunc") if op == "trunc_divide" else getattr(torch, op)
    return function(*map(torch.from_numpy, operands)).numpy()


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(ulps(actual.astype(np.float64), expected.astype(np.float64)), 0)


def test_every_op_is_tested():
    assert {*FOR_FLOATS, *FOR_INTEGERS, "where"} == set(OPS)
    assert set(OPS.values()) == {op for emitters in elements._EMITTERS.values() for op in emitters}


@pytest.mark.parametrize("name", FLOATS)
@pytest.mark.parametrize("op", FOR_FLOATS)
def test_float_ops_match_pytorch(op, name):
    operands = operands_of(op, name)
    inexact = op in {*TRANSCENDENTAL, "pow", "atan2"}
    expected = pytorch(op, [operand.astype(np.float64) for operand in operands] if inexact else operands)
    for lanes in (1, 8):
        actual = compile_op(op, name, lanes)(*operands)
        if op in {*PREDICATES, "maximum", "minimum"}:  # PyTorch leaves open which zero is the larger
            np.testing.assert_array_equal(actual, expected)
        else:
            assert ulps(actual, expected).max() <= (8 if inexact else 0)


@pytest.mark.parametrize(
    ("op", "name"), [*itertools.product(FOR_INTEGERS, INTEGERS), *((op, "bool") for op in FOR_BOOL)]
)
def test_integer_ops_match_pytorch(op, name):
    operands = operands_of(op, name)
    defined = np.ones(len(operands[0]), bool)
    if op in DIVISIONS:
        defined = (operands[1] != 0) & ~((operands[0] == np.iinfo(name).min) & (operands[1] == -1))
    expected = pytorch(op, [operand[defined] for operand in operands])
    for lanes in (1, 4):
        np.testing.assert_array_equal(compile_op(op, name, lanes)(*operands)[defined], expected)


@pytest.mark.parametrize("op", DIVISIONS)
def test_the_lowest_integer_over_minus_one_wraps(op):
    lowest = np.iinfo(np.int64).min
    actual = compile_op(op, "int64", 3)(np.array([lowest]), np.array([-1]))
    assert actual[0] == (lowest if op.endswith("divide") else 0)


@pytest.mark.parametrize("op", ["lt", "maximum", "floor_divide", "remainder"])
def test_wide_unsigned_integers_are_not_taken_for_negative(op):
    a, b = operands_of(op, "uint64")
    a, b = a[b != 0], b[b != 0]
    np.testing.assert_array_equal(compile_op(op, "uint64", 4)(a, b), getattr(np, "less" if op == "lt" else op)(a, b))


@pytest.mark.parametrize("op", ROUNDINGS)
def test_rounding_needs_no_rounding_instruction(op):
    x = examples("float32")
    assert_same_floats(compile_op(op, "float32", 4, baseline())(x), pytorch(op, [x]))


@pytest.mark.parametrize("op", ["maximum", "minimum"])
@pytest.mark.parametrize("bound", [0.0, math.nan])
def test_extremes_with_a_constant_propagate_nan(op, bound):
    def emit(x):
        return elements.apply(OPS[op], dtypes.float32, x, elements.constant(x.function, dtypes.float32, bound, 8))

    x = examples("float32")
    np.testing.assert_array_equal(compile_map(emit, [dtypes.float32], dtypes.float32, 8)(x), getattr(np, op)(x, bound))


@pytest.mark.parametrize("name", ["bool", "int64", "bfloat16", "float32"])
def test_where(name):
    dtype, (a, b) = BY_NAME[name], operands_of("where", name)
    condition = np.arange(len(a)) % 3 == 0
    where = compile_map(partial(elements.apply, OPS["where"], dtype), [dtypes.bool, dtype, dtype], dtype, 8)
    assert where(condition, a, b).tobytes() == np.where(condition, a, b).tobytes()


@pytest.mark.parametrize(("op", "name"), [("exp", "int32"), ("neg", "bool"), ("neg", "float16")])
def test_an_op_that_makes_no_sense_is_refused(op, name):
    operand = elements.constant(Module().routine("routine"), BY_NAME[name], 1, 1)
    with pytest.raises(NotImplementedError, match=f"{op}: no native code for torch.{name}"):
        elements.apply(OPS[op], BY_NAME[name], operand)


def compile_cast(source, result, lanes, target=None):
    return compile_map(lambda x: elements.cast(x, source, result), [source], result, lanes, target)


# Complex values are pairs of reals by the time that code is generated.
REAL_DTYPES = {name: dtype for name, dtype in BY_NAME.items() if not (dtype.is_complex or dtype in dtypes.FLOAT8S)}


@pytest.mark.parametrize("source", REAL_DTYPES)
def test_casts_match_numpy(source):
    for result in REAL_DTYPES.values():
        x = examples(source)
        if BY_NAME[source].is_floating_point and result._kind is dtypes.Kind.INTEGER:
            x = x[np.isfinite(x)]
            expected = x.astype(np.int64).astype(result._numpy)
        else:
            with np.errstate(over="ignore"):
                expected = x.astype(result._numpy)
        for lanes in (1, 8):
            actual = compile_cast(BY_NAME[source], result, lanes)(x)
            (assert_same_floats if result.is_floating_point else np.testing.assert_array_equal)(actual, expected)


def test_floats_reach_the_top_half_of_uint64():
    assert compile_cast(dtypes.float64, dtypes.uint64, 4)(np.array([1.5 * 2**63]))[0] == 3 << 62


@pytest.mark.parametrize("wide", FLOATS)
@pytest.mark.parametrize("half", dtypes.HALVES, ids=str)
def test_every_half_and_every_tie_converts_on_a_plain_processor(half, wide):
    everything = np.arange(1 << 16, dtype=np.uint16).view(half._numpy)
    with np.errstate(all="ignore"):
        exact = everything.astype(wide)
        assert_same_floats(compile_cast(half, BY_NAME[wide], 4, baseline())(everything), exact)
        above = np.where(np.isinf(exact[1:]), exact[:-1] + (exact - np.roll(exact, 1))[:-1], exact[1:])
        ties = exact[:-1] / 2 + above / 2
        odd_nans = np.array([0x7F800001, 0xFFFFFFFF], np.uint32).view(np.float32).astype(wide)
        x = np.concatenate([exact, ties, np.nextafter(ties, 0), np.nextafter(ties, 2 * ties), ties * 4, odd_nans])
        assert_same_floats(compile_cast(BY_NAME[wide], half, 4, baseline())(x), x.astype(half._numpy))


@pytest.mark.parametrize(
    ("name", "number", "expected"),
    [
        ("bool", 2, True),
        ("bool", 0.5, True),
        ("uint8", -1, 255),
        ("int64", 2**63 - 1, 2**63 - 1),
        ("float16", 1e6, math.inf),
        ("bfloat16", -1.5, -1.5),
        ("float32", 0.1, np.float32(0.1)),
    ],
)
def test_constants(name, number, expected):
    dtype = BY_NAME[name]
    fill = compile_map(lambda x: elements.constant(x.function, dtype, number, 4), [dtype], dtype, 4)
    assert fill(np.zeros(4, dtype._numpy)).tolist() == [expected] * 4


@pytest.mark.parametrize("name", ["bool", "float16", "float32", "int64"])
@pytest.mark.parametrize(("lanes", "indirect"), [(1, False), (8, False), (8, True)])
def test_lanes_are_read_and_written_in_a_row_or_through_pointers(name, lanes, indirect):
    dtype = BY_NAME[name]
    order = np.arange(lanes)[:: -1 if indirect else 1]

    def emit(function):
        source, loaded, stored = pointers(function, 3)
        offsets = function.vector(I64, order.tolist()) if indirect else 0
        element = Type("u", 8 * dtype.itemsize)
        elements.store(loaded, elements.load(source.at(element, offsets), dtype, lanes), dtype)
        elements.store(stored.at(element, offsets), elements.load(source, dtype, lanes), dtype)
        function.returns(function.constant(I32, 0))

    source = (np.arange(1, lanes + 1) % 3).astype(name)
    loaded, stored = np.zeros_like(source), np.zeros_like(source)
    compile_routine(emit)(source, loaded, stored)
    np.testing.assert_array_equal(loaded, source[order])
    np.testing.assert_array_equal(stored[order], source)


def test_any_nonzero_byte_is_true():
    x = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert compile_map(lambda x: x, [dtypes.bool], dtypes.bool, 4)(x).view(np.uint8).tolist() == [0, 1, 1, 1]
