"""Splitting a description into a pattern and its sizes: those of its tensors, and its ints of 2 or more.

An int in a list or a dict stays in the pattern, since no `Dim` can take its place without changing the container.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from rushlight._core.layout import Layout, Shape
from rushlight._jit.deferred.patterns import split_layout
from rushlight._jit.signatures import Description, describe

_SIZE = "\0size"


def with_ints(tree: Any, replace: Callable[[int], Any]) -> Any:
    """The value with something else for each int in it that may be a size. It is itself if there is none."""
    if type(tree) is int:
        return replace(tree) if tree > 1 else tree
    if not isinstance(tree, tuple) or getattr(tree, "__dict__", None):
        return tree
    items = [with_ints(each, replace) for each in tree]
    return tree if all(new is old for new, old in zip(items, tree, strict=True)) else tuple.__new__(type(tree), items)


def split(description: Description, values: tuple[Any, ...], sizes: list[int]) -> Hashable:
    """The pattern of some values, given their description. Their sizes are added to the list, the ints first."""
    structure = description.structure
    if (
        type(structure) is not int
        and (masked := with_ints(values, lambda size: sizes.append(size) or _SIZE)) is not values
    ):  # type: ignore[func-returns-value]
        structure = describe(masked).structure
    keys: list[Hashable] = [structure]
    for key in description.tensor_keys:  # type: ignore[attr-defined]
        if type(key) is tuple:
            layout: Layout = key[2]
            pattern, own = layout.split or split_layout(layout)
            sizes += own
            key = key[0], key[1], pattern, key[3:]
        keys.append(key)
    return tuple(keys)


def split_arguments(description: Description, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Hashable, Shape]:
    sizes: list[int] = []
    return (split(description, (*args, *kwargs.values()), sizes), len(args), *kwargs), tuple(sizes)


def count_ints(tree: Any) -> int:
    found: list[int] = []
    with_ints(tree, found.append)
    return len(found)
