"""Operator signatures, in the grammar of ATen's schemas.

schema    = [namespace "::"] name ["." overload] "(" arguments ")" "->" returns
arguments = argument, ... with at most one "*", after which they are keyword-only
argument  = type name ["=" default]
returns   = return | "(" return, ... ")"
return    = type [name]
type      = base ["(" alias ")"] ["?"] ["[" [size] "]" ["?"]]
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

BASE_TYPES = frozenset(
    {"Tensor", "Scalar", "bool", "int", "float", "complex", "str", "SymBool", "SymInt", "SymFloat"}
    | {"ScalarType", "Layout", "Device", "DeviceIndex", "MemoryFormat", "QScheme"}
    | {"Dimname", "Generator", "Storage", "Stream", "Any"}
)

_TENSOR_OPTIONS = frozenset({"dtype", "layout", "device", "pin_memory"})


class SchemaError(ValueError):
    """A schema that breaks the grammar. `column` counts from 1, as editors do. `source` is its file and entry."""

    def __init__(self, problem: str, text: str, column: int, source: str | None = None) -> None:
        super().__init__(problem, text, column, source)
        self.source = source
        self.problem = problem
        self.text = text
        self.column = column

    def __str__(self) -> str:
        # A tab or a line break would move the text away from the caret.
        line = re.sub(r"\s", " ", self.text)
        prefix = f"{self.source}: " if self.source else ""
        return f"{prefix}bad schema: {self.problem} at column {self.column}\n  {line}\n  {'^':>{self.column}}"


@dataclass(frozen=True, slots=True)
class _Typed:
    """What arguments and returns share: a type, taken apart."""

    base_type: str
    alias: str | None
    is_list: bool
    size: int | None
    is_optional: bool
    has_optional_items: bool

    @property
    def type(self) -> str:
        """The type as written, without its alias annotation."""
        return self.base_type + self._modifiers()

    @property
    def is_mutable(self) -> bool:
        """Whether the op writes to it."""
        return self.alias is not None and "!" in self.alias

    def _annotated_type(self) -> str:
        return f"{self.base_type}({self.alias}){self._modifiers()}" if self.alias else self.type

    def _modifiers(self) -> str:
        brackets = f"[{self.size or ''}]" if self.is_list else ""
        return "?" * self.has_optional_items + brackets + "?" * self.is_optional


@dataclass(frozen=True, slots=True)
class Argument(_Typed):
    """One parameter of an op. It is `positional` unless it follows the `*`."""

    name: str
    default_text: str | None
    positional: bool

    @property
    def has_default(self) -> bool:
        """Whether a call may leave it out."""
        return self.default_text is not None

    @property
    def names_axes(self) -> bool:
        """Whether its ints say which dimensions are meant. In a graph such a number is never a `Dim`."""
        return self.name.startswith("dim") or self.name == "order"

    @property
    def default(self) -> Any:
        """The default as a Python value, or None if there is none. A symbolic one, such as `Mean`, is its name."""
        # Schemas share their arguments, so a list is made afresh for each caller.
        return None if self.default_text is None else _evaluate(self.default_text)

    def __str__(self) -> str:
        declaration = f"{self._annotated_type()} {self.name}"
        return f"{declaration}={self.default_text}" if self.has_default else declaration


@dataclass(frozen=True, slots=True)
class Return(_Typed):
    """One result of an op."""

    name: str | None

    def __str__(self) -> str:
        return f"{self._annotated_type()} {self.name}" if self.name else self._annotated_type()


@dataclass(frozen=True, slots=True, repr=False)
class Schema:
    """The signature of one overload of an op.

    >>> schema = Schema.parse("add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor")
    >>> schema.base_name, schema.overload, schema.args[2].default
    ('add', 'Tensor', 1)
    """

    namespace: str | None
    base_name: str
    overload: str
    args: tuple[Argument, ...]
    returns: tuple[Return, ...]
    variants: tuple[str, ...]
    python_module: str | None

    @staticmethod
    def parse(text: str, *, variants: Iterable[str] = ("function",), python_module: str | None = None) -> Schema:
        """Read a schema, or raise `SchemaError`. `variants` and `python_module` say where the op is bound."""
        return _Parser(text).schema(tuple(variants), python_module)

    @property
    def name(self) -> str:
        """The name with its overload and without its namespace, such as `add.Tensor`."""
        return f"{self.base_name}.{self.overload}" if self.overload else self.base_name

    @property
    def python_name(self) -> str:
        """The function or method that it binds under, which all overloads of an op share."""
        return self.base_name

    @property
    def symbol(self) -> str:
        """A C identifier that no other overload has, such as `op_3add_6Tensor`."""
        # Names hold underscores themselves, so only their lengths can tell `sum.dim` from `sum_dim`.
        namespace, base_name, overload = (
            f"{len(part)}{part}" if part else "" for part in (self.namespace, self.base_name, self.overload)
        )
        return f"op{namespace}_{base_name}_{overload}" if overload else f"op{namespace}_{base_name}"

    @property
    def tensor_options(self) -> bool:
        """Whether it takes a factory's `dtype`, `layout`, `device` and `pin_memory`."""
        return _TENSOR_OPTIONS.issubset(argument.name for argument in self.args)

    @property
    def is_inplace(self) -> bool:
        """Whether it is an in-place form, such as `add_` or `__iand__`."""
        if self.base_name.endswith("__"):
            return bool(self.args) and self.args[0].is_mutable
        return self.base_name.endswith("_")

    @property
    def is_out(self) -> bool:
        """Whether it writes its results to keyword arguments."""
        return self.out_size > 0

    @property
    def out_size(self) -> int:
        """How many keyword arguments it writes to."""
        return sum(argument.is_mutable and not argument.positional for argument in self.args)

    @property
    def ret_size(self) -> int:
        """How many results it has. A list counts as one."""
        return len(self.returns)

    @property
    def ret_array(self) -> bool:
        """Whether its one result is a list."""
        return len(self.returns) == 1 and self.returns[0].is_list

    def __str__(self) -> str:
        arguments = [str(argument) for argument in self.args]
        positional_count = sum(argument.positional for argument in self.args)
        if positional_count < len(arguments):
            arguments.insert(positional_count, "*")
        returns = ", ".join(map(str, self.returns))
        if len(self.returns) != 1:
            returns = f"({returns})"
        name = f"{self.namespace}::{self.name}" if self.namespace else self.name
        return f"{name}({', '.join(arguments)}) -> {returns}"

    def __repr__(self) -> str:
        return f"<Schema {self}>"


