"""From a graph of primitives to loop IR."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from rushlight._backends.loops import control, indirect, movement, partial_writes
from rushlight._backends.loops.attention import lowering as attention
from rushlight._backends.loops.block import Block
from rushlight._backends.loops.convolution import lowering as convolution
from rushlight._backends.loops.convolution.epilogues import with_epilogues
from rushlight._backends.loops.early_terms import with_early_terms
from rushlight._backends.loops.expressions import (
    DIVISIONS,
    OP_COSTS,
    Buffer,
    Expr,
    cast,
    constant,
    dense,
    load,
    loads,
    widened,
)
from rushlight._backends.loops.machine import Machine
from rushlight._backends.loops.matmul.lowering import lower_product, operands_to_store, with_bias
from rushlight._backends.loops.mersenne_twister import Twister
from rushlight._backends.loops.permutations import lower_ranking, lower_shuffle
from rushlight._backends.loops.quantized import lower_int8_product
from rushlight._backends.loops.reductions import reduce
from rushlight._backends.loops.reuse import without_copies, without_dead_stores
from rushlight._backends.loops.scans import lower_scan
from rushlight._backends.loops.stages import Call, Fallback, Item, Operand
from rushlight._backends.loops.write_back import changes_to, with_partial_copies
from rushlight._core import dtypes
from rushlight._core.dtypes import DType, Kind
from rushlight._core.elementwise import PointwiseOp, as_element
from rushlight._core.layout import Shape
from rushlight._core.op import KernelOp, quietly
from rushlight._core.sizes import Dim, estimate
from rushlight._ir import primitives
from rushlight._ir.control import cond, unwind, while_
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ops.checks import check
from rushlight._ops.gather_scatter import _gather, _scatter
from rushlight._ops.index.scatter import scatter_combined
from rushlight._ops.linalg.matmul import _matmul
from rushlight._ops.nn.quantized import int8_product
from rushlight._ops.pointwise.arithmetic import add, mul
from rushlight._ops.pointwise.selection import maximum, minimum
from rushlight._ops.random.sampling import _shuffled
from rushlight._ops.random.streams import twister
from rushlight._ops.reduce.cumulative import _cumprod, _cumsum
from rushlight._ops.reduce.reductions import _amax, _amin, _prod, _sum
from rushlight._ops.reduce.sorting import _ranking
from rushlight._ops.shape.cat_split import _cat

# An expression is computed again at each use only if that costs no more than this, and reads one array at most.
CHEAP = 4
LARGEST_EXPRESSION = 32
WIDE_PIECE = 16  # elements in a row


def lower(
    graph: Graph,
    machine: Machine,
    parameters: Sequence[Buffer],
    outputs: Sequence[Buffer],
    protected: Collection[Buffer] = (),
    invariant: Collection[Buffer] = (),
    donated: Collection[Buffer] = (),
) -> list[Item]:
    """Items that compute the graph from `parameters` into `outputs`, which may be some of the same buffers.

    The `protected` ones are written only after all that can fail. The `invariant` ones are the same in every iteration
    of the loop whose body this is. The `donated` ones may be changed.
    """
    block = Block(machine, lower, invariant)
    block.bind(graph.parameters, parameters)
    given = set(parameters)
    for value, buffer in zip(graph.outputs, outputs, strict=True):
        if buffer in given:
            block.overwrites.update(dict.fromkeys(_with_bases(value), buffer))
    uses = collections.Counter(operand for node in graph.nodes for operand in node.operands)
    uses.update(graph.outputs)
    returned, stored, shared = set(graph.outputs), _needed_in_memory(graph), _read_repeatedly(graph, uses)
    block.written_back, early = partial_writes.written_back(graph), partial_writes.read_ahead(graph)
    biased = with_bias(graph, uses)
    absorbed = {product for product, _ in biased.values()}

    for node in graph.nodes:
        if node in absorbed:
            continue
        block.schedule.origins = (node,)
        if node in biased:
            product, bias = biased[node]
            block.values[node.results[0]] = lower_product(block, product.args[0], product.args[1], bias)
        else:
            _lower_node(block, node)
        for value in node.results:
            expr = block.values[value]
            if value in returned:
                block.whole(value)
            elif value in early and expr.op == "load":
                block.materialize(value)
            elif value in stored or expr.size > LARGEST_EXPRESSION or (value in shared and not _is_cheap(expr, value)):
                block.in_memory(value)

    block.schedule.origins = ()
    # Every result is safe in a buffer of its own before any parameter is overwritten.
    moves = [
        (value, buffer)
        for value, buffer in zip(graph.outputs, outputs, strict=True)
        if block.whole(value) is not buffer
    ]
    overwritten = {buffer for _, buffer in moves}
    for value, _ in moves:
        if block.whole(value) in overwritten:
            block.bind([value], [block.mutable_copy(value)])
    old = dict(zip(parameters, graph.parameters, strict=True))
    changes = {
        buffer: found
        for value, buffer in moves
        if buffer in protected and (found := changes_to(block, buffer, old[buffer], value))
    }
    for value, buffer in moves:
        block.copy(block.whole(value), buffer)
    items = with_early_terms(without_dead_stores(block.schedule.items, block.private), block.private, block.allocate)
    items = with_epilogues(without_dead_stores(items, block.private), block.private)
    items = without_copies(items, block.private, protected, donated)
    return with_partial_copies(items, changes) if changes else items


def supports(op: KernelOp) -> bool:
    """Whether the op becomes native code as it is."""
    return op in RULES


Rule = Callable[..., Any]
"""Takes the block and a node's arguments, and gives an expression for each result, or just one, or None."""


