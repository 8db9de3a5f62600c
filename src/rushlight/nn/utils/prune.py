"""Pruning: a parameter `name` becomes `<name>_orig` times the buffer `<name>_mask`, which a hook computes each call.

An `amount` is a fraction if it is a float, and a count if it is an int. Pruning again takes it from what is left.
"""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

import rushlight
from rushlight._core.layout import wrap_dim
from rushlight._core.tensor import Tensor
from rushlight.nn.modules.module import Module

Layer = TypeVar("Layer", bound=Module)


class BasePruningMethod(ABC):
    """A way to choose elements, and the hook that zeroes them. A subclass defines `compute_mask` and `PRUNING_TYPE`.

    If the tensor is already pruned, `compute_mask` gets the remaining elements as a vector if the type is
    "unstructured", the remaining slices along `dim` if it is "structured", and everything if it is "global".
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, given each element's importance in `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return getattr(module, f"{self._tensor_name}_mask").to(original.dtype) * original

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> BasePruningMethod:
        """Prune a module's parameter with `cls(*args, **kwargs)`, and give the hook. An error changes nothing."""
        method = cls(*args, **kwargs)
        method._tensor_name = name
        key, earlier = _hook_of(module, name)
        current = getattr(module, name)
        if earlier is not None:
            method = PruningContainer(*(earlier if isinstance(earlier, PruningContainer) else [earlier]), method)
        elif not isinstance(current, Tensor) or module._parameters.get(name) is not current:
            raise TypeError(f"only a parameter can be pruned, and '{name}' of {type(module).__name__} is none")
        mask = method.compute_mask(_scores(current, importance_scores), _mask_of(module, name))
        if earlier is None:
            delattr(module, name)
            module.register_parameter(f"{name}_orig", current)
        else:
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        method(module, None)
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of any tensor."""
        mask = rushlight.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Make the pruned values those of the parameter, under its first name."""
        name = self._tensor_name
        parameter = getattr(module, f"{name}_orig")
        parameter.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one tensor, in order. Only the last has yet to compute its mask."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Append a method that prunes the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"expected a BasePruningMethod, got {type(method).__name__}")
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"this container prunes '{self._tensor_name}', and the method '{method._tensor_name}'")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _mask_of_the_rest(self[-1], t, default_mask)


class Identity(BasePruningMethod):
    """Prunes nothing, but sets up the mask."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class _Unstructured(BasePruningMethod):
    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked_amount(amount)

    @abstractmethod
    def _choose(self, t: Tensor, count: int) -> Tensor:
        """The positions to prune in the flattened tensor."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        mask = default_mask.clone(memory_format=rushlight.contiguous_format)
        if count := _count(self.amount, t.numel()):
            mask.view(-1)[self._choose(t.detach(), count)] = 0
        return mask


class RandomUnstructured(_Unstructured):
    """Prunes elements at random."""

    def _choose(self, t: Tensor, count: int) -> Tensor:
        return rushlight.rand_like(t).flatten().topk(count).indices


class L1Unstructured(_Unstructured):
    """Prunes the elements of least magnitude."""

    def _choose(self, t: Tensor, count: int) -> Tensor:
        return t.abs().flatten().topk(count, largest=False).indices


class _Structured(BasePruningMethod):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = _checked_amount(amount), dim

    @abstractmethod
    def _importance(self, t: Tensor, dim: int) -> Tensor:
        """A number for each slice."""

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if t.ndim < 2:
            raise ValueError(f"structured pruning needs two or more dimensions, got shape {tuple(t.shape)}")
        dim = wrap_dim(self.dim, t.ndim)
        if not (count := _count(self.amount, t.shape[dim])):
            return default_mask
        kept = self._importance(t.detach(), dim).topk(t.shape[dim] - count).indices
        return rushlight.zeros_like(t).index_fill(dim, kept, 1) * default_mask.to(t.dtype)


class RandomStructured(_Structured):
    """Prunes whole slices along `dim` at random."""

    def _importance(self, t: Tensor, dim: int) -> Tensor:
        return rushlight.rand(t.shape[dim])


