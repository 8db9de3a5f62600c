"""Forward mode, reverse mode and batching, as interpreters above the tape."""

from rushlight.autograd._transforms import rules  # noqa: F401  (gives the primitives their rules)
