"""The attributes and methods that autograd gives to Tensor."""

from __future__ import annotations

import weakref

from rushlight._core import observers
from rushlight._core.device import META
from rushlight._core.errors import AutogradError
from rushlight._core.hook_tables import Hook, RemovableHandle
from rushlight._core.interpreters import thread
from rushlight._core.methods import method, query
from rushlight._core.tensor import Tensor
from rushlight.autograd import _backward
from rushlight.autograd._hooks import Hooks
from rushlight.autograd._nodes import GraphNode
from rushlight.autograd._requests import check_grad
from rushlight.autograd._tape import edge_of, retainer_of


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Set whether gradients are computed for this tensor."""
    if not isinstance(requires_grad, bool):
        raise AutogradError(f"requires_grad must be a bool, got {type(requires_grad).__name__}")
    if requires_grad == self.requires_grad:
        return self
    if not self.is_leaf:
        raise AutogradError("only a leaf's requires_grad can change; use detach() to drop a result's history")
    if not self.dtype._is_inexact:
        raise AutogradError(f"only floating-point tensors and complex ones can require gradients, got {self.dtype}")
    observers.restructure(self)
    self._requires_grad, self._view = requires_grad, None
    return self


def requires_grad(self: Tensor) -> bool:
    """Whether gradients are computed for this tensor."""
    view = self._view
    if view is None or self._requires_grad:
        return self._requires_grad
    return view.base._requires_grad and (view.tracked or (view.base_node is None and view.base._node is not None))


def grad_fn(self: Tensor) -> GraphNode | None:
    """The node of the tape that made this tensor."""
    return self._node if self.requires_grad and edge_of(self) else None


def is_leaf(self: Tensor) -> bool:
    """Whether the tensor has no history."""
    return self.grad_fn is None


def grad(self: Tensor) -> Tensor | None:
    """What `backward` has accumulated, or None."""
    if thread.observer is not None:
        thread.observer.read_grad(self)
    observers.gradient_user = None
    return self._grad


def _set_grad(self: Tensor, grad: Tensor | None = None) -> None:
    if grad is not None:
        check_grad(self, grad)
    if thread.observer is not None:
        thread.observer.write_grad(self, grad)
    observers.gradient_user = None
    self._grad = grad


def data(self: Tensor) -> Tensor:
    """An alias that autograd knows nothing of: writes to it are neither recorded nor detected."""
    alias: Tensor = self.detach()
    alias._version_counter = [0]
    return alias


def _set_data(self: Tensor, data: Tensor) -> None:
    if not isinstance(data, Tensor):
        raise TypeError(f"data must be a tensor, got {type(data).__name__}")
    if self._requires_grad and not data.dtype._is_inexact:
        raise AutogradError(f"the data of a tensor that requires grad must be floating-point, got {data.dtype}")
    if data.device is not self.device and META in (data.device, self.device):
        raise AutogradError(f"the data of a tensor on {self.device} cannot be set to one on {data.device}")
    data = data.detach()
    if data._storage is self._storage and data._layout is self._layout and data._offset == self._offset:
        return  # the assignment that ends `p.data -= step`
    observers.restructure(self)
    self._point_at(data)
    self._view = None


@method
def detach_(self: Tensor) -> Tensor:
    """Drop this tensor's history, making it a leaf."""
    if self._view is not None:
        raise AutogradError("a view cannot be detached in place; use detach()")
    if self._requires_grad:
        observers.restructure(self)
    if hooks := retainer_of(self):
        hooks.retainer = None
    self._node, self._requires_grad = None, False
    return self


@method
def backward(
    self: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: _backward.Tensors | None = None,
) -> None:
    """Add this tensor's gradient to `.grad` of each leaf that it depends on."""
    _backward.backward(self, gradient, retain_graph, create_graph, inputs=inputs)


@method
def register_hook(self: Tensor, hook: Hook) -> RemovableHandle:
    """Call `hook(grad)` whenever this tensor's gradient is computed. A tensor that it returns replaces the gradient."""
    return _add_hook(self, hook, after=False)


@method
def register_post_accumulate_grad_hook(self: Tensor, hook: Hook) -> RemovableHandle:
    """Call `hook(tensor)` whenever a backward pass has updated this leaf's `.grad`."""
    if not self.is_leaf:
        raise AutogradError("only a leaf accumulates its gradient; use register_hook()")
    return _add_hook(self, hook, after=True)


def _add_hook(tensor: Tensor, hook: Hook, after: bool) -> RemovableHandle:
    if not callable(hook):
        raise TypeError(f"a hook must be callable, got {type(hook).__name__}")
    edge = edge_of(tensor)
    if edge is None:
        raise AutogradError("cannot register a hook on a tensor that does not require grad")
    if edge[0] is not tensor:
        return edge[0]._hooks_of(edge[1]).add(hook)
    observers.restructure(tensor)
    tensor._hooks = tensor._hooks or Hooks()
    return tensor._hooks.add(hook, after=after, leaf=tensor)


@method
def retain_grad(self: Tensor) -> None:
    """Let backward passes fill `.grad` of this result, as they do for a leaf."""
    edge = edge_of(self)
    if edge is None:
        raise AutogradError("cannot retain the gradient of a tensor that does not require grad")
    if edge[0] is not self:
        edge[0]._hooks_of(edge[1]).retainer = weakref.ref(self)


def retains_grad(self: Tensor) -> bool:
    """Whether `retain_grad` was called on this result."""
    return retainer_of(self) is not None


query(property(retains_grad))
query(property(requires_grad, requires_grad_))  # type: ignore[arg-type]
query(property(grad_fn))
query(property(is_leaf))
query(property(grad, _set_grad, _set_grad))
method(property(data, _set_data))
