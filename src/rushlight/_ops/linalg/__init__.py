"""Linear algebra on batches of matrices, with kernels from `numpy.linalg`."""

from rushlight._ops.linalg import least_squares, lu, matrix_functions, norms, qr, solving, spectra, triangular  # noqa: F401
