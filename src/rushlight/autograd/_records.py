"""One description of what autograd knows of a tensor, be it a variable or an intermediate result."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rushlight._core.device import Device
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import GraphNode


@dataclass(frozen=True, eq=False)
class GradInfo:
    """A tensor's autograd record. Its attributes are read from the tensor and its node as they are now."""

    _tensor: Tensor = field(repr=False)
    _node: GraphNode | None

    @property
    def is_variable(self) -> bool:
        """Whether the tensor is a leaf, whose gradient is kept."""
        return self._node is None

    @property
    def device(self) -> Device:
        """Where the gradient is computed."""
        return self._tensor.device

    @property
    def grad_req(self) -> str:
        """The variable's request, or "null" for an intermediate."""
        return self._tensor.grad_req if self._node is None else "null"

    @property
    def state(self) -> Any:
        """What holds an intermediate's saved values: a Function's context, or else the node. None once cleared."""
        return None if self._node is None or self._node._released else self._node.context or self._node

    @property
    def outputs(self) -> tuple[Tensor | None, ...]:
        """The variable, or the outputs of the call that made the intermediate. Empty once cleared."""
        if self._node is None:
            return (self._tensor,)
        return () if self._node._released else self._node.outputs

    @property
    def out_grads(self) -> tuple[Tensor, ...]:
        """The variable's gradient buffer, if it has one."""
        grad = self._tensor.grad if self._node is None else None
        return () if grad is None else (grad,)

    @property
    def fresh_out_grad(self) -> bool:
        """The tensor's `fresh_grad`."""
        return self._tensor.fresh_grad

    def clear(self) -> None:
        """Free an intermediate's record, as a backward pass does. A variable's stays."""
        if self._node is not None:
            self._node.release()
            self._node._released = True

    def __repr__(self) -> str:
        return f"GradInfo(is_variable={self.is_variable}, grad_req={self.grad_req!r}, state={self.state})"


def grad_info(tensor: Tensor) -> GradInfo | None:
    """The tensor's record, or None if it requires no gradient or its record was cleared."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"expected a tensor, got {type(tensor).__name__}")
    node = tensor.grad_fn
    if not tensor.requires_grad or (node is not None and node._released):
        return None
    return GradInfo(tensor, node)
