"""Random programs, exported once with dynamic axes, agree with eager mode from size 1 to twenty times the example's."""

import sys

import numpy as np
import pytest
from support.export import arrays_of, native_function, onnx_function
from support.export_programs import program

from rushlight.errors import CaptureError

# A valid program. At length 2 `chunk` gives one piece, and export cannot prove that the general graph serves that too.
REFUSED = pytest.mark.xfail(raises=CaptureError, strict=True, reason="chunk of a size that is itself a quotient")
SEEDS = [pytest.param(seed, marks=[REFUSED] if seed == 2 else []) for seed in range(63)]


def assert_agrees(exported, case):
    for sizes in case.sizes():
        inputs = case.inputs(*sizes)
        for got, expected in zip(exported(*inputs), arrays_of(case.function(*inputs)), strict=True):
            tolerance = 1e-4 * np.abs(expected).max(initial=1)
            np.testing.assert_allclose(got, expected, 0, tolerance, err_msg=f"{case.steps} at {sizes}", strict=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_onnx(seed):
    case = program(seed)
    assert_agrees(onnx_function(case.function, case.inputs(*case.example), dynamic_shapes=case.dynamic_shapes), case)


@pytest.mark.skipif(sys.platform != "linux", reason="the program is built as on Linux")
@pytest.mark.parametrize("seed", SEEDS[1::2])
def test_c(seed, tmp_path):
    case = program(seed)
    call = native_function(tmp_path, case.function, case.inputs(*case.example), dynamic_shapes=case.dynamic_shapes)

    def exported(x, labels):
        like = arrays_of(case.function(x, labels))  # the C program checks their sizes against the header's
        status, outputs = call(x, labels, like=like, batch=x.shape[0], length=x.shape[1])
        assert status == 0
        return outputs

    assert_agrees(exported, case)
