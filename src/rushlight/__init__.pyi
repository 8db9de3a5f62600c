# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from builtins import bool as _bool, float as _float, int as _int
from collections.abc import Sequence
from math import e, inf, nan, pi
from rushlight import amp, ao, autograd, cli, compat, distributed, distributions, errors, evaluators, export, fft, func, graph, hub, library, linalg, multiprocessing, nn, onnx, optim, overrides, profiler, quasirandom, random, return_types, serialization, signal, sparse, special, testing, utils, vision
from rushlight._core.device import Device, Device as device, MemoryFormat, MemoryFormat as memory_format, StorageLayout, StorageLayout as layout
from rushlight._core.dtypes import DType, DType as dtype, _ExtendedFloat, get_default_dtype, qint8
from rushlight._core.generator import Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from rushlight._core.layout import Size
from rushlight._core.limits import finfo, iinfo
from rushlight._core.methods import ValuesAndIndices
from rushlight._core.printing import set_printoptions
from rushlight._core.tensor import Tensor
from rushlight._core.threads import get_num_threads, set_num_threads
from rushlight._core.untyped_storage import UntypedStorage
from rushlight._export.native import export_native
from rushlight._jit.api import compile, explain
from rushlight._jit.deferred.mode import deferred
from rushlight._ops.sparse.construction import sparse_compressed_tensor, sparse_coo_tensor, sparse_csc_tensor, sparse_csr_tensor
from rushlight._ops.sparse.products import dsmm, spmm
from rushlight._ops.tensor.construction import as_tensor, asarray, from_dlpack, from_numpy, frombuffer, tensor
from rushlight._ops.tensor.dtype_rules import get_default_device, set_default_device, set_default_dtype
from rushlight._ops.tensor.queries import is_tensor
from rushlight._ops.tensor.tensor_types import TensorType, set_default_tensor_type
from rushlight._tracing.control_flow import cond, scan, while_loop
from rushlight.amp import GradScaler, autocast
from rushlight.amp.autocast_mode import get_autocast_dtype, is_autocast_enabled
from rushlight.autograd import enable_grad, inference_mode, is_grad_enabled, is_inference_mode_enabled, no_grad, set_grad_enabled
from rushlight.autograd.anomaly_mode import is_anomaly_check_nan_enabled, is_anomaly_enabled, set_anomaly_enabled
from rushlight.compat import accelerator, backends, compiler, cpu, cuda, functional, fx, jit, masked, mps, mtia, quantization, types, version, xpu
from rushlight.compat._internals import get_device_module, sym_max, sym_min, typename
from rushlight.compat._settings import are_deterministic_algorithms_enabled, clear_autocast_cache, get_deterministic_debug_mode, get_float32_matmul_precision, get_num_interop_threads, is_deterministic_algorithms_warn_only_enabled, set_float32_matmul_precision, set_flush_denormal, set_num_interop_threads, use_deterministic_algorithms
from rushlight.compat.cuda import OutOfMemoryError
from rushlight.compat.jit import ScriptModule
from rushlight.func import vmap
from rushlight.library._namespaces import ops
from rushlight.serialization import load, save
from typing import Any, overload

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "Generator",
    "GradScaler", "HalfTensor", "IntTensor", "LongTensor", "OutOfMemoryError", "ScriptModule", "ShortTensor", "Size",
    "Tensor", "UntypedStorage", "abs", "abs_", "absolute", "accelerator", "acos", "acos_", "acosh", "acosh_",
    "adaptive_avg_pool1d", "adaptive_max_pool1d", "add", "addbmm", "addcdiv", "addcmul", "addmm", "addmv", "addmv_",
    "addr", "adjoint", "affine_grid_generator", "alias_copy", "all", "allclose", "alpha_dropout", "alpha_dropout_",
    "amax", "amin", "aminmax", "amp", "angle", "any", "ao", "arange", "arccos", "arccos_", "arccosh", "arccosh_",
    "arcsin", "arcsin_", "arcsinh", "arcsinh_", "arctan", "arctan2", "arctan_", "arctanh", "arctanh_",
    "are_deterministic_algorithms_enabled", "argmax", "argmin", "argsort", "argwhere", "as_strided", "as_strided_",
    "as_strided_copy", "as_strided_scatter", "as_tensor", "asarray", "asin", "asin_", "asinh", "asinh_", "atan",
    "atan2", "atan_", "atanh", "atanh_", "atleast_1d", "atleast_2d", "atleast_3d", "autocast", "autograd", "avg_pool1d",
    "backends", "baddbmm", "bartlett_window", "batch_norm", "bernoulli", "bfloat16", "bilinear",
    "binary_cross_entropy_with_logits", "bincount", "binomial", "bitwise_and", "bitwise_left_shift", "bitwise_not",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman_window", "block_diag", "bmm", "bool",
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "bucketize", "can_cast", "cartesian_prod", "cat", "cdist",
    "cdouble", "ceil", "ceil_", "celu", "celu_", "cfloat", "channel_shuffle", "channels_last", "channels_last_3d",
    "cholesky", "cholesky_inverse", "cholesky_solve", "chunk", "clamp", "clamp_", "clamp_max", "clamp_max_",
    "clamp_min", "clamp_min_", "clear_autocast_cache", "cli", "clip", "clip_", "clone", "column_stack", "combinations",
    "compat", "compile", "compiler", "complex", "complex128", "complex64", "concat", "concatenate", "cond", "conj",
    "conj_physical", "constant_pad_nd", "contiguous_format", "conv1d", "conv2d", "conv3d", "conv_tbc",
    "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "copysign", "corrcoef", "cos", "cos_", "cosh", "cosh_",
    "cosine_embedding_loss", "cosine_similarity", "count_nonzero", "cov", "cpu", "cross", "ctc_loss", "cuda", "cummax",
    "cummin", "cumprod", "cumsum", "cumulative_trapezoid", "default_generator", "deferred", "deg2rad", "deg2rad_",
    "dequantize", "det", "detach", "detach_copy", "device", "diag", "diag_embed", "diagflat", "diagonal",
    "diagonal_copy", "diagonal_scatter", "diff", "digamma", "dist", "distributed", "distributions", "div", "divide",
    "dot", "double", "dropout", "dropout_", "dsmm", "dsplit", "dstack", "dtype", "e", "einsum", "embedding", "empty",
    "empty_like", "empty_strided", "enable_grad", "eq", "equal", "erf", "erf_", "erfc", "erfc_", "erfinv", "errors",
    "evaluators", "exp", "exp2", "exp2_", "exp_", "expand_copy", "explain", "expm1", "expm1_", "export",
    "export_native", "eye", "feature_alpha_dropout", "feature_alpha_dropout_", "feature_dropout", "fft", "fill",
    "fill_", "finfo", "fix", "fix_", "flatten", "flip", "fliplr", "flipud", "float", "float16", "float32", "float64",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu", "float_power", "floor",
    "floor_", "floor_divide", "fmax", "fmin", "fmod", "frac", "frac_", "frexp", "from_dlpack", "from_numpy",
    "frombuffer", "full", "full_like", "func", "functional", "fx", "gather", "gcd", "gcd_", "ge", "geqrf", "ger",
    "get_autocast_dtype", "get_default_device", "get_default_dtype", "get_deterministic_debug_mode", "get_device",
    "get_device_module", "get_float32_matmul_precision", "get_num_interop_threads", "get_num_threads", "get_rng_state",
    "gradient", "graph", "greater", "greater_equal", "grid_sampler", "grid_sampler_2d", "grid_sampler_3d", "group_norm",
    "gt", "half", "hamming_window", "hann_window", "hardshrink", "heaviside", "hinge_embedding_loss", "histc",
    "histogram", "histogramdd", "hsplit", "hstack", "hub", "hypot", "i0", "igamma", "igammac", "iinfo", "imag",
    "index_add", "index_copy", "index_fill", "index_put", "index_put_", "index_reduce", "index_select", "inf",
    "inference_mode", "initial_seed", "inner", "instance_norm", "int", "int16", "int32", "int64", "int8", "inverse",
    "is_anomaly_check_nan_enabled", "is_anomaly_enabled", "is_autocast_enabled", "is_complex", "is_conj",
    "is_deterministic_algorithms_warn_only_enabled", "is_floating_point", "is_grad_enabled", "is_inference",
    "is_inference_mode_enabled", "is_neg", "is_nonzero", "is_same_size", "is_signed", "is_tensor", "isclose",
    "isfinite", "isin", "isinf", "isnan", "isneginf", "isposinf", "isreal", "istft", "jit", "kaiser_window", "kl_div",
    "kron", "kthvalue", "layer_norm", "layout", "lcm", "lcm_", "ldexp", "ldexp_", "le", "legacy_contiguous_format",
    "lerp", "less", "less_equal", "lgamma", "library", "linalg", "linspace", "load", "log", "log10", "log10_", "log1p",
    "log1p_", "log2", "log2_", "log_", "log_softmax", "logaddexp", "logaddexp2", "logcumsumexp", "logdet",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logit", "logit_", "logspace", "logsumexp", "long", "lt",
    "lu_solve", "lu_unpack", "manual_seed", "margin_ranking_loss", "masked", "masked_fill", "masked_scatter",
    "masked_select", "matmul", "matrix_exp", "matrix_power", "max", "max_pool1d", "max_pool1d_with_indices",
    "max_pool2d", "max_pool3d", "maximum", "mean", "median", "memory_format", "meshgrid", "min", "minimum", "mm",
    "mode", "moveaxis", "movedim", "mps", "msort", "mtia", "mul", "multinomial", "multiply", "multiprocessing", "mv",
    "mvlgamma", "nan", "nan_to_num", "nan_to_num_", "nanmean", "nanmedian", "nanquantile", "nansum", "narrow",
    "narrow_copy", "native_batch_norm", "native_channel_shuffle", "native_group_norm", "ne", "neg", "neg_", "negative",
    "negative_", "newaxis", "nextafter", "nn", "no_grad", "nonzero", "nonzero_static", "norm", "normal", "not_equal",
    "numel", "ones", "ones_like", "onnx", "ops", "optim", "orgqr", "ormqr", "outer", "overrides", "pairwise_distance",
    "pca_lowrank", "pdist", "permute", "permute_copy", "pi", "pinverse", "pixel_shuffle", "pixel_unshuffle", "poisson",
    "poisson_nll_loss", "polar", "polygamma", "positive", "pow", "prelu", "preserve_format", "prod", "profiler",
    "promote_types", "put", "qint8", "qr", "quantile", "quantization", "quasirandom", "rad2deg", "rad2deg_", "rand",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "random", "randperm", "range", "ravel", "real",
    "reciprocal", "reciprocal_", "relu", "relu_", "remainder", "renorm", "repeat_interleave", "reshape", "resize_as_",
    "resolve_conj", "resolve_neg", "result_type", "return_types", "rms_norm", "roll", "rot90", "round", "round_",
    "row_stack", "rrelu", "rrelu_", "rsqrt", "rsqrt_", "rsub", "save", "scalar_tensor", "scan", "scatter",
    "scatter_add", "scatter_reduce", "searchsorted", "seed", "segment_reduce", "select", "select_copy",
    "select_scatter", "selu", "selu_", "serialization", "set_anomaly_enabled", "set_default_device",
    "set_default_dtype", "set_default_tensor_type", "set_float32_matmul_precision", "set_flush_denormal",
    "set_grad_enabled", "set_num_interop_threads", "set_num_threads", "set_printoptions", "set_rng_state", "sgn",
    "short", "sigmoid", "sigmoid_", "sign", "signal", "signbit", "sin", "sin_", "sinc", "sinc_", "sinh", "sinh_",
    "slice_copy", "slice_scatter", "slogdet", "softmax", "sort", "sparse", "sparse_bsc", "sparse_bsr",
    "sparse_compressed_tensor", "sparse_coo", "sparse_coo_tensor", "sparse_csc", "sparse_csc_tensor", "sparse_csr",
    "sparse_csr_tensor", "special", "split", "split_copy", "split_with_sizes", "split_with_sizes_copy", "spmm", "sqrt",
    "sqrt_", "square", "square_", "squeeze", "squeeze_copy", "stack", "std", "std_mean", "stft", "strided", "sub",
    "subtract", "sum", "svd", "svd_lowrank", "swapaxes", "swapdims", "sym_max", "sym_min", "t", "t_copy", "take",
    "take_along_dim", "tan", "tan_", "tanh", "tanh_", "tensor", "tensor_split", "tensordot", "testing", "threshold",
    "threshold_", "tile", "topk", "trace", "transpose", "transpose_copy", "trapezoid", "trapz", "triangular_solve",
    "tril", "tril_indices", "triplet_margin_loss", "triu", "triu_indices", "true_divide", "trunc", "trunc_", "typename",
    "types", "uint16", "uint32", "uint64", "uint8", "unbind", "unbind_copy", "unflatten", "unfold_copy", "unique",
    "unique_consecutive", "unravel_index", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes", "unsqueeze",
    "unsqueeze_copy", "use_deterministic_algorithms", "utils", "vander", "var", "var_mean", "vdot", "version",
    "view_as_complex", "view_as_real", "view_copy", "vision", "vmap", "vsplit", "vstack", "where", "while_loop",
    "xlogy", "xlogy_", "xpu", "zero_", "zeros", "zeros_like",
]

