"""Operations on 64-bit words that several threads use at once."""

from __future__ import annotations

from typing import Literal

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import BOOL, I32, I64, PTR, Value, ValueLike

Ordering = Literal["monotonic", "acquire", "release", "seq_cst"]


def load(word: Value, ordering: Ordering) -> Value:
    return word.function.emit(I64, f"load atomic i64, {word} {ordering}, align 8")


def store(word: Value, value: ValueLike, ordering: Ordering) -> None:
    word.function.statement(f"store atomic {word.function.index(value)}, {word} {ordering}, align 8")


def subtract(word: Value, amount: Value, ordering: Ordering) -> Value:
    """Take `amount` from the word, and give what is left."""
    return word.function.emit(I64, f"atomicrmw sub {word}, {amount} {ordering}") - amount


def replace(word: Value, expected: ValueLike, new: ValueLike, ordering: Ordering) -> Value:
    """Write `new` if the word holds `expected`, and tell whether it did."""
    function = word.function
    operands = f"{word}, {function.index(expected)}, {function.index(new)}"
    outcome = function.emit(PTR, f"cmpxchg {operands} {ordering} monotonic")  # a pair, which has no `Type`
    return function.emit(BOOL, f"extractvalue {{ i64, i1 }} {outcome.name}, 1")


def fence(function: Function) -> None:
    """Make this thread's earlier stores visible before its later loads happen."""
    function.statement("fence seq_cst")


def pause(function: Function, triple: str) -> None:
    """Tell the processor that this thread is spinning, where there is a way to."""
    if triple.startswith("x86"):
        function.call_void("llvm.x86.sse2.pause")
    elif triple.startswith(("aarch64", "arm64")):
        function.call_void("llvm.aarch64.hint", function.constant(I32, 1))  # yield
