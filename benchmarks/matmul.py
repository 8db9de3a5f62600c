"""Generated matrix products against NumPy and PyTorch, on one thread.

    python benchmarks/matmul.py [--float64] [group ...]

Times include packing. The libraries take turns and the best time of each counts, so a noisy machine favours none.
A ratio above one means that Rushlight is faster. Below a few microseconds, Python's cost for a call dominates.
"""

import argparse
import ctypes
import functools
import math
import time
from collections.abc import Callable, Iterator

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from rushlight._core.dtypes import from_numpy
from rushlight._native.codegen.builder import Module
from rushlight._native.codegen.matmul import EMITTERS
from rushlight._native.codegen.target import host
from rushlight._native.loops.matmul import Product, plan_product
from rushlight._native.runtime.loader import Library

# Linear layers, as (rows, inputs, outputs).
LAYERS = {
    "gpt": [(768, 128, 384), (768, 128, 128), (768, 128, 512), (768, 512, 128), (768, 128, 65)],
    "mlp": [(64, 784, 256), (64, 256, 256), (64, 256, 10)],
    "ppo": [(128, 8, 64), (128, 64, 64), (128, 64, 4), (128, 64, 1)],
    "pinn": [(1024, 2, 32), (1024, 32, 32), (1024, 32, 1)],
    "ode": [(32, 2, 64), (32, 64, 2)],
    "few": [(1, 1024, 1024), (4, 1024, 1024), (10, 512, 2048), (32, 128, 512)],
    "odd": [(97, 101, 103), (509, 251, 127), (200_000, 27, 32)],
    "large": [(1024, 1024, 1024), (2048, 2048, 2048)],
}
ROUTINE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
SECONDS_PER_CASE = 0.25

Case = tuple[str, np.ndarray, np.ndarray]


def cases(group: str, dtype: torch.dtype) -> Iterator[Case]:
    def normal(*shape: int) -> np.ndarray:
        return torch.randn(shape, dtype=dtype).numpy()  # PyTorch aligns its memory, as the arena does

    for rows, inputs, outputs in LAYERS[group]:
        x, weight, gradient = normal(rows, inputs), normal(outputs, inputs), normal(rows, outputs)
        name = f"{rows} x {inputs} -> {outputs}"
        yield f"{name}: x @ W.T", x, weight.T
        yield f"{name}: g @ W", gradient, weight
        yield f"{name}: g.T @ x", gradient.T, x
    if group == "gpt":
        query, key, value = normal(12, 64, 3, 4, 32).transpose(2, 0, 3, 1, 4)
        scores = normal(12, 4, 64, 64)
        yield "attention: q @ k.T", query, key.mT
        yield "attention: p @ v", scores, value
        yield "attention: p.T @ q", scores.mT, query


def describe(a: np.ndarray, b: np.ndarray) -> Product:
    a_strides, b_strides = (tuple(stride // array.itemsize for stride in array.strides) for array in (a, b))
    return Product(from_numpy(a.dtype), a.shape[:-2], a.shape[-2], b.shape[-1], a.shape[-1], a_strides, b_strides)


class Compiled:
    """The routines for some products in one module, as a training step would have them."""

    def __init__(self, products: list[Product]) -> None:
        started, module = time.perf_counter(), Module()
        routines = dict.fromkeys(call.routine for each in products for call in plan_product(each, host().machine).calls)
        self.names = {routine: f"routine{index}" for index, routine in enumerate(routines)}
        for routine, name in self.names.items():
            EMITTERS[type(routine)](module.routine(name), routine, host())
        self.library = Library(str(module), host())
        self.seconds, self.lines = time.perf_counter() - started, str(module).count("\n")

    def bind(self, a: np.ndarray, b: np.ndarray, c: np.ndarray) -> Callable[[], None]:
        plan = plan_product(describe(a, b), host().machine)
        self.arrays = {"a": a, "b": b, "c": c}
        for name, size in plan.temporaries.items():
            self.arrays[name] = torch.empty(size * a.itemsize, dtype=torch.uint8).numpy()
        calls = []
        for routine, uses in plan.calls:
            pointers = (ctypes.c_void_p * len(uses))(*(self.arrays[use.operand].ctypes.data for use in uses))
            calls.append((ROUTINE(self.library.address(self.names[routine])), pointers, routine.rows))

        def run() -> None:
            for function, pointers, rows in calls:
                function(pointers, 0, rows)

        return run


def best_times(runners: list[Callable[[], object]]) -> list[float]:
    best = [math.inf] * len(runners)
    deadline, rounds = time.perf_counter() + SECONDS_PER_CASE, 0
    while rounds < 2 or time.perf_counter() < deadline:
        rounds += 1
        for index, run in enumerate(runners):
            for _ in range(1 if best[index] > 0.02 else 5):
                started = time.perf_counter()
                run()
                best[index] = min(best[index], time.perf_counter() - started)
    return best


def measure(group: str, dtype: torch.dtype) -> None:
    operands = list(cases(group, dtype))
    compiled = Compiled([describe(a, b) for _, a, b in operands])
    print(f"\n{group}: {compiled.lines} lines of IR, compiled in {compiled.seconds * 1e3:.0f} ms")
    print(f"{'':32}{'us':>10}{'GFLOP/s':>9}{'NumPy':>8}{'PyTorch':>8}")
    for name, a, b in operands:
        a_tensor, b_tensor = torch.from_numpy(a), torch.from_numpy(b)
        c_tensor = a_tensor @ b_tensor
        c = c_tensor.numpy()
        ours, numpy, pytorch = best_times(
            [
                compiled.bind(a, b, c),
                functools.partial(np.matmul, a, b, out=c),
                functools.partial(torch.matmul, a_tensor, b_tensor, out=c_tensor),
            ]
        )
        speed = 2 * c.size * a.shape[-1] / ours / 1e9
        print(f"{name:32}{ours * 1e6:10.1f}{speed:9.1f}{numpy / ours:8.2f}{pytorch / ours:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time generated matrix products against NumPy and PyTorch.")
    parser.add_argument("groups", nargs="*", default=list(LAYERS), help=f"any of {', '.join(LAYERS)}")
    parser.add_argument("--float64", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for group in arguments.groups:
            measure(group, torch.float64 if arguments.float64 else torch.float32)


if __name__ == "__main__":
    main()
