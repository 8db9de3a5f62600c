"""Setting switches for a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def switched(switches: dict[str, Any], /, **values: Any) -> Iterator[None]:
    previous = {name: switches[name] for name in values}
    switches.update(values)
    try:
        yield
    finally:
        switches.update(previous)
