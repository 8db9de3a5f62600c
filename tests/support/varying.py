"""Tracing a function with sizes that vary, and comparing its one executable with eager mode at other sizes."""

import numpy as np

import rushlight
from rushlight._backends.placement import Placement
from rushlight._core.interpreters import using
from rushlight._core.layout import layout
from rushlight._core.sizes import SizeScope
from rushlight._ir.passes import prune, simplify, with_sizes
from rushlight._ir.verifier import verify
from rushlight._tracing.decompose import decompose
from rushlight._tracing.tracer import Tracer
from support.tracing import assert_arrays_close


class Varying:
    """A function of tensors that gives a list of them, traced once and compiled once.

    Each input is a shape, or a shape and a dtype. A size in it is an int, or an expression such as "n" or "2 * n + 1"
    in the keywords, each of which is a symbol's `(traced value, lower bound, upper bound)`. Floats are normal, and
    require a gradient if `grad`; the results are then followed by the gradients of a weighted sum of them. Integers
    lie in [0, `below`), which may be an expression too. If `decomposed`, the graph is taken down to primitives first.
    """

    def __init__(self, function, *inputs, grad=False, below=2, evaluator=None, decomposed=False, **symbols):
        self._function, self._grad, self._below = function, grad, below
        self._inputs = [each if each and isinstance(each[0], tuple) else (each, rushlight.float32) for each in inputs]
        self.scope = SizeScope()
        self.symbols = {name: self.scope.symbol(*each) for name, each in symbols.items()}
        tracer = Tracer("varying")
        arguments = [tracer.argument(layout(_sizes(shape, self.symbols), dtype)) for shape, dtype in self._inputs]
        with using(tracer=tracer):
            tracer.graph.outputs = [tracer.read(result) for result in self._step(arguments)]
        tracer.graph.sizes = tuple(self.scope.symbols)
        self._captured = [each.whole for each in tracer.captures]
        graph = simplify(decompose(tracer.graph)) if decomposed else tracer.graph
        self.graph = verify(with_sizes(prune(graph), self.scope.solved()))
        self.executable = Placement(choice=evaluator).compile(self.graph, {})
        self._checker = self.scope.checker()

    @property
    def guards(self):
        """As text, in which the symbols are s0, s1 and so on."""
        return list(map(repr, self.scope.guards))

    def serves(self, **sizes):
        return self._checker(*[sizes[name] for name in self.symbols])

    def check(self, **sizes):
        """The guards hold at these sizes, and the executable agrees with eager mode."""
        assert self.serves(**sizes), f"{sizes} fail the bounds or the guards {self.guards}"
        tensors = self._tensors(np.random.default_rng(list(sizes.values())), sizes)
        rushlight.manual_seed(0)
        arrays = [np.array(each._array, order="C") for each in (*tensors, *self._captured)]
        values = {symbol: sizes[name] for name, symbol in self.symbols.items()}
        got = self.executable(arrays, [values[symbol] for symbol in self.graph.sizes])
        assert_arrays_close(got, [each._array for each in self._step(tensors)])

    def _tensors(self, random, sizes):
        (below,) = _sizes((self._below,), sizes)
        return [_random(random, _sizes(shape, sizes), dtype, below) for shape, dtype in self._inputs]

    def _step(self, tensors):
        leaves = [each.requires_grad_() for each in tensors if self._grad and each.dtype.is_floating_point]
        results = self._function(*tensors)
        results = list(results) if isinstance(results, (list, tuple)) else [results]
        return results + gradients(results, leaves)


def gradients(results, leaves):
    """Those of a weighted sum of the results."""
    live = [each for each in results if each.requires_grad]
    if not live or not leaves:
        return []
    weights = [(rushlight.arange(each.numel()) % 7 - 2).to(each.dtype).reshape(each.shape) for each in live]
    return list(rushlight.autograd.grad(live, leaves, weights, materialize_grads=True))


def _sizes(shape, symbols):
    return tuple(eval(size, {}, symbols) if type(size) is str else size for size in shape)


def _random(random, shape, dtype, below):
    array = random.standard_normal(shape) if dtype.is_floating_point else random.integers(0, below, shape)
    return rushlight.from_numpy(np.asarray(array)).to(dtype)
