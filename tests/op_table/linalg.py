"""Rows for `_ops/linalg`. The signs of eigenvectors and singular vectors are arbitrary, so the rows square them."""

from op_table import FLOATS, Input, Row
from op_table.nn import double_row

DOUBLE = ("float64",)
SQUARE, TALL, WIDE, SIDES = (2, 3, 3), (2, 4, 3), (2, 3, 4), (2, 3, 2)
DTYPES = (*FLOATS, "int64")
RANKS = {
    "vectors": ((4,), (4,)),
    "matrix_vector": ((3, 4), (4,)),
    "vector_matrix": ((4,), (4, 5)),
    "matrices": ((3, 4), (4, 5)),
    "batch_vector": ((2, 3, 4), (4,)),
    "vector_batch": ((4,), (2, 4, 5)),
    "batch_matrix": ((2, 2, 3, 4), (4, 5)),
    "matrix_batch": ((3, 4), (2, 4, 5)),
    "broadcast": ((2, 1, 3, 4), (3, 4, 5)),
    "one_term": ((3, 1), (1, 5)),
}
EQUATIONS = {
    "ij,jk": ((3, 4), (4, 5)),
    "bqhd,bkhd->bhqk": ((2, 3, 2, 4), (2, 5, 2, 4)),
    "...i,...i->...": ((2, 1, 4), (3, 4)),
    "iij->j": ((3, 3, 2),),
    "i,j,jk->ki": ((2,), (3,), (1, 4)),
}
MATRIX = (4, 6)


def contractions(torch, x, y):
    dots = torch.tensordot(x, y, 1), torch.tensordot(x, y, ([0, 2], [1, 0])), x.inner(x), x[0, 0].vdot(y[:, 0])
    return (
        *dots,
        x.contiguous().kron(y.contiguous()),
        torch.vander(torch.arange(3), 4),
        y.trace(),
        x.cross(x * x, dim=0),
    )


def added_products(_, x, a, b):
    return x.addbmm(a, b, beta=2, alpha=3), x.addr(a[0, :, 0], b[0, 0], beta=0, alpha=2)


def distances(torch, x, y):
    by_product = torch.cdist(x, y, compute_mode="use_mm_for_euclid_dist")
    pairs = [torch.cdist(x, y, order) for order in (1, 2, 3, float("inf"))]
    return by_product, *pairs, x.dist(y[0], 3), x.renorm(2, 1, 5)


def row(name, call, *shapes, native=False):
    return Row(f"linalg.{name}", call, shapes, ("float64",), native=native)


def regular(torch, a):
    return a / 4 + 3 * torch.eye(a.shape[-2], dtype=a.dtype).roll(1, 0)


def dominant(torch, a):
    return a / 4 + 3 * torch.eye(*a.shape[-2:], dtype=a.dtype)


def triangular_solutions(torch, a, b):
    solve, a = torch.linalg.solve_triangular, dominant(torch, a)
    return solve(a, b, upper=False), solve(a, b.mT, upper=True, left=False, unitriangular=True)


def definite(torch, a):
    return dominant(torch, a @ a.mT)


def cholesky_family(torch, a, b):
    factor = torch.linalg.cholesky(definite(torch, a), upper=True)
    return factor, b.cholesky_solve(factor, upper=True), factor.mT.cholesky_inverse()


def squared(tensors):
    return [each * each for each in tensors]


def svd_and_values(torch, a):
    return [*squared(torch.linalg.svd(a, full_matrices=False)), torch.linalg.svdvals(a)]


def lu_solutions(torch, a, b):
    factors = torch.linalg.lu_factor(regular(torch, a))
    return torch.linalg.lu_solve(*factors, b), torch.linalg.lu_solve(*factors, b.mT, left=False)


def reflections(torch, a, tau, b):
    return torch.linalg.householder_product(a, tau), a.ormqr(tau, b, transpose=True)


def product_row(name, call, *inputs):
    return Row(name, call, inputs, DTYPES)


