"""A part of a graph as a pure function of tensors, which the tape, transforms and tracers can all follow.

It is one `Function`. Under a tracer or `vmap` its nodes are applied as ops, and otherwise it runs compiled. Nodes do
not tell what `detach` or a user's `backward` did, so its derivative is another program, from the graph's own tape.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from rushlight._backends.placement import Placement
from rushlight._core import observers
from rushlight._core.call_hook import unhooked
from rushlight._core.errors import CaptureError, DTypeError, RushlightError, ShapeError
from rushlight._core.interpreters import Arguments, plainly, thread
from rushlight._core.layout import Layout, layout
from rushlight._core.location import TracedLocation
from rushlight._core.op import beside
from rushlight._core.tensor import Tensor, holding
from rushlight._ir import control
from rushlight._ir.graph import Graph, Node
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import with_sizes
from rushlight._ir.primitives import filled
from rushlight._jit.guards.watcher import unwatched
from rushlight._ops.shape.copies import clone_as
from rushlight._tracing.control_flow import pure_scan
from rushlight.autograd._conditional import Presence, or_zeros, settled
from rushlight.autograd._transforms.reverse import pull_back
from rushlight.autograd.function import Function
from rushlight.graph._sizes import GraphSizes, Sizes
from rushlight.graph._stages import Runner, finds_sizes, without_empty_work

Positions = tuple[int, ...]


class Derivative(NamedTuple):
    """From the operands, the kept results, the packed gradients of `seeded` and `extra`, to those of `wanted`."""

    program: Program
    seeded: Positions
    seeds: Presence
    wanted: Positions
    presence: Presence
    extra: Sequence[Tensor]


@dataclass(eq=False)
class Program:
    """The results that have a `reach` come first, then those that are `kept` for a derivative, and then any others."""

    graph: Graph
    sizes: GraphSizes
    placement: Placement
    names: Sequence[str]  # of the first operands, which are arguments
    reach: Sequence[frozenset[int]]  # the operands that a result's gradient goes to
    kept: int
    # Takes the results that have gradients, the operands that want one, and whether the former may be absent.
    derive: Callable[[Positions, Positions, bool], Derivative]

    def __post_init__(self) -> None:
        nodes = list(self.graph.all_nodes())
        self.runner = Runner(self.graph, self.sizes, self.placement, {})
        self.has_control_flow = any(node.subgraphs and node.op is not control.call for node in nodes)
        self.obstacle = (
            "has a size that depends on values"
            if any(map(finds_sizes, nodes))
            else "was compiled for an evaluator or a device of yours"
            if self.placement.is_special
            else None
        )

    def __call__(self, operands: Sequence[Tensor]) -> list[Tensor]:
        function = _ByExample if self.obstacle or self.has_control_flow else GraphRun
        with unhooked(), beside(operands):
            results = list(function.apply(self, *operands))
            for at, reach in enumerate(() if thread.transforms else self.reach):
                if results[at].requires_grad and not any(operands[each].requires_grad for each in reach):
                    results[at] = results[at].detach()
        return results

    def results(self, operands: Sequence[Tensor]) -> list[Tensor]:
        """With no history."""
        known, tracer = self._sizes_of(operands), thread.tracer
        if self.obstacle and tracer is not None:
            if not getattr(tracer, "eager", False):
                raise CaptureError(f"the graph {self.graph.name!r} {self.obstacle}, so it cannot be part of another")
            observers.unreplayable(f"it runs the graph {self.graph.name!r}, which {self.obstacle}")
        is_traced = tracer is not None and not (getattr(tracer, "eager", False) and getattr(tracer, "problem", None))
        if self.obstacle or not (is_traced or thread.transforms):
            arrays = [each._elements("a graph's input") for each in operands]
            with plainly():
                return list(map(holding, self.runner(arrays, {key: int(size) for key, size in known.items()})))
        return inlined(without_empty_work(with_sizes(self.graph, known)) if known else self.graph, operands)

    def _sizes_of(self, operands: Sequence[Tensor]) -> Sizes:
        known: Sizes = {}
        for name, parameter, operand in itertools.zip_longest(self.names, self.graph.parameters, operands):
            what = "a tensor that the graph reads" if name is None else f"the argument {name!r}"
            if operand.dtype is not parameter.dtype:
                raise DTypeError(f"{what} must be {parameter.dtype}, got {operand.dtype}")
            if operand.ndim != len(parameter.shape):
                raise ShapeError(f"{what} must have shape {parameter.shape}, got {operand._layout.shape}")
            self.sizes.bind(known, parameter.shape, operand._layout.shape, what)
        return known

    def gradients(
        self, saved: Sequence[Tensor], grads: Sequence[Any], types: Sequence[Layout], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        """One for each operand. `saved` has those and the kept results, and `types` are those of the results."""
        seeded = tuple([at for at, reach in enumerate(self.reach) if reach and grads[at] is not None])
        wanted = tuple([at for at in sorted(frozenset().union(*[self.reach[each] for each in seeded])) if needs[at]])
        if not wanted:
            return [None] * len(needs)
        program, seeded, seeds, wanted, presence, extra = self.derive(seeded, wanted, False)
        with beside([*saved, *(each for each in grads if each is not None)]):
            given = seeds.packed([grads[at] for at in seeded], [types[at] for at in seeded])
            found = presence.unpacked(program([*saved, *given, *extra])[: len(program.reach)])
            # Under a transform, a flag may have no one value.
            by_place = dict(zip(wanted, found if thread.transforms else map(settled, found), strict=True))
            return [or_zeros(by_place.get(at)) for at in range(len(needs))]


def inlined(graph: Graph, operands: Sequence[Tensor]) -> list[Tensor]:
    """The graph's outputs in fresh tensors, by applying each of its nodes as an op."""
    given: Any = operands
    outputs: Any = interpret(graph, given, _applied)
    return [clone_as(each, layout(each._layout.shape, each.dtype).strides) for each in outputs]


