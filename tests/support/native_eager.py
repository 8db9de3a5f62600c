"""Choosing whether eager calls of any size run as machine code."""

import contextlib
import math
from unittest import mock

from rushlight._backends.cpu.eager import policy, products
from rushlight._backends.cpu.eager.specialization import Specialization
from rushlight._core import acceleration, calls, mutation, op
from rushlight.optim import _fused_updates


def forget():
    """What has been prepared, counted and compiled for eager calls."""
    calls.forget_calls()
    for cached in (policy.family_of, policy._unpaid_compiles, products._prepared, _fused_updates._prepared):
        cached.cache_clear()


@contextlib.contextmanager
def watching():
    """Starts afresh, and gives the lists of what is compiled and of what is run."""
    compiled, launched = [], []
    make, run = Specialization.__init__, Specialization.run

    def making(code, *args, **kwargs):
        compiled.append(code)
        make(code, *args, **kwargs)

    def running(code, *args):
        launched.append(code)
        return run(code, *args)

    forget()
    try:
        with mock.patch.multiple(Specialization, __init__=making, run=running):
            yield compiled, launched
    finally:
        forget()


@contextlib.contextmanager
def natively(enabled=True):
    """Every call that can is run as machine code, or else none is. It gives the list of what is run."""
    least = 1 if enabled else math.inf
    with (
        mock.patch.multiple(acceleration, LEAST_WORK=least, HEAVY_WORK=least),
        mock.patch.object(op, "LEAST_WORK", least),
        mock.patch.object(mutation, "LEAST_WORK", least),
        mock.patch.multiple(policy, COMPILE_WORK=0, LOADING_WORK=0),
        watching() as (_, launched),
    ):
        yield launched
