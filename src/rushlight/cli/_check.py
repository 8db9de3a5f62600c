"""Finding, without running a script, the PyTorch names that it uses and Rushlight lacks."""

from __future__ import annotations

import ast
import collections
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from rushlight._torch_names import ALIASES, look_up
from rushlight.compat._absent_methods import ABSENT_METHODS

_CATCHING = {"ImportError", "ModuleNotFoundError", "AttributeError", "Exception", "BaseException"}


class SourceError(Exception):
    """A file cannot be read as Python. The message is one line."""


class Use(NamedTuple):
    """A place that needs a name which Rushlight lacks. It is guarded if the script seems ready to do without."""

    path: Path
    line: int
    name: str
    is_guarded: bool


def check(scripts: Sequence[Path]) -> int:
    """Print what the scripts and the local modules that they import would miss, and give the exit status."""
    uses: set[Use] = set()
    read: set[Path] = set()
    for script in scripts:
        project = _Project(script.resolve().parent)
        project.source(script.resolve())
        uses.update(project.lacking())
        read.update(project.sources)
    for use in sorted(uses):
        print(f"{os.path.relpath(use.path)}:{use.line}: {use.name}{' (guarded)' * use.is_guarded}")
    needed = {use.name for use in uses if not use.is_guarded}
    files = f"{len(read)} file{'s' * (len(read) != 1)}"
    print(f"Rushlight lacks {len(needed) or 'none'} of the PyTorch names needed in {files}.")
    return int(bool(needed))


class _Source:
    """A file, and the dotted names that each of its own names may stand for."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path = path
        self.tree = _parse(path)
        self.package = path.parent.relative_to(root).parts
        self.meanings: dict[str, set[str]] = collections.defaultdict(set)
        self.starred: list[str] = []
        self.imported: list[str] = []
        for node in ast.walk(self.tree):
            for local, meaning, whole in self.bindings(node):
                self.imported.append(whole)
                if local == "*":
                    self.starred.append(whole)
                else:
                    self.meanings[local].add(meaning)
        for node in ast.walk(self.tree):
            match node:
                case ast.Assign(targets=[ast.Name(id=local)], value=value) if dotted := _dotted(value):
                    head, dot, rest = dotted.partition(".")
                    self.meanings[local] |= {meaning + dot + rest for meaning in self.meanings.get(head, ())}

    def bindings(self, node: ast.AST) -> Iterator[tuple[str, str, str]]:
        """For an import: each name that it binds, what that stands for, and all that must exist."""
        if isinstance(node, ast.Import):
            for alias in node.names:
                head = alias.name.partition(".")[0]
                yield alias.asname or head, alias.name if alias.asname else head, alias.name
        elif isinstance(node, ast.ImportFrom):
            above = self.package[: max(len(self.package) - node.level + 1, 0)] if node.level else ()
            for alias in node.names:
                whole = ".".join(part for part in (*above, node.module, alias.name) if part not in (None, "*"))
                yield alias.asname or alias.name, whole, whole


class _Project:
    """The files that a script reaches by imports from its own folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sources: dict[Path, _Source] = {}

    def source(self, path: Path) -> _Source:
        if path not in self.sources:
            source = self.sources[path] = _Source(path, self.root)
            for dotted in source.imported:
                self._local_module(dotted)
        return self.sources[path]

    def _local_module(self, dotted: str) -> tuple[_Source | None, str]:
        """The last local module along a dotted name, and the rest of the name. Each along the way is read."""
        parts = dotted.split(".")
        found: tuple[_Source | None, str] = None, dotted
        for count in range(1, len(parts) + 1):
            stem = self.root.joinpath(*parts[:count])
            path = next((each for each in (stem / "__init__.py", Path(f"{stem}.py")) if each.is_file()), None)
            if path is not None:
                found = self.source(path), ".".join(parts[count:])
        return found

    def _torch_names(self, source: _Source, dotted: str, through: tuple[_Source, ...] = ()) -> Iterator[str]:
        """The PyTorch names that a dotted name in a file may stand for."""
        head, dot, rest = dotted.partition(".")
        meanings = source.meanings.get(head) or [
            f"{module}.{head}"
            for module in source.starred
            if not _is_torch(module) or _lacking_prefix(f"{module}.{head}") is None
        ]
        for meaning in meanings:
            if _is_torch(meaning):
                yield meaning + dot + rest
                continue
            module, inside = self._local_module(meaning + dot + rest)
            if module is not None and inside and module not in through:
                yield from self._torch_names(module, inside, (*through, source))

    def lacking(self) -> Iterator[Use]:
        everything = [node for source in self.sources.values() for node in ast.walk(source.tree)]
        defined = {name for node in everything if (name := _defined_attribute(node))}
        absent = ABSENT_METHODS - defined
        for source in list(self.sources.values()):
            for node, is_guarded, hidden in _walk(source.tree):
                names = [whole for _, _, whole in source.bindings(node) if _is_torch(whole)]
                dotted = _dotted(node) if isinstance(node, ast.Attribute) else None
                if dotted and dotted.partition(".")[0] not in hidden:
                    names += self._torch_names(source, dotted)
                lacking = list(filter(None, map(_lacking_prefix, names)))
                match node:
                    case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in absent:
                        if not source.meanings.get((_dotted(owner) or "").partition(".")[0]):
                            lacking.append(f"torch.Tensor.{method}")
                yield from (Use(source.path, getattr(node, "lineno", 0), name, is_guarded) for name in lacking)


