"""Stands for `torch.utils._pytree`: nested containers as flat lists of leaves.

Tuples, named tuples, lists, deques, dicts, ordered dicts, default dicts and registered classes are containers.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import types
from collections import ChainMap, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from rushlight._core.layout import Size
from rushlight._core.pytree import REGISTERED, Node
from rushlight._core.result_types import RESULT_TYPES

PyTree = Context = DumpableContext = KeyEntry = Any
KeyPath = tuple[Any, ...]
FlattenFn = FlattenFunc = Callable[[Any], tuple[Iterable[Any], Any]]
UnflattenFn = UnflattenFunc = Callable[[Any, Any], Any]
ToDumpableContextFn = FromDumpableContextFn = Callable[[Any], Any]
_Function = Callable[..., Any]
_LeafTest = Callable[[Any], bool] | None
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
SUPPORTED_NODES = ChainMap(REGISTERED, _BUILT_IN)
"""How each kind of container is taken apart, for libraries that walk trees themselves."""
_WITH_KEYS: dict[Any, Callable[[Any], tuple[Iterable[tuple[Any, Any]], Any]]] = {}
"""For each registered class that has one, a `flatten` that pairs each child with the step to it."""


def _node_of(kind: Any) -> Node | None:
    return REGISTERED.get(kind) or _BUILT_IN.get(kind)


def is_structseq_class(cls: Any) -> bool:
    """Whether it is a tuple with named fields that an op returns, or one of Python's own such as `time.struct_time`."""
    return (
        isinstance(cls, type) and issubclass(cls, tuple) and (cls in RESULT_TYPES.values() or hasattr(cls, "n_fields"))
    )


def is_namedtuple_class(cls: Any) -> bool:
    """Whether `collections.namedtuple` made it, or a class that it derives from."""
    return isinstance(cls, type) and issubclass(cls, tuple) and hasattr(cls, "_fields") and not is_structseq_class(cls)


def _kind_of(tree: Any, is_leaf: _LeafTest = None) -> Any:
    """The key of the tree's `Node`, or None if it is a leaf."""
    if is_leaf is not None and is_leaf(tree):
        return None
    return type(tree) if _node_of(type(tree)) else namedtuple if is_namedtuple_class(type(tree)) else None


def _get_node_type(tree: Any) -> Any:
    """The key that it would have in `SUPPORTED_NODES`."""
    return _kind_of(tree) or type(tree)


def _flatten_once(tree: Any, kind: Any) -> tuple[list[Any], Any]:
    children, context = (REGISTERED.get(kind) or _BUILT_IN[kind]).flatten_fn(tree)
    return list(children), context


def _dict_flatten_with_keys(tree: Any) -> tuple[list[tuple[MappingKey, Any]], list[Any]]:
    """A `flatten_with_keys_fn` for any mapping. Libraries register their own with it."""
    return [(MappingKey(key), value) for key, value in tree.items()], list(tree)


def _keyed_children(tree: Any, kind: Any) -> Iterable[tuple[Any, Any]]:
    if kind in _WITH_KEYS:
        return _WITH_KEYS[kind](tree)[0]
    if kind in _DICTS:
        return _dict_flatten_with_keys(tree)[0]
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
            node = _node_of(spec.type)
            return node.unflatten_fn([*map(build, spec.children_specs)], spec.context) if node else next(remaining)

        return build(self)

    def flatten_up_to(self, tree: Any) -> list[Any]:
        """The parts of a tree that stand where this structure has its leaves. Dicts are matched by their keys."""
        if self.is_leaf():
            return [tree]
        pairs = zip(self.children_specs, self._matching_children(tree), strict=True)
        return [part for spec, child in pairs for part in spec.flatten_up_to(child)]

    def _matching_children(self, tree: Any) -> list[Any]:
        kind = _kind_of(tree)
        if kind in _DICTS and self.type in _DICTS:
            keys = self.context[1] if self.type is defaultdict else self.context
            if set(tree) != set(keys):
                raise ValueError(f"the trees differ in structure: expected the keys {keys}, got {list(tree)}")
            return [tree[key] for key in keys]
        if kind is not self.type:
            raise ValueError(f"the trees differ in structure: expected {self.type.__name__}, got {type(tree).__name__}")
        children, context = _flatten_once(tree, kind)
        if len(children) != self.num_children or (kind is not deque and context != self.context):
            raise ValueError(f"the trees differ in structure: this {type(tree).__name__} does not match {self}")
        return children


