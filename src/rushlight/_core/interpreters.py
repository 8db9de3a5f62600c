"""The per-thread stack that an op passes: transforms, then the tape, then a tracer, a deferral or the kernel."""

from __future__ import annotations

import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Literal, Protocol, TypeAlias

from rushlight._core.device import CPU, Device
from rushlight._core.dtypes import DType

Arguments = tuple[Any, ...]
# Both classes are built on this module. The implementations of its protocols name them in full.
_Op: TypeAlias = Any
_Tensor: TypeAlias = Any


class Interpreter(Protocol):
    def apply(self, op: _Op, args: Arguments) -> Any:
        """Give the op's result. `args` has a value for each argument of the schema, in order."""


Precision = Literal["unchanged", "lower_precision", "fp32", "promote", "inner_ops"]
"""What autocast does to a call: nothing; cast its operands to 16 bits, to float32, or to float32 if they differ; or
treat each op that it calls by that op's own policy."""
AutocastPolicy = Precision | Callable[..., Precision | Callable[[DType], Any]]
"""A function chooses by the call's arguments, before they are bound. It leaves bad ones for the op to refuse. It may
instead give a function of autocast's dtype, which then stands in for the call."""


class Autocast(Protocol):
    """The last stage of the call hook, which casts operands."""

    @property
    def dtype(self) -> DType: ...

    def call(self, policy: AutocastPolicy, body: Callable[..., Any], args: Arguments, kwargs: dict[str, Any]) -> Any:
        """Run the body of a function whose op has this policy."""

    def __hash__(self) -> int: ...


class Disabled:
    """Whose `__torch_function__` the call hook passes over."""

    NONE = 0
    SUBCLASSES = 1
    ALL = 2  # that of modes too


class Capturer(Interpreter, Protocol):
    """The interpreter that records ops in a graph."""

    serial: int  # a graph is made after those that enclose it, so the highest is the innermost


class RangeCapturer(Capturer, Protocol):
    """One whose graph serves a range of sizes, with strides that need not be those of eager mode."""

    def may_alias(self, copy: _Tensor, source: _Tensor, is_skipped: Callable[[], bool]) -> None:
        """A result is a copy that eager mode does not make at the sizes where `is_skipped()`."""


class Deferral(Interpreter, Protocol):
    """The interpreter that stands in for kernels in deferred mode, and runs them once a value is needed."""

    def step_of(self, call: Any) -> Any:
        """Make the `step` of a `Call`."""

    def record(self, step: Any, args: Arguments, operands: Sequence[Any], is_taped: bool) -> Any:
        """`apply`, for a caller that has found the step. The call's `tensors_at` are positions in `operands`."""

    def note_views(self, step: Any, source: _Tensor, views: Any) -> None:
        """A view, or a tuple of them, has been made of a tensor that may be a pending result."""

    def note_read(self) -> None:
        """Python has read a value."""

    def flush(self) -> None:
        """Run what is pending."""

    def going_through(self, nodes: Sequence[Any], state: Any) -> Generator[Any]:
        """Record what it can of a backward pass in units, and give the other nodes in turn for the engine to run."""

    def bundle(self, key: Hashable, make: Callable[[], Callable[..., Any]], args: Arguments, written: int) -> Any:
        """Record a call of `make()` as one unit and give the tuple of its results, or else None.

        Equal keys make equal functions. A function takes tensors and then numbers, which may reach it as float64
        tensors. It only calls ops, writes to no argument after the first `written`, and gives fresh tensors. Neither
        their layouts nor its errors depend on the sizes of the other arguments.
        """


class Selection(Protocol):
    """Some elements of a tensor: those at `indices` along the first dimensions in `order`."""

    indices: tuple[_Tensor, ...]
    order: tuple[int, ...]

    def read(self, target: _Tensor) -> _Tensor: ...

    def write(self, target: _Tensor, values: _Tensor) -> None: ...


