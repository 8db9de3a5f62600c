"""Rows for `_ops/random`."""

from op_table import EVERY, FLOATS, NUMBERS, Input, Row

ANY, IMAGES = (3, 7), (2, 3, 4, 5)
WIDE = ("float32", "float64")


def factory(name, make, dtypes=EVERY, **options):
    """`make(library, dtype)` has no tensor to read, so the row's input serves only to carry the dtype."""
    return Row(name, lambda library, x: make(library, x.dtype), ((1,),), dtypes, smooth=False, **options)


def sampled(name, draw, dtypes=FLOATS, operand=ANY, **options):
    return Row(name, lambda library, x: draw(library, x.detach()), (operand,), dtypes, smooth=False, **options)


def filled(name, *arguments, dtypes=FLOATS):
    label = "_".join([name.rstrip("_"), "in_place", *map(str, arguments)])
    return sampled(label, lambda _, x: getattr(x.clone(), name)(*arguments), dtypes)


ROWS = [
    factory("rand", lambda t, dtype: t.rand(5, 7, dtype=dtype), FLOATS),
    factory("randn", lambda t, dtype: [t.randn(size, dtype=dtype) for size in (3, 32, 4, 37, 1, 1)], FLOATS),
    factory("normal_of_size", lambda t, dtype: t.normal(2.0, 3.0, (4, 5), dtype=dtype), FLOATS),
    factory("randint", lambda t, dtype: (t.randint(7, (9,), dtype=dtype), t.randint(-(2**40), 3**30, (5,))), NUMBERS),
    factory("randperm", lambda t, dtype: t.randperm(20, dtype=dtype), ("int64", "float32")),
    sampled("random_like", lambda t, x: (t.rand_like(x), t.randn_like(x), t.randint_like(x, 2, 9))),
    sampled("bernoulli", lambda t, x: (t.bernoulli(x), t.bernoulli(x, 0.3)), operand=Input(ANY, 0, 1)),
    Row(
        "normal", lambda t, x, y: (t.normal(x, y), t.normal(x), t.normal(1.0, y)), (ANY, Input(ANY, 1, 2)), WIDE, False
    ),
    sampled("multinomial_one", lambda t, x: t.multinomial(x, 1), WIDE, Input(ANY, 0, 1)),
    sampled("multinomial", lambda _, x: (x.multinomial(4), x.multinomial(9, True)), WIDE, Input(ANY, 0), native=False),
    filled("uniform_", -2, 3),
    filled("normal_", 1, 0.5),
    filled("bernoulli_", 0.9, dtypes=EVERY),
    filled("random_", dtypes=EVERY),
    filled("random_", 3, 50, dtypes=NUMBERS),
    filled("exponential_", 2),
    filled("cauchy_", 1, 2),
    filled("log_normal_", 0, 0.5),
    filled("geometric_", 0.2, dtypes=NUMBERS),
]
