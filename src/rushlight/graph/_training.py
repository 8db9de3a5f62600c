"""An optimizer's step as nodes of a graph, with its state in variables."""

from __future__ import annotations

import collections
import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.errors import ArgumentError, CaptureError, ShapeError, UnsupportedError
from rushlight._core.interpreters import plainly, using
from rushlight._core.layout import layout
from rushlight._core.storage import Storage
from rushlight._core.tensor import Tensor, holding
from rushlight._ir.graph import Graph
from rushlight._ir.passes import fingerprint
from rushlight._ir.primitives import full
from rushlight._ops.pointwise.selection import where
from rushlight._tracing.tracer import Tracer
from rushlight.graph._programs import inlined
from rushlight.graph._sources import Setting, Variable
from rushlight.graph._values import as_node
from rushlight.optim._builtin import BuiltinOptimizer

Trained = tuple[Tensor, Variable, Tensor]
"""A variable's node, the variable, and its gradient."""


def parameters_of(optimizer: Any) -> list[Tensor]:
    if not isinstance(optimizer, BuiltinOptimizer) or type(optimizer).step is not BuiltinOptimizer.step:
        raise ArgumentError(
            f"a graph is trained by one of the optimizers in optim, other than LBFGS, got {type(optimizer).__name__}; "
            "write any other update with gradients() and assign()"
        )
    _refuse_hooks(optimizer)
    return [each for group in optimizer.param_groups for each in group["params"]]


def _refuse_hooks(optimizer: BuiltinOptimizer) -> None:
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise UnsupportedError("a graph's step cannot call the optimizer's step hooks; call them around each run")


def _trainable(optimizer: BuiltinOptimizer) -> list[list[int]]:
    return [[id(each) for each in group["params"] if each._requires_grad] for group in optimizer.param_groups]


def add_step(graph: Any, optimizer: BuiltinOptimizer, variables: Sequence[Variable], grads: Sequence[Any]) -> None:
    """There is a variable for each of the optimizer's parameters, and a gradient or None."""
    nodes = parameters_of(optimizer)
    if len(grads) != len(nodes):
        raise ArgumentError(f"got {len(grads)} gradients for the optimizer's {len(nodes)} parameters")
    trained = {
        id(node): (node, variable, as_node(grad).to(node.dtype))
        for node, variable, grad in zip(nodes, variables, grads, strict=True)
        if grad is not None
    }
    if not trained:
        raise ArgumentError("none of the optimizer's variables has a gradient")
    for node, variable, grad in trained.values():
        if grad.shape != node.shape:
            raise ShapeError(f"the gradient of {variable!r} must have shape {variable.value.shape}, got {grad._layout}")
    for number, group in enumerate(optimizer.param_groups):
        if members := [trained[id(each)] for each in group["params"] if id(each) in trained]:
            _GroupStep(graph, optimizer, number, members).record()


class _Kept(NamedTuple):
    """The `variable` for `optimizer.state[node][key]`, and its value before the first step."""

    node: Tensor
    key: str
    variable: Variable
    fresh: Tensor


def _loaded(optimizer: BuiltinOptimizer, node: Tensor, key: str, fresh: Tensor) -> Tensor:
    """What the optimizer's own state has, as after `load_state_dict`, or else the fresh value."""
    if (found := optimizer.state.get(node, {}).get(key)) is None:
        return fresh
    if found.shape != fresh.shape:
        raise ShapeError(f"the optimizer's {key} must have shape {fresh._layout.shape}, got {found._layout.shape}")
    with plainly():
        return found.to(fresh.dtype)


class _Update(NamedTuple):
    """A graph from the storages that a step reads to the new contents of those that it writes."""

    graph: Graph
    read: list[Tensor]
    written: list[Storage]


def _traced(optimizer: BuiltinOptimizer, group: dict[str, Any]) -> _Update:
    tracer = Tracer("update")
    with using(tracer=tracer):
        optimizer._update(group)
    written = [each.whole for each in tracer.captures if each.cell.written]
    tracer.graph.outputs = list(map(tracer.read, written))
    return _Update(tracer.graph, [each.whole for each in tracer.captures], [each._storage for each in written])


