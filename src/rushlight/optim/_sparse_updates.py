"""Running an element-wise update on only the rows that a sparse gradient has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight._core.tensor import Tensor
from rushlight._ops.gather_scatter import _gather, scatter_in_place
from rushlight._ops.sparse.duplicates import keys_of, last_equal, totals
from rushlight._ops.sparse.entries import coordinates_of, values_of
from rushlight.optim._fused_updates import Formula, update_elements


def update_rows(formula: Formula, written: Sequence[Tensor], grad: Tensor, *settings: Any) -> None:
    """`update_elements` where the gradient has entries.

    Entries in one place all take their sum, and so write the same result. Merging them would give a size that depends
    on values, which no graph can hold.
    """
    coordinates, shape = coordinates_of(grad), grad._layout.shape
    groups = last_equal(keys_of(coordinates, shape), math.prod(shape[: len(coordinates)]))
    places = coordinates.unbind()
    rows = [_gather.apply((each, places)) for each in written]
    update_elements(formula, rows, totals(values_of(grad), groups), *settings)
    for each, updated in zip(written, rows, strict=True):
        scatter_in_place.apply((each, places, updated, False))
