"""Ops that run subgraphs. Each subgraph is followed, at the end of the arguments, by the outer values that it uses."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rushlight._core import dtypes
from rushlight._core.declare import primitive
from rushlight._core.errors import DTypeError, ShapeError
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout, layout
from rushlight._core.op import Function, quietly
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph, Node
from rushlight._ir.interpreter import interpret, run_node

Arrays = tuple[Array, ...]
Types = tuple[Layout, ...]

_LARGE_STATE = 2048  # elements

TANGENT_STEP = "tangent_step"
"""The name of a loop's body that is a derivative, in which adding zeros need not clear the sign of a zero."""


def check_types(found: Sequence[Any], expected: Sequence[Any], what: str) -> None:
    """Each item has a shape and a dtype."""
    if len(found) != len(expected):
        raise ShapeError(f"{what}: expected {len(expected)}, got {len(found)}")
    for index, (one, other) in enumerate(zip(found, expected, strict=True)):
        if tuple(one.shape) != tuple(other.shape):
            raise ShapeError(f"{what}: number {index} must have shape {tuple(other.shape)}, got {tuple(one.shape)}")
        if one.dtype is not other.dtype:
            raise DTypeError(f"{what}: number {index} must be {other.dtype}, got {one.dtype}")


def check_condition(found: Sequence[Any]) -> None:
    if len(found) != 1 or found[0].dtype is not dtypes.bool or any(size != 1 for size in found[0].shape):
        given = ", ".join(repr(layout(tuple(each.shape), each.dtype)) for each in found)
        raise DTypeError(f"a condition must be a single bool, got {given or 'nothing'}")


def _infer_call(body: Graph, operands: Types) -> Types:
    check_types(operands, body.parameters, f"the arguments of {body.name!r}")
    return tuple(output.type for output in body.outputs)


def _fresh(arrays: Sequence[Array]) -> Arrays:
    return tuple(array.copy() for array in arrays)


@primitive("_call(Any body, Tensor[] operands) -> Tensor[]", infer=_infer_call, takes_complex=True)
def call(body: Graph, operands: Arrays) -> Arrays:
    return _fresh(interpret(body, operands))


def _infer_cond(condition: Layout, if_true: Graph, if_false: Graph, for_true: Types, for_false: Types) -> Types:
    check_condition([condition])
    results = _infer_call(if_true, for_true)
    check_types(_infer_call(if_false, for_false), results, "the results of the false branch, as of the true one")
    return results


@primitive(
    "_cond(Tensor condition, Any if_true, Any if_false, Tensor[] for_true, Tensor[] for_false) -> Tensor[]",
    infer=_infer_cond,
    takes_complex=True,
)
def cond(condition: Array, if_true: Graph, if_false: Graph, for_true: Arrays, for_false: Arrays) -> Arrays:
    return _fresh(interpret(if_true, for_true) if condition else interpret(if_false, for_false))


class _Loop:
    """Runs a loop's body so that an iteration which changes a few rows of its state does not copy the rest.

    The loop owns a part of the state that only passes through nodes which can overwrite it, since it then has no views.
    """

    def __init__(self, body: Graph, candidates: Iterable[int]) -> None:
        uses = collections.Counter([*body.outputs, *(operand for node in body.nodes for operand in node.operands)])
        self.owned: set[int] = set()
        self._overwriting: dict[Node, Function] = {}
        for at in candidates:
            value, chain = body.outputs[at], {}
            while uses[value] == 1 and value.node and value.node.op.overwriting_kernel:
                chain[value.node] = value.node.op.overwriting_kernel
                value = value.node.args[0]
            if value is body.parameters[at] and uses[value] == 1:
                self.owned.add(at)
                self._overwriting.update(chain)

    def begin(self, carried: Arrays) -> Arrays:
        return tuple(array.copy() if at in self.owned else array for at, array in enumerate(carried))

    def run(self, node: Node, args: Arguments) -> Sequence[Array]:
        kernel = self._overwriting.get(node)
        return args[:1] if kernel and quietly(kernel, *args) else run_node(node, args)


def _infer_while(test: Graph, body: Graph, carried: Types, for_test: Types, for_body: Types) -> Types:
    check_condition(_infer_call(test, carried + for_test))
    results = _infer_call(body, carried + for_body)
    check_types(results, carried, "the results of a loop's body, as its state")
    return results


@primitive(
    "_while(Any test, Any body, Tensor[] carried, Tensor[] for_test, Tensor[] for_body) -> Tensor[]",
    infer=_infer_while,
    takes_complex=True,
)
def while_(test: Graph, body: Graph, carried: Arrays, for_test: Arrays, for_body: Arrays) -> Arrays:
    loop = _Loop(body, range(len(carried)))
    carried = loop.begin(carried)
    while interpret(test, carried + for_test)[0]:
        carried = tuple(interpret(body, carried + for_body, loop.run))
    return tuple(array if at in loop.owned else array.copy() for at, array in enumerate(carried))


def _infer_unwind(
    test: Graph,
    body: Graph,
    back: Graph,
    carried: Types,
    adjoints: Types,
    for_test: Types,
    for_body: Types,
    for_back: Types,
) -> Types:
    _infer_while(test, body, carried, for_test, for_body)
    results = _infer_call(back, carried + adjoints + for_back)
    check_types(results, adjoints, "the results of a loop's backward step")
    return results


@primitive(
    "_unwind(Any test, Any body, Any back, Tensor[] carried, Tensor[] adjoints, "
    "Tensor[] for_test, Tensor[] for_body, Tensor[] for_back) -> Tensor[]",
    infer=_infer_unwind,
    takes_complex=True,
    known_as="the gradient of a loop",
)
def unwind(
    test: Graph,
    body: Graph,
    back: Graph,
    carried: Arrays,
    adjoints: Arrays,
    for_test: Arrays,
    for_body: Arrays,
    for_back: Arrays,
) -> Arrays:
    """Run a loop, stacking the state that each iteration starts from; then fold `back` over those, from the last."""
    stack: list[list[Any]] = []
    used = used_parameters(back)[: len(carried)]
    loop = _Loop(body, [at for at in range(len(carried)) if not used[at]])
    carried = loop.begin(carried)
    while interpret(test, carried + for_test)[0]:
        earlier, carried = carried, tuple(interpret(body, carried + for_body, loop.run))
        stack.append(
            [_saved(old, new) if needed else None for old, new, needed in zip(earlier, carried, used, strict=True)]
        )
    while stack:
        pairs = zip(stack.pop(), carried, strict=True)
        carried = tuple([each.undone(later) if type(each) is _Change else each for each, later in pairs])
        adjoints = tuple(interpret(back, [*carried, *adjoints, *for_back]))
    return _fresh(adjoints)


class _Change(NamedTuple):
    """The few elements of a large array that an iteration replaced."""

    places: Array
    old: Array

    def undone(self, array: Array) -> Array:
        earlier = np.array(array, order="C")
        earlier.reshape(-1)[self.places] = self.old
        return earlier


def _saved(old: Array, new: Array) -> Array | _Change:
    """What tells the old state, given the new one."""
    if old.size < _LARGE_STATE or old.itemsize > 8:
        return old
    differs = old.view(f"u{old.itemsize}") != new.view(f"u{old.itemsize}")
    return _Change(np.flatnonzero(differs), old[differs]) if 8 * np.count_nonzero(differs) < old.size else old


def used_parameters(graph: Graph) -> list[bool]:
    used = {operand for node in graph.nodes for operand in node.operands} | set(graph.outputs)
    return [parameter in used for parameter in graph.parameters]
