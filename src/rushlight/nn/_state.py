"""Saving a tree of modules to a state dict, and loading one into it."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from rushlight._core.hook_tables import Hook, RemovableHandle, add_hook
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight.autograd import no_grad
from rushlight.nn.parameter import Parameter

EXTRA_STATE = "_extra_state"
STATE_TABLES = (
    "_state_dict_hooks",
    "_state_dict_pre_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class _IncompatibleKeys(NamedTuple):
    """The keys that the module has and the state dict lacks, and the reverse."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return f"_IncompatibleKeys(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


class _WrappedHook:
    """A hook that is handed its module first, without keeping that alive."""

    def __init__(self, hook: Hook, module: object = None) -> None:
        self.__setstate__({"hook": hook, "module": module})

    def __call__(self, *args: Any) -> Any:
        return self.hook(*args) if self.module is None else self.hook(self.module(), *args)

    def __getstate__(self) -> dict[str, Any]:
        return {"hook": self.hook, "with_module": self.module is not None, "module": self.module and self.module()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.hook: Hook = state["hook"]
        self.module = None if state.get("module") is None else weakref.ref(state["module"])


class Stateful:
    """The part of `Module` that saves and loads. Models written for PyTorch use its private names too."""

    _version = 1
    _parameters: dict[str, Any]
    _buffers: dict[str, Any]
    _modules: dict[str, Any]
    _non_persistent_buffers_set: set[str]
    _state_dict_hooks: dict[int, Hook]
    _state_dict_pre_hooks: dict[int, Hook]
    _load_state_dict_pre_hooks: dict[int, Hook]
    _load_state_dict_post_hooks: dict[int, Hook]

    def state_dict(self, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> dict[str, Any]:
        """All parameters and persistent buffers by dotted path. They share memory with the module's own."""
        if destination is None:
            destination = OrderedDict()
            vars(destination)["_metadata"] = OrderedDict()
        metadata = {"version": self._version}
        if hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]] = metadata
        for hook in list(self._state_dict_pre_hooks.values()):
            hook(self, prefix, keep_vars)
        self._save_to_state_dict(destination, prefix, keep_vars)
        for name, child in self._modules.items():
            if child is not None:
                child.state_dict(destination=destination, prefix=f"{prefix}{name}.", keep_vars=keep_vars)
        for hook in list(self._state_dict_hooks.values()):
            if (replaced := hook(self, destination, prefix, metadata)) is not None:
                destination = replaced
        return destination

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> _IncompatibleKeys:
        """Copy values in, or with `assign` take the tensors themselves. With `strict` the keys must match exactly."""
        return _load_tree(self, state_dict, strict, assign)

    def register_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, prefix, keep_vars)` before the module is saved."""
        return add_hook(self, "_state_dict_pre_hooks", hook)

    def register_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, state_dict, prefix, local_metadata)` once it is saved. That may change the dict."""
        return add_hook(self, "_state_dict_hooks", hook)

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, ...)` with the arguments of `_load_from_state_dict`, before the module is loaded."""
        return self._register_load_state_dict_pre_hook(hook, with_module=True)

    def _register_load_state_dict_pre_hook(self, hook: Hook, with_module: bool = False) -> RemovableHandle:
        return add_hook(self, "_load_state_dict_pre_hooks", _WrappedHook(hook, self if with_module else None))

    def register_load_state_dict_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(module, incompatible_keys)` once it and its children are loaded. That may change the lists."""
        return add_hook(self, "_load_state_dict_post_hooks", hook)

    def get_extra_state(self) -> Any:
        """Override it, with `set_extra_state`, to keep any other object in the state dict."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def set_extra_state(self, state: Any) -> None:
        """Override it to take back what `get_extra_state` gave."""
        raise NotImplementedError(f"{type(self).__name__} has no extra state")

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in _saved_tensors(self):
            destination[prefix + name] = tensor if keep_vars else tensor.detach()
        if type(self).get_extra_state is not Stateful.get_extra_state:
            destination[prefix + EXTRA_STATE] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        for hook in list(self._load_state_dict_pre_hooks.values()):
            hook(state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        keys = _IncompatibleKeys(missing_keys, unexpected_keys) if strict else _IncompatibleKeys([], [])
        _load_own(self, state_dict, prefix, local_metadata.get("assign_to_params_buffers", False), keys, error_msgs)


def consume_prefix_in_state_dict_if_present(state_dict: dict[str, Any], prefix: str) -> None:
    """Strip a prefix, such as "module.", from the keys that have it, in place."""
    for key in [key for key in state_dict if key.startswith(prefix)]:
        state_dict[key.removeprefix(prefix)] = state_dict.pop(key)
    metadata = getattr(state_dict, "_metadata", {})
    for path in [path for path in metadata if f"{path}.".startswith(prefix)]:
        metadata[path[len(prefix) :]] = metadata.pop(path)


def _saved_tensors(module: Stateful) -> Iterator[tuple[str, Tensor]]:
    """The module's own tensors that belong in a state dict."""
    for name, tensor in [*module._parameters.items(), *module._buffers.items()]:
        if tensor is not None and name not in module._non_persistent_buffers_set:
            yield name, tensor


def _load_tree(root: Stateful, state: Mapping[str, Any], strict: bool, assign: bool) -> _IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(f"a state dict must be a mapping, got {type(state).__name__}")
    keys = _IncompatibleKeys([], [])
    problems: list[str] = []
    metadata = getattr(state, "_metadata", None) or {}

    def load(module: Stateful, entries: dict[str, Any], prefix: str) -> None:
        local = metadata.get(prefix[:-1], {}) | ({"assign_to_params_buffers": True} if assign else {})
        module._load_from_state_dict(entries, prefix, local, True, *keys, problems)
        for name, child in module._modules.items():
            if child is not None:
                path = f"{prefix}{name}."
                load(child, {key: value for key, value in entries.items() if key.startswith(path)}, path)
        for hook in list(module._load_state_dict_post_hooks.values()):
            hook(module, keys)

    load(root, dict(state), "")
    for kind, found in (("Unexpected", keys.unexpected_keys), ("Missing", keys.missing_keys)):
        if strict and found:
            problems.insert(0, f"{kind} key(s) in state_dict: " + ", ".join(f'"{key}"' for key in found))
    if problems:
        raise RuntimeError("\n  ".join([f"the state dict does not fit this {type(root).__name__}:", *problems]))
    return keys


def _load_own(
    module: Any, state: Mapping[str, Any], prefix: str, assign: bool, keys: _IncompatibleKeys, problems: list[str]
) -> None:
    """Load what the module holds itself, and note the keys under `prefix` that neither it nor a child can take."""
    own: dict[str, Any] = dict(_saved_tensors(module))
    if type(module).set_extra_state is not Stateful.set_extra_state:
        own[EXTRA_STATE] = None
    for name, tensor in own.items():
        key = prefix + name
        if key not in state:
            keys.missing_keys.append(key)
        elif name == EXTRA_STATE:
            module.set_extra_state(state[key])
        elif not isinstance(value := state[key], Tensor):
            problems.append(f"{key} must be a tensor, got {type(value).__name__}")
        elif value.shape != tensor.shape and (value.shape, tensor.shape) != ((1,), ()):  # as old checkpoints have it
            problems.append(f"size mismatch for {key}: expected {tuple(tensor.shape)}, got {tuple(value.shape)}")
        elif not assign and value.is_meta and not tensor.is_meta:
            problems.append(f"{key} is a meta tensor, which has no values to copy")
        elif not assign:
            if tensor.is_meta and not value.is_meta:
                warn(f"for {key}: copying from a non-meta parameter to a meta one does nothing; pass assign=True")
            with no_grad():
                tensor.copy_(value if value.ndim == tensor.ndim else value.reshape(tensor.shape))
        elif isinstance(tensor, Parameter):
            parameter = value if isinstance(value, Parameter) else Parameter(value, requires_grad=False)
            setattr(module, name, parameter.requires_grad_(tensor.requires_grad))
        else:
            setattr(module, name, value)
    for key in state:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        if key.startswith(prefix) and (module._modules.get(name) is None if dot else name not in own):
            keys.unexpected_keys.append(key)
