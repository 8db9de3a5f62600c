# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from collections.abc import Sequence
from rushlight._core.dtypes import DType
from rushlight._core.tensor import Tensor
from typing import Any, overload

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d", "adaptive_max_pool3d_with_indices", "affine_grid", "alpha_dropout", "avg_pool1d",
    "avg_pool2d", "avg_pool3d", "batch_norm", "bilinear", "binary_cross_entropy", "binary_cross_entropy_with_logits",
    "celu", "celu_", "channel_shuffle", "conv1d", "conv2d", "conv3d", "conv_tbc", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "cosine_embedding_loss", "cosine_similarity", "cross_entropy", "ctc_loss",
    "dropout", "dropout1d", "dropout2d", "dropout3d", "elu", "elu_", "embedding", "embedding_bag",
    "feature_alpha_dropout", "fold", "fractional_max_pool2d", "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d", "fractional_max_pool3d_with_indices", "gaussian_nll_loss", "gelu", "glu", "grid_sample",
    "group_norm", "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "hardtanh_",
    "hinge_embedding_loss", "huber_loss", "instance_norm", "interpolate", "kl_div", "l1_loss", "layer_norm",
    "leaky_relu", "leaky_relu_", "linear", "linear_cross_entropy", "local_response_norm", "log_softmax", "logsigmoid",
    "lp_pool1d", "lp_pool2d", "lp_pool3d", "margin_ranking_loss", "max_pool1d", "max_pool1d_with_indices", "max_pool2d",
    "max_pool2d_with_indices", "max_pool3d", "max_pool3d_with_indices", "max_unpool1d", "max_unpool2d", "max_unpool3d",
    "mish", "mse_loss", "multi_head_attention_forward", "multi_margin_loss", "multilabel_margin_loss",
    "multilabel_soft_margin_loss", "native_channel_shuffle", "nll_loss", "normalize", "one_hot", "pad",
    "pairwise_distance", "pdist", "pixel_shuffle", "pixel_unshuffle", "poisson_nll_loss", "prelu", "relu", "relu6",
    "relu_", "rms_norm", "rrelu", "rrelu_", "scaled_dot_product_attention", "selu", "selu_", "sigmoid", "silu",
    "smooth_l1_loss", "soft_margin_loss", "softmax", "softmin", "softplus", "softshrink", "softsign", "tanh",
    "tanhshrink", "threshold", "threshold_", "triplet_margin_loss", "triplet_margin_with_distance_loss", "unfold",
    "upsample", "upsample_bilinear", "upsample_nearest",
]

def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, L) or (C, L), with windows that give `output_size`."""
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, H, W) or (C, H, W), with windows that give `output_size`."""
def adaptive_avg_pool3d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, D, H, W) or (C, D, H, W), with windows that give `output_size`."""
def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling of (N, C, L) or (C, L), with windows that give `output_size`."""
def adaptive_max_pool1d_with_indices(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """`adaptive_max_pool1d` that always gives the indices too."""
def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling of (N, C, H, W) or (C, H, W), with windows that give `output_size`."""
def adaptive_max_pool2d_with_indices(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """`adaptive_max_pool2d` that always gives the indices too."""
def adaptive_max_pool3d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling of (N, C, D, H, W) or (C, D, H, W), with windows that give `output_size`."""
def adaptive_max_pool3d_with_indices(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """`adaptive_max_pool3d` that always gives the indices too."""
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps a result of `size` through affine matrices, (N, 2, 3) or (N, 3, 4)."""
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for `selu`, which keeps a mean of zero and a variance of one."""
def avg_pool1d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., ceil_mode: bool = False, count_include_pad: bool = True) -> Tensor:
    """The mean of each window of (N, C, L) or (C, L), where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole."""
def avg_pool2d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor:
    """The mean of each window of (N, C, H, W) or (C, H, W), where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole."""
def avg_pool3d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor:
    """The mean of each window of (N, C, D, H, W) or (C, D, H, W), where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole."""
def batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, weight: Tensor | None = None, bias: Tensor | None = None, training: bool = False, momentum: Any = 0.1, eps: float = 1e-05) -> Tensor:
    """Standardize each channel of (N, C, *), then scale it by `weight` and shift it by `bias`.

    In training this is by the batch's own statistics, and the running ones move towards those by `momentum`, a number
    or a tensor with no dimensions. Otherwise it is by the running statistics."""
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, over the last dimension of the inputs."""
def binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """-weight * (target * log(x) + (1 - target) * log(1 - x)) for probabilities, with no logarithm below -100."""
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', pos_weight: Tensor | None = None) -> Tensor:
    """`binary_cross_entropy` of sigmoid(x), accurate for large logits. `pos_weight` scales the positives' term."""
