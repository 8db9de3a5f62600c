"""Samples whose use of the stream depends on their values, and so are drawn one after another, as PyTorch's are."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, primitive
from rushlight._core.device import CPU, META
from rushlight._core.generator import Generator, default_generator
from rushlight._core.layout import broadcast_shape, device_of, layout
from rushlight._core.locking import lock
from rushlight._core.mutation import copy_into
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ops.checks import check, check_floating
from rushlight._ops.operands import in_dtype
from rushlight._ops.random import streams
from rushlight._ops.random.sampling import _drawn_with
from rushlight._ops.shape.copies import moved

_FIRST_BLOCK, _LARGEST_BLOCK = 32, 1 << 14
_THIRD = float(np.float32(1 / 3))  # PyTorch's samples show this rounding, even in float64
_FEW_EVENTS = 10  # below this mean, counting events one by one is quicker than rejection


class _Draws:
    """Numbers from a generator's state one at a time, for a kernel that cannot tell how many it will need."""

    def __init__(self, state: Array, spare: Array) -> None:
        self._state, self._spare = state, float(spare)
        self._size, self._block = 0, iter(list[float]())
        self.uniform = itertools.chain.from_iterable(self._blocks()).__next__

    def _blocks(self) -> Iterator[Iterator[float]]:
        while True:
            self._size = min(max(4 * self._size, _FIRST_BLOCK), _LARGEST_BLOCK)
            following, words = streams.twister.kernel(self._state, 2 * self._size)
            self._block = iter(streams._fractions.kernel(words, True).tolist())
            yield self._block
            self._state = following

    def normal(self) -> float:
        sample, self._spare = self._spare, math.nan
        if math.isnan(sample):
            angle, radius = self.uniform() * math.tau, math.sqrt(-2 * math.log1p(-self.uniform()))
            sample, self._spare = radius * math.cos(angle), radius * math.sin(angle)
        return sample

    def final_state(self) -> tuple[Array, Array]:
        used = self._size - operator.length_hint(self._block)
        return streams.twister.kernel(self._state, 2 * used)[0], np.array(self._spare)


def _log(x: float) -> float:
    return math.log(x) if x > 0 else -math.inf


def _gamma(draws: _Draws, shape: float) -> float:
    """Marsaglia and Tsang, "A simple method for generating gamma variables" (2000)."""
    if not 0 < shape < math.inf:
        return shape if shape >= 0 else math.nan
    shrinkage = (1 - draws.uniform()) ** (1 / shape) if shape < 1 else 1
    centre = (shape + 1 if shape < 1 else shape) - _THIRD
    spread = 1 / math.sqrt(9 * centre)
    while True:
        normal = draws.normal()
        cube = (1 + spread * normal) ** 3
        if cube > 0 and math.log(1 - draws.uniform()) < normal * normal / 2 + centre * (1 - cube + math.log(cube)):
            return shrinkage * centre * cube


def _poisson(draws: _Draws, rate: float) -> float:
    """Hörmann, "The transformed rejection method for generating Poisson random variables" (1993)."""
    if rate in (0, math.inf):
        return rate
    if rate < _FEW_EVENTS:
        count, product, limit = 0, draws.uniform(), math.exp(-rate)
        while product > limit:
            count, product = count + 1, product * draws.uniform()
        return count
    width = 0.931 + 2.53 * math.sqrt(rate)
    tails, height, squeeze = 0.02483 * width - 0.059, 1.1239 + 1.1328 / (width - 3.4), 0.9277 - 3.6224 / (width - 2)
    while True:
        count, margin, level = _proposal(draws, tails, width, rate + 0.43)
        if margin >= 0.07 and level <= squeeze:
            return count
        if count >= 0 and _log(level * height / (tails / margin**2 + width)) <= (
            count * math.log(rate) - rate - math.lgamma(count + 1)
        ):
            return count


