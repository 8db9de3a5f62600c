"""What an evaluator makes of a graph, and how callers give it memory and run it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from rushlight._core import dtypes, effect_log
from rushlight._core.errors import DTypeError, KernelError, RushlightError, ShapeError
from rushlight._core.interpreters import Arguments
from rushlight._core.layout import Layout
from rushlight._core.op import quietly
from rushlight._core.promotion import can_cast
from rushlight._core.sizes import substituted
from rushlight._core.storage import Array
from rushlight._ir.graph import Graph, Node, Value
from rushlight._ir.interpreter import interpret
from rushlight._ir.passes import keep, prune, rewrite, with_sizes

Updates = Mapping[int, int]
"""From the index of an output to that of the parameter whose memory it replaces."""


class Executable:
    """A compiled graph. A subclass defines `run`, which several threads may call at once.

    Every value is row-major. The memory of a parameter in `updates` overlaps no other parameter's.
    """

    fallback_ops: tuple[str, ...] = ()
    """The ops that it leaves to Python."""
    kernel_count = 0
    """The generated kernels in a run, each a pass over memory."""
    _timer: Callable[[], Any] | None = None  # makes a `Timer`, if it is a native plan

    def __init__(self, graph: Graph, updates: Updates | None = None) -> None:
        self.graph, self.updates = graph.copy(), dict(updates or {})
        self._has_effects = any(node.op.has_effect for node in graph.all_nodes())
        self._idle: list[Binding] = []

    def run(self, buffers: Sequence[int]) -> bool:
        """Compute the graph, given an address for each parameter and then for each output.

        An output in `updates` has no memory of its own, and is written to its parameter once nothing can fail. False
        means that a check failed, such as that of an index, and that no parameter has changed.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define run()")

    def bind(self) -> Binding:
        """The state of one caller at a time. An executable that has working memory gives each binding its own."""
        buffers = (ctypes.c_uint64 * (len(self.graph.parameters) + len(self.graph.outputs)))()
        return Binding(self, buffers, lambda: self.run(list(buffers)) is not False)

    def __call__(self, inputs: Sequence[Array], sizes: Sequence[int] = ()) -> list[Array]:
        """The outputs, in fresh arrays. No input changes, and a failed check raises the reference evaluator's error.

        `sizes` has a value for each of `graph.sizes`.
        """
        updated = set(self.updates.values())
        return self.overwriting([each.copy() if at in updated else each for at, each in enumerate(inputs)], sizes)

    def overwriting(self, inputs: Sequence[Array], sizes: Sequence[int] = ()) -> list[Array]:
        """The same, except that each output in `updates` may be made in its parameter's array, if the run succeeds."""
        values = dict(zip(self.graph.sizes, sizes, strict=True))
        arrays = [np.require(array, requirements=["C", "ALIGNED"]) for array in inputs]
        outputs = [
            arrays[self.updates[at]]
            if at in self.updates
            else np.empty(substituted(each.shape, values), each.dtype._numpy)
            for at, each in enumerate(self.graph.outputs)
        ]
        if self._launch([each.ctypes.data for each in arrays + outputs], sizes):
            return outputs
        # Compiled code knows only that a check failed. Interpreting finds which, on what value and from what line.
        graph = prune(_without_prints(with_sizes(self.graph, values)))
        return [np.array(output, order="C") for output in interpret(graph, inputs)]

    def _launch(self, buffers: Sequence[int], sizes: Sequence[int] = ()) -> bool:
        """Run in a binding that no other thread is using."""
        try:
            binding = self._idle.pop()
        except IndexError:
            binding = self.bind()
        binding.buffers[:], binding.sizes[:] = list(buffers), list(sizes)
        succeeded = effect_log.attempt(binding.launch) if self._has_effects else binding.launch()
        self._idle.append(binding)
        return succeeded


class Binding:
    """An executable with an address for each buffer. They stay from run to run, so a caller sets only what changes.

    `inputs` and `outputs` are the two parts of `buffers`, and `sizes` has an int64 for each of the graph's. The caller
    keeps the memory alive. If `run()` gives False, an op would raise and no input has changed, and the caller is to run
    the ops eagerly. `launch()` lets such errors out.
    """

    __slots__ = ("_scalars", "buffers", "executable", "inputs", "launch", "outputs", "run", "sizes")

    def __init__(
        self,
        executable: Executable,
        buffers: ctypes.Array[Any],
        launch: Callable[[], bool],
        sizes: ctypes.Array[Any] | None = None,
    ) -> None:
        self.executable, self.buffers, self.launch = weakref.ref(executable), buffers, launch
        self.sizes = (ctypes.c_int64 * len(executable.graph.sizes))() if sizes is None else sizes
        run = functools.partial(_attempt, launch)
        self.run = functools.partial(effect_log.attempt, run) if executable._has_effects else run
        self.inputs = (ctypes.c_uint64 * len(executable.graph.parameters)).from_buffer(buffers)
        self.outputs = (ctypes.c_uint64 * len(executable.graph.outputs)).from_buffer(
            buffers, ctypes.sizeof(self.inputs)
        )

    def bind_scalars(self, values: Mapping[int, float]) -> Any:
        """Pass these float64 parameters by value. Later values are assigned to the items of the result, in order."""
        self._scalars = scalars = np.array(list(values.values()), np.float64)
        for position, parameter in enumerate(values):
            self.inputs[parameter] = scalars.ctypes.data + position * scalars.itemsize
        return scalars.data


