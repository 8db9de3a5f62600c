"""Stands for `torch.utils._pytree`: nested tuples, lists and dicts as flat lists of leaves."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Iterable
from typing import Any

from rushlight._core import pytree

__all__ = ["tree_flatten", "tree_leaves", "tree_map", "tree_map_only", "tree_unflatten"]

_LeafTest = Callable[[Any], bool] | None


def _with_dataclasses(is_leaf: _LeafTest) -> Callable[[Any], bool]:
    return lambda node: dataclasses.is_dataclass(node) or (is_leaf is not None and is_leaf(node))


def tree_flatten(tree: Any, is_leaf: _LeafTest = None) -> tuple[list[Any], pytree.Spec]:
    """The leaves in order, and what `tree_unflatten` needs to put them back."""
    return pytree.flatten(tree, _with_dataclasses(is_leaf))


def tree_leaves(tree: Any, is_leaf: _LeafTest = None) -> list[Any]:
    """The leaves in order."""
    return tree_flatten(tree, is_leaf)[0]


def tree_unflatten(leaves: Iterable[Any], treespec: pytree.Spec) -> Any:
    """The tree that `tree_flatten` took apart, with these leaves."""
    return pytree.unflatten(treespec, leaves)


def tree_map(func: Callable[..., Any], tree: Any, *rests: Any, is_leaf: _LeafTest = None) -> Any:
    """The tree with `func` applied to each leaf, and to the matching leaves of `rests`."""
    return pytree.tree_map(func, tree, *rests, is_leaf=_with_dataclasses(is_leaf))


def tree_map_only(chosen: Any, /, func: Callable[[Any], Any], tree: Any, is_leaf: _LeafTest = None) -> Any:
    """`tree_map` on the leaves that are of the chosen types, or that pass the chosen test."""
    is_types = isinstance(chosen, (type, tuple, types.UnionType))
    is_chosen = (lambda leaf: isinstance(leaf, chosen)) if is_types else chosen
    return tree_map(lambda leaf: func(leaf) if is_chosen(leaf) else leaf, tree, is_leaf=is_leaf)