def _proposal(draws: _Draws, tails: float, width: float, centre: float) -> tuple[int, float, float]:
    """A candidate of transformed rejection, how far its uniform number is from an end, and the level to test it at."""
    offset, level = draws.uniform() - 0.5, draws.uniform()
    margin = 0.5 - abs(offset)
    return math.floor((2 * tails / margin + width) * offset + centre) if margin else -1, margin, level


def _binomial(draws: _Draws, trials: float, chance: float) -> float:
    """Hörmann, "The generation of binomial random variates" (1993)."""
    if trials <= 0 or chance <= 0:
        return 0
    if not math.isfinite(trials + chance):
        return math.nan
    if chance > 0.5:
        return trials - _binomial(draws, trials, 1 - chance)
    if trials * chance < _FEW_EVENTS:
        count, waited = -1, 0.0
        while waited <= trials:
            count, waited = count + 1, waited - (-_log(draws.uniform()) / math.log1p(-chance)) // 1
        return count
    deviation, mode = math.sqrt(trials * chance * (1 - chance)), math.floor((trials + 1) * chance)
    width = 1.15 + 2.53 * deviation
    tails, height = 0.0248 * width + 0.01 * chance - 0.0873, (2.83 + 5.1 / width) * deviation

    def log_mass(count: int) -> float:
        return count * math.log(chance / (1 - chance)) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)

    while True:
        count, margin, level = _proposal(draws, tails, width, trials * chance + 0.5)
        if 0 <= count <= trials and (
            (margin >= 0.07 and level <= 0.92 - 4.2 / width)
            or _log(level * height / (tails / margin**2 + width)) <= log_mass(count) - log_mass(mode)
        ):
            return count


_SAMPLERS: dict[str, Callable[..., float]] = {"gamma": _gamma, "poisson": _poisson, "binomial": _binomial}


@primitive(
    "_one_by_one(Tensor state, Tensor spare, Tensor[] parameters, str sampler) -> (Tensor, Tensor, Tensor)",
    infer=lambda state, spare, parameters, _: (state.packed(), spare, layout(parameters[0].shape, dtypes.float64)),
)
def _one_by_one(state: Array, spare: Array, parameters: tuple[Array, ...], sampler: str) -> tuple[Array, ...]:
    """The new state, the new spare, and a sample for each element of the parameters, which have one shape."""
    draws = _Draws(state, spare)
    samples = map(_SAMPLERS[sampler], itertools.repeat(draws), *(each.ravel().tolist() for each in parameters))
    drawn = np.fromiter(samples, np.float64, parameters[0].size).reshape(parameters[0].shape)
    return *draws.final_state(), drawn


def sampled(sampler: str, generator: Generator | None, *parameters: Tensor) -> Tensor:
    """Samples in float64, with no gradient."""
    for each in parameters:
        check_floating(each.dtype)
    generator, shape = generator or default_generator, broadcast_shape(*(each.shape for each in parameters))
    if (device := device_of(each._layout for each in parameters)) is META:
        return parameters[0].new_empty(shape, dtype=dtypes.float64, device=META)
    wide = tuple(in_dtype(moved(each.detach(), CPU), dtypes.float64).expand(shape) for each in parameters)
    with lock:
        state, spare, samples = _one_by_one(generator._state, generator._spare, wide, sampler)
        copy_into(generator._state, state)
        copy_into(generator._spare, spare)
    return moved(samples, device)


@composite("poisson(Tensor self, Generator? generator=None) -> Tensor", variants="function")
def poisson(rate: Tensor, generator: Generator | None) -> Tensor:
    """Counts drawn from the Poisson distributions of these means."""
    check(rate >= 0, rate.detach(), "a rate must not be negative, got {}", False)
    samples = in_dtype(sampled("poisson", generator, rate), rate.dtype)
    return _drawn_with(samples, rate) if rate.requires_grad else samples


@composite("binomial(Tensor count, Tensor prob, Generator? generator=None) -> Tensor")
def binomial(trials: Tensor, chance: Tensor, generator: Generator | None) -> Tensor:
    """The numbers of successes in `count` trials, each of probability `prob`."""
    return in_dtype(sampled("binomial", generator, trials, chance), trials.dtype)
