"""Rows for complex numbers. They go in and come out as pairs of reals, so that every check of the table applies."""

from op_table import Input, Row

PAIRS, COLUMN = Input((3, 4, 2), -2, 2), Input((4, 2), -2, 2)
DOUBLE, WIDE = ("float64",), ("float32", "float64")


def on_complex(name, call, inputs=(PAIRS,), dtypes=DOUBLE, **options):
    def on_pairs(library, *tensors):
        results = call(library, *[library.complex(*each.unbind(-1)) for each in tensors])
        return [library.view_as_real(each.resolve_conj()) if each.is_complex() else each.clone() for each in results]

    return Row(f"complex.{name}", on_pairs, inputs, dtypes, **options)


def methods(name, names, **options):
    return on_complex(name, lambda _, z: [getattr(z, each)() for each in names.split()], **options)


def written_through_views(library, z):
    z = z * 1
    z.imag[0] = z.real[1] * 2
    library.view_as_real(z)[2].mul_(3)
    pairs = library.view_as_real(z).clone()
    library.view_as_complex(pairs)[:, 1].mul_(1j)
    return z, pairs


def moved(library, z):
    rows = library.tensor([2, 0, 2])
    chosen = library.where(z.real > 0, z, 1j), z[rows], z.index_add(0, rows, z), library.cat([z, z.real], -1)
    return *chosen, z.mT.flip(0), z.roll(1, 1), z.mH, z == z[0], z.bool(), z.isfinite()


ROWS = [
    methods("parts", "abs angle sgn conj neg exp reciprocal isreal", dtypes=WIDE),
    methods("powers", "sqrt rsqrt square log log2 log10 log1p exp2 expm1", native=False),
    methods("trigonometry", "sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh sigmoid", native=False),
    methods("reductions", "sum mean var std norm"),
    on_complex("arithmetic", lambda _, z, w: (z + w, z - 1j, z * w, z / w, 2j / z, z * w.imag), (PAIRS, COLUMN), WIDE),
    on_complex("scaled", lambda _, z, w: (z.add(w, alpha=2j), z.addcmul(z, w, value=1 - 1j)), (PAIRS, COLUMN)),
    on_complex("pow", lambda _, z, w: (z**w, z**2, z**1j, z.real**w, (-2) ** w), (PAIRS, COLUMN), native=False),
    on_complex("scans", lambda _, z: (z.cumsum(1), z.prod(0)), native=False),
    on_complex("products", lambda t, z, w: (z @ w, z @ z.mH, t.einsum("ij,kj->jik", z, z)), (PAIRS, COLUMN), WIDE),
    on_complex("movement", moved),
    on_complex("written_through_views", written_through_views),
    Row("complex.polar", lambda t, r, angle: t.view_as_real(t.polar(r, angle)), (Input((3, 4), 1, 2), (4,)), DOUBLE),
    Row("complex.real_operands", lambda t, x: (x.angle(), x.sgn(), x.conj() * x.real), ((3, 4),), ("float32", "int64")),
]
