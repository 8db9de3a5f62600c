"""The attributes and methods that autograd gives to Tensor."""

from __future__ import annotations

from rushlight._core import guards
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import thread
from rushlight._core.methods import method
from rushlight._core.tensor import Tensor
from rushlight.autograd import _backward
from rushlight.autograd._nodes import GraphNode
from rushlight.autograd._tape import edge_of


@method
def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Set whether gradients are computed for this tensor."""
    if not isinstance(requires_grad, bool):
        raise AutogradError(f"requires_grad must be a bool, got {type(requires_grad).__name__}")
    if requires_grad == self.requires_grad:
        return self
    if self._node is not None:
        raise AutogradError("only a leaf's requires_grad can change; use detach() to drop a result's history")
    if not self.dtype.is_floating_point:
        raise AutogradError(f"only floating-point tensors can require gradients, got {self.dtype}")
    guards.restructure(self, "requires_grad")
    self._requires_grad, self._view = requires_grad, None
    return self


def requires_grad(self: Tensor) -> bool:
    """Whether gradients are computed for this tensor."""
    return self._requires_grad if self._view is None else edge_of(self) is not None


def grad_fn(self: Tensor) -> GraphNode | None:
    """The node of the tape that made this tensor."""
    return self._node if self.requires_grad else None


def is_leaf(self: Tensor) -> bool:
    """Whether the tensor has no history."""
    return self.grad_fn is None


def grad(self: Tensor) -> Tensor | None:
    """What `backward` has accumulated, or None."""
    if thread.observer is not None:
        thread.observer.read_grad(self)
    return self._grad


def _set_grad(self: Tensor, grad: Tensor | None = None) -> None:
    if grad is not None:
        if not isinstance(grad, Tensor):
            raise TypeError(f"grad must be a tensor or None, got {type(grad).__name__}")
        if grad._layout.shape != self._layout.shape or grad._layout.dtype is not self._layout.dtype:
            raise AutogradError(f"the grad of a {self._layout} tensor cannot be {grad._layout}")
    if thread.observer is not None:
        thread.observer.write_grad(self, grad)
    self._grad = grad


def data(self: Tensor) -> Tensor:
    """An alias that autograd knows nothing of: writes to it are neither recorded nor detected."""
    alias: Tensor = self.detach()
    alias._version_counter = [0]
    return alias


def _set_data(self: Tensor, data: Tensor) -> None:
    if not isinstance(data, Tensor):
        raise TypeError(f"data must be a tensor, got {type(data).__name__}")
    if self._requires_grad and not data.dtype.is_floating_point:
        raise AutogradError(f"the data of a tensor that requires grad must be floating-point, got {data.dtype}")
    data = data.detach()
    if data._storage is self._storage and data._layout is self._layout and data._offset == self._offset:
        return  # the assignment that ends `p.data -= step`
    guards.restructure(self, "data")
    self._point_at(data)
    self._view = None


@method
def detach_(self: Tensor) -> Tensor:
    """Drop this tensor's history, making it a leaf."""
    if self._view is not None:
        raise AutogradError("a view cannot be detached in place; use detach()")
    if self._requires_grad:
        guards.restructure(self, "requires_grad")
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


method(property(requires_grad, requires_grad_))  # type: ignore[arg-type]
method(property(grad_fn))
method(property(is_leaf))
method(property(grad, _set_grad, _set_grad))
method(property(data, _set_data))
