"""Rows for `_ops/index`."""

from op_table import Input, Row

DOUBLE = ("float64",)
MOVED = ("float32", "float64", "int64")
BLOCK = (3, 4, 5)
WITH_TIES = ("float64", "int64")


def listings(torch, x, y):
    pairs = torch.combinations(x), torch.combinations(x, 3, with_replacement=True), torch.cartesian_prod(x, y)
    return *pairs, torch.tril_indices(4, 3, -1), torch.triu_indices(3, 5, 1, dtype=torch.int32)


def row(name, call, *inputs, **options):
    return Row(name, call, inputs, MOVED, **options)


def index(*shape, low=0, high=3):
    return Input(shape, low, high, "int64")


def mask(*shape):
    return Input(shape, dtype="bool")


def assigning(key):
    def call(_, x, value, *indices):
        result = x * 2
        result[key(*indices)] = value
        return result

    return call


def assign_numbers(_, x, rows, chosen):
    result = x * 2
    result[0, 1:] = 7
    result[rows, 2] = -1
    result[:, chosen] = 3
    return result


def write_through_one_position(_, x, value, position):
    result = x * 2
    result[position][1] = value
    result[position] += 1
    result[:, position].mul_(2)
    return result


def in_place(name):
    return lambda _, x, *args: getattr(x * 2, name)(1, *args)


def distinct(library):
    return library.tensor([2, 0, 3])


def reducing(name, *ways):
    def call(_, x, places, source):
        return [getattr(x, name)(0, places, source, way, include_self=own) for way in ways for own in (True, False)]

    return call


def with_expanded_indices(_, x, i, y):
    """Repeated across whole slices, across parts of them, and along the dimension that it indexes."""
    found = []
    for dim, shape, repeated in [(0, (3, 1, 1), (3, 4, 5)), (1, (1, 3, 1), (3, 3, 2)), (1, (3, 1, 1), (3, 2, 5))]:
        index = i[0].view(shape).expand(repeated)
        values = y[tuple(map(slice, repeated))]
        found += x.gather(dim, index), x.clone().scatter_add_(dim, index, values)
        found.append(x.scatter_reduce(dim, index, values, "mean"))
    return *found, x.gather(1, i[:, :, None].expand(3, 3, 5)), x[:, i[1]], x[..., i[2]]


def placed(_, x, source, chosen, places):
    return x.masked_scatter(chosen, source), x.put(places, source[0], accumulate=True), chosen.nonzero_static(size=3)


ROWS = [
    Row("index_lists", listings, ((4,), (2,)), DOUBLE),
    Row("unravel_index", lambda torch, x: torch.unravel_index(x, (2, 3, 4)), (Input((5,), 0, 24),), ("int64",)),
    row("getitem_basic", lambda _, x: (x[1], x[-1, 1:3], x[..., ::2], x[None, :, 2, None], x[2:1], x[()]), BLOCK),
    row("getitem_rows", lambda _, x, i: x[i], BLOCK, index(2, 4, low=-3)),
    row("getitem_adjacent", lambda _, x, i, j: x[:, i, j], BLOCK, index(2, 1), index(6, low=-5)),
    row("getitem_separated", lambda _, x, i, j: (x[i, :, j], x[i, None, j], x[0, :, j]), BLOCK, index(2), index(2)),
    row("getitem_lists", lambda _, x: (x[[2, 2, 0]], x[:, [1], [[0], [4]]], x[[]]), BLOCK),
    # A compiled function cannot return these as the views that they are.
    row(
        "getitem_one_position", lambda _, x, i, j: (x[i] + 0, x[:, i, 1:] + 0, x[i, :, j] + 0), BLOCK, index(), index(2)
    ),
    row("getitem_mask", lambda _, x, m: (x[m], x[:, m[0], 1]), BLOCK, mask(3, 4), native=False),
    row("getitem_bools", lambda _, x: (x[True], x[:, False]), BLOCK, native=False),
    row("setitem_basic", assigning(lambda: (slice(1, None), ..., 2)), BLOCK, (1, 1, 4)),
    row("setitem_lists", assigning(lambda: ([2, 0], slice(None), [1, -1])), BLOCK, (4,)),
    row("setitem_adjacent", assigning(lambda: (slice(None), [3, 0], slice(2))), BLOCK, (3, 2, 1)),
    row("setitem_one_position", assigning(lambda i: i), BLOCK, (5,), index()),
    row("setitem_mask", assigning(lambda m: m), BLOCK, (5,), mask(3, 4), native=False),
    row("setitem_mask_one_value", assigning(lambda m: m), BLOCK, (), mask(3, 4)),
    row("setitem_numbers", assign_numbers, BLOCK, index(2), mask(4)),
    row("write_through_one_position", write_through_one_position, BLOCK, (5,), index()),
    row("gather", lambda _, x, i: (x.gather(0, i), x.gather(-1, i)), BLOCK, index(2, 4, 3)),
    row("gather_scalar", lambda _, x, i: x.gather(0, i), (), index(high=1)),
    row("index_select", lambda _, x, i: (x.index_select(0, i), x.index_select(2, i)), BLOCK, index(6)),
    row("take", lambda _, x, i: x.take(i), BLOCK, index(2, 3, low=-60, high=60)),
    row(
        "take_along_dim",
        lambda _, x, i: (x.take_along_dim(i, 1), x[0, 0].take_along_dim(i[0, 0])),
        BLOCK,
        index(1, 2, 5),
    ),
    row("scatter", lambda _, x, y: x.scatter(1, y.argsort(1), y), (3, 4), (2, 3)),
    row("expanded_index", with_expanded_indices, BLOCK, index(3, 3), BLOCK),
    row("scatter_value", lambda _, x, i: x.scatter(0, i, 2), BLOCK, index(2, 2, 2)),
    row("scatter_add", lambda _, x, i, y: x.scatter_add(1, i, y), BLOCK, index(2, 6, 5), (2, 6, 5)),
    row("scatter_add_", in_place("scatter_add_"), BLOCK, index(2, 6, 5), (2, 6, 5)),
    row("index_add", lambda _, x, i, y: x.index_add(1, i, y, alpha=2), BLOCK, index(6), (3, 6, 5)),
    row("index_add_", in_place("index_add_"), BLOCK, index(6), (3, 6, 5)),
    row("index_copy", lambda library, x, y: x.index_copy(1, distinct(library), y), BLOCK, (3, 3, 5)),
    row("index_fill", lambda _, x, i, y: (x.index_fill(2, i, 1), x.index_fill(0, i, y)), BLOCK, index(4), ()),
    row("index_fill_", in_place("index_fill_"), BLOCK, index(2), ()),
    row("index_put", lambda _, x, i, y: x.index_put((i, i), y, accumulate=True), BLOCK, index(6), (5,)),
    row("nonzero", lambda library, x: (x.long().nonzero(), *library.where(x > 0)), BLOCK, native=False, smooth=False),
    row("masked_select", lambda _, x, m: x.masked_select(m), (3, 1), mask(4), native=False),
    Row("one_hot", lambda library, i: library.nn.functional.one_hot(i, 4), (index(2, 3),), ("int64",)),
    Row(
        "scatter_reduce",
        reducing("scatter_reduce", "sum", "prod", "mean", "amax", "amin"),
        ((4, 2), index(5, 2), (5, 2)),
        WITH_TIES,
    ),
    Row("masked_scatter", placed, ((3, 4), (4, 4), Input((4,), dtype="bool"), index(4, high=12)), DOUBLE, native=False),
]
