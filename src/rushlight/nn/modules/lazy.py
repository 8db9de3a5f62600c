"""The bases of layers that learn the size of their input from their first call, or from a state dict."""

from __future__ import annotations

from typing import Any, ClassVar

from rushlight._core.errors import ShapeError
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.nn.modules.module import Module
from rushlight.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy


class LazyModuleMixin(Module):
    """A base for modules with uninitialized tensors.

    Before the first call, `initialize_parameters` gets its arguments and must materialize them all. The module then
    becomes an instance of `cls_to_become`, if that is set.
    """

    cls_to_become: ClassVar[type[Module] | None] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._load_hook = self.register_load_state_dict_pre_hook(_take_shapes)
        self._initialize_hook = self.register_forward_pre_hook(_initialize, with_kwargs=True)

    def initialize_parameters(self, *args: Any, **kwargs: Any) -> None:
        """Materialize and fill the tensors, given the arguments of the first call."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize_parameters")

    def has_uninitialized_params(self) -> bool:
        """Whether any of the module's own parameters or buffers has no shape yet."""
        return any(map(is_lazy, [*self._parameters.values(), *self._buffers.values()]))


def _take_shapes(module: LazyModuleMixin, state_dict: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
        saved = state_dict.get(prefix + name)
        if is_lazy(tensor) and isinstance(saved, Tensor) and not is_lazy(saved):
            tensor.materialize(saved.shape)


def _initialize(module: LazyModuleMixin, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    with no_grad():
        module.initialize_parameters(*args, **kwargs)
    if module.has_uninitialized_params():
        raise ShapeError(f"initialize_parameters left some of the tensors of {type(module).__name__} without a shape")
    for name in ("_load_hook", "_initialize_hook"):
        getattr(module, name).remove()
        delattr(module, name)
    if module.cls_to_become is not None:
        object.__setattr__(module, "__class__", module.cls_to_become)


class _LazyLayer(LazyModuleMixin):
    """A layer that is built for an input of size 0 with no random draws, and then makes its tensors uninitialized."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(0, *args, **kwargs)
        for name, parameter in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(device=parameter.device, dtype=parameter.dtype))
        for name, buffer in list(self.named_buffers()):
            setattr(
                self, name, UninitializedBuffer(False, buffer.device, buffer.dtype) if buffer.ndim else buffer.zero_()
            )

    def reset_parameters(self) -> None:
        """Fill the tensors afresh, once they have shapes."""
        if "_initialize_hook" in vars(self) and not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def _materialize(self, **shapes: tuple[int, ...]) -> None:
        """Tensors that a state dict has filled are kept."""
        if self.has_uninitialized_params():
            for name, shape in shapes.items():
                if is_lazy(tensor := getattr(self, name)):
                    tensor.materialize(shape)
            self.reset_parameters()
