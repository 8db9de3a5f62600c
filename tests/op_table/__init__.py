"""The table of ops. Its modules mirror `_ops` and list `ROWS`, and `tests/ops/test_op_table.py` runs them all."""

import importlib
import pkgutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

FLOATS = ("float32", "float64", "bfloat16")
NUMBERS = (*FLOATS, "int64", "uint8")
EVERY = (*NUMBERS, "bool")


@dataclass(frozen=True)
class Input:
    """Random values between `low` and `high`, in the dtype under test unless it has its own."""

    shape: tuple[int, ...]
    low: float = -4
    high: float = 4
    dtype: str | None = None

    def make(self, library, dtype, random, transposed):
        dtype = self.dtype or dtype
        if dtype == "bool":
            array = random.random(self.shape) < 0.5
        elif "float" in dtype:
            array = random.uniform(self.low, self.high, self.shape)
        else:
            low = max(np.ceil(self.low), 0) if dtype.startswith("u") else np.ceil(self.low)
            array = random.integers(low, max(np.ceil(self.high), low + 1), self.shape)
        tensor = library.from_numpy(np.array(array, order="F" if transposed else "C"))
        return tensor.to(getattr(library, dtype))


@dataclass(frozen=True)
class Row:
    """`call(library, *tensors)` gives a tensor or a sequence of them, under PyTorch and under Rushlight alike."""

    name: str
    call: Callable
    inputs: tuple = ()  # each an Input, or just a shape
    dtypes: tuple[str, ...] = FLOATS
    smooth: bool = True  # whether finite differences apply
    native: bool = True  # whether it compiles with no fallback

    def tensors(self, library, dtype, transposed=False, seed=0):
        random = np.random.default_rng([zlib.crc32(self.name.encode()), seed])
        inputs = [each if isinstance(each, Input) else Input(each) for each in self.inputs]
        return [each.make(library, dtype, random, transposed) for each in inputs]


def rows():
    found = pkgutil.walk_packages(__path__, f"{__name__}.")
    modules = [importlib.import_module(module.name) for module in found if not module.ispkg]
    return [row for module in modules for row in module.ROWS]
