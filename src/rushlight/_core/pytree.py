"""Nested containers as a flat list of leaves and a spec that puts them back.

Tuples, lists, dicts, ordered dicts, named tuples and dataclasses are containers. Anything else is a leaf: None, a
`Size`, and any subclass that may hold more than its items. The `REGISTERED` classes may run the user's code, so
they are containers only where that is asked for. So are `records`, whose children are their `__dict__` and their items.
"""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple

Spec = tuple[type, Any, tuple["Spec", ...]] | None
"""None for a leaf, or else a container's type, its keys, field names or `Context` if any, and its children's specs."""


class Node(NamedTuple):
    """How a class is taken apart into children and a context, and put together from them."""

    flatten_fn: Callable[[Any], tuple[Iterable[Any], Any]]
    unflatten_fn: Callable[[Any, Any], Any]


@dataclasses.dataclass(frozen=True)
class Context:
    """What an instance of a registered class holds besides its children."""

    value: Any


@dataclasses.dataclass(frozen=True)
class Record:
    """The keys of an instance that is a dict."""

    keys: tuple[Any, ...]


REGISTERED: dict[type, Node] = {
    defaultdict: Node(
        lambda tree: (tree.values(), [tree.default_factory, list(tree)]),
        lambda values, context: defaultdict(context[0], zip(context[1], values, strict=True)),
    ),
    deque: Node(lambda tree: (tree, tree.maxlen), deque),
}


def flatten(
    tree: Any, is_leaf: Callable[[Any], bool] | None = None, registered: bool = False, records: Container[type] = ()
) -> tuple[list[Any], Spec]:
    """The leaves in order, and a hashable spec that is equal for trees of the same structure."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, leaves, is_leaf, registered, records)


def _flatten(
    tree: Any,
    leaves: list[Any],
    is_leaf: Callable[[Any], bool] | None,
    registered: bool,
    records: Container[type],
    within: tuple[int, ...] = (),
) -> Spec:
    if is_leaf is not None and is_leaf(tree):
        leaves.append(tree)
        return None
    kind = type(tree)
    keys: Any = None
    if registered and kind in REGISTERED:
        children, context = REGISTERED[kind].flatten_fn(tree)
        keys = Context(context)
    elif kind is tuple or kind is list or _is_named_tuple(tree):
        children = tree
    elif kind is dict or kind is OrderedDict:
        keys, children = tuple(tree), tree.values()
    elif records and kind in records and id(tree) not in within:  # one that holds itself is a leaf there
        keys, within = Record(tuple(_base_of(kind).keys(tree)) if isinstance(tree, dict) else ()), (*within, id(tree))
        children = children_of_record(tree)
    elif hasattr(kind, "__dataclass_fields__") and (keys := _whole_state(tree)) is not None:
        children = [getattr(tree, name) for name in keys]
    else:
        leaves.append(tree)
        return None
    return kind, keys, tuple([_flatten(child, leaves, is_leaf, registered, records, within) for child in children])


def children_of_record(record: Any) -> list[Any]:
    """It runs none of the class's code."""
    items = _base_of(type(record)).values(record) if isinstance(record, dict) else ()
    return [object.__getattribute__(record, "__dict__"), *items]


def _base_of(kind: type) -> Any:
    return OrderedDict if issubclass(kind, OrderedDict) else dict if issubclass(kind, dict) else object


def _is_named_tuple(tree: Any) -> bool:
    return isinstance(tree, tuple) and hasattr(tree, "_fields") and not getattr(tree, "__dict__", None)


def _whole_state(instance: Any) -> tuple[str, ...] | None:
    """The names of a dataclass's fields, if they are all that the instance holds."""
    names = tuple([field.name for field in dataclasses.fields(instance)])
    if type(instance).__new__ is not object.__new__ or not all(hasattr(instance, name) for name in names):
        return None
    return names if set(getattr(instance, "__dict__", ())) <= set(names) else None


def unflatten(spec: Spec, leaves: Iterable[Any]) -> Any:
    """The tree that `flatten` took apart, with these leaves."""
    remaining = iter(leaves)
    try:
        tree = _unflatten(spec, remaining)
    except StopIteration:
        raise ValueError("there are too few leaves for this structure") from None
    for _ in remaining:
        raise ValueError("there are too many leaves for this structure")
    return tree


def _unflatten(spec: Spec, leaves: Iterator[Any]) -> Any:
    if spec is None:
        return next(leaves)
    kind, keys, specs = spec
    children = [_unflatten(child, leaves) for child in specs]
    if keys is None:
        return children if kind is list else tuple.__new__(kind, children)
    if type(keys) is Context:
        return REGISTERED[kind].unflatten_fn(children, keys.value)
    if type(keys) is Record:
        record = (base := _base_of(kind)).__new__(kind)
        object.__getattribute__(record, "__dict__").update(children[0])
        for key, child in zip(keys.keys, children[1:], strict=True):
            base.__setitem__(record, key, child)
        return record
    if kind is dict or kind is OrderedDict:
        return kind(zip(keys, children, strict=True))
    instance: Any = object.__new__(kind)  # `__init__` has already done its work on the fields
    for name, child in zip(keys, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def tree_map(function: Callable[..., Any], tree: Any, *others: Any, registered: bool = False) -> Any:
    """The tree with `function` applied to each leaf, and to the matching leaves of `others`."""
    leaves, spec = flatten(tree, registered=registered)
    columns = [leaves]
    for other in others:
        other_leaves, other_spec = flatten(other, registered=registered)
        if other_spec != spec:
            raise ValueError("the trees differ in structure")
        columns.append(other_leaves)
    return unflatten(spec, list(map(function, *columns)))
