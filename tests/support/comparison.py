"""Comparing tensors of Rushlight and of PyTorch."""

import numpy as np

import rushlight

# Relative to each element, and to the largest.
TOLERANCES = {"float64": (1e-9, 1e-12), "float32": (1e-4, 2e-6), "float16": (4e-3, 2e-3), "bfloat16": (3e-2, 2e-2)}
TOLERANCES |= {f"float8_{name}": (0, 0) for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")}


def both(program):
    """What `program(library)` gives under Rushlight and under PyTorch, from the same seed."""
    import torch  # not every importer of this module needs it

    results = []
    for library in (rushlight, torch):
        library.manual_seed(0)
        results.append(program(library))
    return results


def dtype_name(tensor):
    return str(tensor.dtype).removeprefix("torch.")


def values(tensor):
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return (tensor.double() if tensor.dtype.is_floating_point else tensor).numpy()


def assert_same(got, expected, precision=None):
    """Equal in shape and dtype, and in values up to the rounding of `precision`, by default their own dtype."""
    if isinstance(expected, (list, tuple)):
        assert len(got) == len(expected)
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other, precision)
        return
    if not hasattr(expected, "detach"):
        assert got is None if expected is None else got == expected
        return
    assert (tuple(got.shape), dtype_name(got)) == (tuple(expected.shape), dtype_name(expected))
    wanted = values(expected)
    if expected.dtype.is_complex:
        assert_same([got.real, got.imag], [expected.real, expected.imag], precision)
        return
    if not expected.dtype.is_floating_point:
        np.testing.assert_array_equal(values(got), wanted)
        return
    relative, absolute = max(TOLERANCES[dtype_name(expected)], TOLERANCES.get(precision, ()))
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1.0)
    np.testing.assert_allclose(values(got), wanted, rtol=relative, atol=absolute * scale)
