"""A graph's methods for calls, loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import ArgumentError, CaptureError, ShapeError
from rushlight._core.tensor import Tensor
from rushlight._ir.control import check_types
from rushlight._tracing import control_flow, regions
from rushlight._tracing.subgraph import Subgraph
from rushlight.graph._builder import Builder, operation
from rushlight.graph._values import as_node


class ControlMethods(Builder):
    _function: Subgraph | None = None  # of a subgraph that is finished
    _returned: Any = None  # a `pytree.Spec`, which `get_type_hints` cannot resolve here

    def _finished(self, sub: Any) -> Subgraph:
        if not isinstance(sub, ControlMethods) or sub._recorder.parent is None:
            raise ArgumentError(
                f"expected a subgraph or a function, got {'a whole graph' if isinstance(sub, Builder) else repr(sub)}"
            )
        name = sub._recorder.graph.name
        if sub._recorder.root is not self._recorder.root:
            raise CaptureError(f"the subgraph {name!r} belongs to a different graph")
        if sub._function is None:
            raise CaptureError(f"the subgraph {name!r} is not finished; end it with returns()")
        return sub._function

    def _operands(self, callee: Any, args: Sequence[Any]) -> Sequence[Any]:
        """The arguments, with nodes for numbers and arrays. A subgraph takes one node for each of its own."""
        if _is_function(callee):
            return pytree.tree_map(lambda each: each if each is None else as_node(each), tuple(args))
        parameters, given = [each.value for each in self._finished(callee).parameters], _spread(args)
        if len(given) == len(parameters):
            given = [as_node(each, parameter.dtype) for each, parameter in zip(given, parameters, strict=True)]
        check_types(given, parameters, f"the arguments of {callee._recorder.graph.name!r}")
        return given

    def _applied(self, callee: Any, args: Sequence[Any]) -> Any:
        """What a subgraph or a function gives."""
        operands = self._operands(callee, args)
        if _is_function(callee):
            return callee(*operands)
        return pytree.unflatten(callee._returned, regions.call(self._finished(callee), operands))

    def _result(self, callee: Any, args: Sequence[Any]) -> Any:
        if (result := self._applied(callee, args)) is None:
            raise ArgumentError(f"{_name_of(callee)} must return a node or containers of them, got None")
        return pytree.tree_map(as_node, result)

    @operation
    def call(self, sub: Any, *args: Any) -> Any:
        """What a subgraph or a function returns for these arguments. For a subgraph, a tuple among them is spread."""
        return self._result(sub, args)

    @operation
    def while_loop(self, cond: Any, body: Any, state: Any) -> Any:
        """Replace the state by `body(*state)` for as long as `cond(*state)` holds, and give the last state.

        Each is a subgraph, or a function that is called once, on nodes. The state is a node or a tuple of them, and the
        body keeps its shapes and dtypes. Gradients flow through however many iterations are run.
        """
        subgraphs = [each for each in (body, cond) if not _is_function(each) and self._finished(each)]
        initial, structure = _spread(self._operands((*subgraphs, body)[0], [state])), pytree.flatten(state)[1]

        def given(callee: Any, now: Sequence[Tensor]) -> list[Any]:
            tree = pytree.unflatten(structure, now)
            return _spread(self._applied(callee, tree if isinstance(tree, (tuple, list)) else [tree]), tree)

        def step(*now: Tensor) -> list[Any]:
            new = given(body, now)
            if any(each is None for each in new):
                raise ArgumentError(f"{_name_of(body)} must return the next state, got None")
            return [as_node(each, now[at].dtype if at < len(now) else None) for at, each in enumerate(new)]

        final = control_flow.while_loop(lambda *now: _only(given(cond, now)), step, initial)
        return pytree.unflatten(structure, final)

    @operation
    def cond(self, pred: Any, if_true: Any, if_false: Any, *args: Any) -> Any:
        """What one of two subgraphs or functions returns for `args`. Only the one that `pred` picks is run."""
        subgraphs = [each for each in (if_true, if_false) if not _is_function(each) and self._finished(each)]
        operands = pytree.unflatten(pytree.flatten(args)[1], _spread(self._operands((*subgraphs, if_true)[0], args)))
        return control_flow.cond(
            as_node(pred), lambda: self._result(if_true, operands), lambda: self._result(if_false, operands)
        )

    @operation
    def case(self, branches: Sequence[tuple[Any, Any]] | Mapping[Any, Any], default: Any) -> Any:
        """The result of the first (condition, branch) whose condition holds, or else of `default`.

        A branch is a node, or else a subgraph or a function with no arguments, which is run only if it is picked.
        """
        pairs = list(branches.items() if isinstance(branches, Mapping) else branches)

        def result(branch: Any) -> Any:
            is_called = isinstance(branch, Builder) or callable(branch)
            return self._result(branch, ()) if is_called else pytree.tree_map(as_node, branch)

        def starting_at(index: int) -> Callable[[], Any]:
            if index == len(pairs):
                return lambda: result(default)
            condition, branch = pairs[index]
            return lambda: control_flow.cond(as_node(condition), lambda: result(branch), starting_at(index + 1))

        return starting_at(0)()


def _is_function(callee: Any) -> bool:
    return callable(callee) and not isinstance(callee, Builder)


def _name_of(function: Any) -> str:
    return f"the function {getattr(function, '__name__', function)!r}"


def _spread(values: Any, like: Any = None) -> list[Any]:
    """The leaves. The items of a dict come in the order that they have in `like`."""
    return pytree.flatten(_ordered(values, like))[0]


def _ordered(tree: Any, like: Any) -> Any:
    if isinstance(tree, dict) and isinstance(like, dict):
        if tree.keys() != like.keys():
            raise ShapeError(f"a loop's body must give back the keys {list(like)}, got {list(tree)}")
        return [_ordered(tree[key], each) for key, each in like.items()]
    if isinstance(tree, (tuple, list)) and isinstance(like, (tuple, list)) and len(tree) == len(like):
        return list(map(_ordered, tree, like))
    return tree


def _only(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values
