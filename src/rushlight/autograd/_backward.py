"""`backward` and `grad`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from rushlight._core.call_hook import overridable
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import thread, using
from rushlight._core.tensor import Tensor
from rushlight.autograd._conditional import Conditional, or_zeros, settled
from rushlight.autograd._engine import Key, key_of, propagate, reachable
from rushlight.autograd._nodes import Edge
from rushlight.autograd._requests import accumulate
from rushlight.autograd._tape import edge_of
from rushlight.autograd._transforms.batching import Batching
from rushlight.autograd._transforms.dual_level import DualLevel
from rushlight.autograd._transforms.reverse import edges_within
from rushlight.autograd._watching import watch

Tensors = Tensor | Iterable[Tensor]
OptionalTensors = Tensor | Iterable[Tensor | None] | None
_Edges = Mapping[int, Edge | None] | None  # those of a transform's own tape, by the id of their tensor
_Reached = list[tuple[Edge, Any]]


@overridable
def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to `.grad` of each leaf that they depend on, or of only `inputs`."""
    targets = None
    if inputs is not None:
        inputs = _listed(inputs.values() if isinstance(inputs, Mapping) else inputs)
        targets = [_edge(each, "input") for each in inputs]
        for each in inputs:
            each.retain_grad()  # which is how a result gets a `.grad`
    if level := _dual_level_of(tensors := _listed(tensors), grad_tensors := _seeds(tensors, grad_tensors)):
        found = _run_dual(level, tensors, grad_tensors, inputs, retain_graph, create_graph)
        _then_last_calls(_store_duals, level, found, create_graph)
    else:
        _then_last_calls(_run_and_store, tensors, grad_tensors, targets, retain_graph, create_graph)


def _run_and_store(
    outputs: Tensors, seeds: OptionalTensors, targets: list[Edge] | None, retain_graph: bool | None, create_graph: bool
) -> None:
    _store(_run(outputs, seeds, targets, retain_graph, create_graph, stores=True), create_graph)


def _then_last_calls(function: Callable[..., Any], *args: Any) -> Any:
    outer = watch.last_calls
    last_calls = watch.last_calls = {} if outer is None else outer
    try:
        result = function(*args)
    finally:
        watch.last_calls = outer
    for call in last_calls if outer is None else ():
        call()
    return result


def after_backward(call: Callable[[], None]) -> None:
    """From a hook, ask for one call once every gradient is computed and stored, however many hooks ask for it."""
    assert watch.last_calls is not None
    watch.last_calls[call] = None


def _store(found: dict[Key, tuple[Any, Tensor]], create_graph: bool) -> None:
    alone = object()  # has as many references as a gradient that nothing else refers to
    with using(grad_enabled=create_graph):
        for key in list(found):
            leaf, gradient = found.pop(key)  # each is freed as soon as it is stored
            if isinstance(leaf, Tensor):
                is_given = sys.getrefcount(gradient) == sys.getrefcount(alone)  # before it is an argument too
                accumulate(leaf, gradient, is_given)
                for hook in list(leaf._hooks.after.values()) if leaf._hooks else ():
                    hook(leaf)


@overridable
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    is_grads_batched: bool = False,
    materialize_grads: bool = False,
) -> Any:
    """The gradient of `outputs` with respect to each of `inputs`. No `.grad` changes, whatever `only_inputs` is.

    They come as a tuple, or as a dict if `inputs` is one. With `is_grads_batched`, `grad_outputs` and the gradients
    have a further first dimension, which is mapped over.
    """
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    names = list(inputs) if isinstance(inputs, Mapping) else None
    inputs = _listed(inputs.values() if isinstance(inputs, Mapping) else inputs)
    outputs = _listed(outputs)
    known = edges_within(outputs, inputs, create_graph)
    seeds = _seeds(outputs, grad_outputs)
    if not is_grads_batched and (level := _dual_level_of(outputs, seeds)):
        targets = [_edge(level.inner(each), "input") for each in inputs]
        found = _run_dual(level, outputs, seeds, inputs, retain_graph, create_graph)
    else:
        targets = [_edge(each, "input", known) for each in inputs]
        run = _run_batched if is_grads_batched else _run
        found = _then_last_calls(run, outputs, seeds, targets, retain_graph, create_graph, known, materialize_grads)
    grads = [found[key][1] if key in found else None for key in map(key_of, targets)]
    for index, (tensor, gradient) in enumerate(zip(inputs, grads, strict=True)):
        if gradient is None and materialize_grads:
            grads[index] = tensor.new_zeros(tensor.shape).requires_grad_(create_graph)
        elif gradient is None and not allow_unused:
            raise AutogradError(f"the outputs do not depend on input {index}; pass allow_unused=True to get None")
    return tuple(grads) if names is None else dict(zip(names, grads, strict=True))


def _run_batched(outputs: Tensors, seeds: OptionalTensors, *options: Any) -> dict[Key, tuple[Any, Tensor]]:
    batches = tuple(_listed([None] if seeds is None else seeds))
    sizes = {len(batch) if isinstance(batch, Tensor) and batch.ndim else None for batch in batches}
    if len(sizes) != 1 or (size := sizes.pop()) is None:
        raise AutogradError("is_grads_batched=True needs a gradient for each output, all with one first dimension")
    level = Batching(size)
    with level.entered():
        found = _run(outputs, level.batched(batches), *options)
    return {key: (target, level.stacked(gradient)) for key, (target, gradient) in found.items()}


