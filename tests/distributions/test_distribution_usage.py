import copy
import math
import pickle

import numpy as np
import pytest
import scipy.stats
import torch
from support.comparison import assert_same

import rushlight
from rushlight import distributions
from rushlight.distributions import Beta, Categorical, Gamma, Normal, constraints


def normal_policy(x):
    return distributions.Independent(Normal(x, x.exp()), 1)


def squashed_policy(x):
    return distributions.TransformedDistribution(Normal(x, 1), [distributions.TanhTransform(cache_size=1)])


POLICIES = {
    "normal": (normal_policy, True),
    "squashed": (squashed_policy, True),
    "categorical": (lambda x: Categorical(x.softmax(-1)), True),
    "bernoulli": (lambda x: distributions.Bernoulli(logits=x), True),
    "beta": (lambda x: Beta(x.exp(), 2), False),
    "multivariate": (lambda x: distributions.MultivariateNormal(x, x[0].exp().diag_embed()), False),
}


@pytest.mark.parametrize(("policy", "is_native"), POLICIES.values(), ids=POLICIES)
def test_a_policy_replays(policy, is_native):
    def step(x):
        made = policy(x)
        action = made.rsample() if made.has_rsample else made.sample()
        loss = made.log_prob(action).sum() + distributions.kl_divergence(made, policy(x / 2)).sum()
        return action.detach(), *rushlight.autograd.grad(loss, x)

    def run(function):
        rushlight.manual_seed(0)
        return [function(rushlight.randn(5, 3, requires_grad=True)) for _ in range(4)]

    compiled = rushlight.compile(step, fullgraph=True)
    assert_same(run(compiled), run(step))
    assert compiled.stats.native_calls == 2
    assert not (is_native and compiled.stats.fallback_ops)


def test_a_replay_validates_even_what_it_does_not_use():
    step = rushlight.compile(lambda loc, scale: Normal(loc, scale).mean + 1, fullgraph=True)
    for _ in range(4):
        step(rushlight.zeros(3), rushlight.ones(3))
    assert step.stats.native_calls
    with pytest.raises(ValueError, match=r"parameter scale of distribution Normal .* found -2\.0"):
        step(rushlight.zeros(3), rushlight.tensor([1.0, -2, 1]))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda d, t: d.Normal(t([math.nan]), 1),
        lambda d, t: d.Normal(0, 0),
        lambda d, t: d.Normal([0], 1),
        lambda d, t: d.Normal(0, 1).log_prob(0.5),
        lambda d, t: d.Normal(t([0.0, 1]), 1).log_prob(t([0.0, 1, 2])),
        lambda d, t: d.Uniform(1, 1),
        lambda d, t: d.Uniform(0, 1).log_prob(t(2.0)),
        lambda d, t: d.Bernoulli(),
        lambda d, t: d.Bernoulli(0.5).log_prob(t(0.5)),
        lambda d, t: d.Categorical(t([-1.0, 2])),
        lambda d, t: d.Categorical(logits=t([math.nan, 2])),
        lambda d, t: d.Categorical(t([1.0, 2])).log_prob(t(2)),
        lambda d, t: d.Categorical(t([1.0, 2])).log_prob(t(0.5)),
        lambda d, t: d.Dirichlet(t([1.0, 2])).log_prob(t([1.0])),
        lambda d, t: d.MultivariateNormal(t([0.0, 0]), t([[1.0, 2], [2, 1]])),
        lambda d, t: d.Independent(d.Normal(0, 1), 1),
    ],
)
def test_a_mistake_is_a_value_error(mistake):
    for library in (torch, rushlight):
        with pytest.raises(ValueError):
            mistake(library.distributions, library.tensor)


def test_validation_can_be_turned_off():
    assert Normal(0, -1, validate_args=False).entropy().isnan()
    distributions.Distribution.set_default_validate_args(False)
    try:
        assert distributions.Uniform(0, 1).log_prob(rushlight.tensor(2.0)) == -math.inf
    finally:
        distributions.Distribution.set_default_validate_args(True)


def test_masked_categories_have_finite_entropy_and_gradients():
    def results(library):
        logits = library.tensor([[0.5, -math.inf, 1], [-1e9, 0, 0]], requires_grad=True)
        made = library.distributions.Categorical(logits=logits)
        loss = made.log_prob(library.tensor([2, 1])) + made.entropy()
        return loss, library.autograd.grad(loss.sum(), logits)

    assert_same(results(rushlight), results(torch))


