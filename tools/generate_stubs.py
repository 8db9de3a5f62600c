"""Write the type stubs for the parts of the API that are made at import, from the ops' schemas or a module's imports.

Run it as `make stubs`. With `--check` it writes nothing, and fails if a stub is stale.
"""

from __future__ import annotations

import argparse
import ast
import builtins
import collections
import importlib
import inspect
import keyword
import pkgutil
import re
import sys
import textwrap
from collections.abc import Collection, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import rushlight
from rushlight._core.methods import Methods
from rushlight._core.op import Op
from rushlight._core.schema import Argument, Return
from rushlight.compat._forwarding import forwarding_files, public_modules

PACKAGE = Path(rushlight.__file__).parent

NOTICE = "# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.\n"
# Overloads are tried in order at run time too, so they may overlap. Tensor's == does not give a bool.
HEADER = NOTICE + '# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"\n'

# Annotations are built with full dotted names, which `Stub.spell` shortens and imports.
TENSOR = "rushlight._core.tensor.Tensor"
DEVICE = "rushlight._core.device.Device"
RETURNED = {
    "Tensor": TENSOR,
    "Scalar": "float",
    "SymInt": "int",
    "ScalarType": "rushlight._core.dtypes.DType",
    "Device": DEVICE,
    "Layout": "rushlight._core.device.StorageLayout",
    "MemoryFormat": "rushlight._core.device.MemoryFormat",
    "Generator": "rushlight._core.generator.Generator",
    "Any": "typing.Any",
} | {name: name for name in ("int", "float", "bool", "str")}
ACCEPTED = RETURNED | {"Scalar": f"float | {TENSOR}", "Device": f"{DEVICE} | str | int"}
COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
# A schema gives one type for the result, and these flags choose between several.
RESULT_FLAGS = ("as_tuple", "return_inverse", "return_counts", "return_indices")
NAMED_RESULTS = {("values", "indices"): "rushlight._core.methods.ValuesAndIndices"}

METHODS_PREAMBLE = f"""\
_Member = typing.TypeVar("_Member")

QUERIES: list[str]

def method(member: _Member) -> _Member: ...
def query(member: _Member) -> _Member: ...
def unhooked_method(member: _Member) -> _Member: ...
def wrapped(member: typing.Any, wrap: typing.Any, name: str) -> typing.Any: ...

class ValuesAndIndices(typing.NamedTuple):
    values: {TENSOR}
    indices: {TENSOR}
"""


