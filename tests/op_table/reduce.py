"""Rows for `_ops/reduce`."""

import math

from op_table import EVERY, FLOATS, NUMBERS, Input, Row

DOUBLE = ("float64",)
BLOCK = ((3, 4, 5),)
EXACT = ("float32", "float64", "int64")
NEAR_ONE = (Input((3, 4, 5), -1.5, 1.5),)
WIDE = ("float32", "float64")
WITH_TIES = ("float64", "int64")


def differences(torch, y, x):
    x = x + torch.arange(5)
    slopes = *torch.gradient(y, spacing=[2, 0.5]), *torch.gradient(y, spacing=[x], dim=1, edge_order=2)
    return y.diff(2, append=y), *slopes, torch.trapezoid(y, x), torch.trapz(y, dx=2, dim=0)


def covariances(torch, x, weights):
    return x.cov(), x.cov(correction=2, fweights=torch.arange(6), aweights=weights), x.corrcoef(), x[0].cov()


def over_dims(name):
    def call(_, x):
        reduce = getattr(x, name)
        return reduce(), reduce(1), reduce(-1, keepdim=True), reduce((0, 2))

    return call


def with_ties(x):
    """Whole numbers, several of them zero, that still have a gradient."""
    return x + (x.round() - x).detach()


def with_nans(x):
    return with_ties(x) + x.detach().masked_fill(x > 3, math.nan) * 0


def extremes(_, x):
    return x.max(), x.min(), *x.max(1), *x.min(-1, keepdim=True), x.argmax(), x.argmin(0), x.argmax(keepdim=True)


def norms(library, x):
    return [library.linalg.vector_norm(x, order, (0, 2)) for order in (0, 1, 2, 3, 0.5, math.inf, -math.inf)]


def orders(_, x):
    return *x.sort(stable=True), *x.sort(dim=1, descending=True, stable=True), x.argsort(dim=0, stable=True)


def of_scalar(_, x):
    return x.sum(0), x.mean(), x.prod(-1), x.amax(0), *x.max(0), x.argmin(), x.cumsum(0), x.logsumexp(0), *x.sort()


def of_nothing(_, x):
    return x.sum(1), x.mean(1), x.prod(1), x.amax(0), x.any(1), x.all(), x.cumprod(1), x.logsumexp(1), x.norm()


def order_statistics(_, x):
    medians = x.median(), x.nanmedian(), *x.median(0), *x.nanmedian(1, keepdim=True)
    return *medians, *x.kthvalue(7), *x.mode(), x.msort()


def quantiles(_, x, shares):
    ways = "linear", "lower", "higher", "midpoint", "nearest"
    return *(x.quantile(shares, 1, interpolation=way) for way in ways), x.nanquantile(0.3, keepdim=True)


def running(_, x):
    return *x.cummax(1), *x.cummin(0), *x.aminmax(dim=0)


def searches(torch, x, values):
    rows, values = (x.abs() + 4 * torch.arange(7)).contiguous(), values.contiguous()
    found = torch.searchsorted(rows, values * 6), torch.searchsorted(rows[0], values, side="right", out_int32=True)
    return (
        *found,
        torch.bucketize(values * 5, rows[1], right=True),
        torch.isin(values, x[0]),
        torch.isin(x, 2, invert=True),
    )


def distinct(_, x):
    extras = {"return_inverse": True, "return_counts": True}
    runs = *x.unique_consecutive(**extras), *x.unique_consecutive(dim=0, **extras)
    return *x.unique(**extras), *x.unique(dim=0, **extras), *runs, x[:, 0].bincount(), x[:, 0].bincount(x[:, 1], 5)


def index(*shape, high=3):
    return Input(shape, 0, high, "int64")


def histograms(torch, x, weight):
    x, weight = x.detach(), weight.detach()
    grid, edges = torch.histogramdd(x, [2, 3], weight=weight, density=True)
    return (
        x.histc(5),
        x.histc(4, -1, 2),
        *x.histogram(6, range=(-3, 3)),
        *x.histogram(torch.arange(4.0).to(x)),
        grid,
        *edges,
    )


def segmented(torch, x):
    lengths, offsets = torch.tensor([[2, 3], [4, 1]]), torch.tensor([1, 3, 3, 4])
    ways = ("sum", "mean", "prod", "max", "amin")
    by_length = [torch.segment_reduce(x, way, lengths=lengths, axis=1) for way in ways]
    return by_length + [torch._segment_reduce(x[0], way, offsets=offsets, initial=0.5) for way in ways]


