"""The program fuzzer finds each kind of wrong size guard, as a difference or as a crash on a guard page."""

import faulthandler
import multiprocessing
import signal
import sys
from unittest import mock

import pytest
import torch
from fuzz import program_steps
from fuzz.program_layers import product
from fuzz.program_steps import coincidence, unary
from fuzz.test_program_fuzzer import check_program
from support import guard_pages

from rushlight._core.sizes import SizeScope
from rushlight._jit.deferred.compiling import Compiled

_SEEDS = range(300)
_DIFFERENCE = 3  # an exit code
_checker, _compile = SizeScope.checker, Compiled.__init__


def dropped_guards(relation):
    def checker(scope):
        with mock.patch.object(scope, "guards", [each for each in scope.guards if each.relation != relation]):
            return _checker(scope)

    return mock.patch.object(SizeScope, "checker", checker)


def bounds_off_by_one():
    def checker(scope):
        for each in scope.symbols:
            each.upper += 1
        return _checker(scope)

    return mock.patch.object(SizeScope, "checker", checker)


def unchecked_guesses():
    """A size that has followed another so far is taken to do so for ever."""

    def compile(compiled, *args):
        _compile(compiled, *args)
        expected = compiled._expected
        compiled._free_of, compiled._expected = lambda sizes: (), lambda *values: ((), expected(*values)[1])

    return mock.patch.object(Compiled, "__init__", compile)


# Each with the step that programs are mostly made of, so that the search is short.
FAULTS = {
    "a dropped equality": (dropped_guards("=="), coincidence),
    "a dropped inequality": (dropped_guards(">="), coincidence),
    "a bound off by one": (bounds_off_by_one(), product),
    "a wrong guessed relation": (unchecked_guesses(), coincidence),
}


@pytest.mark.skipif(not guard_pages.AVAILABLE, reason="needs mprotect")
@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(name, monkeypatch):
    fault, step = FAULTS[name]
    monkeypatch.setattr(program_steps, "weighted_steps", lambda _: {step: 9, unary: 1})
    processes = multiprocessing.get_context("fork")
    seed = processes.RawValue("i")

    def search():
        faulthandler.disable()
        torch.set_num_threads(1)  # the others were not forked
        with fault:
            for seed.value in _SEEDS:
                try:
                    check_program(seed.value, "deferred")
                except AssertionError:
                    sys.exit(_DIFFERENCE)

    with guard_pages.guard_pages():
        child = processes.Process(target=search)
        child.start()
        child.join()
        assert child.exitcode in (_DIFFERENCE, -signal.SIGSEGV, -signal.SIGBUS)
        check_program(seed.value, "deferred")  # which passes without the fault
