"""Modules as functions of their parameters and buffers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rushlight._core.errors import ArgumentError, TransformError
from rushlight._core.registry import OPS
from rushlight._core.tensor import Tensor

State = Mapping[str, Tensor]
_ABSENT: Any = object()


def functional_call(
    module: Any,
    parameter_and_buffer_dicts: State | Sequence[State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call the module with these tensors in place of its own, by their dotted paths. It gets its own back afterwards.

    With `tie_weights`, a tensor that the module has under several names is replaced under all of them. With `strict`,
    the names must be exactly those of its parameters and buffers.
    """
    given = _merged(parameter_and_buffer_dicts)
    replacements = _with_tied(module, given) if tie_weights else dict(given)
    if strict:
        own = {name for name, _ in _named_tensors(module)}
        if own != replacements.keys():
            missing, unexpected = sorted(own - replacements.keys()), sorted(replacements.keys() - own)
            raise TransformError(f"strict=True, and there are missing keys {missing} and unexpected keys {unexpected}")
    places = {name: _Place(module, name) for name in replacements}
    originals = {}
    try:
        for name, place in places.items():
            originals[name] = place.swap(replacements[name])
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for name, original in reversed(originals.items()):
            last = places[name].swap(original)
            if last is not replacements[name] and name in given and isinstance(given, dict):
                given[name] = last  # the module assigned to the attribute


class _Place:
    """Where a module keeps an attribute. It is written directly, since `setattr` takes only a Parameter for one."""

    def __init__(self, root: Any, path: str) -> None:
        *children, self._name = path.split(".")
        self._owner = root
        for child in children:
            self._owner = getattr(self._owner, child)
        tables = (self._owner._parameters, self._owner._buffers)
        self._table = next((table for table in tables if self._name in table), vars(self._owner))

    def swap(self, value: Any) -> Any:
        old = self._table.get(self._name, _ABSENT)
        if value is _ABSENT:
            self._table.pop(self._name, None)
        else:
            self._table[self._name] = value
        return old


def _merged(dicts: State | Sequence[State]) -> State:
    if isinstance(dicts, Sequence) and all(isinstance(each, Mapping) for each in dicts):
        counts = Counter(name for each in dicts for name in each)
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"{repeated} are in more than one of the dicts")
        dicts = {name: tensor for each in dicts for name, tensor in each.items()}
    if not isinstance(dicts, Mapping):
        raise ValueError(f"expected a dict of parameters and buffers, or several, got {type(dicts).__name__}")
    for name, tensor in dicts.items():
        if tensor is not None and not isinstance(tensor, Tensor):
            raise ArgumentError(f"the value for '{name}' must be a tensor, got {type(tensor).__name__}")
    return dicts


def _named_tensors(module: Any) -> Iterator[tuple[str, Tensor]]:
    yield from module.named_parameters(remove_duplicate=False)
    yield from module.named_buffers(remove_duplicate=False)


def _with_tied(module: Any, given: State) -> dict[str, Tensor]:
    groups: dict[int, list[str]] = {}
    for name, tensor in _named_tensors(module):
        groups.setdefault(id(tensor), []).append(name)
    replacements = dict(given)
    for names in groups.values():
        values = {id(given[name]): given[name] for name in names if name in given}
        if len(values) > 1:
            raise ValueError(f"{names} are tied, and got different tensors; pass tie_weights=False to untie them")
        replacements.update({name: value for name in names for value in values.values()})
    return replacements


def stack_module_state(models: Sequence[Any]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of an ensemble by name, stacked along a new first dimension as new leaves."""
    if len(models) == 0:
        raise TransformError("stack_module_state needs at least one model")
    if len({(model.__class__, model.training) for model in models}) > 1:
        raise TransformError("the models must be of one class, and all in training mode or all out of it")

    def stacked(states: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        if any(state.keys() != states[0].keys() for state in states):
            raise TransformError("the models must have the same names for their parameters and buffers")
        return {name: _stacked_leaf(name, [state[name] for state in states]) for name in states[0]}

    parameters = stacked([dict(model.named_parameters()) for model in models])
    return parameters, stacked([dict(model.named_buffers()) for model in models])


def _stacked_leaf(name: str, tensors: list[Tensor]) -> Tensor:
    if len({tensor.requires_grad for tensor in tensors}) > 1:
        raise TransformError(f"'{name}' must require grad in all of the models or in none")
    return OPS["stack"]([tensor.detach() for tensor in tensors]).requires_grad_(tensors[0].requires_grad)


def replace_all_batch_norm_modules_(root: Any) -> Any:
    """Drop the running statistics of each batch norm, which `vmap` could not update, and give the module."""
    for module in root.modules():
        kinds = {kind.__name__ for kind in module.__class__.__mro__}  # `nn` is written on top of this package
        if "_BatchNorm" in kinds and "_InstanceNorm" not in kinds:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
