"""Large matrix products of eager mode, on the thread pool."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from rushlight._backends.cpu.codegen.target import host
from rushlight._backends.cpu.eager.launcher import Launcher, launcher_for
from rushlight._backends.cpu.runtime.table import Table
from rushlight._backends.loops.matmul.sized import Preparation, ProductRecord, plan_sized_product, preparation_for
from rushlight._backends.loops.matmul.tiling import Product
from rushlight._core import dtypes
from rushlight._core.layout import Shape
from rushlight._core.storage import Array
from rushlight._core.threads import get_num_threads


class _Prepared(NamedTuple):
    launcher: Launcher
    table: Table
    record: ProductRecord
    shape: Shape  # of the partial results, which is the product's unless its sums are cut into parts


def multiply(a: Array, b: Array) -> Array | None:
    """[*batch, m, k] @ [*batch, k, n] in float32 or float64, with no empty axis. None if machine code cannot run."""
    plan = _plan(a.dtype, a.shape, b.shape[-1], a.strides, b.strides, get_num_threads())
    if type(plan) is _Prepared:
        launcher, table, record, shape = plan
        result = np.empty(shape, a.dtype)
        launcher.run(table, record, (a, b, result))
        return np.add.reduce(result, 0, np.float64).astype(a.dtype) if record.parts > 1 else result
    match plan:
        case Preparation.TRANSPOSE:
            transposed = multiply(b.mT, a.mT)
            return None if transposed is None else np.ascontiguousarray(transposed.mT)
        case Preparation.ROWS_OF_A:
            return multiply(a.copy(), b)
        case Preparation.COLUMNS_OF_B:
            return multiply(a, b.mT.copy().mT)
    return None


@functools.lru_cache(maxsize=1024)
def _plan(
    element: np.dtype[Any], a_shape: Shape, n: int, a_bytes: Shape, b_bytes: Shape, threads: int
) -> _Prepared | Preparation | None:
    (*batch, m, k), dtype = a_shape, dtypes.float32 if element == np.float32 else dtypes.float64
    a_strides, b_strides = (tuple([stride // dtype.itemsize for stride in each]) for each in (a_bytes, b_bytes))
    product = Product(dtype, tuple(batch), m, n, k, a_strides, b_strides)
    target = host()
    if (preparation := preparation_for(product, target.machine)) is not None:
        return preparation
    routine, record, jobs = plan_sized_product(product, target.machine, threads)
    if (launcher := launcher_for(routine)) is None:
        return None
    parts = (record.parts,) if record.parts > 1 else ()
    return _Prepared(launcher, launcher.table(jobs, threads), record, (*parts, *batch, m, n))