class _GroupStep:
    """The update of one group. It is traced on ordinary tensors, each of which stands for a node of `graph`."""

    def __init__(self, graph: Any, optimizer: BuiltinOptimizer, number: int, trained: Sequence[Trained]) -> None:
        self._graph, self._optimizer, self._number = graph, optimizer, number
        self._variables: dict[Storage, Tensor] = {}
        self._others: dict[Storage, Callable[[], Tensor]] = {}
        self._fixed: dict[str, Any] = {}  # settings that are no operands, and may have left ops out by being zero
        self._trainable = _trainable(optimizer)
        given, shadow = optimizer.param_groups[number], copy.copy(optimizer)
        shadow.state, shadow.stale_grad = collections.defaultdict(dict), "allow"
        numbers: dict[Storage, str] = {}
        with plainly():
            group = {key: self._stand_in(key, None, value, numbers) for key, value in given.items() if key != "params"}
            group["params"] = [self._parameter(*each) for each in trained]
            self._first, self._later = _traced(shadow, group), _traced(shadow, group)
        first_differs = fingerprint(self._first.graph) != fingerprint(self._later.graph)  # as SGD's may
        # Zero is the same as leaving a setting's ops out, except for momentum with dampening.
        followed = {numbers.get(each._storage) for each in self._later.read}
        followed -= {"momentum"} if first_differs else set()
        self._fixed = {key: given[key] for key in optimizer.defaults if key not in followed}
        self._kept: list[_Kept] = []
        for parameter, (node, variable, _) in zip(group["params"], trained, strict=True):
            for key, fresh in shadow.state[parameter].items():
                initial = _loaded(optimizer, node, key, fresh)
                self._variables[fresh._storage] = self._state(f"{variable.name}/{key}", initial)
                self._kept.append(_Kept(node, key, graph._variable(self._variables[fresh._storage]), fresh))
        self._started = self._state(f"{trained[0][1].name}/started", self._has_state()) if first_differs else None
        optimizer.register_state_dict_post_hook(self._save, prepend=True)
        optimizer.register_load_state_dict_post_hook(self._load, prepend=True)

    def _has_state(self) -> bool:
        return any(self._optimizer.state.get(each.node, {}).get(each.key) is not None for each in self._kept)

    def _save(self, optimizer: BuiltinOptimizer, saved: dict[str, Any]) -> None:
        """Put the state that the graph's own store has in a state dict."""
        store = self._graph.store
        if self._started is None or self._graph._variable(self._started).read(store):
            nodes = (each for group in optimizer.param_groups for each in group["params"])
            positions = {id(node): at for at, node in enumerate(nodes)}
            for node, key, variable, _ in self._kept:
                if (at := positions.get(id(node))) is not None:
                    saved["state"][at] = saved["state"].get(at, {}) | {key: holding(variable.read(store).copy())}

    def _load(self, optimizer: BuiltinOptimizer) -> None:
        store = self._graph.store
        store.update({variable.name: _loaded(optimizer, node, key, fresh) for node, key, variable, fresh in self._kept})
        if self._started is not None:
            store[self._graph._variable(self._started).name] = self._has_state()

    def _stand_in(self, key: str, item: int | None, value: Any, numbers: dict[Storage, str]) -> Any:
        if isinstance(value, (tuple, list)) and item is None:
            return tuple([self._stand_in(key, at, each, numbers) for at, each in enumerate(value)])
        if isinstance(value, (bool, str)) or not hasattr(value, "__float__"):
            return value
        number = full((), float(value), dtypes.float64)
        numbers[number._storage] = key
        self._others[number._storage] = functools.cache(lambda: self._setting(key, item))
        return number

    def _setting(self, key: str, item: int | None) -> Tensor:
        recorder = self._graph._recorder
        parameter = recorder.parameter(layout((), dtypes.float64))
        name = key if item is None else f"{key}_{item}"
        recorder.sources[parameter.value] = Setting(name, self._group, key, item, parameter.value)
        return parameter.leaf

    def _group(self) -> dict[str, Any]:
        _refuse_hooks(self._optimizer)
        if _trainable(self._optimizer) != self._trainable:
            raise CaptureError("the step was built before parameters were added, removed or frozen; build it again")
        group = self._optimizer.param_groups[self._number]
        for key, value in self._fixed.items():
            if bool(group[key]) != bool(value):
                raise CaptureError(f"the step was built with {key}={value!r}, got {group[key]!r}; build it again")
        return group

    def _parameter(self, node: Tensor, variable: Variable, gradient: Tensor) -> Tensor:
        """Its value is the one that state may be started from."""
        parameter = holding(variable.read(self._graph.store).copy())
        grad = parameter.grad = parameter.clone()
        self._variables[parameter._storage], self._others[grad._storage] = node, lambda: gradient
        return parameter

    def _state(self, name: str, initial: Any) -> Tensor:
        """The steps of one optimizer share it, and those of another get a number after the name."""
        known = self._graph._optimizer_states.setdefault(name, {})
        if self._optimizer not in known:
            known[self._optimizer] = self._graph.variable(f"{name}_{len(known)}" if known else name, initial)
        return known[self._optimizer]

    def record(self) -> None:
        """Add the nodes and the assignments."""
        graph, new = self._graph, self._applied(self._later)
        if (started := self._started) is not None:
            first, has_started = self._applied(self._first), graph._latest(graph._variable(started), started)
            new = {storage: where(has_started, each, first[storage]) for storage, each in new.items()}
            graph._assigned(graph._variable(started), started, full((), True, dtypes.bool))
        for storage, value in new.items():
            node = self._variables[storage]
            graph._assigned(graph._variable(node), node, value.view(node.shape))

    def _applied(self, update: _Update) -> dict[Storage, Tensor]:
        def operand(storage: Storage) -> Tensor:
            node = self._variables.get(storage)
            return self._others[storage]() if node is None else self._graph._latest(self._graph._variable(node), node)

        operands = [operand(each._storage).reshape(each.shape) for each in update.read]
        return dict(zip(update.written, inlined(update.graph, operands), strict=True))
