# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from builtins import bool as _bool, float as _float, int as _int
from collections.abc import Sequence
from math import e, inf, nan, pi
from rushlight import autograd, compat, cuda, errors, evaluators, func, graph, library, linalg, nn, optim, random, vision
from rushlight._core.device import Device, Device as device, MemoryFormat, MemoryFormat as memory_format, StorageLayout, StorageLayout as layout
from rushlight._core.dtypes import DType, DType as dtype, _BFloat16, get_default_dtype
from rushlight._core.generator import Generator, default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from rushlight._core.layout import Size
from rushlight._core.limits import finfo, iinfo
from rushlight._core.methods import ValuesAndIndices
from rushlight._core.printing import set_printoptions
from rushlight._core.tensor import Tensor
from rushlight._core.threads import get_num_threads, set_num_threads
from rushlight._jit.api import compile, explain
from rushlight._ops.construction import as_tensor, asarray, from_dlpack, from_numpy, frombuffer, tensor
from rushlight._ops.dtype_rules import is_tensor, set_default_dtype
from rushlight._ops.tensor_types import TensorType
from rushlight._tracing.control_flow import cond, scan, while_loop
from rushlight.autograd import enable_grad, inference_mode, is_grad_enabled, is_inference_mode_enabled, no_grad, set_grad_enabled
from rushlight.func import vmap
from rushlight.library._namespaces import ops
from typing import Any, overload

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "Generator",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "Size", "Tensor", "abs", "absolute", "acos", "acosh", "add",
    "addcdiv", "addcmul", "addmm", "addmv", "all", "allclose", "amax", "amin", "any", "arange", "arccos", "arccosh",
    "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "argsort", "argwhere", "as_tensor",
    "asarray", "asin", "asinh", "atan", "atan2", "atanh", "autograd", "baddbmm", "bernoulli", "bfloat16", "bitwise_and",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "bmm", "bool",
    "broadcast_tensors", "broadcast_to", "can_cast", "cat", "ceil", "channels_last", "chunk", "clamp", "clamp_max",
    "clamp_min", "clip", "clone", "column_stack", "compat", "compile", "concat", "concatenate", "cond",
    "constant_pad_nd", "contiguous_format", "conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "copysign",
    "cos", "cosh", "count_nonzero", "cuda", "cumprod", "cumsum", "default_generator", "deg2rad", "detach", "device",
    "diag", "diag_embed", "diagonal", "digamma", "div", "divide", "dot", "double", "dtype", "e", "einsum", "empty",
    "empty_like", "enable_grad", "eq", "equal", "erf", "erfc", "erfinv", "errors", "evaluators", "exp", "exp2",
    "explain", "expm1", "eye", "fill_", "finfo", "fix", "flatten", "flip", "float", "float16", "float32", "float64",
    "float_power", "floor", "floor_divide", "fmax", "fmin", "fmod", "frac", "from_dlpack", "from_numpy", "frombuffer",
    "full", "full_like", "func", "gather", "ge", "ger", "get_default_dtype", "get_num_threads", "get_rng_state",
    "graph", "greater", "greater_equal", "gt", "half", "heaviside", "hstack", "hypot", "iinfo", "index_add",
    "index_copy", "index_fill", "index_put", "index_select", "inf", "inference_mode", "initial_seed", "int", "int16",
    "int32", "int64", "int8", "is_complex", "is_floating_point", "is_grad_enabled", "is_inference_mode_enabled",
    "is_nonzero", "is_signed", "is_tensor", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "layout",
    "le", "lerp", "less", "less_equal", "lgamma", "library", "linalg", "linspace", "log", "log10", "log1p", "log2",
    "log_softmax", "logaddexp", "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor", "logit",
    "logspace", "logsumexp", "long", "lt", "manual_seed", "masked_fill", "masked_select", "matmul", "max", "maximum",
    "mean", "memory_format", "meshgrid", "min", "minimum", "mm", "moveaxis", "movedim", "mul", "multinomial",
    "multiply", "mv", "nan", "nan_to_num", "nansum", "narrow", "ne", "neg", "negative", "newaxis", "nn", "no_grad",
    "nonzero", "norm", "normal", "not_equal", "numel", "ones", "ones_like", "ops", "optim", "outer", "permute", "pi",
    "positive", "pow", "preserve_format", "prod", "promote_types", "rad2deg", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "random", "randperm", "ravel", "reciprocal", "relu", "remainder",
    "repeat_interleave", "reshape", "result_type", "roll", "round", "row_stack", "rsqrt", "rsub", "scalar_tensor",
    "scan", "scatter", "scatter_add", "seed", "select", "set_default_dtype", "set_grad_enabled", "set_num_threads",
    "set_printoptions", "set_rng_state", "sgn", "short", "sigmoid", "sign", "signbit", "sin", "sinc", "sinh", "softmax",
    "sort", "split", "split_with_sizes", "sqrt", "square", "squeeze", "stack", "std", "std_mean", "strided", "sub",
    "subtract", "sum", "swapaxes", "swapdims", "t", "take", "take_along_dim", "tan", "tanh", "tensor", "tile", "topk",
    "transpose", "tril", "triu", "true_divide", "trunc", "uint16", "uint32", "uint64", "uint8", "unbind", "unflatten",
    "unsqueeze", "var", "var_mean", "vision", "vmap", "vstack", "where", "while_loop", "xlogy", "zero_", "zeros",
    "zeros_like",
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
def absolute(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """|x|."""
def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine of each element."""
def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
@overload
def add(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x + y."""
@overload
def add(input: Tensor | _float, other: Tensor | _float, *, alpha: _float | Tensor, out: Tensor | None = None) -> Tensor:
    """x + alpha * y."""
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """x + value * tensor1 / tensor2."""
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """x + value * tensor1 * tensor2."""
def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * mm(mat1, mat2)."""
def addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * mv(mat, vec)."""
def all(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether no element is zero."""
def allclose(input: Tensor, other: Tensor, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False) -> _bool:
    """Whether `isclose` holds for every element."""
def amax(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The largest element over some dimensions, by default all. Ties share the gradient."""
def amin(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The smallest element over some dimensions, by default all. Ties share the gradient."""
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
def arccosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
def arcsin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
def arcsinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def arctan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
def arctan2(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
def arctanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def argmax(input: Tensor, dim: _int | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The index of the first largest element along a dimension, or in the flattened tensor."""
def argmin(input: Tensor, dim: _int | None = None, keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """The index of the first smallest element along a dimension, or in the flattened tensor."""
def argsort(input: Tensor, dim: _int = -1, descending: _bool = False, *, stable: _bool = False, out: Tensor | None = None) -> Tensor:
    """The indices that sort a dimension. Equal elements keep their order."""
def argwhere(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A row of indices for each element that is not zero."""
def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
def asinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
def atan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
def atan2(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
def atanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
def baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1, out: Tensor | None = None) -> Tensor:
    """beta * self + alpha * bmm(batch1, batch2)."""
def bernoulli(input: Tensor, p: _float | None = None, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Ones with the probability in each element, or with probability `p` if it is given, and otherwise zeros."""
bfloat16: _BFloat16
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
def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two equally long batches of matrices."""
bool: DType
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, all expanded to one shape."""
@overload
def broadcast_to(input: Tensor, size: Sequence[_int]) -> Tensor:
    """The same as `expand`."""
@overload
def broadcast_to(input: Tensor, *size: _int) -> Tensor:
    """The same as `expand`."""
def can_cast(from_: DType, to: DType) -> _bool:
    """Whether a result may be written to a tensor of another dtype: never to a lower category."""
def cat(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
def ceil(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded up."""
channels_last: MemoryFormat
def chunk(input: Tensor, chunks: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` pieces of one size along a dimension. The last may be shorter."""
def clamp(input: Tensor, min: Tensor | _float | None = None, max: Tensor | _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
def clamp_max(input: Tensor, max: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """Each element lowered to `max` if it is higher."""
def clamp_min(input: Tensor, min: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to `min` if it is lower."""
def clip(input: Tensor, min: Tensor | _float | None = None, max: Tensor | _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
def clone(input: Tensor, *, memory_format: MemoryFormat | None = None, out: Tensor | None = None) -> Tensor:
    """A copy in memory of its own."""
def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their second dimension, with vectors as columns."""
def concat(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
def concatenate(tensors: Sequence[Tensor], dim: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Join tensors along an existing dimension. An empty vector may stand among tensors of any shape."""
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
def conv_transpose1d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., output_padding: _int | Sequence[_int] = ..., groups: _int = 1, dilation: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def conv_transpose2d(input: Tensor, weight: Tensor, bias: Tensor | None = None, stride: _int | Sequence[_int] = ..., padding: _int | Sequence[_int] = ..., output_padding: _int | Sequence[_int] = ..., groups: _int = 1, dilation: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """The transpose of a convolution: each element of the input adds its multiple of a filter to the result.

    The weight is (in, out / groups, *kernel). `padding` crops both ends of each axis of the result, and
    `output_padding` extends the far end."""
def copysign(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of x with the sign of y."""
def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The cosine of each element, in radians."""
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
def count_nonzero(input: Tensor, dim: _int | Sequence[_int] | None = None, *, out: Tensor | None = None) -> Tensor:
    """How many elements are not zero."""
def cumprod(input: Tensor, dim: _int, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The running product along a dimension. Integers and bools multiply in int64."""
def cumsum(input: Tensor, dim: _int, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The running sum along a dimension. Integers and bools add up in int64."""
def deg2rad(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Degrees as radians."""
def detach(input: Tensor) -> Tensor:
    """An alias with no history."""
def diag(input: Tensor, diagonal: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of a diagonal of a matrix."""
def diag_embed(input: Tensor, offset: _int = 0, dim1: _int = -2, dim2: _int = -1, *, out: Tensor | None = None) -> Tensor:
    """Matrices of zeros, over `dim1` and `dim2`, with the last dimension on a diagonal."""
def diagonal(input: Tensor, offset: _int = 0, dim1: _int = 0, dim2: _int = 1) -> Tensor:
    """The diagonal of two dimensions, as a new last one. A positive offset is above the main diagonal."""
def digamma(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`."""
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
def einsum(*args: Any) -> Tensor:
    """Multiply tensors and sum over the subscripts that the result lacks, as in `einsum('ij,jk->ik', a, b)`.

    Each tensor may instead be followed by a list of integer subscripts, with that of the result last."""
@overload
def empty(size: Sequence[_int], *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor whose values are not to be relied on."""
@overload
def empty(*size: _int, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor whose values are not to be relied on."""
def empty_like(input: Tensor, *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`empty` with the shape, dtype and memory order of another tensor."""
def eq(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x == y."""
def equal(input: Tensor, other: Tensor) -> _bool:
    """Whether the tensors have the same shape and elements."""
def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
def erfc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 - erf(x), accurate for large x."""
def erfinv(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The inverse of the error function."""
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
def exp2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """2 to the power of each element."""
def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """exp(x) - 1, accurate for small x."""
def eye(n: _int, m: _int | None = None, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A matrix of n rows and m columns, by default square, with ones on the diagonal and zeros elsewhere."""
def fill_(input: Tensor, value: Tensor | _float) -> Tensor:
    """Set every element to `value`, a number or a tensor with no dimensions."""
def fix(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded towards zero."""
def flatten(input: Tensor, start_dim: _int = 0, end_dim: _int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
@overload
def flip(input: Tensor, dims: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """A copy with the elements of these dimensions in reverse order."""
@overload
def flip(input: Tensor, *dims: _int, out: Tensor | None = None) -> Tensor:
    """A copy with the elements of these dimensions in reverse order."""
float: DType
float16: DType
float32: DType
float64: DType
def float_power(input: Tensor | _float, exponent: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """`pow` in float64."""
def floor(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded down."""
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
def full(size: Sequence[_int], fill_value: _float | Tensor, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """A tensor with one value throughout, by default of the dtype that suits it."""
def full_like(input: Tensor, fill_value: _float | Tensor, *, memory_format: MemoryFormat | None = None, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`full` with the shape, dtype and memory order of another tensor."""
def gather(input: Tensor, dim: _int, index: Tensor, *, sparse_grad: _bool = False, out: Tensor | None = None) -> Tensor:
    """For dim=0, out[i, j] = self[index[i, j], j], and likewise along other dimensions."""
def ge(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x >= y."""
def ger(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
def greater(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x > y."""
def greater_equal(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x >= y."""
def gt(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x > y."""
half: DType
def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 where x is positive, `values` where it is zero, and otherwise 0."""
def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join vectors end to end, and other tensors along their second dimension."""
def hypot(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """sqrt(x^2 + y^2)."""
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
def index_select(input: Tensor, dim: _int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices of a dimension at a vector of indices."""
int: DType
int16: DType
int32: DType
int64: DType
int8: DType
def is_complex(input: Tensor) -> _bool:
    """Whether the dtype is a complex one. None here is."""
def is_floating_point(input: Tensor) -> _bool:
    """Whether the dtype is a floating-point one."""
def is_nonzero(input: Tensor) -> _bool:
    """Whether the only element is not zero."""
def is_signed(input: Tensor) -> _bool:
    """Whether the dtype has negative numbers."""
def isclose(input: Tensor, other: Tensor, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
def isfinite(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
def isinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is infinite."""
def isnan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is NaN."""
def isneginf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is negative infinity."""
def isposinf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is positive infinity."""
def le(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x <= y."""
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
def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log(1 + x), accurate for small x."""
def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The logarithm to base 2 of each element."""
def log_softmax(input: Tensor, dim: _int, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate however small the probability is."""
def logaddexp(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """log(exp(x) + exp(y)), without overflow."""
def logaddexp2(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """log2(2^x + 2^y), without overflow."""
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
def logspace(start: _float | Tensor, end: _float | Tensor, steps: _int, base: _float = 10.0, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, out: Tensor | None = None, requires_grad: _bool = False) -> Tensor:
    """`base` to the power of each of `linspace(start, end, steps)`."""
def logsumexp(input: Tensor, dim: _int | Sequence[_int], keepdim: _bool = False, *, out: Tensor | None = None) -> Tensor:
    """log(sum(exp(x))) over some dimensions, without overflow."""
long: DType
def lt(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x < y."""
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The tensor with `value`, a number or a tensor with no dimensions, wherever `mask` is true."""
def masked_select(input: Tensor, mask: Tensor, *, out: Tensor | None = None) -> Tensor:
    """A vector of the elements where the mask is true. The two are broadcast together."""
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
@overload
def max(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The largest element. Ties share the gradient."""
@overload
def max(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The same as `maximum`."""
@overload
def max(input: Tensor, dim: _int, keepdim: _bool = False, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The largest elements along a dimension, and their indices. The first of a tie gets the gradient."""
def maximum(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """The larger of x and y, or NaN if either is."""
def mean(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The mean over some dimensions, by default all."""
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
def moveaxis(input: Tensor, source: _int | Sequence[_int], destination: _int | Sequence[_int]) -> Tensor:
    """Move dimensions to new places. The others keep their order."""
def movedim(input: Tensor, source: _int | Sequence[_int], destination: _int | Sequence[_int]) -> Tensor:
    """Move dimensions to new places. The others keep their order."""
def mul(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x * y."""
def multinomial(input: Tensor, num_samples: _int, replacement: _bool = False, *, generator: Generator | None = None, out: Tensor | None = None) -> Tensor:
    """Indices drawn from each row, with probabilities in proportion to its elements."""
def multiply(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x * y."""
def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
def nan_to_num(input: Tensor, nan: _float | None = None, posinf: _float | None = None, neginf: _float | None = None, *, out: Tensor | None = None) -> Tensor:
    """Replace NaN, by default with 0, and the infinities, by default with the dtype's extremes."""
def nansum(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The sum of the elements that are not NaN."""
def narrow(input: Tensor, dim: _int, start: _int, length: _int) -> Tensor:
    """`length` consecutive slices of a dimension, from `start`."""
def ne(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x != y."""
def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-x."""
def negative(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """-x."""
newaxis: None
def nonzero(input: Tensor, *, as_tuple: _bool = False, out: Tensor | None = None) -> Any:
    """A row of indices for each element that is not zero, or with `as_tuple` a vector for each dimension."""
@overload
def norm(input: Tensor, p: _float | Tensor | None = None, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """The vector norm of order `p`, by default 2, over some dimensions, by default all."""
@overload
def norm(input: Tensor, p: str, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """The root of the sum of squares, if `p` is 'fro'."""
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
def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of the products of each element of one vector with each of another."""
@overload
def permute(input: Tensor, dims: Sequence[_int]) -> Tensor:
    """Reorder the dimensions."""
@overload
def permute(input: Tensor, *dims: _int) -> Tensor:
    """Reorder the dimensions."""
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
def pow(input: Tensor | _float, exponent: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """`self` to the power of `exponent`."""
preserve_format: MemoryFormat
def prod(input: Tensor, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None, out: Tensor | None = None) -> Tensor:
    """The product over some dimensions, by default all. Integers and bools multiply in int64."""
def promote_types(type1: DType, type2: DType) -> DType:
    """The smallest dtype that is of no lower category and no smaller than either."""
def rad2deg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Radians as degrees."""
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
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
def reciprocal(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / x."""
def relu(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """max(x, 0)."""
def remainder(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x % y, which has the sign of y."""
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
def result_type(tensor: Tensor | _float, other: Tensor | _float) -> DType:
    """The dtype that arithmetic on two tensors or numbers gives."""
def roll(input: Tensor, shifts: _int | Sequence[_int], dims: _int | Sequence[_int] = ..., *, out: Tensor | None = None) -> Tensor:
    """Shift the elements along dimensions, or as one flat sequence. Those that fall off the end come in in front."""
@overload
def round(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded to the nearest integer, and to the even one in a tie."""
@overload
def round(input: Tensor, *, decimals: _int, out: Tensor | None = None) -> Tensor:
    """Each element rounded to this many digits after the point, or before it if negative."""
def row_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their first dimension, with vectors as rows."""
def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / sqrt(x)."""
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
def select(input: Tensor, dim: _int, index: _int) -> Tensor:
    """The slice at one index of a dimension, without that dimension."""
def sgn(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 where x is positive, -1 where it is negative, and otherwise 0."""
short: DType
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 / (1 + exp(-x))."""
def sign(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """1 where x is positive, -1 where it is negative, and otherwise 0."""
def signbit(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Whether the sign bit is set, as it is in -0.0."""
def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sine of each element, in radians."""
def sinc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """sin(pi x) / (pi x), which is 1 at 0."""
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
def softmax(input: Tensor, dim: _int, dtype: DType | None = None, *, out: Tensor | None = None) -> Tensor:
    """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
def sort(input: Tensor, dim: _int = -1, descending: _bool = False, *, stable: _bool | None = None, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The elements in order along a dimension, and where each came from. Equal ones keep their order."""
@overload
def split(input: Tensor, split_size: _int, dim: _int = 0) -> tuple[Tensor, ...]:
    """Pieces of one size along a dimension. The last may be shorter."""
@overload
def split(input: Tensor, split_size: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """Pieces of the given sizes along a dimension."""
@overload
def split(tensor: Tensor, split_size_or_sections: Any, dim: _int = 0) -> tuple[Tensor, ...]:
    """The same, under the names that the function gives its arguments."""
def split_with_sizes(input: Tensor, split_sizes: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
    """Pieces of the given sizes along a dimension."""
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
def square(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """x * x."""
def squeeze(input: Tensor, dim: _int | Sequence[_int] | None = None) -> Tensor:
    """Drop the dimensions of size 1, or only those of them that are named."""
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
def swapaxes(input: Tensor, axis0: _int, axis1: _int) -> Tensor:
    """Exchange two dimensions."""
def swapdims(input: Tensor, dim0: _int, dim1: _int) -> Tensor:
    """Exchange two dimensions."""
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
def take(input: Tensor, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The elements at indices into the flattened tensor."""
def take_along_dim(input: Tensor, indices: Tensor, dim: _int | None = None, *, out: Tensor | None = None) -> Tensor:
    """`gather` with broadcasting, as suits the result of `argsort`. With no dimension, both are flattened."""
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The tangent of each element, in radians."""
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
@overload
def tile(input: Tensor, dims: Sequence[_int], *, out: Tensor | None = None) -> Tensor:
    """`repeat`, where leading counts of 1 may be left out."""
@overload
def tile(input: Tensor, *dims: _int, out: Tensor | None = None) -> Tensor:
    """`repeat`, where leading counts of 1 may be left out."""
def topk(input: Tensor, k: _int, dim: _int = -1, largest: _bool = True, sorted: _bool = True, *, out: Sequence[Tensor] | None = None) -> ValuesAndIndices:
    """The `k` largest or smallest elements along a dimension, and their indices: the start of what `sort` gives."""
def transpose(input: Tensor, dim0: _int, dim1: _int) -> Tensor:
    """Exchange two dimensions."""
def tril(input: Tensor, diagonal: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
def triu(input: Tensor, diagonal: _int = 0, *, out: Tensor | None = None) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
def true_divide(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x / y, which is a float even for integers."""
def trunc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded towards zero."""
uint16: DType
uint32: DType
uint64: DType
uint8: DType
def unbind(input: Tensor, dim: _int = 0) -> tuple[Tensor, ...]:
    """Every slice along a dimension, without that dimension."""
def unflatten(input: Tensor, dim: _int, sizes: Sequence[_int]) -> Tensor:
    """Split a dimension into several. One size may be -1."""
def unsqueeze(input: Tensor, dim: _int) -> Tensor:
    """Insert a dimension of size 1."""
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
def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join tensors along their first dimension, with vectors as rows."""
@overload
def where(condition: Tensor, input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """`self` where the condition holds, and `other` elsewhere."""
@overload
def where(condition: Tensor) -> tuple[Tensor, ...]:
    """The same as `nonzero(condition, as_tuple=True)`."""
def xlogy(input: Tensor | _float, other: Tensor | _float, *, out: Tensor | None = None) -> Tensor:
    """x * log(y), which is 0 where x is 0 unless y is NaN."""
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