def _applied(node: Node, args: Arguments) -> Sequence[Any]:
    if node.op is control.call:
        return interpret(args[0], args[1], _applied)
    if thread.observer is not None:
        _report_users_ops(node)
    recorded = getattr(thread.tracer, "graph", Graph("")).nodes
    count = len(recorded)
    try:
        results = node.op.apply(args)
    except RushlightError as error:
        error.op = error.op or node.op.name.lstrip("_")
        error.location = error.location if node.subgraphs or error.is_located else node.location
        raise
    for each in recorded[count:]:
        each.location = node.location and TracedLocation.of(node.location, getattr(each.location, "module", 0))
    return results if type(results) is tuple else (results,)


def _report_users_ops(node: Node) -> None:
    """As a call of one does while a function is traced."""
    assert thread.observer is not None
    for each in (node, *(inner for graph in node.subgraphs for inner in graph.all_nodes())):
        if code := getattr(each.op, "implementation", None):
            observers.needs_plain_sizes(f"it calls {each.op.name}")
            if each is not node:
                thread.observer.host_call(each.op.name, code, None)


def unguarded(function: Callable[..., Any], *args: Any) -> Any:
    """Call code that reads only a frozen graph, for which a compiled function needs no guards."""
    return function(*args) if thread.observer is None else unwatched(function, *args)


class GraphRun(Function):
    generate_vmap_rule = True
    _constants = ("program", "types")

    @staticmethod
    def forward(program: Program, *operands: Tensor) -> tuple[Tensor, ...]:
        return tuple(unguarded(program.results, operands))

    @staticmethod
    def setup_context(ctx: Any, inputs: Arguments, output: tuple[Tensor, ...]) -> None:
        program, *operands = inputs
        ctx.program, ctx.types = program, tuple([layout(each._layout.shape, each.dtype) for each in output])
        ctx.save_for_backward(*(saved := (*operands, *output[len(program.reach) :][: program.kept])))
        ctx.save_for_forward(*saved)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *[each for each, reach in itertools.zip_longest(output, program.reach) if not reach]
        )

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        return None, *unguarded(ctx.program.gradients, ctx.saved_tensors, grads, ctx.types, ctx.needs_input_grad[1:])

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> Any:
        """The gradients are linear in those of the results, and the transpose of that map pushes tangents forward."""
        saved, needs = ctx.saved_tensors, [each is not None for each in tangents]
        active = [at for at, reach in enumerate(ctx.program.reach) if any(needs[each] for each in reach)]

        def by_result(tensors: Sequence[Tensor]) -> tuple[Tensor | None, ...]:
            return tuple(map(dict(zip(active, tensors, strict=True)).get, range(len(ctx.types))))

        def gradients(*grads: Tensor) -> Any:
            return unguarded(ctx.program.gradients, saved, by_result(grads), ctx.types, needs)

        return by_result(pull_back(gradients, [filled(ctx.types[at], 0) for at in active])[1](tangents))


class _ByExample(GraphRun):
    """Examples may differ in their branches and trip counts, so a batch is a loop over them."""

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], program: Program, *operands: Tensor) -> Any:
        places = [at for at, dim in enumerate(in_dims[1:]) if dim is not None]

        def example(carry: Any, rows: Sequence[Tensor]) -> Any:
            given = dict(zip(places, rows, strict=True))
            return carry, tuple(program([given.get(at, each) for at, each in enumerate(operands)]))

        return unguarded(pure_scan, example, (), [operands[at] for at in places], False)[1], 0
