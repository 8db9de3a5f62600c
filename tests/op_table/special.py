"""Rows for the special functions."""

from op_table import Input, Row

ANY, POSITIVE, DOUBLE = (3, 5), Input((3, 5), 1.5, 4), ("float64",)


def each(name, names, inputs, dtypes=DOUBLE, **options):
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
    each("bessel", "i0 i0e i1 i1e", (ANY,)),
    each("normal", "ndtr log_ndtr erfcx", (Input(ANY, -2, 4),)),
    each("ndtri", "ndtri entr", (Input(ANY, 0.1, 0.9),)),
    each("aliases", "expit gammaln psi", (POSITIVE,), ("int64",)),
    each("xlog1py", "xlog1py", (ANY, POSITIVE)),
    Row("special.zeta", lambda t, q: (t.special.zeta(2.5, q), q.polygamma(3), q.mvlgamma(3)), (POSITIVE,), DOUBLE),
    Row("special.polynomials", polynomials, (Input(ANY, -1, 1),), ("float32",), native=False),
    Row("special.igamma", incomplete_gammas, (Input(ANY, 0.2, 8),), DOUBLE, native=False),
]
