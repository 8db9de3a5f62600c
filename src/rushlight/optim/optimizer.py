"""The base class of optimizers."""

from __future__ import annotations

import copy
import functools
import itertools
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, TypeAlias

from rushlight._core import observers
from rushlight._core.hook_tables import GlobalHooks, Hook, RemovableHandle, add_hook
from rushlight._core.interpreters import thread, using
from rushlight._core.labels import labelled
from rushlight._core.tensor import Tensor
from rushlight.autograd._requests import reset_grad

__all__ = [
    "Optimizer",
    "ParamsT",
    "StateDict",
    "register_optimizer_step_post_hook",
    "register_optimizer_step_pre_hook",
    "required",
]

ParamsT: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]
StateDict: TypeAlias = dict[str, Any]

observers.OPTIMIZER_PACKAGES.append(__package__)
observers.BASE_CLASS_MODULES.add(__name__)

required = object()
"""The default of a setting that every parameter group must give."""

_NO_HOOKS: Mapping[int, Hook] = MappingProxyType({})
_EVERY_OPTIMIZER = GlobalHooks("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")


class Optimizer:
    """Holds groups of parameters with their settings (`param_groups`) and what is kept for each parameter (`state`).

    `params` yields tensors, (name, tensor) pairs, or dicts that have `"params"` and any settings that differ from
    `defaults`. A subclass defines `step`. To be compiled, it must keep what changes in tensors that it updates in
    place, and it is compiled again whenever one of its settings changes.
    """

    # A table is made with its first hook, since optimizers that wrap another often skip this constructor.
    _optimizer_step_pre_hooks = _optimizer_step_post_hooks = _NO_HOOKS
    _optimizer_state_dict_pre_hooks = _optimizer_state_dict_post_hooks = _NO_HOOKS
    _optimizer_load_state_dict_pre_hooks = _optimizer_load_state_dict_post_hooks = _NO_HOOKS

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes an iterable of tensors or of dicts, got one tensor; put it in a list")
        given: list[Any] = list(params)
        if not given:
            raise ValueError("the optimizer got an empty parameter list")
        self.defaults = defaults
        self.state: defaultdict[Any, Any] = defaultdict(dict)
        self.param_groups = []
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "step" in vars(cls):
            cls.step = _hooked(cls.step, not cls.__module__.startswith("rushlight."))  # type: ignore[method-assign]

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """Each group's parameters, under "params", and its settings."""
        if thread.observer is not None:
            thread.observer.read_settings()
        try:
            return self.__dict__["param_groups"]
        except KeyError:
            raise AttributeError(f"'{type(self).__name__}' object has no attribute 'param_groups'") from None

    @param_groups.setter
    def param_groups(self, groups: list[dict[str, Any]]) -> None:
        self.__dict__["param_groups"] = groups

    def _add_hook(self, table: str, hook: Hook, prepend: bool = False) -> RemovableHandle:
        vars(self).setdefault(table, {})
        return add_hook(self, table, hook, prepend)

    def register_step_pre_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. A pair that it returns replaces the last two."""
        return self._add_hook("_optimizer_step_pre_hooks", hook)

    def register_step_post_hook(self, hook: Hook) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return self._add_hook("_optimizer_step_post_hooks", hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before a state dict is made."""
        return self._add_hook("_optimizer_state_dict_pre_hooks", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` once that is made. A result other than None replaces it."""
        return self._add_hook("_optimizer_state_dict_post_hooks", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` before that is loaded. A result other than None replaces it."""
        return self._add_hook("_optimizer_load_state_dict_pre_hooks", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` once a state dict is loaded."""
        return self._add_hook("_optimizer_load_state_dict_post_hooks", hook, prepend)

    @staticmethod
    def _group_tensors_by_device_and_dtype(
        tensorlistlist: list[list[Any]], with_indices: bool = False
    ) -> dict[tuple[Any, Any], tuple[list[list[Any]], list[int]]]:
        """Split parallel lists by the first one's tensors. Optimizers written for PyTorch call this by name."""
        groups = defaultdict(list)
        for position, tensor in enumerate(tensorlistlist[0]):
            groups[tensor.device, tensor.dtype].append(position)
        return {
            kind: ([each and [each[i] for i in places] for each in tensorlistlist], places if with_indices else [])
            for kind, places in groups.items()
        }

    def _call_hooks(self, hooks: Mapping[int, Hook]) -> None:
        for hook in list(hooks.values()):
            hook(self)

    def _through_hooks(self, hooks: Mapping[int, Hook], state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in list(hooks.values()):
            if (replaced := hook(self, state_dict)) is not None:
                state_dict = replaced
        return state_dict

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once. `closure`, if given, computes the gradients and a loss, which is returned."""
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the parameters' gradients, or fill them with zeros. A "write" buffer is always filled."""
        for parameter in _members(groups_to_update(self)):
            reset_grad(parameter, set_to_none)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Start optimizing more parameters. Settings that the group lacks are taken from `defaults`."""
        if not isinstance(param_group, dict):
            raise TypeError(f"a parameter group must be a dict, got {type(param_group).__name__}")
        names, parameters = _names_and_tensors(param_group["params"])
        if self.param_groups and parameters and bool(names) != ("param_names" in self.param_groups[0]):
            raise ValueError("either all of an optimizer's groups have named parameters or none has")
        identities = set(map(id, parameters))
        if not identities.isdisjoint(map(id, _members(self.param_groups))):
            raise ValueError("a parameter appears in more than one parameter group")
        if len(identities) < len(parameters):
            warnings.warn("a parameter appears twice in one group, so each step will update it twice", stacklevel=3)
        for key, default in self.defaults.items():
            if param_group.setdefault(key, default) is required:
                raise ValueError(f"a parameter group lacks the required setting {key!r}")
        param_group["params"] = parameters
        if names:
            param_group["param_names"] = names
        self.param_groups.append(param_group)

    def state_dict(self) -> dict[str, Any]:
        """The state and the groups, with each parameter replaced by its position. The tensors are not copies."""
        self._call_hooks(self._optimizer_state_dict_pre_hooks)
        positions: dict[int, int] = {}
        for position, parameter in enumerate(_members(self.param_groups)):
            positions.setdefault(id(parameter), position)
        saved = {
            "state": {positions[id(key)] if isinstance(key, Tensor) else key: kept for key, kept in self.state.items()},
            "param_groups": [
                group | {"params": [positions[id(parameter)] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._through_hooks(self._optimizer_state_dict_post_hooks, saved)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take the state and settings from a `state_dict()`. Parameters are matched by position."""
        state_dict = self._through_hooks(self._optimizer_load_state_dict_pre_hooks, dict(state_dict))
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        sizes = [len(group["params"]) for group in self.param_groups]
        saved_sizes = [len(group["params"]) for group in saved_groups]
        if saved_sizes != sizes:
            raise ValueError(f"the state dict has groups of {saved_sizes} parameters, and the optimizer has {sizes}")
        parameters = dict(zip(_members(saved_groups), _members(self.param_groups), strict=True))
        state: defaultdict[Any, Any] = defaultdict(dict)
        for key, kept in state_dict["state"].items():
            if key in parameters:
                state[parameters[key]] = _cast_for(parameters[key], kept)
            else:
                state[key] = kept
        for saved, group in zip(saved_groups, self.param_groups, strict=True):
            saved["params"] = group["params"]
            if "param_names" in group:
                saved.setdefault("param_names", group["param_names"])
        self.__setstate__({"state": state, "param_groups": saved_groups})
        self._call_hooks(self._optimizer_load_state_dict_post_hooks)

    def __getstate__(self) -> dict[str, Any]:
        return {"defaults": self.defaults, "state": self.state, "param_groups": self.param_groups}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for index, group in enumerate(self.param_groups):
            lines += [""] * bool(index) + [f"Parameter Group {index}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def groups_to_update(optimizer: Optimizer) -> list[dict[str, Any]]:
    """`param_groups`, for code that reads numbers only through `observers.scalar` and `observers.choice`."""
    if thread.observer is None:
        return optimizer.param_groups
    with using(observer=None):
        return optimizer.param_groups


def mark_stale(optimizer: Optimizer) -> None:
    """Record that a step has used the gradients. An iteration of training ends here, so deferred ops are run."""
    for parameter in _members(groups_to_update(optimizer)):
        parameter.fresh_grad = False
    if thread.deferral is not None:
        thread.deferral.flush()


def register_optimizer_step_pre_hook(hook: Hook) -> RemovableHandle:
    """Give every optimizer a step pre-hook, ahead of its own."""
    return add_hook(_EVERY_OPTIMIZER, "_optimizer_step_pre_hooks", hook)


def register_optimizer_step_post_hook(hook: Hook) -> RemovableHandle:
    """Give every optimizer a step post-hook, after its own."""
    return add_hook(_EVERY_OPTIMIZER, "_optimizer_step_post_hooks", hook)


def _hooked(step: Callable[..., Any], marks_stale: bool) -> Callable[..., Any]:
    @functools.wraps(step)
    def hooked(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        before, after, everyone = self._optimizer_step_pre_hooks, self._optimizer_step_post_hooks, _EVERY_OPTIMIZER
        has_hooks = (any(everyone.tables) or before or after) and _is_outermost(self, hooked)
        args = (self, *args)
        for hook in [*everyone._optimizer_step_pre_hooks.values(), *before.values()] if has_hooks else ():
            if (replaced := hook(self, args, kwargs)) is not None:
                args, kwargs = replaced
        with labelled("Optimizer.step#{}.step", self):
            loss = step(*args, **kwargs)
        if marks_stale:
            mark_stale(self)
        for hook in [*after.values(), *everyone._optimizer_step_post_hooks.values()] if has_hooks else ():
            hook(self, args, kwargs)
        return loss

    vars(hooked)["_runs_hooks"] = True
    return hooked


def _is_outermost(optimizer: Optimizer, step: Callable[..., Any]) -> bool:
    """Hooks run once, though a subclass's step calls its parent's."""
    steps = (vars(base).get("step") for base in type(optimizer).__mro__)
    return next((each for each in steps if hasattr(each, "_runs_hooks")), step) is step


def _members(groups: list[dict[str, Any]]) -> Iterable[Any]:
    return itertools.chain.from_iterable(group["params"] for group in groups)


def _names_and_tensors(params: Any) -> tuple[list[str], list[Tensor]]:
    if isinstance(params, set):
        raise TypeError("the parameters of a group need an order that is the same in every run, which a set lacks")
    given = [params] if isinstance(params, Tensor) else list(params)
    names = [each[0] for each in given if isinstance(each, tuple)]
    tensors = [each[1] if isinstance(each, tuple) else each for each in given]
    if names and len(names) != len(tensors):
        raise ValueError("either all of a group's parameters have names or none has")
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"only tensors can be optimized, got {type(tensor).__name__}")
        if not tensor.is_leaf:
            raise ValueError("only leaf tensors can be optimized, got the result of an op; detach() it first")
    return names, tensors


def _cast_for(parameter: Tensor, kept: Any) -> Any:
    """Saved state in the parameter's dtype. A step count keeps its own, which must be wide enough to count in."""
    if isinstance(kept, Tensor):
        device = parameter.device if kept.ndim or not parameter.ndim else None  # a scalar stays where it can be read
        return kept.to(device, parameter.dtype if parameter.dtype.is_floating_point else None)
    if isinstance(kept, dict):
        return {key: value if key == "step" else _cast_for(parameter, value) for key, value in kept.items()}
    if type(kept) in (list, tuple):
        return type(kept)(_cast_for(parameter, value) for value in kept)
    return kept