def _lower_node(block: Block, node: Node) -> None:
    rule = RULES.get(node.op)
    if rule is None:
        outputs = [block.allocate(value.dtype, value.type.numel) for value in node.results]
        block.schedule.append(Fallback(node, [block.in_memory(operand) for operand in node.operands], outputs))
        block.bind(node.results, outputs)
    elif len(node.results) == 1 and node.results[0].type.numel == 0 and not node.subgraphs:
        block.values[node.results[0]] = constant(0, node.results[0].dtype)
    else:
        made = rule(block, *node.args)
        block.values.update(zip(node.results, [made] if isinstance(made, Expr) else made or (), strict=True))


def _with_bases(value: Value) -> list[Value]:
    """The value, and those that it shows all of through windows."""
    chain = [value]
    while (node := chain[-1].node) and node.op is primitives.window:
        if estimate(node.args[0].type.numel) > estimate(value.type.numel):
            break
        chain.append(node.args[0])
    return chain


def _needed_in_memory(graph: Graph) -> set[Value]:
    """Values that will have a buffer anyway, so that their other users may as well load them."""
    needed = list(graph.outputs)
    for node in graph.nodes:
        if node.op is _matmul:
            needed += operands_to_store(node)
        elif node.subgraphs or not supports(node.op):
            needed += node.operands
    return {_with_bases(value)[-1] for value in needed}


def _read_repeatedly(graph: Graph, uses: Mapping[Value, int]) -> set[Value]:
    """Values with several users, but for those that are only split into wide pieces, as a cell's gates are."""
    pieces: dict[Value, list[int]] = collections.defaultdict(list)
    for node in graph.nodes:
        if node.op is primitives.window and node.args[2][-1:] == (1,) and estimate(node.args[1][-1]) >= WIDE_PIECE:
            pieces[node.args[0]].append(estimate(node.results[0].type.numel))
    split = {
        each for each, sizes in pieces.items() if len(sizes) == uses[each] and sum(sizes) <= estimate(each.type.numel)
    }
    return {value for value, count in uses.items() if count > 1} - split


def _is_cheap(expr: Expr, value: Value) -> bool:
    if expr.cost > CHEAP:
        return False
    points = estimate(value.type.numel)
    large = {each.detail for each in loads([expr]) if estimate(each.detail.buffer.size) >= points}
    skips_elements = any(2 in each.strides and 1 not in each.strides for each in large)  # as draws of two words do
    return len(large) <= 1 and not (expr.args and skips_elements)


def _pointwise(op: PointwiseOp, block: Block, *operands: Value) -> Expr:
    args = tuple([block.values[operand] for operand in operands])
    dtype = args[-1].dtype
    if op is mul and (ones := [at for at, arg in enumerate(args) if arg.op == "constant" and arg.detail == 1]):
        return args[1 - ones[0]]  # every backward pass starts with these, and they change no bit
    divides_integers = op in DIVISIONS and dtype._kind is not Kind.FLOAT
    if divides_integers and not (args[1].op == "constant" and args[1].detail):
        block.require(cast(args[1], dtypes.bool), operands[1].shape)
    return Expr(op, dtypes.bool if op.promotion.gives_bool else dtype, args)


def _reduction(combine: KernelOp, block: Block, value: Value, dims: Shape) -> Expr:
    return cast(reduce(block, widened(block.values[value]), value.shape, dims, combine), value.dtype)


def _full(block: Block, shape: Shape, number: float, dtype: DType) -> Expr:
    return constant(number if type(number) is Dim else quietly(as_element, number, dtype).item(), dtype)


def _constant(block: Block, data: primitives.Literal) -> Expr:
    array, dtype = data.array, dtypes.from_numpy(data.array.dtype)
    if array.size == 1:
        return constant(array.item(), dtype)
    return load(dense(Buffer(dtype, array.size, contents=array), array.shape))


def _draws(block: Block, state: Value, count: int) -> list[Expr]:
    results = [block.allocate(dtypes.uint32, size) for size in (state.type.numel, count)]
    operands = [Operand(buffer, 0, buffer in results, False) for buffer in (block.whole(state), *results)]
    block.schedule.append(Call(Twister(count, block.machine.lanes(dtypes.uint32)), operands))
    return [load(dense(buffer, (buffer.size,))) for buffer in results]


RULES: dict[KernelOp, Rule] = {
    **{op: functools.partial(_pointwise, op) for op in OP_COSTS if isinstance(op, PointwiseOp)},
    primitives.full: _full,
    primitives.blank: lambda block, shape, dtype: constant(0, dtype),
    primitives.fence: Block.fence,
    primitives.iota: lambda block, size: Expr("index", dtypes.int64, (), dense(None, (size,))),
    primitives.constant: _constant,
    primitives.cast: lambda block, value, dtype: cast(block.values[value], dtype),
    primitives.window: movement.lower_window,
    primitives.write: movement.lower_write,
    _cat: movement.lower_cat,
    _sum: functools.partial(_reduction, add),
    _prod: functools.partial(_reduction, mul),
    _amax: functools.partial(_reduction, maximum),
    _amin: functools.partial(_reduction, minimum),
    _cumsum: functools.partial(lower_scan, add),
    _cumprod: functools.partial(lower_scan, mul),
    _matmul: lower_product,
    int8_product: lower_int8_product,
    **convolution.RULES,
    **attention.RULES,
    _gather: indirect.lower_gather,
    _scatter: indirect.lower_scatter,
    scatter_combined: indirect.lower_scatter,
    check: lambda block, valid, *_: block.require(block.values[valid], valid.shape),
    twister: _draws,
    _shuffled: lower_shuffle,
    _ranking: lower_ranking,
    cond: control.lower_cond,
    while_: control.lower_while,
    unwind: control.lower_unwind,
}
