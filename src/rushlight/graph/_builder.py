"""What all the methods that add nodes share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rushlight._core import pytree
from rushlight._core.errors import CaptureError, RushlightError
from rushlight._core.interpreters import using
from rushlight._core.op import tracer_for
from rushlight._core.tensor import Tensor
from rushlight.graph._recording import GraphRecorder

_F = TypeVar("_F", bound=Callable[..., Any])


class Builder:
    """The base of the classes that give `Graph` its families of methods."""

    _recorder: GraphRecorder

    def _innermost(self, operands: list[Any]) -> Any:
        """Of this graph, those of the operands, and a function that is being traced within them."""
        own, nodes = self._recorder, [each for each in operands if isinstance(each, Tensor)]
        own.check_open()
        for node in nodes:
            owner = node._storage.owner
            if isinstance(owner, GraphRecorder) and not (owner.is_within(own) or own.is_within(owner)):
                raise CaptureError(
                    f"a node of {owner.graph.name!r} cannot be used in {own.graph.name!r}, a different graph"
                )
        tracer = tracer_for(nodes)
        return own if tracer is None or tracer.serial < own.serial else tracer


def operation(method: _F) -> _F:
    """A method that adds nodes to the innermost graph."""

    @functools.wraps(method)
    def add(self: Builder, *args: Any, **kwargs: Any) -> Any:
        try:
            with using(tracer=self._innermost(pytree.flatten((args, kwargs))[0])), self._recorder.root.one_call():
                return method(self, *args, **kwargs)
        except RushlightError as error:
            error.op = method.__name__.lstrip("_")
            raise

    return cast(_F, add)
