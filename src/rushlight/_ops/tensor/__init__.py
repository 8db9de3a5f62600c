"""Making tensors, and handing their values to other code."""

from rushlight._ops.tensor import (
    construction,
    conversions,
    creation,
    dtype_rules,
    foreach,
    subclasses,
    tensor_queries,
    tensor_types,
)