ROWS = [
    Row("finite_differences", differences, ((3, 5), Input((5,), 0, 0.5)), DOUBLE),
    Row(
        "cumulative_trapezoid",
        lambda torch, y, x: torch.cumulative_trapezoid(y, x),
        ((3, 5), (5,)),
        DOUBLE,
        native=False,
    ),
    Row("cov", covariances, ((3, 6), Input((6,), 0.5, 2)), ("float32", "float64")),
    Row("sum", over_dims("sum"), BLOCK, EVERY),
    Row(
        "sum_dtype",
        lambda library, x: (x.sum(0, dtype=library.float64), x.detach().sum(dtype=library.int32)),
        BLOCK,
        EXACT,
        smooth=False,
    ),
    Row("sum_long", lambda _, x: (x.sum(0), x.sum((0, 2))), ((600, 2, 3),), ("float32",)),
    Row("sum_to_size", lambda _, x: (x.sum_to_size(4, 1), x.sum_to_size(3, 4, 5)), BLOCK),
    Row("nansum", lambda _, x: with_nans(x).nansum(1), BLOCK, smooth=False),
    Row("mean", over_dims("mean"), BLOCK, (*FLOATS, "float16")),
    Row("prod", lambda _, x: (x.prod(), x.prod(1), x.prod(2, keepdim=True)), NEAR_ONE, EXACT),
    Row("prod_at_zeros", lambda _, x: (with_ties(x).prod(0), with_ties(x).prod(2)), NEAR_ONE, WIDE, smooth=False),
    Row("amax", over_dims("amax"), BLOCK, EVERY),
    Row("amin", over_dims("amin"), BLOCK, EVERY),
    Row("amax_at_ties", lambda _, x: with_ties(x).amax((0, 1)), BLOCK, smooth=False),
    Row("extremes", extremes, BLOCK, NUMBERS),
    Row("extremes_at_ties", lambda _, x: extremes(_, with_ties(x)), BLOCK, WIDE, smooth=False),
    Row("extremes_at_nans", lambda _, x: extremes(_, with_nans(x)), BLOCK, WIDE, smooth=False),
    Row("max_of_two", lambda library, x, y: (library.max(x, y), x.min(y[0])), ((2, 3), (3,)), NUMBERS),
    Row("any", over_dims("any"), (Input((3, 4, 5), 0, 2),), EVERY, smooth=False),
    Row("all", over_dims("all"), (Input((3, 4, 5), 0, 9),), EVERY, smooth=False),
    Row("count_nonzero", lambda _, x: (x.count_nonzero(), x.count_nonzero(1)), BLOCK, EVERY, smooth=False),
    Row("var", over_dims("var"), BLOCK),
    Row("std", over_dims("std"), BLOCK),
    Row("var_corrections", lambda _, x: (x.var(False), x.var(1, False, True), x.std(0, correction=0.5)), BLOCK),
    Row("var_mean", lambda library, x: (*library.var_mean(x, 1), *library.std_mean(x, unbiased=False)), BLOCK),
    Row("flat_spread", lambda _, x: ((x * 0).std(1), (x * 0).norm(dim=0), (x * 0).norm(3)), BLOCK, smooth=False),
    Row("norm", lambda _, x: (x.norm(), x.norm(1, 1), x.norm("fro", (0, 1), True), x.norm(-1.5, 2)), BLOCK, WIDE),
    Row("vector_norm", norms, BLOCK, WIDE),
    Row("vector_norm_at_zeros", lambda library, x: norms(library, with_ties(x)), BLOCK, WIDE, smooth=False),
    Row("linalg_norm", lambda library, x: [library.linalg.norm(x, order) for order in (None, "fro", 1)], ((3, 4),)),
    Row("logsumexp", lambda _, x: ((x * 50).logsumexp(1), x.logsumexp((0, 2), True)), BLOCK, EXACT),
    Row("cumsum", lambda _, x: (x.cumsum(0), x.cumsum(-1)), BLOCK, EVERY),
    Row("cumprod", lambda _, x: (x.cumprod(0), x.cumprod(-1)), NEAR_ONE, EXACT),
    Row("cumprod_at_zeros", lambda _, x: with_ties(x).cumprod(2), NEAR_ONE, WIDE, smooth=False),
    Row("sort", orders, BLOCK, EVERY),
    Row("sort_at_nans", lambda _, x: orders(_, with_nans(x)), BLOCK, WIDE, smooth=False),
    Row("topk", lambda _, x: (*x.topk(3), *x.topk(2, 0), *x.topk(4, largest=False)), ((3, 40),), WIDE),
    Row("reduce_scalar", of_scalar, ((),), native=False),
    Row("reduce_nothing", of_nothing, ((2, 0),), WIDE, smooth=False, native=False),
    Row("order_statistics", order_statistics, ((4, 20),), WITH_TIES, native=False),
    Row("quantile", quantiles, ((3, 8), Input((2,), 0, 1)), DOUBLE),
    Row("cummax", running, ((3, 7),), WITH_TIES),
    Row("logcumsumexp", lambda _, x: (x.logcumsumexp(1), (x * 300).logcumsumexp(0) / 300), ((3, 7),), DOUBLE),
    Row("nanmean", lambda torch, x: x.masked_fill(torch.eye(3, 4) > 0, torch.nan).nanmean(1), ((3, 4),), DOUBLE),
    Row("searchsorted", searches, ((2, 7), (2, 9)), ("float32", "int64")),
    Row("unique", distinct, (index(12, 2, high=2),), ("int64",), native=False),
    Row("histograms", histograms, ((30, 2), Input((30,), 0, 1)), ("float32",)),
    Row("segment_reduce", segmented, [(2, 5, 3)], ("float32", "float64")),
]
