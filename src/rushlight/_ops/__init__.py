"""The ops, a folder for each subject. Importing this package declares them all.

A folder imports only those above it, and any may import the files that follow.

shape/          views, and copies that rearrange, join, pad or convert
pointwise/      arithmetic, comparisons and mathematical functions
tensor/         factories, and handing values to other code
index/          square brackets, gather and scatter
reduce/         reductions, cumulative ops, sorting and statistics
linalg/         matrix products and linear algebra
random/         random tensors
nn/             nn.functional: activations, layers, attention and losses
signal/         Fourier transforms and windows
sparse/         sparse tensors; it is imported on first use, through `tensor/sparse_methods`
checks          (shared) checks of arguments and of values
chunks          (shared) bounding temporaries
operands        (shared) the dtypes that ops work in
gather_scatter  (shared) the primitives behind all indexing
matmul_kernel   (shared) the matrix product of arrays
persistence     pickling and deep-copying tensors
"""

from rushlight._ops import index, linalg, nn, persistence, pointwise, random, reduce, shape, signal, tensor
