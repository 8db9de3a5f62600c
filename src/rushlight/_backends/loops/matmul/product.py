"""What is asked of a matrix product, and the calls that are planned for it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

from rushlight._backends.loops.matmul.routines import Halves, SizedRoutine, typical
from rushlight._core.dtypes import DType
from rushlight._core.sizes import estimate


@dataclass(frozen=True)
class Product:
    """C[*batch, m, n] = A[*batch, m, k] @ B[*batch, k, n], where C is dense.

    Strides count elements, with the batch axes first. With `bias`, a dense vector of n is added to each finished row.
    With `all_terms`, the batch is a sum of that many terms in chunks of k, of which the last ones are short or empty.
    """

    dtype: DType
    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    a_strides: tuple[int, ...]
    b_strides: tuple[int, ...]
    bias: bool = False
    b_is_invariant: bool = False  # in the loop around the product, so that it is packed only once
    b_is_shared: bool = False  # with other products, which could use one packed copy
    all_terms: int | None = None
    b_halves: Halves | None = None
    a_is_bfloat16: bool = False  # though it is held as float32

    @functools.cached_property
    def typical(self) -> Product:
        """With an estimate for each size that varies."""
        batch, (m, n, k) = (tuple(map(typical, each)) for each in (self.batch, (self.m, self.n, self.k)))
        a_strides, b_strides = (tuple(map(estimate, each)) for each in (self.a_strides, self.b_strides))
        return replace(self, batch=batch, m=m, n=n, k=k, a_strides=a_strides, b_strides=b_strides)

    @property
    def b_bytes(self) -> int:
        return self.k * self.n * self.dtype.itemsize


class Use(NamedTuple):
    """An operand of a routine: "a", "b", "c", "bias" or a temporary.

    If `row_stride` is s, the routine's row r touches only the elements from r * s up to (r + 1) * s.
    """

    operand: str
    row_stride: int | None
    written: bool


class RoutineCall(NamedTuple):
    routine: SizedRoutine
    uses: tuple[Use, ...]


class ProductPlan(NamedTuple):
    """Calls to make in order, and the number of elements in each temporary."""

    calls: tuple[RoutineCall, ...]
    temporaries: dict[str, int]
