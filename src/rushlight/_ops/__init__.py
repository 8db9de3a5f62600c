"""The ops, a folder for each subject. Importing this package declares them all."""

from rushlight._ops import persistence
from rushlight._ops.index import gather, index_lists, indexing, lookups, scatters
from rushlight._ops.linalg import (
    einsum,
    least_squares,
    lu,
    matmul,
    matrix_functions,
    metrics,
    norms,
    qr,
    similarities,
    solving,
    spectra,
    tensor_products,
    triangular,
)
from rushlight._ops.nn import (
    activations,
    attention,
    bags,
    class_losses,
    convolution,
    dropouts,
    grid_sampling,
    layer_aliases,
    layers,
    likelihood_losses,
    losses,
    margin_losses,
    multihead,
    normalization,
    patches,
    pooling,
    pooling_variants,
    rectifiers,
    resizing,
    softmax,
    volume_pooling,
)
from rushlight._ops.pointwise import (
    arithmetic,
    bessel,
    bitwise,
    comparisons,
    complex_numbers,
    exponentials,
    float_parts,
    gamma_functions,
    normal_integrals,
    orthogonal_polynomials,
    powers,
    rounding,
    selection,
    special,
    trigonometry,
)
from rushlight._ops.random import rejection
from rushlight._ops.random import sampling as random
from rushlight._ops.reduce import (
    counting,
    covariance,
    differences,
    extrema,
    order_statistics,
    reductions,
    running_extrema,
    scans,
    searching,
    sorting,
    statistics,
)
from rushlight._ops.shape import arranging, copies, joining, restriding, shapes, slices, strided, view_copies, views
from rushlight._ops.signal import fourier, spectrograms, tapers
from rushlight._ops.tensor import (
    absent_methods,
    construction,
    conversions,
    creation,
    dtype_rules,
    foreach,
    inplace_functions,
    subclasses,
    tensor_queries,
    tensor_types,
)
