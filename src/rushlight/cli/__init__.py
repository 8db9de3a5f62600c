"""The `rushlight` command."""

from rushlight.cli._command import main

__all__ = ["main"]
