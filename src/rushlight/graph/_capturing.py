"""A call of a Python function, recorded as `compile` records it, as the nodes of a graph."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from rushlight._backends.placement import Placement
from rushlight._core import dtypes, generator, pytree
from rushlight._core.errors import ArgumentError, CaptureError, UnsupportedError
from rushlight._core.interpreters import is_capturing, undeferred, using
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._export.recording import named_tensors, positional_names
from rushlight._ir.passes import prune
from rushlight._ir.primitives import full
from rushlight._jit.module_wrapper import is_module
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.tracer import CallTracer, MemoryRegion
from rushlight.graph._programs import Program


def captured(new: Callable[[str], Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The graph of one call. `new` makes an empty one of a name."""
    if not callable(function):
        raise ArgumentError(f"expected a module or a function to capture, got {type(function).__name__}")
    if is_capturing():
        raise CaptureError("a call cannot be captured from inside a graph, or a compiled or transformed function")
    name = getattr(function, "__name__", type(function).__name__)
    given = [*zip(positional_names(function, len(args)), args, strict=True), *kwargs.items()]
    inputs = [pair for label, argument in given for pair in named_tensors(label, argument)]
    tracer, tree, results = _traced(name, function, args, kwargs)
    graph, names = new(name), dict(_names_in(function))
    nodes = {
        tracer.region_of(tensor).parameter: graph.argument(label, tensor.shape, tensor.dtype)
        for (label, _), tensor in zip(inputs, tracer.inputs, strict=False)
    }
    nodes |= {each.parameter: graph.constant(each.value, "float64") for each in tracer.scalar_inputs}
    for region in tracer.regions:
        if region.parameter not in nodes:
            whole, label = _whole(region), names.get(region.storage, f"state_{len(graph.store)}")
            nodes[region.parameter] = whole if region.storage in generator.STATES else graph.variable(label, whole)
    written = [region for region in tracer.regions if region.written]
    tracer.graph.outputs += [tracer.contents(region.cell) for region in written if region.cell]
    with using(tracer=graph._recorder), graph._recorder.whole_call():
        made = _program(tracer, graph)([nodes[at] for at in range(len(nodes))])
        for region, value in zip(written, made[results:], strict=True):
            node = nodes[region.parameter]
            if region.storage in generator.STATES:
                node.copy_(value.detach())
            else:
                graph._assigned(graph._variable(node), node, value.view(node.shape))
        remaining = iter(made)
        graph.outputs = pytree.tree_map(lambda each: next(remaining) if isinstance(each, Tensor) else each, tree)
        if not results:  # a run needs some node of the call, for the assignments to happen
            graph.outputs = full((), True, dtypes.bool)
    graph._outputs = [graph._recorder.value_of(each) for _, each in named_tensors("", graph.outputs)]
    return graph


def _traced(name: str, function: Any, args: Any, kwargs: Any) -> tuple[CallTracer, Any, int]:
    """The tracer, the result, and the number of tensors in that. The call gets copies, which share no memory."""

    def refuse(problem: Unreplayable) -> NoReturn:
        error = CaptureError(f"{name} cannot be captured as a graph: {problem.reason}")
        error.location = problem.location
        raise error

    def copied(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        return leaf.detach().contiguous().clone().requires_grad_(leaf.requires_grad)

    with undeferred():
        args, kwargs = pytree.tree_map(copied, (args, kwargs))
        tracer = CallTracer(name, [each for _, each in named_tensors("", (args, kwargs))], refuse)
        arguments = list(map(tracer.region_of, tracer.inputs))
        with tracer.watching():
            tree = function(*args, **kwargs)
            tracer.graph.outputs = [tracer.read(each) for _, each in named_tensors("", tree)]
    if tracer.problem is not None:
        refuse(tracer.problem)
    if any(region.written for region in arguments):
        refuse(Unreplayable("it writes to an argument; return the new value instead"))
    return tracer, tree, len(tracer.graph.outputs)


def _whole(region: MemoryRegion) -> Tensor:
    return make_tensor(region.storage, region.layout, region.start, region.storage.window(region.layout, region.start))


def _program(tracer: CallTracer, graph: Any) -> Program:
    """A trace does not tell what was detached, so a gradient of its results must raise, and not be zero."""

    def derive(*_: Any) -> NoReturn:
        raise UnsupportedError("a captured call has no gradients; take them inside it, or call the function on nodes")

    traced = prune(tracer.graph)
    reach = [frozenset(range(len(traced.parameters)))] * len(traced.outputs)
    return Program(traced, graph._recorder.sizes, Placement(), (), reach, 0, derive)


def _names_in(function: Any) -> Iterator[tuple[Storage, str]]:
    """For the weights of a module, or of those that a function names."""
    function = inspect.unwrap(getattr(function, "_orig_mod", function))
    reached = {"": getattr(function, "__self__", function)}
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        reached = {**variables.globals, **variables.nonlocals}
    tensors = {label: each for label, each in reached.items() if isinstance(each, Tensor)}
    for label, each in reached.items():
        if is_module(each):
            tensors.update((*each.named_parameters(label), *each.named_buffers(label)))
    yield from ((each._storage, label) for label, each in tensors.items())