class LnStructured(_Structured):
    """Prunes the slices along `dim` whose norm of order `n` is least."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _importance(self, t: Tensor, dim: int) -> Tensor:
        return t.norm(self.n, [axis for axis in range(t.ndim) if axis != dim])


class CustomFromMask(BasePruningMethod):
    """Prunes where a given mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"the mask must have shape {tuple(default_mask.shape)}, got {tuple(self.mask.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: Layer, name: str) -> Layer:
    """Set up pruning with a mask of ones, as for loading a pruned state dict."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Layer, name: str, amount: float) -> Layer:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: Layer, name: str, amount: float, importance_scores: Tensor | None = None) -> Layer:
    """Prune the elements of least magnitude, or those whose scores have it."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Layer, name: str, amount: float, dim: int) -> Layer:
    """Prune slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Layer, name: str, amount: float, n: float | str, dim: int, importance_scores: Tensor | None = None
) -> Layer:
    """Prune the slices along `dim` of least norm, or those whose scores have it."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: Layer, name: str, mask: Tensor) -> Layer:
    """Prune where the mask is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters as if they were one vector, with `pruning_method(**kwargs)`."""
    places, method = list(parameters), pruning_method(**kwargs)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global pruning must be unstructured, and {pruning_method.__name__} is {method.PRUNING_TYPE}")
    scores = [_scores(getattr(*place), (importance_scores or {}).get(place)) for place in places]
    masks = rushlight.cat([_mask_of(*place).flatten() for place in places])
    masks = _mask_of_the_rest(method, rushlight.cat([each.flatten() for each in scores]), masks)
    for place, like, mask in zip(places, scores, masks.split([each.numel() for each in scores]), strict=True):
        custom_from_mask(*place, mask.view(like.shape))


def remove(module: Layer, name: str) -> Layer:
    """Make the pruning permanent: the parameter keeps its zeros, and loses its mask and hook."""
    key, method = _hook_of(module, name)
    if method is None:
        raise ValueError(f"'{name}' of {type(module).__name__} is not pruned")
    method.remove(module)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether any parameter of the module or of its descendants is pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)


def _hook_of(module: Module, name: str) -> tuple[Any, BasePruningMethod | None]:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key, hook
    return None, None


def _mask_of(module: Module, name: str) -> Tensor:
    if _hook_of(module, name)[1] is None:
        return rushlight.ones_like(getattr(module, name))
    return getattr(module, f"{name}_mask").detach().clone(memory_format=rushlight.contiguous_format)


def _mask_of_the_rest(method: BasePruningMethod, scores: Tensor, mask: Tensor) -> Tensor:
    """The mask after a method has chosen among what it has not yet pruned."""
    mask = mask.to(scores.dtype, copy=True)
    rest: Any = ...
    if method.PRUNING_TYPE == "unstructured":
        rest = mask == 1
    elif method.PRUNING_TYPE == "structured":
        dim = wrap_dim(method.dim, scores.ndim)  # type: ignore[attr-defined]
        rest = (*[slice(None)] * dim, mask.movedim(dim, 0).reshape(mask.shape[dim], -1).any(1))
    elif method.PRUNING_TYPE != "global":
        raise ValueError(f"PRUNING_TYPE must be 'unstructured', 'structured' or 'global', got {method.PRUNING_TYPE!r}")
    mask[rest] = method.compute_mask(scores[rest], mask[rest]).to(mask.dtype)
    return mask


def _scores(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise AssertionError(f"importance_scores must have shape {tuple(tensor.shape)}, got {tuple(given.shape)}")
    return tensor if given is None else given


def _checked_amount(amount: float) -> float:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"amount must be an int or a float, got {type(amount).__name__}")
    if not (amount >= 0 if isinstance(amount, numbers.Integral) else 0 <= amount <= 1):
        raise ValueError(f"amount must be a count of 0 or more, or a fraction from 0 to 1, got {amount}")
    return amount


def _count(amount: float, available: int) -> int:
    count = int(amount) if isinstance(amount, numbers.Integral) else round(amount * available)
    if count > available:
        raise ValueError(f"amount must be at most the {available} that are left to prune, got {amount}")
    return count
