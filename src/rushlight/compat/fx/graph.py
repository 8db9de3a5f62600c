"""A list of nodes, and the Python function that it stands for."""

from __future__ import annotations

import builtins
import contextlib
import itertools
import keyword
import math
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from rushlight._core.errors import CaptureError, ValueRangeError

from .node import KINDS, Node, map_arg


class PythonCode(NamedTuple):
    """The source of a function `forward`, and the globals that it needs."""

    src: str
    globals: dict[str, Any]


def _fresh_name(wanted: str, taken: set[str]) -> str:
    stem = re.sub(r"\W|^(?=\d)", "_", wanted)
    candidates = itertools.chain([stem], (f"{stem}_{count}" for count in itertools.count(1)))
    name = next(each for each in candidates if not (each in taken or keyword.iskeyword(each) or each in vars(builtins)))
    taken.add(name)
    return name


def _name_of(target: Any) -> str:
    return target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)


class Graph:
    """Nodes in the order in which they run. A new one goes at the end, unless `inserting_after` says otherwise."""

    def __init__(self, owning_module: Any = None, tracer_cls: type | None = None) -> None:
        self.owning_module, self._names = owning_module, {"self"}
        self._ring = [Node(self, "", "root", "", (), {})]
        self._place = self._ring[0], 0  # a node, and 1 to insert after it or 0 before

    @property
    def nodes(self) -> list[Node]:
        """The nodes as they are now. Editing the graph does not change this list."""
        return self._ring[1:]

    def _position(self, node: Node) -> int:
        if node not in self._ring:
            raise CaptureError(f"the node {node} is not in this graph")
        return self._ring.index(node)

    def _neighbour(self, node: Node, step: int) -> Node:
        return self._ring[(self._position(node) + step) % len(self._ring)]

    def _inserting(self, node: Node | None, offset: int) -> contextlib.ExitStack:
        context = contextlib.ExitStack()
        context.callback(setattr, self, "_place", self._place)
        self._place = (self._ring[0], 1 - offset) if node is None else (node, offset)
        return context

    def inserting_before(self, n: Node | None = None) -> contextlib.ExitStack:
        """Put new nodes just before one, or first of all. As a context, this lasts until its end."""
        return self._inserting(n, 0)

    def inserting_after(self, n: Node | None = None) -> contextlib.ExitStack:
        """Put new nodes just after one, or last of all. As a context, this lasts until its end."""
        return self._inserting(n, 1)

    def create_node(
        self,
        op: str,
        target: Any,
        args: tuple[Any, ...] | None = None,
        kwargs: dict[str, Any] | None = None,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        """Add a node. A name that is taken gets a number."""
        if op not in KINDS:
            raise ValueRangeError(f"op must be one of {', '.join(KINDS)}, got {op!r}")
        name = _fresh_name(name or re.sub(r"^__(.+)__$", r"\1", _name_of(target)), self._names)
        node, (anchor, offset) = Node(self, name, op, target, args or (), kwargs or {}, type_expr), self._place
        self._ring.insert(self._position(anchor) + offset or len(self._ring), node)
        return node

    def placeholder(self, name: str, type_expr: Any = None) -> Node:
        """Add a parameter of the function."""
        return self.create_node("placeholder", name, type_expr=type_expr)

    def get_attr(self, qualified_name: str) -> Node:
        """Add a read of the module's attribute at a dotted path."""
        return self.create_node("get_attr", qualified_name)

    def call_function(self, the_function: Callable[..., Any], args: Any = None, kwargs: Any = None) -> Node:
        """Add a call of a function."""
        return self.create_node("call_function", the_function, args, kwargs)

    def call_method(self, method_name: str, args: Any = None, kwargs: Any = None) -> Node:
        """Add a call of a method of the first argument."""
        return self.create_node("call_method", method_name, args, kwargs)

    def call_module(self, module_name: str, args: Any = None, kwargs: Any = None) -> Node:
        """Add a call of the submodule at a dotted path."""
        return self.create_node("call_module", module_name, args, kwargs)

    def output(self, result: Any, type_expr: Any = None) -> Node:
        """Add the function's return."""
        return self.create_node("output", "output", (result,), type_expr=type_expr)

    def node_copy(self, node: Node, arg_transform: Callable[[Node], Any] = lambda node: node) -> Node:
        """Add a node like one of another graph, whose arguments are translated by the function."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        copied = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        copied.meta = dict(node.meta)
        return copied

    def erase_node(self, to_erase: Node) -> None:
        """Remove a node that has no users."""
        if users := list(to_erase.users):
            raise CaptureError(f"the node {to_erase} cannot be erased, since it is used by {users}")
        if self._place[0] is to_erase:
            self._place = to_erase.next, 0
        del self._ring[self._position(to_erase)]

    def lint(self) -> None:
        """Raise unless every node comes after those that it uses."""
        defined: set[Node] = set()
        for node in self.nodes:
            if undefined := [each for each in node.all_input_nodes if each not in defined]:
                raise CaptureError(f"the node {node} uses {undefined}, which must come before it in the graph")
            defined.add(node)

    def python_code(self, root_module: str) -> PythonCode:
        """The function, whose first parameter is the module and has this name."""
        return _Writer(self, root_module).function()

    def print_tabular(self) -> None:
        """Print a row for each node."""
        print(self)

    def __str__(self) -> str:
        rows = [("opcode", "name", "target", "args", "kwargs")]
        rows += [(each.op, each.name, _name_of(each.target), str(each.args), str(each.kwargs)) for each in self.nodes]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


class _Writer:
    """Writes a graph as Python. Whatever has no literal becomes a global."""

    def __init__(self, graph: Graph, root: str) -> None:
        self.nodes, self.root = graph.nodes, root
        self.parameters = [node for node in self.nodes if node.op == "placeholder"]
        self.taken = {root, *(node.name for node in self.nodes), *(node.target for node in self.parameters)}
        self.globals: dict[str, Any] = {}

    def function(self) -> PythonCode:
        signature, has_defaults = [self.root], False
        for node in self.parameters:
            if has_defaults and not node.args and "*" not in signature:
                signature.append("*")
            signature.append("=".join([node.target, *map(self.value, node.args)]))
            has_defaults |= bool(node.args)
        last_users = {used: node for node in self.nodes for used in node.all_input_nodes}
        lines = [f"def forward({', '.join(signature)}):"]
        for node in self.nodes:
            if node.op == "output":
                lines.append(f"return {self.value(node.args[0])}")
            elif (expression := self.expression(node)) != node.name:
                dead = [each.name for each in node.all_input_nodes if last_users[each] is node]
                lines.append(f"{node.name} = {expression}" + (f"; del {', '.join(dead)}" if dead else ""))
        return PythonCode("\n    ".join(lines if len(lines) > 1 else [*lines, "pass"]) + "\n", self.globals)

    def expression(self, node: Node) -> str:
        if node.op == "placeholder":
            return node.target
        if node.op == "get_attr":
            return self.attribute(self.root, node.target)
        args = list(map(self.value, node.args))
        if node.op == "call_function":
            callee = self.value(node.target)
        else:
            callee = self.attribute(args.pop(0) if node.op == "call_method" else self.root, node.target)
        return f"{callee}({', '.join([*args, *(f'{key}={self.value(each)}' for key, each in node.kwargs.items())])})"

    @staticmethod
    def attribute(owner: str, path: str) -> str:
        for name in path.split("."):
            is_plain = name.isidentifier() and not keyword.iskeyword(name)
            owner = f"{owner}.{name}" if is_plain else f"getattr({owner}, {name!r})"
        return owner

    def value(self, value: Any) -> str:
        if value is None or type(value) in (Node, bool, int, str) or (type(value) is float and math.isfinite(value)):
            return repr(value)
        if isinstance(value, dict):
            return f"{{{', '.join(f'{self.value(key)}: {self.value(each)}' for key, each in value.items())}}}"
        if isinstance(value, slice):
            return f"slice{self.value((value.start, value.stop, value.step))}"
        if isinstance(value, list | tuple):
            items = ", ".join(map(self.value, value))
            if hasattr(value, "_fields"):
                return f"{self.value(type(value))}({items})"
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        name = next((name for name, each in self.globals.items() if each is value), None)
        name = name or _fresh_name(f"_{_name_of(value)}", self.taken)
        self.globals[name] = value
        return name
