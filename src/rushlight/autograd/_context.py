"""What a custom Function's forward tells its backward."""

from __future__ import annotations

import weakref
from typing import Any

from rushlight._core.errors import AutogradError
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import GraphNode, Saved


class FunctionCtx:
    """The `ctx` of one call of a Function. It also takes any attribute, for values that are not tensors."""

    needs_input_grad: tuple[bool, ...] = ()
    """For each argument of `forward`, whether it is a tensor that requires grad."""

    _to_save: tuple[Tensor | None, ...] = ()
    _for_forward: tuple[Tensor | None, ...] = ()
    _dirty: tuple[Tensor, ...] = ()
    _non_differentiable: tuple[Tensor, ...] = ()
    _materializes = True
    _in_jvp: tuple[Tensor | None, ...] | None = None  # the saved tensors, while `jvp` runs
    # Set once the call is on the tape. The reference is weak since the node owns the context.
    _node: weakref.ref[GraphNode] | None = None
    _saved: list[Saved | None] | None = None
    _operands: tuple[Any, ...] | None = None  # under a transform, what the call's gradients depend on

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`, which raises if they were modified since. They are freed after it."""
        self._to_save = _checked("save_for_backward", tensors, optional=True)

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `jvp`."""
        self._for_forward = _checked("save_for_forward", tensors, optional=True)

    def mark_dirty(self, *tensors: Tensor) -> None:
        """Declare the inputs that `forward` modified in place. It must return them too."""
        self._dirty = _checked("mark_dirty", tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Declare outputs that have no gradient. `backward` still gets an argument for each."""
        self._non_differentiable = _checked("mark_non_differentiable", tensors)

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros for an unused output, which is the default, or None."""
        self._materializes = bool(value)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given, or within `jvp` what `save_for_forward` was."""
        if self._in_jvp is not None:
            return self._in_jvp
        if self._node is None:
            return self._to_save
        node = self._node()
        if node is None:
            raise AutogradError("the saved tensors were freed together with their graph")
        if self._saved is None:
            raise node._released_error()
        return tuple(saved and saved.unpack(node) for saved in self._saved)


def _checked(method: str, tensors: tuple[Any, ...], optional: bool = False) -> tuple[Any, ...]:
    for position, tensor in enumerate(tensors):
        if not isinstance(tensor, Tensor) and not (optional and tensor is None):
            raise TypeError(f"{method} takes only tensors, and argument {position} is {type(tensor).__name__}")
    return tensors
