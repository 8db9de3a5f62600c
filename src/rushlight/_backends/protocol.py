"""The class that evaluators derive from, and the one that has every op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from rushlight._core import dtypes, pytree
from rushlight._core.device import CPU, Device
from rushlight._core.errors import ArgumentError, UnsupportedError
from rushlight._core.interpreters import plainly, using
from rushlight._core.layout import layout
from rushlight._core.op import Function, KernelOp
from rushlight._core.registry import FUNCTIONS, OPS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor
from rushlight._ir.graph import Graph
from rushlight._ir.interpreter import interpret
from rushlight._tracing.tracer import Tracer

_F = TypeVar("_F", bound=Function)

Attempt = Callable[[Sequence[Array]], list[Array] | None]
"""From a graph's inputs to its outputs in fresh arrays, or to None if some check failed."""


def public_name(op: KernelOp) -> str:
    """What evaluators and printed graphs call an op."""
    return f"{op.schema.namespace}::{op.name}" if op.schema.namespace else op.name.lstrip("_")


class Evaluator:
    """A set of kernels. A subclass sets `name` and `priority`, gains kernels by `register_op`, and is registered.

    >>> class Doubling(Evaluator):
    ...     name, priority = "doubling", 100
    >>> kernel = Doubling.register_op("neg")(lambda x: -2 * x)
    >>> Doubling.ops(), Doubling.invoke("neg", 3)
    (['neg'], -6)
    """

    name: str
    priority: float = 10

    _own_kernels: ClassVar[dict[str, Function]] = {}
    _revision: ClassVar[int] = 0  # rises with each kernel of any evaluator, since that may change where nodes go

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._own_kernels = {}

    @classmethod
    def supported_devices(cls) -> Sequence[Device | str]:
        """The devices whose nodes this evaluator can take."""
        return [CPU]

    @classmethod
    def register_op(cls, op: str) -> Callable[[_F], _F]:
        """A decorator that makes a function this class's kernel for the op of that name.

        The kernel gets the node's arguments, with NumPy arrays for tensors, and gives an array for each result.
        """
        if cls is Evaluator:
            raise ArgumentError("kernels belong to a subclass of Evaluator, not to Evaluator itself")
        if not isinstance(op, str):
            raise ArgumentError(f"register_op takes the name of an op, such as 'tanh', got {type(op).__name__}")

        def add(kernel: _F) -> _F:
            if not callable(kernel):
                raise ArgumentError(f"the kernel of {op!r} must be callable, got {type(kernel).__name__}")
            cls._own_kernels[op] = kernel
            Evaluator._revision += 1
            return kernel

        return add

    @classmethod
    def ops(cls) -> list[str]:
        """The names of the ops that this evaluator has, its base classes' included."""
        return sorted(cls._kernels())

    @classmethod
    def invoke(cls, op: str, *args: Any, **kwargs: Any) -> Any:
        """Run one op on NumPy arrays."""
        if op not in cls._kernels():
            raise UnsupportedError(f"the evaluator {getattr(cls, 'name', cls.__name__)!r} has no op {op!r}")
        return cls._kernels()[op](*args, **kwargs)

    def __repr__(self) -> str:
        return f"<evaluator {getattr(self, 'name', type(self).__name__)!r} of priority {self.priority}>"

    @classmethod
    def _kernels(cls) -> dict[str, Function]:
        tables = (vars(base).get("_own_kernels", {}) for base in reversed(cls.__mro__))
        return {name: kernel for table in tables for name, kernel in table.items()}

    def _has_kernel(self, op: KernelOp) -> bool:
        """Whether nodes of the op run through `invoke`."""
        return public_name(op) in self.ops()

    def _supports(self, op: KernelOp) -> bool:
        return self._has_kernel(op)


class BuiltInEvaluator(Evaluator):
    """An evaluator that runs whole graphs, and knows ops by their declarations."""

    compiles: ClassVar[bool]

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        raise NotImplementedError

    @classmethod
    def _prepare(cls, graph: Graph) -> Attempt:
        """A node whose op it does not know runs on that op's NumPy kernel."""
        raise NotImplementedError

    @classmethod
    def ops(cls) -> list[str]:
        """The names of the ops that this evaluator has."""
        known = (public_name(op) for op in OPS.values() if isinstance(op, KernelOp) and cls._knows(op))
        return sorted({*known, *cls._kernels()})

    @classmethod
    def invoke(cls, op: str, *args: Any, **kwargs: Any) -> Any:
        """Run one op on NumPy arrays. The arguments are those of Rushlight's function of that name, if there is one."""
        functions: dict[str, Function] = {each.name.lstrip("_"): each for each in OPS.values()}
        functions |= FUNCTIONS["nn"] | FUNCTIONS[None]
        if op in cls._kernels() or op not in functions:
            return super().invoke(op, *args, **kwargs)
        tracer, inputs = Tracer(op), []

        def stand_in(leaf: Any) -> Any:
            if not isinstance(leaf, (np.ndarray, Tensor)):
                return leaf
            inputs.append(leaf._values("invoke()") if isinstance(leaf, Tensor) else leaf)
            return tracer.argument(layout(inputs[-1].shape, dtypes.from_numpy(inputs[-1].dtype)))

        args, kwargs = pytree.tree_map(stand_in, (args, kwargs))
        with plainly(), using(tracer=tracer):
            results, structure = pytree.flatten(functions[op](*args, **kwargs))
        if any(capture.cell.written for capture in tracer.captures):
            raise UnsupportedError(f"{op!r} draws random numbers, so it runs only as part of a graph")
        tracer.graph.outputs = [tracer.read(result) for result in results]
        outputs = cls._prepare(tracer.graph)(inputs)
        return pytree.unflatten(structure, interpret(tracer.graph, inputs) if outputs is None else outputs)

    def _has_kernel(self, op: KernelOp) -> bool:
        return public_name(op) in self._kernels()

    def _supports(self, op: KernelOp) -> bool:
        return self._knows(op) or self._has_kernel(op)


class ReferenceEvaluator(BuiltInEvaluator):
    """Runs every op, node by node, on its NumPy kernel. It defines what the other evaluators must compute."""

    name = "reference"
    priority = 0
    compiles = False

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        return True

    @classmethod
    def _prepare(cls, graph: Graph) -> Attempt:
        return lambda inputs: [np.array(output, order="C") for output in interpret(graph, inputs)]
