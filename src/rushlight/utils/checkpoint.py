"""Saving memory by computing activations again in the backward pass."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from rushlight._core import dtypes
from rushlight._core.call_hook import hook_settings
from rushlight._core.errors import AutogradError, DeviceError
from rushlight._core.generator import default_generator
from rushlight._core.interpreters import thread, using
from rushlight._core.location import warn
from rushlight._core.tensor import Tensor
from rushlight._ir.primitives import fence
from rushlight.autograd import Function, backward
from rushlight.autograd._nodes import GraphNode, Saved, without_history
from rushlight.autograd._watching import Routes, taking, watch
from rushlight.autograd.graph import saved_tensors_hooks

__all__ = [
    "CheckpointError",
    "checkpoint",
    "checkpoint_sequential",
    "get_device_states",
    "noop_context_fn",
    "set_device_states",
]

_Contexts = tuple[AbstractContextManager[Any], AbstractContextManager[Any]]


class CheckpointError(AutogradError):
    """The function did something else when it was run again."""


def noop_context_fn() -> _Contexts:
    """Two contexts that do nothing."""
    return nullcontext(), nullcontext()


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: Callable[[], _Contexts] = noop_context_fn,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, keeping only the arguments for the backward pass, which runs the function again.

    With `use_reentrant=False` it works like any other code on the tape. The second run ends as soon as it has made all
    that is needed, unless `early_stop` is off, and `context_fn` gives a context for each run. With `use_reentrant=True`
    the first run is without the tape, only tensors that are arguments or results themselves count, and
    `autograd.grad` raises. With `preserve_rng_state` both runs draw the same numbers from the default generator.
    """
    if use_reentrant is None:
        warn("checkpoint: pass use_reentrant, which is True by default and is better False")
    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check must be 'default' or 'none', got {determinism_check!r}")
    is_direct = bool(thread.transforms)  # memory is not the tape's to save
    if use_reentrant is None or use_reentrant:
        if kwargs or debug or context_fn is not noop_context_fn:
            raise ValueError("keyword arguments for the function, context_fn and debug need use_reentrant=False")
        if not any(isinstance(arg, Tensor) and arg.requires_grad for arg in args):
            if thread.grad_enabled:
                warn("None of the inputs have requires_grad=True. Gradients will be None")
            with using(grad_enabled=False):
                return function(*args)
        return function(*args) if is_direct else CheckpointFunction.apply(function, preserve_rng_state, *args)
    first_context, second_context = context_fn()
    if is_direct or not thread.grad_enabled:
        with first_context:
            return function(*args, **kwargs)
    call = functools.partial(function, **kwargs)
    region = _Region(call, args, preserve_rng_state, second_context, early_stop, determinism_check == "default")
    with saved_tensors_hooks(region.pack, region.unpack), taking(region.routes), first_context:
        return call(*args)


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, *, preserve_rng_state: bool = True
) -> Any:
    """Run a `Sequential` or a list of functions in that many segments, each but the last under `checkpoint`."""
    layers = list(functions)
    if not 0 < segments <= len(layers):
        raise ValueError(f"{len(layers)} functions cannot be cut into {segments} segments")
    length = len(layers) // segments
    last = length * (segments - 1)
    for start in range(0, last, length):
        segment = functools.partial(_in_turn, layers[start : start + length])
        input = checkpoint(segment, input, use_reentrant=use_reentrant, preserve_rng_state=preserve_rng_state)
    return _in_turn(layers[last:], input)


def _in_turn(layers: Sequence[Callable[[Any], Any]], value: Any) -> Any:
    for layer in layers:
        value = layer(value)
    return value


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The accelerators that have a generator of their own, and its states. Every draw here is from the CPU's."""
    return [], []


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Restore what `get_device_states` gave."""
    if devices:
        raise DeviceError(f"no accelerator has a generator to restore, got the devices {list(devices)}")


def _random_state() -> list[Tensor]:
    return [default_generator._state.clone(), default_generator._spare.clone()]


@contextmanager
def _drawing_from(state: list[Tensor] | None) -> Iterator[None]:
    """Rewind the default generator for a while."""

    def restore(copies: list[Tensor]) -> None:
        default_generator._state.copy_(copies[0])
        default_generator._spare.copy_(copies[1])

    if state is None:
        yield
        return
    now = _random_state()
    restore(state)
    try:
        yield
    finally:
        restore(now)


def _begin_second_run() -> None:
    """A compiler would otherwise see that the first run has the same results, and keep those."""
    if thread.tracer is not None or thread.deferral is not None:
        fence.apply(())


class CheckpointFunction(Function):
    """The reentrant form, whose backward is a backward pass of its own."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        ctx.call, ctx.random_state = function, _random_state() if preserve_rng_state else None
        ctx.hook_settings = hook_settings()
        ctx.others = [None if isinstance(arg, Tensor) else arg for arg in args]
        ctx.save_for_backward(*[arg if isinstance(arg, Tensor) else None for arg in args])
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if watch.has_targets:
            raise AutogradError("a checkpoint needs use_reentrant=False for autograd.grad, or backward with inputs")
        args = [
            other if tensor is None else tensor.detach().requires_grad_(needed)
            for tensor, other, needed in zip(ctx.saved_tensors, ctx.others, ctx.needs_input_grad[2:], strict=True)
        ]
        _begin_second_run()
        with using(grad_enabled=True, **ctx.hook_settings), _drawing_from(ctx.random_state):
            result = ctx.call(*args)
        pairs = zip(result if isinstance(result, tuple) else (result,), grads, strict=True)
        live = [(output, grad) for output, grad in pairs if isinstance(output, Tensor) and output.requires_grad]
        if not live:
            raise AutogradError("none of the checkpoint's results requires grad, so it is not needed")
        backward([output for output, _ in live], [grad for _, grad in live])
        return None, None, *[arg.grad if isinstance(arg, Tensor) else None for arg in args]


