"""Vectors of random numbers. How many words each takes from a generator, and how it uses them, is PyTorch's."""

from __future__ import annotations

import ctypes
import math
import threading
from types import SimpleNamespace
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import composite, pointwise, primitive, view
from rushlight._core.device import META
from rushlight._core.dtypes import DType
from rushlight._core.generator import WORDS, Generator
from rushlight._core.interpreters import makes_data, thread
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.locking import lock
from rushlight._core.mutation import copy_into
from rushlight._core.op import KernelOp, Window, readable
from rushlight._core.sizes import Dim, generic
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, adopt, holding
from rushlight._ir import primitives
from rushlight._ops import chunks
from rushlight._ops.operands import in_dtype
from rushlight._ops.pointwise.selection import select
from rushlight._ops.shape.cat_split import cat
from rushlight._ops.shape.copies import moved, with_strides

NORMAL_BLOCK = 16
_FLOAT_BITS, _DOUBLE_BITS = 24, 53
_FLOAT_MASK = (1 << _FLOAT_BITS) - 1
_HALF_DOUBLE_BITS = _DOUBLE_BITS // 2
_HIGH_MASK = (1 << (_DOUBLE_BITS - 32)) - 1  # of two words, the first is the high one
# A ufunc takes a 0-d array sooner than a Python number.
_DOUBLE_MASK, _DOUBLE_STEP = np.array((1 << _DOUBLE_BITS) - 1), np.array(2.0**-_DOUBLE_BITS)
_FLOAT_STEP = np.array(2.0**-_FLOAT_BITS, np.float32)
_LIMIT = layout((), dtypes.int64)
_FEW_SAMPLES = 1024
_LARGEST_RANGE_OF_ONE_WORD = (1 << 28) - 1


class _Engine:
    """NumPy's twister, and an array over its state. Going through its `state` property would cost 60 us a draw."""

    def __init__(self) -> None:
        self.twister = np.random.MT19937(0)
        self.state = np.ctypeslib.as_array(
            (ctypes.c_uint32 * (WORDS + 1)).from_address(self.twister.ctypes.state_address)
        )
        reported = self.twister.state["state"]
        assert self.state.tolist() == [*reported["key"], reported["pos"]], "NumPy lays out its twister differently"


_per_thread = threading.local()


@primitive(
    "_twister(Tensor state, int count) -> (Tensor, Tensor)",
    infer=lambda state, count: (layout(state.shape, state.dtype), layout((count,), dtypes.uint32)),
    is_exact=True,
    work=lambda state, count: 12 * count,
)
def twister(state: Array, count: int) -> tuple[Array, Array]:
    """The state after `count` more words of a Mersenne Twister, and those words."""
    try:
        engine = _per_thread.engine
    except AttributeError:
        engine = _per_thread.engine = _Engine()
    engine.state[:] = state
    drawn = engine.twister.random_raw(count).astype(np.uint32)
    return engine.state.copy(), drawn


def _advanced(op: KernelOp, states: tuple[Tensor, ...], count: int, *options: Any) -> Tensor:
    """The samples of an op that gives the new states and then `count` samples. The states are updated.

    A few are drawn at once, in deferred mode too, unless earlier draws are pending: the ops would cost more.
    """
    storage = states[0]._storage
    with lock:
        if makes_data() and count <= _FEW_SAMPLES and storage.pending is storage.owner is None:
            arrays = [state._array for state in states]
            *changed, samples = op.kernel(*arrays, count, *options)
            for place, state in enumerate(states):
                arrays[place][...] = changed[place]
                state._version_counter[0] += 1
            return holding(samples)
        *changed, samples = op.apply((*states, count, *options))
        for pair in zip(states, changed, strict=True):
            copy_into.apply(pair)
    return samples if thread.device is None else moved(samples, thread.device)


def words(generator: Generator, count: int) -> Tensor:
    """The next words of the stream, in uint32. Every device takes them from the CPU's stream, and meta takes none."""
    if thread.device is META:
        return primitives.full((count,), 0, dtypes.uint32)
    return _advanced(twister, (generator._state,), count)


