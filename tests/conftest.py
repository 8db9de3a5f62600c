"""No test touches the user's cache of compiled code, and each starts with an empty one, so that it really compiles."""

import itertools

import pytest

_numbers = itertools.count()


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(folder))
        yield folder


@pytest.fixture(autouse=True)
def cache_folder(session_cache):
    folder = session_cache / str(next(_numbers))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUSHLIGHT_CACHE_DIR", str(folder))
        yield folder
