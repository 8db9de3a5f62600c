"""What a backward pass does with the gradient that reaches a tensor."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from rushlight._core import observers
from rushlight._core.device import STRIDED
from rushlight._core.errors import AutogradError
from rushlight._core.interpreters import is_capturing, thread
from rushlight._core.locking import lock
from rushlight._core.methods import method, query
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, is_only_user
from rushlight._ops.shape.copies import clone_as
from rushlight._ops.tensor.creation import zeros_like

REQUESTS = ("write", "add", "null")


def accumulate(tensor: Tensor, gradient: Tensor, is_given: bool = False) -> None:
    """Put the whole of one pass's gradient in `.grad`. Gradients are enabled only under `create_graph`.

    The gradient `is_given` if the caller has the only reference to it, so that it may need no copy.
    """
    with lock:
        current = tensor.grad
        if current is None:
            wanted = tensor._layout if tensor._layout.contiguous else tensor._layout.packed()
            is_kept = is_given and gradient._layout is wanted and _stands_alone(gradient)
            tensor.grad = gradient if is_kept else clone_as.apply((gradient, wanted.strides))
        elif current._storage.format is not STRIDED:  # whose entries cannot change in place under capture
            tensor.grad = gradient.clone() if tensor._overwrites_grad else current + gradient
        elif tensor._overwrites_grad:
            if current._node is not None and current._view is None:
                current.detach_()  # the history of an earlier pass
            current.copy_(gradient) if gradient.layout is STRIDED else current.zero_().add_(gradient)
        elif thread.grad_enabled:
            tensor.grad = current + gradient
        else:
            current.add_(gradient)
        tensor.fresh_grad = True


def _stands_alone(gradient: Tensor) -> bool:
    """Whether it is a plain tensor that has all of its memory to itself."""
    if type(gradient) is not Tensor or gradient._requires_grad or is_capturing() or not is_only_user(gradient):
        return False
    storage = gradient._storage
    if type(storage) is not Storage or storage.loans or gradient._version_counter[0]:
        return False
    return storage.made_as is gradient._layout or (
        storage.memory is not None and storage.memory.size == gradient.numel()
    )


def reset_grad(tensor: Tensor, set_to_none: bool) -> None:
    """What `zero_grad` does. A "write" buffer is never dropped, since its owner may be holding it."""
    if set_to_none and not tensor._overwrites_grad:
        tensor.grad = None
    elif (grad := tensor.grad) is not None and grad._storage.format is not STRIDED:
        tensor.grad = zeros_like(grad)
    elif grad is not None:
        if grad.requires_grad and grad._view is not None:
            tensor.grad = grad = grad.detach()
        elif grad.requires_grad:
            grad.detach_()
        grad.zero_()


def fresh_grad(self: Tensor) -> bool:
    """Whether a backward pass has reached this tensor since the last optimizer step."""
    if thread.observer is not None:
        thread.observer.read_fresh(self)
    return self._fresh


def _set_fresh_grad(self: Tensor, fresh: bool) -> None:
    if thread.observer is not None:
        thread.observer.write_fresh(self, bool(fresh))
    observers.gradient_user = None
    self._fresh = bool(fresh)


def grad_req(self: Tensor) -> str:
    """What a backward pass does to `.grad`: "write" over it, "add" to it, or nothing ("null").

    A leaf's request is "null" exactly when it does not require grad. Setting that also drops `.grad`.
    """
    if not (self.requires_grad and self.is_leaf):
        return "null"
    return "write" if self._overwrites_grad else "add"


def _set_grad_req(self: Tensor, request: str) -> None:
    _check_request(self, request)
    if request == self.grad_req:
        return
    if not self.is_leaf:
        raise AutogradError("only a leaf has a grad_req; attach_grad() makes one of a result")
    self.requires_grad_(request != "null")
    observers.restructure(self)
    self._overwrites_grad = request == "write"
    if request == "null":
        self.grad = None


def _check_request(tensor: Tensor, request: str) -> None:
    if request not in REQUESTS:
        raise ValueError(f"grad_req must be 'write', 'add' or 'null', got {request!r}")
    if request != "null" and not tensor.dtype._is_inexact:
        raise AutogradError(f"only floating-point tensors can require gradients, got {tensor.dtype}")


@method
def attach_grad(self: Tensor, grad_req: str = "write") -> None:
    """Make this tensor a leaf, dropping any history, with a buffer of zeros as its `.grad`."""
    mark_variables(self, None if grad_req == "null" else self.new_zeros(self.shape), grad_req)


def mark_variables(variables: Any, gradients: Any, grad_reqs: str | Iterable[str] = "write") -> None:
    """Make each of `variables` a leaf, dropping any history, whose `.grad` is the caller's buffer in `gradients`."""
    if isinstance(variables, Tensor):
        variables, gradients = [variables], gradients if isinstance(gradients, (list, tuple)) else [gradients]
    variables, gradients = list(variables), list(gradients)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else list(grad_reqs)
    if not len(variables) == len(gradients) == len(requests):
        raise ValueError(f"got {len(variables)} variables, {len(gradients)} buffers and {len(requests)} requests")
    marks = list(zip(variables, gradients, requests, strict=True))
    for variable, buffer, request in marks:
        _check_mark(variable, buffer, request)
    for variable, buffer, request in marks:
        if not variable.is_leaf:
            variable._view = None
            variable.detach_()
        variable.grad_req = request
        variable.grad = None if request == "null" else buffer
        variable.fresh_grad = False


def _check_mark(variable: Any, buffer: Any, request: str) -> None:
    if not isinstance(variable, Tensor):
        raise TypeError(f"each variable must be a tensor, got {type(variable).__name__}")
    _check_request(variable, request)
    if request != "null":
        check_grad(variable, buffer)


def check_grad(tensor: Tensor, grad: Any) -> None:
    """Refuse what cannot be the tensor's `.grad`."""
    if not isinstance(grad, Tensor):
        raise TypeError(f"a grad must be a tensor, got {type(grad).__name__}")
    if grad is tensor:
        raise AutogradError("a tensor cannot be its own grad")
    given, own = grad._layout, tensor._layout
    if given is not own and (given.shape, given.dtype, given.device) != (own.shape, own.dtype, own.device):
        raise AutogradError(f"the grad of a {tensor._layout} tensor cannot be {grad._layout}")


query(property(fresh_grad, _set_fresh_grad))
query(property(grad_req, _set_grad_req))
