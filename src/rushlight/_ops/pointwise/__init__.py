"""Ops on each element alone. Activations such as `relu` are in `nn/activations.py`.

arithmetic              add, sub, mul, div, abs, sign, addcmul, lerp
powers                  pow, sqrt, reciprocal, hypot
exponentials            exp, log, sigmoid, logit, logaddexp, xlogy
trigonometry            sin, tanh, atan2 and their kin
rounding                floor, round, floor_divide, remainder
comparisons             eq, lt, isnan, isclose
selection               where, masked_fill, maximum, minimum, clamp, nan_to_num
bitwise                 bitwise and logical ops, gcd
complex_numbers         real, imag, conj, angle, view_as_real
float_parts             frexp, ldexp, nextafter
error_functions         erf, erfinv, ndtr
gamma                   lgamma, digamma, igamma, zeta
bessel                  i0, i1 and their kin
orthogonal_polynomials  Chebyshev, Hermite, Laguerre, Legendre
"""

from rushlight._ops.pointwise import (
    arithmetic,
    bessel,
    bitwise,
    comparisons,
    complex_numbers,
    error_functions,
    exponentials,
    float_parts,
    gamma,
    orthogonal_polynomials,
    powers,
    rounding,
    selection,
    trigonometry,
)
