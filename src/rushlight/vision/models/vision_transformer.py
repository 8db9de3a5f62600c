"""The Vision Transformer (Dosovitskiy et al., 2020): an encoder over an image's patches and a class token."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import rushlight
from rushlight import nn
from rushlight._core.errors import ShapeError, ValueRangeError
from rushlight._core.tensor import Tensor
from rushlight.overrides import wrap_torch_function
from rushlight.vision.models._registry import builder
from rushlight.vision.models._weights import HOST, Published, WeightsEnum
from rushlight.vision.ops._layers import MLP, Conv2dNormActivation, Layer

_NORM = functools.partial(nn.LayerNorm, eps=1e-6)


class ConvStemConfig(NamedTuple):
    """One layer of a convolutional stem, which replaces the cut into patches (Xiao et al., 2021)."""

    out_channels: int
    kernel_size: int
    stride: int
    norm_layer: Layer = nn.BatchNorm2d
    activation_layer: Layer = nn.ReLU


class MLPBlock(MLP):
    """Two linear layers with a GELU between them."""

    def __init__(self, in_dim: int, mlp_dim: int, dropout: float) -> None:
        super().__init__(in_dim, [mlp_dim, in_dim], activation_layer=nn.GELU, dropout=dropout)
        for linear in (self[0], self[3]):
            nn.init.xavier_uniform_(linear.weight)
            nn.init.normal_(linear.bias, std=1e-6)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        """The first published weights have names for the two layers."""
        for old, new in (("linear_1", "0"), ("linear_2", "3")):
            for kind in ("weight", "bias"):
                if f"{prefix}{old}.{kind}" in state_dict:
                    state_dict[f"{prefix}{new}.{kind}"] = state_dict.pop(f"{prefix}{old}.{kind}")
        super()._load_from_state_dict(state_dict, prefix, *rest)


class EncoderBlock(nn.Module):
    """Self-attention and then an MLP, each on a normalised input and added to it."""

    def __init__(
        self,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: Layer = _NORM,
    ) -> None:
        super().__init__()
        self.num_heads, self.ln_1 = num_heads, norm_layer(hidden_dim)
        self.self_attention = nn.MultiheadAttention(hidden_dim, num_heads, attention_dropout, batch_first=True)
        self.dropout, self.ln_2 = nn.Dropout(dropout), norm_layer(hidden_dim)
        self.mlp = MLPBlock(hidden_dim, mlp_dim, dropout)

    def forward(self, input: Tensor) -> Tensor:
        tokens = self.ln_1(input)
        attended = input + self.dropout(self.self_attention(tokens, tokens, tokens, need_weights=False)[0])
        return attended + self.mlp(self.ln_2(attended))


class Encoder(nn.Module):
    """Adds learned positions to (batch, seq_length, hidden_dim), and applies the blocks and a last norm."""

    def __init__(
        self,
        seq_length: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float,
        attention_dropout: float,
        norm_layer: Layer = _NORM,
    ) -> None:
        super().__init__()
        self.pos_embedding = nn.Parameter(nn.init.normal_(rushlight.empty(1, seq_length, hidden_dim), std=0.02))
        self.dropout, self.layers = nn.Dropout(dropout), nn.Sequential()
        for depth in range(num_layers):
            block = EncoderBlock(num_heads, hidden_dim, mlp_dim, dropout, attention_dropout, norm_layer)
            self.layers.add_module(f"encoder_layer_{depth}", block)
        self.ln = norm_layer(hidden_dim)

    def forward(self, input: Tensor) -> Tensor:
        return self.ln(self.layers(self.dropout(input + self.pos_embedding)))


def _convolutional_stem(configs: Sequence[ConvStemConfig], hidden_dim: int) -> nn.Sequential:
    stem, inputs = nn.Sequential(), 3
    for depth, (outputs, kernel, stride, norm, activation) in enumerate(configs):
        layer = Conv2dNormActivation(inputs, outputs, kernel, stride, norm_layer=norm, activation_layer=activation)
        stem.add_module(f"conv_bn_relu_{depth}", layer)
        inputs = outputs
    stem.add_module("conv_last", nn.Conv2d(inputs, hidden_dim, 1))
    return stem


def _initialize_by_inputs(layer: nn.Module) -> None:
    nn.init.trunc_normal_(layer.weight, std=layer.weight.shape[1:].numel() ** -0.5)
    nn.init.zeros_(layer.bias)


@wrap_torch_function(lambda images, side: (images,))  # so that symbolic tracing records it, having no shape to test
def _checked(images: Tensor, side: int) -> Tensor:
    if images.shape[2:] != (side, side):
        raise ShapeError(f"expected images (N, C, {side}, {side}), got {tuple(images.shape)}")
    return images


class VisionTransformer(nn.Module):
    """`conv_proj` makes tokens of a square image, and `heads` classifies the class token that `encoder` gives."""

    def __init__(
        self,
        image_size: int,
        patch_size: int,
        num_layers: int,
        num_heads: int,
        hidden_dim: int,
        mlp_dim: int,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        num_classes: int = 1000,
        representation_size: int | None = None,
        norm_layer: Layer = _NORM,
        conv_stem_configs: Sequence[ConvStemConfig] | None = None,
    ) -> None:
        super().__init__()
        if image_size % patch_size:
            raise ValueRangeError(f"image_size must be a multiple of patch_size, got {image_size} and {patch_size}")
        self.image_size, self.patch_size, self.hidden_dim, self.mlp_dim = image_size, patch_size, hidden_dim, mlp_dim
        self.dropout, self.attention_dropout, self.norm_layer = dropout, attention_dropout, norm_layer
        self.num_classes, self.representation_size = num_classes, representation_size
        self.seq_length = (image_size // patch_size) ** 2 + 1
        self.class_token = nn.Parameter(rushlight.zeros(1, 1, hidden_dim))
        self.conv_proj: nn.Module = (
            nn.Conv2d(3, hidden_dim, patch_size, patch_size)
            if conv_stem_configs is None
            else _convolutional_stem(conv_stem_configs, hidden_dim)
        )
        sizes = self.seq_length, num_layers, num_heads, hidden_dim, mlp_dim
        self.encoder, self.heads = Encoder(*sizes, dropout, attention_dropout, norm_layer), nn.Sequential()
        if representation_size is not None:
            self.heads.pre_logits, self.heads.act = nn.Linear(hidden_dim, representation_size), nn.Tanh()
        self.heads.head = nn.Linear(representation_size or hidden_dim, num_classes)
        self._initialize()

    def _initialize(self) -> None:
        if isinstance(self.conv_proj, nn.Conv2d):
            _initialize_by_inputs(self.conv_proj)
        else:
            nn.init.normal_(self.conv_proj.conv_last.weight, std=(2 / self.hidden_dim) ** 0.5)
            nn.init.zeros_(self.conv_proj.conv_last.bias)
        if self.representation_size is not None:
            _initialize_by_inputs(self.heads.pre_logits)
        for parameter in self.heads.head.parameters():
            nn.init.zeros_(parameter)

    def _process_input(self, x: Tensor) -> Tensor:
        """The tokens of the patches. Scripts that take features from torchvision's model call this by name."""
        return self.conv_proj(_checked(x, self.image_size)).flatten(2).mT

    def forward(self, x: Tensor) -> Tensor:
        tokens = rushlight.cat([self.class_token.expand(x.shape[0], -1, -1), self._process_input(x)], 1)
        return self.heads(self.encoder(tokens)[:, 0])


