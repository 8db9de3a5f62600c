"""A function of ops that is traced and compiled for one signature."""

from __future__ import annotations

from collections.abc import Callable

from rushlight._backends.compiling import compiling
from rushlight._backends.cpu.eager.signatures import Signature
from rushlight._backends.cpu.evaluator import NativeEvaluator
from rushlight._backends.executable import Binding, Executable
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import plainly, using
from rushlight._core.interruptions import tracing_unasked
from rushlight._core.layout import Layout, Shape, layout
from rushlight._core.location import warn
from rushlight._core.op import Function, KernelOp
from rushlight._core.sizes import SizeScope
from rushlight._core.tensor import Tensor, make_tensor
from rushlight._ir.graph import Graph
from rushlight._ir.passes import with_sizes
from rushlight._tracing.tracer import Tracer

_MOST_KEPT = 1 << 26
"""After a call of more work its binding is dropped, and with that any working memory that grew for it."""


class Specialization:
    """Serves the sizes that pass the guards of its trace. Threads can share it.

    It has no executable if part of the graph would be left to NumPy.
    """

    @tracing_unasked()
    @compiling()
    def __init__(self, function: Function, signature: Signature, sizes: Shape, written: int) -> None:
        self.executable: Executable | None = None
        self.serves: Callable[..., bool] = lambda *_: True
        self._idle: list[Binding] = []
        try:
            with plainly():
                scope, graph, updates = _trace(function, signature, sizes, written)
                self.executable = _compile(graph, updates)
            self.serves = scope.checker()
        except Exception as error:
            self.executable = None
            warn(f"an op is left to NumPy, because the compiler failed with {type(error).__name__}: {error}")

    def run(self, addresses: list[int], sizes: Shape, work: float) -> bool:
        """Given those of the tensors, the numbers and the results. False if a check fails, which changes nothing."""
        try:
            binding = self._idle.pop()
        except IndexError:
            assert self.executable is not None
            binding = self.executable.bind()
        binding.buffers[: len(addresses)] = addresses
        if sizes:
            binding.sizes[:] = sizes
        succeeded = binding.launch()
        if work < _MOST_KEPT:
            self._idle.append(binding)
        return succeeded


def _trace(
    function: Function, signature: Signature, sizes: Shape, written: int
) -> tuple[SizeScope, Graph, dict[int, int]]:
    """The parameters are the memory that each tensor spans, then the numbers. The outputs end with the updates."""
    tracer, tensors, numbers = Tracer("eager"), list[Tensor](), list[Tensor]()

    def stand_in(like: Layout) -> Tensor:
        memory = like.shape if like.contiguous else [like.shape[at] for at in like.order] if like.dense else [like.span]
        tensors.append(make_tensor(tracer.argument(layout(tuple(memory), like.dtype))._storage, like, 0, None))
        return tensors[-1]

    def number(dtype: DType) -> Tensor:
        numbers.append(tracer.argument(layout((), dtype)))
        return numbers[-1]

    scope, args = signature.stand_ins(sizes, stand_in, number)
    graph = tracer.graph
    graph.parameters = [tracer.cells[each._storage].value for each in (*tensors, *numbers)]
    with using(tracer=tracer):
        given = function(*args)
        results = (given,) if isinstance(given, Tensor) else given or ()
        for result, (dtype, order) in zip(results, signature.results, strict=True):
            value = tracer.read(result.to(dtype))
            graph.outputs.append(tracer.read(tracer.placeholder(value, value.type).permute(order)))
    assert not tracer.captures, f"{function} uses a tensor that is not its argument"
    updates = {len(graph.outputs) + position: position for position in range(written)}
    graph.outputs += [tracer.contents(tracer.cells[each._storage]) for each in tensors[:written]]
    graph = with_sizes(graph, scope.solved())
    graph.sizes = tuple(scope.symbols)  # a run gives them all, those that guards determine included
    return scope, graph, updates


def _compile(graph: Graph, updates: dict[int, int]) -> Executable | None:
    if not all(_is_native(node.op) for node in graph.nodes):
        return None
    executable = NativeEvaluator().compile(graph, updates)
    return executable if executable.kernel_count and not executable.fallback_ops else None


def _is_native(op: KernelOp) -> bool:
    """Most ops say so, which spares a plan that is on disk the import of the planner."""
    if op.decomposition is not None or op.is_exact or op.work:
        return True
    from rushlight._backends.loops.expressions import DIVISIONS, FROM_LIBM

    # These take a call for each element, where NumPy has vector code.
    return NativeEvaluator._knows(op) and op not in (*FROM_LIBM, *DIVISIONS)
