"""The signs of eigenvectors and singular vectors are arbitrary, so the rows square them."""

from op_table import Input, Row

SQUARE, TALL, WIDE, SIDES = (2, 3, 3), (2, 4, 3), (2, 3, 4), (2, 3, 2)


def regular(torch, a):
    return a / 4 + 3 * torch.eye(a.shape[-2], dtype=a.dtype).roll(1, 0)


def dominant(torch, a):
    return a / 4 + 3 * torch.eye(*a.shape[-2:], dtype=a.dtype)


def definite(torch, a):
    return dominant(torch, a @ a.mT)


def squared(tensors):
    return [each * each for each in tensors]


def row(name, call, *shapes, native=False):
    return Row(f"linalg.{name}", call, shapes, ("float64",), native=native)


def svd_and_values(torch, a):
    return [*squared(torch.linalg.svd(a, full_matrices=False)), torch.linalg.svdvals(a)]


def lu_solutions(torch, a, b):
    factors = torch.linalg.lu_factor(regular(torch, a))
    return torch.linalg.lu_solve(*factors, b), torch.linalg.lu_solve(*factors, b.mT, left=False)


def triangular_solutions(torch, a, b):
    solve, a = torch.linalg.solve_triangular, dominant(torch, a)
    return solve(a, b, upper=False), solve(a, b.mT, upper=True, left=False, unitriangular=True)


def cholesky_family(torch, a, b):
    factor = torch.linalg.cholesky(definite(torch, a), upper=True)
    return factor, b.cholesky_solve(factor, upper=True), factor.mT.cholesky_inverse()


def reflections(torch, a, tau, b):
    return torch.linalg.householder_product(a, tau), a.ormqr(tau, b, transpose=True)


ROWS = [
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
]
