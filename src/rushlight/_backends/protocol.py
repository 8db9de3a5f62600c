"""The class that evaluators derive from: which nodes one claims, and how it compiles them."""

from __future__ import annotations

import functools
from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from rushlight._backends.executable import ArrayExecutable, Executable, Updates, checked, kernel_error
from rushlight._core import dtypes, pytree
from rushlight._core.calls import forget_calls
from rushlight._core.device import CPU, Device
from rushlight._core.errors import ArgumentError, DeviceError, RushlightError, UnsupportedError
from rushlight._core.interpreters import Arguments, plainly, using
from rushlight._core.layout import layout
from rushlight._core.op import Function, KernelOp
from rushlight._core.registry import FUNCTIONS, OPS
from rushlight._core.storage import Array
from rushlight._core.tensor import Tensor, map_tensors
from rushlight._ir.graph import Graph, Node
from rushlight._ir.interpreter import interpret
from rushlight._tracing.tracer import Tracer

_F = TypeVar("_F", bound=Function)


def op_name(op: KernelOp) -> str:
    """What evaluators and printed graphs call an op."""
    return f"{op.schema.namespace}::{op.name}" if op.schema.namespace else op.name.lstrip("_")


OP_IMPORTERS: list[Callable[[], object]] = []
"""Each imports a higher module that declares ops."""


def import_every_op() -> None:
    """Some ops are declared only when their package is first used."""
    for each in OP_IMPORTERS:
        each()


def _check_op_name(name: str) -> None:
    def known() -> set[str]:
        return {op_name(op) for op in OPS.values() if isinstance(op, KernelOp)}

    if name not in known():
        import_every_op()
    if name not in known():
        import difflib  # which is slow to import

        nearest = difflib.get_close_matches(name, known(), 1, 0)[0]
        is_function = any(name in functions for functions in FUNCTIONS.values())
        problem = f"{name!r} makes no node of its own name" if is_function else f"there is no op named {name!r}"
        raise ArgumentError(f"{problem}; the nearest is {nearest!r}, and print(graph) shows the names of its nodes")


class Evaluator:
    """A back end. A subclass sets `name` and `priority`, and is registered.

    It either gains kernels by `register_op`, or overrides `claims` and `compile` to take whole graphs. One that
    also overrides `allocate`, `free` and the two copies holds the tensors of its devices, and runs all their ops.

    >>> class Doubling(Evaluator):
    ...     name, priority = "doubling", 100
    >>> kernel = Doubling.register_op("neg")(lambda x: -2 * x)
    >>> Doubling.ops(), Doubling.invoke("neg", 3)
    (['neg'], -6)
    """

    name: str
    priority: float = 10

    _kernels: ClassVar[ChainMap[str, Function]] = ChainMap()  # its own, then those of each base class
    _takes_sizes: ClassVar[bool] = False  # whether `compile` takes a graph whose sizes vary
    _revision: ClassVar[int] = 0  # rises with each change to the registry or to kernels, which may move nodes

    @staticmethod
    def _revise() -> None:
        Evaluator._revision += 1
        forget_calls()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._kernels = ChainMap({}, *(base._kernels.maps[0] for base in cls.__mro__[1:] if issubclass(base, Evaluator)))

    def claims(self, node: Node) -> bool:
        """Whether `compile` can take the node. A loop or a branch comes with all that is inside it.

        By default these are the nodes that it has kernels for, or all if it has none and overrides `compile`.
        """
        return self._has_kernel(node) or not (self._kernels or type(self).compile is Evaluator.compile)

    def compile(self, graph: Graph, updates: Updates) -> Executable:
        """An executable for a graph of nodes that it claims. By default that calls a kernel for each node."""
        return ArrayExecutable(graph, updates, functools.partial(interpret, graph, run=self._run_kernel))

    @classmethod
    def supported_devices(cls) -> Sequence[Device | str]:
        """The devices whose nodes this evaluator can take."""
        return [CPU]

    def allocate(self, device: Device, nbytes: int) -> int:
        """The address of new memory: a positive multiple of 16 that only this evaluator reads, with offsets added."""
        raise NotImplementedError(f"{type(self).__name__} does not define allocate()")

    def free(self, address: int) -> None:
        """Release what `allocate` gave. Any thread may call this, from a finalizer."""

    def copy_to_device(self, address: int, array: Array) -> None:
        """Write a vector of bytes at an address, and keep no reference to it."""
        raise NotImplementedError(f"{type(self).__name__} does not define copy_to_device()")

    def copy_to_host(self, array: Array, address: int) -> None:
        """Fill a vector of bytes from an address, once all that has been run there is done."""
        raise NotImplementedError(f"{type(self).__name__} does not define copy_to_host()")

    @classmethod
    def register_op(cls, op: str) -> Callable[[_F], _F]:
        """A decorator that makes a function this class's kernel for the op of that name.

        The kernel gets the node's arguments, with NumPy arrays for tensors, and gives an array for each result.
        """
        if cls is Evaluator:
            raise ArgumentError("kernels belong to a subclass of Evaluator, not to Evaluator itself")
        if not isinstance(op, str):
            raise ArgumentError(f"register_op takes the name of an op, such as 'tanh', got {type(op).__name__}")
        _check_op_name(op)

        def add(kernel: _F) -> _F:
            if not callable(kernel):
                raise ArgumentError(f"the kernel of {op!r} must be callable, got {type(kernel).__name__}")
            cls._kernels[op] = kernel
            Evaluator._revise()
            return kernel

        return add

    @classmethod
    def ops(cls) -> list[str]:
        """The names of the ops that this evaluator has, its base classes' included."""
        return sorted(cls._kernels)

    @classmethod
    def invoke(cls, op: str, *args: Any, **kwargs: Any) -> Any:
        """Run one op on NumPy arrays."""
        if op not in cls._kernels:
            raise UnsupportedError(f"the evaluator {getattr(cls, 'name', cls.__name__)!r} has no op {op!r}")
        return cls._kernels[op](*args, **kwargs)

    def __repr__(self) -> str:
        return f"<evaluator {getattr(self, 'name', type(self).__name__)!r} of priority {self.priority}>"

    def _has_kernel(self, node: Node) -> bool:
        return not node.subgraphs and op_name(node.op) in self.ops()

    def _run_kernel(self, node: Node, args: Arguments) -> list[Array]:
        """A kernel is not trusted with memory, or with the types of its results."""
        name, who = op_name(node.op), f"the kernel of {self.name!r}"
        try:
            try:
                returned = self.invoke(name, *map_tensors(np.ndarray.copy, args, np.ndarray))
            except Exception as error:
                if isinstance(error, RushlightError) and node.op.can_fail_for(each.type for each in node.results):
                    raise  # a failed check
                raise kernel_error(type(error), f"{who} raised {type(error).__name__}: {error}") from error
            results = [returned] if len(node.results) == 1 else () if returned is None else returned
            return checked(results, node.results, who)
        except RushlightError as error:
            error.op, error.location = name, node.location
            raise


