"""Random tensors. A seed gives the same ones as it does in PyTorch, where samples are laid down in memory order."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, factory, pointwise, primitive
from rushlight._core.device import MemoryFormat
from rushlight._core.dtypes import DType, Kind
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.generator import Generator, default_generator
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout, Shape, broadcast_shape, layout
from rushlight._core.limits import finfo, iinfo
from rushlight._core.locking import lock
from rushlight._core.mutation import copy_into
from rushlight._core.op import needs_tape
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import full
from rushlight._ops.checks import check, check_fits, check_floating, check_not_negative, check_positive, extremes
from rushlight._ops.chunks import chunks, in_chunks
from rushlight._ops.operands import Operand, in_dtype, zero_gradient
from rushlight._ops.pointwise.complex_numbers import of_pairs
from rushlight._ops.pointwise.selection import select
from rushlight._ops.random import streams
from rushlight._ops.tensor.creation import layout_like

_SOURCE = "*, Generator? generator=None"
_LIKE = f"{_SOURCE}, MemoryFormat? memory_format=None"
_LONG_PERMUTATION = (1 << 32) // 20  # from here on, one word for each swap would bias the result noticeably
_SWAPS = 1 << 14  # at a time, as a list of Python's integers
_MOST_CATEGORIES = 1 << 24


def _as_tensor(samples: Tensor, wanted: Layout) -> Tensor:
    samples, strides = in_dtype(samples, wanted.dtype), wanted.strides if wanted.dense else wanted.packed().strides
    return samples if samples._layout is wanted else streams.laid_out.apply((samples, wanted.shape, strides))


def _drawn(wanted: Layout, draw: Callable[[int], Tensor]) -> Tensor:
    """`draw` gives the next so many samples, and needs several words and wider numbers for each."""
    with lock:
        samples = in_chunks(lambda _, count: in_dtype(draw(count), wanted.dtype), wanted.numel)
    return _as_tensor(samples, wanted)


def _fill(x: Tensor, sample: Callable[[Layout], Tensor]) -> Tensor:
    """A chunk at a time if that changes nothing, so that a large weight is initialised with no second copy."""
    every = chunks(x._layout.numel)
    if len(every) == 1 or not x._layout.contiguous or (thread.grad_enabled and needs_tape([x])):
        return copy_into(x, sample(x._layout))
    with lock:
        for part in x.view(-1).split([count for _, count in every]):
            copy_into(part, sample(part._layout))
    return x


@pointwise(
    "_drawn_with(Tensor self, Tensor parameter) -> Tensor",
    vjp={"self": zero_gradient, "parameter": zero_gradient},
    decomposition=lambda sample, parameter: sample,
    takes_complex=True,
)
def _drawn_with(sample: Array, parameter: Array) -> Array:
    """A sample, which has a gradient of zero with respect to a parameter of its distribution."""
    return sample.copy("K")


def _floats(size: Shape, dtype: DType | None) -> Layout:
    return layout(size, dtype or dtypes.get_default_dtype())


def _uniform(wanted: Layout, generator: Generator | None, low: float = 0, high: float = 1) -> Tensor:
    if wanted.dtype.is_complex:
        return of_pairs(_uniform(wanted.as_pairs(), generator, low, high))
    check_floating(wanted.dtype)
    if (low, high) != (0, 1):
        if not 0 <= high - low <= finfo(wanted.dtype).max:
            raise DomainError(f"expected bounds in order whose distance fits in {wanted.dtype}, got {low} and {high}")
        check_fits(low, wanted.dtype)
        check_fits(high, wanted.dtype)

    def draw(count: int) -> Tensor:
        samples = streams.uniforms(generator or default_generator, count, wanted.dtype)
        if (low, high) == (0, 1) and samples.dtype is wanted.dtype:
            return samples
        drawn = samples.dtype._numpy.type
        start, width = drawn(low).item(), (drawn(high) - drawn(low)).item()
        samples = in_dtype(streams.stretched(samples, start, width), wanted.dtype)
        stop = wanted.dtype._numpy.type(high).item()
        if samples.dtype is dtypes.float32 and drawn(start + width * (1 - 2**-24)) < stop:  # even the largest sample
            return samples
        return select(samples == stop, start, samples)  # rounding may reach the excluded bound

    return _drawn(wanted, draw)


@factory(f"rand(SymInt[] size, {_SOURCE}) -> Tensor")
def rand(size: Shape, generator: Generator | None, dtype: DType | None) -> Tensor:
    """Numbers drawn uniformly from [0, 1)."""
    return _uniform(_floats(size, dtype), generator)


@factory(f"rand_like(Tensor self, {_LIKE}) -> Tensor", variants="function")
def rand_like(x: Tensor, generator: Generator | None, order: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """`rand` with the shape, dtype and memory order of another tensor."""
    return _uniform(layout_like(x, order, dtype), generator)


@composite(f"uniform_(Tensor(a!) self, float from=0, float to=1, {_SOURCE}) -> Tensor(a!)", variants="method")
def uniform_(x: Tensor, low: float, high: float, generator: Generator | None) -> Tensor:
    """Fill with numbers drawn uniformly from [from, to)."""
    return _fill(x, lambda wanted: _uniform(wanted, generator, low, high))


def _normal(wanted: Layout, generator: Generator | None, mean: float = 0, std: float = 1) -> Tensor:
    if wanted.dtype.is_complex:  # the parts share the variance
        return of_pairs(_normal(wanted.as_pairs(), generator, mean, std / math.sqrt(2)))
    check_floating(wanted.dtype)
    check_not_negative("std", std)
    if thread.transforms:
        level: Any = thread.transforms[-1]
        return level.drawn(lambda whole: _normal(whole, generator, mean, std), wanted)

    source = generator or default_generator
    return _drawn(wanted, lambda count: streams.normals(source, count, mean, std, wanted.dtype, wanted.contiguous))


@factory(f"randn(SymInt[] size, {_SOURCE}) -> Tensor")
def randn(size: Shape, generator: Generator | None, dtype: DType | None) -> Tensor:
    """Numbers drawn from the normal distribution of mean 0 and variance 1."""
    return _normal(_floats(size, dtype), generator)


@factory(f"randn_like(Tensor self, {_LIKE}) -> Tensor", variants="function")
def randn_like(x: Tensor, generator: Generator | None, order: MemoryFormat | None, dtype: DType | None) -> Tensor:
    """`randn` with the shape, dtype and memory order of another tensor."""
    return _normal(layout_like(x, order, dtype), generator)


@composite(f"normal_(Tensor(a!) self, float mean=0, float std=1, {_SOURCE}) -> Tensor(a!)", variants="method")
def normal_(x: Tensor, mean: float, std: float, generator: Generator | None) -> Tensor:
    """Fill with numbers drawn from a normal distribution."""
    return _fill(x, lambda wanted: _normal(wanted, generator, mean, std))


@primitive(
    "_check_deviations(Tensor std) -> ()",
    infer=lambda _: (),
    decomposition=lambda std: check(std >= 0, std, "std must not be negative, got {}", False),
    can_fail=True,
    batched=True,
)
def _check_deviations(std: Array) -> tuple[()]:
    """Its decomposition as one op, since a policy draws at each step."""
    return _check_deviations._run_decomposition(std) if std.size and not extremes(std)[0] >= 0 else ()


@composite(f"normal.Tensor(Tensor mean, Tensor std=1, {_SOURCE}) -> Tensor", numbers=True)
def normal(mean: Operand, std: Operand, generator: Generator | None) -> Tensor:
    """Numbers drawn from normal distributions. One of `mean` and `std` may be a number."""
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    if not tensors:
        raise ShapeError("a size is needed when both mean and std are numbers")
    wanted = layout(broadcast_shape(*[each._layout.shape for each in tensors]), tensors[0].dtype)
    if isinstance(std, Tensor):
        _check_deviations.apply((std,))
        spread = _normal(wanted, generator) * std
    else:
        spread = _normal(wanted, generator, 0, std)
    samples = in_dtype(spread + mean, wanted.dtype)
    return _drawn_with(samples, samples) if samples._requires_grad or thread.transforms else samples


@factory(f"normal.size(float mean, float std, SymInt[] size, {_SOURCE}) -> Tensor")
def normal_of_size(mean: float, std: float, size: Shape, generator: Generator | None, dtype: DType | None) -> Tensor:
    """Numbers drawn from one normal distribution."""
    return _normal(_floats(size, dtype), generator, mean, std)


def _exact_integers(dtype: DType) -> tuple[int, int]:
    """The ends of the run of integers that a dtype holds without gaps."""
    if dtype._kind is Kind.INTEGER:
        return iinfo(dtype).min, iinfo(dtype).max
    limit = round(2 / finfo(dtype).eps) if dtype.is_floating_point else 1
    return -limit if dtype.is_signed else 0, limit


def _integers(wanted: Layout, generator: Generator | None, low: int, high: int, wide: bool | None = None) -> Tensor:
    lowest, highest = _exact_integers(wanted.dtype)
    if low >= high:
        raise DomainError(f"the lower bound must be less than the upper, got {low} and {high}")
    if low < lowest or high - 1 > highest:
        raise DomainError(f"{wanted.dtype} does not hold every integer from {low} up to {high}")

    def draw(count: int) -> Tensor:
        samples = streams.integers(generator or default_generator, count, high - low, wide)
        return samples + low if low and high - low < 1 << 64 else samples

    return _drawn(wanted, draw)


@factory(f"randint(SymInt high, SymInt[] size, {_SOURCE}) -> Tensor")
def randint_below(high: int, size: Shape, generator: Generator | None, dtype: DType | None) -> Tensor:
    """Integers drawn uniformly from [0, high)."""
    return _integers(layout(size, dtype or dtypes.int64), generator, 0, high)


@factory(f"randint.low(SymInt low, SymInt high, SymInt[] size, {_SOURCE}) -> Tensor")
def randint(low: int, high: int, size: Shape, generator: Generator | None, dtype: DType | None) -> Tensor:
    """Integers drawn uniformly from [low, high)."""
    return _integers(layout(size, dtype or dtypes.int64), generator, low, high)


@factory(f"randint_like(Tensor self, SymInt high, {_LIKE}) -> Tensor", variants="function")
def randint_below_like(
    x: Tensor, high: int, generator: Generator | None, order: MemoryFormat | None, dtype: DType | None
) -> Tensor:
    """Integers from [0, high), with the shape, dtype and memory order of another tensor."""
    return _integers(layout_like(x, order, dtype), generator, 0, high)


@factory(f"randint_like.low(Tensor self, SymInt low, SymInt high, {_LIKE}) -> Tensor", variants="function")
def randint_like(
    x: Tensor, low: int, high: int, generator: Generator | None, order: MemoryFormat | None, dtype: DType | None
) -> Tensor:
    """Integers from [low, high), with the shape, dtype and memory order of another tensor."""
    return _integers(layout_like(x, order, dtype), generator, low, high)


@composite(f"random_(Tensor(a!) self, {_SOURCE}) -> Tensor(a!)", variants="method")
def random_any_(x: Tensor, generator: Generator | None) -> Tensor:
    """Fill with integers drawn uniformly from 0 to the last that the dtype holds without gaps."""
    return _fill(
        x, lambda wanted: _integers(wanted, generator, 0, _exact_integers(x.dtype)[1] + 1, x.dtype.itemsize == 8)
    )


@composite(f"random_.to(Tensor(a!) self, int to, {_SOURCE}) -> Tensor(a!)", variants="method")
def random_below_(x: Tensor, high: int, generator: Generator | None) -> Tensor:
    """Fill with integers drawn uniformly from [0, to)."""
    return _fill(x, lambda wanted: _integers(wanted, generator, 0, high))


@composite(f"random_.from(Tensor(a!) self, int from, int? to, {_SOURCE}) -> Tensor(a!)", variants="method")
def random_(x: Tensor, low: int, high: int | None, generator: Generator | None) -> Tensor:
    """Fill with integers drawn uniformly from [from, to), where None is as far as the dtype goes."""
    return _fill(
        x, lambda wanted: _integers(wanted, generator, low, _exact_integers(x.dtype)[1] + 1 if high is None else high)
    )


@primitive(
    "_shuffled(Tensor words, bool inside_out) -> Tensor",
    infer=lambda words, inside_out: layout((words.numel // 2 if inside_out else words.numel + 1,), dtypes.int64),
    work=500,
)
def _shuffled(words: Array, inside_out: bool) -> Array:
    """The Fisher-Yates shuffle of 0 to n - 1 that random words choose.

    Each place but the last swaps with itself or a later one, chosen by a word. Inside out, each place swaps with itself
    or an earlier one, chosen by two words.
    """
    result = np.arange(len(words) // 2 if inside_out else len(words) + 1, dtype=np.int64)
    order, swaps = result.data, len(result) - (not inside_out)
    for start in range(0, swaps, _SWAPS):
        places = np.arange(start, min(start + _SWAPS, swaps), dtype=np.uint64)
        if inside_out:
            partners = (words[2 * places].astype(np.uint64) << 32 | words[2 * places + 1]) % (places + 1)
        else:
            partners = places + words[places] % (len(result) - places)
        for place, partner in enumerate(partners.tolist(), start):
            order[place], order[partner] = order[partner], order[place]
    return result


@factory(f"randperm(SymInt n, {_SOURCE}) -> Tensor")
def randperm(n: int, generator: Generator | None, dtype: DType | None) -> Tensor:
    """The integers from 0 to n - 1 in random order."""
    dtype = dtype or dtypes.int64
    if not 0 <= n <= _exact_integers(dtype)[1] + 1:
        raise DomainError(f"n must not be negative, and {dtype} must hold every integer below it, got {n}")
    if n <= 1:
        return full((n,), 0, dtype)
    inside_out, source = n >= _LONG_PERMUTATION, generator or default_generator
    words = _drawn(layout((2 * n if inside_out else n - 1,), dtypes.uint32), functools.partial(streams.words, source))
    return in_dtype(_shuffled(words, inside_out), dtype)


def _bernoulli(wanted: Layout, generator: Generator | None, p: Operand) -> Tensor:
    generator = generator or default_generator
    if not isinstance(p, Tensor):
        if not 0 <= p <= 1:
            raise DomainError(f"a probability must be in [0, 1], got {p}")
        return in_dtype(streams.trials(generator, wanted.packed(), float(p)), wanted.dtype)
    check_floating(p.dtype)
    check((p >= 0) & (p <= 1), p.detach(), "a probability must be in [0, 1], got {}", False)
    fractions = _uniform(wanted.packed(dtypes.float64 if p.dtype is dtypes.float64 else dtypes.float32), generator)
    samples = in_dtype(fractions < p.expand(wanted.shape), wanted.dtype)
    return _drawn_with(samples, in_dtype(p, wanted.dtype)) if p.requires_grad else samples


@composite(f"bernoulli(Tensor self, float? p=None, {_SOURCE}) -> Tensor")
def bernoulli(x: Tensor, p: float | None, generator: Generator | None) -> Tensor:
    """Ones with the probability in each element, or with probability `p` if it is given, and otherwise zeros."""
    return _bernoulli(layout(x._layout.shape, x.dtype), generator, x if p is None else p)


@composite(f"bernoulli_(Tensor(a!) self, Tensor p=0.5, {_SOURCE}) -> Tensor(a!)", variants="method", numbers=True)
def bernoulli_(x: Tensor, p: Operand, generator: Generator | None) -> Tensor:
    """Fill with ones with probability `p`, a number or a tensor, and otherwise with zeros."""
    return copy_into(x, _bernoulli(x._layout, generator, p))


def _of_doubles(wanted: Layout, generator: Generator | None, transform: Callable[[Tensor], Tensor]) -> Tensor:
    """A function of each of some uniform numbers in float64."""
    source = generator or default_generator
    return _drawn(wanted, lambda count: transform(streams.uniforms(source, count, dtypes.float64)))


def _exponential(wanted: Layout, generator: Generator | None, rate: float) -> Tensor:
    check_floating(wanted.dtype)
    check_positive("lambd", rate)
    return _of_doubles(wanted, generator, lambda share: (-share).log1p() * (-1 / rate))


@composite(f"exponential_(Tensor(a!) self, float lambd=1, {_SOURCE}) -> Tensor(a!)", variants="method")
def exponential_(x: Tensor, rate: float, generator: Generator | None) -> Tensor:
    """Fill with numbers drawn from the exponential distribution of mean 1 / lambd."""
    return _fill(x, lambda wanted: _exponential(wanted, generator, rate))


@composite(f"cauchy_(Tensor(a!) self, float median=0, float sigma=1, {_SOURCE}) -> Tensor(a!)", variants="method")
def cauchy_(x: Tensor, median: float, sigma: float, generator: Generator | None) -> Tensor:
    """Fill with numbers drawn from a Cauchy distribution."""
    check_floating(x.dtype)
    check_positive("sigma", sigma)
    samples = _of_doubles(x._layout, generator, lambda share: median + sigma * ((share - 0.5) * math.pi).tan())
    return copy_into(x, samples)


@composite(f"log_normal_(Tensor(a!) self, float mean=1, float std=2, {_SOURCE}) -> Tensor(a!)", variants="method")
def log_normal_(x: Tensor, mean: float, std: float, generator: Generator | None) -> Tensor:
    """Fill with numbers whose logarithms are drawn from a normal distribution."""
    check_floating(x.dtype)
    check_positive("std", std)
    source = generator or default_generator
    return copy_into(x, _drawn(x._layout, lambda count: (streams.normals_in_pairs(source, count) * std + mean).exp()))


@composite(f"geometric_(Tensor(a!) self, float p, {_SOURCE}) -> Tensor(a!)", variants="method")
def geometric_(x: Tensor, p: float, generator: Generator | None) -> Tensor:
    """Fill with the numbers of trials, each of probability `p`, up to and including the first success."""
    if not 0 < p < 1:
        raise DomainError(f"p must be in (0, 1), got {p}")
    return copy_into(x, _of_doubles(x._layout, generator, lambda share: (share.log() / math.log1p(-p)).ceil()))


@primitive(
    "_quantiles(Tensor weights, Tensor fractions) -> Tensor",
    infer=lambda weights, fractions: layout(fractions.shape, dtypes.int64),
    widens_halves=False,
)
def _quantiles(weights: Array, fractions: Array) -> Array:
    """For each row, the first categories at which its running total reaches these fractions of the whole."""
    totals = np.add.accumulate(weights, -1)
    shares = (totals / totals[..., -1:]).astype(np.float64)
    found = np.empty(fractions.shape, np.int64)
    for row in np.ndindex(weights.shape[:-1]):
        found[row] = np.searchsorted(shares[row], fractions[row])
    return found


@primitive("_check_weights(Tensor weights) -> ()", infer=lambda _: (), can_fail=True)
def _check_weights(weights: Array) -> tuple[()]:
    """Its decomposition as one op, since a policy draws at each step."""
    least, most = extremes(weights) if weights.size else (1, 1)
    if not (least >= 0 and most < math.inf and (least > 0 or _has_weight_in_each_row(weights, most))):
        _check_weights._run_decomposition(weights)
    return ()


def _has_weight_in_each_row(weights: Array, most: float) -> bool:
    return most > 0 if weights.size == weights.shape[-1] else np.maximum.reduce(weights, -1).all()


@_check_weights.decomposes
def _check_weights_in_ops(weights: Tensor) -> tuple[()]:
    check((weights >= 0) & (weights < math.inf), weights, "weights must be finite and not negative, got {}", False)
    largest = weights.amax(-1)
    return check(largest > 0, largest, "each row needs a positive weight", False)


def _first_to_finish(weights: Tensor, words: Tensor, keepdim: bool) -> Tensor:
    waits = in_dtype(-(-streams._fractions(words, True)).log1p(), weights.dtype)
    return (weights / waits.view(weights.shape)).argmax(-1, keepdim)


@primitive(
    "_race(Tensor weights, Tensor words, bool keepdim) -> Tensor",
    infer=lambda weights, words, keepdim: layout(weights.shape[:-1] + (1,) * keepdim, dtypes.int64),
    decomposition=_first_to_finish,
)
def _race(weights: Array, words: Array, keepdim: bool) -> Array:
    """Its decomposition as one op, since a policy or a language model draws at each step."""
    minus_waits = np.log1p(-streams._fractions.kernel(words, True)).astype(weights.dtype)
    return (weights / minus_waits.reshape(weights.shape)).argmin(-1, keepdims=keepdim)


@composite("_draw_category(Tensor weights, Generator? generator, bool keepdim) -> Tensor")
def draw_category(weights: Tensor, generator: Generator | None, keepdim: bool) -> Tensor:
    """An index for each vector of weights. The categories race with exponential waiting times, and the first wins."""
    own = weights._layout
    if own.contiguous and own.dtype.itemsize > 2 and not thread.transforms and len(chunks(own.numel)) == 1:
        _check_weights.apply((weights,))
        return _race.apply((weights, streams.words(generator or default_generator, 2 * own.numel), keepdim))
    return _speeds(weights, generator).argmax(-1, keepdim)


def _speeds(weights: Tensor, generator: Generator | None) -> Tensor:
    weights = weights.detach()
    _check_weights.apply((weights,))
    return weights / _exponential(weights._layout, generator, 1)


@composite(f"multinomial(Tensor self, SymInt num_samples, bool replacement=False, {_SOURCE}) -> Tensor")
def multinomial(weights: Tensor, count: int, replacement: bool, generator: Generator | None) -> Tensor:
    """Indices drawn from each row, with probabilities in proportion to its elements."""
    shape = weights._layout.shape
    check_floating(weights._layout.dtype)
    if len(shape) not in (1, 2) or not 0 < shape[-1] <= _MOST_CATEGORIES:
        raise ShapeError(f"expected a vector or matrix of 1 to 2^24 categories, got shape {shape}")
    check_positive("num_samples", count)
    if count > shape[-1] and not replacement:
        raise DomainError(f"{count} samples cannot be drawn from {shape[-1]} categories without replacement")
    if count == 1:
        return draw_category.function(weights, generator, True)
    if not replacement:
        return _speeds(weights, generator).topk(count)[1]
    weights = weights.detach()
    _check_weights.apply((weights,))
    return _quantiles(weights, _uniform(layout((*shape[:-1], count), dtypes.float64), generator))