@primitive(
    "_fractions(Tensor words, bool double) -> Tensor",
    infer=lambda words, double: layout((words.numel // (1 + double),), dtypes.float64 if double else dtypes.float32),
    is_exact=True,
)
def _fractions(drawn: Array, double: bool) -> Array:
    """Numbers in [0, 1) from the low bits of each word, or of each two for float64."""
    if double:
        return (_joined(drawn) & _DOUBLE_MASK) * _DOUBLE_STEP
    fractions = (drawn & _FLOAT_MASK).view(np.int32).astype(np.float32)
    fractions *= _FLOAT_STEP
    return fractions


def _joined(pairs: Array) -> Array:
    return pairs.astype(">u4").view(">i8")


@_fractions.decomposes
def _fractions_in_ops(drawn: Tensor, double: bool) -> Tensor:
    if double:
        return ((drawn[0::2] & _HIGH_MASK).double() * 2.0**32 + drawn[1::2].double()) * 2.0**-_DOUBLE_BITS
    return (drawn & _FLOAT_MASK).int().float() * 2.0**-_FLOAT_BITS


def uniforms(generator: Generator, count: int, dtype: DType) -> Tensor:
    """Numbers in [0, 1): in float64 if that is the dtype, and otherwise in float32."""
    double = dtype is dtypes.float64
    return _fractions.apply((words(generator, 2 * count if double else count), double))


@pointwise(
    "_stretched(Tensor self, Tensor start, Tensor width) -> Tensor",
    decomposition=lambda fractions, start, width: (fractions.double() * width.double() + start.double()).float(),
    is_exact=True,
)
def _stretched(fractions: Array, start: Array, width: Array) -> Array:
    """For float32, whose products are exact in float64."""
    wide = np.multiply(fractions, width, dtype=np.float64)
    wide += start
    return wide.astype(np.float32)


def stretched(fractions: Tensor, start: float, width: float) -> Tensor:
    """`uniforms` times `width` plus `start` in one rounding, as PyTorch's fused multiply-add gives."""
    if fractions.dtype is not dtypes.float64:
        return _stretched(fractions, start, width)
    # The leading halves have an exact product. The rest of it, and what its sum rounds away, are added last.
    mantissa, exponent = math.frexp(width)
    leading_width = math.ldexp(math.floor(mantissa * 2**_HALF_DOUBLE_BITS), exponent - _HALF_DOUBLE_BITS)
    leading = (fractions * 2.0**_HALF_DOUBLE_BITS).floor() * 2.0**-_HALF_DOUBLE_BITS
    product = leading * leading_width
    total = product + start
    from_start = total - product
    rounded_away = (product - (total - from_start)) + (start - from_start)
    return total + (rounded_away + leading * (width - leading_width) + (fractions - leading) * width)


def trials(generator: Generator, wanted: Layout, probability: float) -> Tensor:
    """Whether each of `uniforms` in float64 is below the probability, in the memory order of a dense layout."""
    if thread.device is META:
        return with_strides(primitives.full(wanted.shape, False, dtypes.bool), wanted.strides)
    # As a tensor it is data to a recording, so a probability that follows a schedule needs no new graph.
    steps = math.ceil(probability * 2**_DOUBLE_BITS)
    limit = adopt(np.array(steps), _LIMIT) if makes_data() else primitives.filled(_LIMIT, steps)
    with lock:
        state, outcomes = _trials.apply((generator._state, wanted.shape, wanted.strides, limit))
        copy_into.apply((generator._state, state))
    return outcomes if thread.device is None else moved(outcomes, thread.device)


def _successes(high: Tensor, low: Tensor, high_limit: Tensor, low_limit: Tensor) -> Tensor:
    """Without leaving 32-bit integers."""
    high = high & _HIGH_MASK
    return (high < high_limit) | ((high == high_limit) & (low < low_limit))


@primitive(
    "_trials(Tensor state, int[] shape, int[] strides, Tensor limit) -> (Tensor, Tensor)",
    infer=lambda state, shape, strides, _: (state.packed(), layout(shape, dtypes.bool, strides)),
    is_exact=True,
    work=lambda state, shape, *_: 25 * math.prod(shape) * (math.prod(shape) <= chunks.CHUNK),
)
def _trials(state: Array, shape: Shape, strides: Shape, limit: Array) -> tuple[Array, Array]:
    """The new state and the outcomes. Many are drawn a chunk at a time, since their words take eight times the room."""
    if (count := math.prod(shape)) <= chunks.CHUNK:
        state, pairs = twister.kernel(state, 2 * count)
        outcomes = (_joined(pairs) & _DOUBLE_MASK) < limit
    else:
        outcomes = np.empty(count, np.bool_)
        for start in range(0, count, chunks.CHUNK):
            part = outcomes[start : start + chunks.CHUNK]
            state, part[:] = map(readable, _trials.evaluate((holding(state), part.shape, (1,), holding(limit))))
    return state, np.ndarray(shape, np.bool_, outcomes, 0, strides)


@_trials.decomposes
def _trials_in_ops(state: Tensor, shape: Shape, strides: Shape, limit: Tensor) -> tuple[Tensor, Tensor]:
    state, pairs = twister(state, 2 * math.prod(shape))
    steps = tuple([2 * stride for stride in strides])  # in their shape, the outcomes fuse with what uses them
    limit = limit.expand(shape)  # so that splitting it is part of the loop, and no kernel of its own
    limits = in_dtype(limit >> 32, dtypes.uint32), in_dtype(limit, dtypes.uint32)
    return state, _successes(laid_out(pairs, shape, steps), laid_out(pairs[1:], shape, steps), *limits)


@view("_laid_out(Tensor(a) self, int[] shape, int[] strides) -> Tensor(a)")
def laid_out(samples: Layout, shape: Shape, strides: Shape) -> Window:
    """A contiguous vector as the memory of a tensor."""
    return shape, strides, 0


def integers(generator: Generator, count: int, span: int, wide: bool | None = None) -> Tensor:
    """Integers in [0, span), as the bits of an int64. Each takes two words if `wide`, as by default large spans are."""
    if span > _LARGEST_RANGE_OF_ONE_WORD if wide is None else wide:
        pairs = in_dtype(words(generator, 2 * count), dtypes.uint64)
        drawn = (pairs[0::2] << 32) | pairs[1::2]
    else:
        drawn = words(generator, count)
    return in_dtype(drawn % span if type(span) is Dim or span & (span - 1) else drawn & (span - 1), dtypes.int64)


def normals(generator: Generator, count: int, mean: float, std: float, dtype: DType, contiguous: bool) -> Tensor:
    """Normal numbers, in `dtype` or a wider one. How they are made depends on the count."""
    if contiguous and generic(count) is not count:
        return _advanced(_normals, (generator._state, generator._spare), count, mean, std, dtype)
    in_blocks = contiguous and count >= NORMAL_BLOCK
    samples = normals_in_blocks(generator, count, dtype) if in_blocks else normals_in_pairs(generator, count)
    return samples if (mean, std) == (0, 1) else samples * std + mean


@composite(
    "_normals(Tensor state, Tensor spare, int count, float mean, float std, ScalarType dtype)"
    " -> (Tensor, Tensor, Tensor)",
    vjp=None,
    infer=lambda state, spare, count, mean, std, dtype: (state.packed(), spare, layout((count,), dtype)),
)
def _normals(state: Tensor, spare: Tensor, count: int, mean: float, std: float, dtype: DType) -> tuple[Tensor, ...]:
    """The new state, the new spare and the samples. A graph for any count leaves the choice of method to each plan."""
    stream: Any = SimpleNamespace(_state=state.clone(), _spare=spare.clone())
    samples = in_dtype(normals(stream, count, mean, std, dtype, True), dtype)
    return stream._state, stream._spare, samples


def normals_in_blocks(generator: Generator, count: int, dtype: DType) -> Tensor:
    """At least a block of standard normal numbers. If the blocks do not come out even, the last overlaps."""
    whole = count - count % NORMAL_BLOCK
    if whole == count:
        return _box_muller_blocks.apply((uniforms(generator, count, dtype),))
    taken = whole if dtype in dtypes.HALVES else count
    body = _box_muller_blocks(uniforms(generator, taken, dtype)[:whole])
    last = _box_muller_blocks(uniforms(generator, NORMAL_BLOCK, dtype))
    return cat([body[: count - NORMAL_BLOCK], last])


@primitive("_box_muller_blocks(Tensor fractions) -> Tensor", infer=lambda fractions: fractions.packed())
def _box_muller_blocks(fractions: Array) -> Array:
    """The first half of each block gives the radii and the second the angles. Cosines come first, then sines."""
    blocks = fractions.reshape(-1, 2, NORMAL_BLOCK // 2)
    radius, angle = np.sqrt(-2 * np.log(1 - blocks[:, :1])), blocks[:, 1:] * math.tau
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)], 1).ravel()


