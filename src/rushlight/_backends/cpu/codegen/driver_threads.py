"""The part of the driver that shares a kernel's blocks among threads.

The caller takes seat 0, and deals each seat a contiguous share of the blocks, the same from kernel to kernel. A thread
claims blocks from the front of its own share, and then from the back of the others'. The caller does so too, so it
only ever waits for blocks that are running: a worker that is asleep, descheduled or gone just loses its share.

A thread reads a seat's kernel and frame only after claiming a block there, and the caller cannot move on until that
block is reported finished. So however late a worker comes, it never sees a stale kernel.
"""

from __future__ import annotations

from rushlight._backends.cpu.codegen import atomics
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.driver_records import (
    YIELD_PROCESSOR,
    FrameRecord,
    PoolRecord,
    Record,
    SeatRecord,
    StepRecord,
)
from rushlight._backends.cpu.codegen.values import I32, I64, PTR, Value, ValueLike

BURSTS_BEFORE_SLEEP = 200
_BURSTS_OF_THE_CALLER = 20  # which does not yield between them
CALLER = 0
_HALF_BITS = 32


def emit_thread_functions(module: Module, triple: str) -> None:
    _emit_spin(module, triple)
    _emit_wait(module)
    _emit_wake(module)
    _emit_work(module)
    _emit_run_together(module)
    _emit_serve(module)


def _emit_spin(module: Module, triple: str) -> None:
    """spin(word, seen, limit): look at a word up to `limit` times, and tell whether it has changed."""
    function = module.function("spin", I64, PTR, I64, I64)
    word, seen, limit = function.arguments
    with function.loop(0, limit):
        with function.when(atomics.load(word, "monotonic").ne(seen)):
            function.returns(function.index(1))
        atomics.pause(function, triple)
    function.returns(function.index(0))


def _emit_wait(module: Module) -> None:
    """wait_for_change(pool, thread, word, seen): spin and then sleep until a word changes. It may return early."""
    function = module.function("wait_for_change", None, PTR, I64, PTR, I64)
    pool, (thread, word, seen) = Record(PoolRecord, function.arguments[0]), function.arguments[1:]
    with function.loop(0, thread.ne(CALLER).select(function.index(BURSTS_BEFORE_SLEEP), _BURSTS_OF_THE_CALLER)):
        with function.when(function.call(I64, "spin", word, seen, pool["spins_per_burst"]).ne(0)):
            function.returns()
        # An idle worker may be keeping a thread with work off this processor.
        with function.when(thread.ne(CALLER)):
            function.call(I32, YIELD_PROCESSOR)

    # The sleeper sets its flag and then reads the word; a waker does the reverse, so one of them sees the other.
    # Whoever clears the flag decides: a waker will release the lock, and the sleeper must then take it.
    seat = _seat(pool, thread)
    atomics.store(seat.address_of("asleep"), 1, "seq_cst")
    needed = atomics.load(word, "seq_cst").ne(seen) | atomics.load(seat.address_of("dismissed"), "seq_cst").ne(0)
    with function.when(needed), function.when(atomics.replace(seat.address_of("asleep"), 1, 0, "seq_cst")):
        function.returns()
    blocking = function.constant(I32, 1)
    function.call(I32, "PyThread_acquire_lock", seat["lock"], blocking)
    function.returns()


def _emit_wake(module: Module) -> None:
    """wake(seat): end the sleep of a seat's thread, if it sleeps. dismiss(seat): make its worker return to Python."""
    function = module.function("wake", None, PTR)
    seat = Record(SeatRecord, function.arguments[0])
    asleep = seat.address_of("asleep")
    with function.when(atomics.load(asleep, "seq_cst").ne(0)), function.when(atomics.replace(asleep, 1, 0, "seq_cst")):
        function.call_void("PyThread_release_lock", seat["lock"])
    function.returns()

    function = module.function("dismiss", None, PTR)
    seat = Record(SeatRecord, function.arguments[0])
    atomics.store(seat.address_of("dismissed"), 1, "seq_cst")
    function.call_void("wake", seat.pointer)
    function.returns()