def _parse(path: Path) -> ast.Module:
    name = os.path.relpath(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes in strings and the like
            return ast.parse(path.read_bytes(), name)
    except OSError as error:
        raise SourceError(f"cannot read {name!r}: {error.strerror}") from None
    except (SyntaxError, ValueError, RecursionError) as error:
        raise SourceError(f"{name!r} is not valid Python: {error}") from None


def _walk(tree: ast.Module) -> Iterator[tuple[ast.AST, bool, frozenset[str]]]:
    """Each node, whether it is guarded, and the names that parameters and local variables hide there."""
    pending: list[tuple[ast.AST, bool, frozenset[str]]] = [(tree, False, frozenset())]
    while pending:
        node, is_guarded, hidden = entry = pending.pop()
        yield entry
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            hidden |= _local_variables(node)
        guarded = _guarded_children(node)
        pending += [(child, is_guarded or child in guarded, hidden) for child in ast.iter_child_nodes(node)]


def _local_variables(function: ast.AST) -> set[str]:
    nodes = list(ast.walk(function))
    aliases = {
        target for node in nodes if isinstance(node, ast.Assign) and _dotted(node.value) for target in node.targets
    }
    stored = {node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {node.id for node in stored - aliases} | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _guarded_children(node: ast.AST) -> Sequence[ast.AST]:
    """The parts that run only if a probe succeeds, or whose failure is caught."""
    match node:
        case ast.Try(body=body, handlers=handlers):
            caught = [{"Exception"} if each.type is None else _words(each.type) for each in handlers]
            return body if any(words & _CATCHING for words in caught) else ()
        case ast.If(test=test, body=body) if _is_probe(test):
            return body
        case ast.IfExp(test=test, body=value) if _is_probe(test):
            return [value]
        case ast.BoolOp(op=ast.And(), values=[first, *others]) if _is_probe(first):
            return others
    return ()


def _is_probe(test: ast.expr) -> bool:
    """Whether it asks for an attribute or a GPU, or holds only for a type checker."""
    match test:
        case ast.BoolOp(op=ast.And(), values=values):
            return any(map(_is_probe, values))
        case ast.Call(func=function):
            return (_dotted(function) or "").endswith(("hasattr", "cuda.is_available", "mps.is_available"))
    return (_dotted(test) or "").endswith("TYPE_CHECKING")


def _words(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _defined_attribute(node: ast.AST) -> str | None:
    match node:
        case ast.FunctionDef(name=name) | ast.Attribute(attr=name, ctx=ast.Store()):
            return name
    return None


def _dotted(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=value, attr=name) if owner := _dotted(value):
            return f"{owner}.{name}"
    return None


def _is_torch(dotted: str) -> bool:
    return dotted.partition(".")[0] in ALIASES


def _lacking_prefix(dotted: str) -> str | None:
    """The shortest part of the name that is missing. A function or a value may have attributes only at run time."""
    try:
        look_up(dotted)
    except AttributeError as error:
        assert error.name is not None
        return error.name if isinstance(look_up(error.name.rpartition(".")[0]), (ModuleType, type)) else None
    return None
