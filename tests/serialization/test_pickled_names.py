"""Plain pickles of format version 1 name classes and functions by the modules that defined them."""

import pickle
from pathlib import Path

import rushlight

NAMES = (Path(__file__).parent / "fixtures" / "pickled_names.txt").read_text().split()


def unpickled(name):
    return pickle.loads(b"\x80\x04c%s\n." % name.replace(":", "\n").encode())


def test_every_name_that_such_a_pickle_can_hold_is_found():
    lost = []
    for name in NAMES:
        try:
            unpickled(name)
        except (ImportError, AttributeError):
            lost.append(name)
    assert not lost


def test_a_name_whose_module_has_moved_gives_the_public_object():
    assert unpickled("rushlight._ops.extrema:Max") is rushlight.return_types.max
    assert unpickled("rushlight._ops.construction:from_numpy") is rushlight.from_numpy
    assert unpickled("rushlight._ops.conversions:tolist") is rushlight.Tensor.tolist
