"""Vectors of random numbers. How many words each takes from a generator, and how it uses them, is PyTorch's."""

from __future__ import annotations

import math
import threading
from typing import Any

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.dtypes import DType
from rushlight._core.generator import WORDS, Generator
from rushlight._core.layout import layout
from rushlight._core.mutation import copy_into
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir import primitives
from rushlight._ops.joining import cat
from rushlight._ops.operands import in_dtype
from rushlight._ops.selection import select

NORMAL_BLOCK = 16
_FLOAT_BITS, _DOUBLE_BITS = 24, 53
_LARGEST_RANGE_OF_ONE_WORD = (1 << 28) - 1

_per_thread = threading.local()


@primitive(
    "_twister(Tensor state, int count) -> (Tensor, Tensor)",
    infer=lambda state, count: (layout(state.shape, state.dtype), layout((count,), dtypes.uint32)),
)
def twister(state: Array, count: int) -> tuple[Array, Array]:
    """The state after `count` more words of a Mersenne Twister, and those words."""
    if not hasattr(_per_thread, "engine"):
        _per_thread.engine = np.random.MT19937(0)
    engine: Any = _per_thread.engine
    *key, position = state.tolist()
    engine.state = {"bit_generator": "MT19937", "state": {"key": key, "pos": position}}
    drawn, reached = engine.random_raw(count), engine.state["state"]
    after = np.empty_like(state)
    after[:WORDS], after[WORDS] = reached["key"], reached["pos"]
    return after, drawn


def words(generator: Generator, count: int) -> Tensor:
    """The next words of the stream, in uint32."""
    with generator._lock:
        state, drawn = twister(generator._state, count)
        copy_into(generator._state, state)
    return drawn


def _joined(pairs: Tensor, dtype: DType) -> Tensor:
    """Each two words as one 64-bit integer, the high half first."""
    return (in_dtype(pairs[0::2], dtype) << 32) | in_dtype(pairs[1::2], dtype)


def _fractions(integers: Tensor, bits: int, dtype: DType) -> Tensor:
    return in_dtype(integers & ((1 << bits) - 1), dtype) * 2.0**-bits


def _doubles(pairs: Tensor) -> Tensor:
    return _fractions(_joined(pairs, dtypes.int64), _DOUBLE_BITS, dtypes.float64)


def uniforms(generator: Generator, count: int, dtype: DType) -> Tensor:
    """Numbers in [0, 1): in float64 if that is the dtype, and otherwise in float32."""
    if dtype is dtypes.float64:
        return _doubles(words(generator, 2 * count))
    return _fractions(in_dtype(words(generator, count), dtypes.int32), _FLOAT_BITS, dtypes.float32)


def trials(generator: Generator, count: int, probability: float) -> Tensor:
    """Whether each of `uniforms` in float64 is below the probability, found without leaving 32-bit integers."""
    high_limit, low_limit = divmod(math.ceil(probability * 2**_DOUBLE_BITS), 1 << 32)
    pairs = words(generator, 2 * count)
    high = pairs[0::2] & ((1 << (_DOUBLE_BITS - 32)) - 1)
    if not low_limit:
        return high < high_limit
    return (high < high_limit) | ((high == high_limit) & (pairs[1::2] < low_limit))


def integers(generator: Generator, count: int, span: int, wide: bool | None = None) -> Tensor:
    """Integers in [0, span), as the bits of an int64. Each takes two words if `wide`, as by default large spans are."""
    if span > _LARGEST_RANGE_OF_ONE_WORD if wide is None else wide:
        drawn = _joined(words(generator, 2 * count), dtypes.uint64)
    else:
        drawn = words(generator, count)
    return in_dtype(drawn % span if span & (span - 1) else drawn & (span - 1), dtypes.int64)


def normals_in_blocks(generator: Generator, count: int, dtype: DType) -> Tensor:
    """At least a block of standard normal numbers. If the blocks do not come out even, the last overlaps."""
    whole = count - count % NORMAL_BLOCK
    if whole == count:
        return _box_muller_blocks(uniforms(generator, count, dtype))
    taken = whole if dtype in dtypes.HALVES else count
    body = _box_muller_blocks(uniforms(generator, taken, dtype)[:whole])
    last = _box_muller_blocks(uniforms(generator, NORMAL_BLOCK, dtype))
    return cat([body[: count - NORMAL_BLOCK], last])


def _box_muller_blocks(fractions: Tensor) -> Tensor:
    """The first half of each block gives the radii and the second the angles. Cosines come first, then sines."""
    blocks = fractions.view(-1, 2, NORMAL_BLOCK // 2)
    radius, angle = (-2 * (1 - blocks[:, :1]).log()).sqrt(), blocks[:, 1:] * math.tau
    return (radius * select(primitives.iota(2).unsqueeze(1) == 0, angle.cos(), angle.sin())).view(-1)


def normals_in_pairs(generator: Generator, count: int) -> Tensor:
    """Standard normal numbers in float64, made two at a time. One that is left over starts the next call.

    Whether there is such a spare is known only at run time, so both outcomes are computed.
    """
    if not count:
        return primitives.full((0,), 0, dtypes.float64)
    with generator._lock:
        spare = generator._spare
        lacks_spare = spare != spare
        drawn = words(generator, 4 * (count // 2))
        if count % 2:
            state, last_pair = twister(generator._state, 4)
            copy_into(generator._state, select(lacks_spare, state, generator._state))
            drawn = cat([drawn, last_pair])
        fractions = _doubles(drawn).view(-1, 2)
        radius, angle = (-2 * (-fractions[:, 1:]).log1p()).sqrt(), fractions[:, :1] * math.tau
        fresh = (radius * select(primitives.iota(2) == 0, angle.cos(), angle.sin())).view(-1)
        samples = select(lacks_spare, fresh[:count], cat([spare.view(1), fresh[: count - 1]]))
        copy_into(spare, select(lacks_spare == bool(count % 2), fresh[-1], math.nan))
    return samples
