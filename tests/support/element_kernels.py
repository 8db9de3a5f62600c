"""Compile an emitter of elements into a function of NumPy arrays."""

import ctypes

import numpy as np

from rushlight._backends.cpu.codegen import elements
from rushlight._backends.cpu.codegen.builder import Module
from rushlight._backends.cpu.codegen.target import Target, host
from rushlight._backends.cpu.codegen.values import I32, PTR
from rushlight._backends.cpu.runtime.loader import Library
from rushlight._backends.loops.machine import Machine
from rushlight._core import dtypes


def baseline():
    """The plainest processor of the host's family. On x86 it has no FMA, F16C or rounding instructions."""
    return Target(host().triple, "generic", "", Machine(vector_bytes=16, registers=16))


def compile_routine(emit, target=None):
    """Let `emit` fill in a routine, and return a function that runs rows of it on arrays."""
    module = Module()
    emit(module.routine("routine"))
    library = Library(str(module), target or host())
    prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)

    def run(*arrays, rows=1):
        operands = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        assert prototype(library.address("routine"))(operands, 0, rows) == 0

    return run


def pointers(function, count):
    return [function.arguments[0].at(PTR, index).load(PTR) for index in range(count)]


def compile_map(emit, sources, result, lanes, target=None):
    """A function that applies `emit`, `lanes` elements at a time, to arrays of the dtypes in `sources`."""

    def emit_loop(function):
        output, *inputs = pointers(function, 1 + len(sources))
        with function.loop(*function.arguments[1:], lanes) as index:
            operands = [
                elements.load(pointer.at(_stored(dtype), index), dtype, lanes)
                for pointer, dtype in zip(inputs, sources, strict=True)
            ]
            elements.store(output.at(_stored(result), index), emit(*operands), result)
        function.returns(function.constant(I32, 0))

    run = compile_routine(emit_loop, target)

    def mapped(*arrays):
        count = len(arrays[0])
        output = np.empty(count + lanes, result._numpy)
        run(output, *(np.concatenate([array, np.zeros(lanes, array.dtype)]) for array in arrays), rows=count)
        return output[:count]

    return mapped


def _stored(dtype):
    return elements.register_type(dtypes.uint8 if dtype is dtypes.bool else dtype)


def ulps(actual, exact):
    """The distance from `exact`, which may be more precise, in units of the last place of `actual`'s dtype.

    A NaN, infinity or sign that differs counts as infinitely far.
    """
    with np.errstate(all="ignore"):
        rounded = exact.astype(actual.dtype)
        info = np.finfo(actual.dtype)
        unit = np.maximum(np.ldexp(1.0, np.frexp(exact)[1] - info.nmant - 1), info.smallest_subnormal)
        distance = np.abs(actual - exact) / np.where(exact == 0, info.smallest_subnormal, unit)
    distance[(actual == rounded) & np.isinf(actual)] = 0
    distance[np.isnan(distance) | (np.signbit(actual) != np.signbit(exact))] = np.inf
    distance[np.isnan(actual) & np.isnan(exact)] = 0
    return distance


def sample_floats(dtype, count=20_000):
    """Special values, the neighbours of each threshold, every binade, and plenty of everyday magnitudes."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    extremes = [float(number) for number in (info.max, info.tiny, info.smallest_subnormal)]
    thresholds = np.array([0.0, 0.5, 1.0, 2.0, info.eps, *extremes, *np.log(extremes)], dtype)
    with np.errstate(over="ignore"):
        neighbours = [np.nextafter(thresholds, dtype(towards)) for towards in (0, np.inf)]
    binades = np.ldexp(random.uniform(0.5, 0.999, count), random.integers(info.minexp - info.nmant, info.maxexp, count))
    everyday = [random.uniform(0, top, count) for top in (0.1, 1, 4, 30, 1.1 * -np.log(extremes[2]))]
    magnitudes = np.concatenate([[np.nan, np.inf], thresholds, *neighbours, binades, *everyday]).astype(dtype)
    return np.concatenate([magnitudes, -magnitudes])
