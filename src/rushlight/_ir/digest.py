"""A name for a graph that means the same in every process."""

from __future__ import annotations

import hashlib
import itertools
import struct
from collections.abc import Iterator, Mapping
from typing import Any

from rushlight._core.dtypes import DType, get_default_dtype
from rushlight._core.layout import Layout, Size
from rushlight._core.location import PACKAGE_FOLDER
from rushlight._core.op import Function, KernelOp, Op
from rushlight._core.sizes import Dim, estimate, guards_on
from rushlight._ir.graph import Graph
from rushlight._ir.primitives import Literal

_PRINTED_EXACTLY = frozenset([type(None), bool, int, complex, str, DType])


class _Unnameable(Exception):
    """Part of the graph has no meaning outside this process."""


def digest(graph: Graph) -> str | None:
    """Under one state of Rushlight's source, graphs with equal digests decompose to the same nodes.

    Names and locations are left out, and so is what the kernel of a user's op does. None if the graph holds anything
    else that Rushlight's source does not define.
    """
    symbols = {symbol: f"${number}" for number, symbol in enumerate(graph.sizes)}
    try:
        text = "\n".join([*_known_of(symbols), *_lines(graph, {}, symbols)])
    except _Unnameable:
        return None
    return hashlib.sha256(f"{get_default_dtype()}\n{text}".encode()).hexdigest()  # a decomposition may use that dtype


def _known_of(symbols: Mapping[Dim, str]) -> Iterator[str]:
    """All that a pass may rely on, which includes the guards so far and leaves out the traced values."""
    for symbol in symbols:
        yield f"{symbol.lower} {estimate(symbol)} {symbol.upper}"
    yield from sorted(guards_on(list(symbols)))


def _lines(graph: Graph, ops: dict[KernelOp, int], symbols: Mapping[Dim, str]) -> Iterator[str]:
    # By identity, since 1 equals True and 1.0. The graph keeps each of them alive.
    spelled = {id(parameter): f"%{number}" for number, parameter in enumerate(graph.parameters)}
    numbers = itertools.count(len(spelled))

    def spell(arg: Any) -> str:
        text = spelled.get(id(arg))
        if text is None:
            text = spelled[id(arg)] = spelling(arg)
        return text

    def spelling(arg: Any) -> str:
        kind = type(arg)
        if kind is Layout:
            return f"{arg.dtype._name}{spell(arg.shape)}"
        if kind in _PRINTED_EXACTLY:
            return ascii(arg)
        if kind is Dim:
            return arg.spelled(symbols)
        if kind is tuple or kind is Size:
            return f"({','.join(map(spell, arg))})"
        if kind is float:
            return f"#{struct.pack('<d', arg).hex()}"
        if kind is Graph:
            return f"{{{';'.join(_lines(arg, ops, symbols))}}}"
        if kind is Literal:
            return f"<{arg.array.dtype.name}{arg.array.shape} {hashlib.sha256(arg.array.tobytes()).hexdigest()}>"
        if issubclass(kind, tuple) and kind.__module__.startswith("rushlight."):
            return f"{kind.__name__}{spelling(tuple(arg))}"
        raise _Unnameable

    yield repr([spell(parameter.type) for parameter in graph.parameters])
    for node in graph.nodes:
        if node.op not in ops:
            ops[node.op] = len(ops)
            yield _described(node.op)
        text = f"{ops[node.op]}{spelling(node.args)}"
        for result in node.results:
            spelled[id(result)] = f"%{next(numbers)}"
            text += spell(result.type)
        yield text
    yield spelling(tuple(graph.outputs))


def _described(op: KernelOp) -> str:
    if op.decomposition is not None and not (_is_built_in(op) and _is_built_in(op.decomposition)):
        raise _Unnameable
    return ascii((type(op).__name__, op.name, op.schema.name, op.can_fail, op.has_effect, op.decomposition is None))


def _is_built_in(function: Function) -> bool:
    """An op that a transform has made is not registered, and its name does not tell what it does."""
    if isinstance(function, Op):
        return function.is_built_in
    code = getattr(function, "__code__", None)
    return code is not None and code.co_filename.startswith(PACKAGE_FOLDER)
