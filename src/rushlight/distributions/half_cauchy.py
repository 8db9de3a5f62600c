"""The half-Cauchy distribution."""

from __future__ import annotations

from rushlight.distributions._families import of_base
from rushlight.distributions._folded import Folded
from rushlight.distributions.cauchy import Cauchy


class HalfCauchy(Folded):
    """The magnitude of `Cauchy(0, scale)`."""

    _whole = Cauchy
    mean = variance = of_base("variance")  # both are infinite
