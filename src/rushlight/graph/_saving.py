"""What a pickle of a compiled graph holds. Later releases must open it, so it names no class of the library's insides.

A description is made of dicts, lists, numbers, strings and bytes, and of the tensors and the store that the graph uses.
A node has its op's name and its arguments by name. A private op of fixed sizes is saved as its decomposition. A change
to an op's arguments or meaning needs a new `VERSION`, and a reader for the old one.
"""

from __future__ import annotations

import math
import pickle
from typing import Any

import numpy as np

from rushlight import evaluators  # noqa: F401, which knows where ops are declared
from rushlight._backends.placement import Placement
from rushlight._backends.protocol import import_every_op
from rushlight._backends.registry import parse_device
from rushlight._core import dtypes, generator
from rushlight._core.errors import AutogradError, RushlightError, UnsupportedError
from rushlight._core.interpreters import plainly
from rushlight._core.layout import Layout, layout
from rushlight._core.location import Location
from rushlight._core.op import KernelOp
from rushlight._core.registry import OPS
from rushlight._core.sizes import OPERATIONS, Dim, Guard, symbols_in
from rushlight._core.tensor import Tensor, holding
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.passes import prune
from rushlight._ir.primitives import Literal
from rushlight._ops.nn.axis_maps import AxisMap
from rushlight._ops.nn.convolution_kernels import Sliding
from rushlight._ops.nn.sliding_windows import Grid, Slide
from rushlight._tracing.decompose import decompose
from rushlight.autograd._conditional import Presence
from rushlight.graph._closing import Closed
from rushlight.graph._history import UNRECORDED
from rushlight.graph._programs import Derivative, Positions, Program
from rushlight.graph._sizes import GraphSizes
from rushlight.graph._sources import Outside, Setting, Variable
from rushlight.graph._store import VariableStore

VERSION = 1
Description = dict[str, Any]

_RECORDS: dict[str, Any] = {"sliding": Sliding, "grid": Grid, "slide": Slide, "axis_map": AxisMap}
_STREAM_PARTS = ("state", "spare")
_ONLY_FIRST = "a graph that was copied or unpickled has only first derivatives in reverse mode"


def described(closed: Closed, output_count: int, store: VariableStore) -> Description:
    program, scope = closed.program, closed.program.sizes
    with plainly():
        return {
            "version": VERSION,
            "arguments": list(program.names),
            "outputs": output_count,
            "device": str(program.placement.device),
            "evaluators": program.placement.chosen,
            "store": store,
            "sources": [_source(each, store) for each in closed.sources],
            "assigned": [[each is state for each in closed.sources].index(True) for state in closed.assigned],
            "program": _program(program),
            "derivative": _derivative(program),
            "symbols": [[scope.names[each], each.value, each.lower, each.upper] for each in scope.symbols],
            "guards": [[_plain(size, {}), relation, at and list(at)] for (size, relation), at in scope.guards.items()],
        }


def _source(source: Tensor | Variable | Outside | Setting, store: VariableStore) -> list[Any]:
    if isinstance(source, Variable):
        return ["variable", source.name, holding(source.initial.copy())]
    if isinstance(source, Setting):
        return ["tensor", holding(source.read(store))]
    if isinstance(source, Tensor):
        return ["tensor", source]
    for part in _STREAM_PARTS:
        if getattr(generator.default_generator, f"_{part}")._storage is source.whole._storage:
            return ["default generator", part]
    return ["generator", holding(source.whole._array.copy())]


def _program(program: Program) -> Description:
    return {"graph": _graph(program.graph), "reach": list(map(sorted, program.reach)), "kept": program.kept}


