"""A call of a Python function, recorded as `compile` records it, as the nodes of a graph."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn

from rushlight._backends.placement import Placement
from rushlight._core import dtypes, generator, pytree
from rushlight._core.errors import ArgumentError, CaptureError, UnsupportedError
from rushlight._core.interpreters import is_capturing, undeferred, using
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._export.recording import named_tensors, positional_names
from rushlight._ir.passes import fingerprint, prune
from rushlight._ir.primitives import full
from rushlight._jit.module_wrapper import is_module
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.tracer import CallTracer, MemoryRegion
from rushlight._tracing.tracer import run_of, whole_of
from rushlight.graph._programs import Program


class _Call(NamedTuple):
    """The outputs of the tracer's graph are the result's tensors, and then the new contents of what was written."""

    tracer: CallTracer
    result: Any
    arguments: list[int]  # their parameters


def captured(new: Callable[[str], Any], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The graph of a call that repeats the one before it. `new` makes an empty one of a name."""
    if not callable(function):
        raise ArgumentError(f"expected a module or a function to capture, got {type(function).__name__}")
    if is_capturing():
        raise CaptureError("a call cannot be captured from inside a graph, or a compiled or transformed function")
    name = getattr(function, "__name__", type(function).__name__)
    given = [*zip(positional_names(function, len(args)), args, strict=True), *kwargs.items()]
    inputs = [pair for label, argument in given for pair in named_tensors(label, argument)]
    tracer, tree, arguments = _repeated(name, function, args, kwargs)
    graph, named = new(name), _named_in(function, dict(given))
    nodes = {
        at: graph.argument(label, each.shape, each.dtype) for at, (label, each) in zip(arguments, inputs, strict=True)
    }
    nodes |= {each.parameter: graph.constant(each.value, "float64") for each in tracer.scalar_inputs}
    filling = {each._storage: (label, each) for label, each in named if _fills_its_storage(each)}
    layouts = {}  # of the tensors that variables stand for, whose elements may be in another order in memory
    for region in tracer.regions:
        if region.storage in generator.STATES:
            nodes[region.parameter] = _whole(region)
        elif region.parameter not in nodes:
            label, tensor = filling.get(region.storage) or (f"state_{len(graph.store)}", _whole(region))
            nodes[region.parameter], layouts[region.parameter] = graph.variable(label, tensor), tensor._layout
    written = [region for region in tracer.regions if region.written]
    results = len(tracer.graph.outputs) - len(written)
    with using(tracer=graph._recorder), graph._recorder.whole_call():
        operands = [
            nodes[at].permute(layouts[at].order).reshape(parameter.shape) if at in layouts else nodes[at]
            for at, parameter in enumerate(tracer.graph.parameters)
        ]
        made = _program(tracer, graph)(operands)
        for region, value in zip(written, made[results:], strict=True):
            node = nodes[region.parameter]
            if region.storage in generator.STATES:
                node.copy_(value.detach())
            else:
                new_value = value.detach().as_strided(node.shape, layouts[region.parameter].strides)
                graph._assigned(graph._variable(node), node, new_value)
        remaining = iter(made)
        graph.outputs = pytree.tree_map(lambda each: next(remaining) if isinstance(each, Tensor) else each, tree)
        if not results:  # a run needs some node of the call, for the assignments to happen
            graph.outputs = full((), True, dtypes.bool)
    graph._outputs = [graph._recorder.value_of(each) for _, each in named_tensors("", graph.outputs)]
    return graph


def _repeated(name: str, function: Any, args: Any, kwargs: Any) -> _Call:
    """One call does not tell whether the next would do the same, as each run of the graph will."""

    def refuse(problem: Unreplayable) -> NoReturn:
        error = CaptureError(f"{name} cannot be captured as a graph: {problem.reason}")
        error.location = problem.location
        raise error

    traced = functools.partial(_traced, name, function, args, kwargs, refuse)
    first, second = traced(), traced()
    if _difference(second, first) is None:
        return second
    third = traced()  # since the first may only have set things up
    if (problem := _difference(third, second)) is not None:
        refuse(problem)
    return third


def _difference(call: _Call, earlier: _Call) -> Unreplayable | None:
    def key(tracer: CallTracer) -> Any:
        return fingerprint(tracer.graph), [each.value for each in tracer.scalar_inputs]

    if key(call.tracer) != key(earlier.tracer):
        return Unreplayable("its ops or their constants differ from call to call; keep what changes in a tensor")
    before = {region.parameter: region.storage for region in earlier.tracer.regions}
    for each in call.tracer.externals.values():
        at = each.region.parameter
        if at not in call.arguments and each.region.storage is not before.get(at):
            reason = "it uses another tensor on each call; update a tensor in place, and do not rebind its name"
            return Unreplayable(reason, each.location)
    return None


def _traced(name: str, function: Any, args: Any, kwargs: Any, refuse: Callable[[Unreplayable], NoReturn]) -> _Call:
    """The call gets copies, which share no memory."""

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
    tracer.graph.outputs += [tracer.contents(each.cell) for each in tracer.regions if each.cell and each.written]
    return _Call(tracer, tree, [region.parameter for region in arguments])


def _fills_its_storage(tensor: Tensor) -> bool:
    own = tensor._layout
    return own.dense and whole_of(tensor._storage, own) is run_of(own.numel, own.dtype, own)


def _whole(region: MemoryRegion) -> Tensor:
    return make_tensor(region.storage, region.layout, region.start, region.storage.window(region.layout, region.start))


def _program(tracer: CallTracer, graph: Any) -> Program:
    """A trace does not tell what was detached, so a gradient of its results must raise, and not be zero."""

    def derive(*_: Any) -> NoReturn:
        raise UnsupportedError("a captured call has no gradients; take them inside it, or call the function on nodes")

    traced = prune(tracer.graph)
    reach = [frozenset(range(len(traced.parameters)))] * len(traced.outputs)
    return Program(traced, graph._recorder.sizes, Placement(), (), reach, 0, derive)


def _named_in(function: Any, arguments: dict[str, Any]) -> Iterator[tuple[str, Tensor]]:
    """The weights of a module, or of those that a function names or is given."""
    function = inspect.unwrap(getattr(function, "_orig_mod", function))
    reached = {"": getattr(function, "__self__", function)}
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        reached = {**variables.globals, **variables.nonlocals}
    for label, each in (reached | arguments).items():
        if isinstance(each, Tensor):
            yield label, each
        elif is_module(each):
            yield from (*each.named_parameters(label), *each.named_buffers(label))
