import math
import os
import pickle

import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight.errors import RushlightError

NAN, INF = math.nan, math.inf
pytestmark = pytest.mark.filterwarnings(
    "ignore:index_reduce.. is in beta", "ignore:The reduce argument of torch.scatter"
)


def gradients(lib, function, *values):
    leaves = [lib.tensor(each, dtype=lib.float64, requires_grad=True) for each in values]
    result = function(*leaves)
    return result, *lib.autograd.grad(result.sum(), leaves)


def extremes(lib, dtype):
    limits = lib.finfo(dtype)
    sizes = [0, limits.tiny * limits.eps, limits.tiny, 2 * limits.tiny, 1 - limits.eps / 2, 1, 3, limits.max, INF]
    return lib.tensor([*sizes, *(-each for each in sizes), NAN], dtype=dtype)


def neighbours(lib):
    """Compared for equality, by their bits."""
    pairs = (lib.float64, lib.int64), (lib.float32, lib.int32), (lib.float16, lib.int16), (lib.bfloat16, lib.int16)
    found = [(extremes(lib, dtype)[:, None].nextafter(extremes(lib, dtype)), bits) for dtype, bits in pairs]
    return [each.nan_to_num(7, INF, -INF).view(bits) for each, bits in found]


def reduced_with_ties_and_zeros(lib):
    def reduce(name, way, own):
        return lambda x, source: getattr(x, name)(0, lib.tensor([0, 0, 1, 2, 2]), source, way, include_self=own)

    calls = [
        reduce(name, way, own)
        for name in ("scatter_reduce", "index_reduce")
        for way in ("prod", "mean", "amax", "amin")
        for own in (True, False)
    ]
    return [gradients(lib, call, [2, 0, 3, 5], [2, 2, 0, 0, 4]) for call in calls]


def resized(lib):
    x = lib.arange(6.0)
    shrunk = x.resize_(2, 2).clone()
    regrown = x.resize_(6).clone()
    return shrunk, regrown, x.resize_as_(lib.ones(2, 5)).flatten()[:6], tuple(x.shape)


def repointed(lib):
    source, x = lib.arange(6.0), lib.empty(0)
    x.set_(source)[0] = 9
    window = lib.empty(0).set_(source.untyped_storage(), 1, (2, 2), (1, 2))
    window += 10
    return source, window, x.is_set_to(source), x.is_set_to(window), tuple(x.set_().shape)


def written_through_strides(lib):
    x = lib.zeros(3, 3)
    x[1:].as_strided((3,), (4,), 0).fill_(1)
    return x, lib.arange(6).as_strided_((2, 2), (1, 2)), lib.empty_strided((2, 3), (1, 2)).stride()