ROWS = [
    Row("contractions", contractions, ((3, 2, 4), (4, 3)), ("float64", "int64")),
    Row("addbmm_and_addr", added_products, ((4,), (2, 3, 5), (2, 5, 4)), ("float64", "int64")),
    Row("cdist", distances, ((2, 4, 3), (5, 3)), DOUBLE),
    row("inv", lambda torch, a: torch.linalg.inv_ex(regular(torch, a)), SQUARE),
    row("solve", lambda torch, a, b: torch.linalg.solve(regular(torch, a), b), (2, 1, 3, 3), (4, 3, 2)),
    row("solve_triangular", triangular_solutions, SQUARE, (3, 2)),
    row("det", lambda _, a: (a.det(), *a.slogdet()), SQUARE),
    row("cholesky", cholesky_family, SQUARE, SIDES),
    row("eigh", lambda torch, a: squared(torch.linalg.eigh(a + a.mT, "U")), SQUARE),
    row("svd", lambda torch, a, b: svd_and_values(torch, a) + svd_and_values(torch, b), TALL, WIDE),
    row("qr", lambda torch, a, b: (*torch.linalg.qr(a), *torch.linalg.qr(b)), TALL, WIDE),
    row("lu", lambda torch, a, b: (*torch.linalg.lu(a), *torch.linalg.lu(b)), TALL, WIDE),
    row("lu_solve", lu_solutions, SQUARE, SIDES),
    row("pinv", lambda torch, a, b: (torch.linalg.pinv(a @ b, atol=1e-3), b.pinverse()), (4, 2), (2, 3)),
    row("lstsq", lambda torch, a, b: torch.linalg.lstsq(a, b, driver="gels")[0], TALL, (2, 4, 2)),
    row("matrix_exp", lambda _, a: a.matrix_exp(), Input(SQUARE, -1, 1)),
    row("matrix_power", lambda torch, a: [regular(torch, a).matrix_power(n) for n in (-2, 0, 1, 5)], SQUARE),
    row("matrix_norm", lambda torch, a: [torch.linalg.norm(a, p, (2, 0), True) for p in ("nuc", 2, -2)], TALL),
    row("cond", lambda torch, a: [torch.linalg.cond(regular(torch, a), p) for p in (None, -2, "nuc")], SQUARE),
    row("householder_product", reflections, Input(TALL, -1, 1), Input((2, 3), 0, 1), (2, 4, 2)),
    row("multi_dot", lambda torch, *each: torch.linalg.multi_dot(each), (2,), (2, 5), (5, 1), (1, 4), native=True),
    row("vecdot", lambda torch, x, y: torch.linalg.vecdot(x, y, dim=0), (2, 3), (1, 3), native=True),
    row("vander", lambda torch, x: torch.linalg.vander(x, N=4), (2, 3), native=True),
    row("cross", lambda torch, x, y: torch.linalg.cross(x, y), (2, 3), (1, 3), native=True),
    *(product_row(f"matmul_{name}", lambda _, a, b: a @ b, *shapes) for name, shapes in RANKS.items()),
    product_row("matmul_strided", lambda _, a, b: a[::2, ::2] @ b.expand(5, 3).t(), (4, 6), (3,)),
    Row("matmul_no_terms", lambda _, a, b: a @ b, ((2, 3, 0), (0, 5)), DTYPES, smooth=False),
    product_row("mm", lambda _, a, b: a.mm(b.t()), (3, 4), (5, 4)),
    product_row("bmm", lambda _, a, b: a.bmm(b), (2, 3, 4), (2, 4, 5)),
    product_row("mv", lambda _, a, b: a.mv(b), (3, 4), (4,)),
    product_row("dot", lambda _, a, b: a.dot(b), (4,), (4,)),
    product_row("outer", lambda _, a, b: a.outer(b), (3,), (4,)),
    product_row("addmm", lambda _, x, a, b: (x.addmm(a, b), x.addmm(a, b, beta=0, alpha=2)), (5,), (3, 4), (4, 5)),
    product_row("addmv", lambda _, x, a, b: x.addmv(a, b, beta=2), (3,), (3, 4), (4,)),
    product_row("baddbmm", lambda _, x, a, b: x.baddbmm(a, b, beta=3, alpha=-1), (3, 1), (2, 3, 4), (2, 4, 5)),
    *(
        product_row(
            f"einsum_{equation}", lambda library, *tensors, text=equation: library.einsum(text, *tensors), *shapes
        )
        for equation, shapes in EQUATIONS.items()
    ),
    double_row("cosine_similarity", [(4, 1), MATRIX]),
    double_row("pairwise_distance", [MATRIX, MATRIX], 3),
    double_row("pdist", [MATRIX]),
]
