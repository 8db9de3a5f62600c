"""The kinds of container that `utils._pytree` takes apart, and the structure of a tree of them."""

from __future__ import annotations

import dataclasses
import itertools
from collections import OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from rushlight._core.layout import Size
from rushlight._core.pytree import REGISTERED, Node
from rushlight._ops.result_types import RESULT_TYPES

LeafTest = Callable[[Any], bool] | None
_DICTS = (dict, OrderedDict, defaultdict)


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """The step to an item by its position."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx!r}]"

    def get(self, sequence: Any) -> Any:
        return sequence[self.idx]


@dataclasses.dataclass(frozen=True)
class MappingKey:
    """The step to an item by its key."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"

    def get(self, mapping: Any) -> Any:
        return mapping[self.key]


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """The step to an attribute."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"

    def get(self, obj: Any) -> Any:
        return getattr(obj, self.name)


def _sequence(make: Callable[[Any], Any]) -> Node:
    return Node(lambda tree: (tree, None), lambda values, _: make(values))


def _mapping(kind: type) -> Node:
    return Node(lambda tree: (tree.values(), list(tree)), lambda values, keys: kind(zip(keys, values, strict=True)))


_BUILT_IN: dict[Any, Node] = {
    **{kind: _sequence(kind) for kind in (tuple, list, Size)},
    **{kind: _sequence(kind._make) for kind in RESULT_TYPES.values()},  # type: ignore[attr-defined]
    **{kind: _mapping(kind) for kind in (dict, OrderedDict)},
    namedtuple: Node(lambda tree: (tree, type(tree)), lambda values, kind: kind(*values)),
}
WITH_KEYS: dict[Any, Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]]] = {}
"""For each registered class that has one, a `flatten` that pairs each child with the step to it."""


def node_of(kind: Any) -> Node | None:
    return REGISTERED.get(kind) or _BUILT_IN.get(kind)


def is_structseq_class(cls: Any) -> bool:
    """Whether it is a tuple with named fields that an op returns, or one of Python's own such as `time.struct_time`."""
    return (
        isinstance(cls, type) and issubclass(cls, tuple) and (cls in RESULT_TYPES.values() or hasattr(cls, "n_fields"))
    )


def is_namedtuple_class(cls: Any) -> bool:
    """Whether `collections.namedtuple` made it, or a class that it derives from."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields") and not is_structseq_class(cls)


def kind_of(tree: Any, is_leaf: LeafTest = None) -> Any:
    """The key of the tree's `Node`, or None if it is a leaf."""
    if is_leaf is not None and is_leaf(tree):
        return None
    return type(tree) if node_of(type(tree)) else namedtuple if is_namedtuple_class(type(tree)) else None


def taken_apart(tree: Any, kind: Any) -> tuple[list[Any], Any]:
    children, context = (REGISTERED.get(kind) or _BUILT_IN[kind]).flatten(tree)
    return list(children), context


def keyed_children(tree: Any, kind: Any) -> Iterable[tuple[Any, Any]]:
    if kind in WITH_KEYS:
        return WITH_KEYS[kind](tree)[0]
    if kind in _DICTS:
        return zip(map(MappingKey, tree), tree.values(), strict=True)
    if kind is namedtuple:
        return zip(map(GetAttrKey, tree._fields), tree, strict=True)
    if kind in _BUILT_IN or kind is deque:
        return zip(map(SequenceKey, itertools.count()), tree, strict=False)
    raise ValueError(f"paths through a {kind.__name__} need the flatten_with_keys_fn of register_pytree_node")


@dataclasses.dataclass(repr=False)
class TreeSpec:
    """A container's type, what it holds besides its children, and their specs. A leaf's has no type."""

    type: Any
    context: Any
    children_specs: list[TreeSpec]

    def __post_init__(self) -> None:
        self.num_children: int = len(self.children_specs)
        self.num_nodes: int = 1 + sum(child.num_nodes for child in self.children_specs)
        self.num_leaves: int = 1 if self.is_leaf() else sum(child.num_leaves for child in self.children_specs)

    def __hash__(self) -> int:
        return hash((self.type, *self.children_specs))  # a context need not be hashable

    def __repr__(self) -> str:
        return "*" if self.is_leaf() else f"TreeSpec({self.type.__name__}, {self.context}, {self.children_specs})"

    def is_leaf(self) -> bool:
        return self.type is None

    def children(self) -> list[TreeSpec]:
        return list(self.children_specs)

    def child(self, index: int) -> TreeSpec:
        return self.children_specs[index]

    def unflatten(self, leaves: Iterable[Any]) -> Any:
        """The tree of this structure that has these leaves."""
        leaves = list(leaves)
        if len(leaves) != self.num_leaves:
            raise ValueError(f"this structure has {self.num_leaves} leaves, got {len(leaves)}")
        remaining = iter(leaves)

        def build(spec: TreeSpec) -> Any:
            node = node_of(spec.type)
            return node.unflatten(list(map(build, spec.children_specs)), spec.context) if node else next(remaining)

        return build(self)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """The parts of a tree that stand where this structure has its leaves. Dicts are matched by their keys."""
        if self.is_leaf():
            return [tree]
        pairs = zip(self.children_specs, self._matching_children(tree), strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def _matching_children(self, tree: Any) -> list[Any]:
        kind = kind_of(tree)
        if kind in _DICTS and self.type in _DICTS:
            keys = self.context[1] if self.type is defaultdict else self.context
            if set(tree) != set(keys):
                raise ValueError(f"the trees differ in structure: expected the keys {keys}, got {list(tree)}")
            return [tree[key] for key in keys]
        if kind is not self.type:
            raise ValueError(f"the trees differ in structure: expected {self.type.__name__}, got {type(tree).__name__}")
        children, context = taken_apart(tree, kind)
        if len(children) != self.num_children or (kind is not deque and context != self.context):
            raise ValueError(f"the trees differ in structure: this {type(tree).__name__} does not match {self}")
        return children


class LeafSpec(TreeSpec):
    """The structure of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, [])
