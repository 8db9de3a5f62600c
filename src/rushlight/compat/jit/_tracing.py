"""`trace` and its kin, on top of `compile`.

PyTorch keeps the ops of one call and forgets the Python around them. Here guards see to it that each call does what
the Python would, so a branch or a size that differs from the example's gives the right answer.
"""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NoReturn

from rushlight._core import pytree
from rushlight._core.errors import ArgumentError, UnsupportedError
from rushlight._core.tensor import Tensor
from rushlight._jit.function import CompiledFunction
from rushlight._jit.replay.replay import Stats
from rushlight.autograd import no_grad
from rushlight.nn import Module

_CALLS_PER_CHECK = 3  # as many as PyTorch makes, so that the random stream goes on from the same place
_CALLS_TO_SETTLE = 8


def _refuse_to_save(self: object, *args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedError(
        "Rushlight cannot write TorchScript; save the model's state_dict(), or export it with torch.onnx.export"
    )


class ScriptModule(Module):
    """The base of traced modules, and of those whose methods are marked with `script_method`."""

    save = save_to_buffer = _refuse_to_save


class ScriptFunction:
    """A traced function. It runs as plain Python once `compile` has proved unable to replay it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._compiled = CompiledFunction(function, fullgraph=False)
        self.name = self._compiled._name

    @property
    def stats(self) -> Stats:
        """The counts of calls and compiles."""
        return self._compiled.stats

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # `compile` would trace such a function again now and then, which costs seconds for a probabilistic program.
        is_hopeless = self._compiled._warned and not self.stats.native_calls and self.stats.calls >= _CALLS_TO_SETTLE
        return (self._compiled._function if is_hopeless else self._compiled)(*args, **kwargs)

    save = save_to_buffer = _refuse_to_save


class _TracedMethod(ScriptFunction):
    """Runs a module, or a method of it, with every layer in the mode that it had when traced."""

    def __init__(self, module: Module, name: str) -> None:
        super().__init__(module if name == "forward" else getattr(module, name))
        self._modes = [(each, each.training) for each in module.modules()]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        switched = [each for each, training in self._modes if each.training != training]
        _switch_modes(switched)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            _switch_modes(switched)


def _switch_modes(modules: Iterable[Module]) -> None:
    for each in modules:
        each.training = not each.training


class TracedModule(ScriptModule):
    """It shares a module's parameters and buffers. As in PyTorch, `train` and `eval` do not change what it computes."""

    def __init__(self, module: Module, methods: Iterable[str] = ("forward",)) -> None:
        super().__init__()
        self.training, self.original_name = module.training, type(module).__name__
        for table in ("_parameters", "_buffers", "_non_persistent_buffers_set"):
            vars(self)[table] = getattr(module, table)
        for name, child in module._modules.items():
            self._modules[name] = None if child is None else TracedModule(child)
        vars(self).update({name: _TracedMethod(module, name) for name in methods})

    def _get_name(self) -> str:
        return self.original_name


TopLevelTracedModule = TracedModule


def _run_examples(traced: Callable[..., Any], example: Any, checks: Iterable[Any], are_keywords: bool) -> None:
    """Errors and side effects come when tracing, as in PyTorch, and the checks leave the function compiled."""

    def run(inputs: Any) -> None:
        if are_keywords:
            traced(**inputs)
        else:
            traced(*((inputs,) if isinstance(inputs, Tensor | Mapping) else inputs))

    def copied(value: Any) -> Any:
        return value.clone().requires_grad_(value.requires_grad) if isinstance(value, Tensor) else value

    run(example)
    with no_grad():
        for inputs in checks:
            for _ in range(_CALLS_PER_CHECK):
                run(pytree.tree_map(copied, inputs))


def trace(
    func: Callable[..., Any],
    example_inputs: Any = None,
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Iterable[Any] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: Mapping[str, Any] | None = None,
) -> Any:
    """A compiled function or module, which has been run on the examples. It cannot be saved.

    Its results are always those of `func`, so there is no tolerance to apply, and any result is allowed.
    """
    if isinstance(func, TracedModule | ScriptFunction):
        return func
    if not callable(func):
        raise ArgumentError(f"trace expects a function or a module, got {type(func).__name__}")
    are_keywords = example_inputs is None
    example = example_kwarg_inputs if are_keywords else example_inputs
    if example is None:
        raise ArgumentError("trace needs example_inputs or example_kwarg_inputs")
    if inspect.ismethod(func) and isinstance(func.__self__, Module) and func.__name__ == "forward":
        func = func.__self__
    traced = TracedModule(func) if isinstance(func, Module) else ScriptFunction(func)
    _run_examples(traced, example, (check_inputs or [example]) if check_trace else [], are_keywords)
    return traced


def trace_module(
    mod: Module,
    inputs: Mapping[str, Any],
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Iterable[Mapping[str, Any]] | None = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_inputs_is_kwarg: bool = False,
) -> TracedModule:
    """`trace` for several methods of a module. `inputs` has the example of each, by its name."""
    if not isinstance(mod, Module) or not isinstance(inputs, Mapping):
        got = f"{type(mod).__name__} and {type(inputs).__name__}"
        raise ArgumentError(f"trace_module expects a module and a dict of examples by method, got {got}")
    traced, checks = TracedModule(mod, inputs), list(check_inputs or [inputs]) if check_trace else []
    for name, example in inputs.items():
        own_checks = [each[name] for each in checks if name in each]
        _run_examples(getattr(traced, name), example, own_checks, example_inputs_is_kwarg)
    return traced


def freeze(mod: Module, preserved_attrs: Iterable[str] | None = None, optimize_numerics: bool = True) -> Module:
    """A copy of a module in eval mode, whose parameters need no gradient and no longer follow the original's."""
    if mod.training:
        raise UnsupportedError("only a module in eval mode can be frozen; call eval() first")
    return copy.deepcopy(mod).requires_grad_(False)


def optimize_for_inference(mod: Module, other_methods: Iterable[str] | None = None) -> Module:
    """`freeze`, in eval mode. `compile` has no further passes to turn on."""
    return freeze(mod.eval())