class Stub:
    """The text of one stub, in a scope whose own `names` may hide built-in ones such as `int`."""

    def __init__(self, module: str, names: Collection[str]) -> None:
        self.module, self.names = module, set(names)
        self.imports: dict[str, set[str]] = collections.defaultdict(set)
        self.lines: list[str] = []

    def spell(self, annotation: str) -> str:
        def shorten(match: re.Match[str]) -> str:
            module, _, name = match[0].rpartition(".")
            module = module or ("builtins" if name in self.names and hasattr(builtins, name) else "")
            if not module or module == self.module:
                return name
            local = f"_{name}" if name in self.names else name
            self.imports[module].add(name if local == name else f"{name} as {local}")
            return local

        return re.sub(r"(?<![\"'\w])[A-Za-z_][\w.]*", shorten, annotation.replace("NoneType", "None"))

    def declare(self, name: str, value: Any, is_method: bool = False) -> None:
        if isinstance(value, property):
            self._function(name, self._signature_of(value.fget, True), value.__doc__, "@property")
            if value.fset is not None:
                self._function(name, self._signature_of(value.fset, True, "None"), None, f"@{name}.setter")
            if value.fdel is not None:
                self._function(name, "(self) -> None", None, f"@{name}.deleter")
        elif hasattr(value, "_overloads"):
            pairs = [(text, op.__doc__) for op in value._overloads for text in self._signatures_for(op, is_method)]
            for signature, doc in pairs:
                self._function(name, signature, doc, self.spell("@typing.overload") if len(pairs) > 1 else None)
        elif inspect.isfunction(value):
            self._function(name, self._signature_of(value, is_method), value.__doc__, None)
        else:
            self.lines.append(f"{name}: {self._verbatim(type(value))}")

    def _function(self, name: str, signature: str, doc: str | None, decorator: str | None) -> None:
        self.lines += [decorator] if decorator else []
        if not doc:
            self.lines.append(f"def {name}{signature}: ...")
            return
        text = inspect.cleandoc(doc).replace("\\", "\\\\").replace('"', "'")
        self.lines += [f"def {name}{signature}:", textwrap.indent(f'"""{text}"""', "    ")]

    def _signature_of(self, function: Any, is_method: bool, returns: str | None = None) -> str:
        """That of a function written by hand."""
        signature = inspect.signature(function, eval_str=True)
        parameters = [
            each.replace(annotation=self._verbatim(each.annotation), default=_shown_default(each))
            for each in signature.parameters.values()
        ]
        if is_method:
            parameters[0] = inspect.Parameter("self", parameters[0].kind)
        result = _Verbatim(returns) if returns else self._verbatim(signature.return_annotation)
        return str(inspect.Signature(parameters, return_annotation=result))

    def _verbatim(self, annotation: Any) -> _Verbatim:
        annotation = Any if annotation is inspect.Parameter.empty else annotation
        is_class = isinstance(annotation, type)
        text = f"{annotation.__module__}.{annotation.__name__}" if is_class else repr(annotation)
        return _Verbatim(self.spell(text.removeprefix("builtins.")))

    def _signatures_for(self, op: Op, is_method: bool) -> Iterator[str]:
        """Two if sizes may be given either as a list or one by one."""
        schema = op.schema
        is_self = is_method and [each.is_mutable for each in schema.returns] == [True]
        varies = any(arg.name in RESULT_FLAGS for arg in schema.args)
        returns = self.spell("typing.Self" if is_self else "typing.Any" if varies else _returned(schema.returns))
        args = schema.args[1:] if is_method else schema.args
        positional = ["self"] * is_method + [self._parameter(op, arg) for arg in args if arg.positional]
        keywords = [self._parameter(op, arg) for arg in args if not arg.positional]
        taken = {arg.name for arg in args}
        if not is_method and schema.python_module != "nn" and "out" not in taken and (out := _out_type(schema.returns)):
            keywords.append(f"out: {self.spell(out)} | None = None")
        if schema.tensor_options and "requires_grad" not in taken:
            keywords.append(f"requires_grad: {self.spell('bool')} = False")
        yield f"({', '.join(positional + ['*'] * bool(keywords) + keywords)}) -> {returns}"
        if op.binder.spreads_sizes:
            spread = f"*{positional[-1].partition(':')[0]}: {self.spell('int')}"
            yield f"({', '.join([*positional[:-1], spread, *keywords])}) -> {returns}"

    def _parameter(self, op: Op, arg: Argument) -> str:
        kind = ACCEPTED[arg.base_type]
        if arg.is_list:
            sequence = f"collections.abc.Sequence[{kind}{' | None' * arg.has_optional_items}]"
            kind = sequence if arg.size is None else f"{kind} | {sequence}"
        elif arg.base_type == "Tensor" and op.binder.accepts(arg, 1.0):
            kind += " | float"
        name = "input" if arg.name == "self" else arg.name + "_" * keyword.iskeyword(arg.name)
        is_plain = not arg.is_list and (arg.base_type == "str" or not isinstance(arg.default, str))
        default = f" = {_literal(arg.default) if is_plain or arg.default is None else '...'}" * arg.has_default
        return f"{name}: {self.spell(kind + ' | None' * arg.is_optional)}{default}"

    def text(self, body: str) -> str:
        imports = [
            f"from {module} import {', '.join(sorted(names))}\n" for module, names in sorted(self.imports.items())
        ]
        return f"{HEADER}\n{''.join(imports)}\n{body}\n"


class _Verbatim(str):
    """Text that `inspect` prints without quotes."""

    __repr__ = str.__str__


def _literal(value: Any) -> str:
    text = repr(value)
    return text if (value is None or type(value) in (bool, int, float, str)) and text.lstrip("-") != "inf" else "..."


def _shown_default(parameter: inspect.Parameter) -> Any:
    return parameter.empty if parameter.default is parameter.empty else _Verbatim(_literal(parameter.default))


def _returned(returns: tuple[Return, ...]) -> str:
    if named := NAMED_RESULTS.get(tuple(each.name for each in returns)):
        return named
    kinds = [
        f"tuple[{RETURNED[each.base_type]}, ...]" if each.is_list else RETURNED[each.base_type] for each in returns
    ]
    kinds = [kind + " | None" * each.is_optional for kind, each in zip(kinds, returns, strict=True)]
    return f"tuple[{', '.join(kinds)}]" if len(kinds) > 1 else kinds[0] if kinds else "None"


def _out_type(returns: tuple[Return, ...]) -> str | None:
    if not returns or any(each.type != "Tensor" or each.alias for each in returns):
        return None
    return TENSOR if len(returns) == 1 else f"collections.abc.Sequence[{TENSOR}]"


def methods_stub() -> str:
    members = {name: value for name, value in vars(Methods).items() if callable(value) or isinstance(value, property)}
    members = {name: value for name, value in members.items() if not isinstance(value, staticmethod)}
    stub = Stub(Methods.__module__, members)
    stub.lines.append(
        stub.spell("def __new__(cls, *arguments: typing.Any, device: typing.Any = None) -> typing.Self: ...")
    )
    for name, value in sorted(members.items()):
        stub.declare(name, _comparison if name in COMPARISONS else value, is_method=True)
    body = textwrap.indent("\n".join(stub.lines), "    ")
    return stub.text(f"{stub.spell(METHODS_PREAMBLE)}\nclass Methods:\n{body}")


def _comparison(self: rushlight.Tensor, other: object) -> rushlight.Tensor:
    """Compare element by element."""


