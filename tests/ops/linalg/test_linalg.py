"""What the op table does not reach: singular, degenerate, empty and large matrices, and mistakes."""

import math
import pickle

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight
from rushlight import linalg

SINGULAR = np.array([[[2.0, 1, 0], [1, 3, 1], [0, 1, 4]], [[1, 2, 3], [2, 4, 6], [3, 6, 1]]])
RANDOM = np.random.default_rng(0).normal(size=(2, 70, 70))
LARGE = RANDOM @ RANDOM.mT + np.eye(70)


def tracked(library, array):
    return library.tensor(array, requires_grad=True)


def with_gradient(library, function, array):
    a = tracked(library, array)
    result = function(library.linalg, a)
    return result, library.autograd.grad(result.sin().sum(), a)


@pytest.mark.parametrize(
    ("function", "array"),
    [
        (lambda linalg, a: linalg.det(a), SINGULAR[:1]),
        (lambda linalg, a: linalg.eigvalsh(a), np.eye(3)),
        (lambda linalg, a: linalg.svd(a).S.square(), np.eye(4, 3) * [1, 1, 0]),
        (lambda linalg, a: linalg.pinv(a), SINGULAR),
        (lambda linalg, a: linalg.lstsq(a[:, :, :9], a[:, :, 9]).solution, RANDOM),
        (lambda linalg, a: linalg.solve_triangular(linalg.cholesky(a), a, upper=False), LARGE),
        (lambda linalg, a: linalg.lu(a).U, RANDOM),
        (lambda linalg, a: linalg.matrix_exp(-a * 9), SINGULAR[0]),
        (lambda linalg, a: linalg.eigvals(a).abs().sort().values, RANDOM[:, :5, :5]),
        (lambda linalg, a: linalg.eig(a).eigenvectors.abs().sum(-1), RANDOM[:, :5, :5]),
    ],
)
def test_hard_cases_agree_with_pytorch(function, array):
    assert_same(*(with_gradient(library, function, array) for library in (rushlight, torch)))


@pytest.mark.parametrize(
    "function",
    [
        lambda linalg, a: linalg.inv(a).abs(),
        lambda linalg, a: linalg.det(a).real,
        lambda linalg, a: linalg.matrix_exp(a).imag,
        lambda linalg, a: linalg.solve_triangular(a, a.mT, upper=False).real,
        lambda linalg, a: linalg.householder_product(a, a[0]).imag,
        lambda linalg, a: (a.ormqr(a[0], a, transpose=True) + a.ormqr(a[1], a, left=False)).imag,
    ],
)
def test_complex_matrices_agree_with_pytorch(function):
    array = RANDOM[0, :3, :3] + 1j * RANDOM[1, :3, :3]
    assert_same(*(with_gradient(library, function, array) for library in (rushlight, torch)))


@pytest.mark.parametrize("name", ["cholesky", "eigh", "eig", "svd", "svdvals", "qr", "lu", "pinv", "slogdet"])
def test_a_factorisation_refuses_complex_matrices(name):
    with pytest.raises(RuntimeError, match="complex"):
        getattr(linalg, name)(rushlight.eye(2, dtype=rushlight.complex64))


def test_tolerances_broadcast_with_the_batch():
    def results(library):
        a, tolerances = library.tensor(SINGULAR), library.tensor([0.1, 2])
        return library.linalg.matrix_rank(a, atol=tolerances), library.linalg.pinv(a[0], atol=tolerances)

    assert_same(results(rushlight), results(torch))


def test_a_singular_determinant_has_its_cofactors_as_gradient():
    a = tracked(rushlight, [[1.0, 2], [2, 4]])
    assert_same(rushlight.autograd.grad(a.det(), a)[0], rushlight.tensor([[4.0, -2], [-2, 1]]))


@pytest.mark.parametrize("name", ["inv_ex", "cholesky_ex", "lu_factor_ex"])
def test_a_failure_is_reported_or_raised(name):
    """The second column is twice the first, so the second pivot is zero. PyTorch's rounding hides that on some CPUs."""
    got, expected = (getattr(each.linalg, name)(each.tensor(SINGULAR)) for each in (rushlight, torch))
    assert_same((got.info, got[0][0]), (torch.tensor([0, 2], dtype=torch.int32), expected[0][0]))
    assert type(pickle.loads(pickle.dumps(got))) is type(got)
    with pytest.raises(linalg.LinAlgError, match="batch element 1"):
        getattr(linalg, name.removesuffix("_ex"))(rushlight.tensor(SINGULAR))


def test_a_replay_raises_for_a_singular_matrix():
    inverse = rushlight.compile(lambda a: a.inverse(), fullgraph=True)
    for _ in range(3):
        inverse(rushlight.tensor(SINGULAR[0]))
    with pytest.raises(linalg.LinAlgError, match="singular"):
        inverse(rushlight.tensor(SINGULAR[1]))


@pytest.mark.parametrize("driver", [None, "gels", "gelsd"])
def test_each_driver_gives_its_own_results(driver):
    a, b = RANDOM[:, :6, :3], RANDOM[:, :6, 3:5]
    assert_same(*(each.linalg.lstsq(each.tensor(a), each.tensor(b), driver=driver) for each in (rushlight, torch)))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: linalg.inv(rushlight.ones(2, 3)), "square"),
        (lambda: linalg.det(rushlight.ones(2)), "a matrix or a batch"),
        (lambda: linalg.qr(rushlight.ones(2, 2).long()), "float32 or torch.float64"),
        (lambda: linalg.solve(rushlight.eye(2), rushlight.ones(3)), "do not match"),
        (lambda: linalg.solve(rushlight.eye(2), rushlight.ones(2).double()), "same dtype"),
        (lambda: linalg.svd(rushlight.full((2, 2), math.inf)), "not finite"),
        (lambda: linalg.cholesky(rushlight.full((2, 2), math.nan)), "not positive-definite"),
        (lambda: linalg.matrix_norm(rushlight.eye(2), 3), "no matrix norm"),
        (lambda: linalg.lu_solve(rushlight.eye(2), rushlight.zeros(2).int(), rushlight.eye(2)), "from 1 to 2"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(RuntimeError, match=cause):
        mistake()
