"""Rows for `_ops/tensor`."""

from op_table import EVERY, FLOATS, NUMBERS, Row

ANY, IMAGES = (3, 7), (2, 3, 4, 5)


def factory(name, make, dtypes=EVERY, **options):
    """`make(library, dtype)` has no tensor to read, so the row's input serves only to carry the dtype."""
    return Row(name, lambda library, x: make(library, x.dtype), ((1,),), dtypes, smooth=False, **options)


def sampled(name, draw, dtypes=FLOATS, operand=ANY, **options):
    return Row(name, lambda library, x: draw(library, x.detach()), (operand,), dtypes, smooth=False, **options)


ROWS = [
    factory("zeros_ones", lambda t, dtype: (t.zeros(2, 3, dtype=dtype), t.ones((), dtype=dtype), t.zeros(0, 2))),
    factory("full", lambda t, dtype: (t.full((2,), 2.5, dtype=dtype), t.full((2,), 3), t.full([1], True))),
    factory("scalar_tensor", lambda t, dtype: (t.scalar_tensor(3, dtype=dtype), t.scalar_tensor(3))),
    factory("eye", lambda t, dtype: (t.eye(3, dtype=dtype), t.eye(2, 4, dtype=dtype))),
    factory("tensor", lambda t, dtype: t.tensor([[1, 0.0], [2.5, True]], dtype=dtype)),
    factory("arange", lambda t, dtype: (t.arange(9, dtype=dtype), t.arange(20, 3, -4, dtype=dtype)), NUMBERS),
    factory("arange_fractions", lambda t, dtype: t.arange(-1, 1.05, 0.1, dtype=dtype), FLOATS),
    factory("linspace", lambda t, dtype: [t.linspace(1, 50, steps, dtype=dtype) for steps in (0, 1, 2, 9)], NUMBERS),
    factory("logspace", lambda t, dtype: t.logspace(-2, 3, 7, base=2, dtype=dtype), FLOATS),
    sampled("like", lambda t, x: (t.zeros_like(x), t.ones_like(x), t.full_like(x, 7)), EVERY),
    sampled("new", lambda _, x: (x.new_zeros(2), x.new_ones(2, 1), x.new_full((2,), 3), x.new_tensor([1, 0])), EVERY),
    Row("tril", lambda _, x: (x.tril(), x.tril(-1), x.tril(2)), ((2, 3, 4),), EVERY),
    Row("triu", lambda _, x: (x.triu(), x.triu(1), x.clone().triu_(-1)), ((2, 4, 3),), EVERY),
]
