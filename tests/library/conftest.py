import pytest

from rushlight.library import _user_op


@pytest.fixture(autouse=True)
def _forget_ops():
    yield
    for overloads in list(_user_op.DEFINED.values()):
        for op in list(overloads.values()):
            _user_op.remove(op)