def _attempt(launch: Callable[[], bool]) -> bool:
    try:
        return launch()
    except KernelError:  # which running the ops eagerly would hide
        raise
    except RushlightError:
        return False


class ArrayExecutable(Executable):
    """An executable on the CPU that calls `function` with a list of NumPy arrays, one for each parameter.

    The function changes none of them, and gives a list with an array for each output.
    """

    def __init__(self, graph: Graph, updates: Updates, function: Callable[[Sequence[Array]], Sequence[Array]]) -> None:
        super().__init__(graph, updates)
        self._function = function

    def __call__(self, inputs: Sequence[Array], sizes: Sequence[int] = ()) -> list[Array]:
        results = checked(self._function(inputs), self.graph.outputs, "the function of an ArrayExecutable")
        return [np.array(result, order="C") for result in results]

    def run(self, buffers: Sequence[int]) -> bool:
        parameters, updates = self.graph.parameters, self.updates
        # Copies, because the function may keep what it is given, and the memory is only lent.
        inputs = [array_at(address, value.type).copy() for address, value in zip(buffers, parameters, strict=False)]
        copies = []
        for output, (value, result) in enumerate(zip(self.graph.outputs, self(inputs), strict=True)):
            target = array_at(buffers[updates.get(output, len(parameters) + output)], value.type)
            # Another thread or process may be writing to the elements that have not changed.
            changed = output not in updates or _differs(result, inputs[updates[output]])
            copies.append((target, result, "no", changed))
        list(itertools.starmap(np.copyto, copies))  # no signal is handled halfway
        return True


class Specializing(Executable):
    """A graph whose sizes vary, for an evaluator that takes only fixed ones. It compiles for each that it meets."""

    def __init__(self, graph: Graph, updates: Updates, compile: Callable[[Graph], Executable]) -> None:
        super().__init__(graph, updates)
        graph = self.graph
        self._specialized = functools.lru_cache(maxsize=16)(
            lambda *sizes: compile(with_sizes(graph, dict(zip(graph.sizes, sizes, strict=True))))
        )
        first = self._specialized(*[size.value for size in graph.sizes])
        self.fallback_ops, self.kernel_count = first.fallback_ops, first.kernel_count

    def bind(self) -> Binding:
        buffers = (ctypes.c_uint64 * (len(self.graph.parameters) + len(self.graph.outputs)))()
        sizes = (ctypes.c_int64 * len(self.graph.sizes))()
        return Binding(self, buffers, lambda: self._specialized(*sizes)._launch(buffers[:]), sizes)


def array_at(address: int, layout: Layout) -> Array:
    """A row-major array over the CPU's memory, which something else keeps alive."""
    memory = (ctypes.c_uint8 * (layout.numel * layout.dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), np.uint8).view(layout.dtype._numpy).reshape(layout.shape)


def checked(results: Any, values: Sequence[Value], who: str) -> list[Array]:
    """What a user's code gave for these values, as arrays of their types."""
    if not isinstance(results, (tuple, list)) or len(results) != len(values):
        raise kernel_error(ShapeError, f"{who} must give {len(values)} arrays, got {type(results).__name__}")
    arrays = []
    for result, value in zip(results, values, strict=True):
        array = np.asarray(result)
        if array.dtype.kind in "OSU" or (array.dtype.kind == "c" and not value.dtype.is_complex):
            found = f"{type(result).__name__} of {array.dtype}"
            raise kernel_error(DTypeError, f"{who} must give an array of {value.type}, got {found}")
        if array.shape != value.shape:
            raise kernel_error(ShapeError, f"{who} must give shape {value.shape}, got {array.shape}")
        if not can_cast(dtypes.from_numpy(array.dtype), value.dtype):
            raise kernel_error(DTypeError, f"{who} must give {value.dtype}, got {array.dtype}")
        arrays.append(quietly(np.asarray, array, value.dtype._numpy))
    return arrays


def kernel_error(kind: type[Exception], message: str) -> KernelError:
    """An error in an evaluator, which the `except` clauses for `kind` still catch where Python allows that."""
    with contextlib.suppress(Exception):
        return type(KernelError.__name__, (KernelError, kind), {"__module__": KernelError.__module__})(message)
    return KernelError(message)


def _differs(new: Array, old: Array) -> Array:
    bits = np.dtype((np.void, old.itemsize))
    return np.asarray(new.view(bits) != old.view(bits).reshape(new.shape))


def _without_prints(graph: Graph) -> Graph:
    def drop_effect(new: Graph, node: Node, args: Arguments) -> Sequence[Value]:
        return () if node.op.has_effect and not node.results else keep(new, node, args)

    return rewrite(graph, drop_effect, _without_prints)
