"""The ops, a file for each family. Importing this package declares them all."""

from rushlight._ops import (  # noqa: F401
    arithmetic,
    copies,
    creation,
    gather,
    indexing,
    joining,
    matmul,
    reductions,
    views,
)
