# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from collections.abc import Sequence
from rushlight._core.dtypes import DType
from rushlight._core.tensor import Tensor
from typing import Any, overload

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "batch_norm", "binary_cross_entropy", "binary_cross_entropy_with_logits", "conv1d", "conv2d",
    "conv_transpose1d", "conv_transpose2d", "cross_entropy", "dropout", "elu", "embedding", "gelu", "group_norm",
    "hardtanh", "huber_loss", "instance_norm", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "linear", "log_softmax",
    "logsigmoid", "max_pool1d", "max_pool2d", "mish", "mse_loss", "nll_loss", "normalize", "one_hot", "pad", "relu",
    "relu6", "rms_norm", "scaled_dot_product_attention", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus",
    "tanh",
]

def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, L) or (C, L), with windows that give `output_size`."""
def adaptive_avg_pool2d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, H, W) or (C, H, W), with windows that give `output_size`."""
def adaptive_max_pool1d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling of (N, C, L) or (C, L), with windows that give `output_size`."""
def adaptive_max_pool2d(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    """Max pooling of (N, C, H, W) or (C, H, W), with windows that give `output_size`."""
def avg_pool1d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., ceil_mode: bool = False, count_include_pad: bool = True) -> Tensor:
    """The mean of each window of (N, C, L) or (C, L), where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole."""
def avg_pool2d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Tensor:
    """The mean of each window of (N, C, H, W) or (C, H, W), where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole."""
def batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, weight: Tensor | None = None, bias: Tensor | None = None, training: bool = False, momentum: Any = 0.1, eps: float = 1e-05) -> Tensor:
    """Standardize each channel of (N, C, *), then scale it by `weight` and shift it by `bias`.

    In training this is by the batch's own statistics, and the running ones move towards those by `momentum`, a number
    or a tensor with no dimensions. Otherwise it is by the running statistics."""
def binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean') -> Tensor:
    """-weight * (target * log(x) + (1 - target) * log(1 - x)) for probabilities, with no logarithm below -100."""
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', pos_weight: Tensor | None = None) -> Tensor:
    """`binary_cross_entropy` of sigmoid(x), accurate for large logits. `pos_weight` scales the positives' term."""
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
def conv_transpose1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., output_padding: int | Sequence[int] = ..., groups: int = 1, dilation: int | Sequence[int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def conv_transpose2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int | Sequence[int] = ..., padding: int | Sequence[int] = ..., output_padding: int | Sequence[int] = ..., groups: int = 1, dilation: int | Sequence[int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None, ignore_index: int = -100, reduce: bool | None = None, reduction: str = 'mean', label_smoothing: float = 0.0) -> Tensor:
    """`nll_loss` of the log-softmax of logits (N, C, *), against class indices (N, *) or probabilities (N, C, *).

    `label_smoothing` is the share of each target that is spread evenly over all classes."""
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 - p)."""
def elu(input: Tensor, alpha: float | Tensor = 1.0, inplace: bool = False) -> Tensor:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None, norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False) -> Tensor:
    """The rows of `weight` at the indices in `input`.

    The row at `padding_idx` gets no gradient, and `scale_grad_by_freq` divides each row's by how often it is used.
    With `max_norm`, a longer row that is used is first shortened to that norm, in place."""
def gelu(input: Tensor, *, approximate: str = 'none') -> Tensor:
    """x times the standard normal distribution function at x, which `approximate='tanh'` estimates with a tanh."""
def group_norm(input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """Standardize each group of channels in each sample of (N, C, *), then scale and shift each channel."""
def hardtanh(input: Tensor, min_val: float | Tensor = -1.0, max_val: float | Tensor = 1.0, inplace: bool = False) -> Tensor:
    """x clamped between `min_val` and `max_val`."""
def huber_loss(input: Tensor, target: Tensor, reduction: str = 'mean', delta: float = 1.0, weight: Tensor | None = None) -> Tensor:
    """d² / 2 for a difference d within `delta` of zero, and delta * (|d| - delta / 2) beyond."""
def instance_norm(input: Tensor, running_mean: Tensor | None = None, running_var: Tensor | None = None, weight: Tensor | None = None, bias: Tensor | None = None, use_input_stats: bool = True, momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """`batch_norm` of each sample of (N, C, *) by itself. The running statistics follow the mean over the samples."""
def kl_div(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', log_target: bool = False) -> Tensor:
    """target * (log(target) - x) for log-probabilities x. The reduction 'batchmean' gives the divergence per sample."""
def l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """The absolute difference, reduced by 'mean', 'sum' or 'none'."""
def layer_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-05) -> Tensor:
    """(x - mean) / sqrt(variance + eps) * weight + bias, over the last dimensions, which have `normalized_shape`."""
def leaky_relu(input: Tensor, negative_slope: float | Tensor = 0.01, inplace: bool = False) -> Tensor:
    """x where it is positive, and negative_slope * x elsewhere."""
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x @ weight.T + bias, over the last dimension of x."""
def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate however small the probability is."""
def logsigmoid(input: Tensor) -> Tensor:
    """log(sigmoid(x)), without overflow."""
def max_pool1d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The largest element of each window of (N, C, L) or (C, L), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def max_pool2d(input: Tensor, kernel_size: int | Sequence[int], stride: int | Sequence[int] | None = None, padding: int | Sequence[int] = ..., dilation: int | Sequence[int] = ..., ceil_mode: bool = False, return_indices: bool = False) -> Any:
    """The largest element of each window of (N, C, H, W) or (C, H, W), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """x * tanh(softplus(x))."""
def mse_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', weight: Tensor | None = None) -> Tensor:
    """The squared difference, reduced by 'mean', 'sum' or 'none'."""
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
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """max(x, 0)."""
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """x clamped between 0 and 6."""
def rms_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, over the last dimensions. By default `eps` is the machine epsilon."""
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None, dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None, enable_gqa: bool = False) -> Tensor:
    """dropout(softmax(query @ key.mT * scale + mask)) @ value, for shapes (*, L, E), (*, S, E) and (*, S, V).

    A bool mask is true where attention is allowed, and `is_causal` allows query i only keys 0 to i. A query that is
    allowed no key gives zeros. `scale` is 1 / sqrt(E) by default. With `enable_gqa`, several heads of the query
    (dimension -3) share one of the key and the value."""
def sigmoid(input: Tensor) -> Tensor:
    """1 / (1 + exp(-x))."""
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """x * sigmoid(x), also called swish."""
def smooth_l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None, reduction: str = 'mean', beta: float = 1.0) -> Tensor:
    """d² / (2 beta) for a difference d within `beta` of zero, and |d| - beta / 2 beyond."""
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: DType | None = None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
def softplus(input: Tensor, beta: float | Tensor = 1.0, threshold: float | Tensor = 20.0) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`."""
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
