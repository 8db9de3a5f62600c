"""No routine reads or writes past an input, an output, a constant, the arena or the scratch memory, on odd sizes."""

import ctypes
import faulthandler
import multiprocessing
import signal

import pytest
from support import guard_pages
from support.tracing import checked_plan, normal

import rushlight
from rushlight.nn import functional as F

resource = pytest.importorskip("resource", reason="needs a POSIX system, for mprotect")

# A function, and the shapes of its operands.
CASES = {
    "maps": (lambda x, y: (x.tanh() * y).t().softmax(0).cumsum(0).exp(), [(37, 19), (19,)]),
    "every other": (lambda x, y: x[:, ::2].exp() * x[:, 2::2].sum(1, True) + y[::2].sum(), [(5, 73), (127,)]),
    "products": (lambda x, y, z: (x @ y).t() @ z, [(67, 33), (33, 19), (67, 1)]),
    "batched": (lambda x, y: x @ y.mT, [(3, 7, 515), (3, 3, 515)]),
    "convolution": (lambda x, w: F.conv2d(x, w, stride=2, padding=1), [(3, 3, 9, 7), (5, 3, 3, 2)]),
    "depthwise": (lambda x, w: F.conv2d(x, w, groups=9), [(1, 9, 5, 7), (9, 1, 3, 3)]),
    "padded": (lambda x, w: F.conv2d(x, w, padding=1), [(3, 19, 11, 13), (35, 19, 3, 3)]),
    "loop": (lambda h, xs: rushlight.scan(lambda h, x: ((h * x).sin(), h), h, xs)[1], [(7,), (5, 7)]),
}


@pytest.mark.usefixtures("machine")
@pytest.mark.parametrize("name", CASES)
def test_forward_and_backward_stay_in_bounds(name):
    function, shapes = CASES[name]

    def step(*tensors):
        result = function(*tensors)
        return [result, *rushlight.autograd.grad(result, tensors, result.detach())]

    with guard_pages.guard_pages():
        checked_plan(step, *(normal(*shape).requires_grad_() for shape in shapes))


@pytest.mark.filterwarnings(
    "ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning"
)  # of other tests' threads
@pytest.mark.parametrize(("at_end", "stray"), [(True, 13), (False, -1)])
def test_one_byte_out_of_bounds_is_fatal(at_end, stray):
    def read():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(memory.address + stray, 1)

    memory, child = guard_pages.fenced(13, at_end), multiprocessing.get_context("fork").Process(target=read)
    child.start()
    child.join()
    assert -child.exitcode in (signal.SIGSEGV, signal.SIGBUS)