CASES = {
    "nextafter": neighbours,
    "frexp": lambda lib: [extremes(lib, dtype)[:8].frexp() for dtype in (lib.float32, lib.float64)],
    "ldexp_beyond_the_range": lambda lib: lib.tensor([1e-30, 0.0, 1.0]).ldexp(lib.tensor([200, 9999, -9999])),
    "scatter_reductions": reduced_with_ties_and_zeros,
    "scatter_multiply": lambda lib: lib.full((3,), 2).scatter_(0, lib.tensor([0, 0, 2]), 3, reduce="multiply"),
    "median_of_ties": lambda lib: gradients(lib, lib.median, [1, 2, 2, 2, 3]),
    "quantiles_of_nan": lambda lib: [
        f(lib.tensor([[1, NAN, 2], [NAN] * 3]), 0.5, 1) for f in (lib.quantile, lib.nanquantile)
    ],
    "cummax_of_nan": lambda lib: lib.tensor([1, 1, NAN, 1, NAN, 2]).cummax(0),
    "unique_of_nan": lambda lib: lib.tensor([1, NAN, NAN, 2, 2]).unique(return_counts=True),
    "unique_of_nothing": lambda lib: lib.empty(0, 2).unique(return_inverse=True, return_counts=True),
    "search_among_nan": lambda lib: lib.searchsorted(lib.tensor([1, 2, NAN]), lib.tensor([NAN, 3, 2])),
    "isin_many": lambda lib: lib.isin(lib.arange(300.0), lib.cat([lib.arange(200.0) * 3, lib.full((400,), NAN)])),
    "histograms_of_one_value": lambda lib: (lib.ones(3).histc(4), *lib.ones(3).histogram(4)),
    "cdist_of_coinciding_points": lambda lib: gradients(lib, lambda x: lib.cdist(x, x), [[n, 1] for n in range(30)]),
    "cdist_of_tied_gaps": lambda lib: gradients(lib, lambda x, y: lib.cdist(x, y, INF), [[1, 1]], [[0, 0]]),
    "as_strided_of_expanded": lambda lib: gradients(
        lib, lambda x: x.expand(2, 4).as_strided((2, 2), (1, 1)), [1, 2, 3, 4]
    ),
    "as_strided_writes": written_through_strides,
    "resize_": resized,
    "set_": repointed,
    "apply_": lambda lib: lib.arange(6).view(2, 3).apply_(lambda n: n * n).map_(lib.arange(3), max),
    "fill_diagonal_": lambda lib: (lib.zeros(7, 2).fill_diagonal_(1, wrap=True), lib.zeros(2, 2, 2).fill_diagonal_(1)),
    "in_place_functions": lambda lib: lib.clamp_(lib.exp_(lib.arange(3.0)), max=2).float().double().float_power_(2),
    "broadcast_shapes": lambda lib: repr(lib.broadcast_shapes((2, 1), 3, lib.Size([4, 1, 1]))),
    "queries": lambda lib: [(x.is_meta, x.is_pinned(), x.get_device(), x.dim_order()) for x in [lib.ones(2, 3).t()]],
    "result_text": lambda lib: (repr(lib.ones(2).aminmax()), isinstance(lib.ones(2).mode(), lib.return_types.mode)),
    "vmap": lambda lib: lib.vmap(lambda x: (*x.kthvalue(2), x.diff()))(lib.arange(12.0).sin().view(3, 4)),
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_pytorch(name):
    assert_same(CASES[name](rushlight), CASES[name](torch))


BAD_CALLS = {
    "k must be in": lambda lib, x: x.kthvalue(4),
    "no elements to choose": lambda lib, x: x[:0].median(0),
    "q must be in": lambda lib, x: x.quantile(1.5),
    "must not be negative, got -1": lambda lib, x: lib.tensor([1, -1]).bincount(),
    "must be finite": lambda lib, x: (x / 0).histc(),
    "one for each row": lambda lib, x: lib.searchsorted(x, x.t()),
    "needs 6 values": lambda lib, x: x.masked_scatter(x > 0, x[0]),
    "out of bounds": lambda lib, x: x.put(lib.tensor([6]), x[0, :1]),
    "reduce must be": lambda lib, x: x.scatter_reduce(0, x.long(), x, "median"),
    "does not fit in 6": lambda lib, x: x.as_strided((3, 3), (3, 1)),
    "equal sections": lambda lib, x: x.hsplit(2),
    "expected values of shape": lambda lib, x: x.select_scatter(x, 0, 0),
    "must match or be 1": lambda lib, x: lib.tensordot(x, x, 1),
    "equally long rows": lambda lib, x: lib.cdist(x, x.t()),
    "cannot be resized": lambda lib, x: x.requires_grad_().resize_(2),
    "edge_order": lambda lib, x: lib.gradient(x, edge_order=3),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_raises_pytorchs_class_and_names_the_cause(message):
    with pytest.raises((RuntimeError, IndexError)) as expected:
        BAD_CALLS[message](torch, torch.ones(2, 3))
    with pytest.raises(RushlightError, match=message) as raised:
        BAD_CALLS[message](rushlight, rushlight.ones(2, 3))
    assert isinstance(raised.value, expected.type)


def test_named_results_can_be_pickled():
    results = rushlight.arange(4.0).histogram(2)
    assert_same(pickle.loads(pickle.dumps(results)).bin_edges, results.bin_edges)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_shared_memory_reaches_views_and_forked_processes():
    x = rushlight.zeros(3)
    tail = x[1:]
    assert not x.is_shared()
    assert x.share_memory_().is_shared() and tail.is_shared()
    if not (child := os.fork()):
        try:
            x.add_(5)
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert tail.tolist() == [5, 5]
