"""Tracing a model to a pure function of its inputs and weights, and refusing one that is more than that."""

from __future__ import annotations

import builtins
import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import pytree
from rushlight._core.errors import ArgumentError, CaptureError
from rushlight._core.generator import STATES
from rushlight._core.interpreters import Arguments, is_capturing, undeferred
from rushlight._core.layout import Layout, layout
from rushlight._core.location import Location, TracedLocation
from rushlight._core.op import Op
from rushlight._core.shown_sizes import shown
from rushlight._core.sizes import Dim, SizeScope, maximum, minimum
from rushlight._core.storage import Array, Storage
from rushlight._core.tensor import Tensor, adopt
from rushlight._export.coverage import Sizes
from rushlight._export.declared import Axes, Hint, Root, example_sizes
from rushlight._export.errors import call_location, refusal
from rushlight._export.value_sizes import give_size
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.passes import fingerprint, keep, live_nodes, prune, rewrite
from rushlight._jit.module_wrapper import CompiledModule, is_module
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.tracer import CallTracer
from rushlight._tracing.python_state import PythonState

_EVAL_HINT = "If a module does that in training mode, call its eval() first"
_replacing_builtins = threading.RLock()


class Weight(NamedTuple):
    name: str | None  # in the module that was exported
    values: Array


class Trace(NamedTuple):
    """The graph's parameters are the inputs and then the weights. The arrays are those of the example's call."""

    graph: Graph
    inputs: Sequence[Array]
    weights: Sequence[Weight]
    outputs: Sequence[Array]
    output_names: Sequence[str]
    sizes: Sizes


class _Call(NamedTuple):
    graph: Graph
    stored: Sequence[tuple[Storage, Layout]]  # for each parameter after the inputs
    results: Sequence[tuple[str, Tensor]]
    taken: Sequence[tuple[str, int]]

    @property
    def arrays(self) -> list[Array]:
        return [np.asarray(storage.window(whole, 0)) for storage, whole in self.stored]


class _ExportTracer(CallTracer):
    """Stops a call before it changes anything outside it."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        super().__init__("main", inputs, _refuse)
        self.taken: list[tuple[str, int]] = []  # what `size_from` has found

    def size_from(self, value: Tensor, name: str) -> int:
        """A positive int64 as a size, which the exported model takes from the tensor anew in each run."""
        self.taken.append((name, int(value._array)))
        return self.taken[-1][1]

    def _locate(self) -> Location | None:
        location = super()._locate()
        return call_location() if type(location) is TracedLocation else location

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


class _PlaceholderTracer(_ExportTracer):
    """Computes nothing. `later` has the numbers and sizes of the roots that `size_from` is to give."""

    def __init__(self, later: Sequence[tuple[int, int]]) -> None:
        super().__init__([])
        self.eager, self._later = False, iter(later)

    def size_from(self, value: Tensor, name: str) -> int:
        if (found := next(self._later, None)) is None:
            raise refusal("it packs more sequences at some sizes than for the example")
        give_size(value, found[0])
        return found[1]


def _refuse(problem: Unreplayable) -> None:
    raise refusal(problem.reason, problem.location)


class _ModelState:
    """The variables that a model names, and all the attributes of its modules, however they are reached."""

    def __init__(self, model: Any) -> None:
        self._named = PythonState(lambda: (model, model._forward_hooks))
        tables = [each for module in _modules_of(model) for each in (vars(module), module._buffers)]
        self._tables = [(table, dict(table)) for table in tables]

    def restore(self) -> None:
        self._named.restore()
        for table, items in self._tables:
            for name in table.keys() - items.keys():
                del table[name]
            table.update(items)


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
        self.arguments = [*zip(positional_names(self.model, len(args)), args, strict=True), *kwargs.items()]
        named = [each for name, argument in self.arguments for each in named_tensors(name, argument)]
        self.input_names = [name for name, _ in named]
        self.inputs: list[Array] = [tensor._array for _, tensor in named]
        self._left_behind: set[Storage] = set()

    def settled_trace(self, axes: Sequence[Axes] = ()) -> Trace:
        """A trace that the next call repeats, for every size of each input's dynamic `axes`."""
        roots = example_sizes(axes, [array.shape for array in self.inputs]) if axes else {}
        first, call = self._on_the_example(), self._on_the_example()  # the first may differ, by filling a cache
        if not (_same(first, call) or _same(call, self._on_the_example())):
            raise refusal("each call does something else: it keeps a count, or draws random numbers in Python or NumPy")
        roots |= {Root(f"{name}_{at}", hint=Hint.AUTO): size for at, (name, size) in enumerate(call.taken)}
        sizes = Sizes(roots, axes or [{} for _ in self.inputs])
        if roots:
            state = _ModelState(self.model)
            graph, labels = sizes.cover(functools.partial(self._on_placeholders, sizes, state))
            call = call._replace(graph=graph, stored=list[Any](labels)[len(self.inputs) :])
        names = self._weight_names()
        weights = [Weight(names.get(each), array) for (each, _), array in zip(call.stored, call.arrays, strict=True)]
        outputs = [np.array(tensor._array) for _, tensor in call.results]
        return Trace(call.graph, self.inputs, weights, outputs, [name for name, _ in call.results], sizes)

    def _on_the_example(self) -> _Call:
        """Call the model on copies of the inputs."""
        with undeferred():
            tensors = [adopt(array.copy(), layout(array.shape, like.dtype)) for array, like in self._given()]
            tracer = _ExportTracer(tensors)
            parameters = [tracer.graph.parameters[tracer.region_of(tensor).parameter] for tensor in tensors]
            call = self._traced(tracer, tensors, parameters, contextlib.nullcontext())
        self._left_behind |= tracer.left_behind()
        return call

    def _on_placeholders(
        self, declared: Sizes, state: _ModelState, scope: SizeScope, sizes: Sequence[int]
    ) -> tuple[Graph, list[Any]]:
        """Call the model on tensors with no memory, which may be of any size, and undo what it keeps of them."""
        size_of = dict(zip(declared.roots, sizes, strict=True))
        of_axes = {axis.root for axes in declared.axes for axis in axes.values()}
        tracer, tensors = _PlaceholderTracer(list(enumerate(sizes))[len(of_axes) :]), []
        for (array, like), axes in zip(self._given(), declared.axes, strict=True):
            dynamic = {at: axis.scale * size_of[axis.root] + axis.shift for at, axis in axes.items()}
            shape = tuple(dynamic.get(at, size) for at, size in enumerate(array.shape))
            tensors.append(tracer.argument(layout(shape, like.dtype)))
        try:
            with undeferred(), _extremes_of_sizes():
                call = self._traced(tracer, tensors, list(tracer.graph.parameters), shown(scope))
        finally:
            state.restore()
        return call.graph, [*range(len(tensors)), *call.stored]

    def _given(self) -> list[tuple[Array, Tensor]]:
        return list(zip(self.inputs, [leaf for leaf in self._leaves if isinstance(leaf, Tensor)], strict=True))

    def _traced(self, tracer: _ExportTracer, tensors: list[Tensor], parameters: list[Value], context: Any) -> _Call:
        remaining = iter(tensors)
        leaves = [
            next(remaining).requires_grad_(leaf.requires_grad) if isinstance(leaf, Tensor) else leaf
            for leaf in self._leaves
        ]
        args, kwargs = pytree.unflatten(self._structure, leaves)
        with tracer.watching():
            with context:
                returned = self.model(*args, **kwargs)
            results = _tensors_returned(returned)
            tracer.graph.outputs = [tracer.read(tensor) for _, tensor in results]
        if tracer.problem is not None:
            _refuse(tracer.problem)
        stored = [region for region in tracer.regions if region.leader is None]
        if any(region.storage in self._left_behind for region in stored):
            raise refusal("it keeps a tensor from one call for the next; pass that in and return the new one")
        if len(parameters) + len(stored) != len(tracer.graph.parameters):
            raise refusal("it reads a gradient or an optimizer's setting from before the call")

        graph = tracer.graph.copy()
        used = live_nodes(graph.nodes, graph.outputs, range(len(graph.nodes)))[1]
        stored = [region for region in stored if graph.parameters[region.parameter] in used]
        graph.parameters = [*parameters, *(graph.parameters[region.parameter] for region in stored)]
        return _Call(
            _for_inference(prune(graph)), [(each.storage, each.layout) for each in stored], results, tracer.taken
        )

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