def test_implicit_gradients_are_the_slopes_of_quantiles():
    rushlight.manual_seed(0)
    shapes = rushlight.tensor([0.2, 1, 7, 300, 1900, 5e4], dtype=rushlight.float64).repeat(20).requires_grad_()
    others = shapes.detach().view(20, 6).t().flatten().clamp(min=2)
    cases = [
        (Gamma(shapes, 1), scipy.stats.gamma),
        (Beta(shapes, others), lambda first: scipy.stats.beta(first, others.numpy())),
    ]
    for made, exact in cases:
        samples, at = made.rsample(), shapes.detach().numpy()
        levels = exact(at).cdf(samples.detach().numpy())
        slopes = (exact(at * (1 + 1e-5)).ppf(levels) - exact(at * (1 - 1e-5)).ppf(levels)) / (2e-5 * at)
        np.testing.assert_allclose(rushlight.autograd.grad(samples.sum(), shapes)[0].numpy(), slopes, rtol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 3000])
def test_counts_follow_pytorchs_stream_at_the_edges(count):
    def drawn(library):
        generator = library.Generator().manual_seed(5)
        rates = library.tensor([0, 0.01, 9.99, 10, 1e4]).double().expand(count, -1)
        chances = library.tensor([0, 1, 0.999, 0.5, 0.3]).double().expand(count, -1)
        samples = library.poisson(rates, generator), library.binomial(rates.ceil() * 3, chances, generator)
        return *samples, library.rand(3, generator=generator)

    assert_same(drawn(rushlight), drawn(torch))


def users_classes(library):
    kinds = library.distributions

    class Cube(kinds.transforms.Transform):
        domain = codomain = kinds.constraints.real
        bijective, sign = True, 1

        def __init__(self):
            super().__init__(cache_size=1)

        def _call(self, x):
            return x**3

        def log_abs_det_jacobian(self, x, y):
            return (3 * x * x).log()

    class Cubed(kinds.transformed_distribution.TransformedDistribution):
        def __init__(self, loc):
            self.loc = loc
            super().__init__(kinds.normal.Normal(loc, 1), [Cube()])

    class Waiting(kinds.ExponentialFamily):
        arg_constraints = {"rate": kinds.constraints.positive}  # noqa: RUF012
        _mean_carrier_measure = 0
        _natural_params = property(lambda self: (-self.rate,))

        def __init__(self, rate):
            self.rate = rate
            super().__init__(rate.shape)

        def _log_normalizer(self, x):
            return -(-x).log()

    return Cubed, Waiting


def test_subclasses_work_as_in_pytorch():
    def results(library):
        cubed, waiting = users_classes(library)
        library.manual_seed(0)
        x = library.tensor([0.5, 2], requires_grad=True)
        made = cubed(x)
        divergence = library.distributions.kl_divergence(waiting(x), waiting(x * x))
        found = [made.log_prob(made.rsample()), waiting(x).entropy(), divergence]
        with pytest.raises(NotImplementedError):
            made.expand((3, 2))
        with pytest.raises(ValueError):
            waiting(-x)
        return *found, library.autograd.grad(found[0].sum(), x), repr(waiting(x))

    assert_same(results(rushlight), results(torch))


def test_the_nearest_registered_divergence_is_used():
    class Narrow(Normal):
        pass

    assert distributions.kl_divergence(Narrow(0, 1), Normal(1, 1)) == 0.5
    distributions.register_kl(Narrow, Normal)(lambda p, q: q.loc * 7)
    assert distributions.kl_divergence(Narrow(0, 1), Narrow(1, 1)) == 7


def test_the_mode_of_kumaraswamy_is_where_its_density_peaks():
    made, points = distributions.Kumaraswamy(2, 3), rushlight.linspace(0.001, 0.999, 999)
    assert made.mode.item() == pytest.approx(points[made.log_prob(points).argmax()].item(), abs=1e-3)


def test_copies_and_text():
    made = squashed_policy(rushlight.zeros(2))
    value = rushlight.tensor([0.1, 0.2])
    for twin in (copy.deepcopy(made), pickle.loads(pickle.dumps(made))):
        assert_same(twin.log_prob(value), made.log_prob(value))
    assert repr(Normal(0, 2)) == repr(torch.distributions.Normal(0, 2))
    assert constraints.is_dependent(Categorical.support) and Categorical.support.is_discrete


