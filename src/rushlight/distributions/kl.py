"""The Kullback-Leibler divergence, by rules for pairs of classes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import rushlight
from rushlight._core.errors import UnsupportedError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check
from rushlight._ops.nn.activations import logsigmoid
from rushlight.distributions._families import GaussianVectors
from rushlight.distributions.bernoulli import Bernoulli
from rushlight.distributions.beta import Beta
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.continuous_bernoulli import ContinuousBernoulli
from rushlight.distributions.dirichlet import Dirichlet
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.exponential import Exponential
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.geometric import Geometric
from rushlight.distributions.gumbel import Gumbel
from rushlight.distributions.half_normal import HalfNormal
from rushlight.distributions.independent import Independent
from rushlight.distributions.laplace import Laplace
from rushlight.distributions.normal import Normal
from rushlight.distributions.one_hot_categorical import OneHotCategorical
from rushlight.distributions.pareto import Pareto
from rushlight.distributions.poisson import Poisson
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import _sum_rightmost, broadcast_all, euler_constant

_Rule = TypeVar("_Rule", bound=Callable[[Any, Any], Tensor])
_RULES: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Rule], _Rule]:
    """A decorator that gives `kl_divergence` a rule for two classes and their subclasses."""
    for each in (type_p, type_q):
        if not isinstance(each, type):  # any class will do, since a library may have a base of its own
            raise TypeError(f"expected a class of distributions, got {each!r}")

    def register(rule: _Rule) -> _Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expected value under p of `p.log_prob(x) - q.log_prob(x)`, by the rule for the nearest pair of classes."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _RULES:
            return _RULES[pair](p, q)
    raise _no_rule(p, q)


def _no_rule(p: Distribution, q: Distribution) -> UnsupportedError:
    return UnsupportedError(f"no KL divergence is registered from this {type(p).__name__} to this {type(q).__name__}")


def _for_pairs(firsts: Sequence[type], seconds: Sequence[type]) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(itertools.product(firsts, seconds), rule))
        return rule

    return register


def _term(p_mass: Tensor, q_mass: Tensor, log_ratio: Tensor) -> Tensor:
    """What one outcome adds."""
    return rushlight.where(q_mass == 0, math.inf, p_mass * log_ratio).where(p_mass != 0, 0)


@_for_pairs([Categorical], [Categorical])
@_for_pairs([OneHotCategorical], [OneHotCategorical])
def _categories(p: Any, q: Any) -> Tensor:
    return _term(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _trial(p: Any, q: Any) -> Tensor:
    success = _term(p.probs, q.probs, logsigmoid(p.logits) - logsigmoid(q.logits))
    return success + _term(1 - p.probs, 1 - q.probs, logsigmoid(-p.logits) - logsigmoid(-q.logits))


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    check(p.total_count >= q.total_count, q.total_count, "there is no closed form if q has more trials, got {}", False)
    return (p.total_count * _trial(p, q)).where(p.total_count == q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return _trial(p, q) / p.probs


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate * (p.rate / q.rate).log() + q.rate - p.rate


@register_kl(Bernoulli, Poisson)
def _bernoulli_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs * q.rate.log() - p.entropy()


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return (ratio * ratio + distance * distance - 1) * 0.5 - ratio.log()


@register_kl(HalfNormal, HalfNormal)
def _half_normal(p: HalfNormal, q: HalfNormal) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(GaussianVectors, GaussianVectors)
def _normal_vectors(p: GaussianVectors, q: GaussianVectors) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueRangeError(f"the event shapes must match, got {tuple(p.event_shape)} and {tuple(q.event_shape)}")
    distance = sum(map(q._squared_distance, p._roots()), q._squared_distance((p.loc - q.loc).unsqueeze(-1)))
    return (distance - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    return ((p.concentration - q.concentration) * p._mean_logarithm()).sum(-1) + q._log_constant() - p._log_constant()


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise _no_rule(p, q)
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.event_shape != q.event_shape or p.transforms != q.transforms:
        raise _no_rule(p, q)
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _exponential_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(p, q)
    return q._log_normalizer(*q._natural_params) - p._tangent_plane(q._natural_params)


# The rules below take the expected value of q's log-density from p's moments, and subtract p's entropy.


def _if_inside(p: Distribution, q: Distribution, cross_entropy: Tensor) -> Tensor:
    (low, high), (least, most) = p.support._limits(), q.support._limits()
    return (cross_entropy - p.entropy()).where(
        (broadcast_all(low, cross_entropy)[0] >= least) & (broadcast_all(high, cross_entropy)[0] <= most), math.inf
    )


def _mean_logarithm(p: Any) -> Tensor:
    if isinstance(p, Beta):
        return p._dirichlet._mean_logarithm()[..., 0]
    if isinstance(p, Uniform):
        return (p.high.xlogy(p.high) - p.low.xlogy(p.low)) / (p.high - p.low) - 1
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return (p.concentration.digamma() if isinstance(p, Gamma) else -euler_constant) - p.rate.log()


def _mean_decay(p: Any, scale: Tensor) -> Tensor:
    """The logarithm of the expected value of exp(-x / scale)."""
    if isinstance(p, Normal):
        return p.variance / (2 * scale.square()) - p.loc / scale
    if isinstance(p, Gumbel):
        return (1 + p.scale / scale).lgamma() - p.loc / scale
    if isinstance(p, Uniform):
        width = (p.high - p.low) / scale
        return (-(-width).expm1() / width).log() - p.low / scale
    return -p.mean * p.rate * (1 / (p.rate * scale)).log1p()


@_for_pairs([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform], [Normal])
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) + ((p.mean - q.loc) / q.scale).square() / 2 + q.entropy() - 0.5 - p.entropy()


@_for_pairs([Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform], [Exponential])
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _if_inside(p, q, q.rate * p.mean - q.rate.log())


@_for_pairs([Beta, Exponential, Gamma, Pareto, Uniform], [Gamma])
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    return _if_inside(p, q, q.rate * p.mean - (q.concentration - 1) * _mean_logarithm(p) + q._log_constant())


@_for_pairs([Beta, ContinuousBernoulli, Uniform], [ContinuousBernoulli])
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _if_inside(p, q, -q._log_density(p.mean))


@_for_pairs([Beta, ContinuousBernoulli, Uniform], [Uniform])
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return _if_inside(p, q, q.entropy())


@_for_pairs([Pareto, Uniform], [Pareto])
def _to_pareto(p: Distribution, q: Pareto) -> Tensor:
    return _if_inside(p, q, (q.alpha + 1) * _mean_logarithm(p) - q.alpha * q.scale.log() - q.alpha.log())


@register_kl(Uniform, Beta)
def _uniform_beta(p: Uniform, q: Beta) -> Tensor:
    first, second = _mean_logarithm(p), _mean_logarithm(Uniform(1 - p.high, 1 - p.low, validate_args=False))
    weighted = (q.concentration1 - 1) * first + (q.concentration0 - 1) * second
    return _if_inside(p, q, q._dirichlet._log_constant() - weighted)


@_for_pairs([Exponential, Gamma, Gumbel, Normal, Uniform], [Gumbel])
def _to_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    return (p.mean - q.loc) / q.scale + (q.loc / q.scale + _mean_decay(p, q.scale)).exp() + q.scale.log() - p.entropy()


@_for_pairs([Laplace, Normal], [Laplace])
def _to_laplace(p: Laplace | Normal, q: Laplace) -> Tensor:
    gap = (p.loc - q.loc).abs() / p.scale
    if isinstance(p, Laplace):
        distance = gap + (-gap).exp()
    else:
        distance = gap * (gap / math.sqrt(2)).erf() + math.sqrt(2 / math.pi) * (gap.square() / -2).exp()
    return distance * p.scale / q.scale + (2 * q.scale).log() - p.entropy()


@_for_pairs([Gumbel, Laplace, Normal], [Beta, ContinuousBernoulli, Exponential, Gamma, Pareto, Uniform])
@_for_pairs([Exponential, Gamma], [Beta, ContinuousBernoulli, Pareto, Uniform])
@_for_pairs([Pareto], [Beta, ContinuousBernoulli, Uniform])
@_for_pairs([Beta, ContinuousBernoulli], [Pareto])
@_for_pairs([Poisson], [Bernoulli, Binomial])
def _beyond_the_support(p: Distribution, q: Distribution) -> Tensor:
    return rushlight.full_like(p.mean + q.mean, math.inf)
