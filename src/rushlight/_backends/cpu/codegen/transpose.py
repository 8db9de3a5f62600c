"""Transposing and summing across the lanes of vectors.

Shuffles stay within groups of 16 bytes wherever they can, since those take one fast instruction on every processor.
"""

from __future__ import annotations

from collections.abc import Sequence

from rushlight._backends.cpu.codegen.values import Type, Value


def group_lanes(scalar: Type) -> int:
    return 128 // scalar.bits


def concatenate(vectors: Sequence[Value]) -> Value:
    """Join vectors of one type. Their number is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    low, high = concatenate(vectors[: len(vectors) // 2]), concatenate(vectors[len(vectors) // 2 :])
    return low.shuffle(range(2 * low.type.lanes), high)


def transpose(columns: Sequence[Value]) -> list[Value]:
    """The rows of a matrix whose columns are one group each, and which is a power of two of groups wide."""
    group = columns[0].type.lanes
    return _transpose_within_groups([concatenate(columns[first::group]) for first in range(group)])


def transpose_square(rows: Sequence[Value]) -> list[Value]:
    """The columns of a matrix of as many vectors as each has lanes."""
    vectors, lanes = list(rows), len(rows)
    distance = group = min(group_lanes(rows[0].type), lanes)
    while distance < lanes:
        low = [lane - distance + lanes if lane & distance else lane for lane in range(lanes)]
        for at in (at for at in range(lanes) if not at & distance):
            first, second = vectors[at], vectors[at + distance]
            vectors[at] = first.shuffle(low, second)
            vectors[at + distance] = first.shuffle([lane + distance for lane in low], second)
        distance *= 2
    return [each for at in range(0, lanes, group) for each in _transpose_within_groups(vectors[at : at + group])]


def _transpose_within_groups(vectors: list[Value]) -> list[Value]:
    group, lanes, half = len(vectors), vectors[0].type.lanes, len(vectors) // 2
    low = [start + lane + side for start in range(0, lanes, group) for lane in range(half) for side in (0, lanes)]
    high = [lane + half for lane in low]
    for _ in range(group.bit_length() - 1):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [first.shuffle(picked, second) for first, second in pairs for picked in (low, high)]
    return vectors


def sum_groups(vectors: Sequence[Value]) -> Value:
    """Of n vectors, a power of two: each run of n lanes of the result has the sum of that run in each vector."""
    lanes, distance = vectors[0].type.lanes, 1
    while len(vectors) > 1:
        # Lanes `distance` apart are added, and the sums from the second vector fill the lanes that this frees.
        own = [lane + lanes if lane & distance else lane for lane in range(lanes)]
        partner = [lane ^ distance for lane in own]
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [first.shuffle(own, second) + first.shuffle(partner, second) for first, second in pairs]
        distance *= 2
    return vectors[0]


def sum_each(vectors: Sequence[Value]) -> Value:
    """A vector of the sums of `vectors`. Their number is a power of two, and at most their lanes."""
    count, lanes, total = len(vectors), vectors[0].type.lanes, sum_groups(vectors)
    while lanes > count:
        lanes //= 2
        total = total.shuffle(range(lanes)) + total.shuffle(range(lanes, 2 * lanes))
    return total
