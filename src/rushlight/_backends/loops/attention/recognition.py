"""The pass that finds attention that was written by hand, with its backward pass.

That is `softmax(query @ key.mT * scale + bias) @ value`. A division may do the scaling, a mask may put a number in
place of some scores, and the weights may go through dropout. Nothing else may use the scores or the weights.
"""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from rushlight._backends.loops.attention.groups import with_groups
from rushlight._backends.loops.attention.ops import plain_attention, plain_attention_backward, suits_routine
from rushlight._backends.loops.attention.patterns import (
    Matrices,
    elements,
    is_from,
    number,
    repeats_heads,
    shows_matrices,
    unreshaped,
    unscaled,
)
from rushlight._backends.loops.matmul.operands import swapped
from rushlight._core import dtypes
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Shape, dense_strides
from rushlight._core.op import KernelOp
from rushlight._core.sizes import estimate, is_same, only_proofs
from rushlight._ir import primitives
from rushlight._ir.graph import Graph, Node, Value, define, result_types, substituted
from rushlight._ir.passes import keep, prune, rewrite, simplify
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.nn.attention import _attention, _attention_backward
from rushlight._ops.nn.dropout import dropped
from rushlight._ops.nn.softmax import softmax_along, softmax_backward
from rushlight._ops.pointwise import selection
from rushlight._ops.pointwise.arithmetic import add, div, mul
from rushlight._ops.shape.copies import clone_as
from rushlight._tracing.decompose import decompose

WIDEST_HEAD = 256
"""Wider operands are more likely a layer's weights, whose products need blocks of their own."""
FEWEST_HEADS = 4
"""Threads share a backward pass by heads, where they would share the products of fewer by rows."""

_T = TypeVar("_T")
_Users = Mapping[Value, Sequence[Node | None]]  # None for an output


class _Mismatch(Exception):
    """The nodes round a softmax are not attention."""


class _Product(NamedTuple):
    """A node that multiplies the weights or their slopes by `other`, or that gives the transpose of that."""

    node: Node
    other: Matrices
    gives_transpose: bool


class _Fused(NamedTuple):
    """An op that gives what these products do. Its operands are `Matrices`, which are to be reshaped to `batch`."""

    op: KernelOp
    args: Arguments
    batch: Shape
    products: Sequence[_Product]


def with_attention(graph: Graph) -> Graph:
    """Most graphs need neither pass, and are not rebuilt."""
    ops = {node.op for node in graph.all_nodes()}
    has_groups = not ops.isdisjoint((_attention, _attention_backward)) and any(map(repeats_heads, graph.all_nodes()))
    if has_groups or softmax_along in ops:
        graph = prune(simplify(decompose(graph, keeps=lambda node: node.op is not clone_as)))
    graph = _with_attention(graph) if softmax_along in ops else graph
    return with_groups(graph) if has_groups else graph


def _with_attention(graph: Graph) -> Graph:
    if any(node.subgraphs for node in graph.nodes):
        graph = rewrite(graph, keep, _with_attention)
    if not (replacing := _replacements(graph)):
        return graph
    new = Graph(graph.name, graph.sizes)
    values = {parameter: new.parameter(parameter.type) for parameter in graph.parameters}

    def arranged(value: Value, transposed: bool, batch: Shape, at: Node) -> Value:
        shape = (*batch, *value.shape[-2:])
        window = (swapped(shape), swapped(dense_strides(shape))) if transposed else (shape, dense_strides(shape))
        return new.add(primitives.window, value, *window, 0, at=at.location)

    for node in graph.nodes:
        if node not in replacing:
            define(values, node, new.append_like(node, substituted(node.args, values)))
        elif node.results[0] not in values:
            op, args, batch, products = replacing[node]
            args = tuple([arranged(values[x[0]], x[1], batch, node) if type(x) is Matrices else x for x in args])
            results = new.append(op, args, result_types(op, args), node.location)
            for (product, _, transposed), result in zip(products, results, strict=True):
                values[product.results[0]] = arranged(result, transposed, product.results[0].shape[:-2], product)
    new.outputs = [values[output] for output in graph.outputs]
    return prune(new)


@only_proofs()
def _replacements(graph: Graph) -> dict[Node, _Fused]:
    users: dict[Value, list[Node | None]] = collections.defaultdict(list, {each: [None] for each in graph.outputs})
    for node in graph.nodes:
        for operand in node.operands:
            users[operand].append(node)
    positions, replacing = {node: at for at, node in enumerate(graph.nodes)}, dict[Node, _Fused]()
    taken: set[Node | None] = set()  # one's result may be another's scores
    for softmax in (node for node in graph.nodes if node.op is softmax_along):
        with contextlib.suppress(_Mismatch):
            match = _Match(users, positions)
            found = {product.node: each for each in match.fused(softmax) for product in each.products}
            nodes = {*found, *(each.node for each in match.inner)}
            _require(taken.isdisjoint(nodes))
            taken |= nodes
            replacing |= found
    return replacing


