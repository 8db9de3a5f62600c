"""How a call that has failed gets a second chance, in a graph that can wait for the sizes that it lacks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight._core.errors import RushlightError

Rescuer = Callable[[RushlightError, Callable[..., Any], tuple[Any, ...], dict[str, Any]], Any]
"""Takes the error, the function and its arguments, and gives the call's result or else NotImplemented."""

rescue: Rescuer = lambda *_: NotImplemented  # noqa: E731  (the graph builder replaces it)