class Observer(Protocol):
    """Watches one call of a compiled function."""

    def read_grad(self, tensor: _Tensor) -> None:
        """`tensor.grad` is about to be read."""

    def write_grad(self, tensor: _Tensor, grad: _Tensor | None) -> None:
        """`tensor.grad` is about to be set."""

    def read_fresh(self, tensor: _Tensor) -> None:
        """`tensor._fresh`, whether a backward pass has reached it since the last step, is about to be read."""

    def write_fresh(self, tensor: _Tensor, fresh: bool) -> None:
        """`tensor._fresh` is about to be set."""

    def restructure(self, tensor: _Tensor) -> None:
        """A tensor is about to be changed other than in its values."""

    def scalar(self, mapping: Mapping[str, Any], key: str, item: int | None) -> _Tensor:
        """A float64 tensor of no dimensions that each replay fills from `mapping[key]`, or from that item of it."""

    def read_settings(self) -> None:
        """The code that called the caller is taking an optimizer's groups, and may use numbers without `scalar`."""

    def choice(self, read: Callable[[], object], value: object) -> None:
        """`value` decided which ops run, so the graph may be replayed only while `read()` returns its equal."""

    def borrowed(self, tensor: _Tensor) -> None:
        """A new tensor shares the memory of an array, which Python may change or replace between calls."""

    def position(self) -> int:
        """How many ops have been recorded."""

    def recomputable(self, tensor: _Tensor, start: int | None) -> object:
        """What a replay needs to make again a tensor that is saved in a checkpoint, which began at that position."""

    def aliased(self, alias: _Tensor, tensor: _Tensor) -> None:
        """A new tensor was made over the memory of another."""

    def selected(self, copy: _Tensor, source: _Tensor, selection: Selection) -> None:
        """A copy of some elements stands in for a view of them."""

    def wrote(self, target: _Tensor) -> bool:
        """A tensor was written. True if it is such a copy, and the write has been passed on."""

    def differentiate(self, nodes: Sequence[Any], targets: Sequence[tuple[Any, int]]) -> None:
        """A backward pass is about to go through these nodes of the tape, towards these edges."""

    def assume(self, flag: _Tensor) -> bool | None:
        """The value of a bool that decides what Python does next, which a replay checks. None if it must stay open."""

    def going_through(self, nodes: Iterable[Any]) -> Iterator[Any]:
        """The same nodes. The ops between one and the next are its derivative."""

    def host_call(self, name: str, code: Callable[..., Any], call: Callable[[], Any] | None) -> Any:
        """Make a call that runs the user's `code`, as each replay will. None if it is only put in a loop or branch."""

    def traced_body(self, written: Sequence[_Tensor]) -> None:
        """A loop's body or a branch has run on stand-ins, and writes to these tensors outside it."""

    def needs_plain_sizes(self, reason: str) -> None:
        """Something is about to happen that a trace can hold only if none of its sizes is a `Dim`."""

    def unreplayable(self, reason: str) -> None:
        """Something happened that a replay would not repeat."""


class _Thread(threading.local):
    modes: tuple[Any, ...] = ()  # of `__torch_function__`; the innermost is last
    disabled = Disabled.NONE
    autocast: Autocast | None = None
    # The innermost is last. It takes itself off the stack while it calls further ops.
    transforms: tuple[Interpreter, ...] = ()
    grad_enabled = True
    tracer: Capturer | None = None
    observer: Observer | None = None
    deferral: Deferral | None = None
    device: Device | None = None  # see `on_device`
    is_below_capture = False  # whether a tracer or a deferral has been set aside while kernels run

    def __init__(self) -> None:
        """Python calls this on each thread, when that first looks at its stack."""
        if _first_deferral is not None:
            self.deferral = _first_deferral()


_first_deferral: Callable[[], Deferral] | None = None
thread = _Thread()
NO_HOOK: dict[str, Any] = {"modes": (), "disabled": Disabled.SUBCLASSES, "autocast": None}
"""The fields that the call hook reads, with the values under which it does nothing."""


@contextmanager
def using(**settings: Any) -> Iterator[None]:
    """Change fields of this thread's stack for a while."""
    previous = {name: getattr(thread, name) for name in settings}
    vars(thread).update(settings)
    try:
        yield
    finally:
        vars(thread).update(previous)


def defer_new_threads(make: Callable[[], Deferral] | None) -> None:
    """Have each thread that has run no op yet begin with the deferral that `make` gives there."""
    global _first_deferral
    _first_deferral = make


def on_device(device: Device) -> AbstractContextManager[None]:
    """A context in which ops with no operands, such as `_full` and `_iota`, run on this device and not on the CPU."""
    return using(device=device, deferral=None)


def is_capturing() -> bool:
    """Whether ops on this thread are being traced or transformed, so that a compiled function must show its own."""
    return thread.tracer is not None or thread.observer is not None or bool(thread.transforms)


def undeferred() -> AbstractContextManager[None]:
    """Run what is pending, and give a context in which ops run at once. It marks the end of an iteration."""
    if thread.deferral is None:
        return nullcontext()
    thread.deferral.flush()
    return using(deferral=None)


def at_once() -> AbstractContextManager[None]:
    """`undeferred`, for ops that a compiled recording may soon take over, so that they make no code of their own."""
    if thread.deferral is None:
        return nullcontext()
    thread.deferral.flush()
    return using(deferral=None, is_below_capture=True)


def is_plain() -> bool:
    """Whether ops on this thread go straight to their kernels, so that working on arrays instead hides nothing."""
    state = thread
    return not (state.grad_enabled or state.transforms) and state.tracer is state.observer is state.deferral is None


def makes_data() -> bool:
    """Whether a tensor that is made from nothing may come straight from an array, with no op for a graph to hold."""
    state = thread
    return state.tracer is state.observer is None and not state.transforms and (state.device or CPU) is CPU


def precedes_graph() -> bool:
    """Whether the ops that this thread runs are also recorded, so that a compiled graph may soon take their place."""
    return thread.deferral is not None or thread.tracer is not None or thread.is_below_capture


def plainly() -> Any:
    """A context in which ops go straight to their kernels."""
    cleared: dict[str, Any] = dict.fromkeys(["tracer", "observer", "deferral", "device"])
    return using(**NO_HOOK, **cleared, transforms=(), grad_enabled=False, is_below_capture=precedes_graph())
