"""A signal handler or a finalizer that runs while the library traces for its own ends must not notice."""

import gc
import signal

import pytest
from support.deferred import fresh_deferred
from support.native_eager import forget, natively

import rushlight
from rushlight._core import kernel_scripts
from rushlight._tracing.tracer import Tracer


def writes_a_script():
    forget()
    weight = rushlight.ones(3, requires_grad=True)
    for _ in range(50):
        (weight * weight).sum().backward()
    assert weight.grad.tolist() == [100] * 3


def compiles_an_op():
    with natively():
        assert (rushlight.tensor([1.0, 2.0]) * 2).tolist() == [2, 4]


def compiles_a_recording():
    with fresh_deferred():
        for _ in range(4):
            assert (rushlight.ones(3) * 2).sum().item() == 6


def makes_a_bundle():
    weight = rushlight.ones(3, requires_grad=True)
    with fresh_deferred(impatient=False):
        for _ in range(3):
            (weight * weight).sum().backward()
    assert weight.grad.tolist() == [6] * 3


@pytest.fixture(params=[writes_a_script, compiles_an_op, compiles_a_recording, makes_a_bundle])
def interrupted(request, monkeypatch):
    """Runs the program, and calls a function once in the middle of its first trace."""

    def run(interruption):
        owner = kernel_scripts._Writer if request.param is writes_a_script else Tracer
        apply, waiting = owner.apply, [interruption]

        def applying(*args):
            if waiting:
                waiting.pop()()
            return apply(*args)

        monkeypatch.setattr(owner, "apply", applying)
        request.param()

    return run


@pytest.mark.filterwarnings("error")
def test_the_ops_of_a_finalizer_run(interrupted):
    count, seen = rushlight.zeros(()), []

    class Counted:
        def __del__(self):
            seen.append(count.add_(1).item())

    def collect():
        garbage = Counted()
        garbage.itself = garbage
        del garbage
        gc.collect(0)

    interrupted(collect)
    assert seen == [1] and count.item() == 1


@pytest.mark.filterwarnings("error")
def test_a_handler_reads_tensors_and_its_error_reaches_the_program(interrupted):
    count = rushlight.zeros(())

    def time_out(*_):
        raise TimeoutError(count.add_(1).item())

    previous = signal.signal(signal.SIGTERM, time_out)
    try:
        with pytest.raises(TimeoutError, match=r"^1"):
            interrupted(lambda: signal.raise_signal(signal.SIGTERM))
    finally:
        signal.signal(signal.SIGTERM, previous)
