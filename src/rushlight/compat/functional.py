"""Top-level functions at the path where PyTorch defines them. Editors often import `F` and `Tensor` from here."""

# ruff: noqa: F401
from rushlight import (
    Tensor,
    atleast_1d,
    atleast_2d,
    atleast_3d,
    block_diag,
    broadcast_shapes,
    broadcast_tensors,
    cartesian_prod,
    cdist,
    einsum,
    istft,
    meshgrid,
    norm,
    split,
    stft,
    tensordot,
    unique,
    unique_consecutive,
    unravel_index,
)
from rushlight.nn import functional as F
