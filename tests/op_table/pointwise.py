"""Rows for `_ops/pointwise`."""

import operator

from op_table import EVERY, FLOATS, NUMBERS, Input, Row

ANY, ROW, SCALAR = (3, 5), (5,), ()
DIVISOR, MASK = Input(ROW, 1, 4), Input(ANY, dtype="bool")
POSITIVE, UNIT, FRACTION = Input(ANY, 1, 4), Input(ANY, -0.9, 0.9), Input(ANY, 0.1, 0.9)
INTEGERS = ("int64", "int8", "uint8")
BITS = (*INTEGERS, "bool")
WIDE = ("float32", "float64")
ABOVE_ONE, DOUBLE = Input(ANY, 1.5, 4), ("float64",)


def float_parts(torch, x, y):
    return *x.frexp(), x.ldexp(y), x.detach().ldexp(y.int())


def function(name, inputs, dtypes=FLOATS, **options):
    return Row(name, lambda library, *tensors: getattr(library, name)(*tensors), inputs, dtypes, **options)


def each(names, inputs, dtypes=FLOATS, **options):
    return [function(name, inputs, dtypes, **options) for name in names.split()]


def with_numbers(name, dtypes, operand=ANY, **options):
    """An operator with a Python number on either side."""
    apply = getattr(operator, name)
    return Row(f"{name}_numbers", lambda _, x: (apply(x, 3), apply(3, x), apply(x, 2.5)), (operand,), dtypes, **options)


def in_place(name, inputs, dtypes=FLOATS, **keywords):
    return Row(name, lambda _, x, *others: getattr(x.clone(), name)(*others, **keywords), inputs, dtypes)


def each_special(name, names, inputs, dtypes=DOUBLE, **options):
    def call(library, *tensors):
        return [getattr(library.special, function)(*tensors) for function in names.split()]

    return Row(f"special.{name}", call, inputs, dtypes, **options)


def polynomials(library, x):
    degrees = library.tensor([-1, 0, 1, 2, 7])
    names = [name for name in dir(library.special) if "_polynomial_" in name]
    return [getattr(library.special, name)(x.detach(), degrees) for name in sorted(names)]


def incomplete_gammas(library, x):
    shapes = library.tensor([0.5, 1, 2, 3.5, 9], dtype=x.dtype)
    return library.igamma(shapes, x), library.igammac(shapes, x)