class BuiltInEvaluator(Evaluator):
    """An evaluator that knows ops by their declarations. Its `compile` runs the rest on their NumPy kernels."""

    @classmethod
    def _knows(cls, op: KernelOp) -> bool:
        raise NotImplementedError

    def claims(self, node: Node) -> bool:
        return self._knows(node.op) or self._has_kernel(node)

    @classmethod
    def ops(cls) -> list[str]:
        """The names of the ops that this evaluator has."""
        known = (op_name(op) for op in OPS.values() if isinstance(op, KernelOp) and cls._knows(op))
        return sorted({*known, *cls._kernels})

    @classmethod
    def invoke(cls, op: str, *args: Any, **kwargs: Any) -> Any:
        """Run one op on NumPy arrays. The arguments are those of Rushlight's function of that name, if there is one."""
        functions: dict[str, Function] = {each.name.lstrip("_"): each for each in OPS.values()}
        functions |= FUNCTIONS["nn"] | FUNCTIONS[None]
        if op in cls._kernels or op not in functions:
            return super().invoke(op, *args, **kwargs)
        tracer, inputs = Tracer(op), []

        def stand_in(leaf: Any) -> Any:
            if not isinstance(leaf, (np.ndarray, Tensor)):
                return leaf
            inputs.append(leaf._elements("invoke()") if isinstance(leaf, Tensor) else leaf)
            return tracer.argument(layout(inputs[-1].shape, dtypes.from_numpy(inputs[-1].dtype)))

        args, kwargs = pytree.tree_map(stand_in, (args, kwargs))
        with plainly(), using(tracer=tracer):
            results, structure = pytree.flatten(functions[op](*args, **kwargs))
        if any(capture.cell.written for capture in tracer.captures):
            raise UnsupportedError(f"{op!r} draws random numbers, so it runs only as part of a graph")
        tracer.graph.outputs = [tracer.read(result) for result in results]
        return pytree.unflatten(structure, cls().compile(tracer.graph, {})(inputs))

    def _has_kernel(self, node: Node) -> bool:
        return not node.subgraphs and op_name(node.op) in self._kernels


def compiled_by(delegate: Evaluator, graph: Graph, updates: Updates) -> Executable:
    if isinstance(delegate, BuiltInEvaluator):  # for the kernels that were registered with it
        return Evaluator.compile(delegate, graph, updates)
    executable = delegate.compile(graph, updates)
    if not isinstance(executable, Executable):
        raise ArgumentError(f"compile() of {delegate.name!r} must give an Executable, got {type(executable).__name__}")
    return executable


def unplaced(node: Node, device: Device, evaluators: Sequence[Evaluator]) -> DeviceError:
    names = ", ".join(repr(each.name) for each in evaluators) or "none"
    error = DeviceError(
        f"no evaluator supports the op {op_name(node.op)!r} on the device '{device}' "
        f"(evaluators for that device: {names})"
    )
    error.location = node.location
    return error
