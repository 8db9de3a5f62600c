"""Giving each node of a graph to an evaluator.

A node that goes to someone's kernel is rewritten to call it. What is left is one graph for a built-in evaluator, in
which those calls are host calls, inside loops too.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rushlight._backends.protocol import BuiltInEvaluator, Evaluator, ReferenceEvaluator, public_name
from rushlight._backends.registry import Choice, devices_of, is_same_device, ranked
from rushlight._core import dtypes
from rushlight._core.device import Device
from rushlight._core.errors import DeviceError, DTypeError, KernelError, RushlightError, ShapeError
from rushlight._core.interpreters import Arguments
from rushlight._core.op import KernelOp
from rushlight._core.promotion import can_cast
from rushlight._core.schema import Schema
from rushlight._core.storage import Array
from rushlight._ir import control, primitives
from rushlight._ir.graph import Graph, Node, Value, substituted
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import keep, prune, rewrite
from rushlight._tracing.decompose import decompose

_CONTROL = (control.call, control.cond, control.while_, control.unwind)
# These only hold or move values, so they need no evaluator on the device.
_MOVES = (primitives.constant.name, primitives.full.name, primitives.window.name, primitives.write.name, "_clone")


class Placement:
    """The evaluators of one device, in the order in which they are asked."""

    def __init__(self, device: Device, choice: Choice) -> None:
        self.device = device
        self._evaluators = [
            each for each in ranked(choice) if any(is_same_device(device, own) for own in devices_of([each]))
        ]
        self._chosen: dict[KernelOp, Evaluator | None] = {}

    @property
    def key(self) -> Hashable:
        """Equal for placements that give every node to the same kernel."""
        return self.device, Evaluator._revision, *self._evaluators

    def evaluator_of(self, op: KernelOp) -> Evaluator | None:
        if op not in self._chosen:
            able = (each for each in self._evaluators if op not in _CONTROL or isinstance(each, BuiltInEvaluator))
            self._chosen[op] = next((each for each in able if each._supports(op)), None)
        return self._chosen[op]

    def is_delegated(self, op: KernelOp) -> bool:
        evaluator = self.evaluator_of(op)
        return evaluator is not None and op not in _CONTROL and evaluator._has_kernel(op)

    def compiler_of(self, op: KernelOp) -> BuiltInEvaluator | None:
        evaluator = self.evaluator_of(op)
        compiles = isinstance(evaluator, BuiltInEvaluator) and evaluator.compiles and not self.is_delegated(op)
        return evaluator if compiles else None  # type: ignore[return-value]

    def delegate(self, graph: Graph) -> Graph:
        """The graph with calls of the registered kernels. It raises if a node has no evaluator."""

        def place(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
            evaluator = self.evaluator_of(node.op)
            if evaluator is None and node.op not in _CONTROL and node.op.name not in _MOVES:
                raise self._unplaced(node)
            if evaluator is None or not self.is_delegated(node.op):
                return keep(new, node, args)
            placed = Node(node.op, args, [result.type for result in node.results], node.location)
            call = _KernelCall(evaluator, placed)
            return new.append(_delegated, (call, tuple(placed.operands)), call.types, node.location)

        return rewrite(graph, place, self.delegate)

    def _unplaced(self, node: Node) -> DeviceError:
        names = ", ".join(repr(each.name) for each in self._evaluators) or "none"
        error = DeviceError(
            f"no evaluator supports the op {public_name(node.op)!r} on the device '{self.device}' "
            f"(evaluators for that device: {names})"
        )
        error.location = node.location
        return error


class PlacedGraph:
    """A graph that is ready to run."""

    def __init__(self, graph: Graph, placement: Placement) -> None:
        self._graph, self._placement = graph, placement
        placed = placement.delegate(graph)
        compiler = next(filter(None, map(placement.compiler_of, _ops_in(graph))), None)
        if compiler is not None:
            placed = placement.delegate(prune(decompose(graph, keeps=placement.is_delegated)))
        self._attempt = (compiler or ReferenceEvaluator)._prepare(placed)

    def __call__(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs, in fresh arrays."""
        outputs = self._attempt(inputs)
        if outputs is not None:
            return outputs
        # Native code knows only that a check failed. Interpreting finds which, on what value and from what line.
        return [np.array(output, order="C") for output in interpret(self._without_effects, inputs)]

    @functools.cached_property
    def _without_effects(self) -> Graph:
        return self._placement.delegate(_muted(self._graph))


def _ops_in(graph: Graph) -> set[KernelOp]:
    inner = (_ops_in(subgraph) for node in graph.nodes for subgraph in node.subgraphs)
    return {node.op for node in graph.nodes}.union(*inner)


def _muted(graph: Graph) -> Graph:
    def drop_effect(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        return () if node.op.has_effect and not node.results else keep(new, node, args)

    return rewrite(graph, drop_effect, _muted)


@dataclass(frozen=True, eq=False)
class _KernelCall:
    """One node on an evaluator's kernel, which is not trusted with memory or with the types of its results."""

    evaluator: Evaluator
    node: Node

    @property
    def types(self) -> tuple[Any, ...]:
        return tuple(result.type for result in self.node.results)

    def __call__(self, operands: Sequence[Array]) -> list[Array]:
        name = public_name(self.node.op)
        # Copies, because a kernel may keep what it is given, and a compiled graph reuses its memory.
        arrays = {value: np.array(array) for value, array in zip(self.node.operands, operands, strict=True)}
        try:
            return self._checked(self.evaluator.invoke(name, *substituted(self.node.args, arrays)))
        except RushlightError as error:
            error.op = name
            raise
        except Exception as error:
            located = _as_kernel_error(
                error, f"the kernel of {self.evaluator.name!r} raised {type(error).__name__}: {error}"
            )
            located.op = name
            raise located from error

    def _checked(self, returned: Any) -> list[Array]:
        types, who = self.types, f"the kernel of {self.evaluator.name!r}"
        results = [returned] if len(types) == 1 else () if returned is None else returned
        if not isinstance(results, (tuple, list)) or len(results) != len(types):
            raise ShapeError(f"{who} must give {len(types)} arrays, got {type(returned).__name__}")
        arrays = [np.asarray(result) for result in results]
        for result, array, expected in zip(results, arrays, types, strict=True):
            if array.dtype.kind in "OSU" or (array.dtype.kind == "c" and not expected.dtype.is_complex):
                raise DTypeError(
                    f"{who} must give an array of {expected}, got {type(result).__name__} of {array.dtype}"
                )
            if array.shape != expected.shape:
                raise ShapeError(f"{who} must give shape {expected.shape}, got {array.shape}")
            if not can_cast(dtypes.from_numpy(array.dtype), expected.dtype):
                raise DTypeError(f"{who} must give {expected.dtype}, got {array.dtype}")
        return arrays


def _as_kernel_error(error: Exception, message: str) -> KernelError:
    """An error with a line, which the `except` clauses for the original one still catch where Python allows that."""
    with contextlib.suppress(Exception):
        return type(KernelError.__name__, (KernelError, type(error)), {"__module__": KernelError.__module__})(message)
    return KernelError(message)


_delegated = KernelOp(
    Schema.parse("_delegated(Any call, Tensor[] operands) -> Tensor[]"),
    infer=lambda call, _: call.types,
    kernel=lambda call, operands: call(operands),
    doc=None,
)
_delegated.can_fail, _delegated.widens_halves = True, False
