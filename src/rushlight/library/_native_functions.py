"""Reading schemas from a native_functions.yaml."""

from __future__ import annotations

import collections
import os
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rushlight._core.schema import Schema, SchemaError

_MOST_DEPTH = 100
_MOST_REPEATED = 10**6  # values that a file's aliases stand for


def load_schemas(path: str | os.PathLike[str]) -> list[Schema]:
    """The schemas of a YAML list in order, from each entry's `func`, `variants` and `python_module`.

    A fault raises `ValueError` with the file, line and entry. For a bad schema, that is a `SchemaError`.
    """
    schemas: dict[tuple[str | None, str], Schema] = {}
    for number, (line, keys, entry) in enumerate(_entries(path), start=1):
        source = f"{path}:{line}: entry {number}"
        if repeated := [key for key, count in collections.Counter(keys).items() if count > 1]:
            raise ValueError(f"{source} has '{repeated[0]}' twice; each entry starts with '- '")
        schema = _schema_of(entry, source)
        if schemas.setdefault((schema.namespace, schema.name), schema) is not schema:
            raise ValueError(f"{source} declares {schema.name} again")
    return list(schemas.values())


def _entries(path: str | os.PathLike[str]) -> list[tuple[int, list[str], Any]]:
    """Each entry's line, its keys as written (loading keeps only the last of a repeated one), and its value."""
    try:
        import yaml
    except ImportError:
        raise ModuleNotFoundError("load_schemas needs PyYAML: pip install 'rushlight[yaml]'", name="yaml") from None
    try:
        with Path(path).open("rb") as file:
            loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
            _check_growth(yaml.parse(file, loader), path)
            file.seek(0)
            document = yaml.compose(file, loader)
        if not isinstance(document, yaml.SequenceNode):
            raise ValueError(f"{path}: expected a list of entries such as '- func: neg(Tensor self) -> Tensor'")
        places = [
            (node.start_mark.line + 1, [key.value for key, _ in node.value] if node.id == "mapping" else [])
            for node in document.value
        ]
        entries = yaml.constructor.SafeConstructor().construct_document(document)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    return [(*place, entry) for place, entry in zip(places, entries, strict=True)]


def _check_growth(events: Iterable[Any], path: str | os.PathLike[str]) -> None:
    """Aliases of aliases let a few lines stand for billions of values, and deep nesting overflows the stack."""
    import yaml

    sizes: dict[str | None, int] = {}  # of the finished anchors that have no alias inside
    opened: list[tuple[str | None, int]] = []
    last_alias, repeated, anchors = -1, 0, set()
    for position, event in enumerate(events):
        source = f"{path}:{event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor in anchors and event.anchor not in sizes:
                raise ValueError(f"{source}: nested aliases are refused, and *{event.anchor} has an alias inside")
            last_alias, repeated = position, repeated + sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, position))
            anchors.add(event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            if last_alias < start:
                sizes[anchor] = position - start
        if repeated > _MOST_REPEATED:
            raise ValueError(f"{source}: aliases may stand for {_MOST_REPEATED:,} values at most")
        if len(opened) > _MOST_DEPTH:
            raise ValueError(f"{source}: lists and mappings may be nested {_MOST_DEPTH} deep at most")


def _schema_of(entry: Any, source: str) -> Schema:
    if not isinstance(entry, dict) or not isinstance(entry.get("func"), str):
        raise ValueError(f"{source} needs a 'func' with the text of a schema, got {reprlib.repr(entry)}")
    written, module = entry.get("variants", "function"), entry.get("python_module")
    variants = [each.strip() for each in written.split(",")] if isinstance(written, str) else written
    if not isinstance(variants, list) or not variants or any(each not in ("function", "method") for each in variants):
        raise ValueError(f"{source}: 'variants' must be function, method or both, got {reprlib.repr(written)}")
    if module is not None and not (isinstance(module, str) and module.isidentifier()):
        raise ValueError(f"{source}: 'python_module' must be the name of a module, got {reprlib.repr(module)}")
    try:
        return Schema.parse(entry["func"], variants=variants, python_module=module)
    except SchemaError as error:
        raise SchemaError(error.problem, error.text, error.column, source) from None
