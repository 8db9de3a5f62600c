"""A graph's methods for calls, loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rushlight._core import pytree
from rushlight._core.errors import ArgumentError, CaptureError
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
                f"expected a subgraph, got {'a whole graph' if isinstance(sub, Builder) else repr(sub)}"
            )
        name = sub._recorder.graph.name
        if sub._recorder.root is not self._recorder.root:
            raise CaptureError(f"the subgraph {name!r} belongs to a different graph")
        if sub._function is None:
            raise CaptureError(f"the subgraph {name!r} is not finished; end it with returns()")
        return sub._function

    def _operands(self, sub: Any, args: Any) -> list[Tensor]:
        """A node for each of the subgraph's arguments."""
        parameters, given = [each.value for each in self._finished(sub).parameters], _spread(args)
        what = f"the arguments of {sub._recorder.graph.name!r}"
        if len(given) == len(parameters):
            given = [as_node(each, parameter.dtype) for each, parameter in zip(given, parameters, strict=True)]
        check_types(given, parameters, what)
        return given

    def _applied(self, sub: Any, operands: Sequence[Tensor]) -> Any:
        results = regions.call(self._finished(sub), self._operands(sub, operands))
        return pytree.unflatten(sub._returned, results)

    @operation
    def call(self, sub: Any, *args: Any) -> Any:
        """What a subgraph returns for these arguments. A tuple among them is spread."""
        return self._applied(sub, args)

    @operation
    def while_loop(self, cond: Any, body: Any, state: Any) -> Any:
        """Replace the state by `body(*state)` for as long as `cond(*state)` holds, and give the last state.

        The state is a node or a tuple of them, and the body keeps its shapes and dtypes. Gradients flow through
        however many iterations are run.
        """
        self._finished(cond)
        final = control_flow.while_loop(
            lambda *now: _only(_spread(self._applied(cond, now))),
            lambda *now: _spread(self._applied(body, now)),
            self._operands(body, state),
        )
        return pytree.unflatten(pytree.flatten(state)[1], final)

    @operation
    def cond(self, pred: Any, if_true: Any, if_false: Any, *args: Any) -> Any:
        """What one of two subgraphs returns for `args`. Only the one that `pred` picks is run."""
        operands = self._operands(if_true, args)
        self._finished(if_false)
        return control_flow.cond(
            as_node(pred), lambda: self._applied(if_true, operands), lambda: self._applied(if_false, operands)
        )

    @operation
    def case(self, branches: Sequence[tuple[Any, Any]] | Mapping[Any, Any], default: Any) -> Any:
        """The result of the first (condition, branch) whose condition holds, or else of `default`.

        A branch is a node, or else a subgraph or a function with no arguments, which is run only if it is picked.
        """
        pairs = list(branches.items() if isinstance(branches, Mapping) else branches)

        def result(branch: Any) -> Any:
            made = (
                self._applied(branch, ()) if isinstance(branch, Builder) else branch() if callable(branch) else branch
            )
            return pytree.tree_map(as_node, made)

        def starting_at(index: int) -> Callable[[], Any]:
            if index == len(pairs):
                return lambda: result(default)
            condition, branch = pairs[index]
            return lambda: control_flow.cond(as_node(condition), lambda: result(branch), starting_at(index + 1))

        return starting_at(0)()


def _spread(values: Any) -> list[Any]:
    return pytree.flatten(values)[0]


def _only(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else values
