"""Stands for `torch.utils._pytree`: nested containers as flat lists of leaves.

Tuples, named tuples, lists, deques, dicts, ordered dicts, default dicts and registered classes are containers.
"""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from rushlight._core.pytree import REGISTERED, Node
from rushlight.utils._treespec import (
    WITH_KEYS,
    GetAttrKey,
    LeafSpec,
    LeafTest,
    MappingKey,  # noqa: F401
    SequenceKey,  # noqa: F401
    TreeSpec,
    is_namedtuple_class,
    is_structseq_class,
    keyed_children,
    kind_of,
    node_of,
    taken_apart,
)

PyTree = Context = DumpableContext = KeyEntry = Any
PyTreeSpec = TreeSpec
KeyPath = tuple[Any, ...]
FlattenFn = FlattenFunc = Callable[[Any], tuple[Iterable[Any], Any]]
UnflattenFn = UnflattenFunc = Callable[[Any, Any], Any]
ToDumpableContextFn = FromDumpableContextFn = Callable[[Any], Any]
_Function = Callable[..., Any]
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
    if node_of(cls) is not None:
        raise ValueError(f"{cls} is already registered as a pytree node")
    REGISTERED[cls] = Node(flatten_fn, unflatten_fn)
    if flatten_with_keys_fn is not None:
        WITH_KEYS[cls] = flatten_with_keys_fn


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


def tree_is_leaf(tree: Any, is_leaf: LeafTest = None) -> bool:
    """Whether it is no container."""
    return kind_of(tree, is_leaf) is None


def tree_flatten(tree: Any, is_leaf: LeafTest = None) -> tuple[list[Any], TreeSpec]:
    """The leaves in order, and what `tree_unflatten` needs to put them back."""
    leaves: list[Any] = []
    return leaves, _spec_of(tree, leaves, is_leaf)


def _spec_of(tree: Any, leaves: list[Any], is_leaf: LeafTest) -> TreeSpec:
    if (kind := kind_of(tree, is_leaf)) is None:
        leaves.append(tree)
        return _LEAF
    children, context = taken_apart(tree, kind)
    return TreeSpec(kind, context, [_spec_of(child, leaves, is_leaf) for child in children])


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> Any:
    """The tree that `tree_flatten` took apart, with these leaves."""
    if not isinstance(treespec, TreeSpec):
        raise TypeError(f"tree_unflatten takes the leaves and then a TreeSpec, got {type(treespec).__name__}")
    return treespec.unflatten(leaves)


def tree_iter(tree: Any, is_leaf: LeafTest = None) -> Iterator[Any]:
    """The leaves in order, one at a time."""
    if (kind := kind_of(tree, is_leaf)) is None:
        yield tree
    else:
        for child in taken_apart(tree, kind)[0]:
            yield from tree_iter(child, is_leaf)


def tree_leaves(tree: Any, is_leaf: LeafTest = None) -> list[Any]:
    """The leaves in order."""
    return list(tree_iter(tree, is_leaf))


def arg_tree_leaves(*args: Any, **kwargs: Any) -> list[Any]:
    """The leaves of the arguments."""
    return tree_leaves((args, kwargs))


def tree_structure(tree: Any, is_leaf: LeafTest = None) -> TreeSpec:
    """The tree without its leaves."""
    return tree_flatten(tree, is_leaf)[1]


def tree_leaves_with_path(tree: Any, is_leaf: LeafTest = None) -> list[tuple[KeyPath, Any]]:
    """Each leaf, after the steps that lead to it."""
    if (kind := kind_of(tree, is_leaf)) is None:
        return [((), tree)]
    children = keyed_children(tree, kind)
    return [((key, *path), leaf) for key, child in children for path, leaf in tree_leaves_with_path(child, is_leaf)]


def tree_flatten_with_path(tree: Any, is_leaf: LeafTest = None) -> tuple[list[tuple[KeyPath, Any]], TreeSpec]:
    """`tree_flatten`, with the steps to each leaf."""
    return tree_leaves_with_path(tree, is_leaf), tree_structure(tree, is_leaf)


def keystr(kp: KeyPath) -> str:
    """A path as Python would spell it, such as `['a'][0].x`."""
    return "".join(map(str, kp))


def key_get(obj: Any, kp: KeyPath) -> Any:
    """What a path leads to."""
    return functools.reduce(lambda part, key: key.get(part), kp, obj)


def _mapped(func: _Function, tree: Any, rests: Sequence[Any], is_leaf: LeafTest) -> tuple[list[Any], TreeSpec]:
    leaves, spec = tree_flatten(tree, is_leaf)
    return list(map(func, leaves, *map(spec.flatten_up_to, rests))), spec


def tree_map(func: _Function, tree: Any, *rests: Any, is_leaf: LeafTest = None) -> Any:
    """The tree with `func` applied to each leaf, and to the matching parts of `rests`."""
    return tree_unflatten(*_mapped(func, tree, rests, is_leaf))


def tree_map_(func: _Function, tree: Any, *rests: Any, is_leaf: LeafTest = None) -> Any:
    """Call `func` as `tree_map` does, and give the tree itself."""
    _mapped(func, tree, rests, is_leaf)
    return tree


def tree_map_with_path(func: _Function, tree: Any, *rests: Any, is_leaf: LeafTest = None) -> Any:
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


def tree_map_only(chosen: Any, /, func: _Function, tree: Any, is_leaf: LeafTest = None) -> Any:
    """`tree_map` on the leaves that are of the chosen types, or that pass the chosen test."""
    return tree_map(map_only(chosen)(func), tree, is_leaf=is_leaf)


def tree_map_only_(chosen: Any, /, func: _Function, tree: Any, is_leaf: LeafTest = None) -> Any:
    """`tree_map_` on those leaves."""
    return tree_map_(map_only(chosen)(func), tree, is_leaf=is_leaf)


def tree_all(pred: _Function, tree: Any, is_leaf: LeafTest = None) -> bool:
    """Whether every leaf passes the test."""
    return all(map(pred, tree_iter(tree, is_leaf)))


def tree_any(pred: _Function, tree: Any, is_leaf: LeafTest = None) -> bool:
    """Whether some leaf passes the test."""
    return any(map(pred, tree_iter(tree, is_leaf)))


def tree_all_only(chosen: Any, /, pred: _Function, tree: Any, is_leaf: LeafTest = None) -> bool:
    """Whether every leaf of the chosen types passes the test."""
    return all(pred(leaf) for leaf in tree_iter(tree, is_leaf) if isinstance(leaf, chosen))


def tree_any_only(chosen: Any, /, pred: _Function, tree: Any, is_leaf: LeafTest = None) -> bool:
    """Whether some leaf of the chosen types passes the test."""
    return any(pred(leaf) for leaf in tree_iter(tree, is_leaf) if isinstance(leaf, chosen))


class _Star:
    def __repr__(self) -> str:
        return "*"


def treespec_pprint(treespec: TreeSpec) -> str:
    """The text of a tree of this structure, with a star for each leaf."""
    return repr(treespec.unflatten([_Star()] * treespec.num_leaves))
