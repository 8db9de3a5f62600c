"""Special functions, under the names that SciPy gives them."""

from rushlight import _ops  # noqa: F401  (declares the functions)
from rushlight._core.registry import FUNCTIONS as _FUNCTIONS

_SAME_NAME = (
    "digamma erf erfc erfinv exp2 expm1 i0 log1p log_softmax logit logsumexp polygamma round sinc softmax xlogy"
)
_TOP_LEVEL_NAMES = {name: name for name in _SAME_NAME.split()} | {
    "expit": "sigmoid",
    "gammainc": "igamma",
    "gammaincc": "igammac",
    "gammaln": "lgamma",
    "multigammaln": "mvlgamma",
    "psi": "digamma",
}

globals().update(_FUNCTIONS["special"])
globals().update({name: _FUNCTIONS[None][original] for name, original in _TOP_LEVEL_NAMES.items()})
__all__ = sorted([*_FUNCTIONS["special"], *_TOP_LEVEL_NAMES])
