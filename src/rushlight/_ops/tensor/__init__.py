"""Making tensors, and handing their values to other code.

creation        zeros, ones, full, arange, linspace, eye, tril
construction    tensor, as_tensor, from_numpy, from_dlpack, new_tensor
conversions     item, tolist, numpy, __dlpack__
queries         is_tensor, numel, is_floating_point, dim_order, apply_
memory          data_ptr, untyped_storage, view(dtype)
dtype_rules     promote_types, result_type, set_default_dtype, set_default_device
tensor_types    FloatTensor and its kin, type
subclasses      as_subclass, __torch_function__
sparse_methods  to_sparse, coalesce, indices, values
foreach         _foreach_add_ and its kin
"""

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