def _emit_work(module: Module) -> None:
    """work(pool, thread): claim and run blocks until every share has been seen empty."""
    function = module.function("work", None, PTR, I64)
    pool, thread = Record(PoolRecord, function.arguments[0]), function.arguments[1]
    threads = pool["threads"]
    with function.loop(thread, thread + threads) as at:
        seat, is_own = _seat(pool, (at < threads).select(at, at - threads)), at.eq(thread)
        finished = function.variable(function.index(0))
        with function.repeat() as leave_if:
            share = atomics.load(seat.address_of("share"), "monotonic")
            first, end = _unpack(share)
            leave_if(first.eq(end))
            rest = is_own.select(_pack(first + 1, end), _pack(first, end - 1))
            with function.when(atomics.replace(seat.address_of("share"), share, rest, "acquire")):
                function.call_void("run_block", seat["frame"], seat["kernel"], is_own.select(first, end - 1), thread)
                finished.value += 1
        with function.when(finished.value > 0):
            unfinished = atomics.subtract(pool.address_of("unfinished"), finished.value, "seq_cst")
            with function.when(unfinished.eq(0)):
                function.call_void("wake", _seat(pool, CALLER).pointer)
                function.returns()
    function.returns()


def _emit_run_together(module: Module) -> None:
    """run_together(frame, kernel): run every block, with the pool's help unless another caller has it."""
    function = module.function("run_together", None, PTR, PTR)
    frame, kernel = Record(FrameRecord, function.arguments[0]), Record(StepRecord, function.arguments[1])
    pool = Record(PoolRecord, frame["pool"])
    with function.when(~atomics.replace(pool.address_of("busy"), 0, 1, "acquire")):
        with function.loop(0, kernel["blocks"]) as block:
            function.call_void("run_block", frame.pointer, kernel.pointer, block, function.index(CALLER))
        function.returns()

    # With fewer blocks than threads, the same low seats get them every time and the rest can sleep.
    blocks = kernel["blocks"]
    shares = blocks.intrinsic("smin", pool["threads"])
    atomics.store(pool.address_of("unfinished"), blocks, "monotonic")
    with function.loop(0, shares) as thread:
        seat = _seat(pool, thread)
        seat["frame"], seat["kernel"] = frame.pointer, kernel.pointer
        share = _pack(blocks * thread / shares, blocks * (thread + 1) / shares)
        atomics.store(seat.address_of("share"), share, "release")
    atomics.fence(function)
    with function.loop(CALLER + 1, shares) as thread:
        function.call_void("wake", _seat(pool, thread).pointer)

    caller = function.index(CALLER)
    function.call_void("work", pool.pointer, caller)
    with function.repeat() as leave_if:
        unfinished = atomics.load(pool.address_of("unfinished"), "acquire")
        leave_if(unfinished.eq(0))
        function.call_void("wait_for_change", pool.pointer, caller, pool.address_of("unfinished"), unfinished)
    atomics.store(pool.address_of("busy"), 0, "release")
    function.returns()


def _emit_serve(module: Module) -> None:
    """serve(pool, thread): a worker's whole life."""
    function = module.function("serve", None, PTR, I64)
    pool, thread = Record(PoolRecord, function.arguments[0]), function.arguments[1]
    seat = _seat(pool, thread)
    with function.repeat() as leave_if:
        leave_if(atomics.load(seat.address_of("dismissed"), "monotonic").ne(0))
        share = atomics.load(seat.address_of("share"), "monotonic")
        first, end = _unpack(share)
        with function.when(first.ne(end)):
            function.call_void("work", pool.pointer, thread)
        with function.when(first.eq(end)):
            function.call_void("wait_for_change", pool.pointer, thread, seat.address_of("share"), share)
    function.returns()


def _seat(pool: Record, thread: ValueLike) -> Record:
    return Record(SeatRecord, pool["seats"]).after(thread)


def _pack(first: Value, end: Value) -> Value:
    return first | (end << _HALF_BITS)


def _unpack(share: Value) -> tuple[Value, Value]:
    return share & ((1 << _HALF_BITS) - 1), share >> _HALF_BITS
