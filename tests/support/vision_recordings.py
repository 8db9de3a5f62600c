"""What tools/record_torchvision.py recorded."""

from pathlib import Path

import numpy as np

with np.load(Path(__file__).parent.parent / "vision" / "torchvision.npz") as _file:
    RECORDED = dict(_file)


def assert_recorded(got, key):
    assert (got.shape, got.dtype) == (RECORDED[key].shape, RECORDED[key].dtype)
    np.testing.assert_allclose(got, RECORDED[key], rtol=0, atol=1e-5)
