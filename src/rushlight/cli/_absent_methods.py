"""Methods of PyTorch's tensors that Rushlight may lack.

`check` cannot tell which values are tensors, so only names that no common class shares are listed.
"""

ABSENT_METHODS = frozenset(
    """
    align_as align_to ccol_indices coalesce col_indices crow_indices dense_dim int_repr is_coalesced q_scale
    q_zero_point record_stream refine_names rename_ resize_ resize_as_ set_ share_memory_ sparse_dim sparse_mask
    storage_type to_dense to_mkldnn to_padded_tensor to_sparse to_sparse_bsc to_sparse_bsr to_sparse_coo to_sparse_csc
    to_sparse_csr
    """.split()  # noqa: SIM905
)
