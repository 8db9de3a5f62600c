"""The in-place methods that PyTorch also offers as functions."""

from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor
from rushlight._ops.index import scatters  # noqa: F401
from rushlight._ops.linalg import matmul  # noqa: F401
from rushlight._ops.pointwise import (
    arithmetic,  # noqa: F401
    bitwise,  # noqa: F401
    exponentials,  # noqa: F401
    float_parts,  # noqa: F401
    powers,  # noqa: F401
    rounding,  # noqa: F401
    selection,  # noqa: F401
    special,  # noqa: F401
    trigonometry,  # noqa: F401
)
from rushlight._ops.shape import restriding  # noqa: F401

_OFFERED = """
    abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh as_strided asin asinh atan atanh ceil clamp
    clamp_max clamp_min clip cos cosh deg2rad erf erfc exp exp2 expm1 fix floor frac gcd index_put lcm ldexp log log10
    log1p log2 logit nan_to_num neg negative rad2deg reciprocal round rsqrt sigmoid sin sinc sinh sqrt square tan
    tanh trunc xlogy
"""

for _name in _OFFERED.split():
    FUNCTIONS[None][f"{_name}_"] = getattr(Tensor, f"{_name}_")