def _derivative(program: Program) -> Description | str:
    """One for all results and operands, or else why there is none."""
    seeded = tuple([at for at, reach in enumerate(program.reach) if reach])
    try:
        found = program.derive(seeded, tuple(sorted(frozenset().union(*program.reach))), True)
    except (RushlightError, NotImplementedError) as error:
        return str(error.args[0])
    return {
        "program": _program(found.program),
        "seeded": list(found.seeded),
        "seeds": list(found.seeds.cases),
        "wanted": list(found.wanted),
        "presence": list(found.presence.cases),
        "extra": list(found.extra),
    }


def _stays_whole(node: Node) -> bool:
    """A decomposition may hold for only some sizes, so an op with sizes that vary is saved as it is."""
    is_declared = OPS.get(node.op.schema.name) is node.op
    return is_declared and (not node.op.name.startswith("_") or bool(node.sizes))


def _graph(graph: Graph) -> Description:
    graph = prune(decompose(graph, _stays_whole))
    values = [*graph.parameters, *(result for node in graph.nodes for result in node.results)]
    numbers = {value: number for number, value in enumerate(values)}
    nodes = []
    for node in graph.nodes:
        schema = node.op.schema
        name = f"{schema.namespace}::{schema.name}" if schema.namespace else schema.name
        if OPS.get(name) is not node.op:
            raise pickle.PicklingError(f"the op {node.op.name} was made by a transform, and cannot be pickled")
        args = {arg.name: _plain(value, numbers) for arg, value in zip(schema.args, node.args, strict=True)}
        nodes.append([name, args, [_type(each.type) for each in node.results], node.location and list(node.location)])
    parameters, outputs = [_type(each.type) for each in graph.parameters], [numbers[each] for each in graph.outputs]
    return {"name": graph.name, "parameters": parameters, "nodes": nodes, "outputs": outputs}


def _type(type: Layout) -> list[Any]:
    return [type.dtype._name, _plain(type.shape, {})]


def _plain(arg: Any, numbers: dict[Value, int]) -> Any:
    """A tuple becomes a list, and what is neither that nor a number or a string a dict with one key."""
    kind = type(arg)
    if arg is None or kind in (bool, int, float, str):
        return arg
    if isinstance(arg, np.generic):
        return _plain(arg.item(), numbers)
    if isinstance(arg, tuple) and not hasattr(kind, "_fields"):
        return [_plain(each, numbers) for each in arg]
    if kind is Value:
        return {"value": numbers[arg]}
    if kind is Graph:
        return {"graph": _graph(arg)}
    if kind is complex:
        return {"complex": [arg.real, arg.imag]}
    if isinstance(arg, dtypes.DType):
        return {"dtype": arg._name}
    if kind is Literal:
        return {"array": [dtypes.from_numpy(arg.array.dtype)._name, list(arg.array.shape), arg.array.tobytes()]}
    if kind is Dim:
        terms = [(coefficient, [arg.scope.factors[at] for at in each]) for each, coefficient in arg.terms.items()]
        return {"size": [[c, *([each.operation, *_plain(each.operands, {})] for each in term)] for c, term in terms]}
    for name, record in _RECORDS.items():
        if kind is record:
            return {name: {field: _plain(value, numbers) for field, value in arg._asdict().items()}}
    raise pickle.PicklingError(f"a graph with a {kind.__name__} among an op's arguments cannot be pickled")


def restored(description: Description) -> tuple[Closed, int, VariableStore]:
    """What `described` was given."""
    if (version := description.get("version")) != VERSION:
        raise pickle.UnpicklingError(f"the graph is in version {version} of its format, which needs a newer Rushlight")
    reader, store = _Reader(description), description["store"]
    program = reader.program(description["program"], description["arguments"], description["derivative"])
    parameters = program.graph.parameters[len(program.names) :]
    sources = [_restored_source(*pair) for pair in zip(description["sources"], parameters, strict=True)]
    return Closed(program, sources, [sources[at] for at in description["assigned"]]), description["outputs"], store


