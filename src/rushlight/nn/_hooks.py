"""Functions that run around a module's `forward` and its backward pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.hook_tables import GlobalHooks, Hook, RemovableHandle, add_hook
from rushlight.nn._backward_hooks import BackwardWatch

CALL_TABLES = (
    "_backward_pre_hooks",
    "_backward_hooks",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
)
EVERY_MODULE = GlobalHooks(*CALL_TABLES)
# Each call of a module tests these.
_ALL_FORWARD_PRE, _ALL_FORWARD = EVERY_MODULE._forward_pre_hooks, EVERY_MODULE._forward_hooks
_ALL_BACKWARD_PRE, _ALL_BACKWARD = EVERY_MODULE._backward_pre_hooks, EVERY_MODULE._backward_hooks


class Hookable:
    """The part of `Module` that calls `forward` between its hooks."""

    forward: Callable[..., Any]
    _backward_pre_hooks: dict[int, Hook]
    _backward_hooks: dict[int, Hook]
    _is_full_backward_hook: bool | None
    _forward_hooks: dict[int, Hook]
    _forward_pre_hooks: dict[int, Hook]
    _compiled_call_impl: Callable[..., Any] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._compiled_call_impl is not None:
            return self._compiled_call_impl(*args, **kwargs)
        own = self._forward_pre_hooks or self._forward_hooks or self._backward_hooks or self._backward_pre_hooks
        if own or _ALL_FORWARD_PRE or _ALL_FORWARD or _ALL_BACKWARD_PRE or _ALL_BACKWARD:
            return _call_with_hooks(self, args, kwargs)
        return self.forward(args[0]) if len(args) == 1 and not kwargs else self.forward(*args, **kwargs)

    def _call_impl(self, /, *args: Any, **kwargs: Any) -> Any:
        own = self._forward_pre_hooks or self._forward_hooks or self._backward_hooks or self._backward_pre_hooks
        if own or _ALL_FORWARD_PRE or _ALL_FORWARD or _ALL_BACKWARD_PRE or _ALL_BACKWARD:
            return _call_with_hooks(self, args, kwargs)
        return self.forward(args[0]) if len(args) == 1 and not kwargs else self.forward(*args, **kwargs)

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Compile this module's calls in place. The arguments are those of `rushlight.compile`."""
        from rushlight._jit.api import compile  # which `import rushlight.nn` should not wait for

        self._compiled_call_impl = compile(self._call_impl, *args, **kwargs)

    def register_forward_pre_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. A result other than None replaces the arguments.

        With `with_kwargs` it is `hook(module, args, kwargs)`, and replaces both with a pair.
        """
        return add_hook(self, "_forward_pre_hooks", hook, prepend, with_kwargs=with_kwargs)

    def register_forward_hook(
        self, hook: Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after `forward`. A result other than None replaces the output.

        With `with_kwargs` it is `hook(module, args, kwargs, output)`. With `always_call` it runs after an error too.
        """
        return add_hook(self, "_forward_hooks", hook, prepend, with_kwargs=with_kwargs, always_called=always_call)

    def register_full_backward_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_output)` before the module's backward pass. A result replaces `grad_output`."""
        return add_hook(self, "_backward_pre_hooks", hook, prepend)

    def register_full_backward_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)` after its backward pass. A result replaces `grad_input`.

        Each is a tuple with an entry for every positional argument or output, which is None if that has no gradient.
        """
        return self._add_backward_hook(hook, prepend, full=True)

    def register_backward_hook(self, hook: Hook) -> RemovableHandle:
        """The older form of `register_full_backward_hook`, under which inputs and outputs may be changed in place."""
        return self._add_backward_hook(hook, prepend=False, full=False)

    def _add_backward_hook(self, hook: Hook, prepend: bool, full: bool) -> RemovableHandle:
        if self._backward_hooks and self._is_full_backward_hook is not full:
            raise RuntimeError("a module cannot have both full backward hooks and those of register_backward_hook")
        self._is_full_backward_hook = full
        return add_hook(self, "_backward_hooks", hook, prepend)


def register_module_forward_pre_hook(hook: Hook) -> RemovableHandle:
    """Give every module a forward pre-hook, ahead of its own."""
    return add_hook(EVERY_MODULE, "_forward_pre_hooks", hook)


def register_module_forward_hook(
    hook: Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """Give every module a forward hook, ahead of its own."""
    return add_hook(EVERY_MODULE, "_forward_hooks", hook, with_kwargs=with_kwargs, always_called=always_call)


def register_module_full_backward_pre_hook(hook: Hook) -> RemovableHandle:
    """Give every module a backward pre-hook, ahead of its own."""
    return add_hook(EVERY_MODULE, "_backward_pre_hooks", hook)


def register_module_full_backward_hook(hook: Hook) -> RemovableHandle:
    """Give every module a full backward hook, ahead of its own."""
    return add_hook(EVERY_MODULE, "_backward_hooks", hook)


def _entries(module: Hookable, table: str, *options: str) -> list[tuple[Any, ...]]:
    """Each hook with its options, the global ones first. It is a copy, since a hook may remove itself."""
    return [
        (hook, *(id in getattr(owner, f"{table}_{option}") for option in options))
        for owner in (EVERY_MODULE, module)
        for id, hook in getattr(owner, table).items()
    ]


def _call_with_hooks(module: Hookable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    before, after = ([hook for (hook,) in _entries(module, name)] for name in CALL_TABLES[:2])
    watch = BackwardWatch(module, before, after, module._is_full_backward_hook is False) if before or after else None
    output = pending = None

    def after_forward(hook: Hook, with_kwargs: bool) -> Any:
        replaced = hook(module, args, kwargs, output) if with_kwargs else hook(module, args, output)
        return output if replaced is None else replaced

    try:
        for hook, with_kwargs in _entries(module, "_forward_pre_hooks", "with_kwargs"):
            if with_kwargs:
                if (replaced := hook(module, args, kwargs)) is not None:
                    if not isinstance(replaced, tuple) or len(replaced) != 2:
                        raise RuntimeError("a forward pre-hook with kwargs must return None or a pair (args, kwargs)")
                    args, kwargs = replaced
            elif (replaced := hook(module, args)) is not None:
                args = replaced if isinstance(replaced, tuple) else (replaced,)
        if watch is not None:
            args = watch.enter(args)
        output = module.forward(*args, **kwargs)
        pending = iter(_entries(module, "_forward_hooks", "with_kwargs", "always_called"))
        for hook, with_kwargs, _ in pending:
            output = after_forward(hook, with_kwargs)
    except Exception:
        for hook, with_kwargs, always in pending or _entries(module, "_forward_hooks", "with_kwargs", "always_called"):
            if always:
                output = after_forward(hook, with_kwargs)
        raise
    return output if watch is None else watch.leave(output)