def celu(input: Tensor, alpha: float | Tensor = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
def celu_(input: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
    """In-place form of `celu`."""
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave equal groups of the channels of (N, C, *)."""
@overload
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., groups: int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: str = 'valid', dilation: int | Sequence[int] = ..., groups: int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., groups: int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: str = 'valid', dilation: int | Sequence[int] = ..., groups: int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., groups: int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: str = 'valid', dilation: int | Sequence[int] = ..., groups: int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0, *, out: Tensor | None = None) -> Tensor:
    """`conv1d` of an input (time, batch, in) with a weight (taps, in, out)."""
def conv_transpose1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., output_padding: int | Sequence[int] = ..., groups: int = 1, dilation: int | Sequence[int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def conv_transpose2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., output_padding: int | Sequence[int] = ..., groups: int = 1, dilation: int | Sequence[int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def conv_transpose3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., output_padding: int | Sequence[int] = ..., groups: int = 1, dilation: int | Sequence[int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """1 - cosine between rows where the target is 1, and max(0, cosine - margin) where it is -1."""
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-08) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean', label_smoothing: float = 0.0) -> Tensor:
    """`nll_loss` of the log-softmax of logits (N, C, *), against class indices (N, *) or probabilities (N, C, *).

    `label_smoothing` is the share of each target that is spread evenly over all classes."""
def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: int = 0, reduction: str = 'mean', zero_infinity: bool = False) -> Tensor:
    """Connectionist temporal classification: minus the log-probability of all alignments of each target.

    The input is (T, N, C) or (T, C), and the targets are padded to (N, S) or joined in a vector. The mean divides each
    loss by its target's length first. With `zero_infinity`, a target that cannot be aligned costs nothing."""
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, L) or (C, L)."""
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, H, W)."""
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of (N, C, D, H, W) or (C, D, H, W)."""
def elu(input: Tensor, alpha: float | Tensor = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
def elu_(input: Tensor, alpha: float | Tensor = 1.0) -> Tensor:
    """In-place form of `elu`."""
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient, and `scale_grad_by_freq` divides each row's by how often it is used.
    With `max_norm`, a longer row that is used is first shortened to that norm, in place. With `sparse`, the
    gradient is a sparse tensor of the rows that were used."""
def embedding_bag(input: Tensor, weight: Tensor, offsets: Tensor | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False, mode: str = 'mean', sparse: bool = False, per_sample_weights: Tensor | None = None, include_last_offset: bool = False, padding_idx: int | None = None) -> Tensor:
    """The 'sum', 'mean' or 'max' of the `embedding` of each bag of indices. An empty bag gives zeros.

    The bags are the rows of a matrix, or the stretches of a vector that start at `offsets`. With
    `include_last_offset`, the last offset only ends a bag. Indices that equal `padding_idx` are left out."""
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels of (N, C, *)."""
def fold(input: Tensor, output_size: int | Sequence[int], kernel_size: int | Sequence[int], dilation: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., stride: int | Sequence[int] = ...) -> Tensor:
    """The transpose of `unfold`: columns are put back as patches of images, and added where they overlap."""
def fractional_max_pool2d(input: Tensor, kernel_size: int | Sequence[int], output_size: int | Sequence[int] | None = None, output_ratio: Any = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """Max pooling with random strides, to `output_size` or to `output_ratio` times the input's size."""
def fractional_max_pool2d_with_indices(input: Tensor, kernel_size: int | Sequence[int], output_size: int | Sequence[int] | None = None, output_ratio: Any = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """`fractional_max_pool2d` that always gives the indices too."""
def fractional_max_pool3d(input: Tensor, kernel_size: int | Sequence[int], output_size: int | Sequence[int] | None = None, output_ratio: Any = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """Max pooling with random strides, to `output_size` or to `output_ratio` times the input's size."""
def fractional_max_pool3d_with_indices(input: Tensor, kernel_size: int | Sequence[int], output_size: int | Sequence[int] | None = None, output_ratio: Any = None, return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
    """`fractional_max_pool3d` that always gives the indices too."""
def gaussian_nll_loss(input: Tensor, target: Tensor, var: Tensor | float, full: bool = False, eps: float = 1e-06, reduction: str = 'mean') -> Tensor:
    """(log(var) + (x - target)² / var) / 2, where a `var` below `eps` counts as `eps`. `full` adds log(2π) / 2."""
def gelu(input: Tensor, *, approximate: str = 'none') -> Tensor:
    """x times the standard normal distribution function at x, which `approximate='tanh'` estimates with a tanh."""
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of x along `dim`, times the sigmoid of the second half."""
def grid_sample(input: Tensor, grid: Tensor, mode: str = 'bilinear', padding_mode: str = 'zeros', align_corners: bool | None = None) -> Tensor:
    """Images (N, C, H, W) at the points (x, y) of a grid (N, h, w, 2), or volumes at points (x, y, z).

    -1 and 1 are the input's edges, or with `align_corners` the centres of its outermost elements. Beyond them lie
    'zeros', the 'border' or a 'reflection'. `mode` is 'bilinear', 'nearest' or 'bicubic'."""
def group_norm(input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """Standardize each group of channels in each sample of (N, C, *), then scale and shift each channel."""
def gumbel_softmax(logits: Tensor, tau: Any = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A differentiable sample of a class: the softmax of (logits + Gumbel noise) / tau.

    A `hard` one is one-hot, and has the gradient of the soft one."""
def hardshrink(input: Tensor, lambd: float | Tensor = 0.5, *, out: Tensor | None = None) -> Tensor:
    """Zero within `lambd` of zero, and x beyond."""
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """x / 6 + 1 / 2, clamped between 0 and 1."""
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * hardsigmoid(x)."""
def hardtanh(input: Tensor, min_val: float | Tensor = -1.0, max_val: float | Tensor = 1.0, inplace: bool = False) -> Tensor:
    """x clamped between `min_val` and `max_val`."""
def hardtanh_(input: Tensor, min_val: float | Tensor = -1.0, max_val: float | Tensor = 1.0) -> Tensor:
    """In-place form of `hardtanh`."""
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """x where the target is 1, and max(0, margin - x) where it is -1."""
def huber_loss(input: Tensor, target: Tensor, reduction: str = 'mean', delta: float = 1.0, weight: Tensor | None = None) -> Tensor:
    """d² / 2 for a difference d within `delta` of zero, and delta * (|d| - delta / 2) beyond."""
def instance_norm(input: Tensor, running_mean: Tensor | None = None, running_var: Tensor | None = None, weight: Tensor | None = None, bias: Tensor | None = None, use_input_stats: bool = True, momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """`batch_norm` of each sample of (N, C, *) by itself. The running statistics follow the mean over the samples."""
def interpolate(input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = 'nearest', align_corners: bool | None = None, recompute_scale_factor: bool | None = None, antialias: bool = False) -> Tensor:
    """Resize the one to three axes after (N, C), to `size` or by `scale_factor`.

    `mode` is 'nearest', 'nearest-exact', 'area', 'linear', 'bilinear', 'trilinear', 'bicubic' or 'lanczos'. The edges
    of the input and the result coincide, or with `align_corners` the centres of their corner elements do. `antialias`
    smooths an image as it shrinks. `recompute_scale_factor` scales by the ratio of the sizes once they are rounded."""
def kl_div(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', log_target: bool = False) -> Tensor:
    """target * (log(target) - x) for log-probabilities x. The reduction 'batchmean' gives the divergence per sample."""
def l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """The absolute difference, reduced by 'mean', 'sum' or 'none'."""
def layer_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions, which have `normalized_shape`."""
def leaky_relu(input: Tensor, negative_slope: float | Tensor = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere."""
def leaky_relu_(input: Tensor, negative_slope: float | Tensor = 0.01) -> Tensor:
    """In-place form of `leaky_relu`."""
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, over the last dimension of x."""
def linear_cross_entropy(input: Tensor, linear_weight: Tensor, target: Tensor, *, linear_bias: Tensor | None = None, weight: Tensor | None = None, reduction: str = 'mean', ignore_index: int | None = None, label_smoothing: float = 0.0, options: Any = None) -> Tensor:
    """`cross_entropy` of the logits that `linear` gives, with a weight (C, *, in). `options` change nothing."""
def local_response_norm(input: Tensor, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0) -> Tensor:
    """x / (k + alpha * mean(x²)) ** beta for (N, C, L, *), with the mean over `size` neighbouring channels."""
def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate however small the probability is."""
def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), without overflow."""
def lp_pool1d(input: Tensor, norm_type: float, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, ceil_mode: bool = False) -> Tensor:
    """sum(x ** norm_type) ** (1 / norm_type) over each window. One that is not whole is scaled up as if it were."""
def lp_pool2d(input: Tensor, norm_type: float, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, ceil_mode: bool = False) -> Tensor:
    """sum(x ** norm_type) ** (1 / norm_type) over each window. One that is not whole is scaled up as if it were."""
def lp_pool3d(input: Tensor, norm_type: float, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, ceil_mode: bool = False) -> Tensor:
    """sum(x ** norm_type) ** (1 / norm_type) over each window. One that is not whole is scaled up as if it were."""
def margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """max(0, margin - target * (input1 - input2)), where a target of 1 ranks the first higher and -1 the second."""
def max_pool1d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The largest element of each window of (N, C, L) or (C, L), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def max_pool1d_with_indices(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """`max_pool1d` that always gives the indices too."""
def max_pool2d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The largest element of each window of (N, C, H, W) or (C, H, W), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def max_pool2d_with_indices(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """`max_pool2d` that always gives the indices too."""
def max_pool3d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The largest element of each window of (N, C, D, H, W) or (C, D, H, W), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def max_pool3d_with_indices(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """`max_pool3d` that always gives the indices too."""
def max_unpool1d(input: Tensor, indices: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., output_size: Sequence[int] | None = None) -> Tensor:
    """Put each result of max pooling back at its index, among zeros. `output_size` is the size before pooling."""
def max_unpool2d(input: Tensor, indices: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., output_size: Sequence[int] | None = None) -> Tensor:
    """Put each result of max pooling back at its index, among zeros. `output_size` is the size before pooling."""
def max_unpool3d(input: Tensor, indices: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., output_size: Sequence[int] | None = None) -> Tensor:
    """Put each result of max pooling back at its index, among zeros. `output_size` is the size before pooling."""
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
def mse_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """The squared difference, reduced by 'mean', 'sum' or 'none'."""
def multi_head_attention_forward(query: Tensor, key: Tensor, value: Tensor, embed_dim_to_check: int, num_heads: int, in_proj_weight: Tensor | None, in_proj_bias: Tensor | None, bias_k: Tensor | None, bias_v: Tensor | None, add_zero_attn: bool, dropout_p: float, out_proj_weight: Tensor, out_proj_bias: Tensor | None, training: bool = True, key_padding_mask: Tensor | None = None, need_weights: bool = True, attn_mask: Tensor | None = None, use_separate_proj_weight: bool = False, q_proj_weight: Tensor | None = None, k_proj_weight: Tensor | None = None, v_proj_weight: Tensor | None = None, static_k: Tensor | None = None, static_v: Tensor | None = None, average_attn_weights: bool = True, is_causal: bool = False) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for sequence-first inputs and the given weights."""
def multi_margin_loss(input: Tensor, target: Tensor, p: float | Tensor = 1, margin: float = 1.0, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """weight[target] * max(0, margin - x[target] + x[i]) ** p, summed over the other classes i and divided by C."""
def multilabel_margin_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """max(0, 1 - x[j] + x[i]) / C, summed over the classes j that a target lists before any -1, and the others i."""
def multilabel_soft_margin_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """The binary cross-entropy of logits (N, C) against targets of 0 and 1, averaged over the classes."""
def native_channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave equal groups of the channels of (N, C, *)."""
def nll_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """-x[target] * weight[target], for log-probabilities (N, C, *) and class indices (N, *).

    Targets that equal `ignore_index` do not count. The mean divides by the total weight of those that do."""
def normalize(input: Tensor, p: float = 2.0, dim: int | Sequence[int] | None = ..., eps: float = 1e-12) -> Tensor:
    """x divided by its p-norm along `dim`, or by `eps` if that is larger."""
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension that is 1 at each label and 0 elsewhere. By default the largest label sets its size."""
def pad(input: Tensor, pad: Sequence[int], mode: str = 'constant', value: float | None = None) -> Tensor:
    """Extend the last dimensions with a 'constant', or from the tensor by 'reflect', 'replicate' or 'circular'.

    `pad` has the amounts before and after each dimension, from the last one. A negative amount crops."""
def pairwise_distance(x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-06, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps over the last dimension."""
def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance from each row of a matrix to each later one, as a vector."""
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """(*, C r², H, W) as (*, C, H r, W r): each r² channels of a pixel become a square of pixels."""
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`: (*, C, H r, W r) as (*, C r², H, W)."""
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool = True, full: bool = False, size_average: bool | None = None, eps: float = 1e-08, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """rate - target * log(rate), given the rate's logarithm or the rate. `full` adds Stirling's log(target!)."""
def prelu(input: Tensor, weight: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x where it is positive, and weight * x elsewhere, with one weight or one for each channel of (N, C, *)."""
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x clamped between 0 and 6."""
def relu_(input: Tensor) -> Tensor:
    """In-place form of `relu`."""
def rms_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, over the last dimensions. By default `eps` is the machine epsilon."""
def rrelu(input: Tensor, lower: float | Tensor = 0.125, upper: float | Tensor = 0.3333333333333333, training: bool = False, inplace: bool = False) -> Tensor:
    """`leaky_relu` with slopes drawn between `lower` and `upper` in training, and otherwise with their mean."""
def rrelu_(input: Tensor, lower: float | Tensor = 0.125, upper: float | Tensor = 0.3333333333333333, training: bool = False) -> Tensor:
    """In-place form of `rrelu`."""
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False) -> Tensor:
    """dropout(softmax(query @ key.mT * scale + mask)) @ value, for shapes (*, L, E), (*, S, E) and (*, S, V).

    A bool mask is true where attention is allowed, and `is_causal` allows query i only keys 0 to i. A query that is
    allowed no key gives zeros. `scale` is 1 / sqrt(E) by default. With `enable_gqa`, several heads of the query
    (dimension -3) share one of the key and the value."""
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`elu`, scaled so that activations keep a mean of zero and a variance of one."""
def selu_(input: Tensor) -> Tensor:
    """In-place form of `selu`."""
def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x), also called swish."""
def smooth_l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', beta: float = 1.0) -> Tensor:
    """d² / (2 beta) for a difference d within `beta` of zero, and |d| - beta / 2 beyond."""
def soft_margin_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """log(1 + exp(-target * x)), for targets of 1 and -1."""
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """The softmax of -x."""
def softplus(input: Tensor, beta: float | Tensor = 1.0, threshold: float | Tensor = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`."""
def softshrink(input: Tensor, lambd: float | Tensor = 0.5) -> Tensor:
    """x moved towards zero by `lambd`, but not past it."""
def softsign(input: Tensor) -> Tensor:
    """x / (1 + |x|)."""
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
def tanhshrink(input: Tensor) -> Tensor:
    """x - tanh(x)."""
def threshold(input: Tensor, threshold: float | Tensor, value: float | Tensor, inplace: bool = False) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
def threshold_(input: Tensor, threshold: float | Tensor, value: float | Tensor) -> Tensor:
    """In-place form of `threshold`."""
def triplet_margin_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0, p: float = 2.0, eps: float = 1e-06, swap: bool = False, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is `pairwise_distance`.

    With `swap`, the positive stands in for the anchor if it is nearer to the negative."""
def triplet_margin_with_distance_loss(anchor: Tensor, positive: Tensor, negative: Tensor, *, distance_function: Any = None, margin: float = 1.0, swap: bool = False, reduction: str = 'mean') -> Tensor:
    """`triplet_margin_loss` with any function for the distance."""
def unfold(input: Tensor, kernel_size: int | Sequence[int], dilation: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., stride: int | Sequence[int] = ...) -> Tensor:
    """The patches of images ([N,] C, H, W) that a convolution would see, as columns: ([N,] C * kernel, patches)."""
def upsample(input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = 'nearest', align_corners: bool | None = None) -> Tensor:
    """An older name for `interpolate`."""
def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """An older name for `interpolate` with mode='bilinear' and align_corners=True."""
def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """An older name for `interpolate` with mode='nearest'."""