class _Match:
    """`inner` gathers the values that are as large as the scores, and that the routines would never store."""

    def __init__(self, users: _Users, positions: Mapping[Node, int]) -> None:
        self.users, self.positions = users, positions
        self.inner: set[Value] = set()

    def fused(self, softmax: Node) -> list[_Fused]:
        (scores, dims), (weights,) = softmax.args, softmax.results
        _require(dims == (len(scores.shape) - 1,) and scores.dtype in (dtypes.float32, dtypes.float64))
        scores, mask, forbids, fill = self._unmasked(scores)
        scores, bias = self._unbiased(scores)
        product, scale = unscaled(scores)
        left, right = self._operands(product, _matmul)
        query, key = Matrices(left), Matrices(right, transposed=True)
        self._forms(unreshaped(scores))
        final, kept, boost = weights, None, 1.0
        if dropout := self._user(weights, dropped):
            final, kept, boost = dropout.results[0], dropout.args[0], _require(number(dropout.args[2]))
        found, of_value = self._products(final)
        out = _require(found)

        gradients, grad = [None, None, of_value], of_value and of_value.other
        # Co-attention multiplies the transposed weights by other values, which only at this width pass for a gradient.
        _require(grad is None or is_same(grad.shape[-1], out.other.shape[-1]))
        if backward := self._user(weights, softmax_backward):
            _require(unreshaped(backward.args[1]) is weights and backward.args[2] == dims)
            left, right = self._operands(self._undropped(backward.args[0], kept, boost), _matmul)
            _require(out.other.same_as(Matrices(right, True)) and (grad is None or grad.same_as(Matrices(left))))
            gradients[:2] = self._products(self._slopes(backward.results[0], mask, forbids, scale))
            _require(all(x is None or x.other.same_as(y) for x, y in zip(gradients, (key, query), strict=False)))
            if of_value is None or self._precedes(backward, of_value.node):  # the form of it that exists by then
                grad = Matrices(left)

        needed = [each for each in gradients if each]
        operands = query, key, out.other, *[Matrices(each) if each else None for each in (bias, mask, kept)]
        allowed = {each.node for each in (out, *needed)} | {each.node for each in self.inner}
        _require(all(allowed.issuperset(self.users[each]) for each in self.inner))
        _require(self.inner.isdisjoint(each.value for each in (*operands, grad) if each))
        _require(all(self._precedes(out.node, each.node) for each in needed))
        _require(max(estimate(query.shape[-1]), estimate(out.other.shape[-1])) <= WIDEST_HEAD)
        _require(suits_routine(query.shape, out.other.shape))
        _require(not needed or estimate(math.prod(query.shape[:-2])) >= FEWEST_HEADS)
        # Splitting an axis takes no copy, as merging two may.
        batch = max((each.shape[:-2] for each in (unreshaped(out.other.value), *operands) if each), key=len)
        args, needs = (*operands, forbids, fill, scale, boost), tuple([each is not None for each in gradients])
        passes = [
            _Fused(plain_attention, args, batch, [out]),
            _Fused(plain_attention_backward, (grad, *args, needs), batch, needed),
        ]
        return passes if needed else passes[:1]

    def _precedes(self, first: Node, second: Node) -> bool:
        return self.positions[first] < self.positions[second]

    def _forms(self, value: Value) -> list[Matrices]:
        """The value and the windows that show all of its matrices, which are all inner."""
        windows = [node.results[0] for node in self.users[value] if node and node.op is primitives.window]
        forms = [Matrices(each, side) for each in windows for side in (False, True) if shows_matrices(each, side)]
        self.inner.update([value, *(each.value for each in forms)])
        return [Matrices(value), *forms]

    def _operands(self, value: Value, op: KernelOp) -> Arguments:
        _require(is_from(value := unreshaped(value), op))
        self._forms(value)
        return _require(value.node).args

    def _user(self, value: Value, *ops: KernelOp) -> Node | None:
        users = (node for form in self._forms(value) if not form.transposed for node in self.users[form.value])
        return next((node for node in users if node and node.op in ops), None)

    def _unmasked(self, scores: Value) -> tuple[Value, Value | None, bool, float]:
        if not is_from(unreshaped(scores), selection.select):
            return scores, None, True, 0.0
        mask, if_true, if_false = self._operands(scores, selection.select)
        if (fill := number(if_true)) is not None:
            return if_false, mask, True, fill
        return if_true, mask, False, _require(number(if_false))

    def _unbiased(self, scores: Value) -> tuple[Value, Value | None]:
        if not is_from(unreshaped(scores), add):
            return scores, None
        left, right = self._operands(scores, add)
        return (left, right) if is_from(unscaled(left)[0], _matmul) else (right, left)

    def _undropped(self, slopes: Value, kept: Value | None, boost: float) -> Value:
        if kept is None:
            return slopes
        own_kept, slopes, own_boost = self._operands(slopes, dropped)
        _require(own_kept is kept and number(own_boost) == boost)
        return slopes

    def _slopes(self, slopes: Value, mask: Value | None, forbids: bool, scale: float) -> Value:
        """The gradient of the product of queries and keys, given that of the softmax's input."""
        if mask is not None:
            node, forbidden = _require(self._user(slopes, selection.keep)), elements(mask)
            _require(elements(node.args[0]).same_as(forbidden._replace(negated=forbidden.negated != forbids)))
            slopes = node.results[0]
        scaling = self._user(slopes, mul, div)
        scaled = scaling.results[0] if scaling else slopes
        _require(unscaled(scaled) == (slopes, scale))
        return scaled

    def _products(self, x: Value) -> list[_Product | None]:
        """Those that give `x @ other` and `x.mT @ other`."""
        found: list[_Product | None] = [None, None]
        for form, transposed in self._forms(x):
            for node in self.users[form]:
                if node and node.op is _matmul:
                    is_right = node.args[0] is not form
                    other = Matrices(node.args[not is_right], is_right)
                    found[transposed != is_right] = _Product(node, other, is_right)
        return found


def _require(found: _T | None) -> _T:
    """Anything but None and False."""
    if found is None or found is False:
        raise _Mismatch
    return found
