"""Making tensors, and handing their values to other code."""

from rushlight._ops.tensor import (
    construction,
    conversions,
    creation,
    dtype_rules,
    foreach,
    memory,
    queries,
    sparse_methods,
    subclasses,
    tensor_types,
)