class LeafSpec(TreeSpec):
    """The structure of a single leaf."""

    def __init__(self) -> None:
        super().__init__(None, None, [])


PyTreeSpec = TreeSpec
_LEAF = LeafSpec()


def register_pytree_node(
    cls: type,
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_fn: Callable[[Any, Any], Any],
    *,
    serialized_type_name: str | None = None,
    to_dumpable_context: _Function | None = None,
    from_dumpable_context: _Function | None = None,
    flatten_with_keys_fn: _Function | None = None,
) -> None:
    """Make a class a container, here and for `func`'s transforms. Specs are never written out, so need no name.

    `flatten_fn(instance)` gives its children and a context, and `unflatten_fn(children, context)` an instance.
    """
    if _node_of(cls) is not None:
        raise ValueError(f"{cls} is already registered as a pytree node")
    REGISTERED[cls] = Node(flatten_fn, unflatten_fn)
    if flatten_with_keys_fn is not None:
        _WITH_KEYS[cls] = flatten_with_keys_fn


_register_pytree_node = register_pytree_node


def register_dataclass(
    cls: type,
    *,
    field_names: list[str] | None = None,
    drop_field_names: list[str] | None = None,
    serialized_type_name: str | None = None,
) -> None:
    """Make a dataclass a container of its fields. Those that are None, or are to be dropped, come back as None."""
    names = [each.name for each in dataclasses.fields(cls) if each.init] if field_names is None else field_names
    dropped = drop_field_names or []

    def flatten(instance: Any) -> tuple[list[Any], Any]:
        kept = [name for name in names if name not in dropped and getattr(instance, name) is not None]
        return [getattr(instance, name) for name in kept], [kept, [name for name in names if name not in kept]]

    def unflatten(values: Iterable[Any], context: Any) -> Any:
        return cls(**dict(zip(context[0], values, strict=True)), **dict.fromkeys(context[1]))

    def flatten_with_keys(instance: Any) -> tuple[list[Any], Any]:
        values, context = flatten(instance)
        return list(zip(map(GetAttrKey, context[0]), values, strict=True)), context

    register_pytree_node(cls, flatten, unflatten, flatten_with_keys_fn=flatten_with_keys)


def is_namedtuple_instance(obj: object) -> bool:
    """Whether it is a named tuple."""
    return is_namedtuple_class(type(obj))


def is_namedtuple(obj: object) -> bool:
    """Whether it is a named tuple, or the class of one."""
    return is_namedtuple_class(obj) or is_namedtuple_instance(obj)


def is_structseq_instance(obj: object) -> bool:
    """Whether it is a tuple with named fields that an op, or Python itself, gave."""
    return is_structseq_class(type(obj))


def is_structseq(obj: object) -> bool:
    """Whether it is such a tuple, or the class of one."""
    return is_structseq_class(obj) or is_structseq_instance(obj)


def tree_is_leaf(tree: Any, is_leaf: _LeafTest = None) -> bool:
    """Whether it is no container."""
    return _kind_of(tree, is_leaf) is None


def tree_flatten(tree: Any, is_leaf: _LeafTest = None) -> tuple[list[Any], TreeSpec]:
    """The leaves in order, and what `tree_unflatten` needs to put them back."""
    leaves: list[Any] = []
    return leaves, _spec_of(tree, leaves, is_leaf)


def _spec_of(tree: Any, leaves: list[Any], is_leaf: _LeafTest) -> TreeSpec:
    if (kind := _kind_of(tree, is_leaf)) is None:
        leaves.append(tree)
        return _LEAF
    children, context = _flatten_once(tree, kind)
    return TreeSpec(kind, context, [_spec_of(child, leaves, is_leaf) for child in children])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """The tree that `tree_flatten` took apart, with these leaves."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten takes the leaves and then a TreeSpec, got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: Any, is_leaf: _LeafTest = None) -> Iterator[Any]:
    """The leaves in order, one at a time."""
    if (kind := _kind_of(tree, is_leaf)) is None:
        yield tree
    else:
        for child in _flatten_once(tree, kind)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: Any, is_leaf: _LeafTest = None) -> list[Any]:
    """The leaves in order."""
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: Any, **kwargs: Any) -> list[Any]:
    """The leaves of the arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: Any, is_leaf: _LeafTest = None) -> TreeSpec:
    """The tree without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_leaves_with_path(tree: Any, is_leaf: _LeafTest = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the steps that lead to it."""
    if (kind := _kind_of(tree, is_leaf)) is None:
        return [((), tree)]
    children = _keyed_children(tree, kind)
    return [((key, *path), leaf) for key, child in children for path, leaf in tree_leaves_with_path(child, is_leaf)]


