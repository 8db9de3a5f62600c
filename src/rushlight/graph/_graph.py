"""Graphs that are built by hand."""

from __future__ import annotations

import builtins
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Self

import numpy as np

from rushlight._backends.placement import Placement
from rushlight._backends.registry import Choice, parse_device
from rushlight._core import observers, pytree
from rushlight._core.device import Device
from rushlight._core.errors import ArgumentError, CaptureError, DTypeError, ShapeError, ValueRangeError
from rushlight._core.interpreters import thread, using
from rushlight._core.layout import Shape, layout
from rushlight._core.mutation import check_result_fits
from rushlight._core.sizes import Dim, symbols_in
from rushlight._core.tensor import Tensor, holding
from rushlight._ir import graph as ir
from rushlight._ir import primitives
from rushlight._ir.printer import format_graph
from rushlight._tracing.subgraph import Subgraph, SubgraphParameter
from rushlight.graph import _effects, _graphviz
from rushlight.graph._array_ops import ArrayMethods
from rushlight.graph._builder import operation
from rushlight.graph._capturing import captured
from rushlight.graph._compiled import CompiledGraph
from rushlight.graph._computations import Computation, needed_calls
from rushlight.graph._control_flow import ControlMethods
from rushlight.graph._gradients import gradients, optional_gradients
from rushlight.graph._math_ops import MathMethods
from rushlight.graph._platform import Platform
from rushlight.graph._recording import Default, GraphRecorder
from rushlight.graph._sources import Argument, Outside, Variable
from rushlight.graph._store import HasStore, VariableStore, check_variable_name, type_of
from rushlight.graph._values import as_array, as_dtype, as_node, as_shape, differentiable, is_node


