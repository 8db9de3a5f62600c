"""Splitting a description into a pattern and its sizes: those of its tensors, and its ints of 2 or more."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from rushlight._core import pytree
from rushlight._core.layout import Layout, Shape, Size
from rushlight._jit.deferred.patterns import resized, split_layout
from rushlight._jit.deferred.patterns import split as split_value
from rushlight._jit.records import flatten
from rushlight._jit.signatures import Description


def split(description: Description, sizes: list[int]) -> Hashable:
    """The pattern. The sizes are added to the list, the ints first."""
    structure: Any = description.structure
    keys: list[Hashable] = [structure] if type(structure) is int else [structure[0]]
    for key in () if type(structure) is int else structure[1:]:
        keys.append(
            split_value(key[1], sizes) if type(key) is tuple and key[0] in (int, Size) and _are_sizes(key[1]) else key
        )
    for key in description.tensor_keys:  # type: ignore[attr-defined]
        if type(key) is tuple:
            layout: Layout = key[2]
            pattern, own = layout.split or split_layout(layout)
            sizes += own
            key = key[0], key[1], pattern, key[3:]
        keys.append(key)
    return tuple(keys)


def split_arguments(description: Description, kwargs: dict[str, Any]) -> tuple[Hashable, Shape]:
    sizes: list[int] = []
    return (split(description, sizes), not kwargs), tuple(sizes)


def _are_sizes(leaf: Any) -> bool:
    if type(leaf) is Size:
        return all(type(each) is int and each >= 0 for each in leaf)
    return type(leaf) is int and leaf > 1


def count_ints(tree: Any) -> int:
    """Those that `split` takes for sizes."""
    sizes: list[int] = []
    for leaf in filter(_are_sizes, flatten(tree)[0]):
        split_value(leaf, sizes)
    return len(sizes)


def with_ints(tree: Any, take: Callable[[], int]) -> Any:
    """The tree with what `take` gives for each of those. Tuples are made anew, and other containers are changed."""
    leaves, spec = flatten(tree)
    return _with_leaves(tree, spec, iter([resized(leaf, take) if _are_sizes(leaf) else leaf for leaf in leaves]))


def _with_leaves(tree: Any, spec: pytree.Spec, leaves: Iterator[Any]) -> Any:
    if spec is None:
        return next(leaves)
    kind, keys, specs = spec
    is_record = type(keys) is pytree.Record
    names: Any = [None, *keys.keys] if is_record else range(len(specs)) if keys is None else keys
    if is_record:
        olds = pytree.children_of_record(tree)
    else:
        olds = [tree[name] if isinstance(tree, (tuple, list, dict)) else getattr(tree, name) for name in names]
    news = [_with_leaves(old, inner, leaves) for old, inner in zip(olds, specs, strict=True)]
    changed = [(name, new) for name, old, new in zip(names, olds, news, strict=True) if new is not old]
    if changed and isinstance(tree, tuple):
        return tuple.__new__(kind, news)
    put: Any = dict.__setitem__ if isinstance(tree, dict) else list.__setitem__ if kind is list else object.__setattr__
    for name, new in changed:
        put(tree, name, new)
    return tree
