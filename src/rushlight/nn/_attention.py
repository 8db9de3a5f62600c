"""Multi-head attention as a layer."""

from __future__ import annotations

from typing import Any

from rushlight._core.dtypes import DType
from rushlight._core.errors import ConsistencyError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight._ops.nn.multihead import Projections, attend
from rushlight.nn import init
from rushlight.nn._layers import Linear, new_parameter
from rushlight.nn._module import Module


class NonDynamicallyQuantizableLinear(Linear):
    """A `Linear`, under the name that PyTorch's reprs and pickles give to attention's output projection."""


class MultiheadAttention(Module):
    """Projects a query, a key and a value, attends with each of `num_heads` slices of them, and projects the result.

    Inputs are (length, batch, width), or (batch, length, width) if `batch_first`, or (length, width). `add_bias_kv`
    appends a learned position to the key and the value, and `add_zero_attn` one of zeros.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: Any = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueRangeError(f"embed_dim and num_heads must be positive, got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise ConsistencyError(f"embed_dim must be divisible by num_heads, got {embed_dim} and {num_heads}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        packed = self._qkv_same_embed_dim = self.kdim == self.vdim == embed_dim
        for name, shape, present in (
            ("in_proj_weight", (3 * embed_dim, embed_dim), packed),
            ("q_proj_weight", (embed_dim, embed_dim), not packed),
            ("k_proj_weight", (embed_dim, self.kdim), not packed),
            ("v_proj_weight", (embed_dim, self.vdim), not packed),
            ("in_proj_bias", (3 * embed_dim,), bias),
        ):
            self.register_parameter(name, new_parameter(shape, device, dtype) if present else None)
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k, self.bias_v = (
            new_parameter((1, 1, embed_dim), device, dtype) if add_bias_kv else None for _ in "kv"
        )
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for weight in (self.in_proj_weight, self.q_proj_weight, self.k_proj_weight, self.v_proj_weight):
            if weight is not None:
                init.xavier_uniform_(weight)
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)
        for position in (self.bias_k, self.bias_v):
            if position is not None:
                init.xavier_normal_(position)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The output, and the attention weights (batch, L, S) if they are needed, for each head unless averaged.

        `key_padding_mask` is (batch, S), and `attn_mask` is (L, S) or (batch · heads, L, S). A bool mask is true where
        attention is forbidden, and any other is added to the scores. `is_causal` promises that `attn_mask` is causal.
        """
        if query.shape[-1:] != (self.embed_dim,):
            raise ConsistencyError(f"expected a query of width {self.embed_dim}, got shape {tuple(query.shape)}")
        packed, out = self._qkv_same_embed_dim, self.out_proj
        inward = self.in_proj_weight if packed else (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)
        return attend(
            (query, key, value),
            Projections(inward, self.in_proj_bias, self.bias_k, self.bias_v, out.weight, out.bias),
            heads=self.num_heads,
            batch_first=self.batch_first,
            add_zero=self.add_zero_attn,
            dropout_p=self.dropout if self.training else 0.0,
            padding_mask=key_padding_mask,
            mask=attn_mask,
            is_causal=bool(is_causal),
            need_weights=need_weights,
            average=average_attn_weights,
        )
