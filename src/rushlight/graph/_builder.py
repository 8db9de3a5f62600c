"""What all the methods that add nodes share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rushlight._core import pytree
from rushlight._core.errors import CaptureError, RushlightError
from rushlight._core.interpreters import using
from rushlight._core.op import tracer_for
from rushlight.graph._recording import GraphRecorder, ValueDependentError
from rushlight.graph._unsized import UnsizedNode, nodes_under, postpone

_F = TypeVar("_F", bound=Callable[..., Any])


class Builder:
    """The base of the classes that give `Graph` its families of methods."""

    _recorder: GraphRecorder

    def _innermost(self, operands: list[Any]) -> Any:
        """Of this graph, those of the operands, and a function that is being traced within them."""
        own, nodes = self._recorder, nodes_under(operands)
        own.check_open()
        for node in nodes:
            owner = node._storage.owner
            if isinstance(owner, GraphRecorder) and not (owner.is_within(own) or own.is_within(owner)):
                raise CaptureError(
                    f"a node of {owner.graph.name!r} cannot be used in {own.graph.name!r}, a different graph"
                )
        tracer = tracer_for(nodes)
        return own if tracer is None or tracer.serial < own.serial else tracer


def _adding_nodes(method: _F, postpones: bool) -> _F:
    @functools.wraps(method)
    def add(self: Builder, *args: Any, **kwargs: Any) -> Any:
        leaves = pytree.flatten((args, kwargs))[0]
        try:
            with using(tracer=self._innermost(leaves)), self._recorder.root.one_call():
                if not any(isinstance(leaf, UnsizedNode) for leaf in leaves):
                    try:
                        return method(self, *args, **kwargs)
                    except ValueDependentError:
                        if not postpones:
                            raise
                if not postpones:
                    raise CaptureError("this needs nodes of known shapes, and got one whose size depends on values")
                return postpone(functools.partial(method, self), args, kwargs)
        except RushlightError as error:
            error.op = method.__name__.lstrip("_")
            raise

    return cast(_F, add)


def operation(method: _F) -> _F:
    """A method that only computes with its arguments, in the innermost graph. It also works on unsized nodes."""
    return _adding_nodes(method, postpones=True)


def structural(method: _F) -> _F:
    """A method that uses the graph itself, and so cannot wait until sizes are known."""
    return _adding_nodes(method, postpones=False)