_WORD = r"[A-Za-z_][A-Za-z0-9_]*"
_NUMBER = r"-?(?:inf\b|(?:[0-9]{1,32}(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_ITEM = rf"(?:{_NUMBER}|{_WORD})"

# Each token takes the spaces that follow it, so the parser always rests where an error should point.
_NAME = re.compile(rf"({_WORD})\s*")
_ALIAS = re.compile(r"([a-z]\w*(?:\|[a-z]\w*)*!?(?: -> (?:\*|[a-z]\w*(?:\|(?:\*|[a-z]\w*))*))?)\s*", re.ASCII)
_SIZE = re.compile(r"([1-9][0-9]{0,8})\s*")
_DEFAULT = re.compile(rf"({_ITEM}|{_STRING}|\[\s*(?:{_ITEM}\s*(?:,\s*{_ITEM}\s*)*)?\])\s*")

# Everything up to the comma or parenthesis that ends an argument or a return.
_DECLARATION = re.compile(r"(?:[^,()\[]+|\([^)]*\)|\[[^\]]*\])*")

_CONSTANTS = {"None": None, "True": True, "False": False}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}

# Most declarations recur (`Tensor self` is in nearly every schema), so each text is parsed once.
_known_arguments: dict[tuple[str, bool], Argument] = {}
_known_returns: dict[str, Return] = {}


def _evaluate(literal: str) -> Any:
    """The value of a text that `_DEFAULT` matched."""
    if literal in _CONSTANTS:
        return _CONSTANTS[literal]
    if literal.startswith("["):
        return [_evaluate(item) for item in literal[1:-1].replace(",", " ").split()]
    if literal.startswith(("'", '"')):
        return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), literal[1:-1])
    if literal.isidentifier() and literal != "inf":
        return literal
    return int(literal) if literal.lstrip("-").isdigit() else float(literal)


