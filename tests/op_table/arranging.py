from op_table import Input, Row

BLOCK = (4, 6, 2)
EXACT = ("float64",)


def splits(torch, x):
    cuts = *x.tensor_split(4, 1), *x.tensor_split([1, -1, 9]), *x.hsplit(2), *x.vsplit([3]), *torch.dsplit(x, 2)
    return *cuts, *x.unsafe_chunk(2), *x.unsafe_split(3), *x.unsafe_split_with_sizes([1, 3])


def stacks(torch, x, vector):
    extended = torch.atleast_1d(vector[0]), *torch.atleast_2d(vector, x), *torch.atleast_3d([vector, x])
    return *extended, torch.dstack([x, x]), torch.block_diag(x, vector, vector[0]), x.diagflat(1)


def turns(torch, x):
    return x.fliplr(), x.flipud(), *(x.rot90(turns, (2, 0)) for turns in range(-1, 3)), torch.fill(x, 2)


def copies(torch, x):
    return (
        *(
            torch.alias_copy(x),
            torch.expand_copy(x, (2, -1, -1, -1)),
            torch.diagonal_copy(x, 1),
            x.narrow_copy(1, 2, 3),
        ),
        *(torch.permute_copy(x, (2, 0, 1)), torch.select_copy(x, 1, -1), torch.slice_copy(x, 1, 1, None, 2)),
        *(torch.squeeze_copy(x[:1]), torch.t_copy(x[0]), torch.transpose_copy(x, 0, 2), torch.unfold_copy(x, 1, 3, 2)),
        *(torch.unsqueeze_copy(x, 1), torch.view_copy(x, (8, 6)), torch.detach_copy(x.detach())),
        *(*torch.split_copy(x, 3), *torch.split_with_sizes_copy(x, [1, 3]), *torch.unbind_copy(x, 2)),
    )


def view_scatters(_, x, vector):
    written = x.select_scatter(vector, 1, -2), x.diagonal_scatter(vector, 1)
    return *written, x.slice_scatter(vector[:, None], 1, 1, 3, 2), (x * 2).fill_diagonal_(3)


def strided(_, x, vector):
    flat = x.flatten() * 2
    windows = flat.as_strided((3, 4), (2, 1)), flat.as_strided((2, 2), (0, 5))
    return *windows, flat.new_ones(12).as_strided_scatter(vector, (4,), (3,))


def listings(torch, x, y):
    pairs = torch.combinations(x), torch.combinations(x, 3, with_replacement=True), torch.cartesian_prod(x, y)
    return *pairs, torch.tril_indices(4, 3, -1), torch.triu_indices(3, 5, 1, dtype=torch.int32)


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


def differences(torch, y, x):
    x = x + torch.arange(5)
    slopes = *torch.gradient(y, spacing=[2, 0.5]), *torch.gradient(y, spacing=[x], dim=1, edge_order=2)
    return y.diff(2, append=y), *slopes, torch.trapezoid(y, x), torch.trapz(y, dx=2, dim=0)


def covariances(torch, x, weights):
    return x.cov(), x.cov(correction=2, fweights=torch.arange(6), aweights=weights), x.corrcoef(), x[0].cov()


def float_parts(torch, x, y):
    return *x.frexp(), x.ldexp(y), x.detach().ldexp(y.int())


ROWS = [
    Row("tensor_split", splits, (BLOCK,), EXACT),
    Row("dstack_and_block_diag", stacks, ((2, 3), (4,)), EXACT),
    Row("rot90", turns, (BLOCK,), EXACT),
    Row("view_copies", copies, (BLOCK,), EXACT),
    Row("view_scatters", view_scatters, ((4, 6), (4,)), EXACT),
    Row("as_strided", strided, ((3, 4), (4,)), EXACT),
    Row("index_lists", listings, ((4,), (2,)), EXACT),
    Row("unravel_index", lambda torch, x: torch.unravel_index(x, (2, 3, 4)), (Input((5,), 0, 24),), ("int64",)),
    Row("contractions", contractions, ((3, 2, 4), (4, 3)), ("float64", "int64")),
    Row("addbmm_and_addr", added_products, ((4,), (2, 3, 5), (2, 5, 4)), ("float64", "int64")),
    Row("cdist", distances, ((2, 4, 3), (5, 3)), EXACT),
    Row("finite_differences", differences, ((3, 5), Input((5,), 0, 0.5)), EXACT),
    Row(
        "cumulative_trapezoid",
        lambda torch, y, x: torch.cumulative_trapezoid(y, x),
        ((3, 5), (5,)),
        EXACT,
        native=False,
    ),
    Row("cov", covariances, ((3, 6), Input((6,), 0.5, 2)), ("float32", "float64")),
    Row("float_parts", float_parts, ((3, 4), (4,)), ("float32", "float64")),
    Row("gcd_and_lcm", lambda _, x, y: (x.gcd(y), x.lcm(y)), (Input((6, 9), -12, 12), (9,)), ("int64",), native=False),
]
