import pytest
from support.comparison import assert_same, both

import rushlight


@pytest.mark.parametrize("shape", [(7, 5), (5, 7), (6, 6), (2, 8, 4)], ids=str)
@pytest.mark.parametrize("name", ["svd_lowrank", "pca_lowrank"])
def test_the_same_seed_gives_pytorchs_approximation_and_gradient(name, shape):
    def program(torch):
        a = torch.randn(shape, dtype=torch.float64, requires_grad=True)
        u, s, v = getattr(torch, name)(a, q=3, niter=1)
        product = u * s.unsqueeze(-2) @ v.mT
        return s, product, torch.autograd.grad(product.sin().sum(), a)[0]

    assert_same(*both(program))


def test_a_shift_is_subtracted_and_the_rank_is_limited_by_the_shape():
    assert_same(*both(lambda torch: torch.svd_lowrank(torch.randn(9, 4), M=torch.ones(1, 4))[1]))


def test_too_many_components_are_refused():
    with pytest.raises(ValueError, match="q must be from 0 to 3"):
        rushlight.pca_lowrank(rushlight.ones(5, 3), q=4)
