import functools
import itertools
import re
import signal

import pytest

_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(scope="session", autouse=True)
def interruptible():
    """A shell's background job ignores SIGINT, and the tests that end an endless loop with it would never end."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(autouse=True)
def cache_folder(session_cache):
    """No test touches the user's cache, and each starts with an empty one, so that it really compiles."""
    folder = session_cache / str(next(_numbers))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(folder))
        yield folder


@functools.cache
def draws_masks_portably(torch):
    torch.manual_seed(0)
    mask = torch.empty(256).bernoulli_(0.5).bool()
    torch.manual_seed(0)
    return mask.equal(torch.rand(256, dtype=torch.float64) < 0.5)


@pytest.fixture(autouse=True)
def comparable_masks(request):
    """On some processors PyTorch draws masks with a vendor's generator, and is then no oracle for them."""
    torch = getattr(request.module, "torch", None)
    uses_masks = re.search("dropout|bernoulli", request.node.name, re.IGNORECASE)
    if uses_masks and getattr(torch, "__name__", None) == "torch" and not draws_masks_portably(torch):
        pytest.skip("PyTorch draws dropout masks another way on this processor")