class _Parser:
    """A cursor over one schema, with a method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = len(text) - len(text.lstrip())

    def schema(self, variants: tuple[str, ...], python_module: str | None) -> Schema:
        namespace, base_name = None, self.read(_NAME, "an operator name")
        if self.skip("::"):
            namespace, base_name = base_name, self.read(_NAME, "an operator name")
        overload = self.read(_NAME, "an overload name") if self.skip(".") else ""
        self.expect("(")
        arguments = self.arguments()
        self.expect("->")
        returns = tuple(self.result() for _ in self.items()) if self.skip("(") else (self.result(),)
        if self.position < len(self.text):
            self.fail("expected the end of the schema")
        return Schema(namespace, base_name, overload, arguments, returns, variants, python_module)

    def arguments(self) -> tuple[Argument, ...]:
        by_name: dict[str, Argument] = {}
        positional = True
        for start in self.items():
            if positional and self.skip("*"):
                positional = False
                if not self.skip(","):
                    self.fail("expected ',' and a keyword argument after '*'")
                start = self.position
            argument = self.argument(positional)
            if argument.name in by_name:
                self.fail(f"duplicate argument name '{argument.name}'", start)
            by_name[argument.name] = argument
        return tuple(by_name.values())

    def argument(self, positional: bool) -> Argument:
        start = self.position
        if known := _known_arguments.get((declaration := self.next_declaration(), positional)):
            self.position += len(declaration)
            return known
        type_parts = self.type()
        name = self.read(_NAME, "an argument name")
        default_text = self.read(_DEFAULT, "a default value") if self.skip("=") else None
        argument = Argument(*type_parts, name, default_text, positional)
        _known_arguments[self.text[start : self.position], positional] = argument
        return argument

    def result(self) -> Return:
        start = self.position
        if known := _known_returns.get(declaration := self.next_declaration()):
            self.position += len(declaration)
            return known
        result = Return(*self.type(), self.read_optional(_NAME))
        _known_returns[self.text[start : self.position]] = result
        return result

    def type(self) -> tuple[str, str | None, bool, int | None, bool, bool]:
        """Read a type, and give the fields of `_Typed` in order."""
        start = self.position
        base_type = self.read(_NAME, "a type")
        if base_type not in BASE_TYPES:
            self.fail(f"unknown type '{base_type}'", start)
        alias = None
        if self.skip("("):
            alias = self.read(_ALIAS, "an alias annotation such as 'a' or 'a!'")
            self.expect(")")
        base_is_optional = self.skip("?")
        if not self.skip("["):
            return base_type, alias, False, None, base_is_optional, False
        size = self.read_optional(_SIZE)
        self.expect("]")
        return base_type, alias, True, int(size) if size else None, self.skip("?"), base_is_optional

    def items(self) -> Iterator[int]:
        """Stop at each item of a comma-separated list for the caller to read it, then pass the closing parenthesis."""
        if self.skip(")"):
            return
        yield self.position
        while self.skip(","):
            yield self.position
        if not self.skip(")"):
            self.fail("expected ',' or ')'")

    def next_declaration(self) -> str:
        match = _DECLARATION.match(self.text, self.position)
        return match[0] if match else ""

    def read(self, token: re.Pattern[str], description: str) -> str:
        return self.read_optional(token) or self.fail(f"expected {description}")

    def read_optional(self, token: re.Pattern[str]) -> str | None:
        match = token.match(self.text, self.position)
        if match is None:
            return None
        self.position = match.end()
        return match[1]

    def expect(self, punctuation: str) -> None:
        if not self.skip(punctuation):
            self.fail(f"expected '{punctuation}'")

    def skip(self, punctuation: str) -> bool:
        """Pass `punctuation` if it comes next, and say whether it did."""
        if not self.text.startswith(punctuation, self.position):
            return False
        self.position = len(self.text) - len(self.text[self.position + len(punctuation) :].lstrip())
        return True

    def fail(self, problem: str, position: int | None = None) -> NoReturn:
        raise SchemaError(problem, self.text, 1 + (self.position if position is None else position))
