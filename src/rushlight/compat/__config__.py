"""How this build was made."""

from __future__ import annotations

import numpy as np

from rushlight._version import __version__


def show() -> str:
    """A description for bug reports, which libraries also search for the names of features."""
    return f"Rushlight {__version__}, on NumPy {np.__version__}\n"
