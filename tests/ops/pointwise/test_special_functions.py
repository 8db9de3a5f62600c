import math
import sys

import numpy as np
import pytest
import scipy.special
import torch
from support.comparison import assert_same

import rushlight

EDGES = [-math.inf, -3.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, math.inf, math.nan]
WIDE_RANGE = np.concatenate([-np.geomspace(1e-8, 600, 60), np.geomspace(1e-8, 600, 60)])
PROBABILITIES = np.concatenate([np.geomspace(1e-300, 0.5, 200), 1 - np.geomspace(1e-15, 0.4, 40)])


def test_offers_all_that_pytorch_does():
    assert set(rushlight.special.__all__) == set(torch.special.__all__)
    assert set(rushlight.fft.__all__) == {name for name in dir(torch.fft) if "fft" in name and name[0] != "_"}
    assert set(rushlight.signal.windows.__all__) == set(torch.signal.windows.__all__)


@pytest.mark.parametrize("name", ["i0", "i0e", "i1", "i1e", "erfcx", "ndtr", "log_ndtr", "ndtri"])
def test_is_accurate_far_into_the_tails(name):
    x = PROBABILITIES if name == "ndtri" else WIDE_RANGE
    got = getattr(rushlight.special, name)(rushlight.from_numpy(x)).numpy()
    np.testing.assert_allclose(got, getattr(scipy.special, name)(x), rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize(("ours", "theirs"), [("gammainc", "gammainc"), ("gammaincc", "gammaincc"), ("zeta", "zeta")])
def test_is_accurate_over_both_arguments(ours, theirs):
    first, second = np.geomspace(1e-2, 1e3, 25)[:, None] + (ours == "zeta"), np.geomspace(1e-2, 1e3, 31)
    got = getattr(rushlight.special, ours)(rushlight.from_numpy(first), rushlight.from_numpy(second)).numpy()
    np.testing.assert_allclose(got, getattr(scipy.special, theirs)(first, second), rtol=1e-10, atol=1e-290)


def test_digamma_is_accurate_over_several_blocks_and_at_its_poles():
    x = np.tile(WIDE_RANGE[WIDE_RANGE > -500], (50, 1)).T
    np.testing.assert_allclose(rushlight.from_numpy(x).digamma().numpy(), scipy.special.digamma(x), rtol=1e-11)
    assert_same(*[each.tensor([*EDGES, -0.0]).digamma() for each in (rushlight, torch)])


def test_igamma_of_a_huge_shape():
    shape = np.array([[1e6], [1e9]])
    x = shape + np.sqrt(shape) * np.array([-2, 0, 1])
    got = rushlight.igamma(rushlight.from_numpy(shape), rushlight.from_numpy(x)).numpy()
    np.testing.assert_allclose(got, scipy.special.gammainc(shape, x), rtol=1e-7)


@pytest.mark.parametrize("name", ["i0e", "i1e", "erfcx", "ndtr", "log_ndtr", "ndtri", "entr", "spherical_bessel_j0"])
def test_edges_of_one_argument(name):
    assert_same(*[getattr(each.special, name)(each.tensor(EDGES)) for each in (rushlight, torch)])


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "xlog1py", "zeta"])
def test_edges_of_two_arguments(name):
    edges = EDGES[1:-2] if name == "zeta" else EDGES[:-1]  # beyond these, PyTorch may turn a NaN into a number
    pairs = [(getattr(each.special, name), each.tensor(edges)) for each in (rushlight, torch)]
    assert_same(*[function(x[:, None], x) for function, x in pairs])


def test_lgamma_differentiates_to_any_order():
    def derivatives(library):
        x = library.tensor([-2.3, -0.4, 0.7, 5.0], dtype=library.float64, requires_grad=True)
        found = [x.lgamma()]
        for _ in range(5):
            found += library.autograd.grad(found[-1].sum(), x, create_graph=True)
        return found + [x.polygamma(order) for order in range(5)]

    assert_same(derivatives(rushlight), derivatives(torch), precision="float32")


def test_only_the_rare_functions_need_scipy(monkeypatch):
    x = rushlight.tensor([0.5, 2.0])
    assert_same(rushlight.special.bessel_j0(x), torch.special.bessel_j0(torch.tensor([0.5, 2.0])))
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert rushlight.special.gammainc(x, x.i0()).isfinite().all()
    with pytest.raises(ImportError, match=r"bessel_j0 needs SciPy.*rushlight\[scipy\]"):
        rushlight.special.bessel_j0(x)
