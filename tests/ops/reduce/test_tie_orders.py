import numpy as np
import pytest
import torch
from support.comparison import assert_same
from support.varying import Varying

import rushlight

CALLS = {
    "sort": lambda x: (*x.sort(), *x.t().sort(0, descending=True), *x.sort(stable=True)),
    "topk": lambda x: [x.topk(k, largest=k % 2 == 0) for k in (1, 2, 3, x.shape[1] // 2, x.shape[1])],
    "kthvalue": lambda x: [x.kthvalue(k) for k in (1, x.shape[1] // 3, x.shape[1])],
    "median": lambda x: (*x.median(1), *x.nanmedian(1), x.median(), x.nanmedian()),
    "mode": lambda x: x.nan_to_num().mode(),
}


def tied_rows(size, dtype):
    """One value, a few, and many; then an organ pipe, which drives median-of-three pivots to their depth limit."""
    random = np.random.default_rng(size)
    rows = [random.integers(0, count, size) - 1 for count in (1, 3, size, 10 * size)]
    array = np.stack([*rows, np.minimum(np.arange(size), np.arange(size)[::-1])]).astype(dtype)
    if array.dtype.kind == "f":
        array[1:3, ::4], array[3, 1::3] = np.nan, -0.0
    return array


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("size", "dtype"), [(4, "f4"), (17, "u1"), (60, "f2"), (200, "f8"), (1500, "i8")])
def test_ties_fall_as_in_pytorch(name, size, dtype):
    array = tied_rows(size, dtype)
    assert_same(*(CALLS[name](library.from_numpy(array)) for library in (rushlight, torch)))


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4", "f8"])
def test_native_code_orders_as_pytorch_does(dtype):
    def ranked(*arrays):
        counts = [(x, k) for x in arrays if dtype != "?" for k in (1, 3, x.shape[1] // 2, x.shape[1])]
        return [CALLS["sort"](x) for x in arrays], [x.topk(k, largest=k % 2 == 0) for x, k in counts]

    arrays = [tied_rows(size, dtype) for size in (4, 17, 1500)]
    compiled = rushlight.compile(ranked, fullgraph=True)
    for _ in range(3):
        got = compiled(*map(rushlight.from_numpy, arrays))
    assert (compiled.stats.compiles, compiled.stats.fallback_ops) == (1, ())
    assert_same(got, ranked(*map(torch.from_numpy, arrays)))


def test_one_plan_orders_rows_of_any_length():
    def ranked(x, k):
        tied = x.mul(3).round()
        return *tied.sort(), *tied.sort(0, stable=True), *tied.topk(k.shape[0]), rushlight.randperm(x.shape[1])

    traced = Varying(ranked, ("m", "n"), ("k",), m=(3, 2, 64), n=(40, 2, 512), k=(5, 2, 64))
    for m, n, k in (2, 2, 2), (17, 16, 3), (3, 17, 17), (33, 512, 8), (2, 511, 8):
        traced.check(m=m, n=n, k=k)


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "u8", "f4", "f8"])
@pytest.mark.parametrize("shift", [0, 1, 12])
def test_a_stable_sort_of_keys_from_all_over_their_range(dtype, shift):
    def ranked(x):
        return x.argsort(stable=True), x.argsort(descending=True, stable=True)

    bits = np.random.default_rng(0).integers(0, 256, (700, np.dtype(dtype).itemsize), np.uint8).view(f"u{dtype[1]}")
    array = np.tile(~(bits.ravel() >> shift), 2).view(dtype)
    compiled = rushlight.compile(ranked, fullgraph=True)
    for _ in range(3):
        assert_same(compiled(rushlight.from_numpy(array)), ranked(torch.from_numpy(array)))


def test_packing_orders_equal_lengths_as_pytorch_does():
    def order(library):
        pack = library.nn.utils.rnn.pack_padded_sequence
        return pack(library.zeros(3, 40), [1, 3, 2, 3] * 10, enforce_sorted=False).sorted_indices

    assert_same(order(rushlight), order(torch))


@pytest.mark.parametrize("dtype", ["i4", "?"])
def test_a_long_vector_of_integers_sorts_as_in_pytorch(dtype):
    array = np.random.default_rng(0).integers(0, 2, 1 << 15).astype(dtype)
    assert_same(rushlight.from_numpy(array).argsort(), torch.from_numpy(array).argsort())