def module_stub(module: ModuleType) -> str:
    """The module's public imports as they are written, and a declaration for each of its other public names."""
    imports = list(_public_imports(ast.parse(inspect.getsource(module)).body))
    for statement in imports:
        if [alias.name for alias in statement.names] == ["*"]:
            statement.names = [ast.alias(name) for name in importlib.import_module(str(statement.module)).__all__]
    submodules = {}
    for each in pkgutil.iter_modules(getattr(module, "__path__", [])):  # some are imported only on first use
        if not each.name.startswith("_") and inspect.ismodule(getattr(module, each.name)):
            submodules[each.name] = _by_file(getattr(module, each.name), 1)
    imports += [ast.ImportFrom(home, [ast.alias(name)], 0) for name, home in submodules.items()]
    for name, source in vars(module).get("_DEFINED_IN", {}).items():
        home = importlib.import_module(f"{module.__name__}.{source}")
        imports.append(ast.ImportFrom(_by_file(home, 0), [ast.alias(name)], 0))
    imported = [alias.asname or alias.name for statement in imports for alias in statement.names]
    own = {
        name: value
        for name, value in sorted(vars(module).items())
        if not name.startswith("_") and name not in (*imported, "annotations") and not isinstance(value, ModuleType)
    }
    exported = sorted(getattr(module, "__all__", {*imported, *own}))
    stub = Stub(module.__name__, [*own, *(name for name in imported if name.islower())])
    for name in exported:
        if name in own:
            stub.declare(name, own[name])
    if "__getattr__" in vars(module).get("__annotations__", {}):
        stub.lines.append(stub.spell("def __getattr__(name: str) -> typing.Any: ..."))
    for statement in imports:
        for alias in statement.names:
            if (alias.asname or alias.name) in exported:
                stub.imports["." * statement.level + (statement.module or "")].add(ast.unparse(alias))
    for name, home in submodules.items():  # which are attributes even where `__all__` leaves them out
        if name not in exported:
            stub.imports[home].add(f"{name} as {name}")
    listed = textwrap.fill(" ".join(f'"{name}",' for name in exported), 116)
    return stub.text((f"__all__ = [\n{textwrap.indent(listed, '    ')}\n]\n\n" + "\n".join(stub.lines)).rstrip())


def _by_file(module: ModuleType, levels_up: int) -> str:
    """A type checker's name for the module or its parent. To it, `rushlight.cuda` is `rushlight.compat.cuda`."""
    parts = Path(inspect.getfile(module)).relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__").rsplit(".", levels_up)[0]


def _public_imports(statements: list[ast.stmt]) -> Iterator[ast.ImportFrom]:
    for statement in statements:
        if isinstance(statement, ast.ImportFrom) and statement.module not in ("__future__", "typing"):
            names = [alias for alias in statement.names if not re.match("_[^_]", alias.asname or alias.name)]
            yield ast.ImportFrom(statement.module, names, statement.level)


def generated_modules() -> Iterator[tuple[Path, ModuleType]]:
    """The public modules that offer functions from the registry, and those that export what they import."""
    for path in sorted(PACKAGE.rglob("*.py")):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        parts = parts[:-1] if parts[-1] == "__init__" else parts
        if any(part.startswith("_") for part in parts):
            continue
        if "\n# ruff: noqa: F40" in (source := path.read_text("utf-8")):  # unused imports are allowed in it
            yield path, importlib.import_module(".".join(part for part in parts if part != "compat"))
        elif "FUNCTIONS[" in source:
            module = importlib.import_module(".".join(parts))
            if any(inspect.isfunction(value) and hasattr(value, "_overloads") for value in vars(module).values()):
                yield path, module


def overlay_stubs() -> dict[Path, str]:
    """Those by which `import rushlight.cuda` leads a type checker to `compat/cuda`."""
    paths = {name: PACKAGE.parent.joinpath(*name.split(".")) for name in public_modules()}
    laid_over = [
        name
        for name, path in paths.items()
        if not (path.with_suffix(".py").exists() or (path / "__init__.py").exists())
    ]
    files = forwarding_files({name: name.replace(".", ".compat.", 1) for name in laid_over}, ".pyi")
    return {PACKAGE.parent / name: NOTICE + text for name, text in files.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="fail if a stub is stale")
    check = parser.parse_args().check
    stubs = {PACKAGE / "_core" / "methods.pyi": methods_stub()}
    stubs |= {path.with_suffix(".pyi"): module_stub(module) for path, module in generated_modules()}
    stubs |= overlay_stubs()
    stale = [path for path, text in stubs.items() if not path.exists() or path.read_text("utf-8") != text]
    written = [path for path in PACKAGE.rglob("*.pyi") if path.read_text("utf-8").startswith(NOTICE)]
    stale += [path for path in written if path not in stubs]
    if check and stale:
        sys.exit(f"stale: {', '.join(str(path.relative_to(PACKAGE)) for path in stale)}; run `make stubs`")
    for path in stale:
        if path in stubs:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(stubs[path], "utf-8", newline="\n")
        else:
            path.unlink()


if __name__ == "__main__":
    main()