def _dual_level_of(outputs: list[Tensor], seeds: list[Tensor | None]) -> DualLevel | None:
    level = thread.transforms[-1] if thread.transforms else None
    return level if type(level) is DualLevel and level.varies((*outputs, *seeds)) else None


def _run_dual(
    level: DualLevel,
    outputs: list[Tensor],
    seeds: list[Tensor | None],
    inputs: list[Tensor] | None,
    retain_graph: bool | None,
    create_graph: bool,
) -> dict[Key, tuple[Any, Tensor]]:
    """`_run` for outputs that have tangents. The gradients have them too."""
    grads = tuple(map(_seed, outputs, seeds))
    with level.suspended():
        values = level.inner(tuple(outputs))
        if inputs is None:
            ends = reachable([_edge(each, "output") for each in values])[1]
            inputs = [leaf for leaf, _ in ends if leaf._requires_grad]
        targets = [_edge(level.inner(each), "input") for each in inputs]
        tangents = level.gradient_tangents(outputs, grads, inputs, create_graph)
        found = _run(values, level.inner(grads), targets, retain_graph, create_graph)
        return {key: (target, level.dual(gradient, tangents[key])) for key, (target, gradient) in found.items()}


def _store_duals(level: DualLevel, found: dict[Key, tuple[Any, Tensor]], create_graph: bool) -> None:
    with level.suspended(), using(grad_enabled=create_graph):
        for key, (leaf, gradient) in found.items():
            if isinstance(leaf, Tensor):
                terms = [gradient] if leaf._overwrites_grad else [gradient, leaf.grad]
                tangents = [level.tangent(each) for each in terms if level.varies(each)]
                leaf.grad = level.inner(leaf.grad)
                _store({key: (leaf, level.inner(gradient))}, create_graph)
                if tangents and leaf.grad is not None:
                    leaf.grad = level.dual(leaf.grad, sum(tangents))


def _run(
    outputs: Tensors,
    seeds: OptionalTensors,
    targets: list[Edge] | None,
    retain_graph: bool | None,
    create_graph: bool,
    known: _Edges = None,
    materializes: bool = False,
    stores: bool = False,
) -> dict[Key, tuple[Any, Tensor]]:
    """Each target that the pass reached, with its gradient. If it `stores`, an error keeps those that are complete."""

    def keep(complete: _Reached) -> None:
        _store(_finished(complete, create_graph, materializes), create_graph)

    outputs = _listed(outputs)
    given = _seeds(outputs, seeds)
    if targets == []:
        raise AutogradError("the list of inputs is empty")
    roots = [_edge(output, "output", known) for output in outputs]
    retain_graph = create_graph if retain_graph is None else retain_graph
    grads = list(map(_seed, outputs, given))
    outer, watch.has_targets = watch.has_targets, targets is not None
    try:
        reached = propagate(
            roots,
            grads,
            targets,
            retain_graph=retain_graph,
            create_graph=create_graph,
            keeps_flags=True,
            on_error=keep if stores else None,
        )
    finally:
        watch.has_targets = outer
    return _finished(reached, create_graph, materializes)


def _finished(reached: _Reached, create_graph: bool, materializes: bool) -> dict[Key, tuple[Any, Tensor]]:
    """The gradients that exist, after their leaves' hooks."""
    found = {}
    for edge, gradient in reached:
        target = edge[0]
        if type(gradient) is Conditional:
            with using(grad_enabled=create_graph, autocast=None):
                gradient = or_zeros(gradient if materializes and target._hooks is None else settled(gradient))
        if gradient is not None and (key := (id(target), edge[1])) not in found:
            if target._hooks is not None and isinstance(target, Tensor):
                with using(grad_enabled=create_graph):
                    gradient = target._hooks.filter(gradient)
            found[key] = target, gradient
    return found


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _edge(tensor: Tensor, role: str, known: _Edges = None) -> Edge:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"each {role} must be a tensor, got {type(tensor).__name__}")
    edge = edge_of(tensor) if known is None else known[id(tensor)]
    if edge is None:
        raise AutogradError(f"an {role} does not require grad and does not have a grad_fn")
    return edge


def _seeds(outputs: list[Tensor], seeds: OptionalTensors) -> list[Tensor | None]:
    given = [None] * len(outputs) if seeds is None else _listed(seeds)
    if len(given) != len(outputs):
        raise AutogradError(f"got {len(given)} gradients for {len(outputs)} outputs")
    return given


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        if output.numel() != 1:
            raise AutogradError(f"a gradient is implied only for scalar outputs, got shape {tuple(output.shape)}")
        if output.dtype.is_complex:
            raise AutogradError(f"a gradient is implied only for real scalar outputs, got {output.dtype}")
        return output.new_ones(output.shape)
    if not isinstance(given, Tensor):
        raise TypeError(f"each gradient must be a tensor or None, got {type(given).__name__}")
    if given.shape != output.shape:
        raise AutogradError(f"got a gradient of shape {tuple(given.shape)} for an output of {tuple(output.shape)}")
    if given.dtype.is_complex != output.dtype.is_complex:
        raise AutogradError(f"got a gradient of {given.dtype} for an output of {output.dtype}")
    return given
