"""Ops on each element alone. Activations such as `relu` are in `nn/activations.py`.

arithmetic       add, sub, mul, div, abs, sign, addcmul, lerp
powers           pow, sqrt, reciprocal, hypot
exponentials     exp, log, sigmoid, logit, logaddexp, xlogy
trigonometry     sin, tanh, atan2 and their kin
rounding         floor, round, floor_divide, remainder
comparisons      eq, lt, isnan, isclose
selection        where, masked_fill, maximum, minimum, clamp, nan_to_num
bitwise          bitwise and logical ops, gcd
complex_numbers  real, imag, conj, angle, view_as_real
float_parts      frexp, ldexp, nextafter
special          erf, ndtr, lgamma, digamma, Bessel functions, orthogonal polynomials
"""

from rushlight._ops.pointwise import (
    arithmetic,
    bitwise,
    comparisons,
    complex_numbers,
    exponentials,
    float_parts,
    powers,
    rounding,
    selection,
    special,
    trigonometry,
)
