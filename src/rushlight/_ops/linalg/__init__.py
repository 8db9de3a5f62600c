"""Matrix products, and linear algebra on batches of matrices.

matmul               matmul, mm, bmm, dot, outer, addmm, multi_dot
products             tensordot, inner, kron, cross, vecdot
einsum               einsum
solve                solve, inv, det, slogdet
triangular_cholesky  solve_triangular, cholesky, cholesky_solve
lu                   lu, lu_factor, lu_solve
qr                   qr, geqrf, householder_product
eig_svd              eig, eigh, svd
low_rank             svd_lowrank, pca_lowrank
least_squares        lstsq, pinv, matrix_rank
matrix_functions     matrix_power, matrix_exp, trace, vander
norms                matrix_norm, linalg.norm, cond
distances            dist, cdist, pdist, pairwise_distance, cosine_similarity
"""

from rushlight._ops.linalg import (
    distances,
    eig_svd,
    einsum,
    least_squares,
    low_rank,
    lu,
    matmul,
    matrix_functions,
    norms,
    products,
    qr,
    solve,
    triangular_cholesky,
)
