"""The in-place methods that PyTorch also offers as functions."""

from rushlight._core.registry import FUNCTIONS
from rushlight._core.tensor import Tensor

_OFFERED = """
    abs acos acosh addmv arccos arccosh arcsin arcsinh arctan arctanh as_strided asin asinh atan atanh ceil clamp
    clamp_max clamp_min clip cos cosh deg2rad erf erfc exp exp2 expm1 fix floor frac gcd index_put lcm ldexp log log10
    log1p log2 logit nan_to_num neg negative rad2deg reciprocal round rsqrt sigmoid sin sinc sinh sqrt square tan
    tanh trunc xlogy
"""

for _name in _OFFERED.split():
    FUNCTIONS[None][f"{_name}_"] = getattr(Tensor, f"{_name}_")
