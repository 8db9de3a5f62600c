"""Every distribution, transform and pair with a divergence, against PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from support.comparison import assert_same

import rushlight

LIBRARIES = (rushlight, torch)


class Maker:
    """Makes the same parameters for either library, and remembers them as leaves."""

    def __init__(self, library, dtype="float64", seed=0):
        self.torch, self.dtype, self.leaves = library, dtype, []
        self.random = np.random.default_rng(seed)

    def __getattr__(self, name):
        return getattr(self.torch.distributions, name)

    def between(self, low, high, *shape):
        array = self.random.uniform(low, high, shape or (2, 3)).astype(self.dtype)
        self.leaves.append(self.torch.from_numpy(array).requires_grad_())
        return self.leaves[-1]

    def real(self, *shape):
        return self.between(-2, 2, *shape)

    def positive(self, *shape):
        return self.between(0.4, 4, *shape)

    def chance(self, *shape):
        return self.between(0.05, 0.95, *shape)

    def definite(self, *batch):
        root = self.real(*batch, 3, 3)
        return root @ root.mT + self.torch.eye(3)

    def with_gradients(self, result):
        if not result.requires_grad:
            return [result]
        weights = (self.torch.arange(result.numel()) % 5 - 1.5).to(result.dtype).reshape(result.shape)
        weights = weights * result.isfinite()
        grads = self.torch.autograd.grad(result, self.leaves, weights, retain_graph=True, materialize_grads=True)
        return [result, *grads]


DISTRIBUTIONS = {
    "Bernoulli": lambda m: m.Bernoulli(m.chance()),
    "Bernoulli-logits": lambda m: m.Bernoulli(logits=m.real()),
    "Beta": lambda m: m.Beta(m.positive(), m.positive(3)),
    "Binomial": lambda m: m.Binomial(50, m.chance()),
    "Binomial-logits": lambda m: m.Binomial(4, logits=m.real()),
    "Categorical": lambda m: m.Categorical(m.positive(2, 3, 4)),
    "Categorical-logits": lambda m: m.Categorical(logits=m.real(5)),
    "Cauchy": lambda m: m.Cauchy(m.real(), m.positive()),
    "Chi2": lambda m: m.Chi2(m.positive()),
    "ContinuousBernoulli": lambda m: m.ContinuousBernoulli(m.chance()),
    "ContinuousBernoulli-logits": lambda m: m.ContinuousBernoulli(logits=m.between(-9, 9)),
    "Dirichlet": lambda m: m.Dirichlet(m.positive()),
    "Exponential": lambda m: m.Exponential(m.positive()),
    "FisherSnedecor": lambda m: m.FisherSnedecor(m.between(2.5, 6), m.between(4.5, 9)),
    "Gamma": lambda m: m.Gamma(m.positive(), m.positive(3)),
    "GeneralizedPareto": lambda m: m.GeneralizedPareto(m.real(), m.positive(3), m.between(-0.9, 0.45)),
    "Geometric": lambda m: m.Geometric(m.chance()),
    "Gumbel": lambda m: m.Gumbel(m.real(), m.positive()),
    "HalfCauchy": lambda m: m.HalfCauchy(m.positive()),
    "HalfNormal": lambda m: m.HalfNormal(m.positive()),
    "Independent": lambda m: m.Independent(m.Normal(m.real(), m.positive()), 1),
    "InverseGamma": lambda m: m.InverseGamma(m.between(2.5, 6), m.positive()),
    "Kumaraswamy": lambda m: m.Kumaraswamy(m.between(1.1, 3), m.between(1.1, 3)),
    "LKJCholesky": lambda m: m.LKJCholesky(4, m.positive()),
    "Laplace": lambda m: m.Laplace(m.real(), m.positive()),
    "LogNormal": lambda m: m.LogNormal(m.real(), m.chance()),
    "LogisticNormal": lambda m: m.LogisticNormal(m.real(), m.chance()),
    "LowRankMultivariateNormal": lambda m: m.LowRankMultivariateNormal(m.real(3), m.real(2, 3, 2), m.positive(3)),
    "MixtureSameFamily": lambda m: m.MixtureSameFamily(m.Categorical(logits=m.real()), m.Normal(m.real(), 0.5)),
    "MixtureSameFamily-vectors": lambda m: m.MixtureSameFamily(
        m.Categorical(m.chance(2)), m.MultivariateNormal(m.real(), m.definite(2))
    ),
    "Multinomial": lambda m: m.Multinomial(7, m.chance()),
    "MultivariateNormal": lambda m: m.MultivariateNormal(m.real(), m.definite()),
    "MultivariateNormal-precision": lambda m: m.MultivariateNormal(m.real(3), precision_matrix=m.definite(2)),
    "MultivariateNormal-factor": lambda m: m.MultivariateNormal(m.real(), scale_tril=m.positive(2, 3, 3).tril()),
    "NegativeBinomial": lambda m: m.NegativeBinomial(m.positive(), m.chance()),
    "Normal": lambda m: m.Normal(m.real(), m.positive(3)),
    "OneHotCategorical": lambda m: m.OneHotCategorical(logits=m.real()),
    "OneHotCategoricalStraightThrough": lambda m: m.OneHotCategoricalStraightThrough(m.chance()),
    "Pareto": lambda m: m.Pareto(m.positive(), m.between(2.5, 5)),
    "Poisson": lambda m: m.Poisson(m.between(0, 30)),
    "RelaxedBernoulli": lambda m: m.RelaxedBernoulli(m.between(1, 2, 1), m.chance()),
    "RelaxedOneHotCategorical": lambda m: m.RelaxedOneHotCategorical(m.between(1, 2, 1)[0], logits=m.real()),
    "StudentT": lambda m: m.StudentT(m.between(2.5, 9), m.real(), m.positive()),
    "TransformedDistribution": lambda m: m.TransformedDistribution(
        m.Normal(m.chance(3), 0.5), [m.TanhTransform(cache_size=1), m.AffineTransform(m.real(), -m.positive())]
    ),
    "TransformedDistribution-vectors": lambda m: m.TransformedDistribution(
        m.Normal(m.real(), 1), m.StickBreakingTransform()
    ),
    "Uniform": lambda m: m.Uniform(m.between(0.1, 0.4), m.between(0.6, 0.9)),
    "VonMises": lambda m: m.VonMises(m.real(), m.between(0.1, 9)),
    "Weibull": lambda m: m.Weibull(m.positive(), m.between(1.5, 3)),
    "Wishart": lambda m: m.Wishart(m.between(5, 9, 2), m.definite()),
    "Wishart-precision": lambda m: m.Wishart(m.between(5, 9, 2), precision_matrix=m.definite(2)),
}

TRANSFORMS = {
    "Abs": lambda m: m.AbsTransform(),
    "Affine": lambda m: m.AffineTransform(m.real(3), m.real(3), event_dim=1),
    "Affine-numbers": lambda m: m.AffineTransform(1, -2.5),
    "Cat": lambda m: m.CatTransform([m.ExpTransform(), m.TanhTransform()], -1, [1, 2]),
    "Compose": lambda m: m.ComposeTransform([m.ExpTransform(), m.AffineTransform(1, 2, 1), m.SigmoidTransform()]),
    "CorrCholesky": lambda m: m.CorrCholeskyTransform(),
    "CumulativeDistribution": lambda m: m.CumulativeDistributionTransform(m.Normal(m.chance(3), 2)),
    "Exp": lambda m: m.ExpTransform(),
    "Exp-inverse": lambda m: m.ExpTransform(cache_size=1).inv,
    "Independent": lambda m: m.IndependentTransform(m.TanhTransform(), 2),
    "LowerCholesky": lambda m: m.LowerCholeskyTransform(),
    "PositiveDefinite": lambda m: m.transform_to(m.constraints.positive_definite),
    "Power": lambda m: m.PowerTransform(m.positive(3)),
    "Reshape": lambda m: m.ReshapeTransform((3, 3), (9,)),
    "Sigmoid": lambda m: m.SigmoidTransform(),
    "Softmax": lambda m: m.SoftmaxTransform(),
    "Softplus": lambda m: m.SoftplusTransform(),
    "Stack": lambda m: m.StackTransform([m.ExpTransform(), m.TanhTransform()]),
    "StickBreaking": lambda m: m.StickBreakingTransform(),
    "Tanh": lambda m: m.TanhTransform(),
    "biject_to-interval": lambda m: m.biject_to(m.constraints.interval(-1, 3)),
    "biject_to-positive": lambda m: m.biject_to(m.constraints.independent(m.constraints.positive, 1)),
    "transform_to-below": lambda m: m.transform_to(m.constraints.less_than(2)),
}

# PyTorch only approximates the gradients of these samples. They are held to exact ones in test_distribution_usage.py.
IMPLICIT = (
    "Beta",
    "Chi2",
    "Dirichlet",
    "FisherSnedecor",
    "Gamma",
    "InverseGamma",
    "StudentT",
    "Wishart",
    "Wishart-precision",
)
# PyTorch's divergence of two Wishart distributions can be negative.
PAIRS = [
    (p, q)
    for p, q in itertools.product([name for name in DISTRIBUTIONS if "-" not in name], repeat=2)
    if (p == q != "Wishart")
    or tuple(getattr(torch.distributions, name) for name in (p, q)) in torch.distributions.kl._KL_REGISTRY
]


def answer(maker, question, *args):
    try:
        result = question(*args)
    except NotImplementedError:
        return ["not defined"]
    return maker.with_gradients(result) if hasattr(result, "detach") else [result]


def assert_same_answers(got, expected, coarse=()):
    for name in expected:
        try:
            assert_same(got[name], expected[name], "float32" if name in coarse else None)
        except AssertionError as error:
            error.add_note(f"for {name}")
            raise


def described(maker, distribution):
    maker.torch.manual_seed(1)
    value = distribution.sample((4,))
    questions = {
        "sample": lambda: value,
        "one sample": distribution.sample,
        "log_prob": lambda: distribution.log_prob(value),
        "entropy": distribution.entropy,
        "icdf": lambda: distribution.icdf(maker.chance().detach()),
        "support": lambda: distribution.support.check(value),
        "values": lambda: distribution.enumerate_support().contiguous(),
    }
    if isinstance(distribution, maker.Multinomial) and len(distribution.batch_shape) > 1:
        del questions["entropy"]  # PyTorch's fails once it is expanded
    names = ("batch_shape", "event_shape", "has_rsample", "has_enumerate_support", "mean", "mode", "variance", "stddev")
    for name in (*names, *distribution.arg_constraints):
        questions[name] = lambda name=name: getattr(distribution, name)
    answers = {name: answer(maker, question) for name, question in questions.items()}
    if isinstance(distribution, maker.Kumaraswamy):
        del answers["mode"]  # PyTorch's is NaN even where there is one
    return answers | {"cdf": answer(maker, lambda: distribution.cdf(value).detach())}


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.filterwarnings("ignore:Singular sample")
def test_distribution_agrees_with_pytorch(name):
    def answers(library, batch):
        maker = Maker(library, "float32" if name == "GeneralizedPareto" else "float64")  # PyTorch's raises in float64
        distribution = DISTRIBUTIONS[name](maker)
        return described(maker, distribution.expand((*batch, *distribution.batch_shape)) if batch else distribution)

    # PyTorch's trigamma has nine digits, and it takes the factorial of a multinomial's count in float32.
    coarse = ["entropy"] if name in (*IMPLICIT, "Kumaraswamy", "Multinomial") else []
    coarse += ["log_prob", "variance", "stddev"] if name == "VonMises" else []  # its Bessel functions have seven
    for batch in ((), (2,)):
        assert_same_answers(*(answers(library, batch) for library in LIBRARIES), coarse)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.filterwarnings("ignore:Singular sample")
def test_seeded_samples_and_their_gradients_agree_with_pytorch(name, dtype):
    def drawn(library):
        maker = Maker(library, dtype)
        distribution = DISTRIBUTIONS[name](maker)
        library.manual_seed(2)
        has_gradient = distribution.has_rsample and not name.startswith("Wishart")  # PyTorch's backward pass raises
        samples = (distribution.rsample if has_gradient else distribution.sample)((20,))
        return [library.rand(2), *maker.with_gradients(samples)]

    got, expected = map(drawn, LIBRARIES)
    assert_same(got[:2], expected[:2])
    assert_same(got[2:], expected[2:], precision="bfloat16" if name in IMPLICIT else None)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform_agrees_with_pytorch(name):
    def answers(library):
        maker = Maker(library)
        transform, x = TRANSFORMS[name](maker), maker.chance(2, 3, 3)
        y = transform(x)
        questions = {
            "forward": lambda: y,
            "inverse": lambda: transform.inv(y + 0),
            "jacobian": lambda: transform.log_abs_det_jacobian(x, y),
            "inverse jacobian": lambda: transform.inv.log_abs_det_jacobian(y, x),
            "sign": lambda: transform.sign,
            "shapes": lambda: (transform.forward_shape(x.shape), transform.inverse_shape(y.shape)),
            "traits": lambda: (transform.bijective, repr(transform.domain), repr(transform.codomain)),
            "equality": lambda: (transform == transform.inv.inv, transform == maker.SoftplusTransform()),
        }
        return {name: answer(maker, question) for name, question in questions.items()}

    assert_same_answers(*map(answers, LIBRARIES))


@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_divergence_agrees_with_pytorch(p, q):
    def divergence(library):
        maker = Maker(library)
        return answer(maker, maker.kl_divergence, DISTRIBUTIONS[p](maker), DISTRIBUTIONS[q](maker))

    got, expected = map(divergence, LIBRARIES)
    assert_same(got[0], expected[0])
    assert_same(got[1:], expected[1:], "float32" if p in IMPLICIT else None)  # PyTorch's trigamma has nine digits
