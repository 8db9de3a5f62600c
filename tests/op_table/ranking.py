from op_table import Input, Row

EXACT, WITH_TIES = ("float64",), ("float64", "int64")


def index(*shape, high=3):
    return Input(shape, 0, high, "int64")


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


def reducing(name, *ways):
    def call(_, x, places, source):
        return [getattr(x, name)(0, places, source, way, include_self=own) for way in ways for own in (True, False)]

    return call


def placed(_, x, source, chosen, places):
    return x.masked_scatter(chosen, source), x.put(places, source[0], accumulate=True), chosen.nonzero_static(size=3)


ROWS = [
    Row("order_statistics", order_statistics, ((4, 20),), WITH_TIES, native=False),
    Row("quantile", quantiles, ((3, 8), Input((2,), 0, 1)), EXACT, native=False),
    Row("cummax", running, ((3, 7),), WITH_TIES),
    Row("logcumsumexp", lambda _, x: (x.logcumsumexp(1), (x * 300).logcumsumexp(0) / 300), ((3, 7),), EXACT),
    Row("nanmean", lambda torch, x: x.masked_fill(torch.eye(3, 4) > 0, torch.nan).nanmean(1), ((3, 4),), EXACT),
    Row("searchsorted", searches, ((2, 7), (2, 9)), ("float32", "int64")),
    Row("unique", distinct, (index(12, 2, high=2),), ("int64",), native=False),
    Row("histograms", histograms, ((30, 2), Input((30,), 0, 1)), ("float32",)),
    Row(
        "scatter_reduce",
        reducing("scatter_reduce", "sum", "prod", "mean", "amax", "amin"),
        ((4, 2), index(5, 2), (5, 2)),
        WITH_TIES,
    ),
    Row("masked_scatter", placed, ((3, 4), (4, 4), Input((4,), dtype="bool"), index(4, high=12)), EXACT, native=False),
]