BFloat16Tensor: TensorType
BoolTensor: TensorType
ByteTensor: TensorType
CharTensor: TensorType
DoubleTensor: TensorType
FloatTensor: TensorType
HalfTensor: TensorType
IntTensor: TensorType
LongTensor: TensorType
ShortTensor: TensorType
def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """|x|."""
def abs_(input: Tensor) -> Tensor:
    """In-place form of `abs`."""
def absolute(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """|x|."""
def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine of each element."""
def acos_(input: Tensor) -> Tensor:
    """In-place form of `acos`."""
def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
def acosh_(input: Tensor) -> Tensor:
    """In-place form of `acosh`."""
def adaptive_avg_pool1d(input: Tensor, output_size: Any) -> Tensor:
    """Average pooling of (N, C, L) or (C, L), with windows that give `output_size`."""
def adaptive_max_pool1d(input: Tensor, output_size: _int | Sequence[_int]) -> Any:
    """`nn.functional.adaptive_max_pool1d`, with the arguments that PyTorch's operator takes."""
@overload
def add(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x + y."""
@overload
def add(input: Tensor | _float, other: Tensor | _float, *, alpha: _float | Tensor, out: Tensor | None = None) -> Tensor:
    """x + alpha * y."""
def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2).sum(0)."""
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """x + value * tensor1 / tensor2."""
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """x + value * tensor1 * tensor2."""
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * mm(mat1, mat2)."""
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * mv(mat, vec)."""
def addmv_(input: Tensor, mat: Tensor, vec: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Tensor:
    """In-place form of `addmv`."""
def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * outer(vec1, vec2)."""
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of each matrix."""
def affine_grid_generator(theta: Tensor, size: Sequence[_int], align_corners: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.affine_grid`, with the arguments that PyTorch's operator takes."""
def alias_copy(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `alias` shows."""
def all(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether no element is zero."""
def allclose(input: Tensor, other: Tensor, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False) -> _bool:
    """Whether `isclose` holds for every element."""
def alpha_dropout(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.alpha_dropout`, with the arguments that PyTorch's operator takes."""
def alpha_dropout_(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.alpha_dropout`, with the arguments that PyTorch's operator takes."""
def amax(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The largest element over some dimensions, by default all. Ties share the gradient."""
def amin(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The smallest element over some dimensions, by default all. Ties share the gradient."""
def aminmax(input: Tensor, *, dim: _int | None = None, keepdim: _bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The smallest and the largest element along a dimension, or overall. Ties share the gradient."""
def angle(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The angle from the positive real axis, in [-pi, pi]."""
def any(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether any element is not zero."""
@overload
def arange(end: _float | Tensor, *, step: _float | Tensor = 1, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """The numbers from 0 up to but not including `end`."""
@overload
def arange(start: _float | Tensor, end: _float | Tensor, step: _float | Tensor = 1, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """The numbers from `start` up to but not including `end`, `step` apart. They are int64 if all three are ints."""
def arccos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine of each element."""
def arccos_(input: Tensor) -> Tensor:
    """In-place form of `acos`."""
def arccosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
def arccosh_(input: Tensor) -> Tensor:
    """In-place form of `acosh`."""
def arcsin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
def arcsin_(input: Tensor) -> Tensor:
    """In-place form of `asin`."""
def arcsinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def arcsinh_(input: Tensor) -> Tensor:
    """In-place form of `asinh`."""
def arctan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
def arctan2(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
def arctan_(input: Tensor) -> Tensor:
    """In-place form of `atan`."""
def arctanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def arctanh_(input: Tensor) -> Tensor:
    """In-place form of `atanh`."""
def argmax(input: Tensor, dim: _int | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The index of the first largest element along a dimension, or in the flattened tensor."""
def argmin(input: Tensor, dim: _int | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The index of the first smallest element along a dimension, or in the flattened tensor."""
def argsort(input: Tensor, dim: _int = -1, descending: _bool = False, *, stable: _bool = False, out: Tensor | None = None) -> Tensor:
    """The indices that sort a dimension. Equal elements keep their order if `stable`."""
def argwhere(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A row of indices for each element that is not zero."""
def as_strided(input: Tensor, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None) -> Tensor:
    """A view of the tensor's storage with any shape and strides, by default from the tensor's first element."""
def as_strided_(input: Tensor, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None) -> Tensor:
    """In-place form of `as_strided`."""
def as_strided_copy(input: Tensor, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `as_strided` shows."""
def as_strided_scatter(input: Tensor, src: Tensor, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None, *, out: Tensor | None = None) -> Tensor:
    """A copy with `src` in the part that `as_strided` shows."""
def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
def asin_(input: Tensor) -> Tensor:
    """In-place form of `asin`."""
def asinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def asinh_(input: Tensor) -> Tensor:
    """In-place form of `asinh`."""
def atan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
def atan2(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
def atan_(input: Tensor) -> Tensor:
    """In-place form of `atan`."""
def atanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def atanh_(input: Tensor) -> Tensor:
    """In-place form of `atanh`."""
def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, or a view of it with dimensions of size 1 added until it has 1."""
def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, or a view of it with dimensions of size 1 added until it has 2."""
def atleast_3d(*tensors: Any) -> Any:
    """Each tensor, or a view of it with dimensions of size 1 added until it has 3."""
def avg_pool1d(input: Tensor, kernel_size: _int | Sequence[_int], stride: _int | Sequence[_int] | None = None, padding: _int | Sequence[_int] = ..., ceil_mode: _bool = False, count_include_pad: _bool = True) -> Tensor:
    """The mean of each window of (N, C, L) or (C, L), where the padding is zeros.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole."""
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2)."""
def bartlett_window(window_length: _int, periodic: _bool = True, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A triangle."""
def batch_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None, running_var: Tensor | None, training: _bool, momentum: _float, eps: _float, cudnn_enabled: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.batch_norm`, with the arguments that PyTorch's operator takes."""
def bernoulli(input: Tensor, p: _float | None = None, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Ones with the probability in each element, or with probability `p` if it is given, and otherwise zeros."""
bfloat16: _ExtendedFloat
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input1 @ weight[k] @ input2 + bias[k] for each k, over the last dimension of the inputs."""
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None, pos_weight: Tensor | None = None, reduction: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.binary_cross_entropy_with_logits`, with the arguments that PyTorch's operator takes."""
def bincount(input: Tensor, weights: Tensor | None = None, minlength: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """How often each integer from 0 to the largest occurs, or the sum of its weights."""
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None, *, out: Tensor | None = None) -> Tensor:
    """The numbers of successes in `count` trials, each of probability `prob`."""
def bitwise_and(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x & y."""
def bitwise_left_shift(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x << y. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """~x."""
def bitwise_or(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x | y."""
def bitwise_right_shift(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x >> y, keeping the sign. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
def bitwise_xor(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x ^ y."""
def blackman_window(window_length: _int, periodic: _bool = True, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """One period of 0.42 - 0.5 * cos(t) + 0.08 * cos(2t)."""
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix with these matrices along its diagonal, and zeros elsewhere."""
def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
bool: DType
def broadcast_shapes(*shapes: _int | Sequence[_int]) -> Size:
    """The shape that tensors of these shapes would be broadcast to."""
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
@overload
def broadcast_to(input: Tensor, size: Sequence[_int]) -> Tensor:
    """The same as `expand`."""
@overload
def broadcast_to(input: Tensor, *size: _int) -> Tensor:
    """The same as `expand`."""
def bucketize(input: Tensor | _float, boundaries: Tensor, *, out_int32: _bool = False, right: _bool = False, out: Tensor | None = None) -> Tensor:
    """How many of the sorted boundaries are below each value, or if `right`, not above it."""
def can_cast(from_: DType, to: DType) -> _bool:
    """Whether a result may be written to a tensor of another dtype: never to a lower category."""
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from each vector, in the order of `itertools.product`."""
def cat(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
def cdist(x1: Tensor, x2: Tensor, p: _float = 2.0, compute_mode: str = 'use_mm_for_euclid_dist_if_necessary', *, out: Tensor | None = None) -> Tensor:
    """The distance of order `p` from each row of one matrix to each row of another. Leading dimensions broadcast."""
cdouble: DType
def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded up."""
def ceil_(input: Tensor) -> Tensor:
    """In-place form of `ceil`."""
def celu(input: Tensor, alpha: _float | Tensor = 1.0, inplace: _bool = False) -> Tensor:
    """x where it is positive, and alpha * (exp(x / alpha) - 1) elsewhere."""
def celu_(input: Tensor, alpha: _float | Tensor = 1.0) -> Tensor:
    """In-place form of `celu`."""
cfloat: DType
def channel_shuffle(input: Tensor, groups: _int) -> Tensor:
    """Interleave equal groups of the channels of (N, C, *)."""
channels_last: MemoryFormat
channels_last_3d: MemoryFormat
def cholesky(input: Tensor, upper: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The lower triangular L for which L @ L.mT is a symmetric positive-definite matrix, or L.mT if `upper`."""
def cholesky_inverse(input: Tensor, upper: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The inverse of a matrix, given its Cholesky factor."""
def cholesky_solve(input: Tensor, input2: Tensor, upper: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The X for which A @ X is the first argument, given the Cholesky factor of A."""
def chunk(input: Tensor, chunks: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces of one size along a dimension. The last may be shorter."""
def clamp(input: Tensor, min: Tensor | _float | None = None, max: Tensor | _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
def clamp_(input: Tensor, min: Tensor | _float | None = None, max: Tensor | _float | None = None) -> Tensor:
    """In-place form of `clamp`."""
def clamp_max(input: Tensor, max: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """Each element lowered to `max` if it is higher."""
def clamp_max_(input: Tensor, max: Tensor | _float) -> Tensor:
    """In-place form of `clamp_max`."""
def clamp_min(input: Tensor, min: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to `min` if it is lower."""
def clamp_min_(input: Tensor, min: Tensor | _float) -> Tensor:
    """In-place form of `clamp_min`."""
def clip(input: Tensor, min: Tensor | _float | None = None, max: Tensor | _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
def clip_(input: Tensor, min: Tensor | _float | None = None, max: Tensor | _float | None = None) -> Tensor:
    """In-place form of `clamp`."""
def clone(input: Tensor, *, memory_format: MemoryFormat | None = None, out: Tensor | None = None) -> Tensor:
    """A copy in memory of its own."""
def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their second dimension, with vectors as columns."""
def combinations(input: Tensor, r: _int = 2, with_replacement: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """A row for each choice of `r` of a vector's elements, in the order of `itertools.combinations`."""
def complex(real: Tensor, imag: Tensor, *, out: Tensor | None = None) -> Tensor:
    """real + imag * 1j."""
complex128: DType
complex64: DType
def concat(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
def concatenate(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
def conj(input: Tensor) -> Tensor:
    """A view of the complex conjugate. A real tensor is its own."""
def conj_physical(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The complex conjugate, in memory of its own. A real tensor is its own."""
def constant_pad_nd(input: Tensor, pad: Sequence[_int], value: _float | Tensor = 0, *, out: Tensor | None = None) -> Tensor:
    """Surround with a value. `pad` has the amounts before and after each dimension from the last; negative crops."""
contiguous_format: MemoryFormat
@overload
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., groups: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: str = 'valid', dilation: _int | Sequence[_int] = ..., groups: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., groups: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: str = 'valid', dilation: _int | Sequence[_int] = ..., groups: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., groups: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
@overload
def conv3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: str = 'valid', dilation: _int | Sequence[_int] = ..., groups: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """Slide filters (out, in / groups, *kernel) over an input ([batch,] in, *size), and add a bias to each result.

    The filters are not flipped. `padding` is the zeros at each end of an axis, or 'valid' for none, or 'same' for
    as many as keep the size. Each of the `groups` shares of the output's channels sees its share of the input's."""
def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """`conv1d` of an input (time, batch, in) with a weight (taps, in, out)."""
def conv_transpose1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., output_padding: _int | Sequence[_int] = ..., groups: _int = 1, dilation: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def conv_transpose2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., output_padding: _int | Sequence[_int] = ..., groups: _int = 1, dilation: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def conv_transpose3d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., output_padding: _int | Sequence[_int] = ..., groups: _int = 1, dilation: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def copysign(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of x with the sign of y."""
def corrcoef(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Pearson's correlation of each two rows, whose columns are observations."""
def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine of each element, in radians."""
def cos_(input: Tensor) -> Tensor:
    """In-place form of `cos`."""
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
def cosh_(input: Tensor) -> Tensor:
    """In-place form of `cosh`."""
def cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: _float = 0.0, reduction: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.cosine_embedding_loss`, with the arguments that PyTorch's operator takes."""
def cosine_similarity(x1: Tensor, x2: Tensor, dim: _int = 1, eps: _float = 1e-08) -> Tensor:
    """The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`."""
def count_nonzero(input: Tensor, dim: _int | Sequence[_int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """How many elements are not zero."""
def cov(input: Tensor, *, correction: _int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """The covariance of each two rows, whose columns are observations.

    `fweights` says how often each was made, and `aweights` how much it counts for."""
def cross(input: Tensor, other: Tensor, dim: _int | None = None, *, out: Tensor | None = None) -> Tensor:
    """The cross product of vectors that lie along a dimension, by default the first of size 3."""
def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: _int = 0, reduction: _int = 0, zero_infinity: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.ctc_loss`, with the arguments that PyTorch's operator takes."""
def cummax(input: Tensor, dim: _int, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The largest element so far along a dimension, and its last index so far."""
def cummin(input: Tensor, dim: _int, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The smallest element so far along a dimension, and its last index so far."""
def cumprod(input: Tensor, dim: _int, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The running product along a dimension. Integers and bools multiply in int64."""
def cumsum(input: Tensor, dim: _int, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The running sum along a dimension. Integers and bools add up in int64."""
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Tensor | _float | None = None, dim: _int = -1, out: Tensor | None = None) -> Tensor:
    """`trapezoid` from the first sample up to each later one."""
def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Degrees as radians."""
def deg2rad_(input: Tensor) -> Tensor:
    """In-place form of `deg2rad`."""
def dequantize(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tensor in float32. No tensor is quantized here, not even a quantized layer's `weight()`."""
def det(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The determinant of each matrix."""
def detach(input: Tensor) -> Tensor:
    """An alias with no history."""
def detach_copy(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `detach` shows."""
def diag(input: Tensor, diagonal: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of a diagonal of a matrix."""
def diag_embed(input: Tensor, offset: _int = 0, dim1: _int = -2, dim2: _int = -1, *, out: Tensor | None = None) -> Tensor:
    """Matrices of zeros, over `dim1` and `dim2`, with the last dimension on a diagonal."""
def diagflat(input: Tensor, offset: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """The matrix with all the elements on a diagonal."""
def diagonal(input: Tensor, offset: _int = 0, dim1: _int = 0, dim2: _int = 1) -> Tensor:
    """The diagonal of two dimensions, as a new last one. A positive offset is above the main diagonal."""
def diagonal_copy(input: Tensor, offset: _int = 0, dim1: _int = 0, dim2: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `diagonal` shows."""
def diagonal_scatter(input: Tensor, src: Tensor, offset: _int = 0, dim1: _int = 0, dim2: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """A copy with `src` in the part that the view `diagonal` shows."""
def diff(input: Tensor, n: _int = 1, dim: _int = -1, prepend: Tensor | None = None, append: Tensor | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element less the one before it along a dimension, `n` times over, once the ends are joined on."""
def digamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`."""
def dist(input: Tensor, other: Tensor, p: _float | Tensor = 2, *, out: Tensor | None = None) -> Tensor:
    """The norm of order `p` of the difference."""
@overload
def div(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x / y, which is a float even for integers."""
@overload
def div(input: Tensor | _float, other: Tensor | _float, *, rounding_mode: str | None, out: Tensor | None = None) -> Tensor:
    """x / y, rounded down for 'floor' and towards zero for 'trunc'."""
@overload
def divide(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x / y, which is a float even for integers."""
@overload
def divide(input: Tensor | _float, other: Tensor | _float, *, rounding_mode: str | None, out: Tensor | None = None) -> Tensor:
    """x / y, rounded down for 'floor' and towards zero for 'trunc'."""
def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors."""
double: DType
def dropout(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.dropout`, with the arguments that PyTorch's operator takes."""
def dropout_(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.dropout`, with the arguments that PyTorch's operator takes."""
@overload
def dsplit(input: Tensor, sections: _int) -> tuple[Tensor, ...]:
    """Equal views along dimension 2."""
@overload
def dsplit(input: Tensor, indices: Sequence[_int]) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
@overload
def dsplit(input: Tensor, *indices: _int) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their third dimension, with matrices as layers."""
def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over the subscripts that the result lacks, as in `einsum('ij,jk->ik', a, b)`.

    Each tensor may instead be followed by a list of integer subscripts, with that of the result last."""
def embedding(weight: Tensor, indices: Tensor, padding_idx: _int = -1, scale_grad_by_freq: _bool = False, sparse: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.embedding`, with the table first. A negative `padding_idx` means none."""
@overload
def empty(size: Sequence[_int], *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor whose values are not to be relied on."""
@overload
def empty(*size: _int, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor whose values are not to be relied on."""
def empty_like(input: Tensor, *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`empty` with the shape, dtype and memory order of another tensor."""
def empty_strided(size: Sequence[_int], stride: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor with these strides, whose values are not to be relied on."""
def eq(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x == y."""
def equal(input: Tensor, other: Tensor) -> _bool:
    """Whether the tensors have the same shape and elements."""
def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
def erf_(input: Tensor) -> Tensor:
    """In-place form of `erf`."""
def erfc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 - erf(x), accurate for large x."""
def erfc_(input: Tensor) -> Tensor:
    """In-place form of `erfc`."""
def erfinv(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the error function."""
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
def exp2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """2 to the power of each element."""
def exp2_(input: Tensor) -> Tensor:
    """In-place form of `exp2`."""
def exp_(input: Tensor) -> Tensor:
    """In-place form of `exp`."""
@overload
def expand_copy(input: Tensor, size: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `expand` shows."""
@overload
def expand_copy(input: Tensor, *size: _int, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `expand` shows."""
def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """exp(x) - 1, accurate for small x."""
def expm1_(input: Tensor) -> Tensor:
    """In-place form of `expm1`."""
def eye(n: _int, m: _int | None = None, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A matrix of n rows and m columns, by default square, with ones on the diagonal and zeros elsewhere."""
def feature_alpha_dropout(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.feature_alpha_dropout`, with the arguments that PyTorch's operator takes."""
def feature_alpha_dropout_(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.feature_alpha_dropout`, with the arguments that PyTorch's operator takes."""
def feature_dropout(input: Tensor, p: _float, train: _bool, *, out: Tensor | None = None) -> Tensor:
    """`dropout` of whole channels of (N, C, *)."""
def fill(input: Tensor, value: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """A tensor like this one with `value`, a number or a tensor with no dimensions, throughout."""
def fill_(input: Tensor, value: Tensor | _float) -> Tensor:
    """Set every element to `value`, a number or a tensor with no dimensions."""
def fix(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded towards zero."""
def fix_(input: Tensor) -> Tensor:
    """In-place form of `trunc`."""
def flatten(input: Tensor, start_dim: _int = 0, end_dim: _int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
@overload
def flip(input: Tensor, dims: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """A copy with the elements of these dimensions in reverse order."""
@overload
def flip(input: Tensor, *dims: _int, out: Tensor | None = None) -> Tensor:
    """A copy with the elements of these dimensions in reverse order."""
def fliplr(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy with the columns in reverse order."""
def flipud(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy with the rows in reverse order."""
float: DType
float16: DType
float32: DType
float64: DType
float8_e4m3fn: _ExtendedFloat
float8_e4m3fnuz: _ExtendedFloat
float8_e5m2: _ExtendedFloat
float8_e5m2fnuz: _ExtendedFloat
float8_e8m0fnu: _ExtendedFloat
def float_power(input: Tensor | _float, exponent: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """`pow` in float64, or in complex128."""
def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded down."""
def floor_(input: Tensor) -> Tensor:
    """In-place form of `floor`."""
def floor_divide(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x // y: the quotient rounded down."""
def fmax(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The larger of x and y, where NaN loses to any number."""
def fmin(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smaller of x and y, where NaN loses to any number."""
def fmod(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The remainder of x / y that has the sign of x."""
def frac(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x - trunc(x)."""
def frac_(input: Tensor) -> Tensor:
    """In-place form of `frac`."""
def frexp(input: Tensor, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The mantissa, of a magnitude in [0.5, 1), and the int32 exponent for which x = mantissa * 2 ** exponent."""
def full(size: Sequence[_int], fill_value: _float | Tensor, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor with one value throughout, by default of the dtype that suits it."""
def full_like(input: Tensor, fill_value: _float | Tensor, *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`full` with the shape, dtype and memory order of another tensor."""
def gather(input: Tensor, dim: _int, index: Tensor, *, sparse_grad: _bool = False, out: Tensor | None = None) -> Tensor:
    """For dim=0, out[i, j] = self[index[i, j], j], and likewise along other dimensions."""
def gcd(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The greatest common divisor, which is never negative."""
def gcd_(input: Tensor | _float, other: Tensor | _float) -> Tensor:
    """In-place form of `gcd`."""
def ge(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x >= y."""
def geqrf(input: Tensor, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The QR factorisation as LAPACK keeps it: R with the reflections' vectors below it, and their scales."""
def ger(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
def get_device(input: Tensor) -> _int:
    """The index of the tensor's device, or -1 if that has none."""
@overload
def gradient(input: Tensor, *, spacing: _float | Tensor | None = None, dim: _int | Sequence[_int] | None = None, edge_order: _int = 1) -> tuple[Tensor, ...]:
    """The slope along each dimension, by central differences of samples that are `spacing` apart, by default 1."""
@overload
def gradient(input: Tensor, *, spacing: Sequence[Tensor], dim: _int | Sequence[_int] | None = None, edge_order: _int = 1) -> tuple[Tensor, ...]:
    """The same with a vector of the samples' coordinates for each dimension."""
@overload
def gradient(input: Tensor, *, spacing: Sequence[_float | Tensor], dim: _int | Sequence[_int] | None = None, edge_order: _int = 1) -> tuple[Tensor, ...]:
    """The same with a spacing for each dimension."""
def greater(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x > y."""
def greater_equal(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x >= y."""
def grid_sampler(input: Tensor, grid: Tensor, interpolation_mode: _int, padding_mode: _int, align_corners: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.grid_sample`, with the arguments that PyTorch's operator takes."""
def grid_sampler_2d(input: Tensor, grid: Tensor, interpolation_mode: _int, padding_mode: _int, align_corners: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.grid_sample`, with the arguments that PyTorch's operator takes."""
def grid_sampler_3d(input: Tensor, grid: Tensor, interpolation_mode: _int, padding_mode: _int, align_corners: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.grid_sample`, with the arguments that PyTorch's operator takes."""
def group_norm(input: Tensor, num_groups: _int, weight: Tensor | None = None, bias: Tensor | None = None, eps: _float = 1e-05, cudnn_enabled: _bool = True, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.group_norm`, with the arguments that PyTorch's operator takes."""
def gt(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x > y."""
half: DType
def hamming_window(window_length: _int, periodic: _bool = True, alpha: _float = 0.54, beta: _float = 0.46, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """One period of alpha - beta * cos(t)."""
def hann_window(window_length: _int, periodic: _bool = True, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """One period of a raised cosine."""
def hardshrink(input: Tensor, lambd: _float | Tensor = 0.5, *, out: Tensor | None = None) -> Tensor:
    """Zero within `lambd` of zero, and x beyond."""
def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 where x is positive, `values` where it is zero, and otherwise 0."""
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: _float = 1.0, reduction: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.hinge_embedding_loss`, with the arguments that PyTorch's operator takes."""
def histc(input: Tensor, bins: _int = 100, min: _float | Tensor = 0, max: _float | Tensor = 0, *, out: Tensor | None = None) -> Tensor:
    """How many elements fall in each of equal bins from `min` to `max`, or over them all if those two are equal."""
@overload
def histogram(input: Tensor, bins: Tensor, *, weight: Tensor | None = None, density: _bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The count or weight of the elements between each two edges, and the edges. The last bin includes its end."""
@overload
def histogram(input: Tensor, bins: _int = 100, *, range: Sequence[_float] | None = None, weight: Tensor | None = None, density: _bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The same with equal bins over a range, by default that of the elements."""
@overload
def histogramdd(input: Tensor, bins: Sequence[Tensor], range: Sequence[_float] | None = None, weight: Tensor | None = None, density: _bool = False) -> tuple[Tensor, tuple[Tensor, ...]]:
    """`histogram` of points, whose coordinates are in the last dimension, with a vector of edges for each."""
@overload
def histogramdd(input: Tensor, bins: Sequence[_int], range: Sequence[_float] | None = None, weight: Tensor | None = None, density: _bool = False) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The same with a number of equal bins for each coordinate. `range` has each one's start and end in turn."""
@overload
def histogramdd(input: Tensor, bins: _int, range: Sequence[_float] | None = None, weight: Tensor | None = None, density: _bool = False) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The same with one number for all."""
@overload
def hsplit(input: Tensor, sections: _int) -> tuple[Tensor, ...]:
    """Equal views along dimension 1, or along a vector."""
@overload
def hsplit(input: Tensor, indices: Sequence[_int]) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
@overload
def hsplit(input: Tensor, *indices: _int) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join vectors end to end, and other tensors along their second dimension."""
def hypot(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """sqrt(x^2 + y^2)."""
def i0(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The modified Bessel function of the first kind, of order 0."""
def igamma(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The integral of t^(a - 1) exp(-t) / gamma(a) from 0 to x, where a is `self`. Only x can have a gradient."""
def igammac(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """1 - igamma(a, x), accurate for large x."""
def imag(input: Tensor) -> Tensor:
    """A view of the imaginary parts of a complex tensor."""
def index_add(input: Tensor, dim: _int, index: Tensor, source: Tensor, *, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """A copy with alpha times each slice of `source` along a dimension added to the slice that `index` names."""
def index_copy(input: Tensor, dim: _int, index: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy with each slice of `source` along a dimension in place of the slice that `index` names."""
@overload
def index_fill(input: Tensor, dim: _int, index: Tensor, value: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy with a value throughout the slices of a dimension that `index` names."""
@overload
def index_fill(input: Tensor, dim: _int, index: Tensor, value: _float | Tensor, *, out: Tensor | None = None) -> Tensor:
    """The same with a number."""
def index_put(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """A copy with `out[indices] = values`, or with the values added there. An index of None is a whole dimension."""
def index_put_(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: _bool = False) -> Tensor:
    """In-place form of `index_put`."""
def index_reduce(input: Tensor, dim: _int, index: Tensor, source: Tensor, reduce: str, *, include_self: _bool = True, out: Tensor | None = None) -> Tensor:
    """`index_add`, where all that goes to one slice is reduced by 'prod', 'mean', 'amax' or 'amin'."""
def index_select(input: Tensor, dim: _int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices of a dimension at a vector of indices."""
def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Sum products over the last dimension of each. A tensor with no dimensions just multiplies the other."""
def instance_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None, running_var: Tensor | None, use_input_stats: _bool, momentum: _float, eps: _float, cudnn_enabled: _bool, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.instance_norm`, with the arguments that PyTorch's operator takes."""
int: DType
int16: DType
int32: DType
int64: DType
int8: DType
def inverse(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of each matrix."""
def is_complex(input: Tensor) -> _bool:
    """Whether the dtype is a complex one."""
def is_conj(input: Tensor) -> _bool:
    """Whether it is a view that conjugates the complex numbers in its memory."""
def is_floating_point(input: Tensor) -> _bool:
    """Whether the dtype is a floating-point one."""
def is_inference(input: Tensor) -> _bool:
    """Whether `inference_mode` made the tensor unfit for autograd. It does so to none here."""
def is_neg(input: Tensor) -> _bool:
    """Whether it is a view that negates numbers in its memory, as `z.conj().imag` does."""
def is_nonzero(input: Tensor) -> _bool:
    """Whether the only element is not zero."""
def is_same_size(input: Tensor, other: Tensor) -> _bool:
    """Whether the shapes are equal."""
def is_signed(input: Tensor) -> _bool:
    """Whether the dtype has negative numbers."""
def isclose(input: Tensor, other: Tensor, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
def isfinite(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
def isin(elements: Tensor | _float, test_elements: Tensor | _float, *, assume_unique: _bool = False, invert: _bool = False, out: Tensor | None = None) -> Tensor:
    """Whether each element is among `test_elements`."""
def isinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is infinite."""
def isnan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is NaN."""
def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is negative infinity."""
def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is positive infinity."""
def isreal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element has no imaginary part."""
def istft(input: Tensor, n_fft: _int, hop_length: _int | None = None, win_length: _int | None = None, window: Tensor | None = None, center: _bool = True, normalized: _bool = False, onesided: _bool | None = None, length: _int | None = None, return_complex: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The signal whose `stft` is nearest to the given one, cut off or padded with zeros to `length`."""
def kaiser_window(window_length: _int, periodic: _bool = True, beta: _float = 12.0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """i0(beta * sqrt(1 - t^2)) / i0(beta) for t from -1 to 1."""
def kl_div(input: Tensor, target: Tensor, reduction: _int = 0, *, log_target: _bool = False, out: Tensor | None = None) -> Tensor:
    """`nn.functional.kl_div`, with the arguments that PyTorch's operator takes."""
def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a block for each element of the first tensor, which is that times the second."""
def kthvalue(input: Tensor, k: _int, dim: _int = -1, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The kth smallest element along a dimension, counting from 1, and its index."""
def layer_norm(input: Tensor, normalized_shape: Sequence[_int], weight: Tensor | None = None, bias: Tensor | None = None, eps: _float = 1e-05, cudnn_enable: _bool = True, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.layer_norm`, with the arguments that PyTorch's operator takes."""
def lcm(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The least common multiple, which is never negative."""
def lcm_(input: Tensor, other: Tensor) -> Tensor:
    """In-place form of `lcm`."""
def ldexp(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x * 2 ** other."""
def ldexp_(input: Tensor, other: Tensor) -> Tensor:
    """In-place form of `ldexp`."""
def le(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x <= y."""
legacy_contiguous_format: MemoryFormat
def lerp(input: Tensor | _float, end: Tensor | _float, weight: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x + weight * (end - x), which is exact at weights of 0 and 1."""
def less(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x < y."""
def less_equal(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x <= y."""
def lgamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the magnitude of the gamma function."""
def linspace(start: _float | Tensor, end: _float | Tensor, steps: _int, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm of each element."""
def log10(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 10 of each element."""
def log10_(input: Tensor) -> Tensor:
    """In-place form of `log10`."""
def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 + x), accurate for small x."""
def log1p_(input: Tensor) -> Tensor:
    """In-place form of `log1p`."""
def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 2 of each element."""
def log2_(input: Tensor) -> Tensor:
    """In-place form of `log2`."""
def log_(input: Tensor) -> Tensor:
    """In-place form of `log`."""
def log_softmax(input: Tensor, dim: _int, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate however small the probability is."""
def logaddexp(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """log(exp(x) + exp(y)), without overflow."""
def logaddexp2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log2(2^x + 2^y), without overflow."""
def logcumsumexp(input: Tensor, dim: _int, *, out: Tensor | None = None) -> Tensor:
    """log(cumsum(exp(x))) along a dimension, without overflow."""
def logdet(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of each determinant, which is NaN for a negative one."""
def logical_and(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether both are nonzero."""
def logical_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is zero."""
def logical_or(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether either is nonzero."""
def logical_xor(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether exactly one is nonzero."""
def logit(input: Tensor, eps: _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """log(x / (1 - x)), the inverse of the sigmoid. With `eps`, x is first clamped to [eps, 1 - eps]."""
def logit_(input: Tensor, eps: _float | None = None) -> Tensor:
    """In-place form of `logit`."""
def logspace(start: _float | Tensor, end: _float | Tensor, steps: _int, base: _float = 10.0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`base` to the power of each of `linspace(start, end, steps)`."""
def logsumexp(input: Tensor, dim: _int | Sequence[_int], keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over some dimensions, without overflow."""
long: DType
def lt(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x < y."""
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The older form of `linalg.lu_solve`, with the right-hand side first."""
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: _bool = True, unpack_pivots: _bool = True, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices that the results of `linalg.lu_factor` stand for. Those not asked for are empty."""
def margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: _float = 0.0, reduction: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.margin_ranking_loss`, with the arguments that PyTorch's operator takes."""
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The tensor with `value`, a number or a tensor with no dimensions, wherever `mask` is true."""
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A copy with the elements of `source`, one after another, wherever the mask is true."""
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where the mask is true. The two are broadcast together."""
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
def matrix_exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sum of A^k / k! over all k, for each matrix."""
def matrix_power(input: Tensor, n: _int, *, out: Tensor | None = None) -> Tensor:
    """The product of `n` copies of each matrix, or of its inverse if `n` is negative."""
@overload
def max(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The largest element. Ties share the gradient."""
@overload
def max(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The same as `maximum`."""
@overload
def max(input: Tensor, dim: _int, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The largest elements along a dimension, and their indices. The first of a tie gets the gradient."""
def max_pool1d(input: Tensor, kernel_size: _int | Sequence[_int], stride: _int | Sequence[_int] | None = None, padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., ceil_mode: _bool = False, return_indices: _bool = False) -> Any:
    """The largest element of each window of (N, C, L) or (C, L), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def max_pool1d_with_indices(input: Tensor, kernel_size: _int | Sequence[_int], stride: _int | Sequence[_int] | None = None, padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., ceil_mode: _bool = False, return_indices: _bool = False) -> Any:
    """`max_pool1d` that always gives the indices too."""
def max_pool2d(input: Tensor, kernel_size: _int | Sequence[_int], stride: _int | Sequence[_int] | None = None, padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., ceil_mode: _bool = False, return_indices: _bool = False) -> Any:
    """The largest element of each window of (N, C, H, W) or (C, H, W), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def max_pool3d(input: Tensor, kernel_size: _int | Sequence[_int], stride: _int | Sequence[_int] | None = None, padding: _int | Sequence[_int] = ..., dilation: _int | Sequence[_int] = ..., ceil_mode: _bool = False, return_indices: _bool = False) -> Any:
    """The largest element of each window of (N, C, D, H, W) or (C, D, H, W), and on request its index in its channel.

    The stride is the kernel's size by default, and `ceil_mode` keeps a last window that is not whole. A NaN beats
    any number. The first of a tie, or the last NaN, gets the gradient."""
def maximum(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The larger of x and y, or NaN if either is."""
def mean(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The mean over some dimensions, by default all."""
@overload
def median(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The middle element, or the lower of the middle two. It is NaN if any element is."""
@overload
def median(input: Tensor, dim: _int, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The same along a dimension, with the indices."""
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """A view of each vector, expanded to the grid of them all. With `indexing='xy'` the first two change places."""
@overload
def min(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The smallest element. Ties share the gradient."""
@overload
def min(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The same as `minimum`."""
@overload
def min(input: Tensor, dim: _int, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The smallest elements along a dimension, and their indices. The first of a tie gets the gradient."""
def minimum(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The smaller of x and y, or NaN if either is."""
def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
def mode(input: Tensor, dim: _int = -1, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The commonest element along a dimension, or the smallest of the commonest, and an index of it."""
def moveaxis(input: Tensor, source: _int | Sequence[_int], destination: _int | Sequence[_int]) -> Tensor:
    """Move dimensions to new places. The others keep their order."""
def movedim(input: Tensor, source: _int | Sequence[_int], destination: _int | Sequence[_int]) -> Tensor:
    """Move dimensions to new places. The others keep their order."""
def msort(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements in order along the first dimension."""
def mul(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x * y."""
def multinomial(input: Tensor, num_samples: _int, replacement: _bool = False, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Indices drawn from each row, with probabilities in proportion to its elements."""
def multiply(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x * y."""
def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
def mvlgamma(input: Tensor, p: _int, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of the multivariate gamma function of dimension p, for x above (p - 1) / 2."""
def nan_to_num(input: Tensor, nan: _float | None = None, posinf: _float | None = None, neginf: _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """Replace NaN, by default with 0, and the infinities, by default with the dtype's extremes."""
def nan_to_num_(input: Tensor, nan: _float | None = None, posinf: _float | None = None, neginf: _float | None = None) -> Tensor:
    """In-place form of `nan_to_num`."""
def nanmean(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The mean of the elements that are not NaN."""
@overload
def nanmedian(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The middle element, or the lower of the middle two. NaNs are left out."""
@overload
def nanmedian(input: Tensor, dim: _int, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The same along a dimension, with the indices."""
@overload
def nanquantile(input: Tensor, q: Tensor, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
    """The value below which each share in `q` of the elements lies. NaNs are left out."""
@overload
def nanquantile(input: Tensor, q: _float, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
    """The same for one number."""
def nansum(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The sum of the elements that are not NaN."""
def narrow(input: Tensor, dim: _int, start: _int, length: _int) -> Tensor:
    """`length` consecutive slices of a dimension, from `start`."""
def narrow_copy(input: Tensor, dim: _int, start: _int, length: _int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `narrow` shows."""
def native_batch_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None, running_var: Tensor | None, training: _bool, momentum: _float, eps: _float, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm`, and in training the batch's means and the reciprocals of its standard deviations."""
def native_channel_shuffle(input: Tensor, groups: _int) -> Tensor:
    """Interleave equal groups of the channels of (N, C, *)."""
def native_group_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, N: _int, C: _int, HxW: _int, group: _int, eps: _float, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """`group_norm`, the mean of each group of each sample, and the reciprocals of the standard deviations."""
def ne(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x != y."""
def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-x."""
def neg_(input: Tensor) -> Tensor:
    """In-place form of `neg`."""
def negative(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-x."""
def negative_(input: Tensor) -> Tensor:
    """In-place form of `neg`."""
newaxis: None
def nextafter(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The float next to each element in the direction of `other`."""
def nonzero(input: Tensor, *, as_tuple: _bool = False, out: Tensor | None = None) -> Any:
    """A row of indices for each element that is not zero, or with `as_tuple` a vector for each dimension."""
def nonzero_static(input: Tensor, *, size: _int, fill_value: _int = -1, out: Tensor | None = None) -> Tensor:
    """`nonzero`, cut or padded to `size` rows, so that its shape does not depend on values."""
@overload
def norm(input: Tensor, p: _float | Tensor | None = None, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """The vector norm of order `p`, by default 2, over some dimensions, by default all."""
@overload
def norm(input: Tensor, p: str, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """The root of the sum of squares if `p` is 'fro', and the sum of singular values if it is 'nuc'."""
@overload
def normal(mean: Tensor | _float, std: Tensor | _float = 1, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Numbers drawn from normal distributions. One of `mean` and `std` may be a number."""
@overload
def normal(mean: _float, std: _float, size: Sequence[_int], *, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Numbers drawn from one normal distribution."""
def not_equal(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x != y."""
def numel(input: Tensor) -> _int:
    """The number of elements."""
@overload
def ones(size: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor of ones."""
@overload
def ones(*size: _int, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor of ones."""
def ones_like(input: Tensor, *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`ones` with the shape, dtype and memory order of another tensor."""
def orgqr(input: Tensor, input2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The leading columns of the Q that the results of `geqrf` stand for."""
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: _bool = True, transpose: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """Q @ x, or x @ Q unless `left`, for the Q that the results of `geqrf` stand for, or for its adjoint."""
def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
def pairwise_distance(x1: Tensor, x2: Tensor, p: _float = 2.0, eps: _float = 1e-06, keepdim: _bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps over the last dimension."""
def pca_lowrank(A: Tensor, q: _int | None = None, center: _bool = True, niter: _int = 2, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of V are the principal directions."""
def pdist(input: Tensor, p: _float = 2.0) -> Tensor:
    """The p-norm distance from each row of a matrix to each later one, as a vector."""
@overload
def permute(input: Tensor, dims: Sequence[_int]) -> Tensor:
    """Reorder the dimensions."""
@overload
def permute(input: Tensor, *dims: _int) -> Tensor:
    """Reorder the dimensions."""
@overload
def permute_copy(input: Tensor, dims: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `permute` shows."""
@overload
def permute_copy(input: Tensor, *dims: _int, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `permute` shows."""
def pinverse(input: Tensor, rcond: _float = 1e-15, *, out: Tensor | None = None) -> Tensor:
    """The Moore-Penrose pseudoinverse, from the singular values above `rcond` times the largest."""
def pixel_shuffle(input: Tensor, upscale_factor: _int) -> Tensor:
    """(*, C r², H, W) as (*, C, H r, W r): each r² channels of a pixel become a square of pixels."""
def pixel_unshuffle(input: Tensor, downscale_factor: _int) -> Tensor:
    """The inverse of `pixel_shuffle`: (*, C, H r, W r) as (*, C r², H, W)."""
def poisson(input: Tensor, generator: Generator | None = None, *, out: Tensor | None = None) -> Tensor:
    """Counts drawn from the Poisson distributions of these means."""
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: _bool, full: _bool, eps: _float, reduction: _int, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.poisson_nll_loss`, with the arguments that PyTorch's operator takes."""
def polar(abs: Tensor, angle: Tensor, *, out: Tensor | None = None) -> Tensor:
    """abs * exp(angle * 1j)."""
def polygamma(n: _int, input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The n-th derivative of `digamma`."""
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
def pow(input: Tensor | _float, exponent: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """`self` to the power of `exponent`."""
def prelu(input: Tensor, weight: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x where it is positive, and weight * x elsewhere, with one weight or one for each channel of (N, C, *)."""
preserve_format: MemoryFormat
def prod(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The product over some dimensions, by default all. Integers and bools multiply in int64."""
def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that is of no lower category and no smaller than either."""
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """A copy with the elements of `source` put or added at indices into the flattened tensor."""
def qr(input: Tensor, some: _bool = True, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The older form of `linalg.qr`, which is complete unless `some`."""
@overload
def quantile(input: Tensor, q: Tensor, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
    """The value below which each share in `q` of the elements lies. They are NaN if any element is."""
@overload
def quantile(input: Tensor, q: _float, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear', out: Tensor | None = None) -> Tensor:
    """The same for one number."""
def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Radians as degrees."""
def rad2deg_(input: Tensor) -> Tensor:
    """In-place form of `rad2deg`."""
@overload
def rand(size: Sequence[_int], *, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Numbers drawn uniformly from [0, 1)."""
@overload
def rand(*size: _int, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Numbers drawn uniformly from [0, 1)."""
def rand_like(input: Tensor, *, generator: Generator | None = None, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`rand` with the shape, dtype and memory order of another tensor."""
@overload
def randint(high: _int, size: Sequence[_int], *, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Integers drawn uniformly from [0, high)."""
@overload
def randint(low: _int, high: _int, size: Sequence[_int], *, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Integers drawn uniformly from [low, high)."""
@overload
def randint_like(input: Tensor, high: _int, *, generator: Generator | None = None, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Integers from [0, high), with the shape, dtype and memory order of another tensor."""
@overload
def randint_like(input: Tensor, low: _int, high: _int, *, generator: Generator | None = None, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Integers from [low, high), with the shape, dtype and memory order of another tensor."""
@overload
def randn(size: Sequence[_int], *, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Numbers drawn from the normal distribution of mean 0 and variance 1."""
@overload
def randn(*size: _int, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """Numbers drawn from the normal distribution of mean 0 and variance 1."""
def randn_like(input: Tensor, *, generator: Generator | None = None, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`randn` with the shape, dtype and memory order of another tensor."""
def randperm(n: _int, *, generator: Generator | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """The integers from 0 to n - 1 in random order."""
def range(start: _float | Tensor, end: _float | Tensor, step: _float | Tensor = 1, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """The numbers from `start` up to and including `end`, `step` apart, as floats by default."""
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
def real(input: Tensor) -> Tensor:
    """A view of the real parts. A real tensor is its own."""
def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / x."""
def reciprocal_(input: Tensor) -> Tensor:
    """In-place form of `reciprocal`."""
def relu(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """max(x, 0)."""
def relu_(input: Tensor) -> Tensor:
    """In-place form of `relu`."""
def remainder(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x % y, which has the sign of y."""
def renorm(input: Tensor, p: _float | Tensor, dim: _int, maxnorm: _float | Tensor, *, out: Tensor | None = None) -> Tensor:
    """Scale down each slice along a dimension whose norm of order `p` is above `maxnorm`, to that norm."""
@overload
def repeat_interleave(repeats: Tensor, *, output_size: _int | None = None, out: Tensor | None = None) -> Tensor:
    """0, 1, 2 and so on, each as often as `repeats` says."""
@overload
def repeat_interleave(input: Tensor, repeats: Tensor, dim: _int | None = None, *, output_size: _int | None = None, out: Tensor | None = None) -> Tensor:
    """Repeat each slice along a dimension, or each element, its own number of times."""
@overload
def repeat_interleave(input: Tensor, repeats: _int, dim: _int | None = None, *, output_size: _int | None = None, out: Tensor | None = None) -> Tensor:
    """Repeat each slice along a dimension, or each element, a number of times."""
@overload
def reshape(input: Tensor, shape: Sequence[_int]) -> Tensor:
    """The same elements in another shape: a view where the strides allow one, or else a copy. One size may be -1."""
@overload
def reshape(input: Tensor, *shape: _int) -> Tensor:
    """The same elements in another shape: a view where the strides allow one, or else a copy. One size may be -1."""
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """`resize_` to the shape of another tensor."""
def resolve_conj(input: Tensor) -> Tensor:
    """A copy if `is_conj()`, and otherwise the tensor itself."""
def resolve_neg(input: Tensor) -> Tensor:
    """A copy if `is_neg()`, and otherwise the tensor itself."""
def result_type(tensor: Tensor | _float, other: Tensor | _float) -> DType:
    """The dtype that arithmetic on two tensors or numbers gives."""
def rms_norm(input: Tensor, normalized_shape: Sequence[_int], weight: Tensor | None = None, eps: _float | None = None) -> Tensor:
    """x / sqrt(mean(x²) + eps) * weight, over the last dimensions. By default `eps` is the machine epsilon."""
def roll(input: Tensor, shifts: _int | Sequence[_int], dims: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """Shift the elements along dimensions, or as one flat sequence. Those that fall off the end come in in front."""
def rot90(input: Tensor, k: _int = 1, dims: Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """A copy turned `k` times by a right angle, from the first of two dimensions toward the second."""
@overload
def round(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded to the nearest integer, and to the even one in a tie."""
@overload
def round(input: Tensor, *, decimals: _int, out: Tensor | None = None) -> Tensor:
    """Each element rounded to this many digits after the point, or before it if negative."""
@overload
def round_(input: Tensor) -> Tensor:
    """In-place form of `round`."""
@overload
def round_(input: Tensor, *, decimals: _int) -> Tensor:
    """In-place form of `round`."""
def row_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their first dimension, with vectors as rows."""
def rrelu(input: Tensor, lower: _float | Tensor = 0.125, upper: _float | Tensor = 0.3333333333333333, training: _bool = False, generator: Generator | None = None, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.rrelu`, with a choice of generator."""
def rrelu_(input: Tensor, lower: _float | Tensor = 0.125, upper: _float | Tensor = 0.3333333333333333, training: _bool = False) -> Tensor:
    """In-place form of `rrelu`."""
def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / sqrt(x)."""
def rsqrt_(input: Tensor) -> Tensor:
    """In-place form of `rsqrt`."""
def rsub(input: Tensor | _float, other: Tensor | _float, *, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """y - alpha * x."""
def scalar_tensor(s: _float | Tensor, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor with no dimensions, of the default dtype whatever the number's type."""
@overload
def scatter(input: Tensor, dim: _int, index: Tensor, src: Tensor, *, reduce: str | None = None, out: Tensor | None = None) -> Tensor:
    """For dim=0, a copy with out[index[i, j], j] = src[i, j], and likewise along other dimensions."""
@overload
def scatter(input: Tensor, dim: _int, index: Tensor, value: _float | Tensor, *, reduce: str | None = None, out: Tensor | None = None) -> Tensor:
    """The same with one value for all."""
def scatter_add(input: Tensor, dim: _int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For dim=0, a copy with out[index[i, j], j] += src[i, j], and likewise along other dimensions."""
def scatter_reduce(input: Tensor, dim: _int, index: Tensor, src: Tensor, reduce: str, *, include_self: _bool = True, out: Tensor | None = None) -> Tensor:
    """`scatter`, where all that goes to one place is reduced by 'sum', 'prod', 'mean', 'amax' or 'amin'."""
def searchsorted(sorted_sequence: Tensor, input: Tensor | _float, *, out_int32: _bool = False, right: _bool = False, side: str | None = None, sorter: Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """Where each value would go in the sorted last dimension: before its equals, or after them if `right`."""
def segment_reduce(data: Tensor, reduce: str, *, lengths: Tensor | None = None, offsets: Tensor | None = None, axis: _int = 0, unsafe: _bool = False, initial: _float | Tensor | None = None, out: Tensor | None = None) -> Tensor:
    """The sum, mean, prod, max or min of each segment of an axis. Each reduction starts from `initial`."""
def select(input: Tensor, dim: _int, index: _int) -> Tensor:
    """The slice at one index of a dimension, without that dimension."""
def select_copy(input: Tensor, dim: _int, index: _int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `select` shows."""
def select_scatter(input: Tensor, src: Tensor, dim: _int, index: _int, *, out: Tensor | None = None) -> Tensor:
    """A copy with `src` in the part that the view `select` shows."""
def selu(input: Tensor, inplace: _bool = False) -> Tensor:
    """`elu`, scaled so that activations keep a mean of zero and a variance of one."""
def selu_(input: Tensor) -> Tensor:
    """In-place form of `selu`."""
def sgn(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """z / |z|, or 0 where z is. For real numbers this is `sign`."""
short: DType
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
def sigmoid_(input: Tensor) -> Tensor:
    """In-place form of `sigmoid`."""
def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 where x is positive, -1 where it is negative, and otherwise 0."""
def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether the sign bit is set, as it is in -0.0."""
def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine of each element, in radians."""
def sin_(input: Tensor) -> Tensor:
    """In-place form of `sin`."""
def sinc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """sin(pi x) / (pi x), which is 1 at 0."""
def sinc_(input: Tensor) -> Tensor:
    """In-place form of `sinc`."""
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
def sinh_(input: Tensor) -> Tensor:
    """In-place form of `sinh`."""
def slice_copy(input: Tensor, dim: _int = 0, start: _int | None = None, end: _int | None = None, step: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `slice` shows."""
def slice_scatter(input: Tensor, src: Tensor, dim: _int = 0, start: _int | None = None, end: _int | None = None, step: _int = 1, *, out: Tensor | None = None) -> Tensor:
    """A copy with `src` in the part that the view `slice` shows."""
def slogdet(input: Tensor, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The sign of each determinant, and the logarithm of its magnitude."""
def softmax(input: Tensor, dim: _int, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
def sort(input: Tensor, dim: _int = -1, descending: _bool = False, *, stable: _bool | None = None, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The elements in order along a dimension, and where each came from. Equal ones keep their order if `stable`."""
sparse_bsc: StorageLayout
sparse_bsr: StorageLayout
sparse_coo: StorageLayout
sparse_csc: StorageLayout
sparse_csr: StorageLayout
@overload
def split(input: Tensor, split_size: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """Pieces of one size along a dimension. The last may be shorter."""
@overload
def split(input: Tensor, split_size: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """Pieces of the given sizes along a dimension."""
@overload
def split(tensor: Tensor, split_size_or_sections: Any, dim: _int = 0) -> tuple[Tensor, ...]:
    """The same, under the names that the function gives its arguments."""
def split_copy(input: Tensor, split_size: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """A contiguous copy of what the view `split` shows."""
def split_with_sizes(input: Tensor, split_sizes: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """Pieces of the given sizes along a dimension."""
def split_with_sizes_copy(input: Tensor, split_sizes: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """A contiguous copy of what the view `split_with_sizes` shows."""
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
def sqrt_(input: Tensor) -> Tensor:
    """In-place form of `sqrt`."""
def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x * x."""
def square_(input: Tensor) -> Tensor:
    """In-place form of `square`."""
def squeeze(input: Tensor, dim: _int | Sequence[_int] | None = None) -> Tensor:
    """Drop the dimensions of size 1, or only those of them that are named."""
def squeeze_copy(input: Tensor, dim: _int | Sequence[_int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `squeeze` shows."""
def stack(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors of one shape along a new dimension."""
@overload
def std(input: Tensor, dim: _int | Sequence[_int] | None = None, *, correction: _float | Tensor | None = None, keepdim: _bool = False, out: Tensor | None = None) -> Tensor:
    """The standard deviation. The squared deviations are divided by their count less `correction`, by default 1."""
@overload
def std(input: Tensor, dim: _int | Sequence[_int] | None = None, unbiased: _bool = True, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """`unbiased` is a correction of 1 or 0."""
@overload
def std(input: Tensor, unbiased: _bool, *, out: Tensor | None = None) -> Tensor: ...
@overload
def std_mean(input: Tensor, dim: _int | Sequence[_int] | None = None, *, correction: _float | Tensor | None = None, keepdim: _bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The standard deviation and the mean. The squared deviations are divided by their count less `correction`, by default 1."""
@overload
def std_mean(input: Tensor, dim: _int | Sequence[_int] | None = None, unbiased: _bool = True, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """`unbiased` is a correction of 1 or 0."""
@overload
def std_mean(input: Tensor, unbiased: _bool, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]: ...
def stft(input: Tensor, n_fft: _int, hop_length: _int | None = None, win_length: _int | None = None, window: Tensor | None = None, center: _bool = True, pad_mode: str = 'reflect', normalized: _bool = False, onesided: _bool | None = None, return_complex: _bool | None = None, align_to_window: _bool | None = None, *, out: Tensor | None = None) -> Tensor:
    """The Fourier transforms of windowed frames of a signal, or of a batch of them, as [*, frequencies, frames]."""
strided: StorageLayout
@overload
def sub(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x - y."""
@overload
def sub(input: Tensor | _float, other: Tensor | _float, *, alpha: _float | Tensor, out: Tensor | None = None) -> Tensor:
    """x - alpha * y."""
@overload
def subtract(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x - y."""
@overload
def subtract(input: Tensor | _float, other: Tensor | _float, *, alpha: _float | Tensor, out: Tensor | None = None) -> Tensor:
    """x - alpha * y."""
def sum(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The sum over some dimensions, by default all. Integers and bools add up in int64."""
def svd(input: Tensor, some: _bool = True, compute_uv: _bool = True, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """The older form of `linalg.svd`, which gives V for Vh. Without `compute_uv`, U and V are squares of zeros."""
def svd_lowrank(A: Tensor, q: _int | None = 6, niter: _int | None = 2, M: Tensor | None = None, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V of rank `q`, with `U @ diag(S) @ V.mH` near `A - M`. A larger `niter` brings it nearer."""
def swapaxes(input: Tensor, axis0: _int, axis1: _int) -> Tensor:
    """Exchange two dimensions."""
def swapdims(input: Tensor, dim0: _int, dim1: _int) -> Tensor:
    """Exchange two dimensions."""
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
def t_copy(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `t` shows."""
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at indices into the flattened tensor."""
def take_along_dim(input: Tensor, indices: Tensor, dim: _int | None = None, *, out: Tensor | None = None) -> Tensor:
    """`gather` with broadcasting, as suits the result of `argsort`. With no dimension, both are flattened."""
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tangent of each element, in radians."""
def tan_(input: Tensor) -> Tensor:
    """In-place form of `tan`."""
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
def tanh_(input: Tensor) -> Tensor:
    """In-place form of `tanh`."""
@overload
def tensor_split(input: Tensor, sections: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """A number of views along a dimension, of which the first may be one longer than the rest."""
@overload
def tensor_split(input: Tensor, indices: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
@overload
def tensor_split(input: Tensor, tensor_indices_or_sections: Tensor, dim: _int = 0) -> tuple[Tensor, ...]:
    """The same, with the number or the indices in a tensor."""
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, *, out: Tensor | None = None) -> Tensor:
    """Sum products over the last `dims` dimensions of a and the first of b, or over a list of dimensions of each."""
def threshold(input: Tensor, threshold: _float | Tensor, value: _float | Tensor, inplace: _bool = False) -> Tensor:
    """x where it is above `threshold`, and `value` elsewhere."""
def threshold_(input: Tensor, threshold: _float | Tensor, value: _float | Tensor) -> Tensor:
    """In-place form of `threshold`."""
@overload
def tile(input: Tensor, dims: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """`repeat`, where leading counts of 1 may be left out."""
@overload
def tile(input: Tensor, *dims: _int, out: Tensor | None = None) -> Tensor:
    """`repeat`, where leading counts of 1 may be left out."""
def topk(input: Tensor, k: _int, dim: _int = -1, largest: _bool = True, sorted: _bool = True, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The `k` largest or smallest elements along a dimension, in order, and their indices."""
def trace(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sum of a matrix's diagonal."""
def transpose(input: Tensor, dim0: _int, dim1: _int) -> Tensor:
    """Exchange two dimensions."""
def transpose_copy(input: Tensor, dim0: _int, dim1: _int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `transpose` shows."""
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Tensor | _float | None = None, dim: _int = -1, out: Tensor | None = None) -> Tensor:
    """The integral along a dimension by the trapezoid rule, for samples at `x`, or `dx` apart, by default 1."""
def trapz(y: Tensor, x: Tensor | None = None, *, dx: Tensor | _float | None = None, dim: _int = -1, out: Tensor | None = None) -> Tensor:
    """The integral along a dimension by the trapezoid rule, for samples at `x`, or `dx` apart, by default 1."""
def triangular_solve(input: Tensor, A: Tensor, upper: _bool = True, transpose: _bool = False, unitriangular: _bool = False, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The older form of `linalg.solve_triangular`, with the right-hand side first. It gives a copy of A too."""
def tril(input: Tensor, diagonal: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
def tril_indices(row: _int, col: _int, offset: _int = 0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """The rows and the columns of the places on and below a diagonal of a matrix."""
def triplet_margin_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: _float = 1.0, p: _float = 2.0, eps: _float = 1e-06, swap: _bool = False, reduction: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """`nn.functional.triplet_margin_loss`, with the arguments that PyTorch's operator takes."""
def triu(input: Tensor, diagonal: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
def triu_indices(row: _int, col: _int, offset: _int = 0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """The rows and the columns of the places on and above a diagonal of a matrix."""
def true_divide(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x / y, which is a float even for integers."""
def trunc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded towards zero."""
def trunc_(input: Tensor) -> Tensor:
    """In-place form of `trunc`."""
uint16: DType
uint32: DType
uint64: DType
uint8: DType
def unbind(input: Tensor, dim: _int = 0) -> tuple[Tensor, ...]:
    """Every slice along a dimension, without that dimension."""
def unbind_copy(input: Tensor, dim: _int = 0) -> tuple[Tensor, ...]:
    """A contiguous copy of what the view `unbind` shows."""
def unflatten(input: Tensor, dim: _int, sizes: Sequence[_int]) -> Tensor:
    """Split a dimension into several. One size may be -1."""
def unfold_copy(input: Tensor, dimension: _int, size: _int, step: _int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `unfold` shows."""
def unique(input: Tensor, sorted: _bool = True, return_inverse: _bool = False, return_counts: _bool = False, dim: _int | None = None, *, out: Tensor | None = None) -> Any:
    """The distinct elements, or slices along `dim`, in order. On request also which each one is, and their counts."""
def unique_consecutive(input: Tensor, return_inverse: _bool = False, return_counts: _bool = False, dim: _int | None = None, *, out: Tensor | None = None) -> Any:
    """`unique` without sorting, so that only equal neighbours are merged."""
def unravel_index(indices: Tensor, shape: _int | Sequence[_int]) -> tuple[Tensor, ...]:
    """For indices into a flattened tensor of this shape, the index along each dimension."""
def unsafe_chunk(input: Tensor, chunks: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """The same as `chunk`."""
def unsafe_split(input: Tensor, split_size: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """The same as `split`."""
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """The same as `split_with_sizes`."""
def unsqueeze(input: Tensor, dim: _int) -> Tensor:
    """Insert a dimension of size 1."""
def unsqueeze_copy(input: Tensor, dim: _int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `unsqueeze` shows."""
def vander(x: Tensor, N: _int | None = None, increasing: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """A row of the powers from N - 1 down to 0 for each element of a vector. By default the matrix is square."""
@overload
def var(input: Tensor, dim: _int | Sequence[_int] | None = None, *, correction: _float | Tensor | None = None, keepdim: _bool = False, out: Tensor | None = None) -> Tensor:
    """The variance. The squared deviations are divided by their count less `correction`, by default 1."""
@overload
def var(input: Tensor, dim: _int | Sequence[_int] | None = None, unbiased: _bool = True, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """`unbiased` is a correction of 1 or 0."""
@overload
def var(input: Tensor, unbiased: _bool, *, out: Tensor | None = None) -> Tensor: ...
@overload
def var_mean(input: Tensor, dim: _int | Sequence[_int] | None = None, *, correction: _float | Tensor | None = None, keepdim: _bool = False, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """The variance and the mean. The squared deviations are divided by their count less `correction`, by default 1."""
@overload
def var_mean(input: Tensor, dim: _int | Sequence[_int] | None = None, unbiased: _bool = True, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]:
    """`unbiased` is a correction of 1 or 0."""
@overload
def var_mean(input: Tensor, unbiased: _bool, *, out: Sequence[Tensor] | None = None) -> tuple[Tensor, Tensor]: ...
def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inner product of two vectors, of which the first is conjugated."""
def view_as_complex(input: Tensor) -> Tensor:
    """A view of float32 or float64 pairs along the last dimension as complex numbers."""
def view_as_real(input: Tensor) -> Tensor:
    """A view of complex numbers with a last dimension of size 2, which holds the real and the imaginary part."""
@overload
def view_copy(input: Tensor, size: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `view` shows."""
@overload
def view_copy(input: Tensor, *size: _int, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `view` shows."""
@overload
def view_copy(input: Tensor, dtype: DType, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of what the view `view` shows."""
@overload
def vsplit(input: Tensor, sections: _int) -> tuple[Tensor, ...]:
    """Equal views along dimension 0."""
@overload
def vsplit(input: Tensor, indices: Sequence[_int]) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
@overload
def vsplit(input: Tensor, *indices: _int) -> tuple[Tensor, ...]:
    """The views between each two of the indices."""
def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their first dimension, with vectors as rows."""
@overload
def where(condition: Tensor) -> tuple[Tensor, ...]:
    """The same as `nonzero(condition, as_tuple=True)`."""
@overload
def where(condition: Tensor, input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """`self` where the condition holds, and `other` elsewhere."""
def xlogy(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x * log(y), which is 0 where x is 0 unless y is NaN."""
def xlogy_(input: Tensor | _float, other: Tensor | _float) -> Tensor:
    """In-place form of `xlogy`."""
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
@overload
def zeros(size: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor of zeros."""
@overload
def zeros(*size: _int, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor of zeros."""
def zeros_like(input: Tensor, *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`zeros` with the shape, dtype and memory order of another tensor."""