ROWS = [
    Row("float_parts", float_parts, ((3, 4), (4,)), ("float32", "float64")),
    Row("gcd_and_lcm", lambda _, x, y: (x.gcd(y), x.lcm(y)), (Input((6, 9), -12, 12), (9,)), ("int64",), native=False),
    *each("add mul maximum minimum fmax fmin", (ANY, ROW), EVERY),
    *each("sub rsub copysign atan2", (ANY, ROW), NUMBERS),
    *each("div remainder fmod", (ANY, DIVISOR), NUMBERS),
    *each("neg abs relu square positive floor ceil round trunc", (ANY,), NUMBERS),
    *each("sign signbit isnan isinf isfinite isposinf isneginf logical_not nan_to_num", (ANY,), EVERY),
    *each("exp exp2 expm1 sigmoid sin cos atan sinh cosh tanh asinh erf erfc sinc deg2rad rad2deg", (ANY,), EVERY),
    *each("sqrt rsqrt reciprocal log log2 log10 log1p lgamma digamma", (POSITIVE,), NUMBERS),
    *each("tan asin acos atanh erfinv", (UNIT,)),
    *each("hypot logaddexp logaddexp2", (ANY, ROW)),
    *each("eq ne lt le gt ge isclose logical_and logical_or logical_xor", (ANY, ROW), EVERY),
    *each("bitwise_and bitwise_or bitwise_xor", (ANY, ROW), BITS),
    *each("bitwise_left_shift bitwise_right_shift", (ANY, Input(ROW, 0, 7)), INTEGERS),
    *each("pow float_power", (POSITIVE, ROW)),
    *each("clamp_min clamp_max", (ANY, ROW), NUMBERS),
    function("bitwise_not", (ANY,), BITS),
    function("acosh", (Input(ANY, 1.5, 4),)),
    function("logit", (FRACTION,)),
    function("frac", (ANY,)),
    function("xlogy", (ANY, DIVISOR), NUMBERS),
    function("heaviside", (ANY, ROW), INTEGERS),
    function("lerp", (ANY, ROW, Input(ANY, -1, 2))),
    function("where", (MASK, ROW, SCALAR), EVERY),
    function("clamp", (ANY, Input(ROW, -4, 1), Input(SCALAR, 0, 3)), NUMBERS),
    *[with_numbers(name, NUMBERS) for name in ("add", "sub", "mul", "lt", "eq")],
    *[with_numbers(name, NUMBERS, POSITIVE) for name in ("truediv", "pow")],
    Row("mod_numbers", lambda _, x: (x % 3, x % -2.5, 7 % x.detach()), (POSITIVE,), (*WIDE, "int64"), smooth=False),
    Row("floor_divide", lambda _, x, y: (x.detach() // y.detach(), x.detach() // 2), (ANY, DIVISOR), NUMBERS, False),
    Row("div_floor", lambda t, x, y: t.div(x, y, rounding_mode="floor"), (ANY, DIVISOR), (*WIDE, "int64")),
    Row("div_trunc", lambda t, x, y: t.div(x, y, rounding_mode="trunc"), (ANY, DIVISOR), (*WIDE, "int64")),
    Row("round_decimals", lambda _, x: (x.round(decimals=1), (x * 10).round(decimals=-1)), (ANY,)),
    Row("add_alpha", lambda _, x, y: (x.add(y, alpha=3), x.sub(y, alpha=2), x.add(1, alpha=2)), (ANY, ROW), NUMBERS),
    Row("addcmul", lambda t, *operands: t.addcmul(*operands, value=2), (ANY, ROW, ANY), NUMBERS),
    Row("addcdiv", lambda t, *operands: t.addcdiv(*operands, value=-0.5), (ANY, ANY, DIVISOR)),
    Row("lerp_numbers", lambda _, x, y: (x.lerp(y, 0.1), x.lerp(y, 0.9)), (ANY, ROW)),
    Row("pow_whole", lambda _, x: [x**exponent for exponent in range(6)], (ANY,), NUMBERS),
    *[Row(f"pow_{power}", lambda _, x, power=power: x**power, (POSITIVE,)) for power in (0.5, -0.5, -1, -1.5, -2, -3)],
    Row("pow_integers", lambda _, x, y: x**y, (ANY, ROW), INTEGERS),
    Row("clamp_numbers", lambda _, x: (x.clamp(1, 3), x.clamp(min=0.5), x.clip(max=2)), (ANY,), NUMBERS),
    Row("logit_eps", lambda _, x: x.logit(0.25), (FRACTION,)),
    Row("where_numbers", lambda t, mask, x: (t.where(mask, x, 1.5), t.where(mask, 1, 0)), (MASK, ROW), EVERY),
    Row("where_method", lambda _, x, mask, y: x.where(mask, y), (ANY, MASK, ROW)),
    Row("masked_fill", lambda _, x, mask: x.masked_fill(mask, 2.5), (ANY, Input(ROW, dtype="bool")), EVERY),
    Row("masked_fill_tensor", lambda _, x, mask, value: x.masked_fill(mask, value), (ANY, MASK, SCALAR)),
    Row("mixed_dtypes", lambda _, x, n: (x * n, n / x, x**n, n**x), (POSITIVE, Input(ROW, 1, 4, "int64"))),
    *[in_place(name, (ANY, DIVISOR)) for name in ("add_", "sub_", "mul_", "div_", "clamp_min_", "lt_")],
    *[in_place(name, (POSITIVE,)) for name in ("exp_", "sqrt_", "log_", "neg_", "relu_", "sigmoid_", "square_")],
    in_place("addcmul_", (ANY, ROW, ANY), value=0.5),
    in_place("lerp_", (ANY, ROW), weight=0.25),
    in_place("pow_", (ANY,), exponent=3),
    in_place("masked_fill_", (ANY, MASK), value=-1.0),
    each_special("bessel", "i0 i0e i1 i1e", (ANY,)),
    each_special("normal", "ndtr log_ndtr erfcx", (Input(ANY, -2, 4),)),
    each_special("ndtri", "ndtri entr", (Input(ANY, 0.1, 0.9),)),
    each_special("aliases", "expit gammaln psi", (ABOVE_ONE,), ("int64",)),
    each_special("xlog1py", "xlog1py", (ANY, ABOVE_ONE)),
    Row("special.zeta", lambda t, q: (t.special.zeta(2.5, q), q.polygamma(3), q.mvlgamma(3)), (ABOVE_ONE,), DOUBLE),
    Row("special.polynomials", polynomials, (Input(ANY, -1, 1),), ("float32",), native=False),
    Row("special.igamma", incomplete_gammas, (Input(ANY, 0.2, 8),), DOUBLE, native=False),
]
