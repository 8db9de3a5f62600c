"""Which ops autocast changes, and how it casts their operands."""

from __future__ import annotations

from collections.abc import Callable
from operator import length_hint
from typing import Any, NamedTuple

from rushlight._core import dtypes
from rushlight._core.call_hook import Function, Keywords, operands
from rushlight._core.dtypes import DType
from rushlight._core.interpreters import Arguments, thread
from rushlight._core.tensor import Tensor

_IN_16_BITS = """
    addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d linear
    matmul mm prelu scaled_dot_product_attention vecdot
"""
_IN_FLOAT32 = """
    binary_cross_entropy binary_cross_entropy_with_logits cosine_embedding_loss cross_entropy ctc_loss
    hinge_embedding_loss huber_loss kl_div l1_loss margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss
    nll_loss poisson_nll_loss smooth_l1_loss soft_margin_loss triplet_margin_loss
    adaptive_avg_pool3d adaptive_max_pool3d adaptive_max_pool3d_with_indices avg_pool3d lp_pool3d max_unpool1d
    max_unpool2d max_unpool3d fractional_max_pool2d fractional_max_pool2d_with_indices fractional_max_pool3d
    fractional_max_pool3d_with_indices grid_sample grid_sampler grid_sampler_2d grid_sampler_3d
    cdist nanquantile polar prod quantile trace view_as_complex
    fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn stft
    cholesky cholesky_ex cholesky_inverse cholesky_solve cond eig eigh eigvals eigvalsh geqrf householder_product inv
    inv_ex inverse lstsq lu lu_solve matrix_rank orgqr ormqr pinverse qr solve svd svdvals tensorinv tensorsolve
    triangular_solve
"""
# These are made of ops above, and each of those is cast by its own rule.
_OF_PARTS = """
    _einsum inner linear_cross_entropy matrix_power multi_dot multi_head_attention_forward tensordot
    triplet_margin_with_distance_loss
"""
_LOWERED, _RAISED, _ENTERED = (frozenset(names.split()) for names in (_IN_16_BITS, _IN_FLOAT32, _OF_PARTS))
# These are in float32 only for some arguments. Bad ones are left for the op to refuse.
_RAISED_IF: dict[str, Callable[..., Any]] = {
    "pad": lambda input=None, pad=(), mode=None, *_, **__: (
        mode == "replicate" or (mode == "reflect" and length_hint(pad) < 6)
    ),
    "max_pool3d": lambda *args, return_indices=False, **_: not (return_indices or any(args[6:7])),
    "local_response_norm": lambda input=None, *_, **__: isinstance(input, Tensor) and input.ndim > 3,
}
_SCALES = ("alpha", "beta")  # numbers, even if they are given as tensors


class Casting(NamedTuple):
    """Casts the operands of the ops that a program calls, but not of those that they call in turn."""

    dtype: DType

    def __str__(self) -> str:
        return str(self.dtype)

    def call(self, op: str, body: Function, args: Arguments, kwargs: Keywords) -> Any:
        is_cast = kwargs.get("out") is None
        if is_cast and op in _ENTERED:
            return body(*args, **kwargs)
        thread.autocast = None  # `using` would cost more than a small op
        try:
            if is_cast and (dtype := self._dtype_for(op, args, kwargs)) is not None:
                args = cast(args, dtype)
                kwargs = {name: each if name in _SCALES else cast(each, dtype) for name, each in kwargs.items()}
            return body(*args, **kwargs)
        finally:
            thread.autocast = self

    def _dtype_for(self, op: str, args: Arguments, kwargs: Keywords) -> DType | None:
        if op in _LOWERED:
            return self.dtype
        if op in _RAISED or (op in _RAISED_IF and _RAISED_IF[op](*args, **kwargs)):
            return dtypes.float32
        if op == "index_copy":
            found = {each.dtype for each in operands(args, kwargs) if isinstance(each, Tensor)}
            return dtypes.float32 if sum(dtype.is_floating_point for dtype in found) > 1 else None
        return None


def cast(value: Any, dtype: DType) -> Any:
    """The value with its floating-point tensors in that dtype, except for those in float64."""
    if isinstance(value, Tensor):
        return value.to(dtype) if value.dtype.is_floating_point and value.dtype is not dtypes.float64 else value
    if type(value) is dict:
        return {key: cast(item, dtype) for key, item in value.items()}
    return type(value)(cast(item, dtype) for item in value) if type(value) in (tuple, list) else value
