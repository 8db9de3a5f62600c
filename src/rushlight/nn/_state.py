"""Loading a state dict into a tree of modules."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.nn.parameter import Parameter

if TYPE_CHECKING:
    from rushlight.nn._module import Module

EXTRA_STATE = "_extra_state"


class IncompatibleKeys(NamedTuple):
    """The keys that the module has and the state dict lacks, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def saved_tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    """The module's own tensors that belong in a state dict."""
    for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def load_tree(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"a state dict must be a mapping, got {type(state).__name__}")
    keys = IncompatibleKeys([], [])
    problems: list[str] = []

    def load(module: Module, entries: dict[str, Any], prefix: str) -> None:
        module._load_from_state_dict(entries, prefix, {"assign_to_params_buffers": assign}, True, *keys, problems)
        for name, child in module._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                load(child, {key: value for key, value in entries.items() if key.startswith(path)}, path)

    load(root, dict(state), "")
    for kind, found in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and found:
            problems.insert(0, f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in found))
    if problems:
        raise RuntimeError("\n  ".join([f"the state dict does not fit this {type(root).__name__}:", *problems]))
    return keys


def load_own(
    module: Module, state: Mapping[str, Any], prefix: str, assign: bool, keys: IncompatibleKeys, problems: list[str]
) -> None:
    """Load what the module holds itself, and note the keys under `prefix` that neither it nor a child can take."""
    own: dict[str, Any] = dict(saved_tensors(module))
    if hasattr(module, "set_extra_state"):
        own[EXTRA_STATE] = None
    for name, tensor in own.items():
        key = prefix + name
        if key not in state:
            keys.missing_keys.append(key)
        elif name == EXTRA_STATE:
            module.set_extra_state(state[key])
        elif not isinstance(value := state[key], Tensor):
            problems.append(f"{key} must be a tensor, got {type(value).__name__}")
        elif value.shape != tensor.shape:
            problems.append(f"size mismatch for {key}: expected {tuple(tensor.shape)}, got {tuple(value.shape)}")
        elif not assign:
            with no_grad():
                tensor.copy_(value)
        elif isinstance(tensor, Parameter):
            parameter = value if isinstance(value, Parameter) else Parameter(value, requires_grad=False)
            setattr(module, name, parameter.requires_grad_(tensor.requires_grad))
        else:
            setattr(module, name, value)
    for key in state:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and (module._modules.get(name) is None if dot else name not in own):
            keys.unexpected_keys.append(key)
