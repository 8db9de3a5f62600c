"""Which kernels take complex numbers. Every other one refuses them, so that none is wrong in silence.

An op belongs here if its kernel and its decomposition hold for complex numbers, and its derivative rule either saves
no complex value or is that of a holomorphic function; `autograd/_conjugation.py` then does the rest.
"""

from __future__ import annotations

_STRUCTURE = "_cast _window _write _to_pairs _call _cond _while _unwind _check"
_MOVEMENT = "_clone _gather _scatter _map_axis _cat flip constant_pad_nd _where _keep _drawn_with"
_ARITHMETIC = "add.Tensor sub.Tensor mul.Tensor div.Tensor neg _add_scaled _addcmul _addcdiv lerp.Tensor _conj abs"
_POWERS = "sqrt rsqrt reciprocal _pow exp exp2 expm1 log log2 log10 log1p sigmoid _sigmoid_slope _silu"
_TRIGONOMETRY = "sin cos tan asin acos atan sinh cosh tanh _tanh_slope asinh acosh atanh"
_TESTS = "eq.Tensor ne.Tensor isinf isfinite"
_SUMS_OF_PRODUCTS = "_sum _mean _prod _cumsum _cumprod _matmul linear _conv _conv_transpose _conv_weight _fft _irfft"
_MATRICES = "_solve _substitute _det _cofactors _matrix_exp _eig_gradient"

_FAMILIES = (_STRUCTURE, _MOVEMENT, _ARITHMETIC, _POWERS, _TRIGONOMETRY, _TESTS, _SUMS_OF_PRODUCTS, _MATRICES)
TAKE_COMPLEX = frozenset(name for family in _FAMILIES for name in family.split())
