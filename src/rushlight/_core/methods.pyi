# Written by tools/generate_stubs.py. Do not edit; run `make stubs`.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, override"

from builtins import bool as _bool, float as _float, int as _int, type as _type
from collections.abc import Callable, Iterable, Iterator, Sequence
from numpy import dtype, ndarray, number
from rushlight._core.device import Device, MemoryFormat, StorageLayout
from rushlight._core.dtypes import DType
from rushlight._core.generator import Generator
from rushlight._core.hook_tables import RemovableHandle
from rushlight._core.tensor import Tensor
from rushlight.autograd._nodes import GraphNode
from typing import Any, NamedTuple, Self, TypeVar, overload

_Member = TypeVar("_Member")

QUERIES: list[str]

def method(member: _Member) -> _Member: ...
def query(member: _Member) -> _Member: ...
def unhooked_method(member: _Member) -> _Member: ...
def wrapped(member: Any, wrap: Any, name: str) -> Any: ...

class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor

class Methods:
    def __new__(cls, *arguments: Any, device: Any = None) -> Self: ...
    @property
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix."""
    @property
    def T(self) -> Tensor:
        """A view with the dimensions in reverse order."""
    def __abs__(self) -> Tensor:
        """|x|."""
    def __add__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x + y."""
    def __and__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x & y."""
    def __array__(self, dtype: Any = None, copy: _bool | None = None) -> ndarray[Any, dtype[Any]]: ...
    def __array_wrap__(self, array: ndarray[Any, dtype[Any]], context: object = None, return_scalar: _bool = False) -> Tensor: ...
    def __bool__(self) -> _bool: ...
    def __complex__(self) -> complex: ...
    def __contains__(self, element: Tensor | _float) -> _bool: ...
    def __deepcopy__(self, memo: dict[_int, Any]) -> Tensor: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[_int, _int]: ...
    def __eq__(self, other: object) -> Tensor:
        """Compare element by element."""
    def __float__(self) -> _float: ...
    def __floordiv__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x // y: the quotient rounded down."""
    def __format__(self, format_spec: str) -> str: ...
    def __ge__(self, other: object) -> Tensor:
        """Compare element by element."""
    def __getitem__(self, key: Any) -> Tensor: ...
    def __gt__(self, other: object) -> Tensor:
        """Compare element by element."""
    def __iadd__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `add`."""
    def __iand__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `bitwise_and`."""
    def __ifloordiv__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `floor_divide`."""
    def __ilshift__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `bitwise_left_shift`."""
    def __imod__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `remainder`."""
    def __imul__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `mul`."""
    def __index__(self) -> _int: ...
    def __int__(self) -> _int: ...
    def __invert__(self) -> Tensor:
        """~x."""
    def __ior__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `bitwise_or`."""
    def __ipow__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `pow`."""
    def __irshift__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `bitwise_right_shift`."""
    def __isub__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `sub`."""
    def __iter__(self) -> Iterator[Tensor]: ...
    def __itruediv__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `div`."""
    def __ixor__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """In-place form of `bitwise_xor`."""
    def __le__(self, other: object) -> Tensor:
        """Compare element by element."""
    def __lshift__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x << y. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    def __lt__(self, other: object) -> Tensor:
        """Compare element by element."""
    def __matmul__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
    def __mod__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x % y, which has the sign of y."""
    def __mul__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x * y."""
    def __ne__(self, other: object) -> Tensor:
        """Compare element by element."""
    def __neg__(self) -> Tensor:
        """-x."""
    def __or__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x | y."""
    def __pos__(self) -> Tensor:
        """The tensor itself."""
    def __pow__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """`self` to the power of `exponent`."""
    def __radd__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x + y."""
    def __rand__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x & y."""
    def __rdiv__(self, other: Tensor | _float) -> Tensor: ...
    def __reduce_ex__(self, protocol: _int) -> tuple[Any, ...]: ...
    def __repr__(self) -> str: ...
    def __reversed__(self) -> Tensor: ...
    def __rfloordiv__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x // y: the quotient rounded down."""
    def __rlshift__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x << y. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    def __rmatmul__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
    def __rmod__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x % y, which has the sign of y."""
    def __rmul__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x * y."""
    def __ror__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x | y."""
    def __rpow__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """`self` to the power of `exponent`."""
    def __rrshift__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x >> y, keeping the sign. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    def __rshift__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x >> y, keeping the sign. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    def __rsub__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x - y."""
    def __rtruediv__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x / y, which is a float even for integers."""
    def __rxor__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x ^ y."""
    def __setitem__(self, key: Any, value: Any) -> None: ...
    def __setstate__(self, state: Any) -> None:
        """Take pickled attributes. Before 0.4, PyTorch pickled (data, grad, hooks, requires_grad, volatile)."""
    def __sub__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x - y."""
    def __truediv__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x / y, which is a float even for integers."""
    def __xor__(self, other: Tensor | _float | number | ndarray) -> Tensor:
        """x ^ y."""
    def _coalesced_(self, coalesced: _bool) -> Tensor:
        """Declare whether a COO tensor is coalesced."""
    def _indices(self) -> Tensor:
        """`indices`, whether or not the tensor is coalesced."""
    def _nnz(self) -> _int:
        """The number of entries that a sparse tensor stores."""
    def _values(self) -> Tensor:
        """`values` without history, whether or not the tensor is coalesced."""
    def abs(self) -> Tensor:
        """|x|."""
    def abs_(self) -> Self:
        """In-place form of `abs`."""
    def absolute(self) -> Tensor:
        """|x|."""
    def absolute_(self) -> Self:
        """In-place form of `abs`."""
    def acos(self) -> Tensor:
        """The inverse cosine of each element."""
    def acos_(self) -> Self:
        """In-place form of `acos`."""
    def acosh(self) -> Tensor:
        """The inverse hyperbolic cosine of each element."""
    def acosh_(self) -> Self:
        """In-place form of `acosh`."""
    @overload
    def add(self, other: Tensor | _float) -> Tensor:
        """x + y."""
    @overload
    def add(self, other: Tensor | _float, *, alpha: _float | Tensor) -> Tensor:
        """x + alpha * y."""
    @overload
    def add_(self, other: Tensor | _float) -> Self:
        """In-place form of `add`."""
    @overload
    def add_(self, other: Tensor | _float, *, alpha: _float | Tensor) -> Self:
        """In-place form of `add`."""
    def addbmm(self, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Tensor:
        """beta * self + alpha * bmm(batch1, batch2).sum(0)."""
    def addbmm_(self, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Self:
        """In-place form of `addbmm`."""
    def addcdiv(self, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1) -> Tensor:
        """x + value * tensor1 / tensor2."""
    def addcdiv_(self, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1) -> Self:
        """In-place form of `addcdiv`."""
    def addcmul(self, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1) -> Tensor:
        """x + value * tensor1 * tensor2."""
    def addcmul_(self, tensor1: Tensor, tensor2: Tensor, *, value: _float | Tensor = 1) -> Self:
        """In-place form of `addcmul`."""
    def addmm(self, mat1: Tensor, mat2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Tensor:
        """beta * self + alpha * mm(mat1, mat2)."""
    def addmm_(self, mat1: Tensor, mat2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Self:
        """In-place form of `addmm`."""
    def addmv(self, mat: Tensor, vec: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Tensor:
        """beta * self + alpha * mv(mat, vec)."""
    def addmv_(self, mat: Tensor, vec: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Self:
        """In-place form of `addmv`."""
    def addr(self, vec1: Tensor, vec2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Tensor:
        """beta * self + alpha * outer(vec1, vec2)."""
    def addr_(self, vec1: Tensor, vec2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Self:
        """In-place form of `addr`."""
    def adjoint(self) -> Tensor:
        """The conjugate transpose of each matrix."""
    def all(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False) -> Tensor:
        """Whether no element is zero."""
    def allclose(self, other: Tensor, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False) -> _bool:
        """Whether `isclose` holds for every element."""
    def amax(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False) -> Tensor:
        """The largest element over some dimensions, by default all. Ties share the gradient."""
    def amin(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False) -> Tensor:
        """The smallest element over some dimensions, by default all. Ties share the gradient."""
    def aminmax(self, *, dim: _int | None = None, keepdim: _bool = False) -> tuple[Tensor, Tensor]:
        """The smallest and the largest element along a dimension, or overall. Ties share the gradient."""
    def angle(self) -> Tensor:
        """The angle from the positive real axis, in [-pi, pi]."""
    def any(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False) -> Tensor:
        """Whether any element is not zero."""
    def apply_(self, callable: Callable[[Any], Any]) -> Tensor:
        """Replace each element by what a Python function gives for it."""
    def arccos(self) -> Tensor:
        """The inverse cosine of each element."""
    def arccos_(self) -> Self:
        """In-place form of `acos`."""
    def arccosh(self) -> Tensor:
        """The inverse hyperbolic cosine of each element."""
    def arccosh_(self) -> Self:
        """In-place form of `acosh`."""
    def arcsin(self) -> Tensor:
        """The inverse sine of each element."""
    def arcsin_(self) -> Self:
        """In-place form of `asin`."""
    def arcsinh(self) -> Tensor:
        """The inverse hyperbolic sine of each element."""
    def arcsinh_(self) -> Self:
        """In-place form of `asinh`."""
    def arctan(self) -> Tensor:
        """The inverse tangent of each element."""
    def arctan2(self, other: Tensor | _float) -> Tensor:
        """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
    def arctan2_(self, other: Tensor | _float) -> Self:
        """In-place form of `atan2`."""
    def arctan_(self) -> Self:
        """In-place form of `atan`."""
    def arctanh(self) -> Tensor:
        """The inverse hyperbolic tangent of each element."""
    def arctanh_(self) -> Self:
        """In-place form of `atanh`."""
    def argmax(self, dim: _int | None = None, keepdim: _bool = False) -> Tensor:
        """The index of the first largest element along a dimension, or in the flattened tensor."""
    def argmin(self, dim: _int | None = None, keepdim: _bool = False) -> Tensor:
        """The index of the first smallest element along a dimension, or in the flattened tensor."""
    def argsort(self, dim: _int = -1, descending: _bool = False, *, stable: _bool = False) -> Tensor:
        """The indices that sort a dimension. Equal elements keep their order if `stable`."""
    def argwhere(self) -> Tensor:
        """A row of indices for each element that is not zero."""
    def as_strided(self, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None) -> Tensor:
        """A view of the tensor's storage with any shape and strides, by default from the tensor's first element."""
    def as_strided_(self, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None) -> Self:
        """In-place form of `as_strided`."""
    def as_strided_scatter(self, src: Tensor, size: Sequence[_int], stride: Sequence[_int], storage_offset: _int | None = None) -> Tensor:
        """A copy with `src` in the part that `as_strided` shows."""
    def as_subclass(self, cls: _type[Tensor]) -> Tensor:
        """An alias of another class, which keeps the history."""
    def asin(self) -> Tensor:
        """The inverse sine of each element."""
    def asin_(self) -> Self:
        """In-place form of `asin`."""
    def asinh(self) -> Tensor:
        """The inverse hyperbolic sine of each element."""
    def asinh_(self) -> Self:
        """In-place form of `asinh`."""
    def atan(self) -> Tensor:
        """The inverse tangent of each element."""
    def atan2(self, other: Tensor | _float) -> Tensor:
        """The angle, in [-pi, pi], of the point whose height is `self` and whose abscissa is `other`."""
    def atan2_(self, other: Tensor | _float) -> Self:
        """In-place form of `atan2`."""
    def atan_(self) -> Self:
        """In-place form of `atan`."""
    def atanh(self) -> Tensor:
        """The inverse hyperbolic tangent of each element."""
    def atanh_(self) -> Self:
        """In-place form of `atanh`."""
    def attach_grad(self, grad_req: str = 'write') -> None:
        """Make this tensor a leaf, dropping any history, with a buffer of zeros as its `.grad`."""
    def backward(self, gradient: Tensor | None = None, retain_graph: _bool | None = None, create_graph: _bool = False, inputs: Tensor | Iterable[Tensor] | None = None) -> None:
        """Add this tensor's gradient to `.grad` of each leaf that it depends on."""
    def baddbmm(self, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Tensor:
        """beta * self + alpha * bmm(batch1, batch2)."""
    def baddbmm_(self, batch1: Tensor, batch2: Tensor, *, beta: _float | Tensor = 1, alpha: _float | Tensor = 1) -> Self:
        """In-place form of `baddbmm`."""
    def bernoulli(self, p: _float | None = None, *, generator: Generator | None = None) -> Tensor:
        """Ones with the probability in each element, or with probability `p` if it is given, and otherwise zeros."""
    def bernoulli_(self, p: Tensor | _float = 0.5, *, generator: Generator | None = None) -> Self:
        """Fill with ones with probability `p`, a number or a tensor, and otherwise with zeros."""
    def bfloat16(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in bfloat16, or itself if it has that dtype."""
    def bincount(self, weights: Tensor | None = None, minlength: _int = 0) -> Tensor:
        """How often each integer from 0 to the largest occurs, or the sum of its weights."""
    def bitwise_and(self, other: Tensor | _float) -> Tensor:
        """x & y."""
    def bitwise_and_(self, other: Tensor | _float) -> Self:
        """In-place form of `bitwise_and`."""
    def bitwise_left_shift(self, other: Tensor | _float) -> Tensor:
        """x << y. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    def bitwise_left_shift_(self, other: Tensor | _float) -> Self:
        """In-place form of `bitwise_left_shift`."""
    def bitwise_not(self) -> Tensor:
        """~x."""
    def bitwise_not_(self) -> Self:
        """In-place form of `bitwise_not`."""
    def bitwise_or(self, other: Tensor | _float) -> Tensor:
        """x | y."""
    def bitwise_or_(self, other: Tensor | _float) -> Self:
        """In-place form of `bitwise_or`."""
    def bitwise_right_shift(self, other: Tensor | _float) -> Tensor:
        """x >> y, keeping the sign. A shift that is negative, or of the dtype's width or more, shifts every bit out."""
    def bitwise_right_shift_(self, other: Tensor | _float) -> Self:
        """In-place form of `bitwise_right_shift`."""
    def bitwise_xor(self, other: Tensor | _float) -> Tensor:
        """x ^ y."""
    def bitwise_xor_(self, other: Tensor | _float) -> Self:
        """In-place form of `bitwise_xor`."""
    def bmm(self, mat2: Tensor) -> Tensor:
        """The products of two equally long batches of matrices."""
    def bool(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in bool, or itself if it has that dtype."""
    @overload
    def broadcast_to(self, size: Sequence[_int]) -> Tensor:
        """The same as `expand`."""
    @overload
    def broadcast_to(self, *size: _int) -> Tensor:
        """The same as `expand`."""
    def byte(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in uint8, or itself if it has that dtype."""
    def cauchy_(self, median: _float = 0, sigma: _float = 1, *, generator: Generator | None = None) -> Self:
        """Fill with numbers drawn from a Cauchy distribution."""
    def ccol_indices(self) -> Tensor:
        """Where the entries of each column of a CSC matrix start, and those of the last end."""
    def cdouble(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in complex128, or itself if it has that dtype."""
    def ceil(self) -> Tensor:
        """Each element rounded up."""
    def ceil_(self) -> Self:
        """In-place form of `ceil`."""
    def cfloat(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in complex64, or itself if it has that dtype."""
    def char(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in int8, or itself if it has that dtype."""
    def cholesky(self, upper: _bool = False) -> Tensor:
        """The lower triangular L for which L @ L.mT is a symmetric positive-definite matrix, or L.mT if `upper`."""
    def cholesky_inverse(self, upper: _bool = False) -> Tensor:
        """The inverse of a matrix, given its Cholesky factor."""
    def cholesky_solve(self, input2: Tensor, upper: _bool = False) -> Tensor:
        """The X for which A @ X is the first argument, given the Cholesky factor of A."""
    def chunk(self, chunks: _int, dim: _int = 0) -> tuple[Tensor, ...]:
        """At most `chunks` pieces of one size along a dimension. The last may be shorter."""
    def clamp(self, min: Tensor | _float | None = None, max: Tensor | _float | None = None) -> Tensor:
        """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
    def clamp_(self, min: Tensor | _float | None = None, max: Tensor | _float | None = None) -> Self:
        """In-place form of `clamp`."""
    def clamp_max(self, max: Tensor | _float) -> Tensor:
        """Each element lowered to `max` if it is higher."""
    def clamp_max_(self, max: Tensor | _float) -> Self:
        """In-place form of `clamp_max`."""
    def clamp_min(self, min: Tensor | _float) -> Tensor:
        """Each element raised to `min` if it is lower."""
    def clamp_min_(self, min: Tensor | _float) -> Self:
        """In-place form of `clamp_min`."""
    def clip(self, min: Tensor | _float | None = None, max: Tensor | _float | None = None) -> Tensor:
        """Each element raised to `min` if it is lower, and then lowered to `max` if it is higher."""
    def clip_(self, min: Tensor | _float | None = None, max: Tensor | _float | None = None) -> Self:
        """In-place form of `clamp`."""
    def clone(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """A copy in memory of its own."""
    def coalesce(self) -> Tensor:
        """The COO tensor with its entries in order, and those in one place added up."""
    def col_indices(self) -> Tensor:
        """The column of each entry of a CSR matrix."""
    def combinations(self, r: _int = 2, with_replacement: _bool = False) -> Tensor:
        """A row for each choice of `r` of a vector's elements, in the order of `itertools.combinations`."""
    def conj(self) -> Tensor:
        """A view of the complex conjugate. A real tensor is its own."""
    def conj_physical(self) -> Tensor:
        """The complex conjugate, in memory of its own. A real tensor is its own."""
    def conj_physical_(self) -> Self:
        """In-place form of `conj_physical`."""
    def contiguous(self, *, memory_format: MemoryFormat = ...) -> Tensor:
        """The tensor itself if it `is_contiguous`, or else a copy that is."""
    def copy_(self, src: Tensor | _float, non_blocking: _bool = False) -> Self:
        """Overwrite the elements with those of `src`, broadcast and cast."""
    def copysign(self, other: Tensor | _float) -> Tensor:
        """The magnitude of x with the sign of y."""
    def copysign_(self, other: Tensor | _float) -> Self:
        """In-place form of `copysign`."""
    def corrcoef(self) -> Tensor:
        """Pearson's correlation of each two rows, whose columns are observations."""
    def cos(self) -> Tensor:
        """The cosine of each element, in radians."""
    def cos_(self) -> Self:
        """In-place form of `cos`."""
    def cosh(self) -> Tensor:
        """The hyperbolic cosine of each element."""
    def cosh_(self) -> Self:
        """In-place form of `cosh`."""
    def count_nonzero(self, dim: _int | Sequence[_int] | None = None) -> Tensor:
        """How many elements are not zero."""
    def cov(self, *, correction: _int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None) -> Tensor:
        """The covariance of each two rows, whose columns are observations.

        `fweights` says how often each was made, and `aweights` how much it counts for."""
    def cpu(self, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor on the CPU, which is itself if it is there."""
    def cross(self, other: Tensor, dim: _int | None = None) -> Tensor:
        """The cross product of vectors that lie along a dimension, by default the first of size 3."""
    def crow_indices(self) -> Tensor:
        """Where the entries of each row of a CSR matrix start, and those of the last end."""
    def cuda(self, device: object = None, non_blocking: _bool = False) -> Tensor:
        """The same as `to('cuda')`, which needs a back end for that device."""
    def cummax(self, dim: _int) -> ValuesAndIndices:
        """The largest element so far along a dimension, and its last index so far."""
    def cummin(self, dim: _int) -> ValuesAndIndices:
        """The smallest element so far along a dimension, and its last index so far."""
    def cumprod(self, dim: _int, *, dtype: DType | None = None) -> Tensor:
        """The running product along a dimension. Integers and bools multiply in int64."""
    def cumprod_(self, dim: _int, *, dtype: DType | None = None) -> Self:
        """In-place form of `cumprod`."""
    def cumsum(self, dim: _int, *, dtype: DType | None = None) -> Tensor:
        """The running sum along a dimension. Integers and bools add up in int64."""
    def cumsum_(self, dim: _int, *, dtype: DType | None = None) -> Self:
        """In-place form of `cumsum`."""
    @property
    def data(self) -> Tensor:
        """An alias that autograd knows nothing of: writes to it are neither recorded nor detected."""
    @data.setter
    def data(self, data: Tensor) -> None: ...
    def data_ptr(self) -> _int:
        """The address of the first element, or 0 if there is none."""
    def deg2rad(self) -> Tensor:
        """Degrees as radians."""
    def deg2rad_(self) -> Self:
        """In-place form of `deg2rad`."""
    def dense_dim(self) -> _int:
        """The number of dimensions after the sparse ones."""
    def dequantize(self) -> Tensor:
        """The tensor in float32. No tensor is quantized here, not even a quantized layer's `weight()`."""
    def det(self) -> Tensor:
        """The determinant of each matrix."""
    def detach(self) -> Tensor:
        """An alias with no history."""
    def detach_(self) -> Tensor:
        """Drop this tensor's history, making it a leaf."""
    def diag(self, diagonal: _int = 0) -> Tensor:
        """The matrix with a vector on a diagonal, or a copy of a diagonal of a matrix."""
    def diag_embed(self, offset: _int = 0, dim1: _int = -2, dim2: _int = -1) -> Tensor:
        """Matrices of zeros, over `dim1` and `dim2`, with the last dimension on a diagonal."""
    def diagflat(self, offset: _int = 0) -> Tensor:
        """The matrix with all the elements on a diagonal."""
    def diagonal(self, offset: _int = 0, dim1: _int = 0, dim2: _int = 1) -> Tensor:
        """The diagonal of two dimensions, as a new last one. A positive offset is above the main diagonal."""
    def diagonal_scatter(self, src: Tensor, offset: _int = 0, dim1: _int = 0, dim2: _int = 1) -> Tensor:
        """A copy with `src` in the part that the view `diagonal` shows."""
    def diff(self, n: _int = 1, dim: _int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
        """Each element less the one before it along a dimension, `n` times over, once the ends are joined on."""
    def digamma(self) -> Tensor:
        """The derivative of `lgamma`."""
    def digamma_(self) -> Self:
        """In-place form of `digamma`."""
    def dim_order(self) -> tuple[_int, ...]:
        """The dimensions from outermost in memory to innermost."""
    def dist(self, other: Tensor, p: _float | Tensor = 2) -> Tensor:
        """The norm of order `p` of the difference."""
    @overload
    def div(self, other: Tensor | _float) -> Tensor:
        """x / y, which is a float even for integers."""
    @overload
    def div(self, other: Tensor | _float, *, rounding_mode: str | None) -> Tensor:
        """x / y, rounded down for 'floor' and towards zero for 'trunc'."""
    @overload
    def div_(self, other: Tensor | _float) -> Self:
        """In-place form of `div`."""
    @overload
    def div_(self, other: Tensor | _float, *, rounding_mode: str | None) -> Self:
        """In-place form of `div`."""
    @overload
    def divide(self, other: Tensor | _float) -> Tensor:
        """x / y, which is a float even for integers."""
    @overload
    def divide(self, other: Tensor | _float, *, rounding_mode: str | None) -> Tensor:
        """x / y, rounded down for 'floor' and towards zero for 'trunc'."""
    @overload
    def divide_(self, other: Tensor | _float) -> Self:
        """In-place form of `div`."""
    @overload
    def divide_(self, other: Tensor | _float, *, rounding_mode: str | None) -> Self:
        """In-place form of `div`."""
    def dot(self, tensor: Tensor) -> Tensor:
        """The inner product of two vectors."""
    def double(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in float64, or itself if it has that dtype."""
    @overload
    def dsplit(self, sections: _int) -> tuple[Tensor, ...]:
        """Equal views along dimension 2."""
    @overload
    def dsplit(self, indices: Sequence[_int]) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    @overload
    def dsplit(self, *indices: _int) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    def eq(self, other: Tensor | _float) -> Tensor:
        """x == y."""
    def eq_(self, other: Tensor | _float) -> Self:
        """In-place form of `eq`."""
    def equal(self, other: Tensor) -> _bool:
        """Whether the tensors have the same shape and elements."""
    def erf(self) -> Tensor:
        """The error function: 2 / sqrt(pi) times the integral of exp(-t^2) from 0 to x."""
    def erf_(self) -> Self:
        """In-place form of `erf`."""
    def erfc(self) -> Tensor:
        """1 - erf(x), accurate for large x."""
    def erfc_(self) -> Self:
        """In-place form of `erfc`."""
    def erfinv(self) -> Tensor:
        """The inverse of the error function."""
    def erfinv_(self) -> Self:
        """In-place form of `erfinv`."""
    def exp(self) -> Tensor:
        """e to the power of each element."""
    def exp2(self) -> Tensor:
        """2 to the power of each element."""
    def exp2_(self) -> Self:
        """In-place form of `exp2`."""
    def exp_(self) -> Self:
        """In-place form of `exp`."""
    @overload
    def expand(self, size: Sequence[_int]) -> Tensor:
        """Repeat dimensions of size 1, and add leading ones, without copying. A size of -1 stays as it is."""
    @overload
    def expand(self, *size: _int) -> Tensor:
        """Repeat dimensions of size 1, and add leading ones, without copying. A size of -1 stays as it is."""
    def expand_as(self, other: Tensor) -> Tensor:
        """Expand to the shape of `other`."""
    def expm1(self) -> Tensor:
        """exp(x) - 1, accurate for small x."""
    def expm1_(self) -> Self:
        """In-place form of `expm1`."""
    def exponential_(self, lambd: _float = 1, *, generator: Generator | None = None) -> Self:
        """Fill with numbers drawn from the exponential distribution of mean 1 / lambd."""
    def fill_(self, value: Tensor | _float) -> Self:
        """Set every element to `value`, a number or a tensor with no dimensions."""
    def fill_diagonal_(self, fill_value: _float | Tensor, wrap: _bool = False) -> Self:
        """Fill the main diagonal. With `wrap`, that of a tall matrix starts again after skipping a row."""
    def fix(self) -> Tensor:
        """Each element rounded towards zero."""
    def fix_(self) -> Self:
        """In-place form of `trunc`."""
    def flatten(self, start_dim: _int = 0, end_dim: _int = -1) -> Tensor:
        """Merge the dimensions from `start_dim` to `end_dim` into one."""
    @overload
    def flip(self, dims: Sequence[_int]) -> Tensor:
        """A copy with the elements of these dimensions in reverse order."""
    @overload
    def flip(self, *dims: _int) -> Tensor:
        """A copy with the elements of these dimensions in reverse order."""
    def fliplr(self) -> Tensor:
        """A copy with the columns in reverse order."""
    def flipud(self) -> Tensor:
        """A copy with the rows in reverse order."""
    def float(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in float32, or itself if it has that dtype."""
    def float_power(self, exponent: Tensor | _float) -> Tensor:
        """`pow` in float64, or in complex128."""
    def float_power_(self, exponent: Tensor | _float) -> Self:
        """In-place form of `float_power`."""
    def floor(self) -> Tensor:
        """Each element rounded down."""
    def floor_(self) -> Self:
        """In-place form of `floor`."""
    def floor_divide(self, other: Tensor | _float) -> Tensor:
        """x // y: the quotient rounded down."""
    def floor_divide_(self, other: Tensor | _float) -> Self:
        """In-place form of `floor_divide`."""
    def fmax(self, other: Tensor) -> Tensor:
        """The larger of x and y, where NaN loses to any number."""
    def fmin(self, other: Tensor) -> Tensor:
        """The smaller of x and y, where NaN loses to any number."""
    def fmod(self, other: Tensor | _float) -> Tensor:
        """The remainder of x / y that has the sign of x."""
    def fmod_(self, other: Tensor | _float) -> Self:
        """In-place form of `fmod`."""
    def frac(self) -> Tensor:
        """x - trunc(x)."""
    def frac_(self) -> Self:
        """In-place form of `frac`."""
    @property
    def fresh_grad(self) -> _bool:
        """Whether a backward pass has reached this tensor since the last optimizer step."""
    @fresh_grad.setter
    def fresh_grad(self, fresh: _bool) -> None: ...
    def frexp(self) -> tuple[Tensor, Tensor]:
        """The mantissa, of a magnitude in [0.5, 1), and the int32 exponent for which x = mantissa * 2 ** exponent."""
    def gather(self, dim: _int, index: Tensor, *, sparse_grad: _bool = False) -> Tensor:
        """For dim=0, out[i, j] = self[index[i, j], j], and likewise along other dimensions."""
    def gcd(self, other: Tensor | _float) -> Tensor:
        """The greatest common divisor, which is never negative."""
    def gcd_(self, other: Tensor | _float) -> Self:
        """In-place form of `gcd`."""
    def ge(self, other: Tensor | _float) -> Tensor:
        """x >= y."""
    def ge_(self, other: Tensor | _float) -> Self:
        """In-place form of `ge`."""
    def geometric_(self, p: _float, *, generator: Generator | None = None) -> Self:
        """Fill with the numbers of trials, each of probability `p`, up to and including the first success."""
    def geqrf(self) -> tuple[Tensor, Tensor]:
        """The QR factorisation as LAPACK keeps it: R with the reflections' vectors below it, and their scales."""
    def ger(self, vec2: Tensor) -> Tensor:
        """The matrix of the products of each element of one vector with each of another."""
    def get_device(self) -> _int:
        """The index of the tensor's device, or -1 if that has none."""
    @property
    def grad(self) -> Tensor | None:
        """What `backward` has accumulated, or None."""
    @grad.setter
    def grad(self, grad: Tensor | None = None) -> None: ...
    @grad.deleter
    def grad(self) -> None: ...
    @property
    def grad_fn(self) -> GraphNode | None:
        """The node of the tape that made this tensor."""
    @property
    def grad_req(self) -> str:
        """What a backward pass does to `.grad`: 'write' over it, 'add' to it, or nothing ('null').

        A leaf's request is 'null' exactly when it does not require grad. Setting that also drops `.grad`."""
    @grad_req.setter
    def grad_req(self, request: str) -> None: ...
    def greater(self, other: Tensor | _float) -> Tensor:
        """x > y."""
    def greater_(self, other: Tensor | _float) -> Self:
        """In-place form of `gt`."""
    def greater_equal(self, other: Tensor | _float) -> Tensor:
        """x >= y."""
    def greater_equal_(self, other: Tensor | _float) -> Self:
        """In-place form of `ge`."""
    def gt(self, other: Tensor | _float) -> Tensor:
        """x > y."""
    def gt_(self, other: Tensor | _float) -> Self:
        """In-place form of `gt`."""
    def half(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in float16, or itself if it has that dtype."""
    def hardshrink(self, lambd: _float | Tensor = 0.5) -> Tensor:
        """Zero within `lambd` of zero, and x beyond."""
    def heaviside(self, values: Tensor) -> Tensor:
        """1 where x is positive, `values` where it is zero, and otherwise 0."""
    def heaviside_(self, values: Tensor) -> Self:
        """In-place form of `heaviside`."""
    def histc(self, bins: _int = 100, min: _float | Tensor = 0, max: _float | Tensor = 0) -> Tensor:
        """How many elements fall in each of equal bins from `min` to `max`, or over them all if those two are equal."""
    @overload
    def histogram(self, bins: Tensor, *, weight: Tensor | None = None, density: _bool = False) -> tuple[Tensor, Tensor]:
        """The count or weight of the elements between each two edges, and the edges. The last bin includes its end."""
    @overload
    def histogram(self, bins: _int = 100, *, range: Sequence[_float] | None = None, weight: Tensor | None = None, density: _bool = False) -> tuple[Tensor, Tensor]:
        """The same with equal bins over a range, by default that of the elements."""
    @overload
    def hsplit(self, sections: _int) -> tuple[Tensor, ...]:
        """Equal views along dimension 1, or along a vector."""
    @overload
    def hsplit(self, indices: Sequence[_int]) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    @overload
    def hsplit(self, *indices: _int) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    def hypot(self, other: Tensor | _float) -> Tensor:
        """sqrt(x^2 + y^2)."""
    def hypot_(self, other: Tensor | _float) -> Self:
        """In-place form of `hypot`."""
    def i0(self) -> Tensor:
        """The modified Bessel function of the first kind, of order 0."""
    def i0_(self) -> Self:
        """In-place form of `i0`."""
    def igamma(self, other: Tensor | _float) -> Tensor:
        """The integral of t^(a - 1) exp(-t) / gamma(a) from 0 to x, where a is `self`. Only x can have a gradient."""
    def igamma_(self, other: Tensor | _float) -> Self:
        """In-place form of `igamma`."""
    def igammac(self, other: Tensor | _float) -> Tensor:
        """1 - igamma(a, x), accurate for large x."""
    def igammac_(self, other: Tensor | _float) -> Self:
        """In-place form of `igammac`."""
    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts of a complex tensor."""
    @imag.setter
    def imag(self, values: Tensor | _float) -> None: ...
    def index_add(self, dim: _int, index: Tensor, source: Tensor, *, alpha: _float | Tensor = 1) -> Tensor:
        """A copy with alpha times each slice of `source` along a dimension added to the slice that `index` names."""
    def index_add_(self, dim: _int, index: Tensor, source: Tensor, *, alpha: _float | Tensor = 1) -> Self:
        """In-place form of `index_add`."""
    def index_copy(self, dim: _int, index: Tensor, source: Tensor) -> Tensor:
        """A copy with each slice of `source` along a dimension in place of the slice that `index` names."""
    def index_copy_(self, dim: _int, index: Tensor, source: Tensor) -> Self:
        """In-place form of `index_copy`."""
    @overload
    def index_fill(self, dim: _int, index: Tensor, value: Tensor) -> Tensor:
        """A copy with a value throughout the slices of a dimension that `index` names."""
    @overload
    def index_fill(self, dim: _int, index: Tensor, value: _float | Tensor) -> Tensor:
        """The same with a number."""
    @overload
    def index_fill_(self, dim: _int, index: Tensor, value: Tensor) -> Self:
        """In-place form of `index_fill`."""
    @overload
    def index_fill_(self, dim: _int, index: Tensor, value: _float | Tensor) -> Self:
        """In-place form of `index_fill`."""
    def index_put(self, indices: Sequence[Tensor | None], values: Tensor, accumulate: _bool = False) -> Tensor:
        """A copy with `out[indices] = values`, or with the values added there. An index of None is a whole dimension."""
    def index_put_(self, indices: Sequence[Tensor | None], values: Tensor, accumulate: _bool = False) -> Self:
        """In-place form of `index_put`."""
    def index_reduce(self, dim: _int, index: Tensor, source: Tensor, reduce: str, *, include_self: _bool = True) -> Tensor:
        """`index_add`, where all that goes to one slice is reduced by 'prod', 'mean', 'amax' or 'amin'."""
    def index_reduce_(self, dim: _int, index: Tensor, source: Tensor, reduce: str, *, include_self: _bool = True) -> Self:
        """In-place form of `index_reduce`."""
    def index_select(self, dim: _int, index: Tensor) -> Tensor:
        """The slices of a dimension at a vector of indices."""
    def indices(self) -> Tensor:
        """Those of a coalesced COO tensor, with a row for each sparse dimension and a column for each entry."""
    def inner(self, other: Tensor) -> Tensor:
        """Sum products over the last dimension of each. A tensor with no dimensions just multiplies the other."""
    def int(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in int32, or itself if it has that dtype."""
    def inverse(self) -> Tensor:
        """The inverse of each matrix."""
    def is_coalesced(self) -> _bool:
        """Whether the entries of a COO tensor are known to be in order, with no two in one place."""
    def is_complex(self) -> _bool:
        """Whether the dtype is a complex one."""
    def is_conj(self) -> _bool:
        """Whether it is a view that conjugates the complex numbers in its memory."""
    def is_contiguous(self, *, memory_format: MemoryFormat = ...) -> _bool:
        """Whether the elements lie without gaps in the given order, by default row-major."""
    @property
    def is_cpu(self) -> _bool:
        """Whether the tensor is on the CPU."""
    @property
    def is_cuda(self) -> _bool:
        """Whether the tensor is on an NVIDIA GPU."""
    def is_floating_point(self) -> _bool:
        """Whether the dtype is a floating-point one."""
    def is_inference(self) -> _bool:
        """Whether `inference_mode` made the tensor unfit for autograd. It does so to none here."""
    @property
    def is_leaf(self) -> _bool:
        """Whether the tensor has no history."""
    @property
    def is_meta(self) -> _bool:
        """Whether the tensor is without values, on the meta device."""
    @property
    def is_mkldnn(self) -> _bool:
        """Whether the tensor is in oneDNN's layout."""
    @property
    def is_mps(self) -> _bool:
        """Whether the tensor is on an Apple GPU."""
    def is_neg(self) -> _bool:
        """Whether it is a view that negates numbers in its memory, as `z.conj().imag` does."""
    @property
    def is_nested(self) -> _bool:
        """Whether the tensor is a list of tensors of different shapes."""
    def is_nonzero(self) -> _bool:
        """Whether the only element is not zero."""
    def is_pinned(self, device: Any = None) -> _bool:
        """Whether the memory is pinned for a GPU. None here is."""
    @property
    def is_quantized(self) -> _bool:
        """Whether the tensor is quantized."""
    def is_same_size(self, other: Tensor) -> _bool:
        """Whether the shapes are equal."""
    def is_set_to(self, tensor: Tensor) -> _bool:
        """Whether the two see the same memory in the same way."""
    def is_shared(self) -> _bool:
        """Whether the storage is in shared memory, after `share_memory_` or being sent to another process."""
    def is_signed(self) -> _bool:
        """Whether the dtype has negative numbers."""
    @property
    def is_sparse_csr(self) -> _bool:
        """Whether the layout is `sparse_csr`."""
    @property
    def is_xla(self) -> _bool:
        """Whether the tensor is on an XLA device."""
    @property
    def is_xpu(self) -> _bool:
        """Whether the tensor is on an Intel GPU."""
    def isclose(self, other: Tensor, rtol: _float = 1e-05, atol: _float = 1e-08, equal_nan: _bool = False) -> Tensor:
        """Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself."""
    def isfinite(self) -> Tensor:
        """Whether each element is neither infinite nor NaN."""
    def isinf(self) -> Tensor:
        """Whether each element is infinite."""
    def isnan(self) -> Tensor:
        """Whether each element is NaN."""
    def isneginf(self) -> Tensor:
        """Whether each element is negative infinity."""
    def isposinf(self) -> Tensor:
        """Whether each element is positive infinity."""
    def isreal(self) -> Tensor:
        """Whether each element has no imaginary part."""
    def istft(self, n_fft: _int, hop_length: _int | None = None, win_length: _int | None = None, window: Tensor | None = None, center: _bool = True, normalized: _bool = False, onesided: _bool | None = None, length: _int | None = None, return_complex: _bool = False) -> Tensor:
        """The signal whose `stft` is nearest to the given one, cut off or padded with zeros to `length`."""
    def item(self) -> Any:
        """The only element, as a Python number."""
    @property
    def itemsize(self) -> _int:
        """The bytes in one element."""
    def kron(self, other: Tensor) -> Tensor:
        """The Kronecker product: a block for each element of the first tensor, which is that times the second."""
    def kthvalue(self, k: _int, dim: _int = -1, keepdim: _bool = False) -> ValuesAndIndices:
        """The kth smallest element along a dimension, counting from 1, and its index."""
    def lcm(self, other: Tensor) -> Tensor:
        """The least common multiple, which is never negative."""
    def lcm_(self, other: Tensor) -> Self:
        """In-place form of `lcm`."""
    def ldexp(self, other: Tensor) -> Tensor:
        """x * 2 ** other."""
    def ldexp_(self, other: Tensor) -> Self:
        """In-place form of `ldexp`."""
    def le(self, other: Tensor | _float) -> Tensor:
        """x <= y."""
    def le_(self, other: Tensor | _float) -> Self:
        """In-place form of `le`."""
    def lerp(self, end: Tensor | _float, weight: Tensor | _float) -> Tensor:
        """x + weight * (end - x), which is exact at weights of 0 and 1."""
    def lerp_(self, end: Tensor | _float, weight: Tensor | _float) -> Self:
        """In-place form of `lerp`."""
    def less(self, other: Tensor | _float) -> Tensor:
        """x < y."""
    def less_(self, other: Tensor | _float) -> Self:
        """In-place form of `lt`."""
    def less_equal(self, other: Tensor | _float) -> Tensor:
        """x <= y."""
    def less_equal_(self, other: Tensor | _float) -> Self:
        """In-place form of `le`."""
    def lgamma(self) -> Tensor:
        """The logarithm of the magnitude of the gamma function."""
    def lgamma_(self) -> Self:
        """In-place form of `lgamma`."""
    def log(self) -> Tensor:
        """The natural logarithm of each element."""
    def log10(self) -> Tensor:
        """The logarithm to base 10 of each element."""
    def log10_(self) -> Self:
        """In-place form of `log10`."""
    def log1p(self) -> Tensor:
        """log(1 + x), accurate for small x."""
    def log1p_(self) -> Self:
        """In-place form of `log1p`."""
    def log2(self) -> Tensor:
        """The logarithm to base 2 of each element."""
    def log2_(self) -> Self:
        """In-place form of `log2`."""
    def log_(self) -> Self:
        """In-place form of `log`."""
    def log_normal_(self, mean: _float = 1, std: _float = 2, *, generator: Generator | None = None) -> Self:
        """Fill with numbers whose logarithms are drawn from a normal distribution."""
    def log_softmax(self, dim: _int, dtype: DType | None = None) -> Tensor:
        """The logarithm of `softmax`, accurate however small the probability is."""
    def logaddexp(self, other: Tensor | _float) -> Tensor:
        """log(exp(x) + exp(y)), without overflow."""
    def logaddexp2(self, other: Tensor) -> Tensor:
        """log2(2^x + 2^y), without overflow."""
    def logcumsumexp(self, dim: _int) -> Tensor:
        """log(cumsum(exp(x))) along a dimension, without overflow."""
    def logdet(self) -> Tensor:
        """The logarithm of each determinant, which is NaN for a negative one."""
    def logical_and(self, other: Tensor) -> Tensor:
        """Whether both are nonzero."""
    def logical_and_(self, other: Tensor) -> Self:
        """In-place form of `logical_and`."""
    def logical_not(self) -> Tensor:
        """Whether each element is zero."""
    def logical_not_(self) -> Self:
        """In-place form of `logical_not`."""
    def logical_or(self, other: Tensor) -> Tensor:
        """Whether either is nonzero."""
    def logical_or_(self, other: Tensor) -> Self:
        """In-place form of `logical_or`."""
    def logical_xor(self, other: Tensor) -> Tensor:
        """Whether exactly one is nonzero."""
    def logical_xor_(self, other: Tensor) -> Self:
        """In-place form of `logical_xor`."""
    def logit(self, eps: _float | None = None) -> Tensor:
        """log(x / (1 - x)), the inverse of the sigmoid. With `eps`, x is first clamped to [eps, 1 - eps]."""
    def logit_(self, eps: _float | None = None) -> Self:
        """In-place form of `logit`."""
    def logsumexp(self, dim: _int | Sequence[_int], keepdim: _bool = False) -> Tensor:
        """log(sum(exp(x))) over some dimensions, without overflow."""
    def long(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in int64, or itself if it has that dtype."""
    def lt(self, other: Tensor | _float) -> Tensor:
        """x < y."""
    def lt_(self, other: Tensor | _float) -> Self:
        """In-place form of `lt`."""
    def lu_solve(self, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
        """The older form of `linalg.lu_solve`, with the right-hand side first."""
    @property
    def mH(self) -> Tensor:
        """The conjugate transpose of each matrix."""
    @property
    def mT(self) -> Tensor:
        """A view with the last two dimensions exchanged."""
    def map_(self, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
        """Replace each element by what a Python function gives for it and its partner in another tensor."""
    def masked_fill(self, mask: Tensor, value: Tensor | _float) -> Tensor:
        """The tensor with `value`, a number or a tensor with no dimensions, wherever `mask` is true."""
    def masked_fill_(self, mask: Tensor, value: Tensor | _float) -> Self:
        """In-place form of `masked_fill`."""
    def masked_scatter(self, mask: Tensor, source: Tensor) -> Tensor:
        """A copy with the elements of `source`, one after another, wherever the mask is true."""
    def masked_scatter_(self, mask: Tensor, source: Tensor) -> Self:
        """In-place form of `masked_scatter`."""
    def masked_select(self, mask: Tensor) -> Tensor:
        """A vector of the elements where the mask is true. The two are broadcast together."""
    def matmul(self, other: Tensor) -> Tensor:
        """The matrix product. Leading dimensions broadcast; a vector is a row on the left and a column on the right."""
    def matrix_exp(self) -> Tensor:
        """The sum of A^k / k! over all k, for each matrix."""
    def matrix_power(self, n: _int) -> Tensor:
        """The product of `n` copies of each matrix, or of its inverse if `n` is negative."""
    @overload
    def max(self) -> Tensor:
        """The largest element. Ties share the gradient."""
    @overload
    def max(self, other: Tensor) -> Tensor:
        """The same as `maximum`."""
    @overload
    def max(self, dim: _int, keepdim: _bool = False) -> ValuesAndIndices:
        """The largest elements along a dimension, and their indices. The first of a tie gets the gradient."""
    def maximum(self, other: Tensor | _float) -> Tensor:
        """The larger of x and y, or NaN if either is."""
    def mean(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None) -> Tensor:
        """The mean over some dimensions, by default all."""
    @overload
    def median(self) -> Tensor:
        """The middle element, or the lower of the middle two. It is NaN if any element is."""
    @overload
    def median(self, dim: _int, keepdim: _bool = False) -> ValuesAndIndices:
        """The same along a dimension, with the indices."""
    @overload
    def min(self) -> Tensor:
        """The smallest element. Ties share the gradient."""
    @overload
    def min(self, other: Tensor) -> Tensor:
        """The same as `minimum`."""
    @overload
    def min(self, dim: _int, keepdim: _bool = False) -> ValuesAndIndices:
        """The smallest elements along a dimension, and their indices. The first of a tie gets the gradient."""
    def minimum(self, other: Tensor | _float) -> Tensor:
        """The smaller of x and y, or NaN if either is."""
    def mm(self, mat2: Tensor) -> Tensor:
        """The product of two matrices."""
    def mode(self, dim: _int = -1, keepdim: _bool = False) -> ValuesAndIndices:
        """The commonest element along a dimension, or the smallest of the commonest, and an index of it."""
    def moveaxis(self, source: _int | Sequence[_int], destination: _int | Sequence[_int]) -> Tensor:
        """Move dimensions to new places. The others keep their order."""
    def movedim(self, source: _int | Sequence[_int], destination: _int | Sequence[_int]) -> Tensor:
        """Move dimensions to new places. The others keep their order."""
    def msort(self) -> Tensor:
        """The elements in order along the first dimension."""
    def mul(self, other: Tensor | _float) -> Tensor:
        """x * y."""
    def mul_(self, other: Tensor | _float) -> Self:
        """In-place form of `mul`."""
    def multinomial(self, num_samples: _int, replacement: _bool = False, *, generator: Generator | None = None) -> Tensor:
        """Indices drawn from each row, with probabilities in proportion to its elements."""
    def multiply(self, other: Tensor | _float) -> Tensor:
        """x * y."""
    def multiply_(self, other: Tensor | _float) -> Self:
        """In-place form of `mul`."""
    def mv(self, vec: Tensor) -> Tensor:
        """The product of a matrix and a vector."""
    def mvlgamma(self, p: _int) -> Tensor:
        """The logarithm of the multivariate gamma function of dimension p, for x above (p - 1) / 2."""
    def mvlgamma_(self, p: _int) -> Self:
        """In-place form of `mvlgamma`."""
    def nan_to_num(self, nan: _float | None = None, posinf: _float | None = None, neginf: _float | None = None) -> Tensor:
        """Replace NaN, by default with 0, and the infinities, by default with the dtype's extremes."""
    def nan_to_num_(self, nan: _float | None = None, posinf: _float | None = None, neginf: _float | None = None) -> Self:
        """In-place form of `nan_to_num`."""
    def nanmean(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None) -> Tensor:
        """The mean of the elements that are not NaN."""
    @overload
    def nanmedian(self) -> Tensor:
        """The middle element, or the lower of the middle two. NaNs are left out."""
    @overload
    def nanmedian(self, dim: _int, keepdim: _bool = False) -> ValuesAndIndices:
        """The same along a dimension, with the indices."""
    @overload
    def nanquantile(self, q: Tensor, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear') -> Tensor:
        """The value below which each share in `q` of the elements lies. NaNs are left out."""
    @overload
    def nanquantile(self, q: _float, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear') -> Tensor:
        """The same for one number."""
    def nansum(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None) -> Tensor:
        """The sum of the elements that are not NaN."""
    def narrow(self, dim: _int, start: _int, length: _int) -> Tensor:
        """`length` consecutive slices of a dimension, from `start`."""
    def narrow_copy(self, dim: _int, start: _int, length: _int) -> Tensor:
        """A contiguous copy of what the view `narrow` shows."""
    @property
    def nbytes(self) -> _int:
        """The bytes that the elements would fill."""
    def ne(self, other: Tensor | _float) -> Tensor:
        """x != y."""
    def ne_(self, other: Tensor | _float) -> Self:
        """In-place form of `ne`."""
    def neg(self) -> Tensor:
        """-x."""
    def neg_(self) -> Self:
        """In-place form of `neg`."""
    def negative(self) -> Tensor:
        """-x."""
    def negative_(self) -> Self:
        """In-place form of `neg`."""
    def new(self, *arguments: Any, device: Any = None) -> Tensor:
        """What `Tensor(...)` makes, with this tensor's dtype and device."""
    @overload
    def new_empty(self, size: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor whose values are not to be relied on, by default of this tensor's dtype."""
    @overload
    def new_empty(self, *size: _int, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor whose values are not to be relied on, by default of this tensor's dtype."""
    def new_empty_strided(self, size: Sequence[_int], stride: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """`empty_strided`, by default of this tensor's dtype."""
    def new_full(self, size: Sequence[_int], fill_value: _float | Tensor, *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor with one value throughout, by default of this tensor's dtype."""
    @overload
    def new_ones(self, size: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor of ones, by default of this tensor's dtype."""
    @overload
    def new_ones(self, *size: _int, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor of ones, by default of this tensor's dtype."""
    def new_tensor(self, data: Any, dtype: DType | None = None, device: Any = None, requires_grad: _bool = False) -> Tensor:
        """`tensor(data)`, by default of this tensor's dtype and device."""
    @overload
    def new_zeros(self, size: Sequence[_int], *, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor of zeros, by default of this tensor's dtype."""
    @overload
    def new_zeros(self, *size: _int, dtype: DType | None = None, layout: StorageLayout | None = None, device: Device | str | _int | None = None, pin_memory: _bool | None = None, requires_grad: _bool = False) -> Tensor:
        """A tensor of zeros, by default of this tensor's dtype."""
    def nextafter(self, other: Tensor) -> Tensor:
        """The float next to each element in the direction of `other`."""
    def nextafter_(self, other: Tensor) -> Self:
        """In-place form of `nextafter`."""
    def nonzero(self, *, as_tuple: _bool = False) -> Any:
        """A row of indices for each element that is not zero, or with `as_tuple` a vector for each dimension."""
    def nonzero_static(self, *, size: _int, fill_value: _int = -1) -> Tensor:
        """`nonzero`, cut or padded to `size` rows, so that its shape does not depend on values."""
    @overload
    def norm(self, p: _float | Tensor | None = None, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, dtype: DType | None = None) -> Tensor:
        """The vector norm of order `p`, by default 2, over some dimensions, by default all."""
    @overload
    def norm(self, p: str, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, dtype: DType | None = None) -> Tensor:
        """The root of the sum of squares if `p` is 'fro', and the sum of singular values if it is 'nuc'."""
    def normal_(self, mean: _float = 0, std: _float = 1, *, generator: Generator | None = None) -> Self:
        """Fill with numbers drawn from a normal distribution."""
    def not_equal(self, other: Tensor | _float) -> Tensor:
        """x != y."""
    def not_equal_(self, other: Tensor | _float) -> Self:
        """In-place form of `ne`."""
    def numpy(self, *, force: _bool = False) -> ndarray[Any, dtype[Any]]:
        """An array that shares the tensor's memory. With `force`, it may require gradients or be off the CPU."""
    def orgqr(self, input2: Tensor) -> Tensor:
        """The leading columns of the Q that the results of `geqrf` stand for."""
    def ormqr(self, input2: Tensor, input3: Tensor, left: _bool = True, transpose: _bool = False) -> Tensor:
        """Q @ x, or x @ Q unless `left`, for the Q that the results of `geqrf` stand for, or for its adjoint."""
    def outer(self, vec2: Tensor) -> Tensor:
        """The matrix of the products of each element of one vector with each of another."""
    @overload
    def permute(self, dims: Sequence[_int]) -> Tensor:
        """Reorder the dimensions."""
    @overload
    def permute(self, *dims: _int) -> Tensor:
        """Reorder the dimensions."""
    def pin_memory(self, device: Any = None) -> Tensor:
        """Raise an error, since memory is pinned for a GPU."""
    def pinverse(self, rcond: _float = 1e-15) -> Tensor:
        """The Moore-Penrose pseudoinverse, from the singular values above `rcond` times the largest."""
    def polygamma(self, n: _int) -> Tensor:
        """The n-th derivative of `digamma`."""
    def polygamma_(self, n: _int) -> Self:
        """In-place form of `polygamma`."""
    def positive(self) -> Tensor:
        """The tensor itself."""
    def pow(self, exponent: Tensor | _float) -> Tensor:
        """`self` to the power of `exponent`."""
    def pow_(self, exponent: Tensor | _float) -> Self:
        """In-place form of `pow`."""
    def prelu(self, weight: Tensor) -> Tensor:
        """x where it is positive, and weight * x elsewhere, with one weight or one for each channel of (N, C, *)."""
    def prod(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None) -> Tensor:
        """The product over some dimensions, by default all. Integers and bools multiply in int64."""
    def put(self, index: Tensor, source: Tensor, accumulate: _bool = False) -> Tensor:
        """A copy with the elements of `source` put or added at indices into the flattened tensor."""
    def put_(self, index: Tensor, source: Tensor, accumulate: _bool = False) -> Self:
        """In-place form of `put`."""
    def qr(self, some: _bool = True) -> tuple[Tensor, Tensor]:
        """The older form of `linalg.qr`, which is complete unless `some`."""
    @overload
    def quantile(self, q: Tensor, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear') -> Tensor:
        """The value below which each share in `q` of the elements lies. They are NaN if any element is."""
    @overload
    def quantile(self, q: _float, dim: _int | None = None, keepdim: _bool = False, *, interpolation: str = 'linear') -> Tensor:
        """The same for one number."""
    def rad2deg(self) -> Tensor:
        """Radians as degrees."""
    def rad2deg_(self) -> Self:
        """In-place form of `rad2deg`."""
    @overload
    def random_(self, *, generator: Generator | None = None) -> Self:
        """Fill with integers drawn uniformly from 0 to the last that the dtype holds without gaps."""
    @overload
    def random_(self, to: _int, *, generator: Generator | None = None) -> Self:
        """Fill with integers drawn uniformly from [0, to)."""
    @overload
    def random_(self, from_: _int, to: _int | None, *, generator: Generator | None = None) -> Self:
        """Fill with integers drawn uniformly from [from, to), where None is as far as the dtype goes."""
    def ravel(self) -> Tensor:
        """The elements as a contiguous vector."""
    @property
    def real(self) -> Tensor:
        """A view of the real parts. A real tensor is its own."""
    @real.setter
    def real(self, values: Tensor | _float) -> None: ...
    def reciprocal(self) -> Tensor:
        """1 / x."""
    def reciprocal_(self) -> Self:
        """In-place form of `reciprocal`."""
    def register_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(grad)` whenever this tensor's gradient is computed. A tensor that it returns replaces the gradient."""
    def register_post_accumulate_grad_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(tensor)` whenever a backward pass has updated this leaf's `.grad`."""
    def relu(self) -> Tensor:
        """max(x, 0)."""
    def relu_(self) -> Self:
        """In-place form of `relu`."""
    def remainder(self, other: Tensor | _float) -> Tensor:
        """x % y, which has the sign of y."""
    def remainder_(self, other: Tensor | _float) -> Self:
        """In-place form of `remainder`."""
    def renorm(self, p: _float | Tensor, dim: _int, maxnorm: _float | Tensor) -> Tensor:
        """Scale down each slice along a dimension whose norm of order `p` is above `maxnorm`, to that norm."""
    def renorm_(self, p: _float | Tensor, dim: _int, maxnorm: _float | Tensor) -> Self:
        """In-place form of `renorm`."""
    @overload
    def repeat(self, repeats: Sequence[_int]) -> Tensor:
        """Copies of the whole tensor, side by side along each dimension."""
    @overload
    def repeat(self, *repeats: _int) -> Tensor:
        """Copies of the whole tensor, side by side along each dimension."""
    @overload
    def repeat_interleave(self, repeats: Tensor, dim: _int | None = None, *, output_size: _int | None = None) -> Tensor:
        """Repeat each slice along a dimension, or each element, its own number of times."""
    @overload
    def repeat_interleave(self, repeats: _int, dim: _int | None = None, *, output_size: _int | None = None) -> Tensor:
        """Repeat each slice along a dimension, or each element, a number of times."""
    @property
    def requires_grad(self) -> _bool:
        """Whether gradients are computed for this tensor."""
    @requires_grad.setter
    def requires_grad(self, requires_grad: _bool = True) -> None: ...
    def requires_grad_(self, requires_grad: _bool = True) -> Tensor:
        """Set whether gradients are computed for this tensor."""
    @overload
    def reshape(self, shape: Sequence[_int]) -> Tensor:
        """The same elements in another shape: a view where the strides allow one, or else a copy. One size may be -1."""
    @overload
    def reshape(self, *shape: _int) -> Tensor:
        """The same elements in another shape: a view where the strides allow one, or else a copy. One size may be -1."""
    def reshape_as(self, other: Tensor) -> Tensor:
        """The same elements in the shape of `other`."""
    @overload
    def resize_(self, size: Sequence[_int], *, memory_format: MemoryFormat | None = None) -> Self:
        """See the storage in another shape. If it has to grow, views follow it. New elements are not to be relied on."""
    @overload
    def resize_(self, *size: _int, memory_format: MemoryFormat | None = None) -> Self:
        """See the storage in another shape. If it has to grow, views follow it. New elements are not to be relied on."""
    def resize_as_(self, the_template: Tensor, *, memory_format: MemoryFormat | None = None) -> Self:
        """`resize_` to the shape of another tensor."""
    def resolve_conj(self) -> Tensor:
        """A copy if `is_conj()`, and otherwise the tensor itself."""
    def resolve_neg(self) -> Tensor:
        """A copy if `is_neg()`, and otherwise the tensor itself."""
    def retain_grad(self) -> None:
        """Let backward passes fill `.grad` of this result, as they do for a leaf."""
    @property
    def retains_grad(self) -> _bool:
        """Whether `retain_grad` was called on this result."""
    def roll(self, shifts: _int | Sequence[_int], dims: _int | Sequence[_int] = ...) -> Tensor:
        """Shift the elements along dimensions, or as one flat sequence. Those that fall off the end come in in front."""
    def rot90(self, k: _int = 1, dims: Sequence[_int] = ...) -> Tensor:
        """A copy turned `k` times by a right angle, from the first of two dimensions toward the second."""
    @overload
    def round(self) -> Tensor:
        """Each element rounded to the nearest integer, and to the even one in a tie."""
    @overload
    def round(self, *, decimals: _int) -> Tensor:
        """Each element rounded to this many digits after the point, or before it if negative."""
    @overload
    def round_(self) -> Self:
        """In-place form of `round`."""
    @overload
    def round_(self, *, decimals: _int) -> Self:
        """In-place form of `round`."""
    def row_indices(self) -> Tensor:
        """The row of each entry of a CSC matrix."""
    def rsqrt(self) -> Tensor:
        """1 / sqrt(x)."""
    def rsqrt_(self) -> Self:
        """In-place form of `rsqrt`."""
    @overload
    def scatter(self, dim: _int, index: Tensor, src: Tensor, *, reduce: str | None = None) -> Tensor:
        """For dim=0, a copy with out[index[i, j], j] = src[i, j], and likewise along other dimensions."""
    @overload
    def scatter(self, dim: _int, index: Tensor, value: _float | Tensor, *, reduce: str | None = None) -> Tensor:
        """The same with one value for all."""
    @overload
    def scatter_(self, dim: _int, index: Tensor, src: Tensor, *, reduce: str | None = None) -> Self:
        """In-place form of `scatter`."""
    @overload
    def scatter_(self, dim: _int, index: Tensor, value: _float | Tensor, *, reduce: str | None = None) -> Self:
        """In-place form of `scatter`."""
    def scatter_add(self, dim: _int, index: Tensor, src: Tensor) -> Tensor:
        """For dim=0, a copy with out[index[i, j], j] += src[i, j], and likewise along other dimensions."""
    def scatter_add_(self, dim: _int, index: Tensor, src: Tensor) -> Self:
        """In-place form of `scatter_add`."""
    def scatter_reduce(self, dim: _int, index: Tensor, src: Tensor, reduce: str, *, include_self: _bool = True) -> Tensor:
        """`scatter`, where all that goes to one place is reduced by 'sum', 'prod', 'mean', 'amax' or 'amin'."""
    def scatter_reduce_(self, dim: _int, index: Tensor, src: Tensor, reduce: str, *, include_self: _bool = True) -> Self:
        """In-place form of `scatter_reduce`."""
    def select(self, dim: _int, index: _int) -> Tensor:
        """The slice at one index of a dimension, without that dimension."""
    def select_scatter(self, src: Tensor, dim: _int, index: _int) -> Tensor:
        """A copy with `src` in the part that the view `select` shows."""
    def set_(self, source: Any = None, storage_offset: _int = 0, size: Any = None, stride: Any = None) -> Tensor:
        """Use the memory of a tensor or a storage from now on. With no source, become empty."""
    def sgn(self) -> Tensor:
        """z / |z|, or 0 where z is. For real numbers this is `sign`."""
    def sgn_(self) -> Self:
        """In-place form of `sgn`."""
    def share_memory_(self) -> Tensor:
        """Move the storage to memory that is shared with child processes, and with those that are sent the tensor."""
    def short(self, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in int16, or itself if it has that dtype."""
    def sigmoid(self) -> Tensor:
        """1 / (1 + exp(-x))."""
    def sigmoid_(self) -> Self:
        """In-place form of `sigmoid`."""
    def sign(self) -> Tensor:
        """1 where x is positive, -1 where it is negative, and otherwise 0."""
    def sign_(self) -> Self:
        """In-place form of `sign`."""
    def signbit(self) -> Tensor:
        """Whether the sign bit is set, as it is in -0.0."""
    def sin(self) -> Tensor:
        """The sine of each element, in radians."""
    def sin_(self) -> Self:
        """In-place form of `sin`."""
    def sinc(self) -> Tensor:
        """sin(pi x) / (pi x), which is 1 at 0."""
    def sinc_(self) -> Self:
        """In-place form of `sinc`."""
    def sinh(self) -> Tensor:
        """The hyperbolic sine of each element."""
    def sinh_(self) -> Self:
        """In-place form of `sinh`."""
    def slice_scatter(self, src: Tensor, dim: _int = 0, start: _int | None = None, end: _int | None = None, step: _int = 1) -> Tensor:
        """A copy with `src` in the part that the view `slice` shows."""
    def slogdet(self) -> tuple[Tensor, Tensor]:
        """The sign of each determinant, and the logarithm of its magnitude."""
    def softmax(self, dim: _int, dtype: DType | None = None) -> Tensor:
        """exp(x), scaled to sum to one along `dim`. The tensor is first cast to `dtype`."""
    def sort(self, dim: _int = -1, descending: _bool = False, *, stable: _bool | None = None) -> ValuesAndIndices:
        """The elements in order along a dimension, and where each came from. Equal ones keep their order if `stable`."""
    def sparse_dim(self) -> _int:
        """The number of leading dimensions that a sparse tensor's indices cover."""
    def sparse_mask(self, mask: Tensor) -> Tensor:
        """A sparse tensor with the indices of `mask`, and this tensor's values there."""
    def sparse_resize_(self, size: Sequence[_int], sparse_dim: _int, dense_dim: _int) -> Tensor:
        """Enlarge the sparse dimensions of a COO tensor."""
    @overload
    def split(self, split_size: _int, dim: _int = 0) -> tuple[Tensor, ...]:
        """Pieces of one size along a dimension. The last may be shorter."""
    @overload
    def split(self, split_size: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
        """Pieces of the given sizes along a dimension."""
    def split_with_sizes(self, split_sizes: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
        """Pieces of the given sizes along a dimension."""
    def sqrt(self) -> Tensor:
        """The square root of each element."""
    def sqrt_(self) -> Self:
        """In-place form of `sqrt`."""
    def square(self) -> Tensor:
        """x * x."""
    def square_(self) -> Self:
        """In-place form of `square`."""
    @overload
    def squeeze(self, dim: _int | Sequence[_int] | None = None) -> Tensor:
        """Drop the dimensions of size 1, or only those of them that are named."""
    @overload
    def squeeze(self, dim: Sequence[_int]) -> Tensor:
        """The dimensions may also be separate arguments."""
    @overload
    def squeeze(self, *dim: _int) -> Tensor:
        """The dimensions may also be separate arguments."""
    def squeeze_(self, dim: _int | Sequence[_int] | None = None) -> Self:
        """In-place form of `squeeze`."""
    @overload
    def std(self, dim: _int | Sequence[_int] | None = None, *, correction: _float | Tensor | None = None, keepdim: _bool = False) -> Tensor:
        """The standard deviation. The squared deviations are divided by their count less `correction`, by default 1."""
    @overload
    def std(self, dim: _int | Sequence[_int] | None = None, unbiased: _bool = True, keepdim: _bool = False) -> Tensor:
        """`unbiased` is a correction of 1 or 0."""
    @overload
    def std(self, unbiased: _bool) -> Tensor: ...
    def stft(self, n_fft: _int, hop_length: _int | None = None, win_length: _int | None = None, window: Tensor | None = None, center: _bool = True, pad_mode: str = 'reflect', normalized: _bool = False, onesided: _bool | None = None, return_complex: _bool | None = None, align_to_window: _bool | None = None) -> Tensor:
        """The Fourier transforms of windowed frames of a signal, or of a batch of them, as [*, frequencies, frames]."""
    def storage(self) -> Any:
        """The memory that the tensor shares with its views, as elements of its dtype."""
    @overload
    def sub(self, other: Tensor | _float) -> Tensor:
        """x - y."""
    @overload
    def sub(self, other: Tensor | _float, *, alpha: _float | Tensor) -> Tensor:
        """x - alpha * y."""
    @overload
    def sub_(self, other: Tensor | _float) -> Self:
        """In-place form of `sub`."""
    @overload
    def sub_(self, other: Tensor | _float, *, alpha: _float | Tensor) -> Self:
        """In-place form of `sub`."""
    @overload
    def subtract(self, other: Tensor | _float) -> Tensor:
        """x - y."""
    @overload
    def subtract(self, other: Tensor | _float, *, alpha: _float | Tensor) -> Tensor:
        """x - alpha * y."""
    @overload
    def subtract_(self, other: Tensor | _float) -> Self:
        """In-place form of `sub`."""
    @overload
    def subtract_(self, other: Tensor | _float, *, alpha: _float | Tensor) -> Self:
        """In-place form of `sub`."""
    def sum(self, dim: _int | Sequence[_int] | None = None, keepdim: _bool = False, *, dtype: DType | None = None) -> Tensor:
        """The sum over some dimensions, by default all. Integers and bools add up in int64."""
    @overload
    def sum_to_size(self, size: Sequence[_int]) -> Tensor:
        """Undo broadcasting: sum over the dimensions along which `size` would be expanded to this tensor's shape."""
    @overload
    def sum_to_size(self, *size: _int) -> Tensor:
        """Undo broadcasting: sum over the dimensions along which `size` would be expanded to this tensor's shape."""
    def svd(self, some: _bool = True, compute_uv: _bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """The older form of `linalg.svd`, which gives V for Vh. Without `compute_uv`, U and V are squares of zeros."""
    def swapaxes(self, axis0: _int, axis1: _int) -> Tensor:
        """Exchange two dimensions."""
    def swapaxes_(self, axis0: _int, axis1: _int) -> Self:
        """In-place form of `swapaxes`."""
    def swapdims(self, dim0: _int, dim1: _int) -> Tensor:
        """Exchange two dimensions."""
    def swapdims_(self, dim0: _int, dim1: _int) -> Self:
        """In-place form of `transpose`."""
    def t(self) -> Tensor:
        """The transpose of a matrix. A vector or a scalar stays as it is."""
    def t_(self) -> Self:
        """In-place form of `t`."""
    def take(self, index: Tensor) -> Tensor:
        """The elements at indices into the flattened tensor."""
    def take_along_dim(self, indices: Tensor, dim: _int | None = None) -> Tensor:
        """`gather` with broadcasting, as suits the result of `argsort`. With no dimension, both are flattened."""
    def tan(self) -> Tensor:
        """The tangent of each element, in radians."""
    def tan_(self) -> Self:
        """In-place form of `tan`."""
    def tanh(self) -> Tensor:
        """The hyperbolic tangent of each element."""
    def tanh_(self) -> Self:
        """In-place form of `tanh`."""
    @overload
    def tensor_split(self, sections: _int, dim: _int = 0) -> tuple[Tensor, ...]:
        """A number of views along a dimension, of which the first may be one longer than the rest."""
    @overload
    def tensor_split(self, indices: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    @overload
    def tensor_split(self, tensor_indices_or_sections: Tensor, dim: _int = 0) -> tuple[Tensor, ...]:
        """The same, with the number or the indices in a tensor."""
    @overload
    def tile(self, dims: Sequence[_int]) -> Tensor:
        """`repeat`, where leading counts of 1 may be left out."""
    @overload
    def tile(self, *dims: _int) -> Tensor:
        """`repeat`, where leading counts of 1 may be left out."""
    @overload
    def to(self, device: Device | str | _int | None = None, dtype: DType | None = None, non_blocking: _bool = False, copy: _bool = False, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor on another device, or itself if it is there and `copy` is false."""
    @overload
    def to(self, dtype: DType, non_blocking: _bool = False, copy: _bool = False, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor in another dtype, or itself if it has that one and `copy` is false."""
    @overload
    def to(self, other: Tensor, non_blocking: _bool = False, copy: _bool = False, *, memory_format: MemoryFormat | None = None) -> Tensor:
        """The tensor with the dtype and device of `other`."""
    def to_dense(self) -> Tensor:
        """The tensor with all its elements in memory, which is itself unless it is sparse."""
    def to_sparse(self, sparse_dim: _int | None = None, *, layout: StorageLayout | None = None, dense_dim: _int | None = None) -> Tensor:
        """The elements that are not zero, in a sparse layout, by default COO. Either count of dimensions may be given."""
    def to_sparse_coo(self) -> Tensor:
        """`to_sparse` in the COO layout."""
    def to_sparse_csc(self, dense_dim: _int | None = None) -> Tensor:
        """`to_sparse` in compressed columns."""
    def to_sparse_csr(self, dense_dim: _int | None = None) -> Tensor:
        """`to_sparse` in compressed rows."""
    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
    def topk(self, k: _int, dim: _int = -1, largest: _bool = True, sorted: _bool = True) -> ValuesAndIndices:
        """The `k` largest or smallest elements along a dimension, in order, and their indices."""
    def trace(self) -> Tensor:
        """The sum of a matrix's diagonal."""
    def transpose(self, dim0: _int, dim1: _int) -> Tensor:
        """Exchange two dimensions."""
    def transpose_(self, dim0: _int, dim1: _int) -> Self:
        """In-place form of `transpose`."""
    def triangular_solve(self, A: Tensor, upper: _bool = True, transpose: _bool = False, unitriangular: _bool = False) -> tuple[Tensor, Tensor]:
        """The older form of `linalg.solve_triangular`, with the right-hand side first. It gives a copy of A too."""
    def tril(self, diagonal: _int = 0) -> Tensor:
        """Each matrix with zeros above the given diagonal."""
    def tril_(self, diagonal: _int = 0) -> Self:
        """In-place form of `tril`."""
    def triu(self, diagonal: _int = 0) -> Tensor:
        """Each matrix with zeros below the given diagonal."""
    def triu_(self, diagonal: _int = 0) -> Self:
        """In-place form of `triu`."""
    def true_divide(self, other: Tensor | _float) -> Tensor:
        """x / y, which is a float even for integers."""
    def true_divide_(self, other: Tensor | _float) -> Self:
        """In-place form of `div`."""
    def trunc(self) -> Tensor:
        """Each element rounded towards zero."""
    def trunc_(self) -> Self:
        """In-place form of `trunc`."""
    def type(self, dtype: DType | _type | str | None = None, non_blocking: _bool = False) -> Any:
        """The tensor in another dtype, given also as a tensor type or its name. With no argument, the name of its type."""
    def type_as(self, other: Tensor) -> Tensor:
        """The tensor with the dtype and device of `other`."""
    def unbind(self, dim: _int = 0) -> tuple[Tensor, ...]:
        """Every slice along a dimension, without that dimension."""
    def unflatten(self, dim: _int, sizes: Sequence[_int]) -> Tensor:
        """Split a dimension into several. One size may be -1."""
    def unfold(self, dimension: _int, size: _int, step: _int) -> Tensor:
        """Windows of `size` along a dimension, `step` apart. The elements of each make a new last dimension."""
    def uniform_(self, from_: _float = 0, to: _float = 1, *, generator: Generator | None = None) -> Self:
        """Fill with numbers drawn uniformly from [from, to)."""
    def unique(self, sorted: _bool = True, return_inverse: _bool = False, return_counts: _bool = False, dim: _int | None = None) -> Any:
        """The distinct elements, or slices along `dim`, in order. On request also which each one is, and their counts."""
    def unique_consecutive(self, return_inverse: _bool = False, return_counts: _bool = False, dim: _int | None = None) -> Any:
        """`unique` without sorting, so that only equal neighbours are merged."""
    def unsafe_chunk(self, chunks: _int, dim: _int = 0) -> tuple[Tensor, ...]:
        """The same as `chunk`."""
    def unsafe_split(self, split_size: _int, dim: _int = 0) -> tuple[Tensor, ...]:
        """The same as `split`."""
    def unsafe_split_with_sizes(self, split_sizes: Sequence[_int], dim: _int = 0) -> tuple[Tensor, ...]:
        """The same as `split_with_sizes`."""
    def unsqueeze(self, dim: _int) -> Tensor:
        """Insert a dimension of size 1."""
    def unsqueeze_(self, dim: _int) -> Self:
        """In-place form of `unsqueeze`."""
    def untyped_storage(self) -> Any:
        """The memory that the tensor shares with its views, which has `data_ptr()` and `nbytes()`."""
    def values(self) -> Tensor:
        """Those of a sparse tensor's entries, in its memory. A COO tensor must be coalesced."""
    @overload
    def var(self, dim: _int | Sequence[_int] | None = None, *, correction: _float | Tensor | None = None, keepdim: _bool = False) -> Tensor:
        """The variance. The squared deviations are divided by their count less `correction`, by default 1."""
    @overload
    def var(self, dim: _int | Sequence[_int] | None = None, unbiased: _bool = True, keepdim: _bool = False) -> Tensor:
        """`unbiased` is a correction of 1 or 0."""
    @overload
    def var(self, unbiased: _bool) -> Tensor: ...
    def vdot(self, other: Tensor) -> Tensor:
        """The inner product of two vectors, of which the first is conjugated."""
    @overload
    def view(self, size: Sequence[_int]) -> Tensor:
        """The same elements in another shape, never copied. One size may be -1."""
    @overload
    def view(self, *size: _int) -> Tensor:
        """The same elements in another shape, never copied. One size may be -1."""
    @overload
    def view(self, dtype: DType) -> Tensor:
        """The same bytes as elements of another dtype, with no history. The last size changes if the widths differ."""
    def view_as(self, other: Tensor) -> Tensor:
        """A view in the shape of `other`."""
    @overload
    def vsplit(self, sections: _int) -> tuple[Tensor, ...]:
        """Equal views along dimension 0."""
    @overload
    def vsplit(self, indices: Sequence[_int]) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    @overload
    def vsplit(self, *indices: _int) -> tuple[Tensor, ...]:
        """The views between each two of the indices."""
    def where(self, condition: Tensor, other: Tensor | _float) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
    def xlogy(self, other: Tensor | _float) -> Tensor:
        """x * log(y), which is 0 where x is 0 unless y is NaN."""
    def xlogy_(self, other: Tensor | _float) -> Self:
        """In-place form of `xlogy`."""
    def zero_(self) -> Self:
        """Set every element to zero."""