def test_log_prob_under_vmap_is_validated():
    log_probs = rushlight.vmap(lambda scale: Normal(0, scale).log_prob(scale))
    scales = rushlight.tensor([1.0, 2])
    assert_same(log_probs(scales), Normal(0, scales).log_prob(scales))
    with pytest.raises(ValueError, match="parameter scale"):
        log_probs(-scales)


def test_wishart_samples_have_the_gradient_of_the_mean():
    rushlight.manual_seed(0)
    df, scale = rushlight.tensor(5.0, requires_grad=True), rushlight.tensor(2.0, requires_grad=True)
    samples = rushlight.distributions.Wishart(df, scale * rushlight.eye(2)).rsample((4000,))
    samples.mean(0).trace().backward()
    assert (df.grad.item(), scale.grad.item()) == pytest.approx((2 * 2, 2 * 5), rel=0.03)


def test_the_divergence_of_wisharts_is_the_mean_of_the_log_ratio():
    rushlight.manual_seed(0)
    p = rushlight.distributions.Wishart(5, rushlight.eye(2) + 0.5)
    q = rushlight.distributions.Wishart(7, rushlight.eye(2))
    samples = p.sample((8000,))
    estimate = (p.log_prob(samples) - q.log_prob(samples)).mean()
    assert rushlight.distributions.kl_divergence(p, q).item() == pytest.approx(estimate.item(), rel=0.1)


@pytest.mark.parametrize("probs", [0.0, 1e-4, 0.48, 0.4995, 0.5, 0.52, 1.0])
def test_the_continuous_bernoulli_is_smooth_at_one_half_and_finite_at_the_ends(probs):
    def moments(library):
        given = library.tensor(probs, dtype=library.float64, requires_grad=True)
        distribution = library.distributions.ContinuousBernoulli(given)
        log_prob = distribution.log_prob(given.new_tensor(0.3))
        results = distribution.mean, distribution.variance, log_prob, *library.autograd.grad(log_prob, given)
        return [each.item() for each in results]

    assert moments(rushlight) == pytest.approx(moments(torch), rel=1e-8)


@pytest.mark.parametrize("diag", [-2, -1, 0, 1])
def test_a_triangle_becomes_a_vector_and_a_triangle_again(diag):
    utils, matrices = rushlight.distributions.utils, rushlight.randn(2, 4, 4)
    vectors = utils.tril_matrix_to_vec(matrices, diag)
    assert (
        vectors.tolist() == torch.distributions.utils.tril_matrix_to_vec(torch.tensor(matrices.tolist()), diag).tolist()
    )
    assert utils.vec_to_tril_matrix(vectors, diag).equal(matrices.tril(diag))


@pytest.mark.parametrize("name", ["Normal", "Cauchy", "Laplace"])
def test_a_subclass_can_skip_its_parents_constructor(name):
    parent = getattr(rushlight.distributions, name)

    class Unset(parent):
        def __init__(self):
            super(parent, self).__init__((2,), validate_args=False)

    assert Unset().batch_shape == (2,)


def test_a_transform_that_is_also_a_module_keeps_its_parameters():
    class Learned(rushlight.distributions.ExpTransform, rushlight.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = rushlight.nn.Parameter(rushlight.ones(1))

    assert len(list(Learned().with_cache(1).parameters())) == 1


def test_expanding_forgets_what_a_subclass_computed_for_the_old_shape():
    class Doubled(rushlight.distributions.Normal):
        @rushlight.distributions.utils.lazy_property
        def twice(self):
            return 2 * self.loc

    distribution = Doubled(0.0, 1.0)
    assert distribution.twice.shape == ()
    assert distribution.expand((3,)).twice.shape == (3,)


def test_constraints_are_told_apart_by_their_classes():
    def table(constraints):
        kinds = "greater_than greater_than_eq interval half_open_interval integer_interval cat stack".split()  # noqa: SIM905
        examples = [constraints.positive, constraints.nonnegative_integer, constraints.cat([constraints.real])]
        examples += [constraints.integer_interval(0, 1), constraints.half_open_interval(0, 1)]
        return [isinstance(each, getattr(constraints, kind)) for each in examples for kind in kinds]

    assert table(rushlight.distributions.constraints) == table(torch.distributions.constraints)


def test_von_mises_sampling_ends_for_any_concentration():
    concentrations = rushlight.tensor([1e13, 1e20, float("inf"), -1, float("nan")])
    samples = rushlight.distributions.VonMises(1.0, concentrations, validate_args=False).sample()
    assert samples[:3].tolist() == pytest.approx([1, 1, 1], abs=1e-5) and samples[3:].isnan().all()
