"""State that others may change while a replay runs: generators, gradients, and what a user's op reaches."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from rushlight._backends.executable import Binding, array_at
from rushlight._core import effect_log, generator
from rushlight._core.device import CPU
from rushlight._core.errors import CaptureError
from rushlight._core.interpreters import plainly
from rushlight._core.layout import Layout
from rushlight._core.locking import Loan, SumLoan, lock
from rushlight._core.sparse import SparseStorage
from rushlight._core.storage import Array, flush_all, unflushed
from rushlight._core.tensor import Tensor
from rushlight._ir import control
from rushlight._jit.problems import Unreplayable
from rushlight._jit.replay.tracer import CallTracer, resolved
from rushlight.autograd._requests import accumulate

Launch = Callable[[], bool]

_REMEDY = "pass that as an argument, and name it in mutates_args"


class SharedState:
    """A plan reads its inputs early and writes them last, so an update that came between the two would be lost.

    It therefore runs under the lock, unless it has effects, which may wait for another thread. Then it runs on loans.
    """

    def __init__(self, tracer: CallTracer) -> None:
        ends = itertools.accumulate(read.parts for read in tracer.grad_reads)  # a sparse gradient's values come last
        self._grads: list[tuple[Any, Any]] = [
            (read.owner, read.known if read.key is None else tracer.leading_inputs + end - 1)
            for read, end in zip(tracer.grad_reads, ends, strict=True)
        ]
        self._assigned = [each.source for each in tracer.grad_writes.values()]
        grads = (resolved(grad, tracer.inputs) for _, grad in self._grads)
        sums = {tracer.externals[id(grad)].region for grad in grads if id(grad) in tracer.externals}
        self._sums = [(each.parameter, each.layout) for each in sums if each.written]
        self._streams = [(each.parameter, each.layout) for each in tracer.regions if each.storage in generator.STATES]
        written = [each for each in tracer.regions if each.written and each not in sums]
        self.written = frozenset(each.storage for each in written if each.leader is None).difference(generator.STATES)
        """The other storages that it writes to, besides those of `written_inputs`."""
        self.written_inputs = [each.leader for each in written if each.leader is not None]
        self._exposed: list[tuple[int, Layout, str]] = []  # to a user's op, which has not written to it so far
        for each in tracer.regions:
            if name := tracer.host_ops.writer_of(each.storage.array):
                raise Unreplayable(f"{name} writes to a tensor that the step uses; {_REMEDY}")
            if each not in sums and (name := tracer.host_ops.reader_of(each.storage.array)):
                self._exposed.append((each.parameter, each.layout, name))
        effects = [node for node in tracer.graph.all_nodes() if node.anywhere(lambda op: op.has_effect)]
        self.has_effects = bool(effects)
        if effects and tracer.device is not CPU:  # a loan is of the CPU's memory
            raise Unreplayable(f"it has an op with an effect, and uses the device {tracer.device}")
        if effects and any(read.parts > 1 for read in tracer.grad_reads):
            raise Unreplayable("it has an op with an effect, and uses a sparse gradient from before the call")
        self.needs_lock = bool(self._streams or self._sums or (self._grads and self._assigned))
        self._repeats_effects = any(node.op is control.unwind for node in effects)  # more often than eager mode does

    def is_ready(self, inputs: Sequence[Tensor]) -> bool:
        """Under the lock, whether each `.grad` is still the one that the inputs were bound with."""
        if unflushed:
            flush_all()
        for owner, grad in self._grads:
            current = (inputs[owner] if type(owner) is int else owner)._grad
            if current is not None and type(current._storage) is SparseStorage:
                current = current._storage.parts[-1]
            if current is not (inputs[grad] if type(grad) is int else grad):
                return False
        return True

    def run_on_loans(
        self, replay: Callable[[Launch], Any], binding: Binding, inputs: Sequence[Tensor], stale: Any
    ) -> Any:
        """The result of the replay, which runs the plan with the function that it is given, or else `stale`."""
        with ExitStack() as held:
            held.enter_context(lock)
            return self._borrowing(replay, binding, inputs, held) if self.is_ready(inputs) else stale

    def _borrowing(
        self, replay: Callable[[Launch], Any], binding: Binding, inputs: Sequence[Tensor], held: ExitStack
    ) -> Any:
        assigned = {id(resolved(owner, inputs)) for owner in self._assigned}
        empty = [resolved(owner, inputs) for owner, grad in self._grads if grad is None]
        empty = [each for each in empty if id(each) in assigned]
        overwritten: list[tuple[Tensor, Tensor]] = []  # the gradients that other threads set meanwhile

        def run() -> bool:
            loans: dict[int, Loan] = {}  # by parameter
            addresses = binding.inputs[:]

            def borrow(parameter: int, layout: Layout, take: Callable[[Array], Loan]) -> Loan:
                return loans.setdefault(parameter, take(array_at(addresses[parameter], layout).reshape(-1)))

            streams = [borrow(*each, generator.loan_of) for each in self._streams]
            exposed = [(borrow(parameter, layout, Loan), name) for parameter, layout, name in self._exposed]
            for each in self._sums:
                borrow(*each, SumLoan)
            succeeded = False
            try:
                for parameter, loan in loans.items():
                    binding.inputs[parameter] = loan.private.ctypes.data
                held.close()
                with effect_log.keeping_calls():
                    succeeded = binding.run()
            finally:
                held.enter_context(lock)
                flush_all()
                if self._repeats_effects or any(loan.is_contested for loan in streams):
                    effect_log.forget_calls()  # an eager run will make others, or on other draws
                writers = [name for loan, name in exposed if loan.is_contested]
                for parameter, loan in loans.items():
                    binding.inputs[parameter] = addresses[parameter]
                    loan.end(succeeded)
            if writers:
                effect_log.forget_calls()
                raise CaptureError(f"{writers[0]} wrote to a tensor that a compiled step was using; {_REMEDY}")
            if succeeded:
                overwritten.extend((each, each._grad) for each in empty if each._grad is not None)
            return succeeded

        result = replay(run)
        with plainly():
            for owner, grad in overwritten:
                accumulate(owner, grad)
        return result
