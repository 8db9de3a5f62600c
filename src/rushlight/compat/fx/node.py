"""One call in a graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

KINDS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")


def map_aggregate(a: Any, fn: Callable[[Any], Any]) -> Any:
    """The value with a function applied to everything inside its tuples, lists, dicts and slices."""
    if isinstance(a, tuple):
        return getattr(a, "_make", tuple)([map_aggregate(each, fn) for each in a])
    if isinstance(a, list):
        return [map_aggregate(each, fn) for each in a]
    if isinstance(a, dict):
        return {key: map_aggregate(each, fn) for key, each in a.items()}
    if isinstance(a, slice):
        return slice(*map_aggregate((a.start, a.stop, a.step), fn))
    return fn(a)


def map_arg(a: Any, fn: Callable[[Node], Any]) -> Any:
    """`map_aggregate` for the nodes only."""
    return map_aggregate(a, lambda each: fn(each) if isinstance(each, Node) else each)


class Node:
    """`op` is one of `KINDS`. `target` is a function, or the name of an argument, attribute, method or module."""

    def __init__(
        self,
        graph: Any,
        name: str,
        op: str,
        target: Any,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        return_type: Any = None,
    ) -> None:
        self.graph, self.name, self.op, self.target = graph, name, op, target
        self.args, self.kwargs, self.type = args, kwargs, return_type
        self.meta: dict[str, Any] = {}

    @property
    def all_input_nodes(self) -> list[Node]:
        """The nodes among the arguments, each once."""
        found: dict[Node, None] = {}
        map_arg((self.args, self.kwargs), found.setdefault)
        return list(found)

    @property
    def users(self) -> dict[Node, None]:
        """The nodes that take this one as an argument."""
        return {node: None for node in self.graph.nodes if self in node.all_input_nodes}

    @property
    def next(self) -> Node:
        """The following node. After the last comes one whose `op` is "root"."""
        return self.graph._neighbour(self, 1)

    @property
    def prev(self) -> Node:
        """The node before."""
        return self.graph._neighbour(self, -1)

    def replace_input_with(self, old_input: Node, new_input: Node) -> None:
        """Take another node wherever this one took the old."""
        self.args, self.kwargs = map_arg(
            (self.args, self.kwargs), lambda each: new_input if each is old_input else each
        )

    def replace_all_uses_with(
        self, replace_with: Node, delete_user_cb: Callable[[Node], bool] | None = None
    ) -> list[Node]:
        """Point all users, or those that the callback accepts, at another node. Gives those that were changed."""
        changed = list(filter(delete_user_cb, self.users))
        for user in changed:
            user.replace_input_with(self, replace_with)
        return changed

    def __repr__(self) -> str:
        return self.name
