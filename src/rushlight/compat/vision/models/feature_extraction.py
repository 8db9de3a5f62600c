"""Cutting a model down to the layers that compute some of its intermediate results, by symbolic tracing."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rushlight._core.errors import ValueRangeError
from rushlight.nn import Module
from rushlight.vision import ops

from ...fx import Graph, GraphModule, Node, Tracer

_Wanted = Sequence[str] | Mapping[str, str] | None
_Options = Mapping[str, Any] | None
_CHECKS = ("_assert", "_check_concrete")


class _NamingTracer(Tracer):
    """Names each node by the path of the module that made it. A name that repeats ends in _1, _2 and so on."""

    def __init__(self, leaf_modules: Iterable[type] = (), autowrap_modules: Iterable[Any] = (), **options: Any) -> None:
        super().__init__((math, ops, *autowrap_modules), **options)
        self._leaves = (*leaf_modules, *(each for each in vars(ops).values() if isinstance(each, type)))
        self._scope, self._counts = "", Counter[str]()
        self.named: dict[str, Node] = {}

    def is_leaf_module(self, m: Module, module_qualified_name: str) -> bool:
        return isinstance(m, self._leaves) or super().is_leaf_module(m, module_qualified_name)

    def call_module(self, m: Module, forward: Any, args: Any, kwargs: Any) -> Any:
        outer, self._scope = self._scope, self.path_of_module(m)
        try:
            return super().call_module(m, forward, args, kwargs)
        finally:
            self._scope = outer

    def create_node(self, kind: str, *args: Any, **kwargs: Any) -> Node:
        node = super().create_node(kind, *args, **kwargs)
        if kind != "output":
            path = self._scope if kind == "call_module" else f"{self._scope}.{node.name}".lstrip(".")
            stem = re.sub(r"_\d+$", "", path)
            self.named[f"{stem}_{self._counts[stem]}" if self._counts[stem] else stem] = node
            self._counts[stem] += 1
        return node


def _traced(model: Module, tracer_kwargs: _Options, concrete_args: _Options) -> list[_NamingTracer]:
    """In training and in evaluation, which may differ. Every module is left in the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    tracers = [_NamingTracer(**tracer_kwargs or {}) for _ in range(2)]
    try:
        for tracer, training in zip(tracers, (True, False), strict=True):
            model.train(training)
            tracer.trace(model, concrete_args)
    finally:
        for module, training in modes:
            module.training = training
    return tracers


def get_graph_node_names(
    model: Module, tracer_kwargs: _Options = None, suppress_diff_warning: bool = False, concrete_args: _Options = None
) -> tuple[list[str], list[str]]:
    """The names that `create_feature_extractor` takes, in order of execution: in training, and in evaluation."""
    training, evaluation = _traced(model, tracer_kwargs, concrete_args)
    return list(training.named), list(evaluation.named)


def _pruned(tracer: _NamingTracer, wanted: Sequence[str] | Mapping[str, str]) -> Graph:
    """The graph that returns a dict of the wanted nodes, in order of execution, and computes nothing else."""
    nodes, results = tracer.graph.nodes, {}
    for name, key in (wanted if isinstance(wanted, Mapping) else {each: each for each in wanted}).items():
        matches = [node for path, node in tracer.named.items() if f"{path}.".startswith(f"{name}.")]
        if not matches:
            raise ValueRangeError(f"the model has no node {name!r}; get_graph_node_names lists those that it has")
        results[str(key)] = matches[-1]
    needed = {*results.values(), *(node for node in nodes if node.op == "placeholder")}
    for node in reversed(nodes[: max(map(nodes.index, needed), default=0) + 1]):
        if node in needed or getattr(node.target, "__name__", None) in _CHECKS:
            needed.update([node, *node.all_input_nodes])
    graph, copies = Graph(), dict[Node, Node]()
    for node in filter(needed.__contains__, nodes):
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output({key: copies[results[key]] for key in sorted(results, key=lambda key: nodes.index(results[key]))})
    return graph


class DualGraphModule(GraphModule):
    """It has a graph for training and one for evaluation, and `train` switches between them."""

    def __init__(self, root: Module, train_graph: Graph, eval_graph: Graph, class_name: str = "GraphModule") -> None:
        members = Graph()
        for node in (*train_graph.nodes, *eval_graph.nodes):
            if node.op in ("get_attr", "call_module"):
                members.get_attr(node.target)
        super().__init__(root, members, class_name)
        self.train_graph, self.eval_graph = train_graph, eval_graph
        self.graph = train_graph if self.training else eval_graph

    def train(self, mode: bool = True) -> DualGraphModule:
        if mode != self.training:
            self.graph = self.train_graph if mode else self.eval_graph
        return super().train(mode)


def create_feature_extractor(
    model: Module,
    return_nodes: _Wanted = None,
    train_return_nodes: _Wanted = None,
    eval_return_nodes: _Wanted = None,
    tracer_kwargs: _Options = None,
    suppress_diff_warning: bool = False,
    concrete_args: _Options = None,
) -> DualGraphModule:
    """A module that shares the model's layers and returns a dict of the named nodes' results.

    A module's path stands for its last node, and a dict of names gives each result another key. The nodes may differ
    between training and evaluation. `tracer_kwargs` may list `leaf_modules` and `autowrap_functions` to keep whole.
    """
    by_mode = train_return_nodes, eval_return_nodes
    if any((each is None) == (return_nodes is None) for each in by_mode):
        raise ValueRangeError("give either return_nodes, or both train_return_nodes and eval_return_nodes")
    tracers = _traced(model, tracer_kwargs, concrete_args)
    training, evaluation = (
        _pruned(each, own or return_nodes or ()) for each, own in zip(tracers, by_mode, strict=True)
    )
    return DualGraphModule(model, training, evaluation, type(model).__name__)
