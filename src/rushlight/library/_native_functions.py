"""Reading schemas from a native_functions.yaml."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from rushlight._core.schema import Schema, SchemaError


def load_schemas(path: str | os.PathLike[str]) -> list[Schema]:
    """The schemas of a YAML list in order, from each entry's `func`, `variants` and `python_module`.

    A fault raises `ValueError` with the file, line and entry. For a bad schema, that is a `SchemaError`.
    """
    schemas: dict[tuple[str | None, str], Schema] = {}
    for number, (line, keys, entry) in enumerate(_entries(path), start=1):
        source = f"{path}:{line}: entry {number}"
        if repeated := [key for key in keys if keys.count(key) > 1]:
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
            document = yaml.compose(file, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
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


def _schema_of(entry: Any, source: str) -> Schema:
    if not isinstance(entry, dict) or not isinstance(entry.get("func"), str):
        raise ValueError(f"{source} needs a 'func' with the text of a schema, got {entry!r}")
    written, module = entry.get("variants", "function"), entry.get("python_module")
    variants = [each.strip() for each in written.split(",")] if isinstance(written, str) else written
    if not isinstance(variants, list) or not variants or any(each not in ("function", "method") for each in variants):
        raise ValueError(f"{source}: 'variants' must be function, method or both, got {written!r}")
    if module is not None and not (isinstance(module, str) and module.isidentifier()):
        raise ValueError(f"{source}: 'python_module' must be the name of a module, got {module!r}")
    try:
        return Schema.parse(entry["func"], variants=variants, python_module=module)
    except SchemaError as error:
        raise SchemaError(error.problem, error.text, error.column, source) from None