def positional_names(model: Any, count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(model.forward if is_module(model) else model).parameters.values())
    except (TypeError, ValueError):  # it has no signature
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"input_{at}" if count > 1 else "input" for at in range(len(names), count))][:count]


@contextlib.contextmanager
def _extremes_of_sizes() -> Iterator[None]:
    """A context in which Python's `min` and `max` of sizes hold for all their values, and so leave no guard."""

    def extreme(builtin: Any, of_sizes: Any, *args: Any, **kwargs: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], (tuple, list)) else args
        kinds = set(map(type, items))
        if Dim in kinds and kinds <= {Dim, int} and len(items) > 1 and not kwargs:
            return functools.reduce(of_sizes, items)
        return builtin(*args, **kwargs)

    with _replacing_builtins:
        own = builtins.min, builtins.max
        builtins.min, builtins.max = functools.partial(extreme, min, minimum), functools.partial(extreme, max, maximum)
        try:
            yield
        finally:
            builtins.min, builtins.max = own


def _in_plain_containers(tree: Any) -> Any:
    """Any mapping as a dict, as the outputs of Hugging Face's models are, and any registered class as a list."""
    if isinstance(tree, Mapping):
        return {key: _in_plain_containers(each) for key, each in tree.items()}
    children, spec = pytree.flatten(tree, lambda each: each is not tree, registered=True)
    plain = [_in_plain_containers(each) for each in children] if spec is not None else children
    return plain if type(tree) in pytree.REGISTERED else pytree.unflatten(spec, plain)


def _tensors_returned(result: Any) -> list[tuple[str, Tensor]]:
    result = _in_plain_containers(result)
    for leaf in pytree.flatten(result)[0]:
        if leaf is not None and not isinstance(leaf, Tensor):
            raise refusal(f"it returns a value of type {type(leaf).__name__}; return only tensors and containers")
    if not (tensors := named_tensors("output", result)):
        raise refusal("it returns no tensor")
    return tensors


def _same(one: _Call, other: _Call) -> bool:
    if fingerprint(one.graph) != fingerprint(other.graph):
        return False
    return all(map(same_bits, one.arrays, other.arrays))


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
