"""The nodes of the tape."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from rushlight._core import version_counters
from rushlight._core.errors import AutogradError, CaptureError, UnsupportedError
from rushlight._core.hook_tables import Hook, RemovableHandle
from rushlight._core.interpreters import thread
from rushlight._core.layout import Layout
from rushlight._core.operand_views import is_outdated, taken_again
from rushlight._core.sizes import identical, is_same
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir.primitives import filled
from rushlight.autograd._hooks import WHOLE_NODE, Hooks
from rushlight.autograd._watching import anomalies, watch

Edge = tuple[Any, int]
"""Where a gradient goes: a node and which of its outputs, or a leaf tensor and 0."""
Gradients = Sequence[Tensor | None]
References = Sequence[weakref.ref[Tensor] | None]
FREED: Any = type(None)
"""Gives None when called, as a reference to a tensor that is gone does."""
Take = Callable[[], Any]
"""Gives the values that flattened nodes held, one at a time and in order."""
Flattened = tuple[Any, ...]
"""`(unflatten, *fields)`, such that `unflatten(edges, take, *fields)` makes a node again."""

# A node is made after those that its edges lead to, so descending numbers are an order to run them in.
sequence_numbers = itertools.count()


class GraphNode:
    """One step of the backward pass: the `grad_fn` that all the outputs of one call share."""

    __slots__ = (
        *("_edges", "_hooks", "_references", "_layouts", "_outputs", "_released", "_sequence"),
        *("_called", "__weakref__"),
    )
    _called: str  # the composite op that ends with this node, or else the op itself
    _is_reusable = False  # whether it saves nothing, and so can run again once released
    _takes_conditionals = False  # whether `_backward` may be given a `Conditional` for a gradient

    def __init__(self, edges: Sequence[Edge], layouts: Sequence[Layout]) -> None:
        self._edges = edges
        self._layouts = layouts  # of the outputs
        self._sequence = next(sequence_numbers)
        self._references: References = ()
        self._outputs: list[weakref.ref[Tensor] | None] = [None] * len(layouts)
        self._hooks: dict[int, Hooks] | None = None  # by output
        self._released = False
        if anomalies.enabled:
            anomalies.note_origin(self)

    def name(self) -> str:
        """What the node is called in printed tensors and in errors."""
        return type(self).__name__

    def __repr__(self) -> str:
        return f"<{self.name()} object at {id(self):#x}>"

    @property
    def function(self) -> Any:
        """What was called: a Function's class, or an op."""
        return None

    @property
    def context(self) -> Any:
        """The `ctx` of a Function's call, and otherwise None."""
        return None

    @property
    def _inputs(self) -> References:
        """With None for one that is no tensor, and empty if they are not known."""
        return self._references

    @property
    def inputs(self) -> tuple[Tensor | None, ...]:
        """The call's inputs, held weakly: None stands for one that was freed, or is no tensor."""
        return tuple(reference() if reference else None for reference in self._inputs)

    @property
    def outputs(self) -> tuple[Tensor | None, ...]:
        """The call's outputs, held weakly like `inputs`."""
        return tuple(reference() if reference else None for reference in self._outputs)

    @property
    def next_functions(self) -> tuple[tuple[GraphNode | None, int], ...]:
        """For each tensor input, the node that gets its gradient (None if it needs none) and as which output."""
        edges = [(AccumulateGrad(target) if isinstance(target, Tensor) else target, at) for target, at in self._edges]
        spread = zip(self._by_input(edges), self._inputs or edges, strict=True)
        return tuple(edge or (None, 0) for edge, tensor in spread if tensor is not None)

    def backward(self, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        """Run only this node: from a gradient or None for each output, to one for each input that needs it."""
        if len(grads) != len(self._layouts):
            raise AutogradError(f"{self.name()} has {len(self._layouts)} outputs, got {len(grads)} gradients")
        for grad, layout in zip(grads, self._layouts, strict=True):
            if grad is not None and not isinstance(grad, Tensor):
                raise TypeError(f"each gradient must be a tensor or None, got {type(grad).__name__}")
            if grad is not None and (layout is None or grad._layout.shape != layout.shape):
                raise AutogradError(f"{self.name()} got a {grad._layout} gradient for an output of {layout}")
        if all(grad is None for grad in grads):
            return self._by_input([None] * len(self._edges))
        sent = zip(self._backward(grads, [True] * len(self._edges)), self._edges, strict=True)
        return self._by_input([None if grad is None else fitted(grad, layout_at(edge), self) for grad, edge in sent])

    def release(self) -> None:
        """Free what was saved for the backward pass."""
        self._released = True

    def register_prehook(self, fn: Hook) -> RemovableHandle:
        """Call `fn(grad_outputs)` before the node runs. A tuple that it returns replaces those gradients."""
        return self._hooks_of(WHOLE_NODE).add(fn)

    def register_hook(self, fn: Hook) -> RemovableHandle:
        """Call `fn(grad_inputs, grad_outputs)` after the node runs. A tuple that it returns replaces `grad_inputs`."""
        return self._hooks_of(WHOLE_NODE).add(fn, after=True)

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        """Map a gradient for each output (None for zeros) to one for each edge, or None where not needed."""
        raise NotImplementedError

    @property
    def _is_self_contained(self) -> bool:
        """Whether `_backward` runs none of the user's code, and so depends only on what the node holds."""
        return False

    def _flatten(self, held: list[Any]) -> Flattened:
        """Append to `held` what may differ from call to call, and give the rest. Backward passes are compiled so.

        Each such value is a `Saved`, a tensor, a number or a container.
        """
        raise CaptureError("cannot be copied")

    def _certain_error(self) -> str | None:
        """What `_backward` is bound to raise, if that is known."""
        return self._released_error().args[0] if self._released and not self._is_reusable else None

    def _modified_error(self, held: Iterable[Any]) -> str | None:
        if any(type(each) is Saved and each._tensor._version != each._version for each in held):
            return f"a tensor that {self.name()} needs has been modified by an inplace operation"
        return None

    def _input_positions(self) -> Sequence[int]:
        """Which input each edge belongs to."""
        return range(len(self._edges))

    def _by_input(self, by_edge: Sequence[Any]) -> tuple[Any, ...]:
        found = dict(zip(self._input_positions(), by_edge, strict=True))
        return tuple(map(found.get, range(len(self._inputs or self._edges))))

    def _hooks_of(self, output: int) -> Hooks:
        if self._hooks is None:
            self._hooks = {}
        return self._hooks.setdefault(output, Hooks())

    def _filled(self, grads: Gradients) -> tuple[Any, ...]:
        """With zeros for None, unless the output was no tensor."""
        pairs = zip(grads, self._layouts, strict=True)
        return tuple(layout and filled(layout, 0) if grad is None else grad for grad, layout in pairs)

    def _released_error(self) -> AutogradError:
        return AutogradError(
            f"{self.name()} was already run and its saved tensors freed; "
            "pass retain_graph=True to go backward through a graph a second time"
        )


class AccumulateGrad(GraphNode):
    """Stands for the leaf `variable` in `next_functions`. The tape itself points straight at leaves."""

    __slots__ = ("variable",)
    variable: Tensor
    _living: ClassVar[weakref.WeakValueDictionary[int, AccumulateGrad]] = weakref.WeakValueDictionary()

    def __new__(cls, variable: Tensor) -> AccumulateGrad:
        return cls._living.setdefault(id(variable), super().__new__(cls))

    def __init__(self, variable: Tensor) -> None:
        super().__init__((), [variable._layout])
        self.variable = variable

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        self.variable.backward(grads[0])
        return ()

    def _hooks_of(self, output: int) -> Hooks:
        raise UnsupportedError("put the hook on the leaf, with register_hook or register_post_accumulate_grad_hook")


class Passage(GraphNode):
    """Passes a gradient on as it is."""

    __slots__ = ()
    _is_self_contained = _is_reusable = True

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        return grads

    def _flatten(self, held: list[Any]) -> Flattened:
        return (lambda edges, _, layouts: Passage(edges, layouts)), self._layouts


class ErrorNode(GraphNode):
    """Stands where no gradient can pass, and raises `message` if a backward pass gets there."""

    __slots__ = ("_message", "_name")

    def __init__(self, edges: Sequence[Edge], layout: Layout, name: str, message: str) -> None:
        super().__init__(edges, [layout])
        self._name, self._message = name, message

    def name(self) -> str:
        return self._name

    def _backward(self, grads: Gradients, needs: Sequence[bool]) -> Gradients:
        raise AutogradError(self._message)


def layout_at(edge: Edge) -> Layout:
    target, index = edge
    return target._layout if isinstance(target, Tensor) else target._layouts[index]


def fitted(grad: Any, layout: Layout, sender: GraphNode | None) -> Tensor:
    """Undo broadcasting, promotion and a change of device."""
    shape = grad._layout.shape
    if shape is not layout.shape and not identical(shape, layout.shape):
        trailing = zip(reversed(layout.shape), reversed(shape), strict=False)
        if len(shape) < layout.ndim or any(
            not is_same(wanted, 1) and wanted not in (size, 1) for wanted, size in trailing
        ):
            source = sender.name() if sender else "the caller"
            raise AutogradError(f"{source} gave a gradient of shape {shape} for a tensor of shape {layout.shape}")
        grad = grad.sum_to_size(layout.shape)
    if grad._layout.device is not layout.device:
        grad = grad.to(layout.device)
    if grad._layout.dtype is layout.dtype:
        return grad
    return (grad if layout.dtype.is_complex else grad.real).to(layout.dtype)


def attach(tensor: Tensor, node: GraphNode, index: int = 0) -> None:
    tensor._node, tensor._output_index, tensor._requires_grad = node, index, True
    node._outputs[index] = weakref.ref(tensor)


def without_history(tensor: Tensor) -> Tensor:
    """An alias that shares the version counter. No interpreter is told, since nothing is computed."""
    alias: Tensor = make_tensor(tensor._storage, tensor._layout, tensor._offset, tensor._window)
    alias._version_counter = tensor._version_counter
    if thread.observer is not None:
        thread.observer.aliased(alias, tensor)
    return alias


def _is_ordinary(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and tensor._storage.owner is None


class Saved:
    """A tensor that a node needs, which must not be written to in the meantime.

    One of the node's own outputs is kept without its history, which would be a reference cycle. So is an
    input that must keep its memory if its `.data` is assigned: then `output` is `~n`, for the node's edge n.
    """

    __slots__ = ("_output", "_tensor", "_version")

    def __init__(self, tensor: Tensor, output: int | None = None) -> None:
        self._tensor: Any = tensor if output is None else without_history(tensor)
        self._output = output
        self._version = tensor._version if version_counters.owed else tensor._version_counter[0]
        if watch.packer is not None and not thread.transforms:
            self._tensor = watch.packer(self._tensor)

    @staticmethod
    def restored(tensor: Tensor, output: int | None = None, version: int | None = None) -> Saved:
        """One for a node that is made again, which `saved_tensors_hooks` must not hear of a second time."""
        saved = Saved.__new__(Saved)
        saved._tensor, saved._output = tensor if output is None else without_history(tensor), output
        saved._version = tensor._version if version is None else version
        return saved

    @staticmethod
    def packed(stand_in: Any, output: int | None) -> Saved:
        """One that holds what a packer would give: something with a `_version` and an `unpacked()`."""
        saved = Saved.restored(stand_in)
        saved._output = output
        return saved

    def unpack(self, node: GraphNode) -> Tensor:
        tensor = self._tensor
        if tensor._version != self._version and not (watch.rereads_outside and _is_ordinary(tensor)):
            raise AutogradError(
                f"a {tensor._layout} tensor that {node.name()} needs has been modified by an inplace operation: "
                f"it is at version {tensor._version}, and was saved at version {self._version}"
            )
        if not isinstance(tensor, Tensor):
            tensor = tensor.unpacked()
        elif tensor._view is not None and is_outdated(tensor):
            tensor = taken_again(tensor._view.last_step.in_order(), tensor._view.base)
        if (output := self._output) is not None and thread.grad_enabled and tensor.dtype._is_inexact:
            return _with_history(tensor, (node, output) if output >= 0 else node._edges[~output])
        return tensor


def _with_history(values: Tensor, edge: Edge) -> Tensor:
    target = edge[0]
    if isinstance(target, Tensor):
        if target._storage is values._storage and target._layout is values._layout and target._offset == values._offset:
            return target
        edge = Passage([edge], [values._layout]), 0
    tensor = without_history(values)
    (tensor._node, tensor._output_index), tensor._requires_grad = edge, True
    return tensor
