"""The functions of `nn.functional` that PyTorch offers at the top level too, often with other arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core.declare import composite
from rushlight._core.errors import DomainError, ShapeError
from rushlight._core.generator import Generator
from rushlight._core.registry import FUNCTIONS, OPS
from rushlight._core.tensor import Tensor
from rushlight._ops.nn import interpolation
from rushlight._ops.nn.activations import leak_randomly
from rushlight._ops.nn.dropout import drop
from rushlight._ops.nn.normalization import batch_norm, grouped_norm, mean_and_scale

_TOP, _NN = FUNCTIONS[None], FUNCTIONS["nn"]

for _name in (
    *("adaptive_avg_pool1d", "avg_pool1d", "max_pool1d", "max_pool1d_with_indices", "max_pool2d", "max_pool3d"),
    *("bilinear", "cosine_similarity", "pairwise_distance", "pdist", "rms_norm"),
    *("channel_shuffle", "native_channel_shuffle", "pixel_shuffle", "pixel_unshuffle"),
    *("celu", "celu_", "relu_", "rrelu_", "selu", "selu_", "threshold", "threshold_"),
):
    _TOP[_name] = _NN[_name]
for _name in ("hardshrink", "prelu"):
    _NN[_name] = _TOP[_name]

_CODES = {
    "reduction": ("none", "mean", "sum"),
    "interpolation_mode": interpolation.MODES,
    "padding_mode": interpolation.PADDING_MODES,
}
_RENAMED = {"train": "training", "interpolation_mode": "mode"}


def _decoded(name: str, code: int, meanings: Sequence[str]) -> str:
    if not 0 <= code < len(meanings):
        raise DomainError(f"{name} must be an index into {meanings}, got {code}")
    return meanings[code]


def _alias(name: str, arguments: str, target: str | None = None, **fixed: Any) -> None:
    """Pass the arguments on by name, with words for the numbers that stand for them."""
    function = OPS[target or name]

    def call(*args: Any) -> Any:
        given = {arg.name: value for arg, value in zip(op.schema.args, args, strict=True) if "cudnn" not in arg.name}
        given |= {key: _decoded(key, given[key], meanings) for key, meanings in _CODES.items() if key in given}
        return function(**{_RENAMED.get(key, key): value for key, value in given.items()}, **fixed)

    call.__doc__ = f"`nn.functional.{target or name}`, with the arguments that PyTorch's operator takes."
    op = composite(f"{name}.top({arguments}) -> {'Any' if 'return_indices' in fixed else 'Tensor'}")(call)


_AFFINE = "Tensor? weight=None, Tensor? bias=None, float eps=1e-05"
_RUNNING = "Tensor input, Tensor? weight, Tensor? bias, Tensor? running_mean, Tensor? running_var"
_PAIRS = "Tensor input1, Tensor input2, Tensor target, float margin=0.0, int reduction=0"
_alias("layer_norm", f"Tensor input, SymInt[] normalized_shape, {_AFFINE}, bool cudnn_enable=True")
_alias("group_norm", f"Tensor input, int num_groups, {_AFFINE}, bool cudnn_enabled=True")
_alias("batch_norm", f"{_RUNNING}, bool training, float momentum, float eps, bool cudnn_enabled")
_alias("instance_norm", f"{_RUNNING}, bool use_input_stats, float momentum, float eps, bool cudnn_enabled")
_alias("adaptive_max_pool1d", "Tensor input, int[1] output_size", return_indices=True)
_alias("affine_grid_generator", "Tensor theta, SymInt[] size, bool align_corners", "affine_grid")
# Called from Python, PyTorch's operators reduce no loss by default, whatever their schemas say.
_alias("cosine_embedding_loss", _PAIRS)
_alias("margin_ranking_loss", _PAIRS)
_alias("hinge_embedding_loss", "Tensor input, Tensor target, float margin=1.0, int reduction=0")
_alias("kl_div", "Tensor input, Tensor target, int reduction=0, *, bool log_target=False")
_alias("poisson_nll_loss", "Tensor input, Tensor target, bool log_input, bool full, float eps, int reduction")
_alias(
    "binary_cross_entropy_with_logits",
    "Tensor input, Tensor target, Tensor? weight=None, Tensor? pos_weight=None, int reduction=0",
)
_alias(
    "triplet_margin_loss",
    "Tensor anchor, Tensor positive, Tensor negative, float margin=1.0, float p=2.0, float eps=1e-06, bool swap=False, "
    "int reduction=0",
)
_alias(
    "ctc_loss",
    "Tensor log_probs, Tensor targets, Any input_lengths, Any target_lengths, int blank=0, int reduction=0, "
    "bool zero_infinity=False",
)
for _name in ("grid_sampler", "grid_sampler_2d", "grid_sampler_3d"):
    _alias(
        _name, "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, bool align_corners", "grid_sample"
    )
for _name in ("dropout", "alpha_dropout", "feature_alpha_dropout"):
    _alias(_name, "Tensor input, float p, bool train")
    _alias(f"{_name}_", "Tensor input, float p, bool train", _name, inplace=True)


@composite("feature_dropout(Tensor input, float p, bool train) -> Tensor")
def feature_dropout(x: Tensor, p: float, training: bool) -> Tensor:
    """`dropout` of whole channels of (N, C, *)."""
    return drop(x, p, training, False, 2)


@composite(
    f"rrelu.top(Tensor input, Scalar lower={1 / 8}, Scalar upper={1 / 3}, bool training=False, "
    "Generator? generator=None) -> Tensor"
)
def rrelu(x: Tensor, lower: float, upper: float, training: bool, generator: Generator | None) -> Tensor:
    """`nn.functional.rrelu`, with a choice of generator."""
    return leak_randomly(x, lower, upper, training, generator)


@composite(
    "embedding.top(Tensor weight, Tensor indices, SymInt padding_idx=-1, bool scale_grad_by_freq=False, "
    "bool sparse=False) -> Tensor"
)
def embedding(weight: Tensor, indices: Tensor, padding_idx: int, by_frequency: bool, sparse: bool) -> Tensor:
    """`nn.functional.embedding`, with the table first. A negative `padding_idx` means none."""
    padding = None if padding_idx < 0 else padding_idx
    return _NN["embedding"](indices, weight, padding, scale_grad_by_freq=by_frequency, sparse=sparse)


@composite("conv_tbc(Tensor input, Tensor weight, Tensor bias, int pad=0) -> Tensor")
def conv_tbc(x: Tensor, weight: Tensor, bias: Tensor, padding: int) -> Tensor:
    """`conv1d` of an input (time, batch, in) with a weight (taps, in, out)."""
    return _TOP["conv1d"](x.permute(1, 2, 0), weight.permute(2, 1, 0), bias, 1, padding).permute(2, 0, 1).contiguous()


_NN["conv_tbc"] = _TOP["conv_tbc"]
_WITH_MOMENTS = "float eps) -> (Tensor, Tensor, Tensor)"


@composite(
    "native_group_norm(Tensor input, Tensor? weight, Tensor? bias, SymInt N, SymInt C, SymInt HxW, int group, "
    + _WITH_MOMENTS
)
def native_group_norm(
    x: Tensor, weight: Tensor | None, bias: Tensor | None, count: int, channels: int, area: int, groups: int, eps: float
) -> tuple[Tensor, ...]:
    """`group_norm`, the mean of each group of each sample, and the reciprocals of the standard deviations."""
    if (*x.shape[:2], math.prod(x.shape[2:])) != (count, channels, area):
        raise ShapeError(f"N={count}, C={channels} and HxW={area} do not describe shape {tuple(x.shape)}")
    result = grouped_norm(x, groups, weight, bias, eps)
    grouped = x.reshape(count, groups, channels // groups * area)
    return result, *(each.squeeze(2) for each in mean_and_scale(grouped, (2,), eps))


@composite(f"native_batch_norm({_RUNNING}, bool training, float momentum, {_WITH_MOMENTS}")
def native_batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, ...]:
    """`batch_norm`, and in training the batch's means and the reciprocals of its standard deviations."""
    result = batch_norm(x, running_mean, running_var, weight, bias, training, momentum, eps)
    if not training:
        return result, x.new_empty(0), x.new_empty(0)
    return result, *(each.flatten() for each in mean_and_scale(x.detach(), (0, *range(2, x.ndim)), eps))