class _Weights(WeightsEnum):
    def _model_options(self) -> dict[str, Any]:
        return {"image_size": self.value.crop_size}


class ViT_B_16_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vit_b_16-c867db91.pth")
    IMAGENET1K_SWAG_E2E_V1 = Published(f"{HOST}/vit_b_16_swag-9ac1b537.pth", 384, 384, "bicubic")
    IMAGENET1K_SWAG_LINEAR_V1 = Published(f"{HOST}/vit_b_16_lc_swag-4e70ced5.pth", 224, 224, "bicubic")
    DEFAULT = IMAGENET1K_V1


class ViT_B_32_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vit_b_32-d86f8d99.pth")
    DEFAULT = IMAGENET1K_V1


class ViT_H_14_Weights(_Weights):
    IMAGENET1K_SWAG_E2E_V1 = Published(f"{HOST}/vit_h_14_swag-80465313.pth", 518, 518, "bicubic")
    IMAGENET1K_SWAG_LINEAR_V1 = Published(f"{HOST}/vit_h_14_lc_swag-c1eb923e.pth", 224, 224, "bicubic")
    DEFAULT = IMAGENET1K_SWAG_E2E_V1


class ViT_L_16_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vit_l_16-852ce7e3.pth", resize_size=242)
    IMAGENET1K_SWAG_E2E_V1 = Published(f"{HOST}/vit_l_16_swag-4f3808c9.pth", 512, 512, "bicubic")
    IMAGENET1K_SWAG_LINEAR_V1 = Published(f"{HOST}/vit_l_16_lc_swag-4d563306.pth", 224, 224, "bicubic")
    DEFAULT = IMAGENET1K_V1


class ViT_L_32_Weights(_Weights):
    IMAGENET1K_V1 = Published(f"{HOST}/vit_l_32-c7638314.pth")
    DEFAULT = IMAGENET1K_V1


def _sized(*sizes: Any, image_size: int = 224, **kwargs: Any) -> VisionTransformer:
    return VisionTransformer(image_size, *sizes, **kwargs)


# The patch's side, then Table 1 of the paper: layers, heads, width and the MLP's width.
vit_b_16 = builder(ViT_B_16_Weights, _sized, 16, 12, 12, 768, 3072)
vit_b_32 = builder(ViT_B_32_Weights, _sized, 32, 12, 12, 768, 3072)
vit_l_16 = builder(ViT_L_16_Weights, _sized, 16, 24, 16, 1024, 4096)
vit_l_32 = builder(ViT_L_32_Weights, _sized, 32, 24, 16, 1024, 4096)
vit_h_14 = builder(ViT_H_14_Weights, _sized, 14, 32, 16, 1280, 5120)
