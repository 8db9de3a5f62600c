"""`backward` and `grad`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import using
from rushlight._core.tensor import Tensor
from rushlight._ops.copies import clone_as
from rushlight.autograd._engine import key_of, propagate
from rushlight.autograd._nodes import Edge
from rushlight.autograd._tape import edge_of

Tensors = Tensor | Iterable[Tensor]
OptionalTensors = Tensor | Iterable[Tensor | None] | None


def backward(
    tensors: Tensors,
    grad_tensors: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of `tensors` to `.grad` of each leaf that they depend on, or of only `inputs`."""
    owners = None if inputs is None else {key_of(_edge(each, "input")): each for each in _listed(inputs)}
    targets = None if owners is None else [_edge(each, "input") for each in owners.values()]
    found = _run(tensors, grad_tensors, targets, retain_graph, create_graph)
    with using(grad_enabled=create_graph):
        for edge, gradient in found:
            if gradient is not None:
                _accumulate(edge[0] if owners is None else owners[key_of(edge)], gradient, create_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: OptionalTensors = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of `outputs` with respect to each of `inputs`. No `.grad` changes, whatever `only_inputs` is."""
    if materialize_grads and allow_unused is False:
        raise ValueError("materialize_grads=True needs allow_unused to be True or left out")
    inputs = _listed(inputs)
    found = _run(outputs, grad_outputs, [_edge(each, "input") for each in inputs], retain_graph, create_graph)
    grads = [gradient for _, gradient in found]
    for index, (tensor, gradient) in enumerate(zip(inputs, grads, strict=True)):
        if gradient is None and materialize_grads:
            grads[index] = tensor.new_zeros(tensor.shape).requires_grad_(create_graph)
        elif gradient is None and not allow_unused:
            raise AutogradError(f"the outputs do not depend on input {index}; pass allow_unused=True to get None")
    return tuple(grads)


def _run(
    outputs: Tensors, seeds: OptionalTensors, targets: list[Edge] | None, retain_graph: bool | None, create_graph: bool
) -> list[tuple[Edge, Tensor | None]]:
    outputs = _listed(outputs)
    given = [None] * len(outputs) if seeds is None else _listed(seeds)
    if len(given) != len(outputs):
        raise AutogradError(f"got {len(given)} gradients for {len(outputs)} outputs")
    if targets == []:
        raise AutogradError("the list of inputs is empty")
    roots = [_edge(output, "output") for output in outputs]
    retain_graph = create_graph if retain_graph is None else retain_graph
    grads = list(map(_seed, outputs, given))
    return propagate(roots, grads, targets, retain_graph=retain_graph, create_graph=create_graph)


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _edge(tensor: Tensor, role: str) -> Edge:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"each {role} must be a tensor, got {type(tensor).__name__}")
    edge = edge_of(tensor)
    if edge is None:
        raise AutogradError(f"an {role} does not require grad and does not have a grad_fn")
    return edge


def _seed(output: Tensor, given: Tensor | None) -> Tensor:
    if given is None:
        if output.numel() != 1:
            raise AutogradError(f"a gradient is implied only for scalar outputs, got shape {tuple(output.shape)}")
        return output.new_ones(output.shape)
    if not isinstance(given, Tensor):
        raise TypeError(f"each gradient must be a tensor or None, got {type(given).__name__}")
    if given.shape != output.shape:
        raise AutogradError(f"got a gradient of shape {tuple(given.shape)} for an output of {tuple(output.shape)}")
    return given


def _accumulate(tensor: Tensor, gradient: Tensor, create_graph: bool) -> None:
    current = tensor.grad
    if current is None:
        tensor.grad = clone_as(gradient, tensor._layout.packed().strides)  # the gradient may be shared
    elif create_graph:
        tensor.grad = current + gradient
    else:
        current.add_(gradient)
