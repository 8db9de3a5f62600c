"""Text on its way in from a file, and on its way out to a terminal."""

from __future__ import annotations

import io
import json
import re
from pathlib import Path

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


class TextError(Exception):
    """There is no text to train on. The message is one line."""


def reference_text() -> str:
    """The language reference behind Python's `help()`."""
    try:
        from pydoc_data.topics import topics
    except ImportError:
        raise TextError("this Python comes without its language reference; name a text file to train on") from None
    return "\n".join(topics.values())


def read_text(path: Path, shortest: int) -> str:
    """The text of a file in UTF-8, UTF-16 or UTF-32, with "\\n" for every line end."""
    name = repr(str(path))
    try:
        data = path.read_bytes()
    except OSError as error:
        raise TextError(f"cannot read {name}: {error.strerror}") from None
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError:
        raise TextError(f"{name} is binary, or text in another encoding; save it as UTF-8 text") from None
    if "\0" in text:
        raise TextError(f"{name} is binary, and training needs text")
    if not text.strip():
        raise TextError(f"{name} is empty")
    if len(text) < shortest:
        raise TextError(f"{name} is too short: training needs {shortest} characters, and it has {len(text)}")
    return text


def printable(text: str, encoding: str | None) -> str:
    """The text with "?" for each character that the encoding lacks or that a terminal would take as a command."""
    encoding = encoding or "utf-8"
    return _CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding)