@_box_muller_blocks.decomposes
def _box_muller_blocks_in_ops(fractions: Tensor) -> Tensor:
    blocks = fractions.view(-1, 2, NORMAL_BLOCK // 2)
    radius, angle = (-2 * (1 - blocks[:, :1]).log()).sqrt(), blocks[:, 1:] * math.tau
    return (radius * select(primitives.iota(2).unsqueeze(1) == 0, angle.cos(), angle.sin())).view(-1)


def normals_in_pairs(generator: Generator, count: int) -> Tensor:
    """Standard normal numbers in float64, made two at a time. One that is left over starts the next call."""
    if not generic(count) or thread.device is META:
        return primitives.full((count,), 0, dtypes.float64)
    return _advanced(_box_muller_pairs, (generator._state, generator._spare), count)


@primitive(
    "_box_muller_pairs(Tensor state, Tensor spare, int count) -> (Tensor, Tensor, Tensor)",
    infer=lambda state, spare, count: (state.packed(), spare, layout((count,), dtypes.float64)),
)
def _box_muller_pairs(state: Array, spare: Array, count: int) -> tuple[Array, Array, Array]:
    """The new state, the new spare and the samples. Each pair draws its angle and then its radius."""
    ready = not math.isnan(spare)
    pairs = (count - ready + 1) // 2
    state, drawn = twister.kernel(state, 4 * pairs)
    fractions, samples = _fractions.kernel(drawn, True), np.empty(2 * pairs + 2)
    radius, angle = np.sqrt(-2.0 * np.log1p(-fractions[1::2])), fractions[::2] * math.tau
    samples[0], samples[-1] = spare, math.nan
    samples[1:-1:2], samples[2:-1:2] = radius * np.cos(angle), radius * np.sin(angle)
    samples = samples[1 - ready :]
    return state, samples[count], samples[:count].copy()


@_box_muller_pairs.decomposes
def _box_muller_pairs_in_ops(state: Tensor, spare: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Whether there is a spare is known only at run time, so both outcomes are computed."""
    if not generic(count):
        return state.clone(), spare.clone(), primitives.full((0,), 0, dtypes.float64)
    lacks_spare = spare != spare
    state, drawn = twister(state, 4 * (count // 2))
    if count % 2:
        further, last_pair = twister(state, 4)
        state, drawn = select(lacks_spare, further, state), cat([drawn, last_pair])
    fractions = _fractions(drawn, True).view(-1, 2)
    radius, angle = (-2 * (-fractions[:, 1:]).log1p()).sqrt(), fractions[:, :1] * math.tau
    fresh = (radius * select(primitives.iota(2) == 0, angle.cos(), angle.sin())).view(-1)
    samples = select(lacks_spare, fresh[:count], cat([spare.view(1), fresh[: count - 1]]))
    return state, select(lacks_spare == bool(count % 2), fresh[-1], math.nan), samples
