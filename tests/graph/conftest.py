import numpy as np
import pytest

from rushlight.graph import Graph, Session


@pytest.fixture(params=["reference", "native"])
def evaluator(request):
    return request.param


@pytest.fixture
def g():
    return Graph("main")


@pytest.fixture
def session(g, evaluator):
    return Session(g, evaluator=evaluator)


@pytest.fixture
def evaluate(g, evaluator):
    """Compile some outputs, run them once, and give arrays."""
    return lambda outputs, *arrays: [np.asarray(each) for each in g.compile(outputs, evaluator=evaluator)(*arrays)[0]]
