"""Reading and writing elements at indices.

indexing      x[key] and x[key] = value
gather        gather, index_select, take, masked_select
scatter       scatter, index_add, index_put, masked_scatter, scatter_reduce
along         the primitives behind gather and scatter
whole_slices  those behind x[indices], index_select and index_add
indices       nonzero, tril_indices, unravel_index, combinations, meshgrid
"""

from rushlight._ops.index import gather, indexing, indices, scatter
