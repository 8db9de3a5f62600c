"""Splitting layouts and attributes into a pattern, which holds no size, and their sizes.

Each integer is taken for a size. Its sign stays in the pattern, and so do 0 and 1, which change what ops do.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from rushlight._core.calls import exactly
from rushlight._core.layout import Layout, Shape, dense_strides, layout

_SIZE, _NEGATED = "\0n", "\0-n"  # unlike any attribute


def split(value: Any, sizes: list[int]) -> Hashable:
    """The value's pattern. Its sizes are added to the list."""
    kind = type(value)
    if kind is int:
        if -2 < value < 2:
            return value
        sizes.append(abs(value))
        return _SIZE if value > 0 else _NEGATED
    if kind is Layout:
        own = value.split or split_layout(value)
        sizes += own[1]
        return own[0]
    if not isinstance(value, tuple):
        return exactly(value) if isinstance(value, (int, float, complex)) else value
    pattern: list[Hashable] = [kind]
    for each in value:
        if type(each) is Layout:  # the commonest item, for which a call would double the cost
            own = each.split or split_layout(each)
            pattern.append(own[0])
            sizes += own[1]
        else:
            pattern.append(split(each, sizes))
    return tuple(pattern)


def split_layout(of: Layout) -> tuple[Hashable, Shape]:
    """The pattern is text, which is hashed only once."""
    sizes: list[int] = []
    pattern = [of.dtype._name, of.device._name]
    for size in of.shape if _is_row_major(of) else (*of.shape, None, *of.strides):
        if size is None or size < 2:
            pattern.append(str(size))
        else:
            pattern.append(_SIZE)
            sizes.append(size)
    of.split = found = " ".join(pattern), tuple(sizes)
    return found


def _is_row_major(of: Layout) -> bool:
    return of.contiguous and of.strides == dense_strides(of.shape)


def resized(example: Any, take: Callable[[], int]) -> Any:
    """The value that has the example's pattern, and the sizes that `take` gives in turn."""
    kind = type(example)
    if kind is int:
        return example if -2 < example < 2 else take() if example > 0 else -take()
    if kind is Layout:
        shape = resized(example.shape, take)
        return layout(shape, example.dtype, None if _is_row_major(example) else resized(example.strides, take))
    if isinstance(example, tuple):
        return tuple.__new__(kind, [resized(each, take) for each in example])
    return example
