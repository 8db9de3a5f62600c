"""Functions and structured control flow, written as LLVM IR text.

Variables are turned into SSA form as they are written, so that no optimisation pass has to run:

    function = module.function("total", F32, PTR, I64)
    data, count = function.arguments
    total = function.variable(function.constant(F32, 0))
    with function.loop(0, count) as i:
        total.value += data.at(F32, i).load(F32)
    function.returns(total.value)
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rushlight._backends.cpu.codegen.definitions import Definition, module_text, shared_functions
from rushlight._backends.cpu.codegen.values import I32, I64, PTR, Type, Value, ValueLike
from rushlight._backends.loops.size_slots import SizeSlot


@dataclass(eq=False)
class Local:
    """A mutable local. It lives until the end of the loop or branch that made it."""

    value: Value


# A way into a block: the block it comes from, and the value of each variable there.
_Edge = tuple[str, list[Value]]


class Function:
    def __init__(self, module: Module, name: str, result: Type | None, parameters: Sequence[Type]) -> None:
        self.module = module
        self.arguments = [Value(self, type, f"%a{index}") for index, type in enumerate(parameters)]
        self._signature = f"{result or 'void'} @{name}({', '.join(map(str, self.arguments))}) #0"
        self._allocations: list[str] = []
        self._lines: list[str] = []
        self._block: str | None = "entry"  # None after a return
        self._variables: list[Local] = []
        self._names = 0

    def __str__(self) -> str:
        return "\n".join([f"define {self._signature} {{", "entry:", *self._allocations, *self._lines, "}"])

    def statement(self, text: str) -> None:
        self._lines.append(text)

    def emit(self, type: Type, text: str) -> Value:
        name = f"%{self._fresh()}"
        self._lines.append(f"{name} = {text}")
        return Value(self, type, name)

    def constant(self, type: Type, number: float) -> Value:
        return Value(self, type, type.literal(number))

    def vector(self, scalar: Type, numbers: Sequence[float]) -> Value:
        """A constant with one number a lane."""
        if len(numbers) == 1:
            return self.constant(scalar, numbers[0])
        lanes = ", ".join(f"{scalar} {scalar.literal(number)}" for number in numbers)
        return Value(self, scalar.vector(len(numbers)), f"<{lanes}>")

    def index(self, index: ValueLike | SizeSlot) -> Value:
        if isinstance(index, SizeSlot):
            return self.sizes_address().at(I64, index.number).load(I64)
        return index if isinstance(index, Value) else self.constant(I64, index)

    def operands(self, count: int) -> list[Value]:
        """The first pointers that a routine is given."""
        return [self.arguments[0].at(PTR, index).load(PTR) for index in range(count)]

    def sizes_address(self) -> Value:
        return self.arguments[0].at(PTR, -1).load(PTR)

    def sizes(self, count: int) -> list[Value]:
        """The first sizes that a routine is given."""
        sizes = self.sizes_address()
        return [sizes.at(I64, index).load(I64) for index in range(count)]

    def size(self, size: int | SizeSlot) -> int | Value:
        """A number as it is, or the size that a routine is given in a slot."""
        return self.index(size) if isinstance(size, SizeSlot) else size

    def first_lanes(self, lanes: int, count: Value) -> Value:
        """A mask of the first `count` lanes, or of all if there are fewer."""
        return self.vector(I32, range(lanes)) < count.intrinsic("smin", lanes).to(I32)

    def routine_arguments(self, operands: Sequence[Value], sizes: Sequence[ValueLike]) -> Value:
        """What a routine takes as its first argument, on the call stack."""
        pointers, words = self.allocate(PTR, 1 + len(operands)), self.allocate(I64, len(sizes))
        for position, size in enumerate(sizes):
            words.at(I64, position).store(self.index(size))
        for position, pointer in enumerate((words, *operands)):
            pointers.at(PTR, position).store(pointer)
        return pointers.at(PTR, 1)

    def allocate(self, scalar: Type, count: int) -> Value:
        """Uninitialised memory on the call stack."""
        name = f"%{self._fresh()}"
        self._allocations.append(f"{name} = alloca {scalar}, i32 {count}, align 64")
        return Value(self, PTR, name)

    def call(self, result: Type, callee: str | Value, *arguments: Value) -> Value:
        """Call a function by name, or through a pointer."""
        return self.emit(result, self._call(result, callee, arguments))

    def call_void(self, callee: str | Value, *arguments: Value) -> None:
        self.statement(self._call(None, callee, arguments))

    def call_shared(self, name: str, define: Callable[..., None], *arguments: Value) -> None:
        """Call a function that gives nothing, and that routines share. Its name must tell it from every other.

        If there is no code for it yet, `define` is later asked to write its body from its arguments.
        """
        self.call_void(self.shared_pointer(name, define, [argument.type for argument in arguments]), *arguments)

    def shared_pointer(self, name: str, define: Callable[..., None], parameters: Sequence[Type]) -> Value:
        """The address of such a function."""
        self.module.shared[name] = functools.partial(_shared, name, define, parameters)
        self.module.declare(name, None, parameters)
        return Value(self, PTR, f"@{name}")

    def returns(self, value: Value | None = None) -> None:
        self.statement("ret void" if value is None else f"ret {value}")
        self._block = None

    def variable(self, initial: Value) -> Local:
        self._variables.append(Local(initial))
        return self._variables[-1]

    def retire(self, variable: Local) -> Value:
        """End a variable's life early, so that later loops need not carry it, and give its last value."""
        self._variables.remove(variable)
        return variable.value

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """Run the body only if the scalar `condition` holds."""
        body, after, live = self._fresh(), self._fresh(), len(self._variables)
        edges = [self._branch(f"br {condition}, label %{body}, label %{after}", live)]
        self._start(body)
        yield
        if self._block is not None:
            edges.append(self._branch(f"br label %{after}", live))
        self._join(after, edges, live)

    @contextmanager
    def repeat(self) -> Iterator[Callable[[Value], None]]:
        """Run the body again and again. It is given a function that leaves the loop if a condition holds."""
        head, after, live = self._fresh(), self._fresh(), len(self._variables)
        entry = self._branch(f"br label %{head}", live)
        self._start(head)
        first_phi = len(self._lines)
        for variable in self._variables:
            variable.value = self.emit(variable.value.type, "")  # completed below, once the back edge is known
        exits: list[_Edge] = []

        def leave_if(condition: Value) -> None:
            onward = self._fresh()
            exits.append(self._branch(f"br {condition}, label %{after}, label %{onward}", live))
            self._start(onward)

        yield leave_if
        if exits and self._lines[-2].endswith(f"label %{after}, label %{self._block}"):
            # A test that ends the body is the back edge itself, or LLVM would spend a second branch each time.
            del self._lines[-1]
            self._lines[-1] = self._lines[-1].removesuffix(str(self._block)) + head
            back = exits[-1][0], [variable.value for variable in self._variables[:live]]
        else:
            back = self._branch(f"br label %{head}", live)
        for index in range(live):
            self._lines[first_phi + index] += _phi([entry, back], index)
        self._join(after, exits, live)

    @contextmanager
    def loop(self, start: ValueLike, stop: ValueLike, step: int = 1) -> Iterator[Value]:
        """`for i in range(start, stop, step)`, with a positive step."""
        if isinstance(start, Value) or isinstance(stop, Value) or start >= stop:
            with self.when(self.index(start) < stop), self._loop_at_least_once(start, stop, step) as index:
                yield index
        elif start + step >= stop:
            yield self.index(start)
        else:
            with self._loop_at_least_once(start, stop, step) as index:
                yield index

    @contextmanager
    def pieces(self, start: ValueLike, stop: Value, step: ValueLike) -> Iterator[tuple[Value, Value]]:
        """Loop over the starts and lengths of pieces of at most `step`."""
        with self.when(self.index(start) < stop), self._loop_at_least_once(start, stop, step) as first:
            yield first, (stop - first).intrinsic("smin", step)

    @contextmanager
    def _loop_at_least_once(self, start: ValueLike, stop: ValueLike, step: ValueLike) -> Iterator[Value]:
        counter = self.variable(self.index(start))
        with self.repeat() as leave_if:
            yield counter.value
            counter.value = self.emit(I64, f"add nsw {counter.value}, {self.index(step).name}")
            leave_if(counter.value >= stop)
        self._variables.remove(counter)

    def _fresh(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def _call(self, result: Type | None, callee: str | Value, arguments: Sequence[Value]) -> str:
        if isinstance(callee, str):
            self.module.declare(callee, result, [argument.type for argument in arguments])
        target = callee.name if isinstance(callee, Value) else f"@{callee}"
        return f"call {result or 'void'} {target}({', '.join(map(str, arguments))})"

    def _start(self, block: str) -> None:
        self.statement(f"{block}:")
        self._block = block

    def _branch(self, instruction: str, live: int) -> _Edge:
        assert self._block is not None, "code after a return"
        self.statement(instruction)
        return self._block, [variable.value for variable in self._variables[:live]]

    def _join(self, block: str, edges: list[_Edge], live: int) -> None:
        del self._variables[live:]
        self._start(block)
        if not edges:
            self.statement("unreachable")
            self._block = None
            return
        for index, variable in enumerate(self._variables):
            variable.value = edges[0][1][index]
            if any(values[index] is not variable.value for _, values in edges):
                variable.value = self.emit(variable.value.type, _phi(edges, index))


def _phi(edges: list[_Edge], index: int) -> str:
    incoming = ", ".join(f"[{values[index].name}, %{block}]" for block, values in edges)
    return f"phi {edges[0][1][index].type} {incoming}"


def _shared(name: str, define: Callable[..., None], parameters: Sequence[Type]) -> Definition:
    module = Module()
    function = module.function(name, None, *parameters)
    define(*function.arguments)
    function.returns()
    return module.definition(name)


class Module:
    """Functions that are compiled together. Their names are the compiler's own, never a user's text."""

    def __init__(self) -> None:
        self._functions: dict[str, Function] = {}
        self._declarations: dict[str, str] = {}
        self.shared: dict[str, Callable[[], Definition]] = {}

    def __str__(self) -> str:
        """With the shared functions that it calls."""
        own = self.definition("")
        return module_text([*shared_functions([own]), own])

    def definition(self, name: str) -> Definition:
        """Its functions under the name of the one that is called from outside, without the shared ones."""
        external = {callee: text for callee, text in self._declarations.items() if callee not in self._functions}
        return Definition(name, "\n".join(map(str, self._functions.values())), external, self.shared)

    def function(self, name: str, result: Type | None, *parameters: Type) -> Function:
        self._functions[name] = Function(self, name, result, parameters)
        return self._functions[name]

    def routine(self, name: str) -> Function:
        """A function with the signature that the driver calls: (operands, begin, end) -> status."""
        return self.function(name, I32, PTR, I64, I64)

    def declare(self, name: str, result: Type | None, parameters: Sequence[Type]) -> None:
        if name not in self._declarations:
            self._declarations[name] = f"declare {result or 'void'} @{name}({', '.join(map(str, parameters))})"
