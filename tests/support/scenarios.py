"""Programs that are written once for both libraries, and must give the same in each."""

import warnings

import numpy as np
import pytest
import torch

import rushlight
from rushlight._core import pytree
from support.comparison import assert_same


def maker(library=rushlight):
    """A function from a shape to a random float64 tensor, the same for both libraries."""
    random = np.random.default_rng(0)
    return lambda *shape: library.tensor(random.normal(size=shape))


class Scenarios(list):
    """As a decorator, it collects functions that take the library and a `maker`."""

    def __call__(self, function):
        self.append(pytest.param(function, id=function.__name__))
        return function


def assert_agrees(function):
    with warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        expected, expected_spec = pytree.flatten(function(torch, maker(torch)))
    rushlight.manual_seed(0)
    got, spec = pytree.flatten(function(rushlight, maker()))
    assert spec == expected_spec
    assert_same(got, expected)
