"""Points that fill a cube more evenly than random ones do."""

from __future__ import annotations

import warnings
from typing import Self

import numpy as np

import rushlight
from rushlight._core import observers
from rushlight._core.dtypes import DType
from rushlight._core.errors import ValueRangeError
from rushlight._core.tensor import Tensor


class SobolEngine:
    """Sobol's sequence in [0, 1)^dimension, which comes from SciPy.

    With `scramble`, the bits of each coordinate are multiplied by a random unit lower triangular matrix, and then
    flipped at random. Without a `seed`, those draws come from the default generator.
    """

    MAXBIT = 30
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        try:
            from scipy.stats import qmc
        except ImportError as error:
            raise ImportError("SobolEngine needs SciPy: pip install 'rushlight[scipy]'") from error
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueRangeError(f"the dimension must be from 1 to {self.MAXDIM}, got {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        self._sequence = qmc.Sobol(dimension, scramble=False, bits=self.MAXBIT)
        if scramble:
            generator = None if seed is None else rushlight.Generator().manual_seed(seed)
            flips = rushlight.randint(2, (dimension, self.MAXBIT), generator=generator).numpy()
            mixing = rushlight.randint(2, (dimension, self.MAXBIT, self.MAXBIT), generator=generator).numpy()
            places = 1 << np.arange(self.MAXBIT)
            self._flips = flips @ places
            self._columns = places[::-1] @ (np.tril(mixing, -1) + np.eye(self.MAXBIT, dtype=np.int64))

    @property
    def num_generated(self) -> int:
        """How many points have been drawn or skipped."""
        return int(self._sequence.num_generated)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: DType | None = None) -> Tensor:
        """The next `n` points, as (n, dimension)."""
        observers.unreplayable("it draws from a SobolEngine")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # SciPy prefers a power of two
            points = self._sequence.random(n)
        if self.scramble:
            plain = (points * 2**self.MAXBIT).astype(np.int64)
            mixed = np.tile(self._flips, (n, 1))
            for bit, column in enumerate(self._columns.T[::-1]):
                mixed ^= (plain >> bit & 1) * column
            points = mixed / 2**self.MAXBIT
        drawn = rushlight.tensor(points, dtype=dtype or rushlight.get_default_dtype())
        return drawn if out is None else out.resize_as_(drawn).copy_(drawn)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: DType | None = None) -> Tensor:
        """The next 2^m points, which must bring the count to a power of two."""
        if (total := self.num_generated + 2**m).bit_count() != 1:
            raise ValueRangeError(f"that would make {total} points in all, which is no power of two; use draw()")
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Go back to the first point."""
        self._sequence.reset()
        return self

    def fast_forward(self, n: int) -> Self:
        """Skip `n` points."""
        if n:
            self._sequence.fast_forward(n)
        return self
