"""MT19937, a vector of words at a time."""

from __future__ import annotations

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import BOOL, I32, I64, U32, Value
from rushlight._backends.loops.mersenne_twister import KEY_WORDS, Twister

_MIDDLE = 397
_TWIST_MATRIX = 0x9908B0DF
_TOP_BIT = 0x80000000


def emit_twister(function: Function, routine: Twister) -> None:
    """Fill in a function made by `Module.routine`."""
    _, begin, end = function.arguments
    old_state, state, output = function.operands(3)
    lanes, count = routine.lanes, function.size(routine.count)
    with function.when(begin < end):
        with function.loop(0, KEY_WORDS, lanes) as index:
            state.at(U32, index).store(old_state.at(U32, index).load(U32.vector(lanes)))
        position = function.variable(old_state.at(U32, KEY_WORDS).load(U32).to(I64))
        drawn = function.variable(function.index(0))
        with function.repeat() as leave_if:
            leave_if(drawn.value >= count)
            with function.when(position.value >= KEY_WORDS):
                _twist(state, lanes)
                position.value = function.index(0)
            batch = (KEY_WORDS - position.value).intrinsic("smin", count - drawn.value)
            _draw(state.at(U32, position.value), output.at(U32, drawn.value), batch, lanes)
            position.value += batch
            drawn.value += batch
        state.at(U32, KEY_WORDS).store(position.value.to(U32))
    function.returns(function.constant(I32, 0))


def _twist(key: Value, lanes: int) -> None:
    """Replace each word, first to last, by a mix of itself, the next word and the word `_MIDDLE` further round.

    Between the places where those two wrap round, all three are consecutive in memory. A vector reads no word that it
    should have replaced first, since the nearest such word lies 227 back.
    """
    middle_wraps, next_wraps = KEY_WORDS - _MIDDLE, KEY_WORDS - 1
    for start, stop in ((0, middle_wraps), (middle_wraps, next_wraps), (next_wraps, KEY_WORDS)):
        to_next, to_middle = ((start + distance) % KEY_WORDS - start for distance in (1, _MIDDLE))
        leftover = (stop - start) % lanes
        if stop - leftover > start:
            with key.function.loop(start, stop - leftover, lanes) as index:
                _mix(key.at(U32, index), to_next, to_middle, lanes)
        if leftover:
            _mix(key.at(U32, stop - leftover), to_next, to_middle, leftover)


def _mix(words: Value, to_next: int, to_middle: int, lanes: int) -> None:
    own, following, middle = (words.at(U32, offset).load(U32.vector(lanes)) for offset in (0, to_next, to_middle))
    joined = (own & _TOP_BIT) | (following & ~_TOP_BIT)
    words.store(middle ^ (joined >> 1) ^ following.to(BOOL).select(own.like(_TWIST_MATRIX), 0))


def _draw(words: Value, output: Value, count: Value, lanes: int) -> None:
    whole_vectors = count & -lanes
    for start, stop, step in ((count.like(0), whole_vectors, lanes), (whole_vectors, count, 1)):
        with words.function.loop(start, stop, step) as index:
            output.at(U32, index).store(_temper(words.at(U32, index).load(U32.vector(step))))


def _temper(word: Value) -> Value:
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)