def tree_flatten_with_path(tree: Any, is_leaf: _LeafTest = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_flatten`, with the steps to each leaf."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it, such as `['a'][0].x`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What a path leads to."""
    return functools.reduce(lambda part, key: key.get(part), kp, obj)


def _mapped(func: _Function, tree: Any, rests: Sequence[Any], is_leaf: _LeafTest) -> tuple[list[Any], TreeSpec]:
    leaves, spec = tree_flatten(tree, is_leaf)
    return list(map(func, leaves, *map(spec.flatten_up_to, rests))), spec


def tree_map(func: _Function, tree: Any, *rests: Any, is_leaf: _LeafTest = None) -> Any:
    """The tree with `func` applied to each leaf, and to the matching parts of `rests`."""
    return tree_unflatten(*_mapped(func, tree, rests, is_leaf))


def tree_map_(func: _Function, tree: Any, *rests: Any, is_leaf: _LeafTest = None) -> Any:
    """Call `func` as `tree_map` does, and give the tree itself."""
    _mapped(func, tree, rests, is_leaf)
    return tree


def tree_map_with_path(func: _Function, tree: Any, *rests: Any, is_leaf: _LeafTest = None) -> Any:
    """`tree_map`, where `func` is first given the leaf's path."""
    paths = (path for path, _ in tree_leaves_with_path(tree, is_leaf))
    return tree_map(lambda *parts: func(next(paths), *parts), tree, *rests, is_leaf=is_leaf)


def map_only(chosen: Any, /) -> Callable[[_Function], _Function]:
    """A decorator that leaves a value as it is unless it is of the chosen types, or passes the chosen test."""
    is_types = isinstance(chosen, (type, tuple, types.UnionType))
    if not (is_types or callable(chosen)):
        raise TypeError(f"expected types or a function that chooses leaves, got {type(chosen).__name__}")
    is_chosen = (lambda leaf: isinstance(leaf, chosen)) if is_types else chosen
    return lambda func: lambda leaf: func(leaf) if is_chosen(leaf) else leaf


def tree_map_only(chosen: Any, /, func: _Function, tree: Any, is_leaf: _LeafTest = None) -> Any:
    """`tree_map` on the leaves that are of the chosen types, or that pass the chosen test."""
    return tree_map(map_only(chosen)(func), tree, is_leaf=is_leaf)


def tree_map_only_(chosen: Any, /, func: _Function, tree: Any, is_leaf: _LeafTest = None) -> Any:
    """`tree_map_` on those leaves."""
    return tree_map_(map_only(chosen)(func), tree, is_leaf=is_leaf)


def tree_all(pred: _Function, tree: Any, is_leaf: _LeafTest = None) -> bool:
    """Whether every leaf passes the test."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: _Function, tree: Any, is_leaf: _LeafTest = None) -> bool:
    """Whether some leaf passes the test."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(chosen: Any, /, pred: _Function, tree: Any, is_leaf: _LeafTest = None) -> bool:
    """Whether every leaf of the chosen types passes the test."""
    return all(pred(leaf) for leaf in tree_iter(tree, is_leaf) if isinstance(leaf, chosen))


def tree_any_only(chosen: Any, /, pred: _Function, tree: Any, is_leaf: _LeafTest = None) -> bool:
    """Whether some leaf of the chosen types passes the test."""
    return any(pred(leaf) for leaf in tree_iter(tree, is_leaf) if isinstance(leaf, chosen))


class _Star:
    def __repr__(self) -> str:
        return "*"


def treespec_pprint(treespec: TreeSpec) -> str:
    """The text of a tree of this structure, with a star for each leaf."""
    return repr(treespec.unflatten([_Star()] * treespec.num_leaves))
