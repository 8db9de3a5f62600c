"""The Fisher-Yates shuffle."""

from __future__ import annotations

from rushlight._backends.cpu.codegen.builder import Function
from rushlight._backends.cpu.codegen.values import I32, I64, U32, U64
from rushlight._backends.loops.permutations import Shuffling


def emit_shuffle(function: Function, routine: Shuffling) -> None:
    words, result = function.operands(2)
    (length,) = function.sizes(1)
    with function.loop(0, length) as place:
        result.at(I64, place).store(place)
    with function.loop(0, length if routine.inside_out else length - 1) as place:
        if routine.inside_out:
            high, low = (words.at(U32, 2 * place + half).load(U32).to(U64) for half in (0, 1))
            partner = ((high << 32) | low) % (place + 1)
        else:
            partner = place + (words.at(U32, place).load(U32) % (length - place).to(U32)).to(I64)
        here, there = result.at(I64, place), result.at(I64, partner)
        mine, theirs = here.load(I64), there.load(I64)
        here.store(theirs)
        there.store(mine)
    function.returns(function.constant(I32, 0))