def _restored_source(saved: list[Any], value: Value) -> Any:
    match saved:
        case ["variable", name, initial]:
            return Variable(name, initial._array, value)
        case ["default generator", part]:
            return Outside(getattr(generator.default_generator, f"_{part}"), value, {})
        case ["generator", state]:
            generator.STATES.add(state._storage)
            return Outside(state, value, {})
    return saved[1]


class _Reader:
    def __init__(self, description: Description) -> None:
        self._placement = Placement(parse_device(description["device"]), description["evaluators"])
        self._scope = scope = GraphSizes()
        for name, value, lower, upper in description["symbols"]:
            scope.names[scope.symbol(value, lower, upper)] = name
        for size, relation, at in description["guards"]:
            if symbols_in(size := self._argument(size, [])):
                scope.guards[Guard(size, relation)] = at and Location(*at)

    def program(self, saved: Description, names: list[str], derivative: Description | str) -> Program:
        found = derivative if isinstance(derivative, str) else self._derivative(derivative)

        def derive(seeded: Positions, wanted: Positions, may_be_absent: bool) -> Derivative:
            if isinstance(found, str):
                raise UnsupportedError(found)
            if not may_be_absent and not set(wanted) <= set(found.wanted):
                raise AutogradError(UNRECORDED)
            return found

        graph, reach = self._graph(saved["graph"]), list(map(frozenset, saved["reach"]))
        return Program(graph, self._scope, self._placement, names, reach, saved["kept"], derive)

    def _derivative(self, saved: Description) -> Derivative:
        seeds, presence = (Presence(tuple(saved[key])) for key in ("seeds", "presence"))
        program = self.program(saved["program"], [], _ONLY_FIRST)
        return Derivative(program, tuple(saved["seeded"]), seeds, tuple(saved["wanted"]), presence, saved["extra"])

    def _graph(self, saved: Description) -> Graph:
        graph = Graph(saved["name"])
        values = [graph.parameter(self._type(each)) for each in saved["parameters"]]
        for name, named, types, at in saved["nodes"]:
            op = _op_named(name, list(named))
            args = tuple([self._argument(named[each.name], values) for each in op.schema.args])
            values += graph.append(op, args, list(map(self._type, types)), at and Location(*at))
        graph.outputs = [values[each] for each in saved["outputs"]]
        return graph

    def _type(self, saved: list[Any]) -> Layout:
        return layout(self._argument(saved[1], []), dtypes.BY_NAME[saved[0]])

    def _argument(self, saved: Any, values: list[Value]) -> Any:
        match saved:
            case list():
                return tuple([self._argument(each, values) for each in saved])
            case {"value": number}:
                return values[number]
            case {"graph": graph}:
                return self._graph(graph)
            case {"complex": parts}:
                return complex(*parts)
            case {"dtype": name}:
                return dtypes.BY_NAME[name]
            case {"array": [dtype, shape, data]}:
                return Literal(np.frombuffer(data, dtypes.BY_NAME[dtype]._numpy).reshape(shape))
            case {"size": terms}:
                return sum(math.prod(map(self._factor, factors), start=c) for c, *factors in terms)
            case dict():
                ((name, fields),) = saved.items()
                return _RECORDS[name](**{field: self._argument(each, values) for field, each in fields.items()})
        return saved

    def _factor(self, saved: list[Any]) -> Any:
        operation, *operands = saved
        if operation is None:
            return self._scope.symbols[operands[0]]
        return OPERATIONS[operation](*self._argument(operands, []))


def _op_named(name: str, arguments: list[str]) -> KernelOp:
    if name not in OPS:
        import_every_op()
    op = OPS.get(name)
    if not isinstance(op, KernelOp):
        raise pickle.UnpicklingError(f"the graph uses the op {name}, which is not defined; define it before loading")
    if {each.name for each in op.schema.args} != set(arguments):
        raise pickle.UnpicklingError(f"the graph gives {name} the arguments {arguments}, and it is now {op.schema}")
    return op
