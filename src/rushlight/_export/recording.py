"""Tracing a model to a pure function of its inputs and weights, and refusing one that is more than that."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import pytree
from rushlight._core.errors import ArgumentError, CaptureError, UnsupportedError
from rushlight._core.generator import STATES
from rushlight._core.interpreters import Arguments, is_capturing, undeferred
from rushlight._core.layout import layout
from rushlight._core.location import Location
from rushlight._core.op import Op
from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor, adopt
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.passes import fingerprint, keep, live_nodes, prune, rewrite
from rushlight._jit.module_wrapper import CompiledModule, is_module
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.tracer import CallTracer

_EVAL_HINT = "If a module does that in training mode, call its eval() first"


class Weight(NamedTuple):
    name: str | None  # in the module that was exported
    values: Array


class Trace(NamedTuple):
    """One call. The graph's parameters are the inputs and then the weights."""

    graph: Graph
    inputs: Sequence[Array]
    weights: Sequence[Weight]
    outputs: Sequence[Array]
    output_names: Sequence[str]


class _ExportTracer(CallTracer):
    """Stops a call before it changes anything outside it."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__("main", inputs, _refuse)

    def apply(self, op: Op, args: Arguments) -> Any:
        if self.problem is not None:  # the first error was caught
            _refuse(self.problem)
        return super().apply(op, args)

    def _write(self, op: Op, target: Tensor, source: Tensor) -> None:
        if target._storage in STATES:
            self.unreplayable(f"it draws random numbers; pass them as an input. {_EVAL_HINT}")
        if target._storage not in self.cells and self.region_of(target).leader is None:
            self.unreplayable(f"it writes to its own state; pass that in and return the new one. {_EVAL_HINT}")
        super()._write(op, target, source)

    def write_grad(self, tensor: Tensor, grad: Tensor | None) -> None:
        if self.is_outside(tensor) and isinstance(self.external(tensor).source, Tensor):
            self.unreplayable("it sets the .grad of a weight; use autograd.grad() instead of backward()")
        super().write_grad(tensor, grad)

    def assume(self, flag: Tensor) -> None:
        """One graph serves every input, so a gradient that does not exist is zeros."""

    def left_behind(self) -> set[Storage]:
        """The memory that outlives the call and holds something of its inputs."""
        given = [self.graph.parameters[each.parameter] for each in self.regions if each.leader is not None]
        dependent = set(given)
        for node in self.graph.nodes:
            if not dependent.isdisjoint(node.operands):
                dependent.update(node.results)
        made = {storage for storage, cell in self.cells.items() if cell.value in dependent}
        return made | {tensor._storage for tensor in self.inputs}


def _refuse(problem: Unreplayable) -> None:
    raise refusal(problem.reason, problem.location)


def refusal(reason: str, location: Location | None = None) -> CaptureError:
    error = CaptureError(f"the model cannot be exported, because {reason}")
    error.location = location or error.location
    return error


def missing(node: Node, lack: str) -> UnsupportedError:
    """The error for an op that an exporter has no form for. It names the op as users know it, and its line."""
    error = UnsupportedError(f"{node.op.known_as or node.op.name.lstrip('_')} {lack}")
    error.location = node.location or error.location
    return error


class Example:
    """A model and arguments for it. The tensors among those are the inputs, and all else is fixed."""

    def __init__(self, model: Callable[..., Any], args: Any, kwargs: Mapping[str, Any] | None = None) -> None:
        if not callable(model):
            raise ArgumentError(f"expected a module or a function to export, got {type(model).__name__}")
        if is_capturing():
            raise CaptureError("a model cannot be exported from inside a compiled or transformed function")
        self.model: Any = model._orig_mod if type(model) is CompiledModule and model._is_plain() else model
        for module in _modules_of(self.model):
            if hasattr(module, "has_uninitialized_params") and module.has_uninitialized_params():
                raise refusal(f"its {type(module).__name__} has no weights yet; call it once first")
        args, kwargs = args if type(args) is tuple else (args,), dict(kwargs or {})
        self._leaves, self._structure = pytree.flatten((args, kwargs))
        if any(isinstance(leaf, np.ndarray) for leaf in self._leaves):
            raise ArgumentError("a NumPy array would be fixed in the exported model; pass a tensor to make it an input")
        self.arguments = [*zip(_positional_names(self.model, len(args)), args, strict=True), *kwargs.items()]
        named = [each for name, argument in self.arguments for each in named_tensors(name, argument)]
        self.input_names = [name for name, _ in named]
        self.inputs: list[Array] = [tensor._array for _, tensor in named]
        self._left_behind: set[Storage] = set()

    def settled_trace(self) -> Trace:
        """A trace that the next call repeats. The first call may differ, by filling a cache."""
        first, second = self.trace(self.inputs), self.trace(self.inputs)
        if _same(first, second) or _same(second, self.trace(self.inputs)):
            return second
        raise refusal("each call does something else: it keeps a count, or draws random numbers in Python or NumPy")

    def trace(self, arrays: Sequence[Array]) -> Trace:
        """Call the model on copies of these inputs."""
        remaining = iter(arrays)
        leaves = [_like(leaf, next(remaining)) if isinstance(leaf, Tensor) else leaf for leaf in self._leaves]
        args, kwargs = pytree.unflatten(self._structure, leaves)
        with undeferred():
            tracer = _ExportTracer([leaf for leaf in leaves if isinstance(leaf, Tensor)])
            regions = [tracer.region_of(tensor) for tensor in tracer.inputs]
            with tracer.watching():
                results = _tensors_returned(self.model(*args, **kwargs))
                tracer.graph.outputs = [tracer.read(tensor) for _, tensor in results]
            if tracer.problem is not None:
                _refuse(tracer.problem)
        stored = [region for region in tracer.regions if region.leader is None]
        if any(region.storage in self._left_behind for region in stored):
            raise refusal("it keeps a tensor from one call for the next; pass that in and return the new one")
        if len(regions) + len(stored) != len(tracer.graph.parameters):
            raise refusal("it reads a gradient or an optimizer's setting from before the call")
        self._left_behind |= tracer.left_behind()

        graph, names = tracer.graph.copy(), self._weight_names()
        used = live_nodes(graph.nodes, graph.outputs, range(len(graph.nodes)))[1]
        stored = [region for region in stored if graph.parameters[region.parameter] in used]
        graph.parameters = [graph.parameters[region.parameter] for region in (*regions, *stored)]
        weights = [Weight(names.get(each.storage), np.asarray(each.storage.window(each.layout, 0))) for each in stored]
        outputs = [np.array(tensor._array) for _, tensor in results]
        return Trace(_for_inference(prune(graph)), arrays, weights, outputs, [name for name, _ in results])

    def _weight_names(self) -> dict[Storage, str]:
        if not is_module(self.model):
            return {}
        named = (*self.model.named_buffers(), *self.model.named_parameters())
        return {tensor._storage: name for name, tensor in named}


@contextlib.contextmanager
def evaluating(model: Any) -> Iterator[None]:
    """Put a module in evaluation mode for a while."""
    modes = [(module, module.training) for module in _modules_of(model)]
    if not any(training for _, training in modes):
        yield
        return
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:  # parents come before their children
            if module.training != training:
                module.train(training)


def _modules_of(model: Any) -> list[Any]:
    return list(model.modules()) if is_module(model) else []


def named_tensors(name: str, tree: Any) -> list[tuple[str, Tensor]]:
    """The tensors in nested containers, each named by the way to it."""

    def paths(prefix: str, spec: pytree.Spec) -> list[str]:
        if spec is None:
            return [prefix]
        kind, keys, children = spec
        keys = keys or getattr(kind, "_fields", None) or tuple(range(len(children)))
        return [path for key, child in zip(keys, children, strict=True) for path in paths(f"{prefix}_{key}", child)]

    leaves, spec = pytree.flatten(tree)
    return [(path, leaf) for path, leaf in zip(paths(name, spec), leaves, strict=True) if isinstance(leaf, Tensor)]


def _positional_names(model: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(model.forward if is_module(model) else model).parameters.values())
    except (TypeError, ValueError):  # it has no signature
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"input_{at}" if count > 1 else "input" for at in range(len(names), count))][:count]


def _like(example: Tensor, array: Array) -> Tensor:
    return adopt(array.copy(), layout(array.shape, example.dtype)).requires_grad_(example.requires_grad)


def _tensors_returned(result: Any) -> list[tuple[str, Tensor]]:
    for leaf in pytree.flatten(result)[0]:
        if leaf is not None and not isinstance(leaf, Tensor):
            raise refusal(f"it returns a value of type {type(leaf).__name__}; return only tensors and containers")
    if not (tensors := named_tensors("output", result)):
        raise refusal("it returns no tensor")
    return tensors


def _same(one: Trace, other: Trace) -> bool:
    if fingerprint(one.graph) != fingerprint(other.graph):
        return False
    return all(same_bits(a.values, b.values) for a, b in zip(one.weights, other.weights, strict=True))


def same_bits(one: Array, other: Array) -> bool:
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return (one.ctypes.data, one.strides) == (other.ctypes.data, other.strides) or one.tobytes() == other.tobytes()


def _for_inference(graph: Graph) -> Graph:
    """Spare each recurrent layer the stacks that it would fill for a backward pass which never comes."""
    used = {*graph.outputs, *(operand for node in graph.nodes for operand in node.operands)}

    def trim(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        if node.op.for_inference is not None:
            simpler, count = node.op.for_inference(*args)
            if used.isdisjoint(node.results[count:]):
                types = [result.type for result in node.results[:count]]
                return (*new.append(node.op, simpler, types, node.location), *node.results[count:])
        return keep(new, node, args)

    return rewrite(graph, trim, _for_inference)
