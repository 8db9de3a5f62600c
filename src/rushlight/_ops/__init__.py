"""The ops, a file for each family. Importing this package declares them all."""

from rushlight._ops import arithmetic, copies, creation, gather, matmul, reductions, views  # noqa: F401