def _is_kept(tensor: Tensor) -> bool:
    """Indices are small, and a traced `x[i]` saves ones that an eager run does not. The two runs must save alike."""
    return tensor.dtype is dtypes.int64 and tensor.ndim < 3


class _Gap:
    """Where a node would have kept a tensor. The second run fills it, until the node takes that."""

    __slots__ = ("__weakref__", "_traced", "kept", "layout", "tensor", "version")

    def __init__(self, tensor: Tensor, start: int | None) -> None:
        self.layout = tensor._layout
        # A replay has no function to run again, and runs its part of the graph instead.
        self._traced = None if thread.observer is None else thread.observer.recomputable(tensor, start)
        self.tensor: Tensor | None = None
        self.version = 0
        self.kept = tensor.clone() if _is_kept(tensor) else None


class _Complete(BaseException):
    """Ends the second run. It is no Exception, so that the function's own handlers let it through."""


class _Region(GraphNode):
    """One call of the form that is not reentrant. It is on no tape, and is a node so as to save the arguments."""

    def __init__(
        self,
        call: Callable[..., Any],
        args: Sequence[Any],
        preserves_rng: bool,
        context: AbstractContextManager[Any],
        stops_early: bool,
        checks: bool,
    ) -> None:
        super().__init__((), ())
        self._call, self._second_context, self._stops_early, self._checks = call, context, stops_early, checks
        self._args = [Saved(arg) if isinstance(arg, Tensor) else arg for arg in args]
        self._random_state = _random_state() if preserves_rng else None
        self._hook_settings = hook_settings()
        self._start = None if thread.observer is None else thread.observer.position()
        self.routes = Routes()
        self._gaps: list[weakref.ref[_Gap]] = []

    def name(self) -> str:
        return "checkpoint"

    def pack(self, tensor: Tensor) -> _Gap:
        gap = _Gap(tensor, self._start)
        if gap.kept is None:
            self._gaps.append(weakref.ref(gap))
        return gap

    def unpack(self, gap: _Gap) -> Tensor:
        if gap.kept is not None:
            return gap.kept
        if gap.tensor is None:
            self._run_again()
        tensor, gap.tensor = gap.tensor, None
        if tensor is None:
            raise CheckpointError("a checkpointed function saved fewer tensors when it was run again")
        if tensor._version != gap.version:
            raise AutogradError(f"a {gap.layout} tensor in a checkpoint has been modified by an inplace operation")
        return tensor

    def _run_again(self) -> None:
        pending, routes = self._gaps[::-1], Routes(self.routes)

        def fill(tensor: Tensor) -> Tensor:
            alias = without_history(tensor)
            if _is_kept(tensor):
                return alias
            if pending and (gap := pending.pop()()) is not None:
                if self._checks and (tensor.shape, tensor.dtype) != (gap.layout.shape, gap.layout.dtype):
                    raise CheckpointError(
                        f"a checkpointed function saved {gap.layout}, and {tensor._layout} when it was run again"
                    )
                gap.tensor, gap.version = alias, alias._version
            if self._stops_early and not pending and not any(routes.required):
                raise _Complete
            return alias

        with using(grad_enabled=True, transforms=(), **self._hook_settings):
            _begin_second_run()
            args = [arg.unpack(self) if type(arg) is Saved else arg for arg in self._args]
            hooks = saved_tensors_hooks(fill, lambda alias: alias)
            with _drawing_from(self._random_state), self._second_context, hooks, taking(routes), suppress(_Complete):
                self._call(*args)