class Graph(MathMethods, ArrayMethods, ControlMethods, HasStore):
    """A computation to be run later. Its nodes are tensors without values, so every op works on them.

    An op joins the innermost graph among its operands. Within `with graph:`, one that has none joins this graph.

    >>> g = Graph("square")
    >>> x = g.argument("x", [2], "float32")
    >>> run = g.compile([x * x, *g.gradients(x * x, [x])])
    >>> run([3.0, 4.0])
    ([tensor([ 9., 16.]), tensor([6., 8.])], [])
    """

    def __init__(self, name: str = "graph", device: str | Device = "cpu") -> None:
        self.name = _checked_name(name)
        self.device = parse_device(device)
        self.platform = Platform(self.device)
        self.store = VariableStore()
        """Where variables live, unless a session is given another store."""
        self.outputs: Any = None
        """Of a graph from `capture`: the call's result, with a node for each tensor."""
        self._recorder = GraphRecorder(name, None)
        self._optimizer_states: dict[str, dict[Any, Tensor]] = {}  # by name and optimizer
        self._arguments: dict[int, Argument] = {}
        self._declared: dict[Tensor, ir.Value] = {}  # arguments and variables, as they were before any write
        self._outputs: Sequence[ir.Value] = ()
        self._extent: tuple[int, int] | None = None  # a finished subgraph's own parameters and nodes
        self._enclosing: list[Any] = []

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"the graph {self.name!r} cannot be pickled or copied; use what its compile() gives")

    def __enter__(self) -> Self:
        self._enclosing.append(thread.tracer)
        thread.tracer = Default(self._recorder)
        return self

    def __exit__(self, *_: object) -> None:
        thread.tracer = self._enclosing.pop()

    def argument(self, name: str, shape: Any, dtype: Any = None, index: int | None = None) -> Tensor:
        """An input. `index` is its position in calls, by default the first that is free.

        A size in `shape` may vary from run to run. It is then a name or an `export.Dim`, which arguments may share, or
        None for one of its own.
        """
        self._recorder.check_open()
        if any(each.name == _checked_name(name) for each in self._arguments.values()):
            raise ValueRangeError(f"{self.name!r} already has an argument named {name!r}")
        if index is None:
            index = next(at for at in itertools.count() if at not in self._arguments)
        if not isinstance(index, (int, np.integer)) or index < 0:
            raise ValueRangeError(f"the index of {name!r} must be an integer from 0 up, got {index!r}")
        if index in self._arguments:
            raise ValueRangeError(f"index {index} is taken by the argument {self._arguments[index].name!r}")
        parameter = self._recorder.parameter(layout(self._declared_shape(name, shape), as_dtype(dtype)))
        argument = Argument(_checked_name(name), index, parameter.value, parameter.leaf)
        self._arguments[index] = self._recorder.sources[parameter.value] = argument
        self._declared[parameter.leaf] = parameter.value
        return parameter.leaf

    def _declared_shape(self, name: str, shape: Any) -> Shape:
        items = list(shape) if np.iterable(shape) and not isinstance(shape, str) else [shape]
        if shape is None:
            raise ArgumentError(f"the shape of {name!r} needs a size, a name or None for each axis, got None")
        if self._recorder.parent is not None and any(each is None for each in items):
            raise ArgumentError("a size of a subgraph's argument cannot be None; give a name, or an outer node's size")
        return as_shape([self._recorder.sizes.declared(each, f"{name}.shape[{at}]") for at, each in enumerate(items)])

    @operation
    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        """A node that holds a copy of a number, nested lists, an array or a tensor, or the value of a size."""
        if type(value) is Dim:
            return differentiable(as_node(value, None if dtype is None else as_dtype(dtype)))
        array = as_array(value, None if dtype is None else as_dtype(dtype))
        with using(tracer=self._recorder):
            return differentiable(primitives.constant(primitives.Literal(array)))

    def tuple(self, nodes: Iterable[Any]) -> builtins.tuple[Any, ...]:
        """A Python tuple of nodes, which subgraphs take and return."""
        items = builtins.tuple(nodes)
        self._innermost(pytree.flatten(items)[0])
        return pytree.tree_map(lambda each: each if is_node(each) else self.constant(each), items)

    def variable(self, name: str, initial: Any, dtype: Any = None) -> Tensor:
        """A node for the value that a store holds under `name` when a run starts.

        A store that lacks it gets `initial`. If that is a node, such as a random one, it is computed now.
        """
        recorder = self._recorder.root
        self._recorder.check_open()
        check_variable_name(name)
        observers.unreplayable("it declares a graph's variable; build the graph outside it")
        if any(isinstance(each, Variable) and each.name == name for each in recorder.sources.values()):
            raise ValueRangeError(f"{recorder.graph.name!r} already has a variable named {name!r}")
        if is_node(initial):
            initial = self._computed(initial)
        array = np.array(as_array(initial, None if dtype is None else as_dtype(dtype)), order="C")
        parameter = recorder.parameter(type_of(array))
        recorder.sources[parameter.value] = Variable(name, array, parameter.value)
        self.store._arrays.setdefault(name, array)
        return parameter.leaf

    def _computed(self, node: Any) -> Tensor:
        recorder = self._recorder.root
        wanted = [recorder.value_of(node)]
        nodes = [each for call in needed_calls(recorder, wanted) for each in call]
        computation = Computation(recorder, nodes, wanted, (), Placement(self.device, "reference"))
        with computation.running({}, self.store) as run:
            return holding(run.outputs[0])

    @operation
    def assign(self, variable: Tensor, value: Any) -> Tensor:
        """The variable's new value. It is stored by each run that needs this node and succeeds."""
        state = self._variable(variable)
        return self._assigned(state, variable, self._operand(state, value))

    @operation
    def assign_add(self, variable: Tensor, value: Any) -> Tensor:
        """`assign` of the sum. It builds on the assignments that were made before it and are in the same run."""
        state = self._variable(variable)
        return self._assigned(state, variable, self._latest(state, variable) + self._operand(state, value))

    @operation
    def assign_sub(self, variable: Tensor, value: Any) -> Tensor:
        """`assign` of the difference. It builds on the assignments that were made before it and are in the same run."""
        state = self._variable(variable)
        return self._assigned(state, variable, self._latest(state, variable) - self._operand(state, value))

    def _variable(self, node: Any, verb: str = "assigned to") -> Variable:
        root = self._recorder.root
        source = root.sources.get(root.value_of(node)) if is_node(node) and node._storage.owner is root else None
        if not isinstance(source, Variable):
            raise ArgumentError(f"only a node that variable() gave can be {verb}")
        return source

    def _holder(self, state: Variable) -> Tensor | None:
        root = self._recorder.root
        return root.holder(state, needed=thread.tracer is not root)

    def _latest(self, state: Variable, variable: Tensor) -> Tensor:
        """The value after the assignments so far, with the gradient of the variable."""
        holder = self._holder(state)
        if holder is None:
            return _effects.latest(variable, state)
        latest = variable.clone()
        with using(grad_enabled=False):
            return latest.copy_(holder)

    def _operand(self, state: Variable, value: Any) -> Tensor:
        try:
            return as_node(value, state.value.dtype)
        except DTypeError as error:
            raise DTypeError(f"the variable {state.name!r}: {error.args[0]}") from None

    def _assigned(self, state: Variable, variable: Tensor, new: Tensor) -> Tensor:
        try:
            check_result_fits(new._layout, variable._layout)
        except (ShapeError, DTypeError) as error:
            raise type(error)(f"the variable {state.name!r}: {error.args[0]}") from None
        new = new.to(variable.dtype, copy=True)
        if (holder := self._holder(state)) is None:
            _effects.assign(new, state)
        else:
            with using(grad_enabled=False):
                holder.copy_(new)
        return new

    def gradients(self, y: Any, xs: Any, grad_y: Any = None) -> list[Tensor]:
        """For each of `xs`, the gradient of the sum of `y`, weighted by `grad_y`. It is zero if `y` does not use it.

        `y` and `grad_y` may be lists. The results are nodes like any other, so they have gradients too.
        """
        ys = pytree.flatten(y)[0]
        seeds = [None] * len(ys) if grad_y is None else list(grad_y) if isinstance(y, Sequence) else [grad_y]
        if len(seeds) != len(ys):
            raise ArgumentError(f"gradients: got {len(seeds)} weights for {len(ys)} nodes")
        return self._gradients(ys, pytree.flatten(xs)[0], seeds)

    @operation
    def _gradients(self, ys: list[Any], xs: list[Any], seeds: list[Any]) -> list[Tensor]:
        for each in ys + xs:
            if not isinstance(each, Tensor):
                raise ArgumentError(f"expected a node, got {type(each).__name__}")
        pairs = zip(ys, seeds, strict=True)
        return gradients(ys, xs, [y.new_ones(y.shape) if seed is None else as_node(seed, y.dtype) for y, seed in pairs])

    @operation
    def minimize(self, loss: Tensor, optimizer: Any, gradients: Sequence[Any] | None = None) -> Tensor:
        """The value of `loss`. Each run that needs this node takes one step of an optimizer of the graph's variables.

        The optimizer's state becomes variables too, and each run reads its settings anew. `gradients`, with a node or
        None for each of its parameters, takes the place of those of `loss`.
        """
        from rushlight.graph import _training  # which loads the optimizers

        if thread.tracer is not self._recorder.root:
            raise CaptureError("a step cannot be part of a subgraph, a loop or a branch")
        nodes, loss = _training.parameters_of(optimizer), as_node(loss)
        variables = [self._variable(node, "trained") for node in nodes]
        if gradients is None:
            found = iter(optional_gradients([loss], [x for x in nodes if x.requires_grad], [loss.new_ones(loss.shape)]))
            gradients = [next(found) if each.requires_grad else None for each in nodes]
        with using(grad_enabled=False), self._recorder.root.whole_call():
            _training.add_step(self, optimizer, variables, [gradients] if isinstance(gradients, Tensor) else gradients)
            return loss.clone()

    @classmethod
    def capture(cls, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Graph:
        """The graph of a call of a function or a module, compiled or not. Its `outputs` are what that returned.

        It is called for real, twice or three times, until two calls in a row agree. The tensors among the arguments
        become the graph's arguments. All others that it uses become variables, with the values that they have
        afterwards, and its writes to them become assignments.
        """
        return captured(cls, function, args, kwargs)

    def subgraph(self, name: str) -> Graph:
        """A function within this graph. It has its own arguments, may use outer nodes, and ends with `returns`."""
        self._recorder.check_open()
        sub = Graph(name, self.device)
        sub._recorder, sub.store = GraphRecorder(name, self._recorder), self.store
        return sub

    def returns(self, result: Any) -> Self:
        """Finish a subgraph with a node or a tuple of them, and give the subgraph."""
        recorder = self._recorder
        if recorder.parent is None:
            raise CaptureError(f"{self.name!r} is not a subgraph; give its outputs to compile() or to a session")
        recorder.check_open()
        leaves, structure = pytree.flatten(builtins.tuple(result) if isinstance(result, list) else result)
        own = {each for node in recorder.graph.nodes if node.op.infer is None for each in node.results[0].shape}
        if any(isinstance(each, Tensor) and not own.isdisjoint(symbols_in(each.shape)) for each in leaves):
            raise CaptureError("a subgraph cannot return a node with a size that depends on the subgraph's own values")
        parameters = [SubgraphParameter(each.value, each.node) for each in self._ordered_arguments()]
        with using(tracer=recorder, grad_enabled=True):
            function = Subgraph.of(recorder, parameters, [as_node(each) for each in leaves])
        self._function, self._returned, self._outputs = function, structure, function.results
        self._extent = len(recorder.graph.parameters), len(recorder.graph.nodes)
        return self

    def compile(
        self, outputs: Any, traced: Any = (), device: str | Device | None = None, evaluator: Choice = None
    ) -> CompiledGraph:
        """A function from the arguments to two lists of tensors, for `outputs` and for `traced`. It freezes the graph.

        `evaluator` is asked about each node before the others are; a list names the only ones to ask.
        """
        if self._recorder.parent is not None:
            raise CaptureError(f"{self.name!r} is a subgraph; compile the graph that calls it")
        placement = Placement(self.device if device is None else parse_device(device), evaluator)
        outputs, traced = ([] if nodes is None else pytree.flatten(nodes)[0] for nodes in (outputs, traced))
        compiled = CompiledGraph(self, self._recorder, self._ordered_arguments(), outputs, traced, placement)
        self._recorder.frozen, self._outputs = True, compiled._values
        return compiled

    def _ordered_arguments(self) -> list[Argument]:
        for index in range(len(self._arguments)):
            if index not in self._arguments:
                raise ValueRangeError(f"{self.name!r} has no argument at index {index}, and has one after it")
        return [self._arguments[index] for index in range(len(self._arguments))]

    def _argument_named(self, name: str) -> Argument:
        for argument in self._arguments.values():
            if argument.name == name:
                return argument
        raise ArgumentError(f"{self.name!r} has no argument named {name!r}")

    def _shown(self) -> builtins.tuple[ir.Graph, dict[ir.Value, str]]:
        """The IR without what a subgraph's derivatives added to it, and the names that the user gave."""
        recorded, shown = self._recorder.graph, ir.Graph(self.name)
        parameters, nodes = self._extent or (None, None)
        shown.parameters = [each for each in recorded.parameters[:parameters] if each not in self._recorder.hidden]
        shown.nodes = [each for each in recorded.nodes[:nodes] if each not in self._recorder.hidden]
        shown.outputs = list(self._outputs)
        return shown, {
            value: each.name for value, each in self._recorder.sources.items() if not isinstance(each, Outside)
        }

    def __repr__(self) -> str:
        shown, names = self._shown()
        labels = {
            value: name if re.fullmatch(r"(?!v\d+$)[^\W\d]\w*", name) else repr(name) for value, name in names.items()
        }
        return f"# {self.name!r} on {self.device}\n{format_graph(shown, labels)}"

    def to_dot(self) -> str:
        """The graph in Graphviz's language."""
        return _graphviz.to_dot(*self._shown())

    def _repr_svg_(self) -> str | None:
        return _graphviz.to_svg(self.to_dot())


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise ArgumentError(f"a name must be a string, got {type(name).__name__}")
    return name
